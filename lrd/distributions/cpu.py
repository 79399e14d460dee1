"""The heavy steps for one large factor on a CPU, without gradients.

Rows go through conversion and product in a stack of small blocks, one for each of torch's threads, so that
each block stays in its core's cache. No thread setting is changed.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.checks import tracked

_BLOCK_ENTRIES = 1 << 16
_MIN_BLOCK_ROWS = 192
_MAX_BLOCKS = 16
_FLOAT32_ROWS = 8192
_CACHE_LINE_ENTRIES = 8
_MIN_ENTRIES = 1 << 17
_NARROW_PANEL, _WIDE_PANEL = 32, 64


def suits(factor: Tensor, *vectors: Tensor) -> bool:
    """Whether this module applies: the tensors are unbatched, large, on a CPU and need no gradient."""
    single = factor.ndim == 2 and all(vector.ndim == 1 for vector in vectors)
    large = factor.device.type == "cpu" and factor.numel() >= _MIN_ENTRIES
    return single and large and not tracked(factor, *vectors)


def _stacks(factor: Tensor, spare_columns: int = 0) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each run of rows, its copy in float64, and that copy as a stack of blocks padded with zeros."""
    size, rank = factor.shape
    count = min(torch.get_num_threads(), _MAX_BLOCKS)
    block_rows = min(max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES // rank), -(-size // count))
    columns = rank + spare_columns
    stride = columns + -columns % _CACHE_LINE_ENTRIES  # products slow down on rows that straddle cache lines
    stack = factor.new_empty(count, block_rows, stride, dtype=torch.float64)[..., :columns]
    buffer = stack.flatten(0, 1)
    for start in range(0, size, len(buffer)):
        if size - start < len(buffer):
            buffer.zero_()
        run, rows = slice(start, start + len(buffer)), buffer[: size - start]
        rows[:, :rank] = factor[run]
        yield run, rows, stack


@torch.no_grad()
def gram(factor: Tensor, scale: Tensor | None = None, column: Tensor | None = None) -> Tensor:
    """AᵀA for A = diag(scale) · [factor, column]."""
    rank = factor.shape[1]
    columns = rank + (column is not None)
    # Torch has no symmetric product, so the upper triangle is multiplied in panels.
    width = _WIDE_PANEL if rank > 2 * _WIDE_PANEL else _NARROW_PANEL
    edges = list(pairwise([*range(0, rank, width), columns]))
    panels: list[Tensor] = []
    for run, rows, stack in _stacks(factor, columns - rank):
        if column is not None:
            rows[:, -1] = column[run]
        if scale is not None:
            rows *= scale[run, None]
        if not panels:
            operands = [(stack[..., first:last].mT, stack[..., first:]) for first, last in edges]
            panels = [stack.new_zeros(len(stack), last - first, columns - first) for first, last in edges]
        for panel, (left, right) in zip(panels, operands, strict=True):
            panel.baddbmm_(left, right)
    upper = panels[0].new_zeros(columns, columns)
    for panel, (first, last) in zip(panels, edges, strict=True):
        upper[first:last, first:] = panel.sum(0)
    return upper.triu() + upper.triu(1).T


def float32_gram(factor: Tensor) -> Tensor:
    """PᵀP, multiplied in float32 and summed in float64. NumPy needs no copy, and does only one triangle."""
    total = np.zeros((factor.shape[1],) * 2)
    with np.errstate(all="ignore"):  # as in torch, an overflow comes out quietly
        for block in factor.detach().split(_FLOAT32_ROWS):
            total += block.numpy().T @ block.numpy()
    return torch.from_numpy(total)


@torch.no_grad()
def squared_misfit(factor: Tensor, scale: Tensor, column: Tensor, weights: Tensor) -> Tensor:
    """‖diag(scale) · (column − P · weights)‖²."""
    fitted = torch.cat([rows @ weights for _, rows, _ in _stacks(factor)])
    return ((column - fitted) * scale).square().sum()


@torch.no_grad()
def times(factor: Tensor, matrix: Tensor) -> Tensor:
    """P @ matrix, written straight into the result."""
    product, matrix = factor.new_empty(len(factor), matrix.shape[1]), matrix.contiguous()
    for run, rows, _ in _stacks(factor):
        product[run] = rows @ matrix
    return product


@torch.no_grad()
def rotate(factor: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    """P @ rotation, and by how much each row's squared length falls."""
    kept, lost = factor.new_empty(len(factor), rotation.shape[1]), factor.new_empty(len(factor))
    rotation = rotation.contiguous()
    for run, rows, _ in _stacks(factor):
        kept[run] = rotated = rows @ rotation
        lost[run] = torch.linalg.vector_norm(rows, dim=1) ** 2 - torch.linalg.vector_norm(rotated, dim=1) ** 2
    return kept, lost
