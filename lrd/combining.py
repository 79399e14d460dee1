"""From T weight samples to one joint Gaussian (Eqs. 1 to 10)."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lrd.errors import LrdError, require_count
from lrd.gaussian import checks
from lrd.gaussian.distribution import LowRankGaussian


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """A prediction's joint distribution and its two parts, each truncated when it is first read."""

    _aleatoric: LowRankGaussian
    _epistemic: LowRankGaussian
    _rank: int | tuple[int, int] | None = None
    _update_diagonal: bool = True
    _joint: LowRankGaussian | None = None  # from a file, whose truncated parts no longer add up to it

    def __post_init__(self) -> None:
        if isinstance(self._rank, tuple | list) and len(self._rank) != 2:
            raise LrdError(f"separate ranks are a pair (aleatoric, epistemic), not {self._rank!r}")
        for rank in self._ranks if self._rank is not None else ():
            require_count("rank", rank)

    def __repr__(self) -> str:
        return f"Uncertainty(size={self._aleatoric.size}, rank={self._rank})"

    @property
    def _ranks(self) -> tuple[int | None, int | None]:
        return self._rank if isinstance(self._rank, tuple | list) else (self._rank, self._rank)

    def _truncated(self, part: LowRankGaussian, rank: int | None) -> LowRankGaussian:
        return part if rank is None else part.truncate(rank, self._update_diagonal)

    @cached_property
    def aleatoric(self) -> LowRankGaussian:
        """The noise that the networks themselves predict: the mean of their covariances."""
        return self._truncated(self._aleatoric, self._ranks[0])

    @cached_property
    def epistemic(self) -> LowRankGaussian:
        """The networks' disagreement: the covariance of their means. Usually singular."""
        return self._truncated(self._epistemic, self._ranks[1])

    @cached_property
    def joint(self) -> LowRankGaussian:
        """The sum of both covariances (Eq. 2)."""
        if isinstance(self._rank, tuple | list):
            return _add(self.aleatoric, self.epistemic)
        return self._truncated(self._joint or _add(self._aleatoric, self._epistemic), self._rank)

    def with_rank(self, rank: int | tuple[int, int] | None, update_diagonal: bool = True) -> "Uncertainty":
        """The same weight samples under another truncation; see `combine`."""
        return Uncertainty(self._aleatoric, self._epistemic, rank, update_diagonal, self._joint)

    def with_aleatoric(self, other: LowRankGaussian) -> "Uncertainty":
        """The same mean and epistemic part, with the covariance of `other` as the aleatoric part."""
        mean = self._epistemic.loc
        if other.loc.shape != mean.shape:
            raise LrdError(f"expected has shape {tuple(other.loc.shape)}; wanted {tuple(mean.shape)}")
        aleatoric = LowRankGaussian(mean, other.cov_factor, other.cov_diag)
        return Uncertainty(aleatoric, self._epistemic, self._rank, self._update_diagonal)


def _add(first: LowRankGaussian, second: LowRankGaussian) -> LowRankGaussian:
    factor = torch.cat([first.cov_factor, second.cov_factor], -1)
    return first._like(first.loc, factor, first.cov_diag + second.cov_diag)


def combine(
    means: Tensor,
    cov_factors: Tensor | None = None,
    cov_diags: Tensor | None = None,
    rank: int | tuple[int, int] | None = 64,
    *,
    update_diagonal: bool = True,
    expected: LowRankGaussian | None = None,
) -> Uncertainty:
    """Join the Gaussians that T weight samples predict.

    Args:
        means: (T, S), or (T, ..., S) for a batch.
        cov_factors: (T, S, Rw), or None for a diagonal head.
        cov_diags: (T, S), or None for networks that predict only a mean.
        rank: the columns kept by one SVD of the joint factor; a pair (aleatoric, epistemic) for separate
            SVDs; or None to keep all T (Rw + 1).
        update_diagonal: whether the dropped columns' variance moves to the diagonal (Eqs. 6 and 10).
        expected: the prediction under the expected weights. Its covariance then stands for the aleatoric
            part in place of `cov_factors` and `cov_diags` (Zepf et al., 2023).
    """
    means = checks.as_real("means", means)
    if means.ndim < 2 or not means.numel():
        raise LrdError(f"means has shape {tuple(means.shape)}; wanted (T, S) with T and S at least 1")
    factors = means.new_zeros(*means.shape, 0)
    factors = factors if cov_factors is None else checks.as_real("cov_factors", cov_factors)
    diags = torch.zeros_like(means) if cov_diags is None else checks.as_real("cov_diags", cov_diags)
    if factors.shape[:-1] != means.shape:
        wanted = ", ".join(map(str, means.shape))
        raise LrdError(f"cov_factors has shape {tuple(factors.shape)}; wanted ({wanted}, Rw) to match means")
    if diags.shape != means.shape:
        raise LrdError(f"cov_diags has shape {tuple(diags.shape)}; wanted {tuple(means.shape)}, like means")
    checks.require_finite("means", means)
    checks.require_finite("cov_factors", factors)
    checks.require_variances("cov_diags", diags)
    means, factors, diags = (
        t.to(checks.common_dtype(means, factors, diags)) for t in (means, factors, diags)
    )

    count, mean = len(means), means.mean(0)
    # One sample has no spread, and Eq. 4 would divide by zero.
    spread = (means - mean).movedim(0, -1) / math.sqrt(count - 1) if count > 1 else factors[0, ..., :0]
    epistemic = LowRankGaussian(mean, spread.contiguous(), torch.zeros_like(mean))  # Eq. 4
    stacked = factors.movedim(0, -2).flatten(-2) / math.sqrt(count)
    aleatoric = epistemic._like(mean, stacked, diags.mean(0))  # Eqs. 8 and 9
    uncertainty = Uncertainty(aleatoric, epistemic, rank, update_diagonal)
    return uncertainty if expected is None else uncertainty.with_aleatoric(expected)
