"""Choosing the input of a shipped model: from the gallery, by drawing, or from a file."""

import base64
import binascii
from dataclasses import dataclass
from typing import Any

import streamlit as st
import torch
from torch import Tensor

import lrd
from lrd.data import pictures, preparing
from lrd.rendering import to_bytes
from lrd.storage.gallery import ShippedExample
from uncertainty_lab.images import browser, catalogue, panels
from uncertainty_lab.images.scene import HEAVY_WORK, Subject, digest
from uncertainty_lab.images.state import NEW_IMAGE, State, edit
from uncertainty_lab.shared import theme

_KEPT_SIDE, _PREVIEW_SIDE = 768, 240
_MAX_PICTURE_MB = 50
_EYES = [(0.36, 0.44), (0.64, 0.44)]
_SOURCE_TILES = {
    "draw": {"label": "Draw", "title": "Draw a digit of your own"},
    "upload": {"label": "Upload", "title": "Use a picture of your own"},
}


@st.cache_resource(max_entries=len(catalogue.TASKS), show_spinner=False)
def _examples(name: str) -> dict[str, ShippedExample]:
    return lrd.shipped_examples(name)


def _choose(name: object) -> None:
    chosen = {"source": name} if name in tuple(_SOURCE_TILES) else {"source": "gallery", "image": str(name)}
    edit(**chosen, **NEW_IMAGE)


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
    browser.mount("gallery", "explorer_gallery", {"tiles": tiles, "chosen": chosen}, _choose)
    return Subject(sample, task, examples[sample].input, examples[sample].truth, sample)


def _drawn(png: object) -> None:
    try:
        digit = lrd.prepare_digit(lrd.read_picture(base64.b64decode(str(png)), longest=_KEPT_SIDE))
        drawing = to_bytes(digit)[..., 0].tobytes()
    except (lrd.LrdError, binascii.Error):  # the pad is blank
        drawing = b""
    edit(drawing=drawing, **NEW_IMAGE)


def drawing(state: State, task: lrd.Task) -> Subject | None:
    """The pad, and the digit on it."""
    digit = torch.tensor(list(state.drawing)).view(1, 28, 28) / 255 if state.drawing else None
    earlier = None if digit is None else panels.picture("", to_bytes(digit))
    browser.mount("pad", "explorer_pad", {"picture": earlier}, _drawn)
    st.caption("It is sized and centred like MNIST's digits, and then its top is hidden. Try a scribble too.")
    return None if digit is None else Subject(digest(state.drawing), task, digit, digit)


@dataclass
class _Upload:
    file_id: str
    key: str
    picture: Tensor


def _picture(label: str, help: str) -> _Upload | None:
    """The last picture that could be read. It outlasts a bad file, and a visit to the gallery."""
    held: dict[str, _Upload] = st.session_state.setdefault("explorer_pictures", {})
    file = st.file_uploader(
        label,
        pictures.SUFFIXES,
        help=help,
        key=f"explorer_file_{label}",
        max_upload_size=_MAX_PICTURE_MB,
    )
    if file is not None and (label not in held or held[label].file_id != file.file_id):
        try:
            with HEAVY_WORK:
                picture = preparing.shrink(
                    lrd.read_picture(file.getvalue(), file.name, _KEPT_SIDE), _KEPT_SIDE
                )
        except lrd.LrdError as error:
            st.error(theme.markdown_text(error))
        else:
            held[label] = _Upload(file.file_id, digest(file.getvalue()), picture)
            st.session_state.pop("explorer_crop", None)
            edit(**NEW_IMAGE)
    return held.get(label)


def _cropped(crop: object) -> None:
    if isinstance(crop, list) and len(crop) == 3 and all(isinstance(n, int | float) for n in crop):
        st.session_state["explorer_crop"] = crop
        edit(**NEW_IMAGE)


def upload(state: State, task: lrd.Task) -> Subject | None:
    """The uploader and its crop, and the input that they give."""
    labels = [frame.capitalize() for frame in task.frames] if len(task.frames) > 1 else ["Your picture"]
    help = "PNG, JPEG, WebP, BMP or TIFF. It stays in this server's memory, and no other visitor sees it."
    crop_area = st.container()
    uploads = [found for label in labels if (found := _picture(label, help))]
    if len(uploads) < len(labels):
        st.caption(f"The gallery's image is shown until {'both are' if len(labels) > 1 else 'it is'} here.")
        return None

    crop, is_digit = st.session_state.get("explorer_crop"), state.task in catalogue.DIGIT_TASKS
    key, is_face = digest(*(found.key.encode() for found in uploads)), state.task.startswith("face")
    title = "Drag the dots onto the eyes" if is_face else "Drag to crop"
    preview = panels.picture(title, to_bytes(preparing.shrink(uploads[0].picture, _PREVIEW_SIDE)))
    shown = {
        "upload": [state.task, *(found.file_id for found in uploads)],
        "picture": preview,
        # A digit is found wherever it lies, so nothing is cut off until the visitor asks.
        "crop": crop or (None if is_digit else [0.5, 0.5, 1]),
        "guides": _EYES if is_face else [],
    }
    with crop_area:
        browser.mount("crop", "explorer_cropper", shown, _cropped)
    last_usable: dict[str, Subject] = st.session_state.setdefault("explorer_usable", {})
    try:
        frames = [found.picture for found in uploads]
        if crop and len({frame.shape[1:] for frame in frames}) == 1:
            frames = [preparing.crop_square(frame, *crop) for frame in frames]
        x, truth = lrd.example_from(task, *(map(lrd.prepare_digit, frames) if is_digit else frames))
    except lrd.LrdError as error:
        st.error(f"This cannot be used: {theme.markdown_text(error)}.")
    else:
        last_usable[state.task] = Subject(f"{key}{crop}", task, x, truth)
    return last_usable.get(state.task)
