"""A few of the largest eigenpairs of a large Gram matrix.

Subspace iteration finds every copy of a repeated eigenvalue, which Lanczos's method can miss.
"""

import torch
from torch import Tensor

_FEWEST_ROWS = 1024  # below which the whole decomposition is quick
_SPARE_VECTORS = 64
_MOST_STEPS, _STEPS_TO_JUDGE = 30, 3
_SLOWEST_RATE = 0.4
_ROUNDING = 1e-14  # of a residual, relative to the largest eigenvalue


def largest(gram: Tensor, count: int, tolerance: float) -> tuple[Tensor, Tensor]:
    """`count` descending eigenvalues and their vectors as columns, with ‖Gv − λv‖ ≤ `tolerance` · λ."""
    width = count + max(count, _SPARE_VECTORS)
    if len(gram) >= max(_FEWEST_ROWS, 8 * width) and (found := _iterated(gram, count, width, tolerance)):
        return found
    values, vectors = torch.linalg.eigh(gram)
    return values.flip(0)[:count], vectors.flip(1)[:, :count]


def _iterated(gram: Tensor, count: int, width: int, tolerance: float) -> tuple[Tensor, Tensor] | None:
    """None if the eigenvalues fall too slowly for this to be the quicker way."""
    if not gram.isfinite().all():
        return None
    images = gram @ torch.randn(len(gram), width, generator=torch.Generator().manual_seed(0)).to(gram)
    for step in range(_MOST_STEPS):
        basis = torch.linalg.qr(images).Q
        images = gram @ basis
        values, rotation = (t.flip(-1) for t in torch.linalg.eigh(basis.T @ images))
        wanted, vectors = values[:count], basis @ rotation[:, :count]
        residuals = torch.linalg.vector_norm(images @ rotation[:, :count] - vectors * wanted, dim=0)
        if (residuals <= tolerance * wanted + _ROUNDING * values[0]).all():
            # The largest entry is made positive, so that a vector's sign does not depend on `count`.
            return wanted, vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
        if step >= _STEPS_TO_JUDGE and values[-1] > _SLOWEST_RATE * wanted[-1]:
            break
    return None
