"""Choosing the input of a shipped model: from the gallery, by drawing, or from a file."""

import base64
import binascii
from functools import partial
from typing import Any

import streamlit as st
import torch
from cachetools import LRUCache
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.data import preparing
from lrd.data.pictures import fit_picture
from lrd.rendering import to_bytes
from lrd.tasks import PhotoTask
from uncertainty_lab.images import browser, catalogue, panels, photographs, samples
from uncertainty_lab.images.picture_files import KEPT_SIDE, Frames, uploaded_frames
from uncertainty_lab.images.state import NEW_IMAGE, NEW_SHAPE, State
from uncertainty_lab.images.subject import Subject, digest
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.ui import theme, url

_PREVIEW_SIDE, _THUMBNAIL_SIDE = 240, 84
_KEPT_DRAWINGS, _LONGEST_STROKES = 50, 100_000
_EYES = [(0.36, 0.44), (0.64, 0.44)]
_SOURCE_TILES = {
    "draw": {"label": "Draw", "title": "Draw a digit of your own"},
    "upload": {"label": "Upload", "title": "Use a picture of your own"},
}


def _thumbnails(name: str, task: lrd.Task) -> list[dict[str, Any]]:
    tiles = []
    for sample, example in samples.of(name).items():
        whole = example.truth if task.output_is_picture else task.input_pictures(example.input)[0]
        if max(whole.shape[1:]) > _THUMBNAIL_SIDE:
            whole = fit_picture(whole, 3, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        tiles.append({"name": sample, "title": example.title, "picture": panels.picture("", to_bytes(whole))})
    return tiles


def _choose(state: State, task: lrd.Task, name: object) -> None:
    chosen = {"source": name} if name in tuple(_SOURCE_TILES) else {"source": "gallery", "image": str(name)}
    state.set(**chosen, **(NEW_SHAPE | {"strokes": ()} if isinstance(task, PhotoTask) else NEW_IMAGE))


def gallery(state: State, task: lrd.Task) -> str:
    """The thumbnails, and the name of the sample last chosen from them."""
    examples = samples.of(state.task)
    if state.image not in examples:
        state.image = ""
    if state.source == "draw" and state.task not in catalogue.DIGIT_TASKS:
        state.source = "gallery"
    sample = state.image or next(iter(examples))
    sources = _SOURCE_TILES if state.task in catalogue.DIGIT_TASKS else ["upload"]
    thumbnails = compute(("thumbnails", state.task), lambda: _thumbnails(state.task, task))
    tiles = thumbnails + [{"name": name, **_SOURCE_TILES[name]} for name in sources]
    chosen = sample if state.source == "gallery" else state.source
    shown = {"tiles": tiles, "chosen": chosen}
    browser.mount("gallery", "explorer_gallery", shown, partial(_choose, state, task))
    return sample


def _unusable(error: lrd.LrdError, messages: DeltaGenerator) -> None:
    messages.error(f"This cannot be used: {theme.markdown_text(error)}. Below is the gallery's image.")


def sample(state: State, model: lrd.Model, name: str, messages: DeltaGenerator) -> Subject:
    """A picture of the gallery, with any holes that the visitor has painted on it."""
    is_painted = state.strokes and state.source == "gallery" and model.task.takes_hidden_box
    if is_painted and isinstance(model, lrd.PhotoModel):
        try:
            painted = samples.subject(state.task, model.task, name, state.strokes)
        except lrd.LrdError as error:
            _unusable(error, messages)
        else:
            is_ready = photographs.trunk_is_ready(model, messages, "a rougher repair")
            return painted if is_ready else photographs.without_trunk(painted)
    return samples.subject(state.task, model.task, name)


def _strokes() -> LRUCache[bytes, str]:
    """What the pad sent for each of the last digits, so that Back can put it on the pad again."""
    return url.memory().setdefault("strokes", LRUCache(_KEPT_DRAWINGS))


def _drawn(state: State, png: object) -> None:
    try:
        digit = lrd.prepare_digit(lrd.read_picture(base64.b64decode(str(png)), longest=KEPT_SIDE))
        drawing = to_bytes(digit)[..., 0].tobytes()
        if len(str(png)) < _LONGEST_STROKES:
            _strokes()[drawing] = str(png)
    except (lrd.LrdError, binascii.Error):  # the pad is blank
        drawing = b""
    state.set(drawing=drawing, **NEW_IMAGE)


def drawing(state: State, model: lrd.Model, messages: DeltaGenerator) -> Subject | None:
    """The pad, and the digit on it. `messages` is the place above the view."""
    digit = torch.tensor(list(state.drawing)).view(1, 28, 28) / 255 if state.drawing else None
    earlier = None if digit is None else panels.picture("", to_bytes(digit))
    shown = {"picture": earlier, "strokes": _strokes().get(state.drawing)}
    browser.mount("pad", "explorer_pad", shown, partial(_drawn, state))
    st.caption("It is sized and centred like MNIST's digits, and then its top is hidden. Try a scribble too.")
    if digit is None:
        messages.info("The pad is empty, so this is the gallery's digit.", icon=":material/draw:")
        return None
    return Subject(digest(state.drawing), model.task, digit, digit)


def _cropped(state: State, crop: object) -> None:
    if isinstance(crop, list):
        state.receive("crop", "_".join(map(str, crop)))
        state.set(crop=tuple(round(part, 5) for part in state.crop), **NEW_IMAGE)


def _cropped_subject(state: State, task: lrd.Task, uploaded: Frames) -> Subject:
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
    browser.mount("crop", "explorer_cropper", shown, partial(_cropped, state))
    if state.crop and len({frame.shape[1:] for frame in frames}) == 1:
        frames = [preparing.crop_square(frame, *state.crop) for frame in frames]
    x, truth = lrd.example_from(task, *(map(lrd.prepare_digit, frames) if is_digit else frames))
    return Subject(f"{uploaded.key}{state.crop}", task, x, truth)


def _whole_subject(state: State, task: PhotoTask, uploaded: Frames) -> Subject:
    def example(frames: list[Tensor]) -> photographs.Example:
        x, first = task.input_of(*frames), frames[0]
        is_grey = torch.equal(first, first[:1].expand_as(first))
        has_truth = task.takes_hidden_box or (task.output_is_picture and not is_grey)
        return x, first.expand(3, -1, -1) if has_truth else None

    reduced, original = partial(example, uploaded.reduced), lambda: example(uploaded.at_full_size())
    return photographs.subject(uploaded.key, task, state.strokes, reduced, original)


def upload(state: State, model: lrd.Model, messages: DeltaGenerator) -> Subject | None:
    """The uploaders, and the input that they give. `messages` is the place above the view."""
    crop_area = None if isinstance(model, lrd.PhotoModel) else st.container()
    if isinstance(model, lrd.PhotoModel):
        photographs.load_trunk_behind(model)
    if (frames := uploaded_frames(state, model.task, messages)) is None:
        return None
    try:
        if crop_area is not None:
            with crop_area:
                return _cropped_subject(state, model.task, frames)
        assert isinstance(model, lrd.PhotoModel)
        subject = _whole_subject(state, model.task, frames)
        return subject if photographs.trunk_is_ready(model, messages, "the gallery's picture") else None
    except lrd.LrdError as error:
        _unusable(error, messages)
        return None
