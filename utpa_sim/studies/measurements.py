"""Ready-made measurement models."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Measurement:
    """The arguments of a `formula.Calculation`, and the coverage that its source reports."""

    formula: str
    inputs: dict[str, str]
    correlations: dict[tuple[str, str], float] = field(default_factory=dict)
    level: float = 0.95


_UNIT_UNIFORM = "uniform(-sqrt(3), sqrt(3))"
_LOSS = "loss = 10^6 * (a^2 + b^2)"

# From "sum" to "gauge-block" they are those of JCGM 101:2008, section 9.
MODELS = {
    "resistors": Measurement(
        "R = a * b / (a + b)",
        {"a": "uniform(0.5, 1.5)", "b": "uniform(1.5, 2.5)"},
    ),
    "sum": Measurement(
        "y = a + b + c + d",
        dict.fromkeys("abcd", _UNIT_UNIFORM),
    ),
    "sum-dominant": Measurement(
        "y = a + b + c + d",
        dict.fromkeys("abc", _UNIT_UNIFORM) | {"d": f"10 * {_UNIT_UNIFORM}"},
    ),
    "mass": Measurement(
        "buoyancy = (ρa - 1.2) * (1/ρw - 1/ρr)\nδm = (m + δ) * (1 + buoyancy) - 100000",
        {
            "ρa": "uniform(1.1, 1.3)",
            "ρw": "uniform(7000, 9000)",
            "ρr": "uniform(7950, 8050)",
            "m": "100000 ± 0.05",
            "δ": "1.234 ± 0.02",
        },
    ),
    "loss": Measurement(
        _LOSS,
        {"a": "0 ± 0.005", "b": "0 ± 0.005"},
    ),
    "loss-correlated": Measurement(
        _LOSS,
        {"a": "0.01 ± 0.005", "b": "0 ± 0.005"},
        {("a", "b"): 0.9},
    ),
    "gauge-block": Measurement(
        "expansion = δα * (θ + Δ) + α * δθ\nδL = L + D + d1 + d2 - L * expansion - 5e7",
        {
            "δα": "uniform(-1, 1) * uniform(0.9e-6, 1.1e-6)",
            "θ": "-0.1 ± 0.2",
            "Δ": "arcsine(-0.5, 0.5)",
            "α": "uniform(9.5e-6, 13.5e-6)",
            "δθ": "uniform(-1, 1) * uniform(0.025, 0.075)",
            "L": "student_t(18, 50000623, 25)",
            "D": "student_t(24, 215, 6)",
            "d1": "student_t(5, 0, 4)",
            "d2": "student_t(8, 0, 7)",
        },
        level=0.99,
    ),
    # JCGM 100:2008, H.2.
    "impedance": Measurement(
        "Z = V / I\nR = Z * cos(φ)\nX = Z * sin(φ)\nR, X, Z",
        {
            "V": "paired(5.007, 4.994, 5.005, 4.990, 4.999)",
            "I": "paired(19.663, 19.639, 19.640, 19.685, 19.678) / 1000",
            "φ": "paired(1.0456, 1.0438, 1.0468, 1.0428, 1.0433)",
        },
    ),
    # The curve of a platinum resistance thermometer, with made-up readings.
    "thermometer": Measurement(
        "curve = R0 * (1 + 3.9083e-3*t - 5.775e-7*t^2)\n"
        "reference = root(curve = R + meter, t, 0, 200)\n"
        "correction = reference + bath - (shown + step)",
        {
            "R0": "100.012 ± 0.004 (k=2)",
            "R": "paired(138.519, 138.526, 138.531, 138.524, 138.515, 138.521)",
            "meter": "0 ± 0.003 (k=2)",
            "bath": "-0.01 to 0.01",
            "shown": "paired(100.11, 100.13, 100.14, 100.13, 100.10, 100.12)",
            "step": "uniform(-0.005, 0.005)",
        },
    ),
}
