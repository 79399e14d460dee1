"""Uploaded files that stay with a visitor's tab while their uploader is off the screen."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.ui import url
from uncertainty_lab.ui.theme import markdown_text

T = TypeVar("T")
_REPLACING_S = 30  # A file that comes this soon after a removal counts as a replacement.


@dataclass(frozen=True)
class File:
    name: str
    sha256: str
    content: bytes = field(compare=False, repr=False)

    @property
    def digest(self) -> str:
        """A short form of the hash, for links."""
        return self.sha256[:10]


@dataclass
class _Slot:
    file: File | None = None
    readable: tuple[File, Any] | None = None  # The last file that could be read, and what it gave.
    failed: tuple[File, str] | None = None
    derived: tuple[object, Any] | None = None
    emptied: float = 0  # When the uploader was last emptied. Replacing its file empties it first.
    generation: int = 0  # Only a new key empties Streamlit's uploader.


def _slot(key: str) -> _Slot:
    return url.memory().setdefault(("upload", key), _Slot())


def current(key: str) -> File | None:
    return _slot(key).file


def forget(key: str) -> None:
    slot = _slot(key)
    slot.file, slot.readable, slot.generation = None, None, slot.generation + 1


def uploaded(
    label: str,
    key: str,
    suffixes: Sequence[str] | None,
    *,
    help: str,
    megabytes: int | None = None,
) -> File | None:
    """The file last given here, until the visitor removes it. One of over `megabytes` is refused."""
    slot, megabytes = _slot(key), megabytes or st.get_option("server.maxUploadSize")
    most_bytes = megabytes * 2**20  # Streamlit leaves a widget's own limit to the browser.
    widget_key = f"{key}~{slot.generation}" if slot.generation else key

    def receive() -> None:
        given = st.session_state.get(widget_key)
        if given and given.size > most_bytes:
            given = None
        content = given.getvalue() if given else b""
        if not given:
            slot.emptied = time.monotonic()
        elif slot.file is None and time.monotonic() - slot.emptied > _REPLACING_S:
            slot.readable = None
        slot.file = File(given.name, hashlib.sha256(content).hexdigest(), content) if given else None

    shown = st.file_uploader(
        label, suffixes, key=widget_key, help=help, max_upload_size=megabytes, on_change=receive
    )
    if shown and shown.size > most_bytes:
        st.error(f"**{markdown_text(shown.name)}** is over {megabytes} MB.", icon=":material/error:")
    if slot.file is None:
        slot.derived = None
    elif shown is None:
        st.button(
            markdown_text(slot.file.name),
            key=f"{key}.remove",
            icon=":material/close:",
            type="tertiary",
            on_click=lambda: forget(key),
            help="This file is in use. Click to remove it.",
        )
    return slot.file


def derived(key: str, source: object, make: Callable[[], T]) -> T:
    """`make()`, which stays with uploader `key` until `source` changes or the file is removed."""
    slot = _slot(key)
    if slot.derived is None or slot.derived[0] != source:
        slot.derived = source, make()
    return slot.derived[1]


def last_readable(
    key: str, read: Callable[[File], T], error_type: type[Exception], messages: DeltaGenerator
) -> tuple[File, T] | None:
    """Uploader `key`'s file and what `read` makes of it, which is done once for each file.

    If `read` raises `error_type`, the error is shown in `messages`, and the last readable file is returned.
    """
    slot = _slot(key)
    if slot.file is None:
        slot.failed = None
        return None
    if slot.file not in [tried[0] for tried in (slot.readable, slot.failed) if tried]:
        try:
            slot.readable = slot.file, read(slot.file)
        except error_type as error:
            slot.failed = slot.file, str(error)
    if slot.failed and slot.failed[0] == slot.file:
        instead = f"  \nStill showing **{markdown_text(slot.readable[0].name)}**." if slot.readable else ""
        messages.error(markdown_text(slot.failed[1]) + instead, icon=":material/error:")
    return slot.readable
