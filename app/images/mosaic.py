"""Labelled pictures in rows, as one Plotly figure. They are joined into few traces, which draw quickly."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from uncertainty_lab.images.panels import data_url, rgba
from uncertainty_lab.ui import theme


class Tile(NamedTuple):
    """Numbers on the colour scale, over or instead of a picture. Neither is larger than a tile."""

    label: str
    picture: np.ndarray | None = None
    values: np.ndarray | None = None


class Scale(NamedTuple):
    colours: Sequence[str]
    low: float
    high: float


def mosaic(tiles: Sequence[Tile], size: Sequence[int], columns: int, scale: Scale | None) -> go.Figure:
    """Two rows of tiles of (height, width) `size`."""
    height, width = size
    gap, band = math.ceil(0.06 * width), math.ceil(0.2 * max(size))
    whole = (2 * height + band, columns * (width + gap) - gap)
    pictures, numbers = np.zeros((*whole, 4), np.uint8), np.full(whole, np.nan, np.float32)
    corners = [(i % columns * (width + gap), i // columns * (height + band)) for i in range(len(tiles))]
    for (x, y), (_, picture, values) in zip(corners, tiles, strict=True):
        if picture is not None:
            pictures[y : y + picture.shape[0], x : x + picture.shape[1]] = rgba(picture)
        if values is not None:
            numbers[y : y + height, x : x + width] = values

    origin = {"x0": 0.5, "y0": 0.5}
    labels: dict[str, Any] = {
        "type": "scatter",
        "x": [x for x, _ in corners],
        "y": [y for _, y in corners],
        "text": [tile.label for tile in tiles],
        "mode": "markers+text",
        "marker": {"opacity": 0, "size": 1},
        "textposition": "top right",
        "textfont": {"size": 13},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    traces = [
        {"type": "image", "source": data_url(pictures, lossless=True), "hoverinfo": "skip", **origin},
        labels,
    ]
    if np.isfinite(numbers).any():
        hover = {"hovertemplate": "%{z:.3g}<extra></extra>", "hoverongaps": False}
        traces.append({"type": "heatmap", "z": numbers, "coloraxis": "coloraxis", **origin, **hover})
    elif scale:  # a colour bar is drawn only for a trace that uses it
        labels["marker"] |= {"color": [0] * len(tiles), "coloraxis": "coloraxis"}

    hidden = {"visible": False, "fixedrange": True, "constrain": "domain"}
    frames = "".join(f"M{x},{y}H{x + width}V{y + height}H{x}Z" for x, y in corners)
    layout = theme.layout(
        showlegend=False,
        margin={"l": 0, "r": 0, "t": 2, "b": 2},
        xaxis=hidden | {"range": [-0.01 * width, whole[1] + 0.01 * width]},
        yaxis=hidden | {"range": [whole[0], -band], "scaleanchor": "x", "constraintoward": "top"},
        shapes=[
            {
                "type": "path",
                "path": frames,
                "line": {"color": theme.translucent(theme.GREY, 0.45), "width": 1},
            }
        ],
    )
    if scale:
        bar = {"thickness": 10, "len": 0.8, "xpad": 2, "tickfont": {"size": 11}}
        ends = {"cmin": scale.low, "cmax": scale.high}
        layout["coloraxis"] = {"colorscale": list(scale.colours), "colorbar": bar, **ends}
    return go.Figure(traces, layout)
