"""Pictures as people save them, as (C, H, W) tensors in 0..1, fitted to a size and to grey or RGB."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from lrd.data import high_bit_depth
from lrd.data.files import reading
from lrd.data.high_bit_depth import MAX_PIXELS, Samples
from lrd.data.options import ReadOptions, ValueRange, to_unit_range
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.nn.resizing import resize

_SUFFIXES_OF = {
    "PNG": ".png",
    "JPEG": ".jpg .jpeg .jfif .jpe",
    "AVIF": ".avif",
    "HEIF": ".heic .heif .hif",
    "WEBP": ".webp",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "PPM": ".ppm .pgm .pbm .pnm",
    "GIF": ".gif",
}
SUFFIXES = tuple(" ".join(_SUFFIXES_OF.values()).split())
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow's convert("L")

pillow_heif.register_heif_opener()


def picture_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(SUFFIXES)]


def read_picture(
    source: Path | str | bytes,
    name: str | None = None,
    longest: int | None = None,
    *,
    value_range: ValueRange | None = None,
) -> Tensor:
    """A grey (1, H, W) or RGB (3, H, W) picture, upright, with any transparency flattened.

    With `longest`, a large picture is reduced towards that side first, which saves most of the memory.
    `value_range` gives the stored values of black and white, such as (0, 4095) for a 12-bit camera.
    """
    name = name or ("the picture" if isinstance(source, bytes) else str(source))
    ReadOptions(value_range=value_range)  # checks it
    with open_picture(source, name) as image:
        side = max(image.size if isinstance(image, Image.Image) else image.values.shape[:2])
        reduction = max(1, side // (longest or side))
        if isinstance(image, Image.Image):
            return _flattened(_byte_pixels(image, reduction, value_range))
        return _flattened(high_bit_depth.to_pixels(image, name, reduction, value_range))


@contextmanager
def open_picture(source: Path | str | bytes, name: str) -> Iterator[Image.Image | Samples]:
    """An upright 8-bit picture, or the samples of one with a higher bit depth."""
    with (
        reading(name, "picture"),
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as raw,
    ):
        file = raw if raw.seekable() else io.BytesIO(raw.read())
        if samples := high_bit_depth.read_samples(file, name):
            yield samples
            return
        try:
            image = Image.open(file, formats=list(_SUFFIXES_OF))
        except UnidentifiedImageError:
            raise LrdError(f"not a picture in any of the formats {', '.join(_SUFFIXES_OF)}") from None
        except Image.DecompressionBombError:
            raise LrdError(f"has far more than the {MAX_PIXELS:,} pixels that a picture may have") from None
        with image:
            high_bit_depth.check_pixel_count(image.width * image.height)
            # A photograph's further frames are only its previews and depth maps.
            pages = getattr(image, "n_frames", 1) if image.format in ("TIFF", "GIF", "WEBP", "PNG") else 1
            if pages > 1:
                high_bit_depth.warn_of_more_pages(name, pages)
            ImageOps.exif_transpose(image, in_place=True)
            has_more_bits = image.mode.startswith(("I", "F"))
            yield Samples(np.asarray(image)[..., None], 16) if has_more_bits else image


def _byte_pixels(image: Image.Image, reduction: int, value_range: ValueRange | None) -> Tensor:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    colours, mode = len(mode), mode + "A" * image.has_transparency_data
    array = np.atleast_3d(np.array((image if image.mode == mode else image.convert(mode)).reduce(reduction)))
    pixels = torch.from_numpy(array).permute(2, 0, 1) / 255
    if value_range:
        pixels[:colours] = to_unit_range(np.moveaxis(array[..., :colours], -1, 0), value_range, clip=True)
    return pixels


def _flattened(pixels: Tensor) -> Tensor:
    if len(pixels) in (1, 3):
        return pixels
    colour, alpha = pixels[:-1], pixels[-1:]
    # White strokes on a transparent ground would vanish on the usual white.
    all_white = bool((colour * alpha).sum() > 0.95 * len(colour) * alpha.sum())
    return colour * alpha + (1 - alpha) * (0.0 if all_white else 1.0)


def fit(image: Tensor, height: int, width: int) -> tuple[Tensor, float]:
    """The centre crop with the right proportions, resized; and the factor by which it was scaled."""
    rows, columns = image.shape[-2:]
    if (rows, columns) == (height, width):
        return image, 1.0
    scale = max(height / rows, width / columns)
    kept_rows, kept_columns = max(1, round(height / scale)), max(1, round(width / scale))
    top, left = (rows - kept_rows) // 2, (columns - kept_columns) // 2
    crop = image[:, top : top + kept_rows, left : left + kept_columns]
    return resize(crop, (height, width)), scale


def fit_picture(picture: Tensor, channels: int, height: int, width: int) -> Tensor:
    """A picture at the given size, made grey or RGB as needed."""
    picture = fit(picture, height, width)[0].clamp(0, 1)
    if len(picture) == channels:
        return picture
    if {len(picture), channels} != {1, 3}:
        raise LrdError(f"the picture has {len(picture)} channels, but the model takes {channels}")
    return to_grey(picture) if channels == 1 else picture.expand(3, -1, -1)


def to_grey(images: Tensor) -> Tensor:
    """(..., 3, H, W) to (..., 1, H, W)."""
    return (images * images.new_tensor(_LUMA)[:, None, None]).sum(-3, keepdim=True)


def with_brightness(colour: Tensor | Sequence[float], grey: Tensor | float) -> Tensor:
    """An RGB colour of the same hue whose grey is `grey`.

    A colorization model has seen each pixel's grey, so a hint that contradicts it would be far outside the
    distribution. Where the hue cannot be that light or dark, it is made paler.
    """
    colour, level = checks.as_real("colour", colour).float(), float(grey)
    tint = colour - to_grey(colour.view(3, 1, 1)).flatten()
    room = torch.where(tint > 0, 1 - level, level) / tint.abs().clamp_min(1e-9)
    return level + tint * room.min().clamp(0, 1)
