"""Determinants, solves and conditioning with Σ = D + PPᵀ (the paper's Appendix D.1).

Write y = μ + Pw + ε with w ~ N(0, I) and ε ~ N(0, D). Everything here follows from the posterior of the
R latent values w given y: the Mahalanobis term, and conditioning too.

Each factorisation has `log_det` and `mahalanobis_squared(value, loc)`, in float64. Those of `factorise` also
have `latent_mean(value, loc)`, which is E[w | y], and `latent_root`, a W with WWᵀ = Cov[w | y].
"""

import torch
from torch import Tensor

from lrd.distributions.blocks import apply, gram, row_blocks, times, widen
from lrd.distributions.checks import anywhere
from lrd.distributions.woodbury import Woodbury, identity_like, log_det_from
from lrd.errors import SingularCovarianceError

_LARGEST_SAFE_DENSE_ENTRY = 1e7  # lower than for Woodbury, because rounding here also enters the distance
_SMALLEST_RELATIVE_PIVOT = 1e-6

Parameters = tuple[Tensor, Tensor, Tensor]
"""loc, cov_factor and cov_diag."""


class Dense:
    """For D > 0 and more columns than entries, through I + AAᵀ with A = D^-½ P."""

    def __init__(self, whiten: Tensor, product: Tensor) -> None:
        identity = identity_like(product)
        lower = torch.linalg.cholesky_ex(identity + product).L
        self.log_det = log_det_from(lower) - 2 * whiten.log().sum(-1)
        self._root = torch.linalg.solve_triangular(lower, identity, upper=False) * whiten.unsqueeze(-2)

    def mahalanobis_squared(self, value: Tensor, loc: Tensor) -> Tensor:
        return apply(self._root, widen(value) - widen(loc)).square().sum(-1)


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
        self._whiten = torch.linalg.solve_triangular(lower, identity_like(lower), upper=False)
        self._gain = (self._whiten @ rows).mT
        # Andrews' square root of I − gain·gainᵀ. The inner where keeps the root's gradient finite at zero.
        noise_root = torch.diag_embed(torch.where(noise > 0, noise, 1).sqrt() * (noise > 0))
        update = self._gain @ torch.linalg.solve_triangular(lower + noise_root, rows, upper=False)
        self._root = identity_like(update) - update
        self._other_rows = widen(factor[..., ~self._dense, :])
        self._others = Woodbury(self._other_rows @ self._root, diag[..., ~self._dense])
        self.log_det = log_det_from(lower) + self._others.log_det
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


def factorise(factor: Tensor, diag: Tensor) -> Woodbury | PartlyNoiseless:
    return PartlyNoiseless(factor, diag) if anywhere(diag == 0) else Woodbury(factor, diag)


def density(factor: Tensor, diag: Tensor) -> Dense | Woodbury | PartlyNoiseless:
    """Through the smaller of the R×R and the S×S matrix, where both are safe."""
    if factor.shape[-1] > factor.shape[-2] and not anywhere(~(diag > 0)):
        whiten = widen(diag).rsqrt()
        product = gram(factor.mT) * whiten.unsqueeze(-1) * whiten.unsqueeze(-2)
        if not anywhere(product > _LARGEST_SAFE_DENSE_ENTRY):
            return Dense(whiten, product)
    return factorise(factor, diag)


def conditioned(
    prior: Parameters, seen: Tensor, values: Tensor, noise: Tensor, keep_observed: bool
) -> Parameters:
    """The parameters given `values` at the positions `seen`, measured with noise of variance `noise`."""
    prior_loc, prior_factor, diag = prior
    size = prior_loc.shape[-1]
    total = widen(diag[..., seen]) + widen(noise)
    solver = factorise(prior_factor[..., seen, :], total)
    latent = solver.latent_mean(values, prior_loc[..., seen])
    shift = [apply(block, latent) for (block,) in row_blocks(prior_factor)]
    loc = (widen(prior_loc) + torch.cat(shift, -1)).to(prior_loc)
    factor = times(prior_factor, solver.latent_root)
    if not keep_observed:
        others = torch.ones(size, dtype=torch.bool, device=loc.device).index_fill(0, seen, False)
        return loc[..., others], factor[..., others, :], diag[..., others]

    # An observed entry is a precision-weighted average of its measurement and of μ + Pw.
    shrinkage = (widen(noise) / torch.where(total > 0, total, 1)).to(loc)
    scale = loc.new_ones(*shrinkage.shape[:-1], size).index_copy(-1, seen, shrinkage)
    loc = loc.index_copy(-1, seen, shrinkage * loc[..., seen] + (1 - shrinkage) * values.to(loc))
    return loc, factor * scale.unsqueeze(-1), diag * scale
