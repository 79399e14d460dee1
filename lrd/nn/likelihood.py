"""The likelihoods as training losses, in nats an entry. They check no value: NaN in gives NaN out."""

from torch import Tensor

from lrd.distributions import checks, density
from lrd.distributions.woodbury import LOG_2PI


def low_rank_nll(residual: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None = None) -> Tensor:
    """For (B, S) residuals and diagonals, and (B, S, R) factors. (V, B, S) diagonals give V losses.

    Entries where `known` is false are marginalised out.
    """
    distance, log_det, _ = density.terms(residual, residual.new_zeros(1), factor, diag, known)
    count = residual.numel() if known is None else known.sum().clamp_min(1).to(distance)
    each = 0.5 * ((distance + log_det).sum(-1) / count + LOG_2PI)
    return each.to(residual.device, checks.common_dtype(residual))


def diagonal_nll(residual: Tensor, variance: Tensor, known: Tensor | None = None) -> Tensor:
    """The mean negative log density of independent entries: of all, or of those that are `known`."""
    if known is None:
        return 0.5 * (residual.square() / variance + variance.log() + LOG_2PI).mean()
    each = residual.where(known, 0).square() / variance + variance.log() + LOG_2PI
    return 0.5 * each.where(known, 0).sum() / known.sum().clamp_min(1)
