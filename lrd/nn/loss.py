"""The scheduled four-term loss of the paper's Appendix E (Eqs. 35 to 39)."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.nn.head import HeadOutput
from lrd.nn.likelihood import diagonal_nll, low_rank_nll

_MARGINAL_WEIGHT = 0.15


class LossWeights(NamedTuple):
    """The weights of the `mean`, `diagonal`, `low_rank` and `joint` terms of the paper's Eq. 35."""

    mean: float
    diagonal: float
    low_rank: float
    joint: float


# For each schedule: the points of progress, and the four weights at each.
SCHEDULES: dict[str, dict[float, tuple[float, ...]]] = {
    # A convolution's factor would stay unused if the diagonal explained the residuals first.
    "staged": {0: (1, 0.02, 4, 0), 0.15: (1, 0.02, 4, 0), 0.35: (1, 0.05, 2, 0.3), 0.6: (1, 0, 0, 1)},
    "joint": {0: (1, 0, 0, 0.1), 0.1: (1, 0, 0, 1)},
}


def loss_weights(progress: float, schedule: str = "staged") -> LossWeights:
    """The weights at `progress`, from 0 at the first step to 1 at the last."""
    if not 0 <= progress <= 1:
        raise LrdError(f"progress runs from 0 to 1, not {progress!r}")
    points = SCHEDULES[schedule]
    weights = points[0]
    for start, end in pairwise(points):  # with no branch, for each of which torch would compile a graph
        share = min(max((progress - start) / (end - start), 0.0), 1.0)
        weights = tuple(
            (1 - share) * old + share * new for old, new in zip(weights, points[end], strict=True)
        )
    return LossWeights(*weights)


def marginal_loss(residual: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None = None) -> Tensor:
    """A fifth term, which fits each entry's total variance by the factor's length.

    The joint density hardly minds a factor that is twice too long, but every interval does.
    """
    return _MARGINAL_WEIGHT * diagonal_nll(residual, diag.detach() + factor.square().sum(-1), known)


def scheduled_loss(
    output: tuple[Tensor, Tensor, Tensor],
    target: Tensor,
    progress: float | LossWeights,
    reference_variance: float = 0.02,
) -> Tensor:
    """The loss in nats an entry, for a head's `output` and a (B, ...) `target` of S entries an image.

    Only the first term trains the mean. `reference_variance` scales the identity in Eqs. 36 and 38: set it
    near the mean squared error that you expect. The paper's value is 1, at which images in 0..1 give the
    factor almost no gradient. NaN and masked entries of the target are left out.

    A number as `progress` follows the schedule, and adds `marginal_loss` as the joint term comes in.
    `LossWeights` give the paper's four terms alone.
    """
    dtype = checks.common_dtype(*output)  # autocast may have narrowed them
    loc, factor, diag = (part.to(dtype) for part in output)
    target = checks.as_real("the target", target, loc.device).to(dtype)
    if loc.ndim == 1:  # one image without a batch axis
        loc, factor, diag, target = loc[None], factor[None], diag[None], target[None]
    if target.shape[:1] != loc.shape[:1] or target.numel() != loc.numel():
        raise LrdError(f"the target has shape {tuple(target.shape)}, but the head gave {tuple(loc.shape)}")
    if isinstance(output, HeadOutput) and target.ndim == 4 and 1 < target.shape[3] <= 4 < target.shape[1]:
        raise LrdError(
            f"the target of shape {tuple(target.shape)} seems to have its channels last, unlike the head: "
            "pass target.movedim(-1, 1). If they are first already, pass target.flatten(1)"
        )
    weights = progress if isinstance(progress, LossWeights) else loss_weights(progress)
    residual = target.reshape(loc.shape) - loc
    known = ~target.isnan().reshape(loc.shape)
    fixed, reference = residual.detach(), torch.full_like(diag, reference_variance)
    # Unlike a plain `if`, a comparison lets one compiled graph serve many values of `progress`.
    _, has_diagonal, has_low_rank, has_joint = (weight != 0 for weight in weights)
    loss = weights.mean * diagonal_nll(residual, reference, known)
    if has_diagonal:
        loss = loss + weights.diagonal * diagonal_nll(fixed, diag, known)
    if has_low_rank and has_joint:  # in one call, since each waits for the device
        about_reference, joint = low_rank_nll(fixed, factor, torch.stack([reference, diag]), known)
        loss = loss + weights.low_rank * about_reference + weights.joint * joint
    elif has_low_rank:
        loss = loss + weights.low_rank * low_rank_nll(fixed, factor, reference, known)
    elif has_joint:
        loss = loss + weights.joint * low_rank_nll(fixed, factor, diag, known)
    if has_joint and factor.shape[-1] and not isinstance(progress, LossWeights):
        loss = loss + weights.joint * marginal_loss(fixed, factor, diag, known)
    return loss
