"""A Gaussian over logits, read as whole alternative masks."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.calibration import require_level
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count

AREA_SAMPLES = 1000
_DECIDED = 5.0  # standard deviations from zero, beyond which a pixel changes in one draw of three million
_ENTRIES_IN_CACHE, _ENTRIES_AT_ONCE, _MOST_ENTRIES = 1 << 18, 1 << 22, 1 << 31
_NORMAL_COUNT_VARIANCE = 100  # from which a rounded normal's CDF is within 0.007 of the count's
_LEAST_VARIANCE = 1e-30


def _undecided(logits: LowRankGaussian) -> Tensor:
    return logits.mean.abs() < _DECIDED * logits.stddev


def _require_draws(logits: LowRankGaussian, count: int, seed: int) -> None:
    require_count("count", count, 1, _MOST_ENTRIES // logits.size)
    require_count("seed", seed)


def _sample_labels(logits: LowRankGaussian, count: int, seed: int) -> Tensor:
    """(count, S): true where a draw of the logits is positive."""
    _require_draws(logits, count, seed)
    chosen = _undecided(logits)
    chosen[0] = True  # a distribution has at least one entry
    few, generator = logits.marginal(chosen), torch.Generator().manual_seed(seed)
    labels = (logits.mean > 0).repeat(count, 1)
    for some in labels.split(max(_ENTRIES_AT_ONCE // few.size, 1)):
        some[:, chosen] = few.sample((len(some),), generator) > 0
    return labels


def sample_areas(logits: LowRankGaussian, region: Tensor, count: int = AREA_SAMPLES, seed: int = 0) -> Tensor:
    """(count,): the foreground pixels of each draw within an (S,) mask."""
    _require_draws(logits, count, seed)
    chosen = _undecided(logits) & region
    decided = ((logits.mean > 0) & region & ~chosen).sum().double()
    if not chosen.any():
        return decided.repeat(count)
    return decided + _areas(logits.marginal(chosen), count, torch.Generator().manual_seed(seed))


@torch.no_grad()
def _areas(logits: LowRankGaussian, count: int, generator: torch.Generator) -> Tensor:
    """Given the factor's weights, pixels are independent, so their count has a known mean and variance.

    Where many pixels are undecided, that count is as good as normal. Otherwise each pixel is drawn.
    """
    weights = torch.randn(count, logits.rank, generator=generator).to(logits.loc)
    mean, variance = _count_moments(logits, weights if logits.rank else weights[:1])
    areas = (mean + variance.sqrt() * torch.randn(count, generator=generator).to(mean)).round()
    too_few = (variance < _NORMAL_COUNT_VARIANCE).expand(count).nonzero()[:, 0]
    for draws in too_few.split(max(_ENTRIES_AT_ONCE // logits.size, 1)):
        noise = torch.randn(len(draws), logits.size, generator=generator).to(weights) * logits.cov_diag.sqrt()
        areas[draws] = (logits.loc + weights[draws] @ logits.cov_factor.T + noise > 0).sum(1).double()
    return areas


def _count_moments(logits: LowRankGaussian, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Σp and Σp(1 − p) over the pixels for each row w of `weights`, where p = Φ((μ + Pw) / √D)."""
    scale = (2 * logits.cov_diag).clamp_min(_LEAST_VARIANCE).rsqrt()
    loc, factor = logits.loc * scale, logits.cov_factor * scale[:, None]
    total, squares = torch.zeros(2, len(weights), dtype=torch.float64, device=weights.device)
    at_once = max(_ENTRIES_IN_CACHE // len(weights), 1)
    for some_loc, some_rows in zip(loc.split(at_once), factor.split(at_once), strict=True):
        signed = torch.addmm(some_loc, weights, some_rows.T).erf_()  # 2p − 1
        total += signed.sum(1)
        squares += signed.square_().sum(1)
    return (logits.size + total) / 2, (logits.size - squares).clamp_min(0) / 4


def central_interval(samples: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """The central interval of (..., n) samples. Its ends are samples, so an area's are whole numbers."""
    require_level(level)
    return (
        samples.quantile((1 - level) / 2, -1, interpolation="lower"),
        samples.quantile((1 + level) / 2, -1, interpolation="higher"),
    )


def dice(labels: Tensor, mask: Tensor) -> float:
    """Twice the overlap over the sum of the areas. Two empty masks agree."""
    total = int(labels.sum() + mask.sum())
    return 2 * int((labels & mask).sum()) / total if total else 1.0


@dataclass(frozen=True)
class LabelUncertainty:
    """A distribution of masks: a pixel is foreground where its logit is positive."""

    logits: LowRankGaussian
    shape: tuple[int, ...]

    @classmethod
    def of(cls, logits: LowRankGaussian, shape: tuple[int, ...]) -> "LabelUncertainty":
        """For any Gaussian over the logits of an (H, W) mask."""
        if logits.size != math.prod(shape):
            raise LrdError(f"{logits.size} logits do not make a mask of shape {tuple(shape)}")
        return cls(logits, tuple(shape))

    def _members(self) -> list[LowRankGaussian]:
        return list(self.logits) if self.logits.batch_shape else [self.logits]

    @property
    def labels(self) -> Tensor:
        """(H, W): the mask that is right at the most pixels, on average."""
        return (self.logits.mean > 0).unflatten(-1, self.shape)

    @property
    def probability(self) -> Tensor:
        """(H, W): each pixel's chance of being foreground."""
        return 1 - self.logits.cdf(0.0).unflatten(-1, self.shape)

    def sample_labels(self, count: int = 1, seed: int = 0) -> Tensor:
        """(count, H, W) whole masks, as booleans."""
        drawn = torch.stack([_sample_labels(member, count, seed) for member in self._members()], 1)
        return drawn.view(count, *self.logits.batch_shape, *self.shape)

    def sample_areas(self, region: Any = None, count: int = AREA_SAMPLES, seed: int = 0) -> Tensor:
        """(count,) areas of the foreground in pixels: of the whole picture, or within an (H, W) mask."""
        mask = checks.as_real("the region", torch.ones(self.shape) if region is None else region) != 0
        if not checks.same_layout(mask.shape, self.shape) or not mask.any():
            raise LrdError(f"a region is a mask of shape {self.shape} with at least one pixel chosen")
        mask = mask.flatten().to(self.logits.mean.device)
        areas = torch.stack([sample_areas(member, mask, count, seed) for member in self._members()], 1)
        return areas.view(count, *self.logits.batch_shape)

    def area_interval(self, level: float = 0.9, region: Any = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """The ends of that area's central interval."""
        return central_interval(self.sample_areas(region, seed=seed).movedim(0, -1), level)
