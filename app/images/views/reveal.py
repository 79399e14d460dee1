"""Conditioning on some pixels: at their true values, or at a value or colour of the visitor's choice."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st
import torch
from plotly.colors import hex_to_rgb
from torch import Tensor

from lrd import exploring
from lrd.exploring import Pixel
from lrd.rendering import scale_limit
from lrd.revealing import Moments
from uncertainty_lab.images import catalogue, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import rivals
from uncertainty_lab.runtime import live
from uncertainty_lab.ui.widgets import bound, button, control

_HELP = "Squares are revealed pixels, and the ring is the suggested one. The arrow keys and Enter work too."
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
    values = _revealed_values(scene)
    shown = _board(scene, values)
    full, suggested = len(values) >= catalogue.MAX_REVEALED, shown["suggested"]

    is_hint = scene.renderer.kind == "colour" and (state.choose or scene.target is None)
    st.caption(
        ("Choose a colour, and click an object to give it that colour. " if is_hint else "")
        + ("" if is_hint else "Click a pixel to tell the model its value. ")
        + ("" if scene.mixture is None else "Each one shifts the weights of the digits that it could be. ")
        + "With correlations the whole picture responds; in a diagonal model only that pixel does."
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
        add([_board(now, _revealed_values(now))["suggested"]])

    def keep_until(end: int) -> None:
        state.reveal = state.reveal[:end]

    with buttons:
        help = "The ringed pixel: the one that would remove the most variance from the whole image."
        button("Reveal the best pixel", add_suggested, type="primary", help=help, disabled=suggested is None)
        for label, end, help in (("Undo", -1, "Take back the last pixel."), ("Reset", 0, "Take back all.")):
            button(label, partial(keep_until, end), help=help, disabled=not values)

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


def picture(scene: Scene) -> Tensor:
    return scene.revealer.given(_revealed_values(scene)).correlated.mean


def answer(snapshot: Scene, request: dict[str, Any]) -> dict[str, Any]:
    """For the live channel: the board once some more `pixels` are revealed."""
    scene = snapshot.snapshot()
    _add_pixels(scene, request.get("pixels"))
    return _board(scene, _revealed_values(scene))


def _board(scene: Scene, values: dict[Pixel, Sequence[float]]) -> dict[str, Any]:
    """Cached, since a click is answered twice: by the live channel, and then by the page."""
    return scene.cached("revealed", lambda: _new_board(scene, values), repr(values))


def _new_board(scene: Scene, values: dict[Pixel, Sequence[float]]) -> dict[str, Any]:
    renderer, screen, revealed = scene.renderer, scene.screen, scene.revealer.given(values)
    limit = scene.cached("sd limit", lambda: scale_limit(renderer.spread(scene.gaussian.variance)))
    name = "LR+D" if revealed.mixture is None else "Mixture"
    shown = [
        panels.prediction(f"{name}: mean", screen, revealed.correlated.mean),
        panels.spread(f"{name}: sd", renderer, revealed.correlated.variance, limit),
        panels.prediction("Diagonal: mean", screen.within(_SIDE_PIXELS), revealed.independent.mean),
        panels.spread("Diagonal: sd", renderer, revealed.independent.variance, limit),
    ]
    if scene.target is not None:
        truth = scene.cached("truth", lambda: panels.truth(scene, _SIDE_PIXELS))
        shown.insert(2 if scene.is_large else 4, truth)
    if revealed.mixture is not None:  # a second row, as long as the first
        shown += rivals.pictures(scene, revealed.mixture, len(shown))
    marks = [("revealed", pixel) for pixel in values]
    suggested = revealed.suggested if len(values) < catalogue.MAX_REVEALED else None
    if suggested:
        marks.append(("suggested", suggested))
    return {
        "panels": shown,
        "marks": [(name, (row, row + 1, column, column + 1)) for name, (row, column) in marks],
        "note": _progress(scene, len(values), revealed[:2]),
        "suggested": suggested,
    }


def _progress(scene: Scene, count: int, after: Sequence[Moments]) -> str:
    total = scene.cached("total variance", lambda: float(scene.gaussian.variance.sum()))
    if not count or not total:
        return ""
    left = [f"{float(moments.variance.sum()) / total:.1%}" for moments in after]
    text = f"{count} revealed. Variance left: {left[0]} (diagonal: {left[1]})."
    if scene.target is not None:
        errors = [panels.number(moments.rms_error(scene.target)) for moments in after]
        text += f" RMS error: {errors[0]} (diagonal: {errors[1]})."
    return text


def _script(known: dict[Pixel, Sequence[float]], is_mixture: bool) -> str:
    values = "".join(f"\n    {p}: [{', '.join(f'{v:.7g}' for v in known[p])}]," for p in known)
    lines = [f"told = {{{values}{chr(10) if known else ''}}}"]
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


def _truth_at(scene: Scene, pixel: Pixel) -> tuple[float, ...]:
    """The pixel's true values, or () if they are unknown."""
    if scene.target is None:
        return ()
    values = scene.target[exploring.pixel_entries(scene.task, pixel)].tolist()
    return tuple(values) if all(map(math.isfinite, values)) else ()


def _revealed_values(scene: Scene) -> dict[Pixel, Sequence[float]]:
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


def _add_pixels(scene: Scene, message: Any) -> None:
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
    bound(st.color_picker, "Colour", state, "colour", help=help, label_visibility="collapsed")
