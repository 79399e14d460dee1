"""Moving the mean along the leading directions, which the browser mixes by itself."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st
import torch
from torch import Tensor

from lrd import exploring
from lrd.rendering import FIELD_COLOURS, FLOW_WHEEL, GAP_COLOUR, MASK_COLOUR, MASK_TINT, scale_limit, to_bytes
from uncertainty_lab.images import catalogue, panels, scores
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui import theme

_MIDDLE = 128 / 255  # a byte has no exact half


def _exact(image: Tensor) -> dict[str, Any]:
    channels, height, width = image.shape
    values = np.ascontiguousarray(image.numpy(), np.float32)
    return {"channels": channels, "height": height, "width": width, "values": values}


def _compressed(image: Tensor, low: float, high: float, lossless: bool = False) -> dict[str, Any]:
    channels, height, width = image.shape
    levels = (image - low) / (high - low)
    pixels = to_bytes(torch.cat([levels, levels[:1]]) if channels == 2 else levels)
    url = panels.data_url(pixels, lossless)
    return {"channels": channels, "height": height, "width": width, "url": url, "low": low, "high": high}


def _signed(image: Tensor) -> dict[str, Any]:
    """Zero stays exactly zero."""
    span = (float(image.abs().max()) or 1) / (1 - _MIDDLE)
    return _compressed(image, -_MIDDLE * span, (1 - _MIDDLE) * span)


def mixer_data(scene: Scene, count: int = catalogue.DIRECTIONS) -> dict[str, Any]:
    """What web/mixer.js needs to draw the mean plus any mix of `count` leading directions.

    A large prediction goes as compressed pictures, since its numbers would take ten megabytes.
    """
    screen, renderer = scene.screen, scene.renderer
    vectors, values = scene.directions
    steps, is_flow = vectors[:count] * values[:count, None], renderer.kind == "flow"
    colours: dict[str, Any] = {
        "low": renderer.low,
        "high": renderer.high,
        "wheel": FLOW_WHEEL.numpy() if is_flow else None,
    }
    colours["table"] = panels.lookup_table(FIELD_COLOURS) if renderer.is_field else None
    if renderer.gaps is not None:
        gaps = _compressed(renderer.gaps_at(screen.size)[None].float(), 0, 1, lossless=True)
        colours |= {"gaps": gaps, "gapColour": GAP_COLOUR}
    if scene.task.likelihood.has_labels:  # bytes would not place the logits' zero well enough
        return {
            "mean": _exact(screen.backdrop),
            "steps": [_signed(screen.coarse(step, catalogue.SCREEN_PIXELS)) for step in steps],
            "under": _compressed(renderer.under_mask(screen.size), 0, 1),
            "mask": {"colour": MASK_COLOUR, "tint": MASK_TINT},
        }
    if not scene.is_large:
        return colours | {
            "mean": _exact(screen.backdrop),
            "steps": [*map(_exact, scene.task.to_image(steps))],
        }
    mean = _signed(screen.backdrop) if is_flow else _compressed(screen.backdrop, renderer.low, renderer.high)
    share = screen.predicted_share(screen.size)[None]
    return colours | {
        "mean": mean,
        "steps": [_signed(screen.coarse(step, catalogue.PHOTO_PIXELS)) for step in steps],
        "predicted": _compressed(share, 0, 1, lossless=True) if scene.task.hidden else None,
    }


def picture(scene: Scene) -> Tensor:
    distances = scene.state.walk[: len(scene.directions[1])]
    return exploring.walk(scene.gaussian, distances) if distances else scene.gaussian.mean


def _content(scene: Scene) -> dict[str, Any]:
    vectors, values = scene.directions
    limit = scale_limit(vectors)
    return {
        "scene": scene.key,
        "picture": panels.prediction("Prediction", scene, scene.mean),
        "directions": [
            panels.direction(scores.direction_label(scene, index, value), scene, vector, limit)
            for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
        ],
        "mix": mixer_data(scene),
        "large": scene.is_large,
    }


def show(scene: Scene) -> str:
    values = scene.directions[1]
    if not len(values):
        st.info(scores.NO_DIRECTIONS)
        return "print(g.rank)"
    st.caption(
        "Drag a slider from −3 to +3 standard deviations, or press play. Whole shapes change together, and "
        "several directions can be mixed."
    )
    distances = list(scene.state.walk[: len(values)])
    data = scene.cached("walk", lambda: _content(scene), theme.is_dark()) | {"distances": distances}
    panels.mount("walk", "explorer_walker", data, partial(scene.state.receive, "walk"))
    if scene.task.likelihood.has_labels:
        steps = f"torch.tensor({distances or [0.0]}) @ masks.directions(10)[0][:{len(distances) or 1}]"
        return f"moved = g.mean + {steps}\nprint(masks.labels_of(moved))"
    return f"moved = exploring.walk(g, {distances or [0.0]})\nprint(task.to_image(moved))"
