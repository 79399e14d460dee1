"""Writing files whole or not at all, and reading them with errors that name the file."""

import hashlib
import json
import os
import secrets
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from lrd.errors import LrdError

_READ_FAILURES = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    AttributeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    safetensors.SafetensorError,
)


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Turn any failure to read a file into one line that names it."""
    try:
        yield
    except FileNotFoundError:
        raise LrdError(f"{name}: no such file") from None
    except LrdError as error:
        raise LrdError(str(error) if str(error).startswith(f"{name}") else f"{name}: {error}") from None
    except _READ_FAILURES as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise LrdError(f"{name}: not a readable {kind} ({cause})") from None


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds its old content or the new, never a part."""
    target = Path(os.path.realpath(path))  # a link stays a link
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # a device or a pipe has no old content to keep
        else:
            _write_beside(target, partial, content)
            partial.replace(target)
    except OSError as error:
        raise LrdError(f"{path}: cannot be written ({error.strerror})") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partials(folder: Path) -> None:
    """Remove what `write_atomically` left in a folder when it was killed."""
    for path in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        path.unlink()


def _write_beside(target: Path, partial: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        target.open("ab").close()  # renaming alone would overwrite a read-only file
    with partial.open("xb") as file:
        with suppress(OSError):  # there may be no old file, or no modes on this disk
            shutil.copymode(target, partial)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def require_writable(folder: Path) -> None:
    """Refuse a folder that is not writable, or cannot be made, before the work that would be lost."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise LrdError(f"{folder}: cannot be written into, as {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise LrdError(f"{folder}: cannot be written into (no permission)")


def require_format(header: Mapping[str, Any], name: str, version: int) -> None:
    if header.get("format") != name:
        raise LrdError(f"not in the {name} format")
    if not 1 <= header["format_version"] <= version:
        raise LrdError(
            f"has format version {header['format_version']}, but this release reads up to {version}; "
            "upgrade uncertainty-lab"
        )


def read_json(path: Path, kind: str, name: str, version: int) -> dict[str, Any]:
    """A JSON file in the format `name`. `kind` is what errors call it."""
    with reading(path, kind):
        content = dict(json.loads(path.read_bytes()))
        require_format(content, name, version)
    return content


def json_lines(content: Mapping[str, Any]) -> str:
    """JSON with a line for each key and for each row of a table, but not for each of a thousand numbers."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(row)}" for row in value) + "\n  ]"
        return json.dumps(value)

    return (
        "{\n" + ",\n".join(f"  {json.dumps(key)}: {text(value)}" for key, value in content.items()) + "\n}\n"
    )


def stored_bytes(tensor: Tensor) -> memoryview:
    """A CPU tensor's entries in row-major order, for a hash."""
    flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).numpy().data


def _checksum(tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> str:
    checksum = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        checksum.update(stored_bytes(tensor))
    return checksum.hexdigest()


def pack(tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> bytes:
    """A safetensors file with a JSON header, to which a checksum of both is added."""
    own_memory = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(
        own_memory, {"lrd": json.dumps({**header, "sha256": _checksum(own_memory, header)})}
    )


def unpack(content: bytes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors of any safetensors file, and our header if it has one."""
    tensors = safetensors.torch.load(content)
    # safetensors gives metadata only for a path; in bytes it is the JSON after an 8-byte length.
    table = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    header = json.loads((table.get("__metadata__") or {}).get("lrd", "{}"))
    if not isinstance(header, dict):
        raise LrdError("its lrd header is not a JSON object")
    if "sha256" in header and header.pop("sha256") != _checksum(tensors, header):
        raise LrdError("is damaged: it does not match the checksum that was stored with it")
    return tensors, header
