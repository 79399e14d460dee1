"""Reading a visitor's own picture files, and showing the reader's warnings."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.data import decoding, encoding, preparing
from lrd.data.notices import notices_to
from lrd.data.options import ValueRange, widest
from lrd.data.pictures import as_seen
from uncertainty_lab.images.state import NEW_IMAGE, NEW_SHAPE, ImagesState
from uncertainty_lab.images.subjects import digest
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme, uploads
from uncertainty_lab.ui.widgets import bound

MAX_SIDE = 768
_MAX_PICTURE_MB = 50
_HELP = "JPEG, HEIC, PNG, TIFF and more. It stays in this server's memory, and no other visitor sees it."


class _ReadPicture(NamedTuple):
    picture: Tensor
    notices: list[str]
    guessed_range: ValueRange | None
    suffix: str


class Frames(NamedTuple):
    """One picture for each of a task's frames."""

    key: str
    reduced: list[Tensor]
    files: list[uploads.File]
    value_range: ValueRange | None
    suffix: str
    """That of a format that keeps all of the first one's values."""

    def decoded(self) -> list[decoding.StoredPicture]:
        with notices_to(lambda notice: None):  # the page has shown them
            return [decoding.decode(file.content, file.name, self.value_range) for file in self.files]


def _read(file: uploads.File, value_range: ValueRange | None = None) -> _ReadPicture:
    def read() -> _ReadPicture:
        notices: list[str] = []
        with notices_to(notices.append):
            stored = decoding.decode(file.content, file.name, value_range, MAX_SIDE)
        picture = preparing.shrink(as_seen(stored, MAX_SIDE), MAX_SIDE)
        guessed_range = None if stored.stated_range else stored.value_range
        return _ReadPicture(picture, notices, guessed_range, encoding.lossless_suffix(stored))

    # The uploader holds the plain reading.
    return compute(
        ("picture", file.sha256, value_range) if value_range else None, read, Cost(Load.LARGE_PICTURE)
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
        missing = "both frames are" if len(labels) > 1 else "your picture is"
        messages.info(f"This is the gallery's image, until {missing} here.", icon=":material/upload:")
        return None
    key = digest(*(file.sha256.encode() for file in files))
    state.use_file(key[:10], NEW_SHAPE | {"crop": (), "strokes": (), "white": 0})

    if notices := [notice for each in found for notice in each.notices]:
        messages.warning(theme.markdown_lines(notices), icon=":material/warning:")
    value_range = _chosen_range(state, [each.guessed_range for each in found])
    if value_range:
        found = [_read(file, value_range) for file in files]
    return Frames(
        f"{key}/{value_range}", [each.picture for each in found], files, value_range, found[0].suffix
    )


def _chosen_range(state: ImagesState, guesses: list[ValueRange | None]) -> ValueRange | None:
    """Where the files state no black and white: the visitor's, or one for all frames if theirs differ."""
    if not all(guesses):
        return None
    help = "The stored value to show as white, such as 4095 for a 12-bit camera. With 0 the file decides."
    bound(st.number_input, "White level", state, "white", help=help, also=NEW_IMAGE)
    if state.white:
        return 0, state.white
    return widest(filter(None, guesses)) if len(set(guesses)) > 1 else None
