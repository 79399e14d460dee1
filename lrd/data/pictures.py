"""Pictures as people save them, as (C, H, W) tensors in 0..1."""

import io
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn import functional

from lrd.data.colour import to_grey
from lrd.data.files import reading
from lrd.errors import LrdError

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".gif")
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "PPM", "GIF")
MAX_PIXELS = 64_000_000
_IMAGES_FOR_SCALE = 64


def read_picture(source: Path | str | bytes, name: str | None = None, longest: int | None = None) -> Tensor:
    """A grey (1, H, W) or RGB (3, H, W) picture, upright, with any transparency flattened.

    With `longest`, a large picture is reduced towards that side first, which saves most of the memory.
    """
    name = name or ("the picture" if isinstance(source, bytes) else str(source))
    too_large = LrdError(f"has more than the {MAX_PIXELS:,} pixels that a picture may have")
    with reading(name, "picture"), warnings.catch_warnings(action="ignore"):
        try:
            opened = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS)
        except UnidentifiedImageError:
            raise LrdError(f"not a picture in any of the formats {', '.join(_FORMATS)}") from None
        except Image.DecompressionBombError:
            raise too_large from None
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            ImageOps.exif_transpose(opened, in_place=True)
            return _pixels(opened, max(1, max(opened.size) // (longest or max(opened.size))))


def _pixels(image: Image.Image, reduction: int) -> Tensor:
    if image.mode.startswith("I"):  # 16-bit grey, which a conversion to bytes would clip to white
        wide = np.array(image.convert("F").reduce(reduction))
        return torch.from_numpy(wide / 65535).clamp(0, 1)[None]
    if image.mode == "F":
        return to_unit_range(np.array(image.reduce(reduction))[None], full_scale(np.asarray(image)[None]))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    transparent = image.has_transparency_data
    mode += "A" * transparent
    array = np.atleast_3d(np.array((image if image.mode == mode else image.convert(mode)).reduce(reduction)))
    pixels = torch.from_numpy(array).permute(2, 0, 1) / 255
    if not transparent:
        return pixels
    colour, alpha = pixels[:-1], pixels[-1:]
    # White strokes on a transparent ground would vanish on the usual white.
    all_white = bool((colour * alpha).sum() > 0.95 * len(colour) * alpha.sum())
    return colour * alpha + (1 - alpha) * (0.0 if all_white else 1.0)


def full_scale(images: np.ndarray) -> int:
    """The value of white in a stack of images: by its type, or 255 if it holds whole numbers up to that."""
    if full := {"u1": 255, "u2": 65535}.get(images.dtype.str[1:]):
        return full
    sample = images[:: max(1, len(images) // _IMAGES_FOR_SCALE)]
    return 255 if 1 < sample.max() <= 255 and (sample % 1 == 0).all() else 1


def to_unit_range(array: np.ndarray, full: int) -> Tensor:
    pixels = torch.from_numpy(np.array(array, dtype=np.float32)) / full
    require_unit_range(pixels, array)
    return pixels


def require_unit_range(pixels: Tensor, array: np.ndarray) -> None:
    """`array` is what the pixels were read from, which the message describes."""
    if not (pixels.min() >= -1e-3 and pixels.max() <= 1 + 1e-3):
        span = f"{float(array.min()):g} to {float(array.max()):g}"
        raise LrdError(f"has {array.dtype} pixels from {span}; wanted 0..1, or whole numbers in 0..255")


def fit(image: Tensor, height: int, width: int) -> tuple[Tensor, float]:
    """The centre crop with the right proportions, resized; and the factor by which it was scaled."""
    rows, columns = image.shape[-2:]
    if (rows, columns) == (height, width):
        return image, 1.0
    scale = max(height / rows, width / columns)
    kept_rows, kept_columns = max(1, round(height / scale)), max(1, round(width / scale))
    top, left = (rows - kept_rows) // 2, (columns - kept_columns) // 2
    crop = image[None, :, top : top + kept_rows, left : left + kept_columns]
    return functional.interpolate(crop, (height, width), mode="bilinear", antialias=True)[0], scale


def fit_picture(picture: Tensor, channels: int, height: int, width: int) -> Tensor:
    """A picture at the given size, made grey or RGB as needed."""
    picture = fit(picture, height, width)[0].clamp(0, 1)
    if len(picture) == channels:
        return picture
    if {len(picture), channels} != {1, 3}:
        raise LrdError(f"the picture has {len(picture)} channels, but the model takes {channels}")
    return to_grey(picture) if channels == 1 else picture.expand(3, -1, -1)
