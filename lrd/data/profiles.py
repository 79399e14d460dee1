"""Colour profiles. Models see sRGB, and what they predict goes back into the picture's own colours."""

from contextlib import suppress
from functools import lru_cache

import imagecodecs
import numpy as np
import torch
from PIL import Image
from PIL.ExifTags import IFD
from torch import Tensor

_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
_EXACT = 0x100  # LittleCMS's flag against a lookup table, which is 20 levels out near the gamut's edge
_WIDE_PRIMARIES, _HDR_TRANSFERS = (9, 11, 12), (16, 18)  # as ITU-T H.273 numbers them


def srgb() -> bytes:
    return imagecodecs.cms_profile("srgb")


def of(image: Image.Image) -> bytes | None:
    """The ICC profile that a file holds, or one for the colour space that it only names."""
    if profile := image.info.get("icc_profile"):
        return profile
    with suppress(LookupError, ValueError, TypeError, OverflowError):  # absent, or damaged
        if image.getexif().get_ifd(IFD.Interop)[1] == "R03":  # as cameras mark Adobe RGB
            return imagecodecs.cms_profile("adobergb")
    named = image.info.get("nclx_profile") or {}
    is_wide = named.get("color_primaries") in _WIDE_PRIMARIES
    return (
        _with_primaries(named)
        if is_wide and named["transfer_characteristics"] not in _HDR_TRANSFERS
        else None
    )


def _with_primaries(named: dict[str, float]) -> bytes:
    """The profile of a HEIC file's primaries, with sRGB's tone curve."""
    red, green, blue, white = (
        (named[f"color_primary_{name}_x"], named[f"color_primary_{name}_y"], 1)
        for name in ("red", "green", "blue", "white")
    )
    coded = np.linspace(0, 1, 1024, dtype=np.float32)
    linear = np.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=white, primaries=red + green + blue, transferfunction=linear
    )


def usable(profile: object, colour_count: int) -> bytes | None:
    """None for a profile that is damaged or of another colour space, which viewers ignore too."""
    return (
        profile if isinstance(profile, bytes) and _levels_moved(profile, colour_count) is not None else None
    )


@lru_cache(8)
def _levels_moved(profile: bytes, colour_count: int) -> float | None:
    """The most that a few colours change on the way to sRGB, of 255; None if they cannot get there."""
    probe = torch.rand(colour_count, 16, 16, generator=torch.Generator().manual_seed(0))
    try:
        return 255 * float((_transformed(probe, profile, srgb(), 3, is_deep=True) - probe[:3]).abs().max())
    except (RuntimeError, ValueError):
        return None


def is_invertible(profile: bytes | None, colour_count: int) -> bool:
    """Some scanners' profiles say only what stored values look like, and not how to store a colour."""
    try:
        from_srgb(torch.zeros(3, 1, 1), profile, colour_count, is_deep=True)
    except RuntimeError:
        return False
    return True


def _converts(profile: bytes, colour_count: int) -> bool:
    """Most profiles are sRGB under another name."""
    return (_levels_moved(profile, colour_count) or 0) > 1


def _transformed(pixels: Tensor, source: bytes, target: bytes, colour_count: int, is_deep: bool) -> Tensor:
    white, dtype = (65535, np.uint16) if is_deep else (255, np.uint8)
    stored = pixels.clamp(0, 1).mul_(white).round_().permute(1, 2, 0).numpy().astype(dtype, order="C")
    result = imagecodecs.cms_transform(
        stored[..., 0] if len(pixels) == 1 else stored,
        source,
        target,
        colorspace=_SPACES[len(pixels)],
        outcolorspace=_SPACES[colour_count],
        planar=False,
        flags=_EXACT * is_deep,
    )
    return torch.from_numpy(np.atleast_3d(result).astype(np.float32)).permute(2, 0, 1).div_(white)


def to_srgb(pixels: Tensor, profile: bytes | None, is_deep: bool) -> Tensor:
    """(C, H, W) grey, RGB or CMYK in 0..1, as sRGB. Grey stays one channel."""
    if profile and _converts(profile, len(pixels)):
        shown = _transformed(pixels, profile, srgb(), 3, is_deep)
        return shown[1:2] if len(pixels) == 1 else shown
    return (1 - pixels[:3]) * (1 - pixels[3:]) if len(pixels) == 4 else pixels


def from_srgb(pixels: Tensor, profile: bytes | None, colour_count: int, is_deep: bool) -> Tensor:
    """The inverse of `to_srgb`."""
    if profile and _converts(profile, colour_count):
        return _transformed(pixels.expand(3, -1, -1), srgb(), profile, colour_count, is_deep)
    return torch.cat([1 - pixels, torch.zeros_like(pixels[:1])]) if colour_count == 4 else pixels
