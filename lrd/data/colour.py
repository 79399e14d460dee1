"""Colour and its brightness."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lrd.distributions import checks

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow's convert("L")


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
