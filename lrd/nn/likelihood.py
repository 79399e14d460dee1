"""The likelihoods as training losses.

`LowRankGaussian.log_prob` runs the same solver. Here it may stay in float32, and its gradient is taken in
closed form, which is several times quicker than autograd.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lrd.distributions.woodbury import LOG_2PI, Woodbury


class _LowRankNll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residual: Tensor, factor: Tensor, diag: Tensor) -> Tensor:
        solver = Woodbury(factor, diag, may_stay_narrow=True)
        distance, gradients = solver.distance_and_gradients(residual)
        ctx.save_for_backward(*(gradient.to(residual) for gradient in gradients))
        return 0.5 * (distance + solver.log_det).sum().to(residual)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        return tuple(upstream * gradient for gradient in ctx.saved_tensors)


def low_rank_nll(residual: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None = None) -> Tensor:
    """Nats an entry, for (B, S) residuals and diagonals, and (B, S, R) factors.

    Entries where `known` is false are marginalised out.
    """
    dtype = torch.promote_types(residual.dtype, torch.float32)
    if known is not None:
        # Each becomes an independent N(0, 1) seen at 0, which adds nothing but the constant.
        residual, diag = residual.where(known, 0), diag.where(known, 1)
        factor = factor * known.unsqueeze(-1)
    with torch.autocast(residual.device.type, enabled=False):
        total = _LowRankNll.apply(residual.to(dtype), factor.to(dtype), diag.to(dtype).expand_as(residual))
    return total / (residual.numel() if known is None else known.sum().clamp_min(1)) + 0.5 * LOG_2PI


def diagonal_nll(residual: Tensor, variance: Tensor, known: Tensor | None = None) -> Tensor:
    """The mean negative log density of independent entries: of all, or of those that are `known`."""
    if known is None:
        return 0.5 * (residual.square() / variance + variance.log() + LOG_2PI).mean()
    each = residual.where(known, 0).square() / variance + variance.log() + LOG_2PI
    return 0.5 * each.where(known, 0).sum() / known.sum().clamp_min(1)
