"""What a photo model's training step minimises. It reads only a random sample of each picture's pixels."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lrd.nn.affinity import Affinity
from lrd.nn.likelihood import diagonal_nll
from lrd.nn.muon import Muon
from lrd.nn.upsampling import Upsampling
from lrd.photos.network import PhotoNetwork, mixed
from lrd.posterior.stochastic import dropout
from lrd.training.photo_recipes import PhotoRecipe
from lrd.training.photo_views import View

_JOINT_ENTRIES, _HINTS = 256, 16
_MEAN_WEIGHT, _HINT_WEIGHT, _MARGINAL_WEIGHT, _BASELINE_WEIGHT = 6.0, 4.0, 0.3, 0.1
_JITTER = 1e-4


class _DenseNll(torch.autograd.Function):
    """−log N(r; 0, Σ) less its constant. The gradient ½ (Σ⁻¹ − Σ⁻¹rrᵀΣ⁻¹) is far cheaper than autograd's."""

    @staticmethod
    def forward(ctx: Any, covariance: Tensor, residual: Tensor) -> Tensor:
        root = torch.linalg.cholesky_ex(covariance).L
        precision = torch.cholesky_inverse(root)
        solved = precision @ residual
        ctx.save_for_backward(precision.baddbmm(solved, solved.mT, alpha=-1))
        return (residual * solved).sum() / 2 + root.diagonal(dim1=1, dim2=2).log().sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * (upstream / 2), None


def _covariance_losses(affinity: Affinity, residual: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    """On the first few pixels: the exact NLL an entry, and the RMS error that is left after some hints."""
    batch, _, channels = residual.shape
    pixels, told = _JOINT_ENTRIES // channels, _HINTS * channels
    errors = residual[:, :pixels].reshape(batch, -1, 1)
    covariance = Affinity(*(part[:, :pixels] for part in affinity)).dense()
    covariance = covariance + torch.diag_embed(_JITTER * covariance.diagonal(dim1=1, dim2=2))
    spread = (
        covariance[:, told:, :told] @ torch.linalg.solve_ex(covariance[:, :told, :told], errors[:, :told])[0]
    )
    left = (errors[:, told:] - spread).view(batch, -1, channels) * gain[:, _HINTS:pixels, :channels]
    return _DenseNll.apply(covariance, errors) / errors.numel(), _rms(left).mean()


def _rms(errors: Tensor) -> Tensor:
    return (errors.square().mean((1, 2)) + 1e-10).sqrt()


def photo_losses(
    network: PhotoNetwork, batch: View, recipe: PhotoRecipe, generator: torch.Generator | None, half: bool
) -> dict[str, Tensor]:
    """The loss's terms by name, each with its weight. With `half`, the head runs in bfloat16."""
    body, dtype, device = network.body, torch.bfloat16 if half else torch.float32, batch.maps.device
    tokens, maps = (values.to(dtype).permute(0, 3, 1, 2) for values in (batch.tokens, batch.maps))
    if generator is not None:
        tokens = dropout(tokens, recipe.feature_dropout, generator, shared_axes=2)
        if recipe.trunk_dropout:
            shown = torch.rand(len(tokens), 1, 1, 1, generator=generator) >= recipe.trunk_dropout
            tokens = tokens * shown.to(device)
    with torch.autocast(device.type, torch.bfloat16, enabled=half):
        features = body(body.neck(tokens), maps)
        on_grid = [
            network.coefficients(features, generator),
            body.covariance(features, (maps.shape[2], maps.shape[3])),
            body.baseline_out(features).float(),
        ]
    offsets = torch.arange(len(features), device=device)[:, None, None] * features.shape[1]
    upsample = Upsampling((batch.cells + offsets).flatten(0, 1), batch.weights.float().flatten(0, 1))
    at_pixels = upsample(torch.cat(on_grid, -1).flatten(0, 1)).unflatten(0, (len(features), -1))
    coefficients, covariance_maps, log_sd = at_pixels.split([part.shape[-1] for part in on_grid], -1)

    gain = batch.gain.float()
    error = batch.target.float() - mixed(coefficients, batch.guesses.float(), gain)
    # A picture is judged by its RMS error, and a flow by its endpoint error.
    size = _rms(error).mean() if network.task.output_is_picture else error.norm(dim=-1).mean()
    # Only the first term trains the mean.
    residual, affinity = error.detach() / gain, network.affinity(covariance_maps)
    free = residual @ network.task.basis.to(residual)
    joint, after_hints = _covariance_losses(affinity, free, gain)
    return {
        "mean": _MEAN_WEIGHT * size / network.scale,
        "joint": joint,
        "hints": _HINT_WEIGHT * after_hints / network.scale,
        "marginal": _MARGINAL_WEIGHT * diagonal_nll(free, affinity.variance),
        "baseline": _BASELINE_WEIGHT * diagonal_nll(residual, network.baseline_variance(log_sd)),
    }


def photo_optimisers(network: PhotoNetwork, learning_rate: float, weight_decay: float) -> list[Optimizer]:
    """Muon for the hidden layers' matrices, and AdamW for the output layers and the biases."""
    named = dict(network.named_parameters())
    hidden = [name for name, weight in named.items() if weight.ndim > 1 and "_out." not in name]
    muon = Muon([named.pop(name) for name in hidden], learning_rate, weight_decay)
    return [muon, torch.optim.AdamW(named.values(), learning_rate, betas=(0.9, 0.95), weight_decay=0)]
