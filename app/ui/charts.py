"""Plotly views of one result as several methods see it. The first distribution sets the range."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

import utpa_sim as ut
from uncertainty_lab.ui import theme
from uncertainty_lab.ui.figures import LOG_AXIS, Trace, figure, scatter, upright
from utpa_sim.distributions.drawing import bin_edges, window
from utpa_sim.studies.report import TITLES

Distributions = Mapping[str, ut.Distribution]
_DOTTED = {"color": theme.GREY, "dash": "dot", "width": 1.5}


class MethodStyle(NamedTuple):
    colour: str
    style: str  # "bars", "steps", "line" or "dashed"


STYLES = {
    "quadrature": MethodStyle("currentColor", "line"),
    "utpa": MethodStyle(theme.BLUE, "bars"),
    "monte_carlo": MethodStyle(theme.ORANGE, "steps"),
    "sobol": MethodStyle(theme.GREEN, "steps"),
    "moment_matching": MethodStyle(theme.PURPLE, "dashed"),
    "first_order": MethodStyle(theme.PURPLE, "dashed"),
    "naive": MethodStyle(theme.GREEN, "dashed"),
}


def line(method: str, x: Any, y: Any, **more: Any) -> Trace:
    """A trace with a method's name and style."""
    colour, style = STYLES[method]
    colour = theme.ink() if colour == "currentColor" else colour
    stroke = {"color": colour, "width": 2.5 if style == "bars" else 1.7}
    stroke |= {"dash": "dash"} if style == "dashed" else {}
    return scatter(x, y, name=TITLES[method], line=stroke) | more


def dots(count: int, colour: str) -> dict[str, Any]:
    """The style of `count` observations, as arguments of `scatter`."""
    return {
        "mode": "markers",
        "marker": {"color": colour, "size": 7 if count < 100 else 3},
        "hoverinfo": "x+y",
    }


def binned(distributions: Distributions, bins: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each method's density and edges: a histogram's bins, or finer ones for a smooth curve."""
    edges = bin_edges(next(iter(distributions.values())), bins)
    low, high, reach = edges[0], edges[-1], (edges[-1] - edges[0]) / 2

    def edges_for(method: str) -> np.ndarray:
        if STYLES[method].style == "dashed":  # A fitted normal may reach well past the truth.
            own = np.clip(distributions[method].ppf([0.002, 0.998]), low - reach, high + reach)
            return np.linspace(min(low, own[0]), max(high, own[1]), 2 * bins + 1)
        return np.linspace(low, high, 3 * bins + 1) if STYLES[method].style == "line" else edges

    return {method: each.histogram(edges_for(method)) for method, each in distributions.items()}


def histogram(distributions: Distributions, name: str, interval: Sequence[float] = ()) -> go.Figure:
    traces, peaks = [], []
    for method, (density, edges) in binned(distributions, 80).items():
        colour, style = STYLES[method]
        if style in ("line", "dashed"):
            traces.append(line(method, (edges[1:] + edges[:-1]) / 2, density))
        else:
            traces.append(line(method, np.repeat(edges, 2), np.r_[0, np.repeat(density, 2), 0]))
        if style == "bars":
            traces[-1] |= {"fill": "tozeroy", "fillcolor": theme.translucent(colour, 0.45), "zorder": -1}
            traces[-1]["line"]["width"] = 0
        peaks.append(density.max())
    marks = [upright(end, _DOTTED) for end in interval]
    top = 1.05 * min(max(peaks), 2 * peaks[0])  # One very narrow peak must not flatten the rest.
    return figure(traces, name, "density", shapes=marks, yaxis={"range": [0, top]})


def _grid(distributions: Distributions, tail: float) -> np.ndarray:
    return np.linspace(*window(next(iter(distributions.values())), tail), 500)


def cdf(distributions: Distributions, name: str) -> go.Figure:
    grid = _grid(distributions, 0.001)
    traces = [line(method, grid, each.cdf(grid, warn=False)) for method, each in distributions.items()]
    return figure(traces, name, "probability of a smaller value", hovermode="x unified")


def tails(distributions: Distributions, name: str) -> go.Figure:
    grid = _grid(distributions, 1e-6)
    traces = [
        line(method, grid, np.minimum(each.cdf(grid, warn=False), each.sf(grid, warn=False)))
        for method, each in distributions.items()
    ]
    axis = LOG_AXIS | {"range": [-6, 0]}
    return figure(traces, name, "probability of a more extreme value", yaxis=axis, hovermode="x unified")


def exceedance(distributions: Distributions, name: str, threshold: float) -> go.Figure:
    grid = _grid(distributions, 0.001)
    traces = [line(method, grid, each.sf(grid, warn=False)) for method, each in distributions.items()]
    return figure(traces, name, "probability of a larger value", 280, shapes=[upright(threshold, _DOTTED)])


def atoms(distribution: ut.Distribution, name: str) -> go.Figure:
    positions, masses = distribution.positions, distribution.masses
    stems = np.column_stack([np.zeros_like(masses), masses, np.full_like(masses, np.nan)]).ravel()
    traces = [
        line("utpa", np.repeat(positions, 3), stems, hoverinfo="skip", showlegend=False),
        line("utpa", positions, masses, mode="markers", marker={"size": 5}, showlegend=False),
    ]
    traces[0]["line"]["width"] = 1
    return figure(traces, name, "mass")


def error_against_time(runs: Sequence[tuple[str, dict[str, int], float, float]]) -> go.Figure:
    traces = []
    for method in dict.fromkeys(run[0] for run in runs):
        _, sizes, seconds, errors = zip(*(run for run in runs if run[0] == method), strict=True)
        notes = [", ".join(f"{name} = {value:,}" for name, value in size.items()) for size in sizes]
        hover = "%{text}<br>W1 %{y:.2g} in %{x:.2g} ms"
        marker = {"size": 7 if len(sizes) > 1 else 12}
        times = 1000 * np.array(seconds)
        traces.append(
            line(method, times, errors, mode="lines+markers", marker=marker, text=notes, hovertemplate=hover)
        )
    return figure(traces, "time (ms)", "error (W1)", 360, xaxis={"type": "log", "dtick": 1}, yaxis=LOG_AXIS)
