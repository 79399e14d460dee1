"""Determinants and solves with Σ = D + PPᵀ (the paper's Appendix D.1).

Write y = μ + Pw + ε with w ~ N(0, I) and ε ~ N(0, D). Everything here follows from the posterior of the
R latent values w given y: the Mahalanobis term, and conditioning too.
"""

from typing import Protocol

import torch
from torch import Tensor

from lrd.errors import SingularCovarianceError
from lrd.gaussian import cpu
from lrd.gaussian.blocks import apply, gram, row_blocks, widen

# Past this, rounding in AᵀA is no longer small beside the identity that is added to it.
_LARGEST_SAFE_GRAM_ENTRY = 1e11
_LARGEST_SAFE_DENSE_ENTRY = 1e7  # lower, because that rounding also reaches the distance
_SMALLEST_RELATIVE_PIVOT = 1e-6
_GRAM_ROUNDING = 1e-15
_ONE_PASS_TOLERANCE = 1e-8


class Density(Protocol):
    """A factorised covariance. All results are float64."""

    log_det: Tensor

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        """(value − loc)ᵀ Σ⁻¹ (value − loc)."""


class Solver(Density, Protocol):
    """One that also gives the latent values' posterior."""

    latent_root: Tensor
    """W with WWᵀ = Cov[w | y]."""

    def latent_mean(self, value: Tensor, loc: Tensor) -> Tensor:
        """E[w | y = value]."""


def factorise(factor: Tensor, diag: Tensor) -> Solver:
    return PartlyNoiseless(factor, diag) if bool((diag == 0).any()) else Woodbury(factor, diag)


def _is_wide(factor: Tensor) -> bool:
    return factor.shape[-1] > factor.shape[-2]


def density(factor: Tensor, diag: Tensor) -> Density:
    """Through the smaller of the R×R and the S×S matrix, where both are safe."""
    if _is_wide(factor) and bool((diag > 0).all()):
        whiten = widen(diag).rsqrt()
        product = gram(factor.mT) * whiten.unsqueeze(-1) * whiten.unsqueeze(-2)
        if not bool((product > _LARGEST_SAFE_DENSE_ENTRY).any()):
            return Dense(whiten, product)
    return factorise(factor, diag)


def density_and_distance(factor: Tensor, diag: Tensor, value: Tensor, loc: Tensor) -> tuple[Density, Tensor]:
    """`density`, and the squared Mahalanobis distance of `value`: in one pass over P where that is safe."""
    if _is_wide(factor) or not cpu.suits(factor, diag, value, loc) or bool((diag == 0).any()):
        found = density(factor, diag)
        return found, found.mahalanobis_squared(value, loc)
    whiten, residual = widen(diag).rsqrt(), widen(value) - widen(loc)
    product = cpu.gram(factor, whiten, residual)
    solver = Woodbury(factor, diag, product[:-1, :-1])
    if solver.ill_conditioned:
        return solver, solver.mahalanobis_squared(value, loc)
    explained = product[-1, :-1] @ solver.latent_root
    latent, lengths = solver.latent_root @ explained, product.diagonal().sqrt()
    # The textbook difference stands only if the rounding of its terms cannot matter.
    distance = product[-1, -1] - explained.square().sum()
    if _GRAM_ROUNDING * (latent.abs() @ lengths[:-1] + lengths[-1]) ** 2 > _ONE_PASS_TOLERANCE * distance:
        distance = cpu.squared_misfit(factor, whiten, residual, latent) + latent.square().sum()
    return solver, distance


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _log_det(triangle: Tensor) -> Tensor:
    return 2 * triangle.diagonal(dim1=-2, dim2=-1).abs().log().sum(-1)


class Dense:
    """For D > 0 and more columns than entries, through I + AAᵀ with A = D^-½ P."""

    def __init__(self, whiten: Tensor, product: Tensor) -> None:
        identity = _identity(product)
        lower = torch.linalg.cholesky_ex(identity + product).L
        self.log_det = _log_det(lower) - 2 * whiten.log().sum(-1)
        self._root = torch.linalg.solve_triangular(lower, identity, upper=False) * whiten.unsqueeze(-2)

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        return apply(self._root, widen(value) - widen(loc)).square().sum(-1)


class Woodbury:
    """For D > 0, through the capacitance C = I + AᵀA with A = D^-½ P (Eqs. 12 to 17)."""

    def __init__(self, factor: Tensor, diag: Tensor, product: Tensor | None = None) -> None:
        """`product` is AᵀA, if it is already known."""
        self._factor = factor
        self._whiten = widen(diag).rsqrt()
        product = gram(factor, self._whiten) if product is None else product
        identity = _identity(product)
        self.ill_conditioned = bool((product > _LARGEST_SAFE_GRAM_ENTRY).any())
        if self.ill_conditioned:
            upper = self._triangle_by_qr(identity.expand_as(product))
        else:
            # The _ex form lets NaN parameters give a NaN result, which a training loop can detect.
            upper = torch.linalg.cholesky_ex(identity + product, upper=True).L
        self.log_det = _log_det(upper) - 2 * self._whiten.log().sum(-1)
        self.latent_root = torch.linalg.solve_triangular(upper, identity, upper=True)

    def _triangle_by_qr(self, upper: Tensor) -> Tensor:
        """The Cholesky factor of C from the QR of [I; A], which never squares A."""
        for block, whiten in row_blocks(self._factor, self._whiten):
            upper = torch.linalg.qr(torch.cat([upper, block * whiten.unsqueeze(-1)], -2)).R
        return upper

    def _solve(self, right: Tensor) -> Tensor:
        return apply(self.latent_root, apply(self.latent_root.mT, right))

    def _pull(self, value: Tensor, loc: Tensor, latent: Tensor | None = None) -> Tensor:
        """Aᵀ(z − Aw) for z = D^-½ (value − loc)."""
        parts = []
        for block, whiten, y, mu in row_blocks(self._factor, self._whiten, value, loc):
            residual = y - mu if latent is None else y - mu - apply(block, latent)
            parts.append(apply(block.mT, residual * whiten.square()))
        return torch.stack(parts).sum(0)

    def latent_mean(self, value: Tensor, loc: Tensor) -> Tensor:
        latent = self._solve(self._pull(value, loc))
        for _ in range(2 if self.ill_conditioned else 0):  # iterative refinement
            latent = latent + self._solve(self._pull(value, loc, latent) - latent)
        return latent

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        # ‖z − Aw‖² + ‖w‖² only adds, where the textbook zᵀz − zᵀAC⁻¹Aᵀz subtracts two huge numbers.
        latent = self.latent_mean(value, loc)
        total = latent.square().sum(-1)
        for block, whiten, y, mu in row_blocks(self._factor, self._whiten, value, loc):
            total = total + ((y - mu - apply(block, latent)) * whiten).square().sum(-1)
        return total


class PartlyNoiseless:
    """For a D with a few zeros: those entries are factorised densely, and the rest given them by Woodbury."""

    def __init__(self, factor: Tensor, diag: Tensor) -> None:
        is_zero = diag == 0
        zeros, rank = int(is_zero.sum(-1).max()), factor.shape[-1]
        singular = SingularCovarianceError(
            f"the covariance Σ is singular: cov_diag is zero at {zeros} entries, which the {rank} columns of "
            "cov_factor do not span. Add a small variance to cov_diag to get a density"
        )
        if zeros > rank:
            raise singular
        self._dense = is_zero.reshape(-1, diag.shape[-1]).any(0)
        rows, noise = widen(factor[..., self._dense, :]), widen(diag[..., self._dense])
        covariance = rows @ rows.mT + torch.diag_embed(noise)
        lower, failed = torch.linalg.cholesky_ex(covariance)
        pivots = lower.diagonal(dim1=-2, dim2=-1) / covariance.diagonal(dim1=-2, dim2=-1).sqrt()
        if failed.any() or not (pivots > _SMALLEST_RELATIVE_PIVOT).all():
            raise singular
        self._whiten = torch.linalg.solve_triangular(lower, _identity(lower), upper=False)
        self._gain = (self._whiten @ rows).mT
        # Andrews' square root of I − gain·gainᵀ. The inner where keeps the root's gradient finite at zero.
        noise_root = torch.diag_embed(torch.where(noise > 0, noise, 1).sqrt() * (noise > 0))
        update = self._gain @ torch.linalg.solve_triangular(lower + noise_root, rows, upper=False)
        self._root = _identity(update) - update
        self._other_rows = widen(factor[..., ~self._dense, :])
        self._others = Woodbury(self._other_rows @ self._root, diag[..., ~self._dense])
        self.log_det = _log_det(lower) + self._others.log_det
        self.latent_root = self._root @ self._others.latent_root

    def _observe_dense(self, value: Tensor, loc: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The whitened dense residual, the latent mean given it, and the others' residual."""
        residual = (widen(value) - widen(loc)).movedim(-1, 0)
        dense = self._dense.to(residual.device)
        whitened = apply(self._whiten, residual[dense].movedim(0, -1))
        return whitened, apply(self._gain, whitened), residual[~dense].movedim(0, -1)

    def latent_mean(self, value: Tensor, loc: Tensor) -> Tensor:
        _, latent, others = self._observe_dense(value, loc)
        return latent + apply(self._root, self._others.latent_mean(others, apply(self._other_rows, latent)))

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        whitened, latent, others = self._observe_dense(value, loc)
        given_dense = self._others.mahalanobis_squared(others, apply(self._other_rows, latent))
        return whitened.square().sum(-1) + given_dense
