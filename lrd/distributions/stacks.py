"""Float64 passes over a batch of tall factors, without gradients, through one small buffer.

On a CPU the buffer stays in the cache. Its rows form a stack of short pieces, because a product AᵀA has too
few entries to share among many processors: each takes a piece instead. No thread setting is changed.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

_ENTRIES_FOR_EACH_THREAD = 1 << 18
_MAX_THREADS = 16
_ACCELERATOR_ENTRIES = 1 << 25
_ACCELERATOR_PIECES = 512
_MIN_PIECE_ROWS = 192
_CACHE_LINE_ENTRIES = 8
_NARROW_PANEL, _WIDE_PANEL = 32, 64


def _divide_up(total: int, part: int) -> int:
    return -(-total // part)


def _whole_cache_lines(entries: int) -> int:
    return _divide_up(entries, _CACHE_LINE_ENTRIES) * _CACHE_LINE_ENTRIES


class Block(NamedTuple):
    """Some rows of some members of the batch."""

    members: slice
    run: slice
    source: Tensor
    """(members, rows, R): the factors' own."""
    rows: Tensor
    """(members, rows, R + spare columns): room for them in float64."""
    pieces: Tensor
    """The same memory as (members · pieces, rows of a piece, columns), padded with rows of zeros."""

    def load(self, scale: Tensor | None = None) -> Tensor:
        """Copies the factors' rows in, each times its (members, rows) `scale`, and gives that copy."""
        copy = self.rows[..., : self.source.shape[-1]]
        if scale is None:
            return copy.copy_(self.source)
        if copy.device.type == "cpu":  # where a product of two types would go through a temporary
            return copy.copy_(self.source).mul_(scale.unsqueeze(-1))
        return torch.mul(self.source, scale.unsqueeze(-1), out=copy)


class Blocks:
    """Takes (N, S, R) factors block by block through a buffer that has `spare` more columns."""

    def __init__(self, factor: Tensor, spare: int = 0) -> None:
        self.factor, self.columns = factor, factor.shape[-1] + spare
        count, size, rank = factor.shape
        on_cpu = factor.device.type == "cpu"
        threads = min(torch.get_num_threads(), _MAX_THREADS)
        entries = threads * _ENTRIES_FOR_EACH_THREAD if on_cpu else _ACCELERATOR_ENTRIES
        most_rows = max(entries // max(self.columns, 1), threads * _MIN_PIECE_ROWS)
        self.members = max(1, min(most_rows // size, count))
        self.rows = _divide_up(size, _divide_up(size, most_rows))
        if on_cpu:
            wanted = threads // math.gcd(threads, self.members)
        else:
            wanted = _divide_up(_ACCELERATOR_PIECES, self.members)
        self.pieces = max(1, min(wanted, _divide_up(self.rows, _MIN_PIECE_ROWS)))
        # A CPU is slow along short rows, so there a thin factor is worth transposing.
        self.by_columns = factor.stride(-2) == 1 or (on_cpu and rank < _NARROW_PANEL)

    def _buffer(self, height: int) -> Tensor:
        """Products slow down on lines that straddle the cache's, or that lie a power of two apart."""
        if self.by_columns:
            length = self.members * height
            lines = self.factor.new_empty(self.columns, length + _CACHE_LINE_ENTRIES, dtype=torch.float64)
            return lines[:, :length].T.unflatten(0, (self.members, height))
        is_padded = self.columns > _NARROW_PANEL  # a thinner one would grow by too large a share
        shape = self.members, height, _whole_cache_lines(self.columns) if is_padded else self.columns
        return self.factor.new_empty(shape, dtype=torch.float64)[..., : self.columns]

    def __iter__(self) -> Iterator[Block]:
        count, size, _ = self.factor.shape
        piece_rows = _whole_cache_lines(_divide_up(self.rows, self.pieces))
        height = self.pieces * piece_rows
        whole = self._buffer(height)
        for first in range(0, count, self.members):
            members, buffer = slice(first, first + self.members), whole[: count - first]
            pieces = buffer.view(len(buffer) * self.pieces, piece_rows, self.columns)
            for start in range(0, size, self.rows):
                length = min(self.rows, size - start)
                run, rows = slice(start, start + length), buffer[:, :length]
                if length < height:
                    buffer[:, length:].zero_()
                yield Block(members, run, self.factor[members, run], rows, pieces)

    def times(self, rows: Tensor, matrix: Tensor) -> Tensor:
        """rows @ matrix, laid out like the buffer."""
        return torch.bmm(matrix.mT, rows.mT).mT if self.by_columns else torch.bmm(rows, matrix)


class Gram:
    """Sums AᵀA and AᵀZ over blocks [A Z], where Z is the spare columns. `known` is AᵀA, if it is known."""

    def __init__(self, blocks: Blocks, known: Tensor | None = None) -> None:
        self._blocks, self._known = blocks, known
        count, _, rank = blocks.factor.shape
        # Torch has no symmetric product, so a CPU multiplies the upper triangle in panels.
        width = _WIDE_PANEL if rank > 2 * _WIDE_PANEL else _NARROW_PANEL
        firsts = range(0, max(rank, 1), width) if blocks.factor.device.type == "cpu" else [0]
        panels = [(slice(first, end), first) for first, end in pairwise([*firsts, rank])]
        self._panels = panels if known is None else [(slice(0, rank), rank)]
        self._sums = [
            blocks.factor.new_zeros(
                count * blocks.pieces, left.stop - left.start, blocks.columns - first, dtype=torch.float64
            )
            for left, first in self._panels
        ]

    def add(self, block: Block) -> None:
        pieces, start = block.pieces, block.members.start * self._blocks.pieces
        for total, (left, first) in zip(self._sums, self._panels, strict=True):
            total[start : start + len(pieces)].baddbmm_(pieces[..., left].mT, pieces[..., first:])

    def totals(self) -> tuple[Tensor, Tensor]:
        """(N, R, R) and (N, R, spare)."""
        count, _, rank = self._blocks.factor.shape
        sums = [total.unflatten(0, (count, self._blocks.pieces)).sum(1) for total in self._sums]
        if self._known is not None:
            return self._known.clone(), sums[0]
        if len(sums) == 1:
            return sums[0][..., :rank], sums[0][..., rank:]
        upper = sums[0].new_zeros(count, rank, self._blocks.columns)
        for total, (left, first) in zip(sums, self._panels, strict=True):
            upper[:, left, first:] = total
        return upper[..., :rank].triu() + upper[..., :rank].triu(1).mT, upper[..., rank:]
