"""The likelihood under Σ = D + PPᵀ for D > 0 (Eqs. 11 to 17), for scoring and for training alike.

With A = D^-½ P, the capacitance C = I + AᵀA, and z = D^-½ (y − μ): the latent values' posterior mean is
w = C⁻¹Aᵀz, the misfit is e = z − Aw, and −2 log p(y) = ‖e‖² + ‖w‖² + log |C| + log |D| + S log 2π.
"""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from lrd.distributions.blocks import apply, gram, row_blocks, widen
from lrd.distributions.checks import anywhere

LOG_2PI = math.log(2 * math.pi)
# Past these, rounding in AᵀA is not small beside the identity that is added to it.
_LARGEST_FLOAT32_GRAM_ENTRY = 1e4
_LARGEST_FLOAT64_GRAM_ENTRY = 1e11


def identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def log_det_from(triangle: Tensor) -> Tensor:
    """log |LLᵀ| for a triangular L."""
    return 2 * triangle.diagonal(dim1=-2, dim2=-1).abs().log().sum(-1)


class Woodbury:
    """A factorised covariance.

    `product` is AᵀA, if it is already known. Passes over the factor run in float64, unless `may_stay_narrow`
    and C is well enough conditioned for the factor's own type, which is accurate enough for a gradient.
    """

    def __init__(
        self, factor: Tensor, diag: Tensor, product: Tensor | None = None, may_stay_narrow: bool = False
    ) -> None:
        self._factor, self._whiten, self._wide = factor, widen(diag).rsqrt(), True
        if may_stay_narrow:
            narrow = gram(factor, self._whiten, wide=False)
            self._wide = anywhere(narrow > _LARGEST_FLOAT32_GRAM_ENTRY)
            product = None if self._wide else narrow
        product = gram(factor, self._whiten) if product is None else product
        identity = identity_like(product)
        self.ill_conditioned = anywhere(product > _LARGEST_FLOAT64_GRAM_ENTRY)
        if self.ill_conditioned:
            upper = self._triangle_by_qr(identity.expand_as(product))
        else:
            # The _ex form lets NaN parameters give a NaN result, which a training loop can detect.
            upper = torch.linalg.cholesky_ex(identity + product, upper=True).L
        self.log_det = log_det_from(upper) - 2 * self._whiten.log().sum(-1)
        self.latent_root = torch.linalg.solve_triangular(upper, identity, upper=True)

    def _blocks(self, *vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Matching rows of P, of D^-½ and of `vectors`."""
        return row_blocks(self._factor, self._whiten, *vectors, wide=self._wide)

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
        return widen(torch.stack(parts).sum(0))

    def latent_mean(self, value: Tensor, loc: Tensor) -> Tensor:
        """w."""
        latent = self._solve(self._project(value, loc))
        for _ in range(2 if self.ill_conditioned else 0):  # iterative refinement
            latent = latent + self._solve(self._project(value, loc, latent) - latent)
        return latent

    def _misfit(self, value: Tensor, loc: Tensor, latent: Tensor) -> Iterator[Tensor]:
        """e, a block of rows at a time."""
        for block, whiten, y, mu in self._blocks(value, loc):
            yield (y - mu - apply(block, latent.to(block))) * whiten

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        latent = self.latent_mean(value, loc)
        return _squared_length(latent, self._misfit(value, loc, latent))

    def distance_and_gradients(self, residual: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        """The squared Mahalanobis distance, and the gradients of −log p for the residual r, P and D.

        With α = Σ⁻¹r = D^-½ e, they are α, Σ⁻¹P − αwᵀ and ½ (diag Σ⁻¹ − α²).
        """
        zero = residual.new_zeros(residual.shape[-1])
        latent = self.latent_mean(residual, zero)
        misfit = torch.cat(list(self._misfit(residual, zero, latent)), -1)
        inverse = self.latent_root @ self.latent_root.mT
        by_factor, by_diag = [], []
        for block, whiten, error in self._blocks(misfit):
            solved = inverse.to(block) @ block.mT  # C⁻¹Pᵀ, and Σ⁻¹P is its transpose over D
            precision = whiten.square()
            leverage = (solved * block.mT).sum(-2) * precision
            by_diag.append(0.5 * (1 - leverage - error.square()) * precision)
            solved.addcmul_(latent.to(block).unsqueeze(-1), (error / whiten).unsqueeze(-2), value=-1)
            by_factor.append(solved.mul_(precision.unsqueeze(-2)).to(self._factor))
        joined = by_factor[0] if len(by_factor) == 1 else torch.cat(by_factor, -1)
        gradients = misfit * self._whiten.to(misfit), joined.mT, torch.cat(by_diag, -1)
        return _squared_length(latent, [misfit]), gradients


def _squared_length(latent: Tensor, misfit: Iterable[Tensor]) -> Tensor:
    """‖w‖² + ‖e‖² only adds, where the textbook zᵀz − zᵀAC⁻¹Aᵀz subtracts two huge numbers."""
    return sum((widen(part.square().sum(-1)) for part in misfit), latent.square().sum(-1))
