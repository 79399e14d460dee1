"""A covariance in which alike pixels err together, and its best low-rank form for one picture.

The network places each pixel i at a point eᵢ of a learned space, and

    Cov(yᵢ, yⱼ) = k(eᵢ, eⱼ) AᵢAⱼᵀ + GᵢGⱼᵀ + δᵢⱼ diag(nᵢ),    k(e, e') = 1 / (1 + |e − e'|²).

A head that predicts the factor's columns must spend each on the same kind of thing in every picture. Here
the columns are found afresh for each picture, so they go to the objects that it has.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lrd.distributions import spectrum
from lrd.nn.head import VARIANCE_FLOOR

EMBEDDING, SHARED_COLUMNS = 24, 2
_LANDMARKS = 320
_JITTER = 1e-4
_LARGEST_LOG_SD = 8.0


def affinity_maps(channels: int) -> int:
    """How many maps `Affinity.from_maps` reads."""
    return EMBEDDING + channels * (channels + SHARED_COLUMNS + 1) + 1


def _kernel(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.square().sum(-1)[..., :, None] + second.square().sum(-1)[..., None, :]
    return 1 / (1 + (lengths - 2 * first @ second.mT).clamp_min(0))


class Affinity(NamedTuple):
    """The covariance of N pixels with C channels each."""

    embedding: Tensor
    """e: (..., N, E)"""
    amplitude: Tensor
    """A: (..., N, C, C)"""
    shared: Tensor
    """G: (..., N, C, SHARED_COLUMNS), for what moves the whole picture at once"""
    noise: Tensor
    """n: (..., N, C)"""

    @classmethod
    def from_maps(cls, maps: Tensor, channels: int, scale: float) -> "Affinity":
        """For (..., N, affinity_maps) outputs of a network. Zeros give errors of about `scale`."""
        sizes = [EMBEDDING, channels**2, channels * SHARED_COLUMNS, channels, 1]
        embedding, mixing, shared, log_noise, log_sd = maps.split(sizes, -1)
        sd = scale * log_sd.clamp_max(_LARGEST_LOG_SD).exp()
        mixing = mixing.unflatten(-1, (channels, channels)) + torch.eye(channels, device=maps.device)
        noise = (sd * (log_noise.clamp_max(_LARGEST_LOG_SD) - 1).exp()).square() + VARIANCE_FLOOR
        return cls(embedding, mixing * sd[..., None], (shared * sd).unflatten(-1, (channels, -1)), noise)

    @property
    def variance(self) -> Tensor:
        """(..., N, C)"""
        return self.amplitude.square().sum(-1) + self.shared.square().sum(-1) + self.noise

    def dense(self) -> Tensor:
        """(..., N C, N C), a pixel's channels side by side. For the few pixels that a training step reads."""
        channels = self.noise.shape[-1]
        amplitude, shared = self.amplitude.flatten(-3, -2), self.shared.flatten(-3, -2)
        kernel = _kernel(self.embedding, self.embedding)
        products = (amplitude @ amplitude.mT).unflatten(-1, (-1, channels)).unflatten(-3, (-1, channels))
        alike = (products * kernel[..., :, None, :, None]).flatten(-2).flatten(-3, -2)
        return alike + shared @ shared.mT + torch.diag_embed(self.noise.flatten(-2))

    def low_rank(self, modes: int, weights: Tensor) -> tuple[Tensor, Tensor]:
        """An unbatched (N, C, R) factor from the kernel's `modes` strongest modes, and the (N, C) diagonal.

        The modes come from Nyström's method. What they miss joins the diagonal, so the variances are exact.
        The (N,) `weights` say how much each pixel's error counts.
        """
        strength = weights * self.amplitude.square().sum((1, 2)).sqrt()
        # Landmarks are denser where errors are larger. Golden-ratio steps avoid lining up with the rows.
        quantiles = (torch.arange(1, _LANDMARKS + 1).to(strength) * (math.sqrt(5) - 1) / 2).frac()
        totals = strength.cumsum(0)
        landmarks = self.embedding[torch.searchsorted(totals, quantiles * totals[-1]).unique()]
        among = _kernel(landmarks.double(), landmarks.double())
        root = torch.linalg.cholesky(among + _JITTER * torch.eye(len(among)).to(among)).to(strength)
        features = torch.linalg.solve_triangular(root, _kernel(landmarks, self.embedding), upper=False).T
        rotation = spectrum.leading_rotation(features * strength[:, None], min(modes, len(landmarks)))[1]
        features = features @ rotation.to(features)
        alike = (self.amplitude[..., None] * features[:, None, None]).flatten(2)
        missed = (1 - features.square().sum(1, keepdim=True)).clamp_min(0) * self.amplitude.square().sum(-1)
        return torch.cat([alike, self.shared], -1), self.noise + missed
