"""What a photo model's training step minimises. It reads only a random sample of each picture's pixels."""

from typing import Any

import torch
from torch import Tensor

from lrd.distributions.upsampling import Upsampling
from lrd.families.photo.affinity import Affinity
from lrd.families.photo.network import PhotoNetwork, mixed
from lrd.families.photo.views import View
from lrd.nn.likelihood import diagonal_nll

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
    pixels, hinted = _JOINT_ENTRIES // channels, _HINTS * channels
    errors = residual[:, :pixels].reshape(batch, -1, 1)
    covariance = Affinity(*(part[:, :pixels] for part in affinity)).dense()
    covariance = covariance + torch.diag_embed(_JITTER * covariance.diagonal(dim1=1, dim2=2))
    spread = (
        covariance[:, hinted:, :hinted]
        @ torch.linalg.solve_ex(covariance[:, :hinted, :hinted], errors[:, :hinted])[0]
    )
    left = (errors[:, hinted:] - spread).view(batch, -1, channels) * gain[:, _HINTS:pixels, :channels]
    return _DenseNll.apply(covariance, errors) / errors.numel(), _rms(left).mean()


def _rms(errors: Tensor) -> Tensor:
    return (errors.square().mean((1, 2)) + 1e-10).sqrt()


def photo_loss(network: PhotoNetwork, batch: View, generator: torch.Generator) -> Tensor:
    """The head runs in the type of the batch's tokens, which may be bfloat16."""
    body, dtype, device = network.body, batch.tokens.dtype, batch.maps.device
    tokens, maps = (values.to(dtype).permute(0, 3, 1, 2) for values in (batch.tokens, batch.maps))
    with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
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
    terms = [
        _MEAN_WEIGHT * size / network.scale,
        joint,
        _HINT_WEIGHT * after_hints / network.scale,
        _MARGINAL_WEIGHT * diagonal_nll(free, affinity.variance),
        _BASELINE_WEIGHT * diagonal_nll(residual, network.baseline_variance(log_sd)),
    ]
    return torch.stack(terms).sum()
