"""From T weight samples to one joint Gaussian (Eqs. 1 to 10)."""

import math

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.posterior.uncertainty import Rank, Uncertainty


def combine(
    means: Tensor,
    cov_factors: Tensor | None = None,
    cov_diags: Tensor | None = None,
    rank: Rank = 64,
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
