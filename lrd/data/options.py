"""What a user can state about arrays and pictures, and what is assumed otherwise."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lrd.data.notices import warn
from lrd.errors import LrdError

ValueRange = tuple[float, float]
"""The values of black and of white."""

OPTION_ARRAYS = ("layout", "value_range")
_IMAGES_FOR_SCALE = 64
_MAX_USUAL_CHANNELS = 4


@dataclass(frozen=True)
class ReadOptions:
    layout: str | None = None
    """The order of an array's axes, such as "NHWC"."""
    value_range: ValueRange | None = None

    def __post_init__(self) -> None:
        if self.layout is not None and sorted(_axes(self.layout)) not in (list("CHNW"), list("HNW")):
            raise LrdError(
                f"the layout {self.layout!r} must name N, H, W and perhaps C once each, as in NHWC"
            )
        ends = self.value_range
        if ends is not None and not (np.shape(ends) == (2,) and -math.inf < ends[0] < ends[1] < math.inf):
            raise LrdError(f"the value range is black and then a larger white, as in 0,4095; not {ends}")

    def with_defaults_from(self, arrays: Mapping[str, np.ndarray]) -> "ReadOptions":
        """What is not given comes from an npz file's arrays `layout` and `value_range`, if it has them."""
        layout, value_range = self.layout, self.value_range
        if layout is None and "layout" in arrays:
            layout = str(arrays["layout"].astype(str))
        if value_range is None and "value_range" in arrays:
            value_range = tuple(arrays["value_range"].astype(float).ravel()[:3].tolist())
        return ReadOptions(layout, value_range)


def _axes(layout: str) -> str:
    return str(layout).upper().replace("T", "N")


def layout_of(array: np.ndarray, name: str, stated: str | None = None) -> str:
    """The order of a stack's axes. Unless it is stated, the channels are the shorter of the two ends."""
    if array.ndim not in (3, 4) or not array.size or array.dtype.kind not in "buif":
        raise LrdError(
            f"{name} is {array.dtype} of shape {array.shape}; "
            "wanted numbers as (N, H, W), (N, C, H, W) or (N, H, W, C)"
        )
    if stated:
        if len(stated) < array.ndim:
            raise LrdError(f"{name} has shape {array.shape}, which the layout {stated} does not describe")
        return _axes(stated) if array.ndim == 4 else _axes(stated).replace("C", "")
    if array.ndim == 3:
        return "NHW"
    _, first, middle, last = array.shape
    layout = "NHWC" if last < first else "NCHW"
    if (first <= _MAX_USUAL_CHANNELS) == (last <= _MAX_USUAL_CHANNELS):
        # Pictures are often square.
        layout = "NCHW" if middle == last else "NHWC" if middle == first else layout
        warn(
            f"{name} of shape {array.shape} was read as {layout}. If that is wrong, state its layout "
            '(--layout, or layout="NHWC" or the like in np.savez)'
        )
    return layout


def channels_first(array: np.ndarray, name: str, layout: str | None = None) -> np.ndarray:
    """A view of a stack of images as (N, C, H, W)."""
    axes = layout_of(array, name, layout)
    if "C" not in axes:
        array, axes = array[..., None], axes + "C"
    return array.transpose([axes.index(axis) for axis in "NCHW"])


def usual_range(images: np.ndarray, brightest: int = 0) -> ValueRange:
    """Black and white in a stack of images: by its type, or 0..255 if it holds whole numbers up to that.

    `brightest` is the largest 16-bit value in the rest of its data set.
    """
    if images.dtype == np.uint8:
        return 0, 255
    if images.dtype.name == "uint16":
        return _camera_range(max(brightest, int(images.max())))
    sample = images[:: max(1, len(images) // _IMAGES_FOR_SCALE)]
    return 0, 255 if 1 < sample.max() <= 255 and (sample % 1 == 0).all() else 1


def _camera_range(brightest: int) -> ValueRange:
    """Cameras store their 8, 10, 12 or 14 bits in 16, and do not say so."""
    return 0, max(255, 4 ** math.ceil(brightest.bit_length() / 2) - 1)


def likely_range(values: np.ndarray) -> ValueRange:
    """Black and white in a picture whose file states none. Unusual values are stretched, as by a viewer."""
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind != "f" and low >= 0:
        return 0, min(_camera_range(int(high))[1], np.iinfo(values.dtype).max)
    black, white = usual_range(values[None])
    if low >= black - 1e-3 and high <= white + 1e-3:
        return black, white
    return low, high if high > low else low + abs(low)


def widest(ranges: Iterable[ValueRange]) -> ValueRange:
    blacks, whites = zip(*ranges, strict=True)
    return min(blacks), max(whites)


def to_unit_range(array: np.ndarray, ends: ValueRange, clip: bool = False) -> Tensor:
    """Values past the ends are refused, unless they are to be clipped, as for a stated range."""
    pixels = torch.from_numpy(np.array(array, dtype=np.float32))
    if array.dtype == np.uint8 and tuple(ends) == (0, 255):  # the usual case needs no check
        return pixels.div_(255)
    pixels.sub_(ends[0]).div_(ends[1] - ends[0])
    pixels = pixels.clamp_(0, 1) if clip else pixels
    require_unit_range(pixels, array)
    return pixels


def require_unit_range(pixels: Tensor, array: np.ndarray) -> None:
    """`array` is what the pixels were read from, which the message describes."""
    if not (pixels.min() >= -1e-3 and pixels.max() <= 1 + 1e-3):
        raise LrdError(
            f"has {array.dtype} pixels from {float(array.min()):g} to {float(array.max()):g}; wanted 0..1, "
            "whole numbers in 0..255, or a stated value range (--range BLACK,WHITE)"
        )
