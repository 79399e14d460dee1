"""The likelihood under Σ = D + PPᵀ for D > 0 (Eqs. 11 to 17), by steps that lose no digits.

With A = D^-½ P, the capacitance C = I + AᵀA, and z = D^-½ (y − μ): the latent values' posterior mean is
w = C⁻¹Aᵀz, the misfit is e = z − Aw, and −2 log p(y) = ‖e‖² + ‖w‖² + log |C| + log |D| + S log 2π.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from lrd.distributions.blocks import apply, gram, row_blocks, widen
from lrd.distributions.checks import anywhere

LOG_2PI = math.log(2 * math.pi)
# Past this, rounding in AᵀA is not small beside the identity that is added to it.
LARGEST_GRAM_ENTRY = 1e11


def identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def log_det_from(triangle: Tensor) -> Tensor:
    """log |LLᵀ| for a triangular L."""
    return 2 * triangle.diagonal(dim1=-2, dim2=-1).abs().log().sum(-1)


class Woodbury:
    """A factorised covariance. Passes over the factor run in float64."""

    def __init__(self, factor: Tensor, diag: Tensor) -> None:
        self._factor, self._whiten = factor, widen(diag).rsqrt()
        product = gram(factor, self._whiten)
        identity = identity_like(product)
        self.ill_conditioned = anywhere(product > LARGEST_GRAM_ENTRY)
        if self.ill_conditioned:
            upper = self._triangle_by_qr(identity.expand_as(product))
        else:
            # The _ex form lets NaN parameters give a NaN result, which a training loop can detect.
            upper = torch.linalg.cholesky_ex(identity + product, upper=True).L
        self.log_det = log_det_from(upper) - 2 * self._whiten.log().sum(-1)
        self.latent_root = torch.linalg.solve_triangular(upper, identity, upper=True)

    def _blocks(self, *vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Matching rows of P, of D^-½ and of `vectors`."""
        return row_blocks(self._factor, self._whiten, *vectors)

    def _triangle_by_qr(self, upper: Tensor) -> Tensor:
        """The Cholesky factor of C from the QR of [I; A], which never squares A."""
        for block, whiten in self._blocks():
            upper = torch.linalg.qr(torch.cat([upper, block * whiten.unsqueeze(-1)], -2)).R
        return upper

    def _solve(self, right: Tensor) -> Tensor:
        return apply(self.latent_root, apply(self.latent_root.mT, right))

    def _project(self, value: Tensor, loc: Tensor, latent: Tensor | None = None) -> Tensor:
        """Aᵀz, or Aᵀ(z − Aw) for the given `latent` w."""
        parts = []
        for block, whiten, y, mu in self._blocks(value, loc):
            residual = y - mu if latent is None else y - mu - apply(block, latent)
            parts.append(apply(block.mT, residual * whiten.square()))
        return torch.stack(parts).sum(0)

    def latent_mean(self, value: Tensor, loc: Tensor) -> Tensor:
        """w."""
        latent = self._solve(self._project(value, loc))
        for _ in range(2 if self.ill_conditioned else 0):  # iterative refinement
            latent = latent + self._solve(self._project(value, loc, latent) - latent)
        return latent

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        """‖w‖² + ‖e‖² only adds, where the textbook zᵀz − zᵀAC⁻¹Aᵀz subtracts two huge numbers."""
        latent = self.latent_mean(value, loc)
        misfit = (
            (y - mu - apply(block, latent)) * whiten for block, whiten, y, mu in self._blocks(value, loc)
        )
        return sum((part.square().sum(-1) for part in misfit), latent.square().sum(-1))
