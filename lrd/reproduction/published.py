"""The paper's figures. NLLs are in base 10, as (mean, standard deviation over the test set)."""

Cell = tuple[float, float]

# Tables 1 and 5 on MNIST: the NLL, then the L1 and L2 errors.
DIGITS: dict[tuple[str, str], tuple[Cell, float, float]] = {
    ("none", "diagonal"): ((2665, 7794), 0.0331, 0.0475),
    ("none", "joint"): ((2610, 24982), 0.0352, 0.0494),
    ("dropout", "diagonal"): ((-292, 345), 0.0335, 0.0477),
    ("svi", "diagonal"): ((-268, 297), 0.0366, 0.0501),
    ("ensemble", "diagonal"): ((-308, 236), 0.0339, 0.0483),
    ("dropout", "expected"): ((-155, 4257), 0.0340, 0.0481),
    ("svi", "expected"): ((-327, 3232), 0.0384, 0.0529),
    ("dropout", "joint"): ((-409, 302), 0.0340, 0.0481),
    ("svi", "joint"): ((-383, 2591), 0.0384, 0.0529),
    ("ensemble", "joint"): ((-394, 118), 0.0348, 0.0489),
}

# The same tables' MC dropout rows on CelebA-HQ and Flying Chairs.
TASKS: dict[tuple[str, str], tuple[Cell, float, float]] = {
    ("face-colorization", "diagonal"): ((-152_000, 77_000), 1.8976, 2.4159),
    ("face-colorization", "expected"): ((-235_000, 41_000), 1.9191, 2.4206),
    ("face-colorization", "joint"): ((-241_000, 28_000), 1.9191, 2.4206),
    ("face-inpainting", "diagonal"): ((12_500, 14_600), 2.58, 5.62),
    ("face-inpainting", "expected"): ((7_300, 6_200), 2.56, 5.52),
    ("face-inpainting", "joint"): ((6_600, 5_200), 2.56, 5.52),
    ("optical-flow", "diagonal"): ((101_200, 39_000), 0.148, 0.325),
    ("optical-flow", "expected"): ((85_300, 34_200), 0.157, 0.328),
    ("optical-flow", "joint"): ((84_400, 30_800), 0.157, 0.328),
}

# Table 2: the mean entropy in nats of familiar digits and of 2s, then the AUC and the KS distance.
NOVELTY: dict[tuple[str, str], tuple[float, float, float, float]] = {
    ("none", "diagonal"): (-1134, -988, 0.782, 0.441),
    ("dropout", "diagonal"): (-751, -561, 0.851, 0.564),
    ("none", "joint"): (-1407, -1026, 0.842, 0.558),
    ("dropout", "expected"): (-1291, -989, 0.859, 0.583),
    ("dropout", "joint"): (-844, -593, 0.882, 0.625),
}

# Tables 3, 6 and 7 on MNIST, by T, the columns kept (all, jointly or of each part) and the diagonal's update.
TRUNCATION: dict[tuple[int, int | tuple[int, int] | None, bool], Cell] = {
    (64, None, True): (-455, 994),
    (32, None, True): (-440, 1401),
    (16, None, True): (-411, 2035),
    (8, None, True): (-352, 3096),
    (64, 64, True): (-409, 302),
    (64, 32, True): (-372, 204),
    (64, 16, True): (-345, 170),
    (64, 8, True): (-319, 165),
    (64, (32, 32), True): (-379, 202),
    (64, (16, 16), True): (-350, 164),
    (64, (8, 8), True): (-322, 158),
    (64, 64, False): (-410, 1980),
    (64, (32, 32), False): (-408, 2087),
    (64, (16, 16), False): (-368, 2985),
}

# Table 8 on MNIST, by the head's rank and the columns kept.
HEADS: dict[tuple[int, int], Cell] = {
    (4, 16): (-193, 63),
    (8, 16): (-345, 170),
    (16, 16): (-363, 156),
    (4, 32): (-241, 73),
    (8, 32): (-372, 204),
    (16, 32): (-393, 196),
    (8, 64): (-409, 302),
    (16, 64): (-423, 254),
}
