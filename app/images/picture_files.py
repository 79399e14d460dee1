"""Reading a visitor's own picture files, and showing the reader's warnings."""

import io
from functools import partial
from typing import NamedTuple

import streamlit as st
from PIL import Image
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.data import decoding
from lrd.data.notices import notices_to
from lrd.data.options import ValueRange, widest
from uncertainty_lab.images.jobs import ReadPicture, read_upload
from uncertainty_lab.images.state import NEW_IMAGE, ImagesState
from uncertainty_lab.images.subjects import digest
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme, uploads
from uncertainty_lab.ui.widgets import bound

MAX_SIDE = 768
_MAX_MASK_SIDE = 4096
_QUICK_PIXELS, _QUICK_BYTES = 4_000_000, 8_000_000  # read in about a third of a second
_JPEG_SPEED = 4
_MAX_PICTURE_MB = 50
_HELP = "JPEG, HEIC, PNG, TIFF and more. It stays in this server's memory, and no other visitor sees it."


class Frames(NamedTuple):
    """One picture for each of a task's frames."""

    key: str
    reduced: list[Tensor]
    files: list[uploads.File]
    value_range: ValueRange | None
    suffix: str
    """That of a format that keeps all of the first one's values."""
    own_size: tuple[int, ...]

    def decoded(self) -> list[decoding.StoredPicture]:
        with notices_to(lambda notice: None):  # the page has shown them
            return [decoding.decode(file.content, file.name, self.value_range) for file in self.files]


def _is_slow(file: uploads.File) -> bool:
    """Whether its reading is worth a worker, which takes seconds to start."""
    try:
        with Image.open(io.BytesIO(file.content)) as header:
            pixels = header.width * header.height / (_JPEG_SPEED if header.format in ("JPEG", "MPO") else 1)
    except Exception:  # the reader says what is wrong, unless it is a TIFF that another decoder can open
        return file.content[:2] in (b"II", b"MM")
    return pixels > _QUICK_PIXELS or len(file.content) > _QUICK_BYTES


def _read(file: uploads.File, value_range: ValueRange | None = None, longest: int = MAX_SIDE) -> ReadPicture:
    load = Load.LONG if _is_slow(file) else Load.LARGE_ARRAYS
    return compute(
        ("picture", file.sha256, file.name, value_range, longest),
        partial(read_upload, file.content, file.name, value_range, longest),
        Cost(load, label=f"Reading {theme.markdown_text(file.name)}…"),
    )


def uploaded_frames(state: ImagesState, task: lrd.Task, messages: DeltaGenerator) -> Frames | None:
    """The uploaders, and their pictures once all are there. `messages` is the place above the view."""
    labels = [frame.capitalize() for frame in task.frames] if len(task.frames) > 1 else ["Your picture"]
    files, found = [], []
    for label in labels:
        key = f"explorer_file_{label}"
        uploads.uploaded(label, key, decoding.SUFFIXES, help=_HELP, megabytes=_MAX_PICTURE_MB)
        if readable := uploads.last_readable(key, _read, lrd.LrdError, messages):
            files.append(readable[0])
            found.append(readable[1])
    if len(files) < len(labels):
        _ask_for_files(state, "both frames are" if len(labels) > 1 else "your picture is", messages)
        return None
    key = digest(*(file.sha256.encode() for file in files))
    state.use_file(key[:10])

    if notices := [notice for each in found for notice in each.notices]:
        messages.warning(theme.markdown_lines(notices), icon=":material/warning:")
    if len({each.own_size for each in found}) > 1:  # their reduced copies may have one size
        sizes = " and ".join(f"{each.own_size[1]}×{each.own_size[0]}" for each in found)
        raise lrd.LrdError(f"the two frames must have one size, not {sizes}")
    value_range = _chosen_range(state, [each.guessed_range for each in found])
    longest = _MAX_MASK_SIDE if task.takes_any_size and not task.has_working_size else MAX_SIDE
    if value_range or longest != MAX_SIDE:
        found = [_read(file, value_range, longest) for file in files]
    pictures, first = [each.picture for each in found], found[0]
    return Frames(f"{key}/{value_range}", pictures, files, value_range, first.suffix, first.own_size)


def _ask_for_files(state: ImagesState, missing: str, messages: DeltaGenerator) -> None:
    """Leaves `state.file` set if only the address holds that file's edits, as after a reload."""
    if state.file not in ("", state.uploaded_file) and state.has_edits():
        text = f"A link holds no picture. Your edits are kept, and come back once {missing} here again."
    else:
        state.turn_to(file="")
        text = f"This is the gallery's image, until {missing} here."
    messages.info(text, icon=":material/upload:")


def _chosen_range(state: ImagesState, guesses: list[ValueRange | None]) -> ValueRange | None:
    """Where the files state no black and white: the visitor's, or one for all frames if theirs differ."""
    if not all(guesses):
        return None
    help = "The stored value to show as white, such as 4095 for a 12-bit camera. With 0 the file decides."
    bound(st.number_input, "White level", state, "white", help=help, also=NEW_IMAGE)
    if state.white:
        return 0, state.white
    return widest(filter(None, guesses)) if len(set(guesses)) > 1 else None
