"""Readers for idx and npz files. Large arrays are mapped from disk, not loaded."""

import gzip
import math
import shutil
import struct
import tempfile
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import IO, cast

import numpy as np

from lrd.data.files import reading
from lrd.errors import LrdError

_IN_MEMORY_BYTES = 1 << 28
_MAX_COMPRESSION = 200  # pictures reach about 10, and a file of zeros 1,000


def _bytes_from(stream: IO[bytes] | gzip.GzipFile, shape: tuple[int, ...]) -> np.ndarray:
    """The rest of a stream as an array; past `_IN_MEMORY_BYTES`, by way of a temporary file."""
    size = math.prod(shape)
    if size <= _IN_MEMORY_BYTES:
        content = stream.read(size + 1)
        require_length(len(content), size)
        return np.frombuffer(content, np.uint8).reshape(shape)
    _require_room(size)
    with tempfile.TemporaryFile() as spill:
        while spill.tell() <= size and (chunk := stream.read(1 << 24)):
            spill.write(chunk)
        require_length(spill.tell(), size)
        spill.flush()
        return np.memmap(spill, np.uint8, "r", shape=shape)


def _require_room(size: int) -> None:
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise LrdError(f"unpacks to {size / 1e9:.1f} GB, more than is free in {tempfile.gettempdir()}")


def require_plausible(unpacked: int, packed: int, always_allowed: int = _IN_MEMORY_BYTES) -> None:
    """Refuse a small file that would fill the memory or the disk."""
    if unpacked > max(always_allowed, _MAX_COMPRESSION * packed):
        raise LrdError(
            f"claims to unpack from {packed:,} to {unpacked:,} bytes; past {always_allowed >> 20} MB, the "
            f"limit is {_MAX_COMPRESSION} times the packed size"
        )


def require_length(found: int, promised: int) -> None:
    if found != promised:
        state = f"is cut short: it has {found:,} of" if found < promised else "is longer than"
        raise LrdError(f"{state} the {promised:,} bytes of data that its header promises")


def read_idx(path: Path) -> np.ndarray:
    """An array of bytes in MNIST's idx format, gzipped or not."""
    with reading(path, "idx file"), path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        magic = stream.read(4)
        if (
            magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03")
            or len(sizes := stream.read(4 * magic[3])) < 4 * magic[3]
        ):
            raise LrdError("not an idx file of images or labels")
        shape = struct.unpack(f">{magic[3]}I", sizes)
        require_plausible(math.prod(shape), path.stat().st_size)
        return _bytes_from(stream, shape)


def read_npz(
    source: Path | IO[bytes], name: object, names: tuple[str, ...], max_bytes: float = math.inf
) -> dict[str, np.ndarray]:
    """Those of the arrays `names` that an npz file holds. `max_bytes` bounds their size as float32."""
    arrays = {}
    # NpzFile hands a path to ZipFile, although its annotations admit only open files.
    with reading(name, "npz file"), np.lib.npyio.NpzFile(cast(IO[bytes], source), allow_pickle=False) as npz:
        assert npz.zip is not None
        for key in (key for key in names if key in npz.files):
            member = npz.zip.getinfo(f"{key}.npy")
            shape, dtype = _header_of(npz.zip, member)
            if dtype.kind not in "buifUS" or min(shape, default=0) < 0:
                raise LrdError(f"{key} holds {dtype} values of shape {shape}, not an array of numbers")
            if (max_bytes := max_bytes - math.prod(shape) * max(dtype.itemsize, 4)) < 0:
                raise LrdError(f"{key}, of shape {shape}, unpacks to more than the limit")
            size = max(math.prod(shape) * dtype.itemsize, member.file_size)
            require_plausible(size, member.compress_size)
            arrays[key] = _mapped(npz.zip, member) if size > _IN_MEMORY_BYTES else npz[key]
        if not arrays:
            held = ", ".join(npz.files[:8]) or "nothing"
            raise LrdError(f"has none of the arrays {', '.join(names[:4])}; it holds {held}")
    return arrays


def _header_of(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[tuple[int, ...], np.dtype]:
    """An array's shape and type, so that the limits apply before anything is allocated."""
    formats = np.lib.format
    with archive.open(member) as stream:
        is_version_1 = formats.read_magic(stream) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_version_1 else formats.read_array_header_2_0
        try:
            shape, _, dtype = read_header(stream)
        except TokenError:
            raise LrdError(f"the header of {member.filename} is damaged") from None
    return shape, dtype


def _mapped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    _require_room(member.file_size)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return np.load(archive.extract(member, folder), mmap_mode="r", allow_pickle=False)
