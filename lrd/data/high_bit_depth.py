"""TIFF and PNG pictures of more than 8 bits a sample, which Pillow narrows, misreads or refuses."""

import struct
from typing import IO, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lrd.data.notices import warn
from lrd.data.options import ValueRange, to_unit_range, usual_range, warn_if_dark
from lrd.errors import LrdError

MAX_PIXELS = 64_000_000
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_SIGNATURE = b"\x89PNG"


class Samples(NamedTuple):
    """A picture's values as they are stored."""

    values: np.ndarray
    """(H, W, C): grey or RGB, and then perhaps alpha."""
    bits: int
    white_is_zero: bool = False
    orientation: int = 1
    """As EXIF numbers them."""


def check_pixel_count(count: int) -> None:
    if count > MAX_PIXELS:
        raise LrdError(f"has more than the {MAX_PIXELS:,} pixels that a picture may have")


def read_samples(file: IO[bytes], name: object) -> Samples | None:
    """The samples of such a TIFF's first page or of a 16-bit colour PNG; None for any other picture."""
    head = file.read(26)
    file.seek(0)
    if head.startswith(_TIFF_SIGNATURES):
        return _tiff(file, name)
    if head.startswith(_PNG_SIGNATURE) and head[24:] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
        import imagecodecs

        width, height = struct.unpack(">II", head[16:24])
        check_pixel_count(width * height)
        return Samples(imagecodecs.png_decode(file.read()), 16)
    return None


def _tiff(file: IO[bytes], name: object) -> Samples | None:
    import tifffile

    with tifffile.TiffFile(file, name="picture") as tiff:
        page, kinds = tiff.pages.first, tifffile.PHOTOMETRIC
        if page.bitspersample in (1, 2, 4, 8) or page.photometric not in (
            kinds.MINISWHITE,
            kinds.MINISBLACK,
            kinds.RGB,
        ):
            return None
        check_pixel_count(max(page.imagewidth * page.imagelength, page.size // 4))
        if len(tiff.pages) > 1:
            warn_of_more_pages(name, len(tiff.pages))
        height, width = page.imagelength, page.imagewidth
        values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(height, width, -1)
        colours = 3 if page.photometric == kinds.RGB else 1
        has_alpha = page.extrasamples[:1] == (tifffile.EXTRASAMPLE.UNASSALPHA,)
        if values.shape[2] > colours + has_alpha:
            warn(f"{name}: has {values.shape[2]} channels, of which the first {colours} were read")
        return Samples(
            values[..., : colours + has_alpha],
            page.bitspersample,
            page.photometric == kinds.MINISWHITE,
            int(page.tags.valueof("Orientation", 1)),
        )


def warn_of_more_pages(name: object, pages: int) -> None:
    warn(f"{name}: holds {pages:,} pages or frames, of which the first was read")


def to_pixels(samples: Samples, name: str, reduction: int, value_range: ValueRange | None) -> Tensor:
    """(C, H, W) in 0..1 with any alpha last, upright, and with each side divided by `reduction`."""
    planes = np.moveaxis(samples.values, -1, 0)
    colours, is_whole = 3 if len(planes) >= 3 else 1, planes.dtype.kind != "f"
    ends = value_range or _default_range(planes[:colours], samples.bits, name)
    reduced = np.stack([np.asarray(Image.fromarray(p.astype(np.float32)).reduce(reduction)) for p in planes])
    colour = to_unit_range(reduced[:colours], ends, clip=bool(value_range))
    alpha = torch.from_numpy(reduced[colours:]) / (2**samples.bits - 1 if is_whole else 1)
    return upright(torch.cat([1 - colour if samples.white_is_zero else colour, alpha]), samples.orientation)


def _default_range(values: np.ndarray, bits: int, name: str) -> ValueRange:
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
            warn_if_dark(name, int(high), 65535)
        return 0, white
    warn(f"{name}: its extremes, {low:g} and {high:g}, were taken as black and white (--range states others)")
    return low, high if high > low else low + abs(low)


def upright(pixels: Tensor, orientation: int) -> Tensor:
    pixels = pixels.transpose(1, 2) if orientation in (5, 6, 7, 8) else pixels
    return pixels.flip({2: [2], 3: [1, 2], 4: [1], 6: [2], 7: [1, 2], 8: [1]}.get(orientation, []))
