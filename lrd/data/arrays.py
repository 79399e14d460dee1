"""Readers for idx, npz and .flo files. Large arrays are mapped from disk, not loaded."""

import gzip
import math
import shutil
import struct
import tempfile
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Literal

import numpy as np

from lrd.data.files import reading
from lrd.errors import LrdError

_IN_MEMORY_BYTES = 1 << 28
_MOST_COMPRESSION = 200  # pictures reach about 10, and a file of zeros 1,000
_FLO_MAGIC = b"PIEH"


def _array_from(
    stream: IO[bytes] | gzip.GzipFile, dtype: np.dtype, shape: tuple[int, ...], order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """The rest of a stream as an array; past `_IN_MEMORY_BYTES`, by way of a temporary file."""
    size = math.prod(shape) * dtype.itemsize
    if size <= _IN_MEMORY_BYTES:
        content = stream.read(size + 1)
        _require_length(len(content), size)
        return np.frombuffer(content, dtype).reshape(shape, order=order)
    with tempfile.TemporaryFile() as spill:
        if size > shutil.disk_usage(tempfile.gettempdir()).free:
            raise LrdError(f"unpacks to {size / 1e9:.1f} GB, more than is free in {tempfile.gettempdir()}")
        while spill.tell() <= size and (chunk := stream.read(1 << 24)):
            spill.write(chunk)
        _require_length(spill.tell(), size)
        spill.flush()
        return np.memmap(spill, dtype, "r", shape=shape, order=order)


def require_plausible(unpacked: int, packed: int) -> None:
    """Refuse a small file that would fill the memory or the disk."""
    if unpacked > max(_IN_MEMORY_BYTES, _MOST_COMPRESSION * packed):
        raise LrdError(
            f"claims to unpack from {packed:,} to {unpacked:,} bytes; past {_IN_MEMORY_BYTES >> 20} MB, the "
            f"limit is {_MOST_COMPRESSION} times the packed size"
        )


def _require_length(found: int, promised: int) -> None:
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
        return _array_from(stream, np.dtype(np.uint8), shape)


def read_flo(content: bytes, name: object) -> np.ndarray:
    """(2, H, W) flow in pixels from a Middlebury .flo file."""
    with reading(name, ".flo file"):
        if len(content) < 12 or content[:4] != _FLO_MAGIC:
            raise LrdError("not a .flo file")
        width, height = struct.unpack("<ii", content[4:12])
        if min(width, height) < 1:
            raise LrdError(f"gives its size as {width}×{height}")
        _require_length(len(content) - 12, 8 * width * height)
        flow = np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2)
        if not (np.abs(flow) < 1e9).all():
            raise LrdError("marks some pixels' flow as unknown, and every pixel's is needed")
        return flow.transpose(2, 0, 1).copy()


def read_npz(
    source: Path | IO[bytes], name: object, names: tuple[str, ...], max_bytes: float = math.inf
) -> dict[str, np.ndarray]:
    """Those of the arrays `names` that an npz file holds. `max_bytes` bounds their unpacked size."""
    arrays = {}
    with reading(name, "npz file"), zipfile.ZipFile(source) as archive:
        held = [member.removesuffix(".npy") for member in archive.namelist()]
        for key in (key for key in names if key in held):
            with archive.open(f"{key}.npy") as stream:
                formats = np.lib.format
                first_version = formats.read_magic(stream) == (1, 0)
                try:
                    read_header = (
                        formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
                    )
                    shape, fortran, dtype = read_header(stream)
                except TokenError:
                    raise LrdError(f"the header of {key} is damaged") from None
                if dtype.kind not in "buifUS" or min(shape, default=0) < 0:
                    raise LrdError(f"{key} holds {dtype} values of shape {shape}, not an array of numbers")
                max_bytes -= math.prod(shape) * max(dtype.itemsize, 4)
                if max_bytes < 0:
                    raise LrdError(f"{key}, of shape {shape}, unpacks to more than the limit")
                require_plausible(
                    math.prod(shape) * dtype.itemsize, archive.getinfo(f"{key}.npy").compress_size
                )
                arrays[key] = _array_from(stream, dtype, shape, "F" if fortran else "C")
        if not arrays:
            raise LrdError(
                f"has none of the arrays {', '.join(names)}; it holds {', '.join(held[:8]) or 'nothing'}"
            )
    return arrays


def channels_first(array: np.ndarray, name: str) -> np.ndarray:
    """A view of (N, H, W), (N, C, H, W) or (N, H, W, C) images as (N, C, H, W). C is the shorter axis."""
    if array.ndim not in (3, 4) or not array.size or array.dtype.kind not in "buif":
        raise LrdError(
            f"{name} is {array.dtype} of shape {array.shape}; "
            "wanted numbers as (N, H, W), (N, C, H, W) or (N, H, W, C)"
        )
    if array.ndim == 3:
        return array[:, None]
    return np.moveaxis(array, -1, 1) if array.shape[3] < array.shape[1] else array
