"""A model's mean and variance at points: from a GP's posterior, or from any function that gives them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from propcache import cached_property
from scipy.linalg import blas, lapack

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.observations import Names
from utpa_sim.support import Floats, real_array

_ROWS_FOR_PANELS, _PANEL_ROWS = 768, 128

PriorMean = float | Callable[[Floats], ArrayLike]

Moments = tuple[Floats, Floats]


class NoiseTrend(NamedTuple):
    """A factor on the noise's sd along one input: linear between the knots, and level beyond them."""

    axis: int
    knots: tuple[float, ...]
    factors: tuple[float, ...]


NoiseProfile = tuple[NoiseTrend, ...]


def noise_factors(profile: NoiseProfile, points: Floats) -> Floats:
    """What the noise variance is multiplied by at each point."""
    product = np.ones(len(points))
    for axis, knots, factors in profile:
        product *= np.interp(points[:, axis], knots, factors) ** 2
    return product


def row_blocks(n: int) -> Iterator[slice]:
    """Blocks of an n × n matrix's rows, small enough for the processor's cache."""
    step = max(16, 2**16 // n)
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def factorise(kernel: Kernel, inputs: Floats, noise: Floats | float) -> tuple[Floats, float]:
    """The lower Cholesky factor of K + noise, and the jitter that had to be added to get it."""
    n = len(inputs)
    prior = np.broadcast_to(kernel.diagonal(inputs), n)
    scale = float(prior.mean()) or 1.0
    if not math.isfinite(scale):
        raise UncertaintyError("the kernel overflows on these inputs: rescale them")
    matrix = np.zeros((n, n), order="F")
    # Below this much noise a factorisation may succeed by luck, and be useless.
    least = 1e-14 * max(n, 100) * scale
    for jitter in (max(0.0, least - float(np.min(noise))), *(least * 100.0 ** np.arange(1, 5))):
        for rows in row_blocks(n):
            matrix.T[rows, rows.start :] = kernel.between(inputs[rows], inputs[rows.start :])
        np.fill_diagonal(matrix, prior + noise + jitter)
        factor, failure = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=True)
        if not failure and np.isfinite(factor.diagonal()).all():
            return factor, float(jitter)
    raise UncertaintyError("the kernel matrix is not positive definite: raise noise_variance")


def solve(factor: Floats, residuals: Floats) -> tuple[Floats, float]:
    """K⁻¹y, and the log marginal likelihood of y."""
    weights, _ = lapack.dpotrs(factor, residuals, lower=True)
    log_det = 2 * np.log(factor.diagonal()).sum()
    return weights, -0.5 * float(residuals @ weights + log_det + len(residuals) * math.log(2 * math.pi))


def inverse_factor(factor: Floats) -> Floats:
    """L⁻¹, written over the lower triangular L."""
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def range_of(inputs: Floats) -> Floats:
    return np.array([inputs.min(axis=0), inputs.max(axis=0)])


def prior_mean(mean: PriorMean, points: Floats) -> Floats | float:
    if not callable(mean):
        return mean
    values = real_array("the prior mean's values", mean(points))
    if values.ndim and values.size != len(points):
        raise UncertaintyError(f"the prior mean must give one value for each row, not shape {values.shape}")
    return values.ravel() if values.ndim else float(values)


@dataclass(frozen=True, eq=False)
class GpPosterior:
    """f(x) = mean(x) + shift + scale · g(x), where g is a zero-mean GP conditioned on the data.

    With k the covariances between `inputs` and x, g(x) has mean weights · k and variance
    k(x, x) − |whitener · k|². In a sparse fit `inputs` are the inducing points.

    `data_range` holds the least and the greatest training value of each input, as two rows. `noise_within`
    is noise that the variance always includes, as a WhiteKernel's. With `is_noisy`, `moments` describes an
    observation of f. A prediction is Student's t with `dof` degrees of freedom: by default a Gaussian.
    """

    kernel: Kernel
    inputs: Floats
    weights: Floats  # K⁻¹y, in an exact fit
    whitener: Floats  # L⁻¹ in an exact fit; lower triangular, in Fortran order
    noise_variance: float  # of g's observations
    data_range: Floats
    mean: PriorMean = 0.0
    shift: float = 0.0
    scale: float = 1.0
    names: Names | None = None
    noise_within: float = 0.0
    is_noisy: bool = False
    noise_profile: NoiseProfile = ()
    dof: float = math.inf

    @property
    def members(self) -> tuple["GpPosterior", ...]:
        """The Gaussian processes that this one is the average of."""
        return (self,)

    @property
    def dimension(self) -> int:
        return self.inputs.shape[1]

    @property
    def noise(self) -> float:
        """The variance that an observation adds on average, in the targets' units. NaN if it is unknown."""
        return self.noise_variance * self.scale**2

    def noise_at(self, points: Floats) -> Floats:
        return self.noise * noise_factors(self.noise_profile, points)

    @cached_property
    def noisy(self) -> Self:
        return replace(self, is_noisy=True)

    def with_noise(self, variance: float) -> Self:
        return replace(self, noise_variance=variance / self.scale**2, is_noisy=True, noise_profile=())

    @cached_property
    def cost(self) -> float:
        """Rough nanoseconds for one prediction."""
        n, d = self.inputs.shape
        return n * (8 + d + n / 30)

    def whiten(self, covariances: Floats) -> Floats:
        """L⁻¹k for each column k, which it may overwrite."""
        if len(covariances) <= 64:  # skipping the zeros would save less than the call costs
            return self.whitener.dot(covariances)
        if len(covariances) < _ROWS_FOR_PANELS:
            return blas.dtrmm(1.0, self.whitener, covariances.T, 1, 1, 1, 0, 1).T
        # As quick at this size, and NumPy lets other threads run meanwhile, which SciPy's BLAS does not.
        for start in reversed(range(0, len(covariances), _PANEL_ROWS)):
            end = start + _PANEL_ROWS
            covariances[start:end] = self.whitener[start:end, :end] @ covariances[:end]
        return covariances

    def moments(self, points: Floats) -> Moments:
        """The mean and variance at points of shape (m, d): Eq. 3 of the paper."""
        if len(points) > 256 and len(points) > (step := max(256, 2**15 // len(self.inputs))):
            blocks = [self.moments(points[start : start + step]) for start in range(0, len(points), step)]
            means, variances = zip(*blocks, strict=True)
            return np.concatenate(means), np.concatenate(variances)
        covariances = self.kernel.between(self.inputs, points)
        mean = self.weights.dot(covariances)
        whitened = self.whiten(covariances)
        whitened *= whitened
        # At a noiseless point rounding leaves a tiny variance of either sign, and √ needs it positive.
        variance = abs(self.kernel.diagonal(points) - self._ones.dot(whitened))
        if self.is_noisy:
            variance += self.noise_variance * noise_factors(self.noise_profile, points)
        if self.scale != 1:
            mean *= self.scale
            variance *= self.scale**2
        if self.shift or self.mean != 0:
            mean += self.shift + prior_mean(self.mean, points)
        return mean, variance

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(len(self.inputs))

    def whitened(self, points: Floats) -> Floats:
        """A column for each point, whose inner products are the covariance that the data explain."""
        return self.whiten(self.kernel.between(self.inputs, points))

    def covariance(self, a: Floats, b: Floats) -> Floats:
        """Of f between each point of a and each of b. It is quickest if a is the shorter."""
        whitened = self.whitened(a)
        if 2 * len(a) < len(b):
            explained = whitened.T @ self.whitener @ self.kernel.between(self.inputs, b)
        else:
            explained = whitened.T @ (whitened if a is b else self.whitened(b))
        return self.scale**2 * (self.kernel.between(a, b) - explained)


@dataclass(frozen=True, eq=False)
class AveragedPosterior(GpPosterior):
    """The mean and covariance of equally likely `parts`. The inherited fields are the likeliest settings'."""

    parts: tuple[GpPosterior, ...] = ()

    @property
    def members(self) -> tuple[GpPosterior, ...]:
        return self.parts

    @property
    def likeliest(self) -> GpPosterior:
        shared = {each.name: getattr(self, each.name) for each in fields(GpPosterior)}
        return replace(GpPosterior(**shared), dof=math.inf)

    @property
    def noise(self) -> float:
        return float(np.mean([part.noise for part in self.parts]))

    @cached_property
    def noisy(self) -> Self:
        return replace(self, is_noisy=True, parts=tuple(part.noisy for part in self.parts))

    def with_noise(self, variance: float) -> Self:
        parts = tuple(part.with_noise(variance) for part in self.parts)
        return replace(super().with_noise(variance), parts=parts)

    @cached_property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def moments(self, points: Floats) -> Moments:
        means, variances = np.array([part.moments(points) for part in self.parts]).swapaxes(0, 1)
        return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)

    def covariance(self, a: Floats, b: Floats) -> Floats:
        at_a, at_b = (np.array([part.moments(points)[0] for part in self.parts]) for points in (a, b))
        between_means = (at_a - at_a.mean(axis=0)).T @ (at_b - at_b.mean(axis=0))
        return sum((part.covariance(a, b) for part in self.parts), between_means) / len(self.parts)


@dataclass(frozen=True, eq=False)
class FunctionSurrogate:
    """A model that can only be called. Its answers are checked, and it never sees an undefined point.

    The fields mean what they do on `GpPosterior`, and are None where the model does not say.
    """

    predict: Callable[[Floats], object]
    dimension: int | None = None
    names: Names | None = None
    data_range: Floats | None = None
    cost: float = 500.0
    noise: float = 0.0
    noise_within: float = 0.0
    is_noisy: bool = False
    covariance: Callable[[Floats, Floats], Floats] | None = None
    block: int = 1024  # rows for one call, whose memory may grow with their square
    dof: float = math.inf

    @property
    def noisy(self) -> Self:
        return self.with_noise(self.noise)

    def noise_at(self, points: Floats) -> Floats:
        return np.full(len(points), self.noise)

    def with_noise(self, variance: float) -> Self:
        return replace(self, noise=variance, is_noisy=True)

    def moments(self, points: Floats) -> Moments:
        mean, variance = np.full((2, len(points)), np.nan)
        defined = np.flatnonzero(np.isfinite(points).all(axis=1))
        for start in range(0, len(defined), self.block):
            rows = defined[start : start + self.block]
            mean[rows], variance[rows] = checked_moments(self.predict(points[rows]), len(rows))
        return mean, variance + self.noise if self.is_noisy else variance


# The library's view of any model, which `adapters.recognition.surrogate_of` makes.
Surrogate = GpPosterior | FunctionSurrogate


def checked_moments(answer: object, count: int) -> Moments:
    """A pair, or an object with `mean` and `variance`, as two arrays of `count` values."""
    if hasattr(answer, "mean") and hasattr(answer, "variance"):
        answer = answer.mean, answer.variance
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise UncertaintyError(
            f"the model must give a pair (mean, variance), not {type(answer).__name__}. "
            "For a function with no variance of its own, use utpa_sim.apply"
        )
    mean, variance = _column("mean", answer[0], count), _column("variance", answer[1], count)
    # Rounding may leave a variance just below zero.
    if (variance < -1e-8 * np.nanmax(np.abs(variance) + 1e-4 * mean**2, initial=0)).any():
        raise UncertaintyError(f"the model gave a negative variance, {np.nanmin(variance):.3g}")
    return mean, np.maximum(variance, 0.0)


def _column(name: str, values: object, count: int) -> Floats:
    if hasattr(values, "detach"):  # a PyTorch tensor
        values = values.detach().cpu()
    array = real_array(f"the model's {name}", values)
    if array.shape not in ((), (count,), (count, 1)):
        raise UncertaintyError(
            f"the model must give one {name} for each of {count} rows, not shape {array.shape}. "
            "It is called with an array of shape (rows, inputs)"
        )
    return np.broadcast_to(array.ravel(), count)
