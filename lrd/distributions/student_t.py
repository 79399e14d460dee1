"""A multivariate Student's t whose scale matrix is LR+D: a Gaussian whose whole spread is itself uncertain.

y = μ + s √(ν / χ²ᵥ) (g − μ), where g is the Gaussian. One draw of χ² serves every entry, so a picture is
easy or hard as a whole, and the density needs only the Gaussian's Mahalanobis distance and determinant.
"""

import math
from collections.abc import Sequence
from typing import Any

import scipy.special
import torch
from torch import Tensor
from torch.distributions import StudentT

from lrd.distributions import checks
from lrd.distributions.checks import Index
from lrd.distributions.gaussian import DensityTerms, LowRankGaussian, Missing, VectorDistribution
from lrd.errors import LrdError


def log_density(terms: DensityTerms, df: float, scale: Tensor) -> Tensor:
    """The t's log density, from the terms of its Gaussian's."""
    distance, log_det, size = terms
    spread = df * scale.to(distance).square()
    constant = ((df + size) / 2).lgamma() - math.lgamma(df / 2) - size / 2 * (math.pi * spread).log()
    return constant - log_det / 2 - (df + size) / 2 * (distance / spread).log1p()


class ScalarStudentT(StudentT):
    """Adds the `cdf` and `icdf` that torch's class lacks. They carry no gradient, and allow a zero scale."""

    def _special(self, function: Any, values: Tensor) -> Tensor:
        df = float(self.df.flatten()[0])
        return torch.as_tensor(function(df, values.detach().cpu().double().numpy())).to(self.loc)

    def cdf(self, value: Tensor) -> Tensor:
        score = (value - self.loc) / self.scale
        score = torch.where((self.scale == 0) & (value == self.loc), math.inf, score)
        return self._special(scipy.special.stdtr, score)

    def icdf(self, value: Tensor) -> Tensor:
        # The lower tail keeps its digits, and SciPy's versions differ on what a probability of 0 gives.
        tail = torch.minimum(value, 1 - value)
        reach = self._special(scipy.special.stdtrit, tail).abs().where(tail.to(self.loc.device) > 0, math.inf)
        return self.loc + torch.where(self.scale > 0, (value - 0.5).sign().to(reach) * reach, 0) * self.scale


class LowRankStudentT(VectorDistribution):
    """A multivariate Student's t about the mean of a `gaussian`, with `df` above 2 degrees of freedom.

    Its scale matrix is `scale`² times the Gaussian's covariance. `scale` is one number, or one for each
    member of the batch.
    """

    has_rsample = True

    def __init__(self, gaussian: LowRankGaussian, df: float, scale: Tensor | float = 1.0) -> None:
        if not isinstance(gaussian, LowRankGaussian):
            raise LrdError(f"a Student's t is built on a LowRankGaussian, not on {type(gaussian).__name__}")
        if isinstance(scale, float | int):
            is_invalid = not 0 < scale < math.inf
        else:
            scale = checks.as_real("scale", scale)
            is_invalid = gaussian._validate_args and checks.violated(~((scale > 0) & (scale < math.inf)))
        if is_invalid or not 2 < df < math.inf:
            raise LrdError("df must be above 2, so that there is a variance, scale positive, and both finite")
        scale = checks.as_real("scale", scale, gaussian.device)
        checks.require_vectors("scale", scale.unsqueeze(-1), 1, gaussian.batch_shape)
        shape = torch.broadcast_shapes(scale.shape, gaussian.batch_shape)
        self.gaussian = gaussian if gaussian.batch_shape == shape else gaussian.expand(shape)
        self.df, self.scale = float(df), scale.expand(shape)
        self.rank, self.device = gaussian.rank, gaussian.device
        super().__init__(shape, gaussian.event_shape, validate_args=False)

    def __repr__(self) -> str:
        return f"LowRankStudentT({self.gaussian!r}, df={self.df:.3g})"

    def _with(self, gaussian: LowRankGaussian) -> "LowRankStudentT":
        return LowRankStudentT(gaussian, self.df, self.scale)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> "LowRankStudentT":
        """The same distribution with that `batch_shape`, without a copy. `_instance` is not used."""
        return self._with(self.gaussian.expand(batch_shape))

    def __getitem__(self, index: Any) -> "LowRankStudentT":
        members, _ = checks.split_index(index, len(self.batch_shape))
        return LowRankStudentT(self.gaussian[index], self.df, self.scale[members])

    def to(self, *args: Any, **kwargs: Any) -> "LowRankStudentT":
        """On another device or in another type; `args` and `kwargs` are those of `Tensor.to`."""
        return self._with(self.gaussian.to(*args, **kwargs))

    def truncate(self, rank: int) -> "LowRankStudentT":
        """The t of its Gaussian's `rank` strongest directions, with every entry's variance unchanged."""
        return self._with(self.gaussian.truncate(rank))

    def marginal(self, index: Index) -> "LowRankStudentT":
        """The t over the entries at `index`, in its order: positions, a slice or a mask."""
        return self._with(self.gaussian.marginal(index))

    def with_noise(self, variance: Tensor) -> "LowRankStudentT":
        """With `variance` added to the scale matrix's diagonal."""
        return self._with(self.gaussian.with_noise(variance / self.scale.unsqueeze(-1).square()))

    @property
    def loc(self) -> Tensor:
        """The (..., S) mean."""
        return self.gaussian.loc

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def _stddev_ratio(self) -> Tensor:
        return math.sqrt(self.df / (self.df - 2)) * self.scale.unsqueeze(-1).to(self.loc)

    @property
    def variance(self) -> Tensor:
        return self.gaussian.variance * self._stddev_ratio.square()

    def moment_matched(self) -> LowRankGaussian:
        """The Gaussian of the same mean and covariance."""
        return self.gaussian.scaled(self._stddev_ratio)

    def log_prob(self, value: Tensor, missing: Missing = "error") -> Tensor:
        """The exact log density of `value` in nats, with `missing` as in `LowRankGaussian.log_prob`."""
        terms = self.gaussian.density_terms(value, missing)
        return self.gaussian._as_result(log_density(terms, self.df, self.scale), value)

    def rsample(self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """(sample_shape, ..., S) draws with gradients. A `generator` leaves torch's global seed alone."""
        device = "cpu" if generator is None else generator.device
        # torch's own χ² takes no generator.
        uniform = torch.rand((*sample_shape, *self.batch_shape, 1), generator=generator, device=device).cpu()
        chi_squared = 2 * scipy.special.gammaincinv(self.df / 2, uniform.double().numpy() + 2**-25)
        stretch = torch.as_tensor((self.df / chi_squared) ** 0.5).to(self.loc) * self.scale.unsqueeze(-1)
        return self.loc.lerp(self.gaussian.rsample(sample_shape, generator), stretch.to(self.loc))

    def sample(self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """As `rsample` for that `sample_shape` and `generator`, but without gradients."""
        with torch.no_grad():
            return self.rsample(sample_shape, generator)

    def _scalars(self, loc: Tensor, scale: Tensor) -> ScalarStudentT:
        return ScalarStudentT(self.df, loc, scale.to(loc), validate_args=False)

    @property
    def _entries(self) -> ScalarStudentT:
        return self._scalars(self.loc, self.gaussian.stddev * self.scale.unsqueeze(-1))

    def cdf(self, value: Tensor | float) -> Tensor:
        """For each entry alone, the probability that it is at most its `value`."""
        return self._entries.cdf(self.gaussian._for_each_entry("the value", value))

    def icdf(self, value: Tensor | float) -> Tensor:
        """The inverse of `cdf`: each entry's quantile at the probability `value`."""
        levels = self.gaussian._for_each_entry("the probability", value)
        checks.require_levels(levels)
        return self._entries.icdf(levels)

    def linear(self, weights: Tensor) -> ScalarStudentT:
        """The distribution of weights · y. A boolean mask gives a region's sum; (K, S) weights give K."""
        normal = self.gaussian.linear(weights)
        return self._scalars(normal.loc, normal.scale * self.scale)

    def condition(
        self, index: Index, values: Tensor, noise_variance: Tensor | float = 0.0, keep_observed: bool = False
    ) -> "LowRankStudentT":
        """The t given `values` at `index`. Surprising values also widen the rest, and each adds to `df`.

        `noise_variance` and `keep_observed` are as in `LowRankGaussian.condition`. The noise is added to the
        scale matrix, and so shares the tails.
        """
        seen = checks.positions_of(index, self.size, self.loc.device)
        if not len(seen):
            return self
        noise = checks.as_real("noise_variance", noise_variance, self.loc.device)
        noise = noise / self.scale.unsqueeze(-1).square()
        noise = noise.expand(*noise.shape[:-1], len(seen)) if noise.shape[-1] == 1 else noise
        given = self.gaussian.condition(seen, values, noise, keep_observed)
        measured = values if checks.is_masked(values) else torch.atleast_1d(checks.as_real("values", values))
        distance, _, count = self.gaussian.marginal(seen).with_noise(noise).density_terms(measured)
        df = self.df + float(count.max())
        return LowRankStudentT(
            given, df, ((self.df * self.scale.to(distance).square() + distance) / df).sqrt()
        )
