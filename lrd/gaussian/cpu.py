"""The heavy steps for one large factor on a CPU, without gradients.

They use NumPy because it multiplies only one triangle of AᵀA, which torch cannot. Each thread takes its
own rows through conversion and product, so that a block stays in that core's cache.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

import numpy as np
import scipy.linalg
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

_BLOCK_ROWS = 1024
_MOST_SHARES = 16
_FEWEST_ENTRIES = 1 << 17
_Result = TypeVar("_Result")
_Blocks = Iterator[tuple[slice, np.ndarray]]
_thread_pools = cache(ThreadpoolController)
_one_pass_at_a_time = threading.Lock()  # the limit on BLAS threads is the whole process's


def tracked(*tensors: Tensor) -> bool:
    """Whether autograd is recording what is done with these."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def suits(factor: Tensor, *vectors: Tensor) -> bool:
    single = factor.ndim == 2 and all(vector.ndim == 1 for vector in vectors)
    large = factor.device.type == "cpu" and factor.numel() >= _FEWEST_ENTRIES
    return single and large and not tracked(factor, *vectors)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _one_pass_at_a_time, _thread_pools().limit(limits=1, user_api="blas"):
        yield


def _share_out(
    work: Callable[[_Blocks], _Result], factor: Tensor, spare_columns: int = 0, dtype: type = np.float64
) -> list[_Result]:
    """Give `work` each share of the rows in blocks. The shares don't depend on the thread count."""
    source = factor.detach().numpy()
    size, rank = source.shape
    share_rows = _BLOCK_ROWS * -(-size // (_BLOCK_ROWS * _MOST_SHARES))

    def blocks(first: int) -> _Blocks:
        buffer: np.ndarray = np.empty((_BLOCK_ROWS, rank + spare_columns), dtype)
        for start in range(first, min(first + share_rows, size), _BLOCK_ROWS):
            rows, block = slice(start, start + _BLOCK_ROWS), buffer[: size - start]
            block[:, :rank] = source[rows]
            yield rows, block

    def run(first: int) -> _Result:
        with np.errstate(all="ignore"):  # as in torch, NaN goes in and comes out quietly
            return work(blocks(first))

    with _one_blas_thread(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(run, range(0, size, share_rows)))


def gram(
    factor: Tensor, scale: Tensor | None = None, column: Tensor | None = None, dtype: type = np.float64
) -> Tensor:
    """AᵀA for A = diag(scale) · [factor, column]. Blocks are multiplied in `dtype`, and summed in float64."""
    scales, extra = (None if vector is None else vector.detach().numpy() for vector in (scale, column))
    width = factor.shape[1] + (extra is not None)

    def work(blocks: _Blocks) -> np.ndarray:
        total = np.zeros((width, width))
        for rows, block in blocks:
            if extra is not None:
                block[:, -1] = extra[rows]
            if scales is not None:
                block *= scales[rows, None]
            total += block.T @ block
        return total

    shares = _share_out(work, factor, width - factor.shape[1], dtype)
    return torch.from_numpy(sum(shares, np.zeros((width, width))))


def squared_misfit(factor: Tensor, scale: Tensor, column: Tensor, weights: Tensor) -> Tensor:
    """‖diag(scale) · (column − P · weights)‖²."""
    scales, targets, vector = (tensor.detach().numpy() for tensor in (scale, column, weights))

    def work(blocks: _Blocks) -> float:
        return sum(np.square((targets[rows] - block @ vector) * scales[rows]).sum() for rows, block in blocks)

    return torch.tensor(sum(_share_out(work, factor)), dtype=torch.float64)


def largest_eigenpairs(matrix: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """At least the `count` largest eigenvalues, ascending, and their vectors. A few cost half of all."""
    size = len(matrix)
    if 0 < 4 * count <= size:
        with _one_blas_thread(), suppress(ValueError, np.linalg.LinAlgError):
            values, vectors = scipy.linalg.eigh(matrix.numpy(), subset_by_index=(size - count, size - 1))
            if len(values) == count:  # LAPACK can come up short when eigenvalues are tied
                return torch.from_numpy(values), torch.from_numpy(vectors)
    return torch.linalg.eigh(matrix)


def rotate(factor: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    """P @ rotation, and by how much each row's squared length falls."""
    kept, lost = factor.new_empty(len(factor), rotation.shape[1]), factor.new_empty(len(factor))
    kept_rows, lost_rows, matrix = kept.numpy(), lost.numpy(), rotation.contiguous().numpy()

    def work(blocks: _Blocks) -> None:
        for rows, block in blocks:
            kept_rows[rows] = turned = block @ matrix
            lost_rows[rows] = np.vecdot(block, block) - np.vecdot(turned, turned)

    _share_out(work, factor)
    return kept, lost
