"""Readers for idx and npz files. Large arrays are mapped from disk, not loaded."""

import gzip
import math
import mmap
import os
import shutil
import struct
import sys
import tempfile
from multiprocessing import reduction
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal, cast

import numpy as np

from lrd.data.files import reading
from lrd.errors import LrdError

_IN_MEMORY_BYTES = 1 << 28
_MAX_COMPRESSION = 200  # pictures reach about 10, and a file of zeros 1,000


class _Spill(mmap.mmap):
    """A temporary file, mapped. It has no name to be left behind, so another process gets its descriptor."""

    file: IO[bytes]

    @classmethod
    def of(cls, file: IO[bytes]) -> "_Spill":
        spill = cls(file.fileno(), 0, access=mmap.ACCESS_READ)
        spill.file = file
        return spill

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (
            self.file.name if sys.platform == "win32" else reduction.DupFd(self.file.fileno()),
        )


def _reopened(handle: Any) -> _Spill:
    if sys.platform == "win32":
        return _Spill.of(os.fdopen(os.open(handle, os.O_RDONLY | os.O_TEMPORARY), "rb"))
    return _Spill.of(os.fdopen(handle.detach(), "rb"))


class MappedArray(np.ndarray):
    """An array in a `_Spill`, or a view of one. A spawned process maps it again, and gets no copy."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        spill = self.base
        while isinstance(spill, np.ndarray):
            spill = spill.base
        if not isinstance(spill, _Spill):
            return np.asarray(self).__reduce_ex__(protocol)
        offset = self.ctypes.data - np.frombuffer(spill, np.uint8).ctypes.data
        return MappedArray, (self.shape, self.dtype, spill, offset, self.strides)


def _array_from(
    stream: IO[bytes] | gzip.GzipFile, shape: tuple[int, ...], dtype: np.dtype, order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """The rest of a stream as an array; past `_IN_MEMORY_BYTES`, by way of a temporary file."""
    size = math.prod(shape) * dtype.itemsize
    if size <= _IN_MEMORY_BYTES:
        content = stream.read(size + 1)
        require_length(len(content), size)
        return np.ndarray(shape, dtype, content, order=order)
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise LrdError(f"unpacks to {size / 1e9:.1f} GB, more than is free in {tempfile.gettempdir()}")
    file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the array)
    while file.tell() <= size and (chunk := stream.read(1 << 24)):
        file.write(chunk)
    require_length(file.tell(), size)
    file.flush()
    return MappedArray(shape, dtype, _Spill.of(file), order=order)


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
        return _array_from(stream, shape, np.dtype(np.uint8))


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
            with npz.zip.open(member) as stream:
                shape, is_fortran, dtype = _header_of(stream)
                if dtype.kind not in "buifUS" or min(shape, default=0) < 0:
                    raise LrdError(f"{key} holds {dtype} values of shape {shape}, not an array of numbers")
                if (max_bytes := max_bytes - math.prod(shape) * max(dtype.itemsize, 4)) < 0:
                    raise LrdError(f"{key}, of shape {shape}, unpacks to more than the limit")
                size = max(math.prod(shape) * dtype.itemsize, member.file_size)
                require_plausible(size, member.compress_size)
                order: Literal["C", "F"] = "F" if is_fortran else "C"
                arrays[key] = (
                    _array_from(stream, shape, dtype, order) if size > _IN_MEMORY_BYTES else npz[key]
                )
        if not arrays:
            held = ", ".join(npz.files[:8]) or "nothing"
            raise LrdError(f"has none of the arrays {', '.join(names[:4])}; it holds {held}")
    return arrays


def _header_of(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An array's shape, order and type, so that the limits apply before anything is allocated."""
    formats = np.lib.format
    is_version_1 = formats.read_magic(stream) == (1, 0)
    try:
        return (formats.read_array_header_1_0 if is_version_1 else formats.read_array_header_2_0)(stream)
    except TokenError:
        raise LrdError(f"the header of {stream.name} is damaged") from None
