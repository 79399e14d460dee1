"""Reading a visitor's own picture files, and showing the reader's warnings."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.data import pictures, preparing
from lrd.data.notices import notices_to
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


class Frames(NamedTuple):
    """One picture for each of a task's frames."""

    key: str
    reduced: list[Tensor]
    files: list[uploads.File]
    white: int

    def at_full_size(self) -> list[Tensor]:
        return [_read(file, self.white, None).picture for file in self.files]


def _read(file: uploads.File, white: int = 0, longest: int | None = MAX_SIDE) -> _ReadPicture:
    def read() -> _ReadPicture:
        notices: list[str] = []
        with notices_to(notices.append):
            value_range = (0, white) if white else None
            picture = lrd.read_picture(file.content, file.name, longest, value_range=value_range)
            return _ReadPicture(preparing.shrink(picture, longest) if longest else picture, notices)

    # The uploader holds the plain reading, and one at full size is too large to cache.
    key = ("picture", file.sha256, white) if white and longest else None
    return compute(key, read, Cost(Load.LARGE_PICTURE))


def uploaded_frames(state: ImagesState, task: lrd.Task, messages: DeltaGenerator) -> Frames | None:
    """The uploaders, and their pictures once all are there. `messages` is the place above the view."""
    labels = [frame.capitalize() for frame in task.frames] if len(task.frames) > 1 else ["Your picture"]
    files, found = [], []
    for label in labels:
        key = f"explorer_file_{label}"
        uploads.uploaded(label, key, pictures.SUFFIXES, help=_HELP, megabytes=_MAX_PICTURE_MB)
        if readable := uploads.last_readable(key, _read, lrd.LrdError, messages):
            files.append(readable[0])
            found.append(readable[1])
    if len(files) < len(labels):
        missing = "both frames are" if len(labels) > 1 else "your picture is"
        messages.info(f"This is the gallery's image, until {missing} here.", icon=":material/upload:")
        return None
    key = digest(*(file.sha256.encode() for file in files))
    state.use_file(key[:10], NEW_SHAPE | {"crop": (), "strokes": (), "white": 0})

    notices = [notice for each in found for notice in each.notices]
    if notices and not state.white:
        messages.warning(theme.markdown_lines(notices), icon=":material/warning:")
    if notices:
        help = "The stored value to show as white, such as 4095 for a 12-bit camera. With 0 the file decides."
        bound(st.number_input, "White level", state, "white", help=help, also=NEW_IMAGE)
    if notices and state.white:
        reduced = [_read(file, state.white).picture for file in files]
        return Frames(f"{key}/{state.white}", reduced, files, state.white)
    return Frames(key, [each.picture for each in found], files, 0)
