"""Telling the model some pixels, and conditioning on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st
import torch
from plotly.colors import hex_to_rgb

import lrd
from lrd import exploring
from lrd.exploring import Pixel
from lrd.rendering import scale_limit
from uncertainty_lab.images import catalogue, controls, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.shared.widgets import control

_NAMES = ("LR+D", "Diagonal")
_HELP = "Squares are revealed pixels, and the ring is the suggested one. The arrow keys and Enter work too."


def show(scene: Scene) -> str:
    state, task, renderer = scene.state, scene.task, scene.renderer
    told = _told(scene)
    before = (scene.gaussian, scene.gaussian.independent())
    after = [exploring.reveal(gaussian, task, told) for gaussian in before]
    full = len(told) >= catalogue.MAX_REVEALED
    suggested = None if full else exploring.most_informative_pixel(after[0], task, list(told))

    st.caption(
        "Click a pixel to tell the model its value. With correlations the whole picture responds; in a "
        "diagonal model only that pixel does."
        + (f" **{catalogue.MAX_REVEALED} pixels is the limit.**" if full else "")
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        buttons = st.container(horizontal=True, width="content")
        value_at = _value_controls(scene)

    def add(pixels: Any) -> None:
        for row, column in pixels:
            pixel = scene.pixel_in((row, column))
            known = [scene.pixel_in(entry) for entry in state.reveal]
            if pixel and pixel not in known and len(known) < catalogue.MAX_REVEALED:
                state.set(reveal=(*state.reveal, (*pixel, *value_at(pixel))))

    buttons.button(
        "Reveal the best pixel",
        type="primary",
        help="The ringed pixel: the one that would remove the most variance from the whole image.",
        disabled=suggested is None,
        on_click=lambda: add([suggested]),
    )
    for label, kept, help in (("Undo", -1, "Take back the last pixel."), ("Reset", 0, "Take back all.")):
        buttons.button(
            label, help=help, disabled=not told, on_click=state.set, kwargs={"reveal": state.reveal[:kept]}
        )

    limit = scale_limit(renderer.spread(scene.gaussian.variance))
    shown = []
    for name, gaussian in zip(_NAMES, after, strict=True):
        shown.append(panels.prediction(f"{name}: mean", renderer, gaussian.mean))
        shown.append(panels.spread(f"{name}: sd", renderer, gaussian.variance, limit))
    if scene.target is not None:
        shown.append(panels.prediction("Truth", renderer, scene.target))
    marks = [("revealed", pixel) for pixel in told] + ([("suggested", suggested)] if suggested else [])
    panels.board(
        "explorer_revealer",
        shown,
        len(shown),
        add,
        action="pick",
        scene=scene.key,
        bounds=task.box,
        start=suggested or task.box[::2],
        marks=[(name, (row, row + 1, column, column + 1)) for name, (row, column) in marks],
        help=_HELP,
        note=_progress(scene, len(told), after),
    )
    return _script(told)


def _told(scene: Scene) -> dict[Pixel, Sequence[float]]:
    """The revealed pixels' values. Those of a link that do not fit this image are dropped."""
    told: dict[Pixel, Sequence[float]] = {}
    usable = []
    for entry in scene.state.reveal:
        pixel, values = scene.pixel_in(entry), entry[2:]
        if pixel and not values and scene.target is not None:
            values = tuple(scene.target[exploring.pixel_entries(scene.task, pixel)].tolist())
        if pixel and pixel not in told and len(values) == len(scene.channels):
            told[pixel] = values
            usable.append(entry)
    scene.state.reveal = tuple(usable)
    return told


def _value_controls(scene: Scene) -> Callable[[Pixel], Sequence[float]]:
    """The controls for what a click says, and that value; no values stand for the truth."""
    renderer, state = scene.renderer, scene.state
    is_colour = renderer.kind == "colour"
    if scene.target is not None:
        help = "Tell the model something of your choice instead of the truth."
        controls.control(
            st.toggle, f"Choose the {'colour' if is_colour else 'value'}", state, "choose", help=help
        )
        if not state.choose:
            return lambda pixel: ()
    if not is_colour:
        most = catalogue.MAX_VALUE

        def values() -> tuple[float, ...]:
            given = len(state.values) == len(scene.channels)
            return state.values if given else (float(min(renderer.high, most)),) * len(scene.channels)

        def set_value(index: int, value: float) -> None:
            state.values = (*values()[:index], value, *values()[index + 1 :])

        for index, name in enumerate(scene.channels):
            control(
                st.number_input,
                name,
                values()[index],
                partial(set_value, index),
                min_value=-most,
                max_value=most,
                step=0.1,
                key=f"explorer_value_{name}",
                help="What the next click tells the model.",
                width=150,
            )
        return lambda pixel: values()

    help = "What the next click tells the model. Where it has seen the grey, that brightness is kept."
    controls.control(st.color_picker, "Colour", state, "colour", help=help)

    def colour(pixel: Pixel) -> list[float]:
        chosen = [part / 255 for part in hex_to_rgb(state.colour)]
        value = torch.tensor([renderer.low + part * (renderer.high - renderer.low) for part in chosen])
        seen = scene.subject.input
        return (value if seen is None else scene.task.plausible_value(value, seen[:, *pixel])).tolist()

    return colour


def _progress(scene: Scene, count: int, after: Sequence[lrd.LowRankGaussian]) -> str:
    total = float(scene.gaussian.variance.sum())
    if not count or not total:
        return ""
    left = [f"{float(gaussian.variance.sum()) / total:.1%}" for gaussian in after]
    text = f"{count} revealed. Variance left: {left[0]} (diagonal: {left[1]})."
    if scene.target is not None:
        errors = [panels.number(exploring.rms_error(gaussian, scene.target)) for gaussian in after]
        text += f" RMS error: {errors[0]} (diagonal: {errors[1]})."
    return text


def _script(told: dict[Pixel, Sequence[float]]) -> str:
    values = "".join(f"\n    {p}: [{', '.join(f'{v:.7g}' for v in told[p])}]," for p in told)
    return (
        f"told = {{{values}{chr(10) if told else ''}}}\n"
        "after = exploring.reveal(g, task, told)\n"
        "print(task.to_image(after.mean), exploring.most_informative_pixel(after, task, list(told)))"
    )
