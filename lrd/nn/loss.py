"""The scheduled four-term loss of the paper's Appendix E (Eqs. 35 to 39)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrd.errors import LrdError
from lrd.gaussian.distribution import LowRankGaussian


class LossWeights(NamedTuple):
    """λ_M, λ_D, λ_LR and λ_LRD of Eq. 35."""

    mean: float
    diagonal: float
    low_rank: float
    joint: float


def loss_weights(progress: float) -> LossWeights:
    """The weights at `progress`, from 0 at the first step to 1 at the last.

    The low-rank term leads. If the diagonal explained the residuals first, the factor would stay unused.
    """
    if not 0 <= progress <= 1:
        raise LrdError(f"progress runs from 0 to 1, not {progress!r}")
    knots = (0.0, 0.15, 0.35, 0.6)
    schedule = (1, 1, 1, 1), (0.02, 0.02, 0.05, 0), (4, 4, 2, 0), (0, 0, 0.3, 1)
    return LossWeights(*(float(np.interp(progress, knots, values)) for values in schedule))


def diagonal_nll(residual: Tensor, variance: Tensor) -> Tensor:
    """The mean negative log density of independent entries."""
    return 0.5 * (residual.square() / variance + variance.log() + math.log(2 * math.pi)).mean()


def scheduled_loss(
    output: tuple[Tensor, Tensor, Tensor],
    target: Tensor,
    progress: float | LossWeights,
    reference_variance: float = 0.02,
) -> Tensor:
    """The loss in nats an entry, for a head's `output` and a (B, ...) `target` of S entries an image.

    Only the first term trains the mean. `reference_variance` scales the identity in Eqs. 36 and 38: set it
    near the mean squared error that you expect. The paper's value is 1, at which images in 0..1 give the
    factor almost no gradient.
    """
    loc, factor, diag = output
    if target.shape[:1] != loc.shape[:1] or target.numel() != loc.numel():
        raise LrdError(f"the target has shape {tuple(target.shape)}, but the head gave {tuple(loc.shape)}")
    weights = progress if isinstance(progress, LossWeights) else loss_weights(progress)
    target = target.reshape(loc.shape)
    reference = torch.full_like(diag[0], reference_variance)

    def low_rank_nll(cov_diag: Tensor) -> Tensor:
        gaussian = LowRankGaussian(loc.detach(), factor, cov_diag, validate_args=False)
        return -gaussian.log_prob(target).mean() / loc.shape[-1]

    loss = weights.mean * diagonal_nll(target - loc, reference)
    if weights.diagonal:
        loss = loss + weights.diagonal * diagonal_nll(target - loc.detach(), diag)
    if weights.low_rank:
        loss = loss + weights.low_rank * low_rank_nll(reference)
    if weights.joint:
        loss = loss + weights.joint * low_rank_nll(diag)
    return loss
