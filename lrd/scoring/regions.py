"""Random boxes of several sizes in an output of any shape, whose means are scored and calibrated."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from lrd.data.variables import channel_axes
from lrd.distributions import blocks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.tasks import Task

SIDE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_MOST_TRIES = 1000


def box_shapes(shape: Sequence[int], known_channels: Iterable[int] = ()) -> list[tuple[int, ...]]:
    """The distinct boxes of more than one entry whose sides are `SIDE_SHARES` of the output's.

    Channels may differ in their units, so a box takes one of them.
    """
    channels = channel_axes(shape, known_channels)
    boxes = (
        tuple(1 if axis in channels else math.ceil(share * side) for axis, side in enumerate(shape))
        for share in SIDE_SHARES
    )
    return [box for box in dict.fromkeys(boxes) if math.prod(box) > 1]


def random_regions(known: Tensor, box: Sequence[int], count: int, rng: np.random.Generator) -> Tensor:
    """(K, S) masks of the `known` entries of up to `count` distinct boxes that have any."""
    places = np.subtract(known.shape, box) + 1
    masks = np.zeros((min(count, int(places.prod())), *known.shape), bool)
    corners = np.unravel_index(rng.choice(places.prod(), len(masks), replace=False), places)
    for mask, *corner in zip(masks, *corners, strict=True):
        mask[tuple(slice(start, start + side) for start, side in zip(corner, box, strict=True))] = True
    masks = (masks & known.numpy()).reshape(len(masks), -1)
    return torch.from_numpy(masks[masks.any(1)])


def region_sizes(regions: Tensor) -> np.ndarray:
    """(K,): how many entries each mask has."""
    return np.array([np.count_nonzero(mask) for mask in regions.numpy()])


def region_sums(regions: Tensor, values: Tensor) -> Tensor:
    """(K,) float64 sums of (S,) values. The masks are never held as floats, which take eight times more."""
    return blocks.transpose_times(values[:, None], regions)[:, 0]


def region_variances(regions: Tensor, gaussian: LowRankGaussian) -> tuple[Tensor, Tensor]:
    """The variances of the regions' sums that come from the factor, and from the diagonal."""
    from_factor = blocks.transpose_times(gaussian.cov_factor, regions).square().sum(-1)
    return from_factor, region_sums(regions, gaussian.cov_diag)


def mixed_boxes(task: Task, count: int, rng: np.random.Generator) -> Tensor:
    """(K, S) masks, each of one channel in a box whose sides are 1/8 to 1/2 of the predicted area's."""
    first_row, last_row, first_column, last_column = task.box
    sides, masks = (last_row - first_row, last_column - first_column), []
    for _ in range(_MOST_TRIES):  # a box can miss all the holes of a mask
        height, width = (int(rng.integers(math.ceil(side / 8), math.ceil(side / 2) + 1)) for side in sides)
        top = first_row + rng.integers(sides[0] - height + 1)
        left = first_column + rng.integers(sides[1] - width + 1)
        channel = rng.integers(task.output_channels)
        if task.mask[top : top + height, left : left + width].any():
            image = torch.zeros(task.output_shape)
            image[channel, top : top + height, left : left + width] = 1
            masks.append(task.select(image))
        if len(masks) == count:
            break
    return (torch.stack(masks) if masks else torch.ones(1, task.size)) > 0
