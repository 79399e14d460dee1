"""Running a user's network a tile at a time, on an input whose activations would not fit in memory."""

import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction

from torch import Tensor

from lrd.errors import LrdError

LARGEST_WHOLE = 1 << 21
# For each number of axes: the side that a tile keeps, and the margin that the network sees around it. Both
# are multiples of the usual strides, so that a tile is pooled as the whole would be.
_SIDES = {1: (1 << 20, 1 << 12), 2: (768, 128), 3: (96, 16)}


def in_tiles(
    run: Callable[[Tensor], Tensor], x: Tensor, axes: Sequence[int], scales: Sequence[Fraction]
) -> Tensor:
    """The (B, C, *space) maps that `run` gives. Along these `axes` of x, they are `scales` times as long."""
    (side, margin), space = _SIDES[len(axes)], [x.shape[axis] for axis in axes]

    def scaled(lengths: Sequence[int]) -> list[int]:
        exact = [length * scale for length, scale in zip(lengths, scales, strict=True)]
        if any(length.denominator != 1 for length in exact):
            raise LrdError("the tiles' outputs would not meet at whole pixels")
        return [int(length) for length in exact]

    whole = None
    for corner in itertools.product(*(range(0, length, side) for length in space)):
        tile, starts = x, [max(at - margin, 0) for at in corner]
        for axis, start, at in zip(axes, starts, corner, strict=True):
            tile = tile.narrow(axis, start, min(at + side + margin, x.shape[axis]) - start)
        maps = run(tile)
        if list(maps.shape[2:]) != scaled([tile.shape[axis] for axis in axes]):
            raise LrdError("the network's output is not in proportion to its input")
        whole = maps.new_empty(*maps.shape[:2], *scaled(space)) if whole is None else whole
        # Its far margins are written too, and the next tiles replace them.
        place = whole
        for axis, (at, start) in enumerate(zip(scaled(corner), scaled(starts), strict=True), 2):
            maps = maps.narrow(axis, at - start, maps.shape[axis] - (at - start))
            place = place.narrow(axis, at, maps.shape[axis])
        place.copy_(maps)
    assert whole is not None
    return whole
