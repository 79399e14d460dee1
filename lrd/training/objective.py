"""What a training step minimises, and with which optimisers."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from lrd.network import Network
from lrd.nn.likelihood import diagonal_nll
from lrd.nn.loss import loss_weights, marginal_loss, scheduled_loss
from lrd.nn.muon import Muon
from lrd.posterior import Draw
from lrd.training.recipes import Recipe

_DIAGONAL_HEAD_WEIGHT = 0.3
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 20


def optimisers_for(network: Network, learning_rate: float) -> list[Optimizer]:
    """Muon for the trunk's convolutions, and AdamW for the rest. Frozen weights are left out."""
    kernels = [
        weight
        for name, weight in network.trunk.named_parameters()
        if weight.requires_grad and weight.ndim == 4 and name.endswith("weight")
    ]
    others = [
        w for w in network.parameters() if w.requires_grad and not any(w is kernel for kernel in kernels)
    ]
    adam = torch.optim.AdamW(others, learning_rate, betas=(0.9, 0.95), weight_decay=0)
    return [Muon(kernels, learning_rate, _WEIGHT_DECAY), adam] if kernels else [adam]


def learning_rate_at(step: int, recipe: Recipe) -> float:
    """It warms up, holds, and falls to zero over the second half."""
    return recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, 2 - 2 * (step / recipe.steps))


def training_loss(output: Draw, target: Tensor, progress: float, recipe: Recipe) -> Tensor:
    if (own := recipe.task.own_loss(output, target, progress)) is not None:
        return own
    weights = loss_weights(progress, recipe.schedule)
    loc, factor, diag, baseline_diag = output
    residual = target - loc.detach()
    loss = scheduled_loss((loc, factor, diag), target, weights, recipe.architecture.reference_variance)
    if not factor.shape[-1]:
        return loss
    known = ~target.isnan() if target.isnan().any() else None
    marginal = marginal_loss(residual, factor, diag, known)
    baseline = 0.0 if baseline_diag is None else diagonal_nll(residual, baseline_diag, known)
    return loss + weights.joint * (marginal + _DIAGONAL_HEAD_WEIGHT * baseline) + weights.diagonal * baseline
