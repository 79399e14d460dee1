"""How r atoms stand for a distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.learn import lesson
from uncertainty_lab.runtime.cache import DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, compute
from uncertainty_lab.ui import figures, theme, url
from uncertainty_lab.ui.figures import FROM_ZERO
from uncertainty_lab.ui.widgets import bound, segmented

_SOURCES = {
    "Normal": lambda: ut.normal(0, 1),
    "Skewed": lambda: ut.lognormal(0, 0.6),
    "Two humps": lambda: ut.mixture([ut.normal(-2, 0.6), ut.normal(1.5, 1)], [0.4, 0.6]),
}
_COUNTS = [2, 4, 8, 16, 32, 64, 128]
_FINE = 2048


@dataclass
class Atoms(url.State):
    distribution: str = url.choice("Normal", _SOURCES)
    r: int = url.choice(8, _COUNTS)


def _whole(name: str) -> ut.Distribution:
    with st.spinner("Preparing the distribution engine…"):
        cost = Cost(size=DISTRIBUTION_BYTES)
        return compute(("lesson's source", name), lambda: ut.evaluate(_SOURCES[name](), r=_FINE), cost)


@url.fragment
def show() -> None:
    controls, figure = lesson(
        "A distribution in r atoms",
        "Split a distribution at its mean, split each half at its own mean, and go on until there are **r** "
        "cells. Each cell becomes one **atom**: its whole probability, placed at its mean. Arithmetic then "
        "runs on the atoms, with no random sampling.",
        "what do two atoms already get exactly right, and what is always too small?",
        "The mean is exact at every r, because each atom sits at its cell's mean. The variance is always too "
        "small, because the spread inside the cells is gone. Each doubling of r roughly halves the W1 "
        "distance; Monte Carlo needs four times the samples for that.",
    )
    state = url.state(Atoms)
    with controls:
        segmented("Distribution", state, "distribution", help="The distribution to stand for.")
        bound(st.select_slider, "Atoms r", state, "r", help="Each step splits every cell.")
    name, r = state.distribution, state.r

    whole, coarse = _whole(name), ut.evaluate(_SOURCES[name](), r=r)
    atoms = ut.evaluate(ut.discrete(coarse.positions, coarse.masses), r=_FINE)
    grid = np.linspace(*whole.interval(0.9995), 300)
    left, right = figure.columns(2)
    with left:
        figures.show(_masses(whole, coarse, grid), "learn_atoms")
    with right:
        figures.show(_staircase(whole, atoms, grid), "learn_staircase")
    controls.markdown(
        f"The atoms keep **{atoms.var() / whole.var():.1%}** of the variance. The area between the two "
        f"curves, the W1 distance, is **{ut.wasserstein(atoms, whole):.3g}**."
    )


def _masses(whole: ut.Distribution, coarse: ut.Distribution, grid: np.ndarray) -> go.Figure:
    masses = coarse.masses
    stems = {"symmetric": False, "array": 0 * masses, "arrayminus": masses, "width": 0}
    dots = {"marker": {"color": theme.BLUE}, "error_y": stems, "yaxis": "y2"}
    traces = [
        figures.area(grid, whole.pdf(grid), {"color": theme.GREY}, name="Density"),
        figures.scatter(coarse.positions, masses, "markers", name="Atoms", **dots),
    ]
    axes: dict[str, Any] = {
        "xaxis": {"range": grid[[0, -1]]},
        "yaxis": {"visible": False, **FROM_ZERO},
        "yaxis2": {"title": "An atom's probability", "overlaying": "y", "tickmode": "auto", **FROM_ZERO},
    }
    return figures.figure(traces, "", "", **axes)


def _staircase(whole: ut.Distribution, atoms: ut.Distribution, grid: np.ndarray) -> go.Figure:
    points, steps = np.union1d(grid, atoms.positions), {"color": theme.BLUE, "shape": "hv"}
    traces = [
        figures.scatter(points, whole.cdf(points), name="True", line={"color": theme.GREY}),
        figures.area(points, atoms.cdf(points), steps, name="Atoms", fill="tonexty"),
    ]
    return figures.figure(traces, "", "Cumulative probability", xaxis={"range": grid[[0, -1]]})
