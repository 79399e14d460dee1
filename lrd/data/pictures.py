"""Pictures as people save them, as (C, H, W) tensors in 0..1, fitted to a size and to grey or RGB."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from lrd.data import profiles
from lrd.data.decoding import SUFFIXES, StoredPicture, decode, reduction
from lrd.data.options import ValueRange, to_unit_range, widest
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.nn.resizing import resize

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow's convert("L")
_STAINS = (0.02, 0.003)  # the most that an old print departs from its toning: along one hue, and across it


def picture_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(SUFFIXES)]


def read_picture(
    source: Path | str | bytes,
    name: str | None = None,
    longest: int | None = None,
    *,
    value_range: ValueRange | None = None,
) -> Tensor:
    """A grey (1, H, W) or RGB (3, H, W) picture in sRGB and 0..1, upright, with transparency flattened.

    `source` is a path or a file's content, of up to 64 million pixels, and `name` stands for it in messages.
    With `longest`, a large picture is reduced towards that side first, which saves most of the memory.
    `value_range` gives the stored values of black and white, such as (0, 4095) for a 12-bit camera.
    """
    return as_seen(decode(source, name, value_range, longest), longest)


def as_seen(picture: StoredPicture, longest: int | None = None) -> Tensor:
    """What `read_picture` gives for a picture that is already decoded."""
    return flattened(srgb_pixels(picture, reduction(picture.values.shape[:2], longest)))


def in_one_range(pictures: Sequence[StoredPicture]) -> list[StoredPicture]:
    """Frames of one camera, where a darker one must not be brightened more than the others."""
    ranges = [picture.value_range for picture in pictures if not picture.stated_range]
    return [replace(picture, stated_range=picture.stated_range or widest(ranges)) for picture in pictures]


def srgb_pixels(picture: StoredPicture, factor: int = 1) -> Tensor:
    """(C, H, W) in 0..1 with any alpha last, and with each side divided by `factor`."""
    planes, count = np.moveaxis(picture.values, -1, 0), picture.colour_count
    if factor > 1:
        planes = np.stack([np.asarray(Image.fromarray(p.astype(np.float32)).reduce(factor)) for p in planes])
    colours = to_unit_range(planes[:count], picture.value_range, clip=True)
    colours = profiles.to_srgb(colours, picture.profile, picture.values.dtype != np.uint8)
    if len(planes) == count:
        return colours
    return torch.cat([colours, to_unit_range(planes[count:], (0, picture.full_scale), clip=True)])


def flattened(pixels: Tensor) -> Tensor:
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


def has_colour(picture: Tensor) -> bool:
    """False for a grey picture, and for a sepia or other toned print, whose tint follows from its grey."""
    sample = functional.interpolate(picture.expand(3, -1, -1)[None], (128, 128))[0].double()
    colours, curves = sample.flatten(1).T, torch.linalg.vander(to_grey(sample).flatten(), N=8)
    toning = curves @ torch.linalg.lstsq(curves, colours, driver="gelsd").solution
    departure = resize((colours - toning).T.reshape_as(sample), (16, 16))  # which averages away the grain
    along, across = (torch.linalg.svdvals(departure.flatten(1))[:2] / 16).tolist()
    return along > _STAINS[0] or across > _STAINS[1]


def with_brightness(colour: Tensor | Sequence[float], grey: Tensor | float) -> Tensor:
    """An RGB colour in 0..1 with the hue of `colour`, whose grey is `grey`.

    A colorization model has seen each pixel's grey, so a hint that contradicts it would be far outside the
    distribution. Where the hue cannot be that light or dark, it is made paler.
    """
    colour, level = checks.as_real("colour", colour).float(), float(grey)
    tint = colour - to_grey(colour.view(3, 1, 1)).flatten()
    room = torch.where(tint > 0, 1 - level, level) / tint.abs().clamp_min(1e-9)
    return level + tint * room.min().clamp(0, 1)
