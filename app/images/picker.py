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
from lrd.data import pictures, preparing
from lrd.rendering import to_bytes
from lrd.storage.gallery import ShippedExample
from uncertainty_lab.images import browser, catalogue, panels
from uncertainty_lab.images.scene import Subject, digest
from uncertainty_lab.images.state import NEW_IMAGE, State
from uncertainty_lab.shared import theme, uploads, url
from uncertainty_lab.shared.process import HEAVY_WORK

_KEPT_SIDE, _PREVIEW_SIDE = 768, 240
_MAX_PICTURE_MB = 50
_KEPT_DRAWINGS, _LONGEST_STROKES = 50, 100_000
_EYES = [(0.36, 0.44), (0.64, 0.44)]
_SOURCE_TILES = {
    "draw": {"label": "Draw", "title": "Draw a digit of your own"},
    "upload": {"label": "Upload", "title": "Use a picture of your own"},
}


@st.cache_resource(max_entries=len(catalogue.TASKS), show_spinner=False)
def _examples(name: str) -> dict[str, ShippedExample]:
    return lrd.shipped_examples(name)


def _choose(state: State, name: object) -> None:
    chosen = {"source": name} if name in tuple(_SOURCE_TILES) else {"source": "gallery", "image": str(name)}
    state.set(**chosen, **NEW_IMAGE)


def gallery(state: State, task: lrd.Task) -> Subject:
    """The thumbnails, and the sample last chosen from them."""
    examples = _examples(state.task)
    if state.image not in examples:
        state.image = ""
    if state.source == "draw" and state.task not in catalogue.DIGIT_TASKS:
        state.source = "gallery"
    sample = state.image or next(iter(examples))
    tiles: list[dict[str, Any]] = []
    for name, example in examples.items():
        whole = example.truth if task.output_is_picture else task.input_pictures(example.input)[0]
        tiles.append({"name": name, "title": example.title, "picture": panels.picture("", to_bytes(whole))})
    sources = _SOURCE_TILES if state.task in catalogue.DIGIT_TASKS else ["upload"]
    tiles += [{"name": name, **_SOURCE_TILES[name]} for name in sources]
    chosen = sample if state.source == "gallery" else state.source
    browser.mount("gallery", "explorer_gallery", {"tiles": tiles, "chosen": chosen}, partial(_choose, state))
    return Subject(sample, task, examples[sample].input, examples[sample].truth, sample)


def _strokes() -> LRUCache[bytes, str]:
    """What the pad sent for each of the last digits, so that Back can put it on the pad again."""
    return url.memory().setdefault("strokes", LRUCache(_KEPT_DRAWINGS))


def _drawn(state: State, png: object) -> None:
    try:
        digit = lrd.prepare_digit(lrd.read_picture(base64.b64decode(str(png)), longest=_KEPT_SIDE))
        drawing = to_bytes(digit)[..., 0].tobytes()
        if len(str(png)) < _LONGEST_STROKES:
            _strokes()[drawing] = str(png)
    except (lrd.LrdError, binascii.Error):  # the pad is blank
        drawing = b""
    state.set(drawing=drawing, **NEW_IMAGE)


def drawing(state: State, task: lrd.Task, messages: DeltaGenerator) -> Subject | None:
    """The pad, and the digit on it. `messages` is the place above the view."""
    digit = torch.tensor(list(state.drawing)).view(1, 28, 28) / 255 if state.drawing else None
    earlier = None if digit is None else panels.picture("", to_bytes(digit))
    shown = {"picture": earlier, "strokes": _strokes().get(state.drawing)}
    browser.mount("pad", "explorer_pad", shown, partial(_drawn, state))
    st.caption("It is sized and centred like MNIST's digits, and then its top is hidden. Try a scribble too.")
    if digit is None:
        messages.info("The pad is empty, so this is the gallery's digit.", icon=":material/draw:")
        return None
    return Subject(digest(state.drawing), task, digit, digit)


def _read(file: uploads.File) -> Tensor:
    with HEAVY_WORK:
        return preparing.shrink(lrd.read_picture(file.content, file.name, _KEPT_SIDE), _KEPT_SIDE)


def _cropped(state: State, crop: object) -> None:
    if isinstance(crop, list):
        state.receive("crop", "_".join(map(str, crop)))
        state.set(crop=tuple(round(part, 5) for part in state.crop), **NEW_IMAGE)


def upload(state: State, task: lrd.Task, messages: DeltaGenerator) -> Subject | None:
    """The uploader and its crop, and the input that they give. `messages` is the place above the view."""
    labels = [frame.capitalize() for frame in task.frames] if len(task.frames) > 1 else ["Your picture"]
    help = "PNG, JPEG, WebP, BMP or TIFF. It stays in this server's memory, and no other visitor sees it."
    crop_area, files, frames = st.container(), [], []
    for label in labels:
        key = f"explorer_file_{label}"
        uploads.uploaded(label, key, pictures.SUFFIXES, help=help, megabytes=_MAX_PICTURE_MB)
        if found := uploads.last_readable(key, _read, lrd.LrdError, messages):
            files.append(found[0])
            frames.append(found[1])
    if len(files) < len(labels):
        missing = "both frames are" if len(labels) > 1 else "your picture is"
        messages.info(f"This is the gallery's image, until {missing} here.", icon=":material/upload:")
        return None
    key = digest(*(file.sha256.encode() for file in files))
    state.use_file(key[:10], NEW_IMAGE | {"crop": ()})

    is_digit, is_face = state.task in catalogue.DIGIT_TASKS, state.task.startswith("face")
    title = "Drag the dots onto the eyes" if is_face else "Drag to crop"
    shown = {
        "upload": [state.task, key],
        "picture": panels.picture(title, to_bytes(preparing.shrink(frames[0], _PREVIEW_SIDE))),
        # A digit is found wherever it lies, so nothing is cut off until the visitor asks.
        "crop": state.crop or (None if is_digit else [0.5, 0.5, 1]),
        "guides": _EYES if is_face else [],
    }
    with crop_area:
        browser.mount("crop", "explorer_cropper", shown, partial(_cropped, state))
    try:
        if state.crop and len({frame.shape[1:] for frame in frames}) == 1:
            frames = [preparing.crop_square(frame, *state.crop) for frame in frames]
        x, truth = lrd.example_from(task, *(map(lrd.prepare_digit, frames) if is_digit else frames))
    except lrd.LrdError as error:
        messages.error(f"This cannot be used: {theme.markdown_text(error)}. Below is the gallery's image.")
        return None
    return Subject(f"{key}{state.crop}", task, x, truth)
