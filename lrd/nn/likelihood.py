"""The LR+D negative log-likelihood for training, with its gradient in closed form.

Autograd through `LowRankGaussian.log_prob` gives the same numbers, in several times the time.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lrd.gaussian.blocks import widen

_LARGEST_FLOAT32_GRAM_ENTRY = 1e4  # its rounding then stays far below the identity that is added to it


class _LowRankNll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residual: Tensor, columns: Tensor, diag: Tensor) -> Tensor:
        """With A = D^-½ P, C = I + AᵀA and z = D^-½ r: w = C⁻¹Aᵀz, and the misfit is e = z − Aw."""
        scale = diag.rsqrt()
        whitened = columns * scale[:, None]
        capacitance = whitened @ whitened.mT
        if capacitance.numel() and capacitance.amax() > _LARGEST_FLOAT32_GRAM_ENTRY:
            whitened = widen(whitened)
            capacitance = whitened @ whitened.mT
        capacitance = widen(capacitance)
        capacitance.diagonal(dim1=1, dim2=2).add_(1)
        # The _ex form lets NaN parameters give a NaN loss, which the training loop detects.
        lower = torch.linalg.cholesky_ex(capacitance).L
        identity = torch.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
        inverse_root = torch.linalg.solve_triangular(lower, identity, upper=False)
        solved = (inverse_root.mT @ inverse_root).to(whitened) @ whitened
        z = (residual * scale).to(whitened)
        latent = solved @ z[..., None]
        misfit = z - (latent.mT @ whitened)[:, 0]

        by_diag = 0.5 * (1 - (solved * whitened).sum(1) - misfit.square()).to(diag) / diag
        by_columns = solved.baddbmm_(latent, misfit[:, None], alpha=-1).to(columns).mul_(scale[:, None])
        ctx.save_for_backward(misfit.to(scale) * scale, by_columns, by_diag)
        distance = (misfit.square().sum() + latent.square().sum()).to(diag)
        log_det = diag.log().sum() + 2 * lower.diagonal(dim1=1, dim2=2).log().sum().to(diag)
        return 0.5 * (distance + log_det)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        return tuple(upstream * gradient for gradient in ctx.saved_tensors)


def low_rank_nll(residual: Tensor, factor: Tensor, diag: Tensor) -> Tensor:
    """Nats an entry, for (B, S) residuals and diagonals, and (B, S, R) factors."""
    dtype = torch.promote_types(residual.dtype, torch.float32)
    with torch.autocast(residual.device.type, enabled=False):
        total = _LowRankNll.apply(residual.to(dtype), factor.mT.to(dtype), diag.to(dtype).expand_as(residual))
    return total / residual.numel() + 0.5 * math.log(2 * math.pi)


def diagonal_nll(residual: Tensor, variance: Tensor) -> Tensor:
    """The mean negative log density of independent entries."""
    return 0.5 * (residual.square() / variance + variance.log() + math.log(2 * math.pi)).mean()
