"""Float64 products with a tall factor, a few rows at a time, so that the factor is never copied whole."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from lrd.distributions.checks import tracked
from lrd.distributions.stacks import Blocks, Gram

_CPU_BLOCK_ENTRIES = 1 << 17
_ACCELERATOR_BLOCK_ENTRIES = 1 << 24
_MIN_BLOCK_ROWS = 1024


def where_float64_is(tensor: Tensor) -> Tensor:
    """Apple's GPUs have no float64, so their tensors move to the CPU."""
    return tensor.cpu() if tensor.device.type == "mps" else tensor


def widen(tensor: Tensor) -> Tensor:
    """The tensor in float64."""
    return where_float64_is(tensor).double()


def row_blocks(factor: Tensor, *vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Matching float64 slices of a (..., S, R) factor and of (..., S) vectors."""
    entries_per_row = max(1, sum(t.numel() for t in (factor, *vectors)) // max(1, factor.shape[-2]))
    budget = _CPU_BLOCK_ENTRIES if factor.device.type == "cpu" else _ACCELERATOR_BLOCK_ENTRIES
    rows = max(_MIN_BLOCK_ROWS, budget // entries_per_row)
    for pieces in zip(factor.split(rows, -2), *(v.split(rows, -1) for v in vectors), strict=True):
        yield tuple(widen(piece) for piece in pieces)


def map_rows(function: Callable[[Tensor], tuple[Tensor, ...]], factor: Tensor, *used: Tensor) -> list[Tensor]:
    """The (..., rows, k) results of a function of each block and of `used`, joined and stored like P."""
    found = (function(block) for (block,) in row_blocks(factor))
    if tracked(factor, *used):
        return [torch.cat([part.to(factor) for part in parts], -2) for parts in zip(*found, strict=True)]
    # Writing them into place takes half the memory.
    results: list[Tensor] = []
    start, size = 0, factor.shape[-2]
    for parts in found:
        results = results or [factor.new_empty(*part.shape[:-2], size, part.shape[-1]) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result.narrow(-2, start, part.shape[-2]).copy_(part)
        start += parts[0].shape[-2]
    return results


def is_large_on_cpu(factor: Tensor, *vectors: Tensor) -> bool:
    """Whether the faster products apply: the tensors are unbatched, large, on a CPU and need no gradient."""
    single = factor.ndim == 2 and all(vector.ndim == 1 for vector in vectors)
    large = factor.device.type == "cpu" and factor.numel() >= _CPU_BLOCK_ENTRIES
    return single and large and not tracked(factor, *vectors)


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    """matrix @ vector. Unlike matmul, einsum does not copy the matrix for each of many vectors."""
    return torch.einsum("...ij,...j->...i", matrix, vector)


def gram(factor: Tensor, scale: Tensor | None = None) -> Tensor:
    """AᵀA for A = diag(scale) · factor."""
    scales = [] if scale is None else [scale]
    if is_large_on_cpu(factor, *scales):
        products = Gram(blocks := Blocks(factor[None]))
        for block in blocks:
            block.load(None if scale is None else scale[None, block.run])
            products.add(block)
        return products.totals()[0][0]
    scaled = (b * s[0].unsqueeze(-1) if s else b for b, *s in row_blocks(factor, *scales))
    return sum((block.mT @ block for block in scaled), widen(factor.new_zeros(())))


def transpose_times(factor: Tensor, vector: Tensor) -> Tensor:
    """Pᵀv."""
    return torch.stack([apply(block.mT, part) for block, part in row_blocks(factor, vector)]).sum(0)


def times(factor: Tensor, matrix: Tensor) -> Tensor:
    """P @ matrix, computed in float64 and stored like P."""
    return map_rows(lambda block: (block @ matrix,), factor, matrix)[0]


def row_squares(factor: Tensor) -> Tensor:
    """The diagonal of PPᵀ."""
    return torch.cat([block.square().sum(-1) for (block,) in row_blocks(factor)], -1)
