"""A picture file's samples as they are stored, with what says how they are shown.

Pillow opens the files. It narrows or misreads samples of more than 8 bits, so other decoders read those.
"""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from propcache import cached_property

from lrd.data import profiles
from lrd.data.files import reading
from lrd.data.notices import warn
from lrd.data.options import ReadOptions, ValueRange, likely_range
from lrd.errors import LrdError

MAX_PIXELS = 64_000_000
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
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_COLOURS = {0: 1, 1: 1, 2: 3, 5: 4}  # by photometric interpretation: two greys, RGB and CMYK
_WHITE_IS_ZERO, _PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 0, 1, 2
_UNITS_PER_INCH = {2: 1, 3: 2.54}  # by TIFF's and EXIF's resolution unit
_EXIF_MARK = b"Exif\0\0"

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class StoredPicture:
    values: np.ndarray
    """(H, W, C), upright: the colours, and then perhaps alpha."""
    colour_count: int
    """1 for grey, 3 for RGB and 4 for CMYK."""
    stated_range: ValueRange | None = (0, 255)
    """Black and white, if the file or the user says what they are."""
    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    is_lossy: bool = False
    indices: np.ndarray | None = None
    """(H, W): each pixel's entry in the palette, if there is one."""
    whole_size: tuple[int, ...] = ()
    """The file's own height and width, if `values` may be a reduced copy."""

    @property
    def colours(self) -> np.ndarray:
        return self.values[..., : self.colour_count]

    @property
    def alpha(self) -> np.ndarray:
        """(H, W, 1), or (H, W, 0) if it has none."""
        return self.values[..., self.colour_count :]

    @property
    def full_scale(self) -> int:
        """The alpha of an opaque pixel."""
        return 1 if self.values.dtype.kind == "f" else np.iinfo(self.values.dtype).max

    @cached_property
    def value_range(self) -> ValueRange:
        return self.stated_range or likely_range(self.colours)


def decode(
    source: Path | str | bytes,
    name: str | None = None,
    value_range: ValueRange | None = None,
    longest: int | None = None,
) -> StoredPicture:
    """The first picture in a file. `name` stands for the file in messages.

    With `longest`, a large picture may already be reduced towards that side, which saves time and memory.
    """
    name = name or ("the picture" if isinstance(source, bytes) else str(source))
    ReadOptions(value_range=value_range)  # checks it
    with (
        reading(name, "picture"),
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as raw,
    ):
        file = raw if raw.seekable() else io.BytesIO(raw.read())
        is_tiff = _start_of(file, 4) in _TIFF_SIGNATURES
        picture = (is_tiff and _by_tifffile(file, name)) or _by_pillow(file, name, longest)
        if picture.values.dtype.kind == "f" and not np.isfinite(picture.values).all():
            raise LrdError("has NaN or infinite pixels")
    profile = profiles.usable(picture.profile, picture.colour_count)
    is_finished = profile and picture.values.dtype.kind in "uf"  # a profile spans the type's whole range
    own_range = picture.stated_range or ((0, picture.full_scale) if is_finished else None)
    return replace(picture, stated_range=value_range or own_range, profile=profile)


def reduction(size: Sequence[int], longest: int | None) -> int:
    """The whole factor that brings a picture's longer side nearest to `longest`, from above."""
    return max(1, max(size) // longest) if longest else 1


def _start_of(file: IO[bytes], length: int = -1) -> bytes:
    file.seek(0)
    content = file.read(length)
    file.seek(0)
    return content


def _check_size(name: str, pixels: int, pages: int) -> None:
    if pixels > MAX_PIXELS:
        raise LrdError(f"has more than the {MAX_PIXELS:,} pixels that a picture may have")
    if pages > 1:
        warn(f"{name}: holds {pages:,} pages or frames, of which the first was read")


def _by_tifffile(file: IO[bytes], name: str) -> StoredPicture | None:
    """None for palettes, single bits and other colour spaces, which Pillow converts."""
    import tifffile

    with tifffile.TiffFile(file, name="picture") as tiff:
        page = tiff.pages.first
        is_boolean = page.bitspersample == 1 and page.software == "tifffile.py"
        if page.photometric not in _TIFF_COLOURS or (page.bitspersample < 8 and not is_boolean):
            return None
        _check_size(name, max(page.imagewidth * page.imagelength, page.size // 4), len(tiff.pages))
        planes = page.asarray(squeeze=False)[:, 0]
        values = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        # tifffile marks an array of booleans as WhiteIsZero, although true is meant to be white.
        picture = (
            StoredPicture(values * np.uint8(255), 1) if is_boolean else _tiff_samples(page, values, name)
        )
        tag = page.tags.valueof
        across, down = (tag(axis, (0, 1)) for axis in (Tag.XResolution, Tag.YResolution))
        picture = replace(
            picture,
            profile=tag(Tag.InterColorProfile),
            dpi=_dpi(across, down, tag(Tag.ResolutionUnit, 2)),
            is_lossy=page.compression == tifffile.COMPRESSION.JPEG,
        )
        return _upright(picture, tag(Tag.Orientation))


def _tiff_samples(page: Any, values: np.ndarray, name: str) -> StoredPicture:
    """A page's (H, W, C) values with black at zero, and with colours that are not multiplied by alpha."""
    count, channels = _TIFF_COLOURS[page.photometric], values.shape[2]
    if channels < count or values.dtype.kind not in "uif":
        raise LrdError(f"has {channels} channels of {values.dtype}, which make no picture")
    extra = page.extrasamples[0] if page.extrasamples else _STRAIGHT_ALPHA  # as OpenCV leaves it unsaid
    values = values[..., : count + (extra in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA))]
    if channels > values.shape[2]:
        warn(f"{name}: has {channels} channels, of which the first {count} were read")

    white, colours = 1 if values.dtype.kind == "f" else 2**page.bitspersample - 1, values[..., :count]
    if extra == _PREMULTIPLIED_ALPHA:
        straight = colours * (white / values[..., count:].astype(np.float32).clip(1e-9))
        colours[:] = straight if values.dtype.kind == "f" else straight.round().clip(0, white)
    if is_inverted := page.photometric == _WHITE_IS_ZERO:
        colours[:] = white - colours
    may_be_raw = page.bitspersample in (16, 32, 64) and not is_inverted and count != 4
    return StoredPicture(values, count, None if may_be_raw or values.dtype.kind != "u" else (0, white))


def _opened(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=list(_SUFFIXES_OF))
    except Image.DecompressionBombError:
        raise LrdError(f"has far more than the {MAX_PIXELS:,} pixels that a picture may have") from None
    except UnidentifiedImageError:
        if _start_of(file, 2) != b"\xff\xd8" or _EXIF_MARK not in (content := _start_of(file)):
            raise LrdError(f"not a picture in any of the formats {', '.join(_SUFFIXES_OF)}") from None
    # Pillow refuses a JPEG whose EXIF resolution is text, so it gets that block only after opening.
    image = _opened(io.BytesIO(content.replace(_EXIF_MARK, bytes(len(_EXIF_MARK)))))
    image.info["exif"] = content[content.index(_EXIF_MARK) :]
    return image


def _by_pillow(file: IO[bytes], name: str, longest: int | None) -> StoredPicture:
    with _opened(file) as image:
        # A photograph's further frames are only its previews and depth maps.
        pages = getattr(image, "n_frames", 1) if image.format in ("TIFF", "GIF", "WEBP", "PNG") else 1
        _check_size(name, image.width * image.height, pages)
        picture = _deep_samples(image, file) or _byte_samples(image, reduction(image.size, longest))
        exif = image.getexif()
        own_dpi = _dpi(exif.get(Tag.XResolution), exif.get(Tag.YResolution), exif.get(Tag.ResolutionUnit, 2))
        picture = replace(
            picture,
            profile=profiles.of(image),
            dpi=_dpi(*image.info.get("dpi", (0, 0))) or own_dpi,
            is_lossy=_is_lossy(image, file),
            whole_size=image.size[::-1],
        )
        return _upright(picture, exif.get(Tag.Orientation))


def _is_lossy(image: Image.Image, file: IO[bytes]) -> bool:
    if image.format == "WEBP":
        return b"VP8 " in _start_of(file)  # the chunk of lossy data
    return image.format in ("JPEG", "MPO", "HEIF", "AVIF") or "jpeg" in str(image.info.get("compression"))


def _byte_samples(image: Image.Image, factor: int) -> StoredPicture:
    space = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    mode = space + "A" * image.has_transparency_data
    converted = image if image.mode == mode else image.convert(mode)
    values = np.atleast_3d(np.asarray(converted.reduce(factor) if factor > 1 else converted))
    indices = np.asarray(image.getchannel(0)) if image.mode in ("P", "PA") else None
    return StoredPicture(values, len(space), indices=indices)


def _deep_samples(image: Any, file: IO[bytes]) -> StoredPicture | None:
    """Those of a PNG, HEIC or PPM file that has more than 8 bits of each."""
    white = None
    if image.format == "PNG" and _start_of(file, 25)[24] == 16:
        values = imagecodecs.png_decode(_start_of(file))
    elif image.format == "HEIF" and image.info["bit_depth"] > 8:
        values, white = np.array(pillow_heif.open_heif(_start_of(file), convert_hdr_to_8bit=False)), 65535
    elif image.format == "PPM" and image.mode == "F":
        values = np.asarray(image)
    elif image.format == "PPM" and (maxval := _maxval(image)) > 255:
        shape = image.height, image.width, len(image.getbands())
        body = _start_of(file)[image.tile[0].offset :]
        is_text = image.tile[0].codec_name == "ppm_plain"
        flat = np.array(body.split(), np.uint16) if is_text else np.frombuffer(body, ">u2", math.prod(shape))
        values, white = flat.astype(np.uint16).reshape(shape), maxval if maxval < 65535 else None
    else:
        return None
    values = np.atleast_3d(values)
    return StoredPicture(values, 3 if values.shape[2] >= 3 else 1, (0, white) if white else None)


def _maxval(image: Any) -> int:
    """A PPM file's stated white, which Pillow keeps only among its decoder's arguments."""
    arguments = image.tile[0].args
    return arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255


def _dpi(across: Any, down: Any, unit: Any = 2) -> tuple[float, float] | None:
    """None unless it is a true resolution. Writers that know none put 0, 1 or even text."""
    with suppress(TypeError, ValueError, KeyError, ArithmeticError):
        ratios = (each[0] / each[1] if isinstance(each, tuple) else float(each) for each in (across, down))
        x, y = (round(ratio * _UNITS_PER_INCH[unit], 2) for ratio in ratios)
        if 1 < x < 1e7 and 1 < y < 1e7:
            return x, y
    return None


def _upright(picture: StoredPicture, orientation: Any) -> StoredPicture:
    """`orientation` is as EXIF numbers them."""
    is_turned = orientation in (5, 6, 7, 8)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())

    def turned(array: np.ndarray) -> np.ndarray:
        return np.flip(array.swapaxes(0, 1) if is_turned else array, flips)

    return replace(
        picture,
        values=turned(picture.values),
        indices=None if picture.indices is None else turned(picture.indices),
        whole_size=picture.whole_size[::-1] if is_turned else picture.whole_size,
        dpi=picture.dpi[::-1] if is_turned and picture.dpi else picture.dpi,
    )
