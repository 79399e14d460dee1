"""A photograph of any size as a subject: a copy for the screen, and a smaller one for the distribution."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.scriptrunner import add_script_run_ctx, get_script_run_ctx
from torch import Tensor

import lrd
from lrd.data.strokes import Stroke, painted
from lrd.screen import reduced, size_of, size_within
from lrd.tasks import PhotoTask
from lrd.tasks.photo.base import working_size
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.state import Strokes
from uncertainty_lab.images.subject import Photograph, Subject
from uncertainty_lab.runtime import process
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme

Example = tuple[Tensor, Tensor | None]
"""An input and its truth."""


def _mask(strokes: Strokes, height: int, width: int) -> Tensor:
    """With no strokes, one across the middle, so that there is something to see."""
    drawn = [
        Stroke(radius / 1000, tuple((x / 1000, y / 1000) for x, y in zip(path[::2], path[1::2], strict=True)))
        for radius, *path in strokes
    ]
    across, down = (side / max(height, width) for side in (width, height))
    first = Stroke(
        0.025, ((0.3 * across, 0.6 * down), (0.5 * across, 0.45 * down), (0.7 * across, 0.5 * down))
    )
    return painted(drawn or [first], height, width)


def _opened(task: PhotoTask, example: Example, strokes: Strokes) -> Tensor:
    """The input, with the visitor's holes in place of those that it came with."""
    x, truth = example
    if not task.takes_hidden_box or (x.isnan().any() and not strokes):
        return task.opened(x)
    assert truth is not None
    return task.opened(truth, _mask(strokes, *size_of(truth)))


def _subject(
    key: str, task: PhotoTask, example: Example, strokes: Strokes, original: Callable[[], Example]
) -> Subject:
    whole, truth = _opened(task, example, strokes), example[1]
    x = task.rescaled(whole, size_within(size_of(whole), catalogue.SCREEN_PIXELS))
    # Only holes are predicted, so a picture with small ones can be worked on at a larger size.
    predicted_share = float(task.for_input(x).mask.float().mean())
    max_pixels = min(round(catalogue.PHOTO_PIXELS / predicted_share), 2 * catalogue.SCREEN_PIXELS)
    working = task.rescaled(x, working_size(*size_of(x), max_pixels))
    own_task = task.for_input(working)
    sharp_truth = None if truth is None else reduced(truth, catalogue.SCREEN_PIXELS)
    photograph = Photograph(x, sharp_truth, max_pixels, lambda: _opened(task, original(), strokes))
    working_truth = None if truth is None else own_task.truth_from(truth)
    return Subject(key, own_task, working.nan_to_num(), working_truth, photograph=photograph)


def subject(
    name: str,
    task: PhotoTask,
    strokes: Strokes,
    example: Callable[[], Example],
    original: Callable[[], Example] | None = None,
) -> Subject:
    """`name` stands for the content of `example`, which may be a reduced copy of the `original`."""
    strokes = strokes if task.takes_hidden_box else ()
    key = f"{task.kind}/{name}/{strokes}"

    def size(made: Subject) -> int:
        assert made.photograph
        held = (made.input, made.truth, made.photograph.input, made.photograph.truth)
        return sum(tensor.nbytes for tensor in held if tensor is not None)

    return compute(
        ("photograph", key),
        lambda: _subject(key, task, example(), strokes, original or example),
        Cost(size=size),
    )


def without_trunk(made: Subject) -> Subject:
    assert made.photograph
    return replace(made, key=f"{made.key}/no trunk", photograph=replace(made.photograph, with_trunk=False))


@cache
def load_trunk_behind(model: lrd.PhotoModel) -> None:
    """While the visitor looks for a file. Nothing is downloaded, and `trunk_is_ready` reports any fault."""

    def load() -> None:
        process.engine_is_ready.wait()  # The start's own imports are over by then.
        with suppress(lrd.LrdError):
            if model.trunk_is_here():
                model.fetch_trunk()

    threading.Thread(target=load, daemon=True).start()


def trunk_is_ready(model: lrd.PhotoModel, messages: DeltaGenerator, instead: str) -> bool:
    """Fetch and load the trunk. If it cannot be had, say why, and what is shown `instead`."""
    bar = None if model.trunk_is_here() else messages.progress(0.0, "Fetching the pretrained trunk, once…")

    page = get_script_run_ctx()

    def progress(done: int, total: int) -> None:
        add_script_run_ctx(ctx=page)  # the download may report from a thread of its own
        if bar:
            text = f"Fetching the pretrained trunk, once: {done / 1e6:.0f} of {total / 1e6:.0f} MB"
            bar.progress(min(1.0, done / max(total, 1)), text)

    try:
        with messages, st.spinner("Loading the pretrained trunk…", show_time=True):
            compute(None, lambda: model.fetch_trunk(progress=progress), Cost(Load.LARGE_ARRAYS))
    except lrd.LrdError as error:
        messages.warning(
            f"Showing {instead}, because {theme.markdown_text(error)}.", icon=":material/cloud_off:"
        )
        return False
    finally:
        if bar:
            bar.empty()
    return True
