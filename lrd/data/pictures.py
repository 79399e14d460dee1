"""Pictures as people save them, as (C, H, W) tensors in 0..1."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn import functional

from lrd.data import deep
from lrd.data.colour import to_grey
from lrd.data.deep import MAX_PIXELS
from lrd.data.files import reading
from lrd.data.notices import warn
from lrd.data.options import ReadOptions, ValueRange, tell_if_dark, to_unit_range, usual_range
from lrd.errors import LrdError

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

pillow_heif.register_heif_opener()


def among(names: Iterable[str]) -> list[str]:
    """The names of pictures."""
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
    stated = ReadOptions(value_range=value_range).value_range
    with open_picture(source, name) as image:
        side = max(image.size if isinstance(image, Image.Image) else image.values.shape[:2])
        reduction = max(1, side // (longest or side))
        if isinstance(image, Image.Image):
            return _flattened(_byte_pixels(image, reduction, stated))
        return _flattened(_deep_pixels(image, name, reduction, stated))


@contextmanager
def open_picture(source: Path | str | bytes, name: str) -> Iterator[Image.Image | deep.Samples]:
    """An upright picture of bytes, or a deeper one's samples."""
    with (
        reading(name, "picture"),
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as raw,
    ):
        file = raw if raw.seekable() else io.BytesIO(raw.read())
        if samples := deep.deep_samples(file, name):
            yield samples
            return
        try:
            image = Image.open(file, formats=list(_SUFFIXES_OF))
        except UnidentifiedImageError:
            raise LrdError(f"not a picture in any of the formats {', '.join(_SUFFIXES_OF)}") from None
        except Image.DecompressionBombError:
            raise LrdError(f"has far more than the {MAX_PIXELS:,} pixels that a picture may have") from None
        with image:
            deep.require_few_pixels(image.width * image.height)
            # A photograph's further frames are only its previews and depth maps.
            if (
                image.format in ("TIFF", "GIF", "WEBP", "PNG")
                and (pages := getattr(image, "n_frames", 1)) > 1
            ):
                deep.tell_first_of(name, pages)
            ImageOps.exif_transpose(image, in_place=True)
            is_deep = image.mode.startswith(("I", "F"))
            yield deep.Samples(np.asarray(image)[..., None], 16) if is_deep else image


def _byte_pixels(image: Image.Image, reduction: int, stated: ValueRange | None) -> Tensor:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    colours, mode = len(mode), mode + "A" * image.has_transparency_data
    array = np.atleast_3d(np.array((image if image.mode == mode else image.convert(mode)).reduce(reduction)))
    pixels = torch.from_numpy(array).permute(2, 0, 1) / 255
    if stated:
        pixels[:colours] = to_unit_range(np.moveaxis(array[..., :colours], -1, 0), stated, clip=True)
    return pixels


def _deep_pixels(samples: deep.Samples, name: str, reduction: int, stated: ValueRange | None) -> Tensor:
    planes = np.moveaxis(samples.values, -1, 0)
    colours, is_whole = 3 if len(planes) >= 3 else 1, planes.dtype.kind != "f"
    ends = stated or _own_range(planes[:colours], samples.bits, name)
    reduced = np.stack([np.asarray(Image.fromarray(p.astype(np.float32)).reduce(reduction)) for p in planes])
    colour = to_unit_range(reduced[:colours], ends, clip=bool(stated))
    alpha = torch.from_numpy(reduced[colours:]) / (2**samples.bits - 1 if is_whole else 1)
    return upright(torch.cat([1 - colour if samples.white_is_zero else colour, alpha]), samples.orientation)


def _own_range(values: np.ndarray, bits: int, name: str) -> ValueRange:
    """Whole numbers span their bits, and floats 0..1 or 0..255. Others are stretched, as a viewer does."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise LrdError("has NaN or infinite pixels")
    if values.dtype.kind == "f":
        white = usual_range(values[None], name)[1]
    else:  # 32-bit pictures often hold only 16 bits
        white = 2**32 - 1 if values.dtype == np.uint32 and high >= 2**30 else 2 ** min(bits, 16) - 1
    if low >= -1e-3 and high <= white + 1e-3:
        if white == 65535:
            tell_if_dark(name, int(high), 65535)
        return 0, white
    warn(f"{name}: its extremes, {low:g} and {high:g}, were taken as black and white (--range states others)")
    return low, high if high > low else low + abs(low)


def upright(pixels: Tensor, orientation: int) -> Tensor:
    pixels = pixels.transpose(1, 2) if orientation in (5, 6, 7, 8) else pixels
    return pixels.flip({2: [2], 3: [1, 2], 4: [1], 6: [2], 7: [1, 2], 8: [1]}.get(orientation, []))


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
