"""Choosing the input of a shipped model: from the gallery, by drawing, or from a file."""

import base64
import binascii
import threading
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

import streamlit as st
import torch
from cachetools import LRUCache
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.scriptrunner import add_script_run_ctx, get_script_run_ctx
from torch import Tensor

import lrd
from lrd.data import preparing
from lrd.data.decoding import StoredPicture
from lrd.data.pictures import as_seen, fit_picture, has_colour
from lrd.rendering import to_bytes
from lrd.tasks.photo.base import PhotoTask
from uncertainty_lab.images import catalogue, panels, subjects
from uncertainty_lab.images.picture_files import MAX_SIDE, Frames, uploaded_frames
from uncertainty_lab.images.state import NEW_IMAGE, NEW_SHAPE, ImagesState
from uncertainty_lab.images.subjects import Subject, digest
from uncertainty_lab.runtime import process
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme, url

_PREVIEW_SIDE, _THUMBNAIL_SIDE = 240, 84
_MAX_DRAWINGS, _LONGEST_STROKES = 50, 100_000
_EYES = [(0.36, 0.44), (0.64, 0.44)]
_SOURCE_TILES = {
    "draw": {"label": "Draw", "title": "Draw a digit of your own"},
    "upload": {"label": "Upload", "title": "Use a picture of your own"},
}


@cache
def preload_trunk(model: lrd.Model) -> None:
    """Load the trunk in the background, if it is on the disk. `trunk_is_ready` reports any error later."""

    def load() -> None:
        process.engine_is_ready.wait()  # The server's start-up imports are done by then.
        with suppress(lrd.LrdError):
            if not model.networks[0].needs_download():
                model.networks[0].load_trunk()

    threading.Thread(target=load, daemon=True).start()


def trunk_is_ready(model: lrd.Model, messages: DeltaGenerator, instead: str) -> bool:
    """Fetch and load the trunk. If it cannot be had, say why, and what is shown `instead`."""
    network = model.networks[0]
    bar = messages.progress(0.0, "Fetching the pretrained trunk, once…") if network.needs_download() else None

    page = get_script_run_ctx()

    def progress(done: int, total: int) -> None:
        add_script_run_ctx(ctx=page)  # the download may report from a thread of its own
        if bar:
            text = f"Fetching the pretrained trunk, once: {done / 1e6:.0f} of {total / 1e6:.0f} MB"
            bar.progress(min(1.0, done / max(total, 1)), text)

    try:
        with messages, st.spinner("Loading the pretrained trunk…", show_time=True):
            compute(None, lambda: network.load_trunk(progress), Cost(Load.LARGE_ARRAYS))
    except lrd.LrdError as error:
        messages.warning(
            f"Showing {instead}, because {theme.markdown_text(error)}.", icon=":material/cloud_off:"
        )
        return False
    finally:
        if bar:
            bar.empty()
    return True


def _thumbnails(name: str, task: lrd.Task) -> list[dict[str, Any]]:
    tiles = []
    for sample, example in subjects.gallery(name).items():
        whole = example.truth if task.output_is_picture else task.input_pictures(example.input)[0]
        if max(whole.shape[1:]) > _THUMBNAIL_SIDE:
            whole = fit_picture(whole, 3, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        tiles.append({"name": sample, "title": example.title, "picture": panels.picture("", to_bytes(whole))})
    return tiles


def _choose(state: ImagesState, task: lrd.Task, name: object) -> None:
    chosen = {"source": name} if name in tuple(_SOURCE_TILES) else {"source": "gallery", "image": str(name)}
    state.set(**chosen, **(NEW_SHAPE | {"strokes": ()} if task.has_working_size else NEW_IMAGE))


def gallery(state: ImagesState, task: lrd.Task) -> str:
    """The thumbnails, and the name of the sample last chosen from them."""
    examples = subjects.gallery(state.task)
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
    panels.mount("gallery", "explorer_gallery", shown, partial(_choose, state, task))
    return sample


def _unusable(error: lrd.LrdError, messages: DeltaGenerator) -> None:
    messages.error(f"This cannot be used: {theme.markdown_text(error)}. Below is the gallery's image.")


def sample(state: ImagesState, model: lrd.Model, name: str, messages: DeltaGenerator) -> Subject:
    """A picture of the gallery, with any holes that the visitor has painted on it."""
    is_painted = state.strokes and state.source == "gallery" and model.task.takes_hidden_box
    if is_painted and model.task.has_working_size:
        try:
            painted = subjects.of_gallery(state.task, model.task, name, state.strokes)
        except lrd.LrdError as error:
            _unusable(error, messages)
        else:
            is_ready = trunk_is_ready(model, messages, "a rougher repair")
            return painted if is_ready else subjects.without_trunk(painted)
    return subjects.of_gallery(state.task, model.task, name)


def _strokes() -> LRUCache[bytes, str]:
    """What the pad sent for each of the last digits, so that Back can put it on the pad again."""
    return url.memory().setdefault("strokes", LRUCache(_MAX_DRAWINGS))


def _drawn(state: ImagesState, png: object) -> None:
    try:
        digit = lrd.prepare_digit(lrd.read_picture(base64.b64decode(str(png)), longest=MAX_SIDE))
        drawing = to_bytes(digit)[..., 0].tobytes()
        if len(str(png)) < _LONGEST_STROKES:
            _strokes()[drawing] = str(png)
    except (lrd.LrdError, binascii.Error):  # the pad is blank
        drawing = b""
    state.set(drawing=drawing, **NEW_IMAGE)


def drawing(state: ImagesState, model: lrd.Model, messages: DeltaGenerator) -> Subject | None:
    """The pad, and the digit on it. `messages` is the place above the view."""
    digit = torch.tensor(list(state.drawing)).view(1, 28, 28) / 255 if state.drawing else None
    earlier = None if digit is None else panels.picture("", to_bytes(digit))
    shown = {"picture": earlier, "strokes": _strokes().get(state.drawing)}
    panels.mount("pad", "explorer_pad", shown, partial(_drawn, state))
    st.caption("It is sized and centred like MNIST's digits, and then its top is hidden. Try a scribble too.")
    if digit is None:
        messages.info("The pad is empty, so this is the gallery's digit.", icon=":material/draw:")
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
    if state.crop and len({frame.shape[1:] for frame in frames}) == 1:
        frames = [preparing.crop_square(frame, *state.crop) for frame in frames]
    x, truth = lrd.example_from(task, *(map(lrd.prepare_digit, frames) if is_digit else frames))
    return Subject(f"{uploaded.key}{state.crop}", task, x, truth)


def _whole_subject(state: ImagesState, task: PhotoTask, uploaded: Frames) -> Subject:
    def example(frames: list[Tensor]) -> subjects.Example:
        x, first = task.input_of(*frames), frames[0]
        has_truth = task.takes_hidden_box or (task.output_is_picture and has_colour(first))
        return x, first.expand(3, -1, -1) if has_truth else None

    def original() -> tuple[subjects.Example, StoredPicture]:
        stored = uploaded.decoded()
        return example([as_seen(each) for each in stored]), stored[0]

    reduced, suffix = (
        partial(example, uploaded.reduced),
        uploaded.suffix if task.output_is_picture else ".png",
    )
    return subjects.of_photograph(uploaded.key, task, state.strokes, reduced, original, suffix)


def upload(state: ImagesState, model: lrd.Model, messages: DeltaGenerator) -> Subject | None:
    """The uploaders, and the input that they give. `messages` is the place above the view."""
    crop_area = None if model.task.has_working_size else st.container()
    if model.task.has_working_size:
        preload_trunk(model)
    if (frames := uploaded_frames(state, model.task, messages)) is None:
        return None
    try:
        if crop_area is not None:
            with crop_area:
                return _cropped_subject(state, model.task, frames)
        subject = _whole_subject(state, cast(PhotoTask, model.task), frames)
        return subject if trunk_is_ready(model, messages, "the gallery's picture") else None
    except lrd.LrdError as error:
        _unusable(error, messages)
        return None
