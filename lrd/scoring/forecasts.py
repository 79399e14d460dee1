"""One example's prediction as the scores see it: through a Gaussian's formulas, or through samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from propcache import cached_property
from torch import Tensor

from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import SingularCovarianceError
from lrd.uncertainty import Uncertainty

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_SAMPLED_ENTRIES = 1 << 20
_FEWEST_SAMPLES, _MOST_SAMPLES = 64, 1024


def sample_count(size: int) -> int:
    """How many draws stand for a distribution. Scores over many entries need fewer to settle."""
    return min(max(_SAMPLED_ENTRIES // size, _FEWEST_SAMPLES), _MOST_SAMPLES)


class Forecast(Protocol):
    """Every tensor is float64, and `truth` is (S,) with NaN where it is missing."""

    mean: Tensor
    stddev: Tensor
    fair: bool
    """Whether to score the distribution that the samples come from, and not the samples themselves."""

    @property
    def samples(self) -> Tensor:
        """(n, S)"""

    def nll(self, truth: Tensor) -> float | None:
        """None where there is no density."""

    def crps(self, truth: Tensor) -> Tensor:
        """For each entry."""

    def intervals(self, levels: Sequence[float], regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (levels, K) ends of central intervals: for the entries, or for (K, S) weighted sums of them."""


class GaussianForecast:
    fair = True

    def __init__(
        self, gaussian: LowRankGaussian, calibration: Calibration, generator: torch.Generator | None = None
    ) -> None:
        self._gaussian, self._calibration, self._generator = gaussian, calibration, generator
        self.mean, self.stddev = gaussian.mean.double(), gaussian.stddev.double()

    @cached_property
    def samples(self) -> Tensor:
        # Drawn about zero, since float32 would round a small spread about a large mean.
        gaussian = self._gaussian
        centred = gaussian._like(torch.zeros_like(gaussian.loc), gaussian.cov_factor, gaussian.cov_diag)
        return self.mean + centred.sample((sample_count(gaussian.size),), self._generator)

    def nll(self, truth: Tensor) -> float | None:
        try:
            return -float(self._gaussian.log_prob(truth, missing="marginalize"))
        except SingularCovarianceError:
            return None

    def crps(self, truth: Tensor) -> Tensor:
        """E|X − y| − ½ E|X − X'|, in closed form."""
        error = (truth - self.mean).abs()
        score = error / self.stddev.clamp_min(torch.finfo(error.dtype).tiny)
        density = (-0.5 * score.square()).exp() / math.sqrt(2 * math.pi)
        return error * torch.erf(score / math.sqrt(2)) + self.stddev * (2 * density - 1 / math.sqrt(math.pi))

    def intervals(self, levels: Sequence[float], regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        centre, stddev, sizes = self.mean, self.stddev, [1.0]
        if regions is not None:
            centre, stddev = regions @ self.mean, self._gaussian.linear(regions).stddev
            sizes = (regions != 0).sum(1).tolist()
        widths = centre.new_tensor(
            [[self._calibration.half_width(p, size) for size in sizes] for p in levels]
        )
        return centre - widths * stddev, centre + widths * stddev


class MixtureForecast(GaussianForecast):
    """A mixture's density and samples. Its intervals are those that its prediction gives."""

    def __init__(
        self,
        mixture: LowRankMixture,
        matched: LowRankGaussian,
        calibration: Calibration,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(matched, calibration, generator)
        self._mixture = mixture

    @cached_property
    def samples(self) -> Tensor:
        return self._mixture.sample((sample_count(self._mixture.size),), self._generator).double()

    def nll(self, truth: Tensor) -> float | None:
        return -float(self._mixture.log_prob(truth, missing="marginalize"))

    def crps(self, truth: Tensor) -> Tensor:
        return SampleForecast(self.samples, self.fair).crps(truth)


def forecast_of(prediction: Uncertainty, generator: torch.Generator | None = None) -> Forecast:
    """For one prediction of real values, on the CPU."""
    joint = prediction.joint
    if joint.loc.device.type != "cpu":  # a copy would not share the cached factorisation
        joint = joint.to("cpu")
    if prediction.mixture is None:
        return GaussianForecast(joint, prediction.calibration, generator)
    return MixtureForecast(prediction.mixture.to("cpu"), joint, prediction.calibration, generator)


def coverage(
    forecast: Forecast, truth: Tensor, levels: Sequence[float], regions: Tensor | None = None
) -> list[float]:
    """At each level, the share of known entries, or of (K, S) weighted sums of them, in their interval."""
    known = ~truth.isnan()
    values = truth if regions is None else regions @ truth.nan_to_num()
    low, high = forecast.intervals(levels, regions)
    inside = (low <= values) & (values <= high)
    return (inside[:, known] if regions is None else inside).double().mean(1).tolist()


@dataclass
class SampleForecast:
    samples: Tensor
    fair: bool
    known_nll: float | None = None
    mean: Tensor = field(init=False)
    stddev: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.stddev, self.mean = torch.std_mean(self.samples, 0, correction=0)

    def nll(self, truth: Tensor) -> float | None:
        return self.known_nll

    def crps(self, truth: Tensor) -> Tensor:
        """E|X − y| − ½ E|X − X'|, the second from the sorted samples."""
        count, errors = len(self.samples), (self.samples - truth).sort(0).values
        weights = 2 * torch.arange(1, count + 1).to(errors) - count - 1
        return errors.abs().mean(0) - weights @ errors / pair_count(count, self.fair)

    def intervals(self, levels: Sequence[float], regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        ordered = (self.samples if regions is None else self.samples @ regions.T).sort(0).values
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


def pair_count(samples: int, fair: bool) -> int:
    """The ordered pairs in E|X − X'|. Leaving out each sample's pair with itself makes it unbiased."""
    return samples * (samples - 1) if fair and samples > 1 else samples**2
