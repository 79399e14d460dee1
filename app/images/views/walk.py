"""Moving the mean along the leading directions."""

from functools import partial

import streamlit as st
from torch import Tensor

from lrd import exploring
from lrd.rendering import scale_limit
from uncertainty_lab.images import browser, mixing, panels, scores
from uncertainty_lab.images.scene import Scene


def picture(scene: Scene) -> Tensor:
    distances = scene.state.walk[: len(scene.directions[1])]
    return exploring.walk(scene.gaussian, distances) if distances else scene.gaussian.mean


def show(scene: Scene) -> str:
    renderer, (vectors, values) = scene.renderer, scene.directions
    if not len(values):
        st.info(scores.NO_DIRECTIONS)
        return "print(g.rank)"
    st.caption(
        "Drag a slider from −3 to +3 standard deviations, or press play. Whole shapes change together, and "
        "several directions can be mixed."
    )
    limit, distances = scale_limit(vectors), list(scene.state.walk[: len(values)])
    data = {
        "scene": scene.key,
        "picture": panels.prediction("Prediction", scene.screen, scene.mean),
        "directions": [
            panels.direction(scores.direction_label(index, value), renderer, vector, limit)
            for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
        ],
        "mix": mixing.cached_mix(scene),
        "large": scene.is_large,
        "distances": distances,
    }
    browser.mount("walk", "explorer_walker", data, partial(scene.state.receive, "walk"))
    return f"moved = exploring.walk(g, {distances or [0.0]})\nprint(task.to_image(moved))"
