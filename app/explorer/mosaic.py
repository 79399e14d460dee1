"""Labelled pictures in rows, as one Plotly figure. They share one pair of axes, which draws quickly."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from PIL import Image

from uncertainty_lab import theme


class Tile(NamedTuple):
    """Numbers on the colour scale, over or instead of a picture. Both have the mosaic's tile size."""

    label: str
    picture: np.ndarray | None = None
    values: np.ndarray | None = None


class Scale(NamedTuple):
    colours: Sequence[str]
    low: float
    high: float


def _png(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def mosaic(tiles: Sequence[Tile], size: Sequence[int], columns: int, scale: Scale | None) -> go.Figure:
    height, width = size
    gap, band = 0.06 * width, 0.2 * max(size)
    traces: list[dict[str, Any]] = []
    labels, frames = [], []
    for number, (label, picture, values) in enumerate(tiles):
        x, y = number % columns * (width + gap), number // columns * (height + band)
        place = {"x0": x + 0.5, "y0": y + 0.5, "name": label}
        if picture is not None:
            stretch = {"dx": width / picture.shape[1], "dy": height / picture.shape[0]}
            traces.append({"type": "image", "source": _png(picture), "hoverinfo": "skip", **place, **stretch})
        if values is not None:
            hover = {"hovertemplate": "%{z:.3g}<extra></extra>", "hoverongaps": False}
            traces.append({"type": "heatmap", "z": values, "coloraxis": "coloraxis", **place, **hover})
        labels.append({"text": label, "x": x, "y": y, "xanchor": "left", "yanchor": "bottom"})
        frames.append({"x0": x, "x1": x + width, "y0": y, "y1": y + height})

    hidden = {"visible": False, "fixedrange": True, "constrain": "domain"}
    outline = {"type": "rect", "line": {"color": theme.translucent(theme.GREY, 0.45), "width": 1}}
    layout = theme.layout(
        showlegend=False,
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        xaxis=hidden | {"range": [-0.01 * width, columns * (width + gap) - gap / 2]},
        yaxis=hidden
        | {"range": [2 * height + 1.05 * band, -band], "scaleanchor": "x", "constraintoward": "top"},
        annotations=[label | {"showarrow": False, "borderpad": 0, "font": {"size": 13}} for label in labels],
        shapes=[frame | outline for frame in frames],
    )
    if scale:
        bar = {"thickness": 10, "len": 0.8, "xpad": 2, "tickfont": {"size": 11}}
        ends = {"cmin": scale.low, "cmax": scale.high}
        layout["coloraxis"] = {"colorscale": list(scale.colours), "colorbar": bar, **ends}
        if all(tile.values is None for tile in tiles):  # a colour bar is drawn only for a trace that uses it
            unseen = {"color": [0], "coloraxis": "coloraxis", "opacity": 0}
            traces.append({"type": "scatter", "x": [0], "y": [0], "marker": unseen, "hoverinfo": "skip"})
    return go.Figure(traces, layout)
