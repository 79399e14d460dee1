"""Float64 products with a tall factor, a few rows at a time, so that the factor is never copied whole."""

from collections.abc import Iterator

import torch
from torch import Tensor

_CPU_BLOCK_ENTRIES = 1 << 17
_ACCELERATOR_BLOCK_ENTRIES = 1 << 24
_MIN_BLOCK_ROWS = 1024
_GRAM_TILE = 96


def widen(tensor: Tensor) -> Tensor:
    """The tensor in float64. Apple's GPUs have none, so their tensors move to the CPU."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


def row_blocks(factor: Tensor, *vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Matching float64 slices of a (..., S, R) factor and of (..., S) vectors."""
    entries_per_row = max(1, sum(t.numel() for t in (factor, *vectors)) // max(1, factor.shape[-2]))
    budget = _CPU_BLOCK_ENTRIES if factor.device.type == "cpu" else _ACCELERATOR_BLOCK_ENTRIES
    rows = max(_MIN_BLOCK_ROWS, budget // entries_per_row)
    for pieces in zip(factor.split(rows, -2), *(v.split(rows, -1) for v in vectors), strict=True):
        yield tuple(widen(piece) for piece in pieces)


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    """matrix @ vector. Unlike matmul, einsum does not copy the matrix for each of many vectors."""
    return torch.einsum("...ij,...j->...i", matrix, vector)


def gram(factor: Tensor, scale: Tensor | None = None) -> Tensor:
    """AᵀA for A = diag(scale) · factor. Only the tiles on and above the diagonal are multiplied."""
    rank = factor.shape[-1]
    starts = range(0, max(rank, 1), _GRAM_TILE)
    strips: list[Tensor] = []
    for block, *scales in row_blocks(factor, *([] if scale is None else [scale])):
        if scales:
            block = block * scales[0].unsqueeze(-1)
        products = [block[..., i : i + _GRAM_TILE].mT @ block[..., i:] for i in starts]
        strips = [s.add_(p) for s, p in zip(strips, products, strict=True)] if strips else products
    upper = torch.cat([torch.nn.functional.pad(s, (i, 0)) for i, s in zip(starts, strips, strict=True)], -2)
    return upper.triu() + upper.triu(1).mT


def transpose_times(factor: Tensor, vector: Tensor) -> Tensor:
    """Pᵀv."""
    return torch.stack([apply(block.mT, part) for block, part in row_blocks(factor, vector)]).sum(0)


def times(factor: Tensor, matrix: Tensor) -> Tensor:
    """P @ matrix, computed in float64 and stored like P."""
    return torch.cat([(block @ matrix).to(factor) for (block,) in row_blocks(factor)], -2)


def row_squares(factor: Tensor) -> Tensor:
    """The diagonal of PPᵀ."""
    return torch.cat([block.square().sum(-1) for (block,) in row_blocks(factor)], -1)
