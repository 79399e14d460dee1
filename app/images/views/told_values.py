"""What Reveal's clicks tell the model: the truth, or a value or colour of the visitor's choice."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st
import torch
from plotly.colors import hex_to_rgb

from lrd import exploring
from lrd.exploring import Pixel
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.controls import control as bound_control
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui.widgets import control

_SWATCHES = {
    "#d7261e": ":red[Red]",
    "#f08a1c": ":orange[Orange]",
    "#f2cf2b": ":yellow[Yellow]",
    "#3f9b3a": ":green[Green]",
    "#3b6fe0": ":blue[Blue]",
    "#9a4fc8": ":violet[Violet]",
}


def _truth_at(scene: Scene, pixel: Pixel) -> tuple[float, ...]:
    """Nothing, if the truth is unknown there."""
    if scene.target is None:
        return ()
    values = scene.target[exploring.pixel_entries(scene.task, pixel)].tolist()
    return tuple(values) if all(map(math.isfinite, values)) else ()


def told(scene: Scene) -> dict[Pixel, Sequence[float]]:
    """The revealed pixels' values. Those of a link that do not fit this image are dropped."""
    found: dict[Pixel, Sequence[float]] = {}
    usable = []
    for entry in scene.state.reveal:
        pixel = scene.pixel_in(entry)
        values = entry[2:] or (_truth_at(scene, pixel) if pixel else ())
        if pixel and pixel not in found and len(values) == len(scene.channels):
            found[pixel] = values
            usable.append(entry)
    scene.state.reveal = tuple(usable)
    return found


def _chosen_values(scene: Scene) -> tuple[float, ...]:
    count = len(scene.channels)
    if len(scene.state.values) == count:
        return scene.state.values
    return (float(min(scene.renderer.high, catalogue.MAX_VALUE)),) * count


def _chosen_at(scene: Scene, pixel: Pixel) -> Sequence[float]:
    renderer, seen = scene.renderer, scene.subject.input
    if renderer.kind != "colour":
        return _chosen_values(scene)
    colour = torch.tensor(hex_to_rgb(scene.state.colour)) / 255
    value = renderer.low + colour * (renderer.high - renderer.low)
    return (value if seen is None else scene.task.plausible_value(value, seen[:, *pixel])).tolist()


def _pixels_in(message: Any) -> list[Pixel]:
    def is_pixel(entry: Any) -> bool:
        return isinstance(entry, list | tuple) and len(entry) == 2 and all(type(at) is int for at in entry)

    if not isinstance(message, list) or not all(map(is_pixel, message)):
        raise ValueError("wanted a list of rows and columns")
    return [(row, column) for row, column in message[: 2 * catalogue.MAX_REVEALED]]


def add(scene: Scene, message: Any) -> None:
    """Reveal the pixels that a browser sent. Those that cannot be are left in `state.refused`."""
    state = scene.state
    tells_truth = scene.target is not None and not state.choose
    known, refused = {scene.pixel_in(entry) for entry in state.reveal}, []
    for pixel in dict.fromkeys(_pixels_in(message)):
        if pixel in known:
            continue
        is_open = scene.pixel_in(pixel) and len(state.reveal) < catalogue.MAX_REVEALED
        if not is_open or (tells_truth and not _truth_at(scene, pixel)):
            refused.append(pixel)
        else:  # a link names no values where they are the truth
            state.reveal = (*state.reveal, (*pixel, *(() if tells_truth else _chosen_at(scene, pixel))))
    state.refused = tuple(refused)


def controls(scene: Scene) -> None:
    state, is_colour = scene.state, scene.renderer.kind == "colour"
    if scene.target is not None:
        help = "Tell the model something of your choice instead of the truth."
        bound_control(
            st.toggle, f"Choose the {'colour' if is_colour else 'value'}", state, "choose", help=help
        )
        if not state.choose:
            return
    if is_colour:
        _colour_controls(scene)
        return
    values = _chosen_values(scene)

    def set_value(index: int, value: float) -> None:
        state.values = (*values[:index], value, *values[index + 1 :])

    for index, name in enumerate(scene.channels):
        control(
            st.number_input,
            name,
            values[index],
            partial(set_value, index),
            min_value=-catalogue.MAX_VALUE,
            max_value=catalogue.MAX_VALUE,
            step=0.1,
            key=f"explorer_value_{name}",
            help="What the next click tells the model.",
            width=150,
        )


def _colour_controls(scene: Scene) -> None:
    state = scene.state
    help = "What the next click tells the model. Where it has seen the grey, that brightness is kept."
    control(
        st.pills,
        "Common colours",
        state.colour if state.colour in _SWATCHES else None,
        lambda colour: state.set(colour=colour or state.colour),
        options=list(_SWATCHES),
        format_func=_SWATCHES.__getitem__,
        key="explorer_swatch",
        help=help,
        label_visibility="collapsed",
    )
    bound_control(st.color_picker, "Colour", state, "colour", help=help, label_visibility="collapsed")
