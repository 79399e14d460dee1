"""TIFF and PNG pictures of more than 8 bits a sample, which Pillow narrows, misreads or refuses."""

import struct
from typing import IO, NamedTuple

import numpy as np

from lrd.data.notices import warn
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


def require_few_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise LrdError(f"has more than the {MAX_PIXELS:,} pixels that a picture may have")


def deep_samples(file: IO[bytes], name: object) -> Samples | None:
    """The samples of a deep TIFF's first page or of a deep colour PNG; None for any other picture."""
    head = file.read(26)
    file.seek(0)
    if head.startswith(_TIFF_SIGNATURES):
        return _tiff(file, name)
    if head.startswith(_PNG_SIGNATURE) and head[24:] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
        import imagecodecs

        width, height = struct.unpack(">II", head[16:24])
        require_few_pixels(width * height)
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
        require_few_pixels(max(page.imagewidth * page.imagelength, page.size // 4))
        if len(tiff.pages) > 1:
            tell_first_of(name, len(tiff.pages))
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


def tell_first_of(name: object, pages: int) -> None:
    warn(f"{name}: holds {pages:,} pages or frames, of which the first was read")
