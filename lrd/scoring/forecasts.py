"""One example's prediction as the scores see it: through a distribution's formulas, or through samples.

Both kinds of `Forecast` have the same members. Every tensor is float64, and a `truth` is (S,) with NaN where
it is missing. `fair` says whether to score the distribution behind the samples, `widest_level` is that of the
widest interval, and `spread_ratio` is the mean's expected squared error over `stddev` squared.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy.special
import torch
from torch import Tensor

from lrd.distributions import blocks
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import SingularCovarianceError
from lrd.scoring.regions import region_sizes, region_sums, region_variances
from lrd.uncertainty import Uncertainty

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
RANK_BINS = 10
_SAMPLED_ENTRIES = 1 << 20
_FEWEST_SAMPLES, _MOST_SAMPLES = 64, 1024
_ENTRIES_IN_A_SUBSET, _MOST_SUBSETS = _SAMPLED_ENTRIES // _FEWEST_SAMPLES, 16


def sample_count(size: int, effort: float = 1.0) -> int:
    """How many draws stand for a distribution. Scores over many entries need fewer to settle."""
    return max(int(effort * min(_SAMPLED_ENTRIES // size, _MOST_SAMPLES)), _FEWEST_SAMPLES)


class LowRankForecast:
    """A Gaussian, or the mixture that it matches, with the tails and intervals that `calibration` gives."""

    fair, widest_level, bins = True, 1.0, RANK_BINS

    def __init__(
        self,
        gaussian: LowRankGaussian,
        calibration: Calibration,
        generator: torch.Generator | None = None,
        mixture: LowRankMixture | None = None,
        spread_ratio: float = 1.0,
    ) -> None:
        self._mixture, self.spread_ratio = mixture, spread_ratio
        self._gaussian, self._calibration, self._generator = gaussian, calibration, generator
        self._distribution = calibration.with_tails(mixture or gaussian)
        self.mean, self.stddev = gaussian.mean.double(), gaussian.stddev.double()

    def marginal(self, entries: Tensor) -> "LowRankForecast":
        gaussian, mixture = (
            self._gaussian.marginal(entries),
            self._mixture and self._mixture.marginal(entries),
        )
        return LowRankForecast(gaussian, self._calibration, self._generator, mixture, self.spread_ratio)

    def ranks(self, truth: Tensor, generator: torch.Generator) -> Tensor:
        """For each entry, which of `bins` equally likely ranges holds the truth."""
        edges = self._calibration.icdf(torch.arange(1, self.bins, dtype=torch.float64) / self.bins)
        return torch.bucketize(((truth - self.mean) / self.stddev).nan_to_num(0), edges)

    def draws(self, entries: Tensor, effort: float) -> Iterator[tuple[Tensor, Tensor]]:
        """Those positions, or random subsets of them, each with its (n, positions) samples."""
        if len(entries) > _ENTRIES_IN_A_SUBSET:
            entries = entries[torch.randperm(len(entries), generator=self._generator)]
        subsets = entries.tensor_split(math.ceil(len(entries) / _ENTRIES_IN_A_SUBSET))
        for subset in subsets[: math.ceil(effort * _MOST_SUBSETS)]:
            few = self._distribution if len(subset) == len(self.mean) <= _ENTRIES_IN_A_SUBSET else None
            # In float64, since float32 would round a small spread about a large mean.
            wide = (few or self._distribution.marginal(subset)).to(torch.float64)
            yield subset, wide.sample((sample_count(len(subset), effort),), self._generator)

    def nll(self, truth: Tensor) -> float | None:
        try:
            return -float(self._distribution.log_prob(truth, missing="marginalize"))
        except SingularCovarianceError:
            return None

    def crps(self, truth: Tensor) -> Tensor:
        """E|X − y| − ½ E|X − X'|, in closed form but for a mixture."""
        if isinstance(self._distribution, LowRankMixture):
            samples = self._distribution.sample((_FEWEST_SAMPLES,), self._generator)
            return SampleForecast(samples.double(), self.fair).crps(truth)
        df, error = self._calibration.df, (truth - self.mean).abs()
        scale = self.stddev * self._calibration.tail_scale
        score = (error / scale.clamp_min(torch.finfo(error.dtype).tiny)).clamp_max(1e100)
        if df is None:
            density = (-0.5 * score.square()).exp() / math.sqrt(2 * math.pi)
            return error * torch.erf(score / math.sqrt(2)) + scale * (2 * density - 1 / math.sqrt(math.pi))
        beta, inside = scipy.special.beta(0.5, df / 2), 2 * scipy.special.stdtr(df, score.numpy()) - 1
        shape = (1 + score.square() / df) ** ((1 - df) / 2) - scipy.special.beta(0.5, df - 0.5) / beta
        return error * torch.from_numpy(inside) + scale * 2 * math.sqrt(df) / ((df - 1) * beta) * shape

    def intervals(self, levels: Sequence[float], regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (levels, K) ends of central intervals: for the entries, or for the sums over (K, S) masks."""
        centre, stddev, sizes = self.mean, self.stddev, np.ones(1)
        if regions is not None:
            centre, sizes = region_sums(regions, self.mean), region_sizes(regions)
            stddev = torch.add(*region_variances(regions, self._gaussian)).sqrt()
        widths = np.reshape(
            [self._calibration.half_width(level, sizes) for level in levels], (-1, len(sizes))
        )
        half = torch.from_numpy(widths) * stddev
        return centre - half, half.add_(centre)


def forecast_of(prediction: Uncertainty, generator: torch.Generator | None = None) -> LowRankForecast:
    """For one prediction of real values, on the CPU."""
    joint, mixture = prediction.joint, prediction.mixture
    if joint.loc.device.type != "cpu":  # a copy would not share the cached factorisation
        joint, mixture = joint.to("cpu"), mixture and mixture.to("cpu")
    return LowRankForecast(joint, prediction.calibration.at(joint), generator, mixture)


@dataclass
class SampleForecast:
    samples: Tensor
    fair: bool
    known_nll: float | None = None
    bins: int = RANK_BINS
    mean: Tensor = field(init=False)
    stddev: Tensor = field(init=False)
    widest_level: float = field(init=False)
    spread_ratio: float = field(init=False)

    def __post_init__(self) -> None:
        self.stddev, self.mean = torch.std_mean(self.samples, 0, correction=0)
        count = len(self.samples)  # a new draw lies between the two extreme samples this often
        self.widest_level = (count - 1) / (count + 1) if self.fair else 1.0
        self.spread_ratio = (count + 1) / max(count - 1, 1)  # the mean of few samples errs too

    def marginal(self, entries: Tensor) -> "SampleForecast":
        return SampleForecast(self.samples[:, entries], self.fair, bins=self.bins)

    def ranks(self, truth: Tensor, generator: torch.Generator) -> Tensor:
        """Among equal samples, as of no rain, the truth takes a random place."""
        below, equal = (self.samples < truth).sum(0), (self.samples == truth).sum(0)
        place = below + (equal + 1) * torch.rand(len(truth), generator=generator, dtype=truth.dtype)
        return (place * self.bins / (len(self.samples) + 1)).long()

    def draws(self, entries: Tensor, effort: float) -> Iterator[tuple[Tensor, Tensor]]:
        yield entries, self.samples if len(entries) == len(self.mean) else self.samples[:, entries]

    def nll(self, truth: Tensor) -> float | None:
        return None if truth.isnan().any() else self.known_nll

    def crps(self, truth: Tensor) -> Tensor:
        """E|X − y| − ½ E|X − X'|, the second from the sorted samples."""
        count, errors = len(self.samples), (self.samples - truth).sort(0).values
        weights = 2 * torch.arange(1, count + 1).to(errors) - count - 1
        return errors.abs().mean(0) - weights @ errors / pair_count(count, self.fair)

    def intervals(self, levels: Sequence[float], regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        values = self.samples if regions is None else blocks.transpose_times(self.samples.T, regions).T
        ordered = values.sort(0).values
        shares = ordered.new_tensor(levels)

        def quantiles(probabilities: Tensor) -> Tensor:
            # A new draw falls below the k-th of n samples with the probability k / (n + 1).
            count = len(ordered)
            place = probabilities * (count + 1) - 1 if self.fair else probabilities * (count - 1)
            place = place.clamp(0, count - 1)
            return torch.lerp(
                ordered[place.floor().long()], ordered[place.ceil().long()], place.frac()[:, None]
            )

        return quantiles((1 - shares) / 2), quantiles((1 + shares) / 2)


Forecast = LowRankForecast | SampleForecast


def coverage(
    forecast: Forecast,
    truth: Tensor,
    levels: Sequence[float],
    regions: Tensor | None = None,
    weights: Tensor | None = None,
) -> list[float]:
    """At each level, the share of known entries, or of their sums over (K, S) masks, in their interval."""
    values = truth if regions is None else region_sums(regions, truth.nan_to_num())
    low, high = forecast.intervals(levels, regions)
    weights = values.isfinite() * (torch.ones_like(values) if weights is None else weights)
    return [float(weights[inside].sum() / weights.sum()) for inside in (low <= values) & (values <= high)]


def pair_count(samples: int, fair: bool) -> int:
    """The ordered pairs in E|X − X'|. Leaving out each sample's pair with itself makes it unbiased."""
    return samples * (samples - 1) if fair and samples > 1 else samples**2
