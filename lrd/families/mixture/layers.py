"""A fully connected trunk, and a head that predicts a mixture of LR+D Gaussians.

Each component stores a mean picture and a few columns. A small decoder, told the input's features and which
component is meant, corrects that mean and says how much each pixel varies. So a training example need only
pass through the component that it is assigned to.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.nn.head import VARIANCE_FLOOR
from lrd.posterior.dropout_mode import dropout

_COLUMN_GAIN = 2.0  # on the stored columns, so that they learn that much faster than the other weights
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


class ComponentOutput(NamedTuple):
    """n Gaussians over S pixels in 0..1."""

    logit: Tensor
    """(n, S): the mean is its sigmoid."""
    cov_factor: Tensor
    """(n, S, R)"""
    cov_diag: Tensor
    """(n, S)"""


class MixtureHead(nn.Module):
    """Maps (B, in_features) features to `components` Gaussians of rank `rank` over `size` pixels in 0..1."""

    def __init__(self, in_features: int, size: int, components: int, rank: int, width: int = 256) -> None:
        super().__init__()
        self.weights = nn.Linear(in_features, components)
        self.narrow = nn.Linear(in_features, width)
        self.embeddings = nn.Parameter(torch.randn(components, width) * 0.5)
        self.hidden = nn.Linear(width, width)
        self.pixels = PixelMaps(width, 3, size)
        self.logits = nn.Parameter(torch.zeros(components, size))
        self.columns = nn.Parameter(torch.randn(components, rank, size) * 0.02)

    @torch.no_grad()
    def start_from(self, targets: Tensor, assignments: Tensor) -> None:
        """Give each component the mean and the principal components of the (N, S) targets assigned to it."""
        overall, rank = targets.mean(0), self.columns.shape[1]
        for component in range(len(self.logits)):
            members = targets[assignments == component]
            mean = ((members.sum(0) + overall) / (len(members) + 1)).clamp(1e-4, 1 - 1e-4)
            self.logits[component] = mean.logit()
            if rank and len(members) > rank + 4:
                _, values, vectors = torch.svd_lowrank(members - mean, min(rank + 4, len(mean)))
                columns = (vectors * values).T[:rank] / len(members) ** 0.5
                self.columns[component] = columns / (mean * (1 - mean) + 1e-3).sqrt() / _COLUMN_GAIN

    def log_weights(self, features: Tensor) -> Tensor:
        """(B, K)"""
        return self.weights(features).log_softmax(-1)

    def components(self, features: Tensor, which: Tensor) -> ComponentOutput:
        """Component `which[i]` for `features[i]`. One row of features serves for all."""
        code = functional.silu(self.narrow(features) + self.embeddings[which])
        code = code + functional.silu(self.hidden(code))
        shift, log_diag, log_gate = self.pixels.maps(code)
        logit = self.logits[which] + shift
        gate = variance_about(logit, log_gate).sqrt() * _COLUMN_GAIN
        columns = gate[:, None] * self.columns.index_select(0, which)
        return ComponentOutput(logit, columns.mT, variance_about(logit, log_diag - 1) + VARIANCE_FLOOR)
