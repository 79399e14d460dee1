"""Masks of hidden pixels: (H, W), and true where a picture is unknown."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lrd.data.crops import resize
from lrd.data.pictures import read_picture
from lrd.distributions import checks
from lrd.errors import LrdError

_SHARE_THAT_HIDES = 0.1


def read_mask(source: Path | str | bytes, name: str | None = None) -> Tensor:
    """A picture of a mask, white where pixels are hidden and black elsewhere."""
    return read_picture(source, name).mean(0) > 0.5


def checked_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A caller's mask as booleans. It may be of 0 and 1, or of 0 and 255."""
    values = checks.as_real("mask", mask).detach().cpu()
    values = values[0] if values.shape == (1, *size) else values
    if values.shape != size:
        raise LrdError(f"the mask has shape {tuple(values.shape)}; wanted the picture's (H, W) = {size}")
    hidden = values != 0
    if not hidden.any():
        raise LrdError("the mask hides no pixel, so there is nothing to fill in")
    if not any(bool((values[hidden] == one).all()) for one in (1, 255)):
        raise LrdError(
            "the mask has values between hidden and visible; wanted booleans, as from `mask > 0.5`"
        )
    if hidden.all():
        raise LrdError("the mask hides every pixel; it should be true only where the picture is unknown")
    return hidden


def stretched_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A mask at another size, with something hidden and something visible.

    A pixel that is only partly hidden counts as hidden, so that a thin scratch does not vanish. But speckle
    would then hide everything, so the mask may not grow past half the picture.
    """
    if mask.shape == size:
        return mask
    shares = resize(mask[None].float(), size).flatten()
    room = min(round(max(0.5, float(shares.mean())) * len(shares)), len(shares) - 1)
    count = max(1, min(int((shares > _SHARE_THAT_HIDES).sum()), room))
    most_hidden = shares.argsort(descending=True, stable=True)[:count]
    return torch.zeros_like(shares, dtype=torch.bool).index_fill(0, most_hidden, True).view(size)


def runs_of(mask: Tensor) -> tuple[int, ...]:
    """The row-major positions at which a mask turns on and off: a compact form that JSON can hold."""
    return tuple(np.flatnonzero(np.diff(mask.flatten().numpy(), prepend=False, append=False)).tolist())


def mask_from_runs(runs: Sequence[int], size: tuple[int, int]) -> Tensor:
    lengths = np.diff([0, *runs, size[0] * size[1]])
    if len(runs) % 2 or lengths.dtype.kind != "i" or (lengths < 0).any():
        raise LrdError(f"the mask's runs are not pairs of rising positions within {size[0]}×{size[1]} pixels")
    return torch.from_numpy(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)).view(size)
