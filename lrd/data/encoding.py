"""A predicted picture as a file, which keeps all that was not predicted of the file that it came from."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base as Tag
from torch import Tensor

from lrd.data import profiles
from lrd.data.decoding import StoredPicture
from lrd.data.pictures import flattened, srgb_pixels, to_grey
from lrd.errors import LrdError

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP"}
_COLOUR_COUNTS = {"PNG": (1, 3), "JPEG": (1, 3, 4), "TIFF": (1, 3, 4), "WEBP": (3,)}
_LONGEST_SIDES = {"JPEG": 65500, "WEBP": 16383}
_PNG_HEADER_BYTES = 33
_JPEG_QUALITY = 95


def format_for(path: Path, size: tuple[int, ...] = (1, 1)) -> str:
    """The format that a file's name asks for, if that can hold a picture of this size."""
    if (form := _FORMATS.get(path.suffix.lower())) is None:
        raise LrdError(f"{path}: the file name must end in {' or '.join(_FORMATS)}")
    if max(size) > _LONGEST_SIDES.get(form, max(size)):
        raise LrdError(
            f"{path}: the picture is {size[1]}×{size[0]}, but a side in {form} has at most "
            f"{_LONGEST_SIDES[form]:,} pixels; write .png or .tif"
        )
    return form


def lossless_suffix(picture: StoredPicture) -> str:
    """That of the commonest format that keeps all of a picture's values."""
    return ".png" if picture.values.dtype in (np.uint8, np.uint16) and picture.colour_count < 4 else ".tif"


def encode(
    image: Tensor, path: Path, original: StoredPicture | None = None, holes: Tensor | None = None
) -> bytes:
    """The content of the file `path` for a grey or sRGB (C, H, W) `image`.

    It takes the profile, bit depth, resolution and transparency of the `original`. If only some (H, W)
    `holes` were predicted, all other pixels keep their stored values too.
    """
    form, size = format_for(path, image.shape[1:]), tuple(image.shape[1:])
    original = original or StoredPicture(np.zeros((1, 1, len(image)), np.uint8), len(image))
    if original.values.shape[:2] != size:  # the model cropped and scaled it
        blank = np.zeros((*size, original.colour_count), original.values.dtype)
        original, holes = replace(original, values=blank, stated_range=original.value_range, dpi=None), None
    picture = _with_prediction(original, image, holes, form)
    if form == "TIFF":
        return _tiff(picture)
    if form == "PNG":
        return _png(picture if lossless_suffix(picture) == ".png" else _as_type(picture, np.uint16))
    return _jpeg_or_webp(picture if picture.values.dtype == np.uint8 else _as_type(picture, np.uint8), form)


def _with_prediction(
    original: StoredPicture, image: Tensor, holes: Tensor | None, form: str
) -> StoredPicture:
    count, profile, alpha = original.colour_count, original.profile, original.alpha.copy()
    gains_colour = count == 1 and len(image) == 3 and holes is None
    keeps_space = (
        not gains_colour and count in _COLOUR_COUNTS[form] and profiles.is_invertible(profile, count)
    )
    if not keeps_space:
        count, profile = 3, profile and profiles.srgb()
    if form == "JPEG" and alpha.size:  # it has no transparency, so it gets the picture as the model saw it
        colours, alpha = _stored(image, original, count, profile), alpha[..., :0]
    elif holes is not None and keeps_space:
        colours = original.colours.copy()
        colours[holes.numpy()] = _stored(image[:, holes][:, None], original, count, profile)[0]
    else:
        colours = _stored(_unflattened(image, original, holes), original, count, profile)
    if holes is not None:
        alpha[holes.numpy()] = original.full_scale
    return StoredPicture(np.dstack([colours, alpha]), count, original.value_range, profile, original.dpi)


def _unflattened(image: Tensor, original: StoredPicture, holes: Tensor | None) -> Tensor:
    """The image without the ground that showed through the original's transparency."""
    if not original.alpha.size:
        return image
    pixels = srgb_pixels(original)
    ground = flattened(pixels) - pixels[:-1]
    return image - (ground if holes is None else ground * ~holes)


def _stored(image: Tensor, like: StoredPicture, colour_count: int, profile: bytes | None) -> np.ndarray:
    """sRGB pixels as (H, W, C) samples of a profile, in the type and the range of another picture."""
    image, dtype = image.clamp(0, 1).expand(3, -1, -1), like.values.dtype
    image = to_grey(image) if colour_count == 1 else image
    shares = profiles.from_srgb(image, profile, colour_count, dtype != np.uint8).permute(1, 2, 0).numpy()
    black, white = like.value_range
    values = black + (white - black) * shares.astype(np.result_type(dtype, np.float32), copy=False)
    if dtype.kind != "f":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _as_type(picture: StoredPicture, dtype: type[np.unsignedinteger]) -> StoredPicture:
    """The picture with black and white at the ends of a type that the format holds."""
    (black, white), top = picture.value_range, np.iinfo(dtype).max
    colours = (picture.colours.astype(np.float32) - black) / (white - black)
    shares = np.dstack([colours, picture.alpha.astype(np.float32) / picture.full_scale])
    return replace(picture, values=(shares.clip(0, 1) * top).round().astype(dtype), stated_range=(0, top))


def _tiff(picture: StoredPicture) -> bytes:
    import tifffile

    content = io.BytesIO()
    tifffile.imwrite(
        content,
        picture.values[..., 0] if picture.values.shape[2] == 1 else picture.values,
        photometric={1: "minisblack", 3: "rgb", 4: "separated"}[picture.colour_count],
        extrasamples=["unassalpha"] * picture.alpha.shape[2],
        resolution=picture.dpi,
        iccprofile=picture.profile,
        metadata=None,
    )
    return content.getvalue()


def _png(picture: StoredPicture) -> bytes:
    """Pillow cannot write 16-bit colour, and imagecodecs writes only the pixels."""
    plain, chunks = bytes(imagecodecs.png_encode(np.ascontiguousarray(picture.values), level=1)), io.BytesIO()
    if picture.profile:
        PngImagePlugin.putchunk(chunks, b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile))
    if picture.dpi:
        per_metre = (round(dots / 0.0254) for dots in picture.dpi)
        PngImagePlugin.putchunk(chunks, b"pHYs", struct.pack(">IIB", *per_metre, 1))
    return plain[:_PNG_HEADER_BYTES] + chunks.getvalue() + plain[_PNG_HEADER_BYTES:]


def _jpeg_or_webp(picture: StoredPicture, form: str) -> bytes:
    height, width, channels = picture.values.shape
    mode = "CMYK" if picture.colour_count == 4 else {1: "L", 3: "RGB", 4: "RGBA"}[channels]
    image, exif, content = (
        Image.frombytes(mode, (width, height), picture.values.tobytes()),
        Image.Exif(),
        io.BytesIO(),
    )
    if picture.dpi:
        exif.update({Tag.XResolution: picture.dpi[0], Tag.YResolution: picture.dpi[1], Tag.ResolutionUnit: 2})
    options = (
        {"quality": _JPEG_QUALITY, "subsampling": "4:4:4", "dpi": picture.dpi or (0, 0)}
        if form == "JPEG"
        else {"lossless": True, "exact": True, "quality": 25, "method": 1}  # the last two set its effort
    )
    image.save(content, form, icc_profile=picture.profile, exif=exif if picture.dpi else b"", **options)
    return content.getvalue()
