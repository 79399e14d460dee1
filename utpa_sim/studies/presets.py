"""Ready-made problems, each with the one thing that it teaches."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from utpa_sim import gp
from utpa_sim.studies.forecast import mackey_glass
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import parse_kernel
from utpa_sim.studies.study import Observations, Study
from utpa_sim.tables import read_table

__all__ = ["MODELS", "SERIES", "STUDIES", "MeasurementModel", "SeriesPreset", "StudyPreset"]


class StudyPreset(NamedTuple):
    title: str
    lesson: str
    study: Callable[[], Study]


class SeriesPreset(NamedTuple):
    title: str
    load: Callable[[], Observations]


@dataclass(frozen=True)
class MeasurementModel:
    """The arguments of a `formula.Calculation`, and the coverage that its source reports."""

    title: str
    lesson: str
    formula: str
    inputs: dict[str, str]
    correlations: dict[tuple[str, str], float] = field(default_factory=dict)
    level: float = 0.95


@cache
def _table(name: str, *columns: str) -> Observations:
    table = read_table((files("uncertainty_lab_assets") / "tables" / f"{name}.csv").read_bytes())
    return Observations(*table.select(*(columns or table.names))[:2])


def _study(data: Observations, kernel: str, noise: float, mean: float, sd: float, normalize: bool) -> Study:
    return Study(data, parse_kernel(kernel, data.inputs), noise, (InputShape("normal", mean, sd),), normalize)


@cache
def _paper(version: str) -> Study:
    problem = gp.paper_problem(version)
    data = Observations(("x", "y"), np.column_stack([problem.inputs, problem.targets]))
    kernel = f"se({','.join(f'{name}={value}' for name, value in problem.kernel.settings())})"
    return _study(data, kernel, problem.noise_variance, problem.input_mean, problem.input_sd, False)


def _sketch(x: np.ndarray, y: np.ndarray, lengthscale: float, noise: float, mean: float, sd: float) -> Study:
    data = Observations(("x", "y"), np.column_stack([x, y]).round(3))
    return _study(data, f"se(variance=1,lengthscale={lengthscale})", noise, mean, sd, False)


def _straight() -> Study:
    x = np.linspace(-5, 5, 11)
    return _sketch(x, 1.5 * np.sin(x / 5), 4.0, 0.003, 0.0, 1.0)


def _step() -> Study:
    x = np.r_[-5:-0.9:0.5, -0.75:0.8:0.25, 1:5.1:0.5]
    return _sketch(x, np.tanh(4 * x), 0.55, 0.005, 0.0, 2.0)


def _beyond() -> Study:
    x = np.linspace(0, 8, 11)
    return _sketch(x, 1 + 0.4 * np.sin(x), 1.5, 0.001, 9.0, 1.5)


# The real tables' settings are those that `Study.optimized` finds, kept here so that they open at once.
@cache
def _co2() -> Study:
    data = _table("co2", "year", "co2_ppm")
    kernel = (
        "se(variance=3.67582,lengthscale=9.59071)"
        "+periodic(variance=0.680607,lengthscale=1.91667,period=0.999991)"
        "+matern32(variance=0.00712049,lengthscale=0.570785)"
    )
    recent = Observations(data.names, data.values[data.inputs[:, 0] > 1992])
    return _study(recent, kernel, 0.00434895, 1997.0, 0.3, True)


def _nile() -> Study:
    return _study(_table("nile"), "se(variance=0.498397,lengthscale=2.58878)", 0.475288, 1900.0, 10.0, True)


@cache
def _concrete() -> Study:
    lengths = "[745.727,750.019,475.398,48.2809,24.0223,184.624,141.547,66.1283]"
    study = Study.suited_to(_table("concrete"), f"matern52(variance=2.74237,lengthscale={lengths})")
    inputs = [replace(each, family="fixed") for each in study.inputs]
    inputs[3] = InputShape("normal", 185.0, 15.0)
    inputs[7] = InputShape("fixed", 28.0, 3.0)
    return replace(study, noise_variance=0.0372128, inputs=tuple(inputs))


STUDIES = {
    "paper": StudyPreset(
        "The paper's problem",
        "A bell-shaped input goes in below, and comes out on the right with a peak wherever the curve "
        "turns. The UTPA finds that shape by arithmetic on whole distributions, with no sampling; a fitted "
        "bell misses it.",
        partial(_paper, "program"),
    ),
    "paper-text": StudyPreset(
        "The paper, as in its text",
        "The paper's text gives other settings than the program that made its results. The shorter length "
        "scale widens the band between the points, which blurs the output.",
        partial(_paper, "text"),
    ),
    "straight": StudyPreset(
        "Moment matching is right",
        "Where the curve is straight across the input, a normal goes in and a normal comes out, so a mean "
        "and an sd say it all.",
        _straight,
    ),
    "step": StudyPreset(
        "Moment matching misses",
        "Across a step the output is low or high and hardly ever between, yet between is where moment "
        "matching puts its peak.",
        _step,
    ),
    "extrapolation": StudyPreset(
        "Beyond the data",
        "Past the last point the model falls back to its prior, so the output is a sharp peak from inside "
        "the data plus a wide skirt from outside.",
        _beyond,
    ),
    "co2": StudyPreset(
        "CO₂ at Mauna Loa",
        "An air sample's date is known only to within a few months, so its CO₂ piles up at the spring high "
        "and the autumn low. The kernel is a sum: trend, yearly cycle and weather.",
        _co2,
    ),
    "nile": StudyPreset(
        "The Nile's flow",
        "The Nile's flow fell around 1899, so a year known only as 1900 ± 10 could lie on either side of "
        "the drop.",
        _nile,
    ),
    "concrete": StudyPreset(
        "Concrete, with eight inputs",
        "Strength depends on eight inputs, of which only the water is uncertain at first. Make others "
        "uncertain to see which ones need measuring with care.",
        _concrete,
    ),
}


@cache
def _mackey_glass() -> Observations:
    readings = mackey_glass(every=4)
    return Observations(("time", "x"), np.column_stack([4 * np.arange(len(readings)), readings]))


SERIES = {
    "sunspots": SeriesPreset("Sunspots", partial(_table, "sunspots")),
    "mackey-glass": SeriesPreset("Mackey–Glass", _mackey_glass),
}

_UNIT_UNIFORM = "uniform(-sqrt(3), sqrt(3))"
_LOSS = "loss = 10^6 * (a^2 + b^2)"

# All but the first are from JCGM 101:2008, section 9.
MODELS = {
    "resistors": MeasurementModel(
        "Two resistors in parallel",
        "Each name appears twice and is the same resistor both times. Treating the top and the bottom as "
        "independent would give far too wide an answer.",
        "R = a * b / (a + b)",
        {"a": "uniform(0.5, 1.5)", "b": "uniform(1.5, 2.5)"},
    ),
    "sum": MeasurementModel(
        "A sum of four",
        "Four equal uniform errors already add up to nearly a normal, so first order does well.",
        "y = a + b + c + d",
        dict.fromkeys("abcd", _UNIT_UNIFORM),
    ),
    "sum-dominant": MeasurementModel(
        "A sum of four, one dominant",
        "When one uniform error dominates, the sum stays flat: first order has the right sd but too wide an "
        "interval.",
        "y = a + b + c + d",
        dict.fromkeys("abc", _UNIT_UNIFORM) | {"d": f"10 * {_UNIT_UNIFORM}"},
    ),
    "mass": MeasurementModel(
        "Calibrating a mass",
        "The air's buoyancy is a product of two errors that are both zero on average, so first order misses "
        "it and understates the sd by almost 30 %.",
        "buoyancy = (ρa - 1.2) * (1/ρw - 1/ρr)\nδm = (m + δ) * (1 + buoyancy) - 100000",
        {
            "ρa": "uniform(1.1, 1.3)",
            "ρw": "uniform(7000, 9000)",
            "ρr": "uniform(7950, 8050)",
            "m": "100000 ± 0.05",
            "δ": "1.234 ± 0.02",
        },
    ),
    "loss": MeasurementModel(
        "Microwave loss",
        "The formula is flat at the inputs' means, so first order reports no loss and no uncertainty at all.",
        _LOSS,
        {"a": "0 ± 0.005", "b": "0 ± 0.005"},
    ),
    "loss-correlated": MeasurementModel(
        "Microwave loss, correlated",
        "A loss cannot be negative, but first order's normal says that it can. Move the correlation to see "
        "it reshape the result.",
        _LOSS,
        {"a": "0.01 ± 0.005", "b": "0 ± 0.005"},
        {("a", "b"): 0.9},
    ),
    "gauge-block": MeasurementModel(
        "A gauge block",
        "Nine inputs of four kinds, two with limits that are themselves uncertain. The chart at the bottom "
        "says which to improve first.",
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
}
