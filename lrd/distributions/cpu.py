"""The heavy steps for one large factor on a CPU, without gradients."""

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.checks import tracked
from lrd.distributions.stacks import Blocks, Gram

_FLOAT32_ROWS = 8192
_MIN_ENTRIES = 1 << 17


def suits(factor: Tensor, *vectors: Tensor) -> bool:
    """Whether this module applies: the tensors are unbatched, large, on a CPU and need no gradient."""
    single = factor.ndim == 2 and all(vector.ndim == 1 for vector in vectors)
    large = factor.device.type == "cpu" and factor.numel() >= _MIN_ENTRIES
    return single and large and not tracked(factor, *vectors)


@torch.no_grad()
def gram(factor: Tensor, scale: Tensor | None = None) -> Tensor:
    """AᵀA for A = diag(scale) · factor."""
    blocks = Blocks(factor[None])
    products = Gram(blocks)
    for block in blocks:
        block.load(None if scale is None else scale[None, block.run])
        products.add(block)
    return products.totals()[0][0]


def float32_gram(factor: Tensor) -> Tensor:
    """PᵀP, multiplied in float32 and summed in float64. NumPy needs no copy, and does only one triangle."""
    total = np.zeros((factor.shape[1],) * 2)
    with np.errstate(all="ignore"):  # as in torch, an overflow comes out quietly
        for block in factor.detach().split(_FLOAT32_ROWS):
            total += block.numpy().T @ block.numpy()
    return torch.from_numpy(total)


@torch.no_grad()
def times(factor: Tensor, matrix: Tensor) -> Tensor:
    """P @ matrix, written straight into the result."""
    product, matrix = factor.new_empty(len(factor), matrix.shape[1]), matrix.contiguous()
    for block in Blocks(factor[None]):
        product[block.run] = block.load()[0] @ matrix
    return product


@torch.no_grad()
def rotate(factor: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    """P @ rotation, and by how much each row's squared length falls."""
    kept, lost = factor.new_empty(len(factor), rotation.shape[1]), factor.new_empty(len(factor))
    rotation = rotation.contiguous()
    for block in Blocks(factor[None]):
        rows = block.load()[0]
        kept[block.run] = rotated = rows @ rotation
        lost[block.run] = rows.square_().sum(1) - rotated.square_().sum(1)
    return kept, lost
