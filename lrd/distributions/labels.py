"""A Gaussian over logits, read as whole alternative masks or label maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.calibration import require_level
from lrd.distributions.classes import by_class, probabilities, winners
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count

Label = int | Sequence[int] | None
"""A class, or several that count together. None is a mask's foreground, or else each class in turn."""
AREA_SAMPLES = 1000
_DECIDED = 5.0  # standard deviations from zero, beyond which a pixel changes in one draw of three million
_ENTRIES_IN_CACHE, _ENTRIES_AT_ONCE, _MOST_ENTRIES = 1 << 18, 1 << 22, 1 << 31
_NORMAL_COUNT_VARIANCE = 100  # from which a rounded normal's CDF is within 0.007 of the count's
_LEAST_VARIANCE = 1e-30
_LEAST_COST_OF_A_DRAW = 1 << 11  # in entries, so that there are at most a million


def _undecided(logits: LowRankGaussian) -> Tensor:
    return logits.mean.abs() < _DECIDED * logits.stddev


def _sample_masks(logits: LowRankGaussian, count: int, seed: int) -> Tensor:
    """(count, S): true where a draw of the logits is positive."""
    chosen = _undecided(logits)
    chosen[0] = True  # a distribution has at least one entry
    few, generator = logits.marginal(chosen), torch.Generator().manual_seed(seed)
    labels = (logits.mean > 0).repeat(count, 1)
    for some in labels.split(max(_ENTRIES_AT_ONCE // few.size, 1)):
        some[:, chosen] = few.sample((len(some),), generator) > 0
    return labels


@torch.no_grad()
def _mask_areas(logits: LowRankGaussian, region: Tensor, count: int, seed: int) -> Tensor:
    """(count,): the foreground pixels of each draw within an (S,) mask.

    Given the factor's weights, pixels are independent, so their count has a known mean and variance. Where
    many pixels are undecided, that count is as good as normal. Otherwise each pixel is drawn.
    """
    chosen = _undecided(logits) & region
    decided = ((logits.mean > 0) & region & ~chosen).sum().double()
    if not chosen.any():
        return decided.repeat(count)
    few, generator = logits.marginal(chosen), torch.Generator().manual_seed(seed)
    weights = torch.randn(count, few.rank, generator=generator).to(few.loc)
    mean, variance = _count_moments(few, weights if few.rank else weights[:1])
    areas = (mean + variance.sqrt() * torch.randn(count, generator=generator).to(mean)).round()
    not_normal = (variance < _NORMAL_COUNT_VARIANCE).expand(count).nonzero()[:, 0]
    for draws in not_normal.split(max(_ENTRIES_AT_ONCE // few.size, 1)):
        noise = torch.randn(len(draws), few.size, generator=generator).to(weights) * few.cov_diag.sqrt()
        areas[draws] = (few.loc + weights[draws] @ few.cov_factor.T + noise > 0).sum(1).double()
    return decided + areas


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
    """A distribution of label maps of `shape`, in one to three dimensions, from a Gaussian over `logits`.

    With a logit for each class, in the order (C, ...), a pixel takes the class whose logit is largest. With
    one logit a pixel it is a mask, whose foreground is where that is positive.
    Made by `of`, and a prediction's is `u.masks`.
    """

    logits: LowRankGaussian
    shape: tuple[int, ...]
    _without_biases: Tensor = field(repr=False)
    _last_areas: dict[Any, Tensor] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls, logits: LowRankGaussian, shape: tuple[int, ...], biases: Sequence[float] = ()
    ) -> "LabelUncertainty":
        """That of any Gaussian over the `logits` of a map of `shape`.

        `biases` are added class by class for draws, chances and areas, but not for `labels`.
        """
        if not math.prod(shape) or logits.size % (pixels := math.prod(shape)):
            raise LrdError(f"{logits.size} logits do not make a mask of shape {tuple(shape)}")
        mean = logits.mean
        if biases:
            biased = mean + mean.new_tensor(biases).repeat_interleave(pixels)
            logits = logits._like(biased, logits._factor, logits._diag)
        return cls(logits, tuple(shape), mean)

    @property
    def classes(self) -> int:
        """The number C of logits that a pixel has, which is 1 for a mask."""
        return self.logits.size // math.prod(self.shape)

    def _members(self) -> list[LowRankGaussian]:
        return list(self.logits) if self.logits.batch_shape else [self.logits]

    def labels_of(self, logits: Tensor) -> Tensor:
        """The label maps of any (..., S) `logits`: booleans for a mask, and otherwise whole numbers."""
        labels = logits > 0 if self.classes == 1 else logits.unflatten(-1, (self.classes, -1)).max(-2).indices
        return labels.reshape((*logits.shape[:-1], *self.shape))

    def indicators(self, labels: Tensor) -> Tensor:
        """Maps of `labels` as booleans in the logits' shape, which say where each class is."""
        if self.classes == 1:
            return labels
        each = torch.arange(self.classes, device=labels.device).view(-1, *(1,) * len(self.shape))
        return labels.unsqueeze(-1 - len(self.shape)) == each

    @property
    def labels(self) -> Tensor:
        """The label map of the mean logits, as the network gave them."""
        # A rare class's bias offsets its wide spread, and alone would remove the class from the map.
        return self.labels_of(self._without_biases)

    @property
    def probability(self) -> Tensor:
        """Each class's chance at each pixel, (C, ...), to about 0.01. A mask's is exact, and has no C."""
        if self.classes == 1:
            return 1 - self.logits.cdf(0.0).reshape((*self.logits.batch_shape, *self.shape))
        chances = torch.stack([probabilities(by_class(own, self.classes)) for own in self._members()])
        return chances.view(*self.logits.batch_shape, self.classes, *self.shape)

    def _require_draws(self, count: int, seed: int, entries_each: int) -> None:
        require_count("count", count, 1, _MOST_ENTRIES // entries_each)
        require_count("seed", seed)

    def _sample_labels(self, member: LowRankGaussian, count: int, seed: int) -> Tensor:
        if self.classes == 1:
            return _sample_masks(member, count, seed)
        labels = self.labels_of(member.mean).flatten().repeat(count, 1)
        pixels, generator = torch.arange(labels.shape[1]), torch.Generator().manual_seed(seed)
        for block, won in winners(by_class(member, self.classes), pixels.to(labels), count, generator):
            labels[:, block] = won.T
        return labels

    def sample_labels(self, count: int = 1, seed: int = 0) -> Tensor:
        """`count` whole label maps, (count, ...), drawn with `seed`. A mask's are booleans."""
        self._require_draws(count, seed, math.prod(self.shape))
        drawn = torch.stack([self._sample_labels(member, count, seed) for member in self._members()], 1)
        return drawn.view(count, *self.logits.batch_shape, *self.shape)

    def _sample_areas(self, member: LowRankGaussian, region: Tensor, count: int, seed: int) -> Tensor:
        if self.classes == 1:
            foreground = _mask_areas(member, region, count, seed)
            return torch.stack([region.sum() - foreground, foreground], 1)
        likeliest, pixels = self.labels_of(member.mean).flatten(), region.nonzero()[:, 0]
        areas = likeliest[pixels].bincount(minlength=self.classes).repeat(count, 1)
        generator, one = torch.Generator().manual_seed(seed), areas.new_ones(())
        for block, won in winners(by_class(member, self.classes), pixels, count, generator):
            areas -= likeliest[block].bincount(minlength=self.classes)
            areas.T.scatter_add_(0, won, one.expand_as(won))
        return areas.double()

    def _areas_of_all(self, region: Any, count: int, seed: int) -> Tensor:
        """(count, ..., labels). The last result is kept, since callers ask for one label after another."""
        self._require_draws(count, seed, _LEAST_COST_OF_A_DRAW)
        region = checks.as_real("the region", torch.ones(self.shape) if region is None else region)
        checks.require_finite("the region", region, "; give the pixels that are left out a 0")
        mask = region != 0
        if not checks.same_layout(mask.shape, self.shape) or not mask.any():
            raise LrdError(f"a region is a mask of shape {self.shape} with at least one pixel chosen")
        key = mask.numpy(force=True).tobytes(), count, seed
        if (areas := self._last_areas.get(key)) is None:
            mask = mask.flatten().to(self.logits.mean.device)
            areas = torch.stack([self._sample_areas(own, mask, count, seed) for own in self._members()], 1)
            self._last_areas.clear()
            self._last_areas[key] = areas
        return areas.view(count, *self.logits.batch_shape, -1)

    def sample_areas(
        self, region: Any = None, count: int = AREA_SAMPLES, seed: int = 0, label: Label = None
    ) -> Tensor:
        """`count` draws of an area in pixels or voxels, over the whole map or within the mask `region`.

        `label` is a class, or a list of classes that count together. Without it, a mask gives its
        foreground's areas, and several classes give (count, C). With one `seed`, all the areas add up.
        """
        if label is None and self.classes > 1:
            return self._areas_of_all(region, count, seed).clone()
        labels = np.ravel(1 if label is None else label).tolist()
        for one in labels or [label]:
            require_count("a label", one, 0, max(self.classes - 1, 1))
        return self._areas_of_all(region, count, seed)[..., sorted(set(labels))].sum(-1)

    def area_interval(
        self, level: float = 0.9, region: Any = None, seed: int = 0, label: Label = None
    ) -> tuple[Tensor, Tensor]:
        """The ends of an area's central interval at `level`.

        `region`, `seed` and `label` are as for `sample_areas`.
        """
        require_level(level)
        return central_interval(self.sample_areas(region, seed=seed, label=label).movedim(0, -1), level)

    def ratio_interval(
        self, label: Label, other: Label, level: float = 0.9, region: Any = None, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The ends of the central interval at `level` for the area of `label` over that of `other`.

        Each is a class or a list of them, and `region` and `seed` are as for `sample_areas`. The ratio is 0
        where the first has no pixel.
        """
        if label is None or other is None:
            raise LrdError("a ratio needs two labels, or lists of them")
        above, below = (self.sample_areas(region, seed=seed, label=own) for own in (label, other))
        return central_interval((above / below).where(above > 0, 0).movedim(0, -1), level)

    @torch.no_grad()
    def directions(self, count: int = 10) -> tuple[Tensor, Tensor]:
        """Up to `count` steps of the logits, (k, S), that change the labels most, and the pixels they change.

        A step is one standard deviation, and the (k,) counts are the mean of a step each way. The logits' own
        leading directions mostly move pixels far from any outline; here each counts by how near it is to one.
        """
        require_count("count", count)
        if self.logits.batch_shape:
            raise LrdError("directions are for one prediction, but this is a batch; pick one, as in u[0]")
        logits = by_class(self.logits, self.classes)
        gram = logits.loc.new_zeros(self.logits.rank, self.logits.rank)
        everywhere = torch.arange(logits.loc.shape[1], device=gram.device)
        for pixels in everywhere.split(_ENTRIES_IN_CACHE // self.classes):
            leads = logits.at(pixels).leads()
            nearness = (-0.25 * (leads.loc / leads.stddev).square()).exp() / leads.stddev
            rows = (leads.factor * nearness[..., None]).flatten(0, 1)
            gram += rows.T @ rows
        weights = torch.linalg.eigh(gram).eigenvectors.flip(1)[:, :count]
        steps, labels = weights.T @ self.logits.cov_factor.T, self.labels_of(self.logits.mean)
        steps *= steps.gather(1, steps.abs().argmax(1, keepdim=True)).sign()  # whichever LAPACK chose
        moved = (self.labels_of(self.logits.mean + sign * steps) != labels for sign in (1, -1))
        changed = (
            torch.stack([own.reshape(len(steps), labels.numel()).sum(1) for own in moved]).double().mean(0)
        )
        changed, order = changed.sort(descending=True, stable=True)
        return steps[order], changed
