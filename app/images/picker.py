"""Choosing the input of a shipped model: from the gallery, by drawing, or from a file."""

import base64
import binascii
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import streamlit as st
import torch
from cachetools import LRUCache
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.data import preparing
from lrd.data.decoding import StoredPicture
from lrd.data.pictures import as_seen, fit_picture, has_colour
from lrd.nn.resizing import resize
from lrd.rendering import Renderer, to_bytes
from lrd.screen import size_of
from lrd.tasks.photo.base import PhotoTask, working_size
from uncertainty_lab.images import catalogue, panels, subjects, trunk
from uncertainty_lab.images.picture_files import MAX_SIDE, Frames, uploaded_frames
from uncertainty_lab.images.state import NEW_IMAGE, ImagesState
from uncertainty_lab.images.subjects import Subject, Unpainted, digest
from uncertainty_lab.runtime.compute import Stopped, compute
from uncertainty_lab.ui import theme, url
from uncertainty_lab.ui.widgets import button

_PREVIEW_SIDE, _THUMBNAIL_SIDE = 240, 84
_MAX_DRAWINGS, _LONGEST_STROKES = 50, 100_000
_MOST_INK = 0.6
_EYES = [(0.36, 0.44), (0.64, 0.44)]
_SOURCE_TILES = {
    "draw": {"label": "Draw", "title": "Draw a digit of your own"},
    "upload": {"label": "Upload", "title": "Use a picture of your own"},
}


def _thumbnails(name: str, task: lrd.Task) -> list[dict[str, Any]]:
    tiles = []
    for sample, example in subjects.gallery(name).items():
        whole = example.truth if task.output_is_picture else task.input_pictures(example.input)[0]
        if task.field:
            drawn = Renderer.around(task, example.input[-1].flatten(), example.input, None).inputs()[0]
            whole = torch.from_numpy(drawn[:, -drawn.shape[0] :]).permute(2, 0, 1) / 255
        if max(whole.shape[1:]) > _THUMBNAIL_SIDE:
            whole = fit_picture(whole, 3, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        tiles.append({"name": sample, "title": example.title, "picture": panels.picture("", to_bytes(whole))})
    return tiles


def _choose(state: ImagesState, first: str, name: object) -> None:
    if name not in tuple(_SOURCE_TILES):
        state.turn_to(source="gallery", file="", image="" if name == first else str(name))
    elif name != state.source:
        state.turn_to(source=name, file="")


def gallery(state: ImagesState, task: lrd.Task) -> str:
    """The thumbnails, and the name of the sample last chosen from them."""
    examples = subjects.gallery(state.task)
    if state.image == next(iter(examples)):
        state.image = ""  # so that it has one name
    elif state.image and state.image not in examples:
        state.turn_to(image="")
    sources = [*_SOURCE_TILES] if state.task in catalogue.DIGIT_TASKS else ["upload"] * task.input_is_picture
    if state.source not in sources:
        state.source = "gallery"
    sample = state.image or next(iter(examples))
    thumbnails = compute(("thumbnails", state.task), lambda: _thumbnails(state.task, task))
    tiles = thumbnails + [{"name": name, **_SOURCE_TILES[name]} for name in sources]
    chosen = sample if state.source == "gallery" else state.source
    shown = {"tiles": tiles, "chosen": chosen}
    panels.mount("gallery", "explorer_gallery", shown, partial(_choose, state, next(iter(examples))))
    return sample


def _repair(model: lrd.Model, paint: Callable[[], Subject], messages: DeltaGenerator) -> Subject | None:
    """A picture with the visitor's own holes, unless their strokes cannot be used."""
    try:
        painted = paint()
    except lrd.LrdError as error:
        messages.error(f"These strokes cannot be used: {theme.markdown_text(error)}.")
        return None
    is_ready = trunk.is_ready(model, messages, "a rougher repair")
    return painted if is_ready else subjects.without_trunk(painted)


def sample(state: ImagesState, model: lrd.Model, name: str, messages: DeltaGenerator) -> Subject:
    """A picture of the gallery, with any holes that the visitor has painted on it."""
    picture = partial(subjects.of_gallery, state.task, model.task, name)
    if state.strokes and model.task.takes_hidden_box and model.task.has_working_size:
        return _repair(model, partial(picture, state.strokes), messages) or picture()
    return picture()


def _strokes() -> LRUCache[bytes, str]:
    """What the pad sent for each of the last digits, so that Back can put it on the pad again."""
    return url.memory().setdefault("strokes", LRUCache(_MAX_DRAWINGS))


def _drawn(state: ImagesState, png: object) -> None:
    drawing, fault = b"", ""
    try:
        if png:
            picture = lrd.read_picture(base64.b64decode(str(png)), longest=MAX_SIDE)
            if picture.mean() > _MOST_INK:
                raise lrd.LrdError("most of the pad is shaded, so no digit stands out")
            drawing = to_bytes(lrd.prepare_digit(picture))[..., 0].tobytes()
    except (lrd.LrdError, binascii.Error) as error:
        fault = str(error).split(";")[0]  # without its advice, which is for photographs
    if len(str(png)) < _LONGEST_STROKES:
        _strokes()[drawing] = str(png)
    state.set(drawing=drawing, pad_fault=fault, **NEW_IMAGE)


def drawing(state: ImagesState, model: lrd.Model, messages: DeltaGenerator) -> Subject | None:
    """The pad, and the digit on it. `messages` is the place above the view."""
    digit = torch.tensor(list(state.drawing)).view(1, 28, 28) / 255 if state.drawing else None
    earlier = None if digit is None else panels.picture("", to_bytes(digit))
    shown = {"picture": earlier, "strokes": _strokes().get(state.drawing)}
    panels.mount("pad", "explorer_pad", shown, partial(_drawn, state))
    st.caption("It is sized and centred like MNIST's digits, and then its top is hidden. Try a scribble too.")
    if digit is None:
        reason = state.pad_fault or "the pad is empty"
        messages.info(
            f"This is the gallery's digit, as {theme.markdown_text(reason)}.", icon=":material/draw:"
        )
        return None
    return Subject(digest(state.drawing), model.task, digit, digit)


def _cropped(state: ImagesState, crop: object) -> None:
    if isinstance(crop, list):
        state.receive("crop", "_".join(map(str, crop)))
        state.set(crop=tuple(round(part, 5) for part in state.crop), **NEW_IMAGE)


def _cropped_subject(state: ImagesState, task: lrd.Task, uploaded: Frames) -> Subject:
    """The crop's control, and the square that it keeps, at the model's size."""
    frames = uploaded.reduced
    is_digit, is_face = state.task in catalogue.DIGIT_TASKS, state.task.startswith("face")
    title = "Drag the dots onto the eyes" if is_face else "Drag to crop"
    shown = {
        "upload": [state.task, uploaded.key],
        "picture": panels.picture(title, to_bytes(preparing.shrink(frames[0], _PREVIEW_SIDE))),
        # A digit is found wherever it lies, so nothing is cut off until the visitor asks.
        "crop": state.crop or (None if is_digit else [0.5, 0.5, 1]),
        "guides": _EYES if is_face else [],
    }
    panels.mount("crop", "explorer_cropper", shown, partial(_cropped, state))
    if state.crop:
        frames = [preparing.crop_square(frame, *state.crop) for frame in frames]
    x, truth = lrd.example_from(task, *(map(lrd.prepare_digit, frames) if is_digit else frames))
    side = max(1, round(min(uploaded.own_size) * (state.crop[2] if state.crop else 1)))
    return Subject(f"{uploaded.key}{state.crop}", task, x, truth, own_size=(side, side))


def _sized_subject(task: lrd.Task, uploaded: Frames) -> Subject:
    """The whole picture, for a network that takes any size."""
    picture = uploaded.reduced[0]
    picture = resize(picture, working_size(*size_of(picture), catalogue.MASK_PIXELS)).clamp(0, 1)
    x = task.checked(picture, picture.device)
    return Subject(uploaded.key, task.for_input(x), x, None, own_size=uploaded.own_size)


def _whole_subject(state: ImagesState, task: PhotoTask, uploaded: Frames) -> Subject:
    def example(frames: list[Tensor]) -> subjects.Example:
        x, first = task.input_of(*frames), frames[0]
        has_truth = task.takes_hidden_box or (task.output_is_picture and has_colour(first))
        return x, first.expand(3, -1, -1) if has_truth else None

    def original() -> tuple[subjects.Example, StoredPicture]:
        stored = uploaded.decoded()
        return example([as_seen(each) for each in stored]), stored[0]

    reduced = partial(example, uploaded.reduced)
    suffix = uploaded.suffix if task.output_is_picture else ".png"
    made = subjects.of_photograph(uploaded.key, task, state.strokes, reduced, original, suffix)
    return replace(made, own_size=uploaded.own_size)


def _photograph(
    state: ImagesState, model: lrd.Model, frames: Frames, messages: DeltaGenerator
) -> Subject | Unpainted | None:
    whole = partial(_whole_subject, state, cast(PhotoTask, model.task), frames)
    if model.task.takes_hidden_box:
        return (state.strokes and _repair(model, whole, messages)) or Unpainted(frames.reduced[0])
    subject = whole()
    return subject if trunk.is_ready(model, messages, "no prediction") else None


def upload(state: ImagesState, model: lrd.Model, messages: DeltaGenerator) -> Subject | Unpainted | None:
    """The uploaders, and the input that they give. `messages` is the place above the view."""
    task = model.task
    crop_area = None if task.takes_any_size else st.container()
    if task.has_working_size:
        trunk.preload(model)
    try:
        if (frames := uploaded_frames(state, task, messages)) is None:
            return None
        if crop_area is not None:
            with crop_area:
                return _cropped_subject(state, task, frames)
        if task.has_working_size:
            return _photograph(state, model, frames, messages)
        return _sized_subject(task, frames)
    except lrd.LrdError as error:
        messages.error(f"This cannot be used: {theme.markdown_text(error)}.")
    except Stopped as stopped:
        with messages.container(horizontal=True, vertical_alignment="center"):
            st.warning(str(stopped))
            button("Retry", stopped.retry, key="read again", help="Read the file again.")
    return None
