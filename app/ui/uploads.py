"""Uploaded files that stay with a visitor's tab while their uploader is off the screen."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st
from cachetools import LRUCache
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from uncertainty_lab.ui import messages, url, widgets
from uncertainty_lab.ui.theme import markdown_text

T = TypeVar("T")
_REPLACING_S = 30  # A file that comes this soon after a removal counts as a replacement.
_FILES_WITH_EDITS = 20
_RESENT = "application/x-resent"


@dataclass(frozen=True)
class File:
    name: str
    sha256: str
    content: bytes = field(compare=False, repr=False)
    is_resent: bool = field(default=False, compare=False)  # By web/files.js, rather than by the visitor.

    @property
    def digest(self) -> str:
        """A short form of the hash, for links."""
        return self.sha256[:10]


@dataclass
class _Slot:
    file: File | None = None
    readable: tuple[File, Any] | None = None  # The last file that could be read, and what it gave.
    derived: dict[str, tuple[object, Any]] = field(default_factory=dict)  # Each with its source.
    emptied: float = 0  # When the uploader was last emptied. Replacing its file empties it first.
    generation: int = 0  # Only a new key empties Streamlit's uploader.
    file_id: str | None = None  # Of what the uploader held when it was last seen.


def _slot(key: str) -> _Slot:
    if ("upload", key) not in url.memory():
        # An uploader from an earlier session shows a file that the server no longer has.
        inherited = widgets.inherited_generation(key)
        url.memory()["upload", key] = _Slot(generation=0 if inherited is None else inherited + 1)
    return url.memory()["upload", key]


def current(key: str) -> File | None:
    return _slot(key).file


def forget(key: str) -> None:
    slot = _slot(key)
    slot.file, slot.readable, slot.generation = None, None, slot.generation + 1
    slot.file_id, slot.emptied, slot.derived = None, time.monotonic(), {}


def tie(owner: Any, name: str, digest: str, blank: Mapping[str, Any]) -> None:
    """Make `owner`'s edits those of the file with `digest`. They are the attributes that `blank` names.

    Its attribute `name` holds their file's digest, and belongs in the URL beside them. Another file starts
    from `blank`, and an earlier one gets its own edits back. Edits that name no file go to the first.
    """
    earlier = getattr(owner, name)
    if earlier not in ("", digest):
        kept = url.memory().setdefault("edits", LRUCache(_FILES_WITH_EDITS))
        if (edits := {each: getattr(owner, each) for each in blank}) != blank:
            kept[earlier, *blank] = edits
        for each, value in kept.pop((digest, *blank), blank).items():
            setattr(owner, each, value)
    setattr(owner, name, digest)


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

    def receive() -> bool:
        given = st.session_state.get(widget_key)
        given = given if isinstance(given, UploadedFile) and given.size <= most_bytes else None
        if widget_key not in st.session_state or (given and given.file_id) == slot.file_id:
            return False
        if given is None:
            slot.file, slot.file_id, slot.emptied = None, None, time.monotonic()
            return True
        if slot.file is None and time.monotonic() - slot.emptied > _REPLACING_S:
            slot.readable, slot.derived = None, {}
        content = given.getvalue()
        slot.file = File(given.name, hashlib.sha256(content).hexdigest(), content, given.type == _RESENT)
        slot.file_id = given.file_id
        return True

    if widget_key not in st.session_state:  # It has been off the screen, so it is empty, but its file stays.
        slot.file_id = None
    shown = st.file_uploader(label, suffixes, key=widget_key, help=help, max_upload_size=megabytes)
    receive()
    messages.watch(widget_key, receive)
    status = "held" if slot.file else "removed" if slot.emptied else messages.token()  # For web/files.js.
    st.html(f'<i hidden data-uploader="{label}" data-status="{status}"></i>')
    if shown and shown.size > most_bytes:
        st.error(f"**{markdown_text(shown.name)}** is over {megabytes} MB.", icon=":material/error:")
    if slot.file is None:
        slot.derived.clear()
    elif shown is None:
        widgets.button(
            markdown_text(slot.file.name),
            lambda: forget(key),
            key=f"{key}.remove",
            icon=":material/close:",
            type="tertiary",
            help="This file is in use. Click to remove it.",
        )
    return slot.file


def derived(key: str, name: str, source: object, make: Callable[[], T]) -> T:
    """`make()`, which stays with uploader `key` as `name` until `source` changes or the file is removed."""
    kept = _slot(key).derived
    if name not in kept or kept[name][0] != source:
        kept[name] = source, make()
    return kept[name][1]


def last_readable(
    key: str, read: Callable[[File], T], error_type: type[Exception], place: DeltaGenerator
) -> tuple[File, T] | None:
    """Uploader `key`'s file and what `read` makes of it, which is done once for each file.

    If `read` raises `error_type`, the error is shown in `place`, and the last readable file is returned.
    """
    slot = _slot(key)
    if (file := slot.file) is None:
        return None

    def failure() -> str:
        try:
            slot.readable = file, read(file)
        except error_type as error:
            return str(error)
        return ""

    if reason := derived(key, "failure", file, failure):
        instead = f"  \nStill showing **{markdown_text(slot.readable[0].name)}**." if slot.readable else ""
        place.error(markdown_text(reason) + instead, icon=":material/error:")
    return slot.readable
