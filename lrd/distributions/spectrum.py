"""The eigen-structure of PPᵀ and of Σ, from matrices no larger than R×R."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.blocks import gram, is_large_on_cpu, map_rows, row_blocks, row_squares, times, widen
from lrd.distributions.checks import tracked

_NEGLIGIBLE_EIGENVALUE = 1e-13  # relative to the largest: the Gram matrix resolves no less
_ROWS_FOR_FLOAT32 = 1 << 15  # enough blocks for their rounding errors to average out
_FLOAT32_BLOCK_ROWS = 8192
_BISECTION_TOLERANCE = 1e-7
_MIN_ROWS_TO_ITERATE = 1024  # below which the whole decomposition is quick
_SPARE_VECTORS = 64
_MAX_STEPS, _STEPS_TO_JUDGE = 30, 3
_SLOWEST_RATE = 0.4
_RESIDUAL_ROUNDING = 1e-14  # relative to the largest eigenvalue


class Directions(NamedTuple):
    """Made by `LowRankGaussian.directions`: the leading eigenvectors of PPᵀ, strongest first.

    `vectors` are (..., S, k) unit columns whose largest entry is positive, and zero past the rank of P.
    `singular_values` are (..., k): the standard deviation that P contributes along each.
    """

    vectors: Tensor
    singular_values: Tensor


def _inverse_roots(values: Tensor) -> Tensor:
    """1/√λ for descending eigenvalues, and 0 for those that are only rounding."""
    real = values > _NEGLIGIBLE_EIGENVALUE * values[..., :1]
    return torch.where(real, values, 1).rsqrt() * real


def leading_rotation(factor: Tensor, count: int, product: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The `count` largest eigenvalues of PᵀP and their eigenvectors. `product` is PᵀP, if it is at hand."""
    if count <= factor.shape[-2] < factor.shape[-1]:
        # With more columns than rows, the Gram matrix of the other side is the smaller.
        values, left = leading_rotation(factor.mT, count)
        return values, widen(factor).mT @ left * _inverse_roots(values).unsqueeze(-2)
    product = gram(factor) if product is None else product
    values, vectors = (t.flip(-1) for t in torch.linalg.eigh(product.detach()))
    kept_values, kept = values[..., :count], vectors[..., :count]
    if tracked(product):
        # eigh's own gradient divides by every gap between eigenvalues, and repeated columns make some zero.
        change = vectors.mT @ (product - product.detach()) @ kept
        gaps = kept_values.unsqueeze(-2) - values.unsqueeze(-1)
        resolved = gaps.abs() > _NEGLIGIBLE_EIGENVALUE * values[..., :1, None]
        kept = kept + vectors @ (change * torch.where(resolved, 1 / gaps, 0))
        kept_values = kept_values + change.diagonal(dim1=-2, dim2=-1)
    return kept_values.clamp_min(0), kept


def _float32_gram(factor: Tensor) -> Tensor:
    """PᵀP, multiplied in float32 and summed in float64. NumPy needs no copy, and does only one triangle."""
    total = np.zeros((factor.shape[1],) * 2)
    with np.errstate(all="ignore"):  # as in torch, an overflow comes out quietly
        for block in factor.detach().split(_FLOAT32_BLOCK_ROWS):
            total += block.numpy().T @ block.numpy()
    return torch.from_numpy(total)


def _rotation_to_keep(factor: Tensor, count: int) -> Tensor:
    """The leading eigenvectors of PᵀP, from float32 if it resolves them. The variances stay exact anyway."""
    is_tall = len(factor) >= _ROWS_FOR_FLOAT32 and is_large_on_cpu(factor)
    if count and is_tall and factor.dtype == torch.float32:
        product = _float32_gram(factor)
        if product.isfinite().all():
            values, vectors = torch.linalg.eigh(product)
            if values[-count] > torch.finfo(torch.float32).eps * values[-1]:
                return vectors[:, -count:].flip(-1)
    return leading_rotation(factor, count)[1]


def truncate(factor: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The strongest `rank` columns (Eq. 5), and the variance of all the others (Eq. 6)."""
    if is_large_on_cpu(factor) and 0 < rank <= len(factor) < factor.shape[1]:
        # With more columns than rows, PPᵀ is the smaller matrix, and its eigenvectors are the answer.
        product = gram(factor.T)
        values, vectors = largest_eigenpairs(product, rank, torch.finfo(factor.dtype).eps)
        kept = vectors * values.clamp_min(0).sqrt()
        return kept.to(factor), (product.diagonal() - kept.square().sum(-1)).clamp_min(0).to(factor)
    rotation = _rotation_to_keep(factor, rank)

    def rotate(block: Tensor) -> tuple[Tensor, Tensor]:
        rotated = block @ rotation
        before, after = (torch.linalg.vector_norm(rows, dim=-1, keepdim=True) for rows in (block, rotated))
        return rotated, before.square() - after.square()

    kept, dropped = map_rows(rotate, factor)
    return kept, dropped.squeeze(-1).clamp_min(0)


def directions(factor: Tensor, count: int, product: Tensor | None = None) -> Directions:
    values, rotation = leading_rotation(factor, min(count, factor.shape[-2]), product)
    inverse_lengths = _inverse_roots(values)
    vectors = times(factor, rotation * inverse_lengths.unsqueeze(-2))
    highest, lowest = vectors.detach().amax(-2, keepdim=True), vectors.detach().amin(-2, keepdim=True)
    return Directions(
        vectors.mul_(torch.where(highest < -lowest, -1, 1)), (values * inverse_lengths).to(factor)
    )


def angle_bounds(factor: Tensor, diag: Tensor, count: int, product: Tensor | None = None) -> Tensor:
    """Davis–Kahan: sin θ ≤ ‖Σv − ρv‖ / (the distance from ρ = vᵀΣv to the other eigenvalues of Σ)."""
    found = directions(factor, count + 1, product)
    values = widen(found.singular_values).square()
    count = min(count, values.shape[-1])
    weights, diag = widen(found.vectors[..., :count]).square(), widen(diag).unsqueeze(-1)
    shift = (weights * diag).sum(-2)
    residual = (weights * (diag - shift.unsqueeze(-2)).square()).sum(-2).sqrt()
    # By Weyl, the j-th eigenvalue of Σ lies within λ_j + [min D, max D].
    above = torch.nn.functional.pad(values, (1, 0), value=math.inf)[..., :count] + diag.amin(-2)
    below = torch.nn.functional.pad(values, (0, 1))[..., 1 : count + 1] + diag.amax(-2)
    rayleigh = values[..., :count] + shift
    gap = torch.minimum(above - rayleigh, rayleigh - below)
    return torch.where(gap > residual, residual / gap, 1).asin().to(factor)


def condition_number(factor: Tensor, diag: Tensor) -> float:
    """λmax / λmin of one unbatched Σ, by bisection between the bounds that interlacing gives."""
    size, rank = factor.shape
    diag = widen(diag)
    ordered = diag.sort().values.tolist()
    strongest = float(leading_rotation(factor, 1)[0].sum())
    floor = max(strongest + ordered[0], ordered[-1])
    largest = _eigenvalue(factor, diag, size - 1, floor, strongest + ordered[-1])
    ceiling = min(float((diag + row_squares(factor)).min()), ordered[rank] if rank < size else math.inf)
    if ceiling == 0:
        return math.inf
    unresolved = _NEGLIGIBLE_EIGENVALUE * largest
    smallest = _eigenvalue(factor, diag, 0, ordered[0] or min(unresolved, ceiling), ceiling)
    return math.inf if ordered[0] == 0 and smallest < 2 * unresolved else largest / smallest


def _eigenvalue(factor: Tensor, diag: Tensor, position: int, low: float, high: float) -> float:
    """The eigenvalue of Σ at `position` in ascending order, known to lie in [low, high]."""
    while high > low * (1 + _BISECTION_TOLERANCE):
        # Off centre, so that round numbers on the diagonal are not hit exactly.
        trial = low * (high / low) ** 0.4999
        # Sylvester: Σ − tI has as many negative eigenvalues as D − tI, less those of I + Pᵀ(D − tI)⁻¹P.
        small = sum((b / d.unsqueeze(-1)).mT @ b for b, d in row_blocks(factor, diag - trial))
        below = int((diag < trial).sum()) - int((torch.linalg.eigvalsh(small) < -1).sum())
        low, high = (low, trial) if below > position else (trial, high)
    return (low + high) / 2


def largest_eigenpairs(matrix: Tensor, count: int, tolerance: float) -> tuple[Tensor, Tensor]:
    """`count` descending eigenvalues and their vectors as columns, with ‖Av − λv‖ ≤ `tolerance` · λ."""
    width = count + max(count, _SPARE_VECTORS)
    is_large = len(matrix) >= max(_MIN_ROWS_TO_ITERATE, 8 * width)
    if is_large and (found := _subspace_iteration(matrix, count, width, tolerance)):
        return found
    values, vectors = torch.linalg.eigh(matrix)
    return values.flip(0)[:count], vectors.flip(1)[:, :count]


def _subspace_iteration(
    matrix: Tensor, count: int, width: int, tolerance: float
) -> tuple[Tensor, Tensor] | None:
    """None if the eigenvalues fall too slowly for it to beat a full decomposition.

    Unlike Lanczos's method, it finds every copy of a repeated eigenvalue.
    """
    if not matrix.isfinite().all():
        return None
    images = matrix @ torch.randn(len(matrix), width, generator=torch.Generator().manual_seed(0)).to(matrix)
    for step in range(_MAX_STEPS):
        basis = torch.linalg.qr(images).Q
        images = matrix @ basis
        values, rotation = (t.flip(-1) for t in torch.linalg.eigh(basis.T @ images))
        wanted, vectors = values[:count], basis @ rotation[:, :count]
        residuals = torch.linalg.vector_norm(images @ rotation[:, :count] - vectors * wanted, dim=0)
        if (residuals <= tolerance * wanted + _RESIDUAL_ROUNDING * values[0]).all():
            # The largest entry is made positive, so that a vector's sign does not depend on `count`.
            return wanted, vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
        if step >= _STEPS_TO_JUDGE and values[-1] > _SLOWEST_RATE * wanted[-1]:
            break
    return None
