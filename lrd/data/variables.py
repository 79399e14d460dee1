"""Which axes of an unnamed output hold variables, and the entries of each."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from lrd.nn.axes import Axes

_MOST_COLOURS, _MOST_VARIABLES = 4, 16
_UNLIKE = 10  # the ratio of two channels' spreads, or their means' distance in spreads, in unlike units
_ENTRIES_COMPARED = 1 << 16
_PIXELS = (-0.5, 1.5)


def channel_axes(shape: Sequence[int], known: Iterable[int] = ()) -> tuple[int, ...]:
    """The axes that may hold variables: the `known` ones, and those that are short and lie outside a map."""
    axes = {axis % len(shape) for axis in known}
    if max(shape, default=0) > _MOST_COLOURS:
        axes |= {axis for axis in (0, len(shape) - 1) if shape[axis] <= _MOST_COLOURS}
        if Axes.of(tuple(shape)).channel_axis == 0:
            axes |= {axis for axis in range(len(shape) - 2) if shape[axis] <= _MOST_VARIABLES}
    return tuple(sorted(axes))


def entries_by(shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    """(groups, ...): the positions of the entries that share their index along `axes`."""
    positions = torch.arange(math.prod(shape)).view(*shape).movedim(tuple(axes), tuple(range(len(axes))))
    return positions.reshape(-1, *(positions.shape[len(axes) :] or (1,)))


def unlike_axes(mean: Tensor, stddev: Tensor, candidates: Iterable[int]) -> tuple[int, ...]:
    """Those of the `candidates` along which one predicted output plainly changes its unit."""

    def are_unlike(axis: int) -> bool:
        rows = (t.movedim(axis, 0).reshape(mean.shape[axis], -1) for t in (mean, stddev))
        means, stddevs = (own[:, :: 1 + own.shape[1] // _ENTRIES_COMPARED].double() for own in rows)
        if len(means) == 3 and _PIXELS[0] < means.min() and means.max() < _PIXELS[1]:  # a colour picture
            return False
        spreads, centres = (means.var(1, correction=0) + stddevs.square().mean(1)).sqrt(), means.mean(1)
        if len(spreads := spreads[spreads > 0]) < 2:
            return False
        return bool(
            spreads.max() > _UNLIKE * spreads.min() or centres.max() - centres.min() > _UNLIKE * spreads.max()
        )

    return tuple(axis for axis in candidates if mean.shape[axis] > 1 and are_unlike(axis))


def coherent_size(weights: Tensor, axes: int) -> np.ndarray:
    """The entries in a box that errs like a sum with these weights, which lie along the last `axes` axes.

    Weights of one sign count by Kish's effective size. The more often the sign changes between neighbours,
    the smaller is the box, down to one entry.
    """
    last = tuple(range(-axes, 0))
    sizes = weights.abs().div_(weights.abs().amax(last, keepdim=True)).float()
    size = (sizes.sum(last) / torch.linalg.vector_norm(sizes, dim=last)).square()
    for axis in last if (weights < 0).any() else ():
        edge = torch.zeros_like(sizes.narrow(axis, 0, 1))
        steps = (own.diff(1, axis, edge, edge) for own in (sizes, sizes.copysign(weights.float())))
        unsigned, signed = (own.square().sum(last) for own in steps)
        size = size * unsigned / signed
    return size.nan_to_num(1).clamp_min(1).numpy(force=True)
