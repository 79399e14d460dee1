"""The paper's Figure 3: the prediction, its diagonal, and the leading directions as maps."""

from collections.abc import Callable
from typing import TypeVar

import plotly.graph_objects as go
import streamlit as st

from lrd.rendering import drawn_noise, flow_key, scale_limit
from uncertainty_lab.images import catalogue, panels, scores
from uncertainty_lab.images.mosaic import Scale, Tile, mosaic
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui import theme

_READING = {
    "grey": "red pixels rise as blue ones fall",
    "colour": "it adds the colour shown, or its opposite; grey is no change",
    "flow": "it adds the motion shown; white is none",
}
T = TypeVar("T")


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
