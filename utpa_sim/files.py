"""Reads and writes files with one-line errors, and checks that no output would overwrite an input."""

import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from utpa_sim.errors import UncertaintyError


def read_bytes(path: str | os.PathLike[str], most: int) -> bytes:
    """The file's content, truncated after `most` + 1 bytes, so that the caller can refuse a larger one."""
    try:
        with Path(path).open("rb") as file:
            return file.read(most + 1)
    except OSError as error:
        raise UncertaintyError(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """After a crash or a full disk, `path` holds its old content or the new, never a part. Text is UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A device or a pipe has no old content to keep.
        else:
            _replace(Path(os.path.realpath(target)), data)  # A link stays a link.
    except OSError as error:
        raise UncertaintyError(f"Cannot write {str(path)!r}: {error.strerror}.") from None


def _replace(target: Path, data: bytes) -> None:
    if target.exists():
        target.open("ab").close()  # Renaming alone would overwrite a read-only file.
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # There may be no old file, or no modes on this disk.
                shutil.copymode(target, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _identity(file: Path | int) -> object:
    """A key that is equal for two names of one file: links, or spellings that the disk treats alike."""
    try:
        status = os.stat(file)  # noqa: PTH116  It may be a descriptor.
    except OSError:
        return file if isinstance(file, int) else os.path.normcase(os.path.realpath(file))
    return status.st_dev, status.st_ino


def require_separate(inputs: Mapping[str, Path | int], outputs: Mapping[str, Path]) -> None:
    """Refuse an output that is an input or another output. The keys are what the message calls them.

    An input may be an open file's descriptor, since standard input can come from a file too.
    """
    taken = {_identity(file): label for label, file in inputs.items()}
    for label, path in outputs.items():
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113  These never raise.
            continue
        if (other := taken.setdefault(_identity(path), label)) != label:
            raise UncertaintyError(f"{label} would overwrite {str(path)!r}, which is also {other}.")
