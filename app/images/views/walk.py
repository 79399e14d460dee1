"""Moving the mean along the leading directions."""

import numpy as np
import streamlit as st

from lrd import exploring
from lrd.rendering import FLOW_WHEEL, scale_limit
from uncertainty_lab.images import browser, catalogue, panels, scores
from uncertainty_lab.images.scene import Scene


def show(scene: Scene) -> str:
    gaussian, renderer, task = scene.gaussian, scene.renderer, scene.task
    vectors, values = scores.directions(gaussian, catalogue.DIRECTIONS)
    if not len(values):
        st.info(scores.NO_DIRECTIONS)
        return "print(g.rank)"
    st.caption(
        "Drag a slider from −3 to +3 standard deviations, or press play. Whole shapes change together, and "
        "several directions can be mixed."
    )
    limit, distances = scale_limit(vectors), list(scene.state.walk[: len(values)])
    steps = task.to_image(exploring.direction_steps(gaussian, len(values)).float())
    data = {
        "scene": scene.key,
        "picture": panels.prediction("Prediction", renderer, gaussian.mean),
        "directions": [
            panels.direction(scores.direction_label(index, value), renderer, vector, limit)
            for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
        ],
        "mean": renderer.whole(gaussian.mean).numpy().astype(np.float32),
        "steps": list(steps.numpy()),
        "low": renderer.low,
        "high": renderer.high,
        "wheel": FLOW_WHEEL.numpy() if renderer.kind == "flow" else None,
        "distances": distances,
    }
    browser.mount("walk", "explorer_walker", data, lambda text: scene.state.receive("walk", text))
    return f"moved = exploring.walk(g, {distances or [0.0]})\nprint(task.to_image(moved))"
