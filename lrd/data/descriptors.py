"""Short descriptions of inputs that need no network, with a row for each input of a batch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lrd.nn.resizing import resize

_OCTAVES = 5
_POWERS = (0.25, 1, 4)  # the lowest tells flat areas from grain, and the highest finds sharp edges
_CELLS, _DIRECTIONS, _LONGEST_SIDE = 8, 8, 64
_FAINT_GRADIENT = 0.015


def texture(x: Tensor, floor: Tensor | float = 0.5 / 255) -> Tensor:
    """How rough the inputs are along each axis, octave by octave: log power means of second differences.

    Roughness below `floor` does not count. The default suits pictures.
    """
    means: list[Tensor] = []
    for axis in range(1, x.ndim):
        rows = x.movedim(axis, -1).reshape(len(x), -1, x.shape[axis])
        for octave in range(_OCTAVES):
            if octave and rows.shape[-1] < 6:  # too short to halve, so the last octave stands for the rest
                means += means[-len(_POWERS) :]
                continue
            rows = functional.avg_pool1d(rows, 2) if octave else rows
            sizes = rows.diff(min(2, rows.shape[-1] - 1)).abs()
            means += [sizes.pow(power).mean((1, 2)) ** (1 / power) for power in _POWERS]
    return (torch.stack(means) + floor).log().T.float()


def edges(pictures: Tensor) -> Tensor:
    """Histograms of oriented gradients (Dalal and Triggs, 2005), for 8×8 cells of (B, C, H, W) pictures."""
    grey = resize(pictures.mean(1, keepdim=True), [min(side, _LONGEST_SIDE) for side in pictures.shape[2:]])
    down, across = torch.gradient(grey, dim=(2, 3))
    angles = torch.arange(_DIRECTIONS).to(grey)[:, None, None] * 2 * math.pi / _DIRECTIONS
    along = (across * angles.cos() + down * angles.sin()).clamp_min(0)
    votes = along**3 / (across**2 + down**2 + 1e-8)  # the gradient's length, times a cubed cosine
    cells = resize(votes, (_CELLS, _CELLS))
    return (cells / (cells.square().sum(1, keepdim=True).sqrt() + _FAINT_GRADIENT)).flatten(1)
