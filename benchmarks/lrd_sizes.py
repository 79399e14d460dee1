"""`lrd.fit` at other sizes than the fitted one: how often intervals hold, and the memory that it takes.

python benchmarks/lrd_sizes.py --photos photos.zip --nuclei nuclei.zip
python benchmarks/lrd_sizes.py --memory volume      (or mask, or colour; one a run, for the process's peak)
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import torch
from lrd_fit import LEVEL, boxes
from torch import Tensor, nn
from torch.nn import functional

import lrd
from lrd.nn.head import CONVOLUTIONS
from lrd.nn.resizing import resize
from lrd.tasks.opening import open_data

NOISE = 0.1


def convolutions(channels: int, dims: int = 2) -> nn.Module:
    layers = [CONVOLUTIONS[dims](*pair, 3, padding=1) for pair in ((channels, 24), (24, 24), (24, channels))]
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


def noisy(clean: Tensor) -> Tensor:
    return clean + NOISE * torch.randn_like(clean)


def at_side(pictures: Tensor, side: int, fitted: int, how: str) -> Tensor:
    """More or less of each picture's middle, or the fitted part of it at another resolution."""
    kept = side if how == "cropped" else fitted
    start = (pictures.shape[-1] - kept) // 2
    return resize(pictures[..., start : start + kept, start : start + kept], (side, side))


def sizes(fitted: int) -> list[tuple[int, str]]:
    others = [(side, how) for how in ("cropped", "rescaled") for side in (fitted // 2, 2 * fitted)]
    return [(fitted, "cropped"), *others]


def held(low: Tensor, truth: Tensor, high: Tensor) -> float:
    return float(((low <= truth) & (truth <= high)).double().mean())


def denoiser(path: Path, fitted: int = 48) -> None:
    """A small network that is trained on 200 grey photographs, fitted on 200 and tested on 100."""
    examples = open_data([path], lrd.Task("inpainting", (1, 192, 192), 1, (0, 1, 0, 1)))["train"]
    train, fit, test = examples.batch(torch.randperm(len(examples))[:500].tolist())[1].split(200)
    network, clean = convolutions(1), at_side(train, fitted, fitted, "cropped")
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    for chosen in torch.randint(len(clean), (400, 4)):
        optimiser.zero_grad()
        functional.mse_loss(network(noisy(clean[chosen])), clean[chosen]).backward()
        optimiser.step()
    clean = at_side(fit, fitted, fitted, "cropped")
    model = lrd.fit(network, noisy(clean), clean, progress=False)
    for side, how in sizes(fitted):
        rng, rows = np.random.default_rng(0), []
        for y in at_side(test, side, fitted, how):
            u, regions = model.predict(noisy(y)), boxes(~y.isnan(), rng)
            (low, high), (below, above) = u.interval(LEVEL), u.region_interval(regions, LEVEL)
            rows.append([held(low, y, high), held(below, (regions * y).flatten(1).sum(1), above)])
        print(
            "denoiser, {} px, {}: pixels {:.1%}, boxes {:.1%}".format(side, how, *np.mean(rows, 0)),
            flush=True,
        )


def nuclei(path: Path, fitted: int = 128) -> None:
    """The shipped U-Net's logits, fitted on its validation pictures and tested on its test pictures."""
    unet = lrd.load("nuclei-segmentation")
    splits = open_data([path], unet.task)
    fit, test = (splits[name].batch(range(len(splits[name]))) for name in ("validation", "test"))

    def network(x: Tensor) -> Tensor:
        return torch.stack([unet.predict_expected(one)[0].mean.view(one.shape[1:]) for one in x])

    model = lrd.fit(
        network, *(at_side(own, fitted, fitted, "cropped") for own in fit), logits=True, progress=False
    )
    for side, how in sizes(fitted):
        pictures, masks = (at_side(own, side, fitted, how).clamp(0, 1) for own in test)
        low, high = torch.tensor([model.predict(x).area_interval(LEVEL) for x in pictures]).T
        print(
            f"nuclei, {side} px, {how}: areas {held(low, masks.round().sum((1, 2, 3)), high):.1%}", flush=True
        )


def blobs(count: int, space: tuple[int, ...]) -> Tensor:
    """The logits of masks with a few smooth objects."""
    return 30 * (resize(torch.rand(count, 1, *[6] * len(space)), space, antialias=False) - 0.8)


def memory(case: str) -> None:
    """An untrained network of three convolutions, a short fit, and a large prediction with intervals."""
    if case == "colour":
        network, clean = convolutions(3), torch.rand(40, 3, 64, 64)
        model = lrd.fit(network, noisy(clean), clean, steps=2, progress=False)
        start, u = time.process_time(), model.predict(torch.rand(3, 3000, 4000))
        u.interval(LEVEL), u.region_interval(torch.arange(4000) < 1000, LEVEL), u.shaped.sample()
    else:
        fitted, predicted = ((128, 128, 128),) * 2 if case == "volume" else ((128, 128), (3000, 4000))
        network, x = convolutions(1, len(fitted)), blobs(8, fitted)
        masks = x + torch.rand_like(x) > 0
        model = lrd.fit(lambda x: x + network(x), x, masks, logits=True, steps=40, progress=False)
        start, u = time.process_time(), model.predict(blobs(1, predicted)[0])
        u.area_interval(LEVEL), u.probability, u.sample_labels(4)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{case}: {peak:.2f} GB, {u.joint.rank} columns, predicted in {time.process_time() - start:.0f} CPU s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--nuclei", type=Path)
    parser.add_argument("--memory", choices=("volume", "mask", "colour"))
    args = parser.parse_args()
    for run, given in ((denoiser, args.photos), (nuclei, args.nuclei), (memory, args.memory)):
        if given:
            torch.manual_seed(0)
            run(given)


if __name__ == "__main__":
    main()
