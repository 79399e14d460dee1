"""Why x − x needs correlation."""

import operator
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.learn import lesson
from uncertainty_lab.ui import figures, theme, url
from uncertainty_lab.ui.widgets import bound, segmented

_OPERATIONS = {"x − y": operator.sub, "x + y": operator.add, "x × y": operator.mul}
_EDGES = np.linspace(-5, 5, 82)  # an odd number of bins, so that 0 lies in the middle of one
_ATOMS, _PAIRS = 128, 300
_COLOURS = {"Tracked": theme.BLUE, "Taken as independent": theme.ORANGE}


@dataclass
class Cancelling(url.State):
    expression: str = url.choice("x − y", _OPERATIONS)
    correlation: float = url.number(1.0, -1, 1)


@url.fragment
def show() -> None:
    controls, figure = lesson(
        "Why x − x needs correlation",
        "x and y are both N(0, 1). At correlation 1, y *is* x, and x − x is exactly 0. Arithmetic that keeps "
        "only each value's own distribution must take the two as independent, and gets a wide bell instead.",
        "does ignoring a correlation always overstate the uncertainty?",
        "No. Choose x + y: at correlation 1 the sd is 2, and independence gives only √2. That is the mistake "
        "a diagonal model makes when it adds up a region of pixels. And x × x is never negative, though an "
        "independent product is half of the time.",
    )
    state = url.state(Cancelling)
    with controls:
        segmented("Expression", state, "expression", help="What to compute from x and y.")
        help = "At 1, y is the same as x."
        bound(st.slider, "Correlation of x and y", state, "correlation", step=0.05, help=help)
    name, rho = state.expression, state.correlation

    x, y = (ut.normal(0, 1),) * 2 if rho == 1 else ut.multivariate_normal([0, 0], [[1, rho], [rho, 1]])
    seconds = dict(zip(_COLOURS, (y, ut.independent_copy(y)), strict=True))
    results = {label: ut.evaluate(_OPERATIONS[name](x, other), r=_ATOMS) for label, other in seconds.items()}
    left, right = figure.columns([2, 3])
    with left:
        figures.show(_pairs(x, seconds), "learn_pairs")
    with right:
        figures.show(_histograms(results, name), "learn_results")
    tracked, independent = (f"**{result.std():.2f}**" for result in results.values())
    controls.markdown(f"The sd of {name} is {tracked}; taken as independent it would be {independent}.")


def _pairs(x: ut.Uncertain, seconds: dict[str, ut.Uncertain]) -> go.Figure:
    across, *others = ut.sample([x, *seconds.values()], _PAIRS)
    traces: list[figures.Trace] = []
    for label, values, symbol in zip(seconds, others, ("circle", "x-open"), strict=True):
        marker = {"color": _COLOURS[label], "size": 5, "symbol": symbol, "opacity": 0.7}
        traces.insert(0, figures.scatter(across, values, "markers", name=label, marker=marker))
    axis = {"range": [-3.2, 3.2], "constrain": "domain"}
    return figures.figure(traces, "x", "y", xaxis=axis, yaxis=axis | {"scaleanchor": "x"}, showlegend=False)


def _histograms(results: dict[str, ut.Distribution], name: str) -> go.Figure:
    densities = {label: result.histogram(_EDGES)[0] for label, result in results.items()}
    # An exact result is a spike, which would flatten the other curve if the axis held all of it.
    top = min(1.1 * max(density.max() for density in densities.values()), 1.2)
    traces = []
    for (label, density), dash in zip(densities.items(), ("solid", "dash"), strict=True):
        line = {"color": _COLOURS[label], "shape": "hv", "dash": dash}
        traces.append(figures.area(_EDGES, [*density, 0], line, name=label))
    return figures.figure(traces, name, "Density", yaxis={"range": [0, top]})
