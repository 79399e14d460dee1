"""Fully connected layers, which suit small, aligned pictures such as digits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.posterior.stochastic import dropout

_LARGEST_LOG_VARIANCE = 2.0


class DenseTrunk(nn.Module):
    """Maps (B, inputs) pixels to (B, width) features. A `generator` turns dropout on."""

    def __init__(self, inputs: int, width: int, dropout_rate: float) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.stem = nn.Linear(inputs, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, pixels: Tensor, generator: torch.Generator | None = None) -> Tensor:
        features = functional.silu(self.stem(2 * pixels))
        for layer in self.layers:
            normalised = functional.layer_norm(features, features.shape[-1:])
            features = features + functional.silu(layer(self._drop(normalised, generator)))
        return self._drop(functional.layer_norm(features, features.shape[-1:]), generator)

    def _drop(self, features: Tensor, generator: torch.Generator | None) -> Tensor:
        return features if generator is None else dropout(features, self.dropout_rate, generator)


class PixelMaps(nn.Linear):
    """Maps (..., width) features to `count` maps of `size` entries, which start at zero."""

    def __init__(self, width: int, count: int, size: int) -> None:
        super().__init__(width, count * size)
        self.size = size
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def maps(self, features: Tensor) -> tuple[Tensor, ...]:
        # Every weight moves by the learning rate at once, so a wide layer needs a smaller input.
        return self(features * (4 / self.in_features**0.5)).split(self.size, -1)


def variance_about(logit: Tensor, log_share: Tensor) -> Tensor:
    """A share of m(1 − m), the most that a pixel in 0..1 can vary about its mean m = sigmoid(logit)."""
    logit = logit.detach()
    log_largest = logit - 2 * functional.softplus(logit)
    return (log_largest + log_share).clamp(-20, _LARGEST_LOG_VARIANCE).exp()
