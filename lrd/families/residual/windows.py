"""Other sizes than a head's own, by windows of that size: cut for fitting, and joined for predicting."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

MOST_FACTOR_ENTRIES = 1 << 27
_FEWEST_COLUMNS, _MOST_COLUMNS = 4, 512
_LARGEST_WHOLE, _CUT_SIDES = 1 << 20, {1: 1 << 14, 2: 256, 3: 64}
_MANY_WINDOWS = 500  # more overlap by a quarter and not by half, which is several times quicker
_RIDGE = 0.1

Window = list[Tensor]
"""Along each axis of space, the positions that it reads. Beyond an edge they are mirrored."""


def columns_with_room(entries: int) -> int:
    return max(MOST_FACTOR_ENTRIES // entries, _FEWEST_COLUMNS)


def common_sides(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """Along each axis the lower quartile, so that few examples are smaller."""
    return tuple(sorted(sides)[len(sides) // 4] for sides in zip(*shapes, strict=True))


def trainable(space: Sequence[int]) -> tuple[int, ...]:
    """The same sides, or those of a part if a training step on the whole would take gigabytes."""
    is_small = math.prod(space) <= _LARGEST_WHOLE
    return tuple(side if is_small else min(side, _CUT_SIDES[len(space)]) for side in space)


def _corners(space: Sequence[int], sides: Sequence[int], overlap: float) -> list[tuple[int, ...]]:
    """Of evenly spaced windows that cover a map. One that is larger than the map has it in its middle."""

    def starts(whole: int, side: int) -> list[int]:
        if whole <= side:
            return [-((side - whole) // 2)]
        gaps = math.ceil((whole - side) / max(int(side * (1 - overlap)), 1))
        return [gap * (whole - side) // gaps for gap in range(gaps + 1)]

    return list(itertools.product(*map(starts, space, sides)))


def _window_at(corner: Sequence[int], sides: Sequence[int], maps: Tensor) -> Window:
    window = []
    for start, side, whole in zip(corner, sides, maps.shape[2:], strict=True):
        places = torch.arange(start, start + side, device=maps.device) % (2 * whole)
        window.append(places.minimum(2 * whole - 1 - places))
    return window


def _inside(corner: Sequence[int], space: Sequence[int]) -> tuple[slice, ...]:
    """The part of a window that lies within the map, behind the axes of the batch and the channels."""
    sides = (slice(max(-start, 0), whole - start) for start, whole in zip(corner, space, strict=True))
    return slice(None), slice(None), *sides


def taken(maps: Tensor, window: Window) -> Tensor:
    """(..., *space) at a window's positions."""
    index: list[Any] = [..., *torch.meshgrid(*window, indexing="ij")]
    return maps[tuple(index)]


def stretched(values: Tensor, shape: Sequence[int]) -> Tensor:
    """An array with as many axes at another shape, by its nearest entries."""
    for axis, (own, side) in enumerate(zip(values.shape, shape, strict=True)):
        if own != side:
            values = values.index_select(axis, torch.arange(side, device=values.device) * own // side)
    return values


def cut(maps: Tensor, errors: Tensor, sides: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """Windows that cover (B, M, *space) maps and their errors, which are NaN beyond the edges."""
    for corner in _corners(maps.shape[2:], sides, overlap=0):
        window, inside = _window_at(corner, sides, maps), _inside(corner, maps.shape[2:])
        known = errors.new_full((*errors.shape[:2], *sides), torch.nan)
        known[inside] = taken(errors, window)[inside]
        yield taken(maps, window), known


def _fresh(number: int, windows: int, rank: int, columns: int, generator: torch.Generator) -> Tensor:
    """(R, K): one window's own columns if all have room for theirs, and else any, with random signs."""
    if columns >= rank * windows:
        return functional.one_hot(number * rank + torch.arange(rank), columns)
    chosen = torch.randperm(max(rank, columns), generator=generator)[:rank] % columns
    return functional.one_hot(chosen, columns) * (2 * torch.randint(2, (rank, 1), generator=generator) - 1)


def _continuation(own: Tensor, laid: Tensor, precision: Tensor, fresh: Tensor) -> Tensor:
    """(B, R, K): a window's R weights in terms of the whole map's K, so that it agrees with what is `laid`.

    They are regressed on the (B, n, K) rows of its neighbours where they overlap, and the rest of their unit
    variance comes from the (R, K) `fresh` ones. An error that a whole window shares is thus handed on.
    """
    weighted = own.mT * precision[:, None]
    information, axes = torch.linalg.eigh((weighted @ own).double())
    # Two windows' columns never span quite the same, and the weak ones would magnify the difference.
    ridge = 1 + _RIDGE * information.median(-1, keepdim=True).values
    shared = axes.mT @ (weighted @ laid).double() / (information + ridge)[..., None]
    length = shared.norm(dim=-1, keepdim=True)
    rest = (1 - length.square()).clamp_min(0).sqrt()
    return (axes @ (shared / length.clamp_min(1) + rest * (axes.mT @ fresh.double()))).to(own)


def joined(
    covariance: Callable[[Tensor, Window], tuple[Tensor, Tensor]],
    maps: Tensor,
    grid: Sequence[int],
    rank: int,
) -> tuple[Tensor, Tensor]:
    """One (B, S, K) factor and (B, S) diagonal for maps of any size, from overlapping windows of (C, *sides).

    `covariance` is given a window's maps, and where its pixels would lie if the whole had the window's size.
    Where windows share columns, every entry keeps its variance, and a region keeps its own on average.
    """
    (channels, *sides), space, generator = grid, maps.shape[2:], torch.Generator().manual_seed(0)
    overlap = 0.5 if len(_corners(space, sides, 0.5)) <= _MANY_WINDOWS else 0.25
    corners = _corners(space, sides, overlap)
    columns = min(rank * len(corners), max(rank, _MOST_COLUMNS), columns_with_room(channels * space.numel()))
    diag = torch.zeros(len(maps), channels, *space, device=maps.device)
    factor = diag.new_zeros(*diag.shape, columns)
    for number, corner in enumerate(corners):
        window, inside = _window_at(corner, sides, maps), _inside(corner, space)
        places = [own * side // whole for own, side, whole in zip(window, sides, space, strict=True)]
        own_factor, own_diag = covariance(taken(maps, window), places)
        own_factor = own_factor.unflatten(1, tuple(grid))[inside]
        own_diag = own_diag.unflatten(1, tuple(grid))[inside]
        box = (*inside[:2], *(slice(max(at, 0), at + side) for at, side in zip(corner, sides, strict=True)))
        if rank:
            rows, is_laid = own_factor.flatten(1, -2), diag[box] > 0
            fresh = _fresh(number, len(corners), rank, columns, generator).to(rows)
            laid, precision = factor[box].flatten(1, -2), (is_laid / own_diag).flatten(1)
            mixed = _continuation(rows, laid, precision, fresh).mT @ rows.mT
            mixed *= (rows.square().sum(-1) / mixed.square().sum(1).clamp_min(1e-30)).sqrt()[:, None]
            own_factor = mixed.mT.unflatten(1, own_diag.shape[1:])
        # It leaves its rim to its earlier neighbours, since a head expects a picture's edge there.
        rims = (int(side * overlap / 2) * (at > 0) for at, side in zip(corner, sides, strict=True))
        owned = (*inside[:2], *(slice(rim, None) for rim in rims))
        factor[box][owned], diag[box][owned] = own_factor[owned], own_diag[owned]
    return factor.flatten(1, -2), diag.flatten(1)
