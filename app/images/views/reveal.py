"""Conditioning on some pixels: at their true values, or at a value or colour of the visitor's choice."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st
import torch
from plotly.colors import hex_to_rgb

from lrd.exploring import Pixel
from lrd.rendering import scale_limit
from lrd.revealing import Moments
from uncertainty_lab.images import catalogue, export, panels
from uncertainty_lab.images.scene import Scene, Told
from uncertainty_lab.images.views import rivals
from uncertainty_lab.runtime import live
from uncertainty_lab.ui.widgets import bound, button, control

_HELP = "Squares are revealed pixels, and the ring is the suggested one. The arrow keys and Enter work too."
_HINTING = (
    "Choose a colour and click. The hint moves every pixel that is correlated with that one, so a first hint "
    "often tints the whole picture: give the other parts hints of their own to hold them. "
)
_SIDE_PIXELS = 320 * 240  # of the pictures beside a photograph
_SWATCHES = {
    "#d7261e": ":red[Red]",
    "#f08a1c": ":orange[Orange]",
    "#f2cf2b": ":yellow[Yellow]",
    "#3f9b3a": ":green[Green]",
    "#3b6fe0": ":blue[Blue]",
    "#9a4fc8": ":violet[Violet]",
}


def show(scene: Scene) -> str:
    state, task = scene.state, scene.task
    values = scene.revealed()
    shown = _board(scene, values)
    full, suggested = len(state.reveal) >= catalogue.MAX_REVEALED, shown["suggested"]

    is_hint = scene.renderer.kind == "colour" and (state.choose or scene.target is None)
    st.caption(
        (
            _HINTING
            if is_hint
            else "Click a pixel to tell the model its value, and the whole picture responds. "
        )
        + ("" if scene.mixture is None else "Each one shifts the weights of the digits that it could be. ")
        + "In a diagonal model only that pixel responds."
        + (f" **{catalogue.MAX_REVEALED} pixels is the limit.**" if full else "")
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        buttons = st.container(horizontal=True, width="content")
        _value_controls(scene)

    # The callbacks must not hold this run's scene, or evicting its factor from the cache would free nothing.
    subject, snapshot = scene.subject, scene.snapshot()

    def add(pixels: Any) -> None:
        with suppress(ValueError):  # not what board.js sends
            _add_pixels(Scene(subject, state), pixels)

    def add_suggested() -> None:
        now = Scene(subject, state)
        add([_board(now, now.revealed())["suggested"]])

    def keep_until(end: int) -> None:
        state.reveal = state.reveal[:end]

    with buttons:
        help = "The ringed pixel: the one that would remove the most variance from the whole image."
        button("Reveal the best pixel", add_suggested, type="primary", help=help, disabled=suggested is None)
        for label, end, help in (("Undo", -1, "Take back the last pixel."), ("Reset", 0, "Take back all.")):
            button(label, partial(keep_until, end), help=help, disabled=not state.reveal)

    panels.board(
        "explorer_revealer",
        shown["panels"],
        len(shown["panels"]) // (1 if scene.mixture is None else 2),
        add,
        action="pick",
        token=live.register("reveal", partial(answer, snapshot)),
        featured=scene.is_large,
        scene=scene.key,
        bounds=task.box,
        start=suggested or task.box[::2],
        marks=shown["marks"],
        note=shown["note"],
        refused=state.refused,
        help=_HELP,
    )
    return _script(values, scene.mixture is not None)


def answer(snapshot: Scene, request: dict[str, Any]) -> dict[str, Any]:
    """For the live channel: the board once some more `pixels` are revealed."""
    scene = snapshot.snapshot()
    _add_pixels(scene, request.get("pixels"))
    return _board(scene, scene.revealed())


def _board(scene: Scene, values: Told) -> dict[str, Any]:
    """Cached, since a click is answered twice: by the live channel, and then by the page."""
    return scene.cached("revealed", lambda: _new_board(scene, values), repr(values))


def _new_board(scene: Scene, values: Told) -> dict[str, Any]:
    revealed = scene.revealer.given(values)
    limit = scene.cached(
        "sd limit", lambda: scale_limit(scene.renderer.spread(scene.light_gaussian.variance))
    )
    name = "LR+D" if revealed.mixture is None else "Mixture"
    shown = [
        panels.prediction(f"{name}: mean", scene, revealed.correlated.mean),
        panels.spread(f"{name}: sd", scene, revealed.correlated.variance, limit),
        panels.prediction("Diagonal: mean", scene, revealed.independent.mean, _SIDE_PIXELS),
        panels.spread("Diagonal: sd", scene, revealed.independent.variance, limit),
    ]
    if scene.target is not None:
        truth = scene.cached("truth", lambda: panels.truth(scene, _SIDE_PIXELS))
        shown.insert(2 if scene.is_large else 4, truth)
    if revealed.mixture is not None:  # a second row, as long as the first
        shown += rivals.pictures(scene, revealed.mixture, len(shown))
    suggested = revealed.suggested if len(values) < catalogue.MAX_REVEALED else None
    return {
        "panels": shown,
        "marks": panels.marks("revealed", values) + panels.marks("suggested", filter(None, [suggested])),
        "note": _progress(scene, len(values), revealed[:2]),
        "suggested": suggested,
    }


def _progress(scene: Scene, count: int, after: Sequence[Moments]) -> str:
    total = scene.cached("total variance", lambda: float(scene.light_gaussian.variance.sum()))
    if not count or not total:
        return ""
    left = [f"{float(moments.variance.sum()) / total:.1%}" for moments in after]
    text = f"{count} revealed. Variance left: {left[0]} (diagonal: {left[1]})."
    if scene.target is not None:
        errors = [panels.number(moments.rms_error(scene.target) * scene.unit()) for moments in after]
        text += f" RMS error: {errors[0]} (diagonal: {errors[1]})."
    return text


def _script(known: Told, is_mixture: bool) -> str:
    lines = [export.told_lines(known)]
    if is_mixture:
        lines += [
            "seen = [entry for pixel in told for entry in exploring.pixel_entries(task, pixel)]",
            "after = u.mixture.condition(seen, sum(told.values(), []), keep_observed=True)",
            "print(task.to_image(after.mean), [each[:2] for each in after.alternatives()])",
        ]
    else:
        lines += [
            "after = exploring.reveal(g, task, told)",
            "print(task.to_image(after.mean), exploring.most_informative_pixel(after, task, list(told)))",
        ]
    return "\n".join(lines)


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


def _add_pixels(scene: Scene, message: Any) -> None:
    """Reveal the pixels that a browser sent. Those that cannot be are left in `state.refused`."""
    state = scene.state
    tells_truth = scene.target is not None and not state.choose
    refused = []
    for pixel in dict.fromkeys(_pixels_in(message)):
        is_open = scene.pixel_in(pixel) and len(state.reveal) < catalogue.MAX_REVEALED
        if not is_open or (tells_truth and not scene.truth_at(pixel)):
            refused.append(pixel)
            continue
        # A link names no values where they are the truth. A pixel's last entry counts, so Undo can go back.
        entry = (*pixel, *(() if tells_truth else _chosen_at(scene, pixel)))
        if [other for other in state.reveal if other[:2] == pixel][-1:] != [entry]:
            state.reveal = (*state.reveal, entry)
    state.refused = tuple(refused)


def _value_controls(scene: Scene) -> None:
    state, is_colour = scene.state, scene.renderer.kind == "colour"
    if scene.target is not None:
        help = "Tell the model something of your choice instead of the truth."
        bound(st.toggle, f"Choose the {'colour' if is_colour else 'value'}", state, "choose", help=help)
        if not state.choose:
            return
    if is_colour:
        _colour_controls(scene)
        return
    values = _chosen_values(scene)

    def set_value(index: int, value: float) -> None:
        state.values = (*values[:index], value / scene.unit(index), *values[index + 1 :])

    for index, name in enumerate(scene.channels):
        control(
            st.number_input,
            name,
            values[index] * scene.unit(index),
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
    bound(st.color_picker, "Colour", state, "colour", help=help, label_visibility="collapsed")
