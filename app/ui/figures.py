"""The pieces that every page's Plotly figures are made of. Traces and shapes are plain dictionaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from uncertainty_lab.ui import theme

Trace = dict[str, Any]
LOG_AXIS = {"type": "log", "dtick": 1, "exponentformat": "power"}
FROM_ZERO = {"rangemode": "tozero"}
PERCENT = {"tickformat": ".0%"}
_LEFT_OUT_TOOLS = ["zoom", "pan", "zoomin", "zoomout", "toimage", "select", "lasso", "autoscale"]


def scatter(x: Any, y: Any, mode: str = "lines", **more: Any) -> Trace:
    """A trace, which is in the legend if it has a `name`."""
    return {"type": "scatter", "x": x, "y": y, "mode": mode, "showlegend": "name" in more, **more}


def bars(x: Any, y: Any, colour: Any, **more: Any) -> Trace:
    return {"type": "bar", "x": x, "y": y, "marker": {"color": colour}, **more}


def area(x: Any, y: Any, line: dict[str, Any], opacity: float = 0.2, **more: Any) -> Trace:
    """A line that is filled down to zero in its own colour."""
    fill = {"fill": "tozeroy", "fillcolor": theme.translucent(line["color"], opacity)}
    return scatter(x, y, line=line, **fill | more)


def band(x: Any, low: Any, high: Any, colour: str, opacity: float = 0.2, **more: Any) -> Trace:
    """The space between two curves."""
    line, outline = {"color": colour, "width": 0}, (np.r_[x, x[::-1]], np.r_[high, low[::-1]])
    return area(*outline, line, opacity, fill="toself", hoverinfo="skip", **more)


def upright(x: float, line: dict[str, Any], **more: Any) -> Trace:
    """A shape: a line across the figure's whole height, which is in the legend if it has a `name`."""
    place = {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", "line": line, "showlegend": "name" in more, **place, **more}


def layout(height: int, **more: Any) -> dict[str, Any]:
    """Streamlit adds the fonts and the grid colours in the browser."""
    return {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 32, "b": 8},
        "colorway": theme.PALETTE,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        # On a phone the toolbar is always shown, and would cover the legend.
        "modebar": {"orientation": "v", "remove": _LEFT_OUT_TOOLS},
        **more,
    }


def figure(traces: Sequence[Trace], x: str, y: str, height: int = 330, **more: Any) -> go.Figure:
    """`x` and `y` are the axes' titles, which may be a visitor's text. `more` is Plotly's layout."""
    for axis, title in (("xaxis", x), ("yaxis", y)):
        more[axis] = {"title": {"text": theme.plotly_text(title)}, **more.get(axis, {})}
    return go.Figure(traces, layout(height, **{"showlegend": len(traces) > 1} | more))


def coverage(levels: Any, traces: Sequence[Trace], height: int = 330) -> go.Figure:
    """How often intervals at `levels` held the truth, beside the line on which honest ones lie."""
    honest = scatter(levels, levels, name="As promised", line={"color": theme.GREY, "width": 1})
    axes: dict[str, Any] = {"xaxis": PERCENT, "yaxis": PERCENT | {"range": [0, 1.02]}}
    return figure([honest, *traces], "Promised", "Held the truth", height, **axes)


def show(figure: go.Figure, key: str) -> None:
    """Draw a figure. The key lets the browser update it in place instead of building it again."""
    st.plotly_chart(figure, key=key, config={"displaylogo": False})
