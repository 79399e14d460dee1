"""A model's folder as one thing: it is locked while it is written, and changes whole or not at all.

A change writes each file beside its old one as NAME.new, with the card last. The new card commits it: from
then on, readers take the new files wherever they lie, and the next writer finishes any renaming that is left.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lrd.data import files
from lrd.errors import LrdError

CARD, EXAMPLE = "card.json", "example.safetensors"
POSTERIOR, NOVELTY, GALLERY = "posterior.safetensors", "novelty.safetensors", "gallery.safetensors"
_LOCK, _NEW = ".lock", ".new"
_OPTIONAL = (POSTERIOR, NOVELTY, GALLERY, EXAMPLE)
_NUMBERED = re.compile(r"(weights|checkpoint)-\d+\.safetensors")


def weights_name(member: int) -> str:
    return f"weights-{member}.safetensors"


def _is_ours(name: str) -> bool:
    return bool(_NUMBERED.fullmatch(name)) or name in (CARD, CARD + _NEW, *_OPTIONAL)


def model_files(folder: Path) -> list[Path]:
    """Those of a folder's files that a model, or a run towards one, consists of."""
    paths = sorted(path for path in folder.glob("*") if _is_ours(path.name))
    return paths if any(path.name not in _OPTIONAL for path in paths) else []


def is_part_of_a_model(path: Path) -> bool:
    """Whether writing to `path` would change a model or a run, even if no such file is there yet."""
    real = Path(os.path.realpath(path))
    return _is_ours(real.name.lower()) and bool(model_files(real.parent))


def current(folder: Path, name: str) -> Path:
    """Where a file of the model lies, which is not yet its own name if a change was interrupted."""
    new = folder / (name + _NEW)
    return new if new.exists() and (folder / (CARD + _NEW)).exists() else folder / name


def read_file(folder: Path, name: str, card: Mapping[str, Any]) -> bytes:
    """The content of one of a model's files, checked against its card's hash if the card has any."""
    content = current(folder, name).read_bytes()
    if "files" in card and card["files"].get(name) != hashlib.sha256(content).hexdigest():
        raise LrdError(f"is damaged, or belongs to another model: it does not match its checksum in {CARD}")
    return content


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep every other process and thread from writing a model or a run there. A crash releases it."""
    files.require_writable(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.resolve() / _LOCK, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise LrdError(
            f"{folder}: another run is writing there; wait for it, or use another folder"
        ) from None
    try:
        _finish_change(folder)
        yield
    finally:
        with suppress(OSError):
            if lock.lock_counter == 1:
                (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            if is_new:
                folder.rmdir()  # only if nothing was written


def replace_model(folder: Path, contents: Mapping[str, bytes], card: Mapping[str, Any]) -> None:
    """Make a locked folder hold these files and their card, in place of any model or run that it holds."""
    for path in model_files(folder):
        if not os.access(path, os.W_OK):  # renaming alone would overwrite it
            raise LrdError(f"{path}: cannot be written (it is read-only)")
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    text = json.dumps({**card, "files": hashes}, indent=2, ensure_ascii=False) + "\n"
    try:
        # A file's name in the card may hold bytes that are not text.
        for name, content in {**contents, CARD: text.encode(errors="replace")}.items():
            files.write_atomically(folder / (name + _NEW), content)
    finally:
        _finish_change(folder)


def _finish_change(folder: Path) -> None:
    """Complete a change whose card was written, and undo any other."""
    new_files = [path for path in folder.glob("*" + _NEW) if _is_ours(path.stem) and path.stem != CARD]
    if (new_card := folder / (CARD + _NEW)).exists():
        old = {path.name for path in folder.glob("*") if _NUMBERED.fullmatch(path.name)} | _listed_in(
            folder / CARD
        )
        for name in old - _listed_in(new_card):
            (folder / name).unlink(missing_ok=True)
        for path in new_files:
            path.replace(path.with_suffix(""))
        new_card.replace(folder / CARD)
    else:
        for path in new_files:
            path.unlink()
    files.remove_partials(folder)


def _listed_in(card: Path) -> set[str]:
    """The files that a card claims. One that lists none claims all that a model can have."""
    if not card.exists():
        return set()
    try:
        return {name for name in json.loads(card.read_bytes())["files"] if _is_ours(name)}
    except (ValueError, LookupError, TypeError):
        return set(_OPTIONAL)
