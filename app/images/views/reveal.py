"""Telling the model some pixels, and conditioning on them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st
from torch import Tensor

from lrd.exploring import Pixel
from lrd.rendering import scale_limit
from lrd.revealing import Moments
from uncertainty_lab.images import catalogue, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import readings, told_values
from uncertainty_lab.runtime import live

_HELP = "Squares are revealed pixels, and the ring is the suggested one. The arrow keys and Enter work too."
_SIDE_PIXELS = 320 * 240  # of the pictures beside a photograph


def show(scene: Scene) -> str:
    state, task = scene.state, scene.task
    told = told_values.told(scene)
    shown = _board(scene, told)
    full, suggested = len(told) >= catalogue.MAX_REVEALED, shown["suggested"]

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
        told_values.controls(scene)

    # Neither may hold this run's scene, or its distribution would outlive its place in the shared store.
    subject, snapshot = scene.subject, scene.snapshot()

    def add(pixels: Any) -> None:
        with suppress(ValueError):  # not what board.js sends
            told_values.add(Scene(subject, state), pixels)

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
    return _script(told, scene.mixture is not None)


def picture(scene: Scene) -> Tensor:
    return scene.revealer.given(told_values.told(scene)).correlated.mean


def answer(snapshot: Scene, request: dict[str, Any]) -> dict[str, Any]:
    """For the live channel: the board once some more `pixels` are revealed."""
    scene = snapshot.snapshot()
    told_values.add(scene, request.get("pixels"))
    return _board(scene, told_values.told(scene))


def _board(scene: Scene, told: dict[Pixel, Sequence[float]]) -> dict[str, Any]:
    """Kept, since a click is answered twice: by the live channel, and then by the page."""
    return scene.cached("revealed", lambda: _new_board(scene, told), repr(told))


def _new_board(scene: Scene, told: dict[Pixel, Sequence[float]]) -> dict[str, Any]:
    renderer, screen, revealed = scene.renderer, scene.screen, scene.revealer.given(told)
    limit = scene.cached("sd's limit", lambda: scale_limit(renderer.spread(scene.gaussian.variance)))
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
        shown += readings.pictures(scene, revealed.mixture, len(shown))
    marks = [("revealed", pixel) for pixel in told]
    suggested = revealed.suggested if len(told) < catalogue.MAX_REVEALED else None
    if suggested:
        marks.append(("suggested", suggested))
    return {
        "panels": shown,
        "marks": [(name, (row, row + 1, column, column + 1)) for name, (row, column) in marks],
        "note": _progress(scene, len(told), revealed[:2]),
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


def _script(told: dict[Pixel, Sequence[float]], is_mixture: bool) -> str:
    values = "".join(f"\n    {p}: [{', '.join(f'{v:.7g}' for v in told[p])}]," for p in told)
    lines = [f"told = {{{values}{chr(10) if told else ''}}}"]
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
