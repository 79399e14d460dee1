"""The page's example problems and series, each made when it is first asked for."""

import tomllib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np

from utpa_sim import gp
from utpa_sim.gp.observations import Observations
from utpa_sim.studies.forecast import mackey_glass
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import parse_kernel
from utpa_sim.studies.study import Study
from utpa_sim.tables import read_table


@cache
def _table(name: str, *columns: str) -> Observations:
    table = read_table((files("uncertainty_lab_assets") / "tables" / f"{name}.csv").read_bytes())
    return Observations(*table.select(*(columns or table.names))[:2])


def _study(data: Observations, kernel: str, noise: float, mean: float, sd: float, normalize: bool) -> Study:
    return Study(data, parse_kernel(kernel, data.inputs), noise, (InputShape("normal", mean, sd),), normalize)


def _paper(version: str) -> Study:
    problem = gp.paper_problem(version)
    data = Observations(("x", "y"), np.column_stack([problem.inputs, problem.targets]))
    shape = InputShape("normal", problem.input_mean, problem.input_sd)
    return Study(data, problem.kernel, problem.noise_variance, (shape,), normalize=False)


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


# The real tables' settings are those that `Study.optimized` finds, written here so that they open at once.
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


def _concrete() -> Study:
    lengths = "[745.727,750.019,475.398,48.2809,24.0223,184.624,141.547,66.1283]"
    study = Study.suited_to(_table("concrete"), f"matern52(variance=2.74237,lengthscale={lengths})")
    inputs = [replace(each, family="fixed") for each in study.inputs]
    inputs[3] = InputShape("normal", 185.0, 15.0)
    inputs[7] = InputShape("fixed", 28.0, 3.0)
    return replace(study, noise_variance=0.0372128, inputs=tuple(inputs))


@cache
def _mackey_glass() -> Observations:
    readings = mackey_glass(every=4)
    return Observations(("time", "x"), np.column_stack([4 * np.arange(len(readings)), readings]))


STUDIES: dict[str, Callable[[], Study]] = {
    "paper": partial(_paper, "program"),
    "paper-text": partial(_paper, "text"),
    "straight": _straight,
    "step": _step,
    "extrapolation": _beyond,
    "co2": _co2,
    "nile": _nile,
    "concrete": _concrete,
}
WORDING: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("wording.toml").read_text("utf-8")
)
SERIES: dict[str, Callable[[], Observations]] = {
    "sunspots": partial(_table, "sunspots"),
    "mackey-glass": _mackey_glass,
}
