"""Seeing a series, an image or a volume as channels over one to three axes of space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from lrd.errors import LrdError

ChannelAxis = Literal["auto", 0, -1] | None
_MOST_COLOURS, _MOST_CHANNELS, _MOST_SPACE_AXES = 4, 16, 3


@dataclass(frozen=True)
class Axes:
    """One output's `shape` as its owner has it, and which axis, if any, holds its channels."""

    shape: tuple[int, ...]
    channel_axis: Literal[0, -1] | None

    def __post_init__(self) -> None:
        if self.channel_axis not in (0, -1, None):
            raise LrdError(f'channel_axis is "auto", 0, -1 or None, not {self.channel_axis!r}')

    @classmethod
    def of(cls, shape: tuple[int, ...], channel_axis: ChannelAxis = "auto") -> "Axes":
        """The guess decides which entries share a convolution's weights, and never their order."""
        if channel_axis != "auto":
            return cls(shape, channel_axis if shape else None)
        if len(shape) >= 2 and shape[-1] <= _MOST_COLOURS and shape[-1] < shape[0]:
            return cls(shape, -1)
        few = _MOST_CHANNELS if len(shape) == 3 else _MOST_COLOURS
        return cls(shape, 0 if len(shape) > 3 or (len(shape) >= 2 and shape[0] <= few) else None)

    @property
    def grid(self) -> tuple[int, ...]:
        """(channels, *space). Axes beyond three of space join the channels."""
        sides = list(self.shape)
        channels = 1 if self.channel_axis is None else sides.pop(self.channel_axis)
        return channels * math.prod(sides[:-_MOST_SPACE_AXES]), *(sides[-_MOST_SPACE_AXES:] or [1])

    def with_space(self, space: Sequence[int]) -> "Axes":
        """The same channels over other sides."""
        if tuple(space) == self.grid[1:]:
            return self
        end = len(self.shape) - (self.channel_axis == -1)
        return Axes((*self.shape[: end - len(space)], *space, *self.shape[end:]), self.channel_axis)

    @property
    def drawn(self) -> tuple[int, int, int]:
        """As a (C, H, W) picture: a series is one row, and a volume's slices are channels."""
        channels, *space = self.grid
        *slices, height, width = space if len(space) > 1 else (1, *space)
        return channels * math.prod(slices), height, width

    def to_grid(self, values: Tensor) -> Tensor:
        """(B, *shape) or (B, S) as (B, *grid)."""
        values = values.reshape(len(values), *self.shape)
        return (values.movedim(-1, 1) if self.channel_axis == -1 else values).reshape(len(values), *self.grid)

    def to_entries(self, values: Tensor) -> Tensor:
        """(B, S, ...) in the grid's order, to the row-major order of `shape`."""
        if self.channel_axis != -1:
            return values
        return values.unflatten(1, (self.shape[-1], -1)).transpose(1, 2).flatten(1, 2)
