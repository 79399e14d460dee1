"""Summaries of a fixed size, whatever the picture's, from which its novelty is judged."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_MOST_VALUES = 28 * 28


def thumbnails(batch: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, D): each member averaged down to at most 784 values. `shape` is that of those it was trained on."""
    if len(shape) == 3 and batch.ndim == 4 and shape[0] <= _MOST_VALUES:
        side = math.isqrt(_MOST_VALUES // shape[0])
        return functional.adaptive_avg_pool2d(batch, (min(shape[1], side), min(shape[2], side))).flatten(1)
    rows = batch.reshape(len(batch), -1)
    return functional.adaptive_avg_pool1d(rows, min(rows.shape[1], _MOST_VALUES))


def channel_statistics(levels: Sequence[Tensor]) -> Tensor:
    """(B, D): each channel's mean and standard deviation over (B, C, h, w) feature maps."""
    parts = [part for maps in levels for part in torch.std_mean(maps.flatten(2), -1, correction=0)]
    return thumbnails(torch.cat(parts, 1), ())
