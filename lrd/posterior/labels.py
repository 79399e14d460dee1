"""A Gaussian over logits, read as whole alternative masks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lrd.errors import LrdError, require_count
from lrd.gaussian import checks
from lrd.gaussian.calibration import require_level
from lrd.gaussian.distribution import LowRankGaussian
from lrd.posterior.uncertainty import Uncertainty

AREA_SAMPLES = 1000
_SURE = 5.0  # standard deviations from zero, beyond which a pixel changes in one draw of three million
_ENTRIES_AT_ONCE, _MOST_ENTRIES = 1 << 22, 1 << 31


def _undecided(logits: LowRankGaussian) -> Tensor:
    return logits.mean.abs() < _SURE * logits.stddev


def _label_draws(logits: LowRankGaussian, chosen: Tensor, count: int, seed: int) -> Iterator[Tensor]:
    """The labels of the `chosen` pixels, some draws at a time."""
    require_count("count", count, 1, _MOST_ENTRIES // logits.size)
    require_count("seed", seed)
    few = logits._like(logits.loc[chosen], logits.cov_factor[chosen], logits.cov_diag[chosen])
    generator, at_once = torch.Generator().manual_seed(seed), max(_ENTRIES_AT_ONCE // few.size, 1)
    for done in range(0, count, at_once):
        yield few.sample((min(at_once, count - done),), generator) > 0


def sample_labels(logits: LowRankGaussian, count: int, seed: int = 0) -> Tensor:
    """(count, S): true where a draw of the logits is positive."""
    chosen = _undecided(logits)
    chosen[0] = True  # a distribution has at least one entry
    drawn = torch.cat(list(_label_draws(logits, chosen, count, seed)))
    labels = (logits.mean > 0).repeat(count, 1)
    labels[:, chosen] = drawn
    return labels


def sample_areas(logits: LowRankGaussian, region: Tensor, count: int = AREA_SAMPLES, seed: int = 0) -> Tensor:
    """(count,): the foreground pixels of each draw within an (S,) mask."""
    chosen = _undecided(logits) & region
    chosen[region.byte().argmax()] = True
    settled = ((logits.mean > 0) & region & ~chosen).sum()
    return torch.cat([drawn.sum(1) for drawn in _label_draws(logits, chosen, count, seed)]).double() + settled


def central_interval(samples: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """Between two of the (..., n) samples themselves."""
    require_level(level)
    return (
        samples.quantile((1 - level) / 2, -1, interpolation="lower"),
        samples.quantile((1 + level) / 2, -1, interpolation="higher"),
    )


@dataclass(frozen=True, repr=False)
class LabelUncertainty(Uncertainty):
    """Its distributions are over logits, and a pixel is foreground where its logit is positive."""

    @classmethod
    def of(cls, logits: LowRankGaussian, shape: tuple[int, ...]) -> "LabelUncertainty":
        """Any Gaussian over the logits of an (H, W) mask."""
        if logits.size != math.prod(shape):
            raise LrdError(f"{logits.size} logits do not make a mask of shape {tuple(shape)}")
        nothing = LowRankGaussian(logits.loc, logits.cov_factor[..., :0], torch.zeros_like(logits.loc))
        return cls(logits, nothing, _joint=logits, _shape=tuple(shape))

    def _members(self) -> list[LowRankGaussian]:
        return list(self.joint) if self.joint.batch_shape else [self.joint]

    @property
    def labels(self) -> Tensor:
        """(H, W): the mask that is right at the most pixels, on average."""
        return (self.mean > 0).unflatten(-1, self.shape)

    @property
    def probability(self) -> Tensor:
        """(H, W): each pixel's chance of being foreground."""
        return 1 - self.shaped.cdf(0.0)

    def sample_labels(self, count: int = 1, seed: int = 0) -> Tensor:
        """(count, H, W) whole masks, as booleans."""
        drawn = torch.stack([sample_labels(member, count, seed) for member in self._members()], 1)
        return drawn.view(count, *self.joint.batch_shape, *self.shape)

    def sample_areas(self, region: Any = None, count: int = AREA_SAMPLES, seed: int = 0) -> Tensor:
        """(count,) areas of the foreground in pixels: of the whole picture, or within an (H, W) mask."""
        mask = checks.as_real("the region", torch.ones(self.shape) if region is None else region) != 0
        if not checks.same_layout(mask.shape, self.shape) or not mask.any():
            raise LrdError(f"a region is a mask of shape {self.shape} with at least one pixel chosen")
        mask = mask.flatten().to(self.mean.device)
        areas = torch.stack([sample_areas(member, mask, count, seed) for member in self._members()], 1)
        return areas.view(count, *self.joint.batch_shape)

    def area_interval(self, level: float = 0.9, region: Any = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """The ends of that area's central interval."""
        return central_interval(self.sample_areas(region, seed=seed).movedim(0, -1), level)
