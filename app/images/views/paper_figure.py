"""The paper's Figure 3: the prediction, its diagonal, and the leading directions as maps."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from lrd.rendering import drawn_noise, flow_key, scale_limit
from uncertainty_lab.images import catalogue, panels, scores
from uncertainty_lab.images.panels import data_url, rgba
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui import theme

_READING = {
    "grey": "red pixels rise as blue ones fall",
    "colour": "it adds the colour shown, or its opposite; grey is no change",
    "flow": "it adds the motion shown; white is none",
}
T = TypeVar("T")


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
    """Two rows of tiles of (height, width) `size`, joined into few traces so that they draw quickly."""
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


def columns(scene: Scene) -> list[st.delta_generator.DeltaGenerator]:
    return st.columns([2, 3] if len(scene.task.frames) > 1 else [1, 2.05], gap="medium")


def plot(figure: go.Figure, key: str) -> None:
    """page.css gives the frame its height, so that the pictures grow and shrink with the window."""
    with st.container(height=300, border=False, key=f"{key}_frame"):
        st.plotly_chart(figure, key=key, height="stretch", config={"displayModeBar": False})


def show(scene: Scene) -> None:
    """For a small prediction, whose every pixel's value can be pointed at."""
    left, right = columns(scene)
    with left:
        st.caption("The **mean** is the guess; the **diagonal**, each pixel's own noise.")
        plot(_cached(scene, _prediction), "explorer_prediction")
    with right:
        if scene.direction_count:
            st.caption(f"Each **direction** is a way to be wrong together: {_READING[scene.renderer.kind]}.")
            plot(_cached(scene, _directions), "explorer_directions")
        else:
            st.info(scores.NO_DIRECTIONS)


def show_maps(scene: Scene) -> None:
    """For a large prediction, whose mean is shown elsewhere."""
    maps = _cached(scene, _maps)
    reading = f"Each **direction** as a map: {_READING[scene.renderer.kind]}."
    st.caption(f"The **diagonal** is each pixel's own noise. {reading if maps[2:] else scores.NO_DIRECTIONS}")
    panels.board("explorer_maps", maps, 6)


def prepare(scene: Scene) -> None:
    for draw in [_maps] if scene.is_large else [_prediction, _directions]:
        _cached(scene, draw)


def _cached(scene: Scene, draw: Callable[[Scene], T]) -> T:
    return scene.cached(draw.__name__, lambda: draw(scene), theme.is_dark())


def _maps(scene: Scene) -> list[panels.Panel]:
    renderer, (vectors, values) = scene.renderer, scene.directions
    variances = dict([("Total sd", scene.gaussian.variance), drawn_noise(scene.gaussian)])
    maps = [
        panels.spread(title, renderer, variance, scale_limit(renderer.spread(variance)))
        for title, variance in variances.items()
    ]
    limit = scale_limit(vectors)
    return maps + [
        panels.direction(scores.direction_label(index, value), renderer, vector, limit)
        for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
    ]


def _prediction(scene: Scene) -> go.Figure:
    renderer, frames = scene.renderer, scene.renderer.inputs()
    tiles = [Tile(f"Frame {i + 1}" if len(frames) > 1 else "Input", frame) for i, frame in enumerate(frames)]
    if renderer.kind == "flow":
        tiles.append(
            Tile(f"Key: rim {panels.number(renderer.high)} px", flow_key(min(scene.task.mask.shape)))
        )
    if scene.target is not None:
        tiles.append(Tile("Truth", panels.truth_pixels(scene, catalogue.SCREEN_PIXELS)))
    title, variances = drawn_noise(scene.gaussian)
    spread = renderer.spread(variances)
    tiles.append(Tile("Mean", renderer.prediction(scene.gaussian.mean)))
    tiles.append(Tile(title, panels.context(renderer), spread))
    scale = Scale(panels.SPREAD_COLOURS, 0, scale_limit(spread))
    return mosaic(tiles, spread.shape, max(2, (len(tiles) + 1) // 2), scale)


def _directions(scene: Scene) -> go.Figure:
    renderer, (vectors, values) = scene.renderer, scene.directions
    limit = scale_limit(vectors)
    around = panels.context(renderer) if scene.task.hidden else None
    tiles = [
        Tile(scores.direction_label(index, value), around, renderer.maps(vector)[0])
        if renderer.kind == "grey"
        else Tile(
            scores.direction_label(index, value), panels.in_context(renderer, renderer.change(vector, limit))
        )
        for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
    ]
    scale = {
        "grey": Scale(panels.signed_colours(), -limit, limit),
        "colour": Scale(["#000000", "#FFFFFF"], -limit, limit),
    }.get(renderer.kind)
    return mosaic(tiles, scene.task.mask.shape, catalogue.DIRECTIONS // 2, scale)
