"""The built-in covariance functions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import DataScale, Kernel, KernelFamily, column_spreads
from utpa_sim.support import Floats, finite_number

LengthScale = float | Sequence[float] | Floats

# Smaller covariances would turn subnormal in later products, which makes a large one very slow.
_LEAST_EXPONENT = -230.0


class Stationary(Kernel):
    """variance · profile(s), where s is the squared distance in length scales."""

    variance: float
    lengthscale: LengthScale
    tunable: ClassVar[tuple[str, ...]] = ("variance", "lengthscale")
    per_input = ("lengthscale",)

    @classmethod
    def starting_settings(cls, inputs: Floats) -> Mapping[str, ArrayLike]:
        return {"lengthscale": column_spreads(inputs) * np.sqrt(inputs.shape[1]) / 2}

    def at_scale(self, scale: DataScale) -> Kernel:
        spreads = scale.inputs.std(0) * math.sqrt(scale.inputs.shape[1])
        spreads = np.where(spreads > 0, spreads, spreads.max() or 1.0)
        lengths = spreads if isinstance(self.lengthscale, tuple) else math.sqrt(np.mean(spreads**2))
        return self.nearest(variance=scale.variance, lengthscale=scale.length * lengths)

    def shortest_length(self, axis: int) -> float:
        return self.lengthscale if isinstance(self.lengthscale, int | float) else self.lengthscale[axis]

    def _profile(self, s: Floats) -> Floats:
        raise NotImplementedError

    def _slope(self, s: Floats) -> Floats:
        """d profile / ds."""
        return (self._profile(s * (1 + 1e-5)) - self._profile(s * (1 - 1e-5))) / np.maximum(2e-5 * s, 1e-300)

    def _squared_distance(self, a: Floats, b: Floats, factor: float = 1.0) -> Floats:
        if a.shape[1] == 1 and isinstance(self.lengthscale, float):
            s = a - b.T
            s *= s
            s *= factor / self.lengthscale**2
            return s
        from scipy.spatial.distance import cdist

        s = cdist((a - a[:1]) / self.lengthscale, (b - a[:1]) / self.lengthscale, "sqeuclidean")
        return s if factor == 1 else np.multiply(s, factor, out=s)

    def _correlation(self, a: Floats, b: Floats) -> Floats:
        return self._profile(self._squared_distance(a, b))

    def between(self, a: Floats, b: Floats) -> Floats:
        covariance = self._correlation(a, b)
        if self.variance != 1:
            covariance *= self.variance
        return covariance

    def paired(self, a: Floats, b: Floats) -> Floats:
        return self.variance * self._profile(np.sum(((a - b) / self.lengthscale) ** 2, axis=1))

    def diagonal(self, a: Floats) -> float:
        return self.variance

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        if self.tunable != Stationary.tunable:
            return super().gradient(a, b, weights)
        return self._by_variance_and_length(a, b, weights)

    def _by_variance_and_length(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        s = self._squared_distance(a, b)
        by_s = weights * self._slope(s)
        if isinstance(self.lengthscale, float):
            spans = [np.vdot(by_s, s)]
        else:
            u, v = (a - a[:1]) / self.lengthscale, (b - a[:1]) / self.lengthscale
            spans = by_s.sum(1) @ u**2 + by_s.sum(0) @ v**2 - 2 * np.sum(u * (by_s @ v), 0)
        return [
            self.variance * x for x in (np.vdot(weights, self._profile(s)), *(-2 * span for span in spans))
        ]

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        by_s = weights * self._slope(self._squared_distance(a, b))
        differences = by_s.sum(1)[:, None] * (a - a[:1]) - by_s @ (b - a[:1])
        return 2 * self.variance * differences / np.square(self.lengthscale)

    def check(self, dimension: int) -> None:
        if isinstance(self.lengthscale, tuple) and len(self.lengthscale) != dimension:
            raise UncertaintyError(
                f"the kernel has {len(self.lengthscale)} length scales for {dimension} inputs"
            )


def _decay(exponent: Floats) -> Floats:
    """exp, in place."""
    if exponent.size > 2048:
        np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    return np.exp(exponent, exponent)


@dataclass(frozen=True)
class SquaredExponential(Stationary):
    """`variance` · exp(−d² / 2ℓ²) at the distance d. `lengthscale` is ℓ, or one for each input."""

    variance: float = 1.0
    lengthscale: LengthScale = 1.0
    formula_name = "se"
    title = "Squared exponential"

    def _profile(self, s: Floats) -> Floats:
        return _decay(-0.5 * s)

    def _correlation(self, a: Floats, b: Floats) -> Floats:
        return _decay(self._squared_distance(a, b, -0.5))

    def _slope(self, s: Floats) -> Floats:
        return -0.5 * _decay(-0.5 * s)


@dataclass(frozen=True)
class Matern(Stationary):
    """The Matérn kernel of smoothness `nu`: 0.5, 1.5 or 2.5.

    `variance` and `lengthscale` are as for SquaredExponential.
    """

    nu: float = 1.5
    variance: float = 1.0
    lengthscale: LengthScale = 1.0

    @classmethod
    def families(cls) -> dict[str, KernelFamily]:
        if cls.__base__ is not Stationary:
            return super().families()
        return {f"matern{k}2": KernelFamily(f"Matérn {k}/2", cls, {"nu": k / 2}) for k in (1, 3, 5)}

    def __post_init__(self) -> None:
        if finite_number("nu", self.nu) not in (0.5, 1.5, 2.5):
            raise UncertaintyError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}")
        super().__post_init__()

    def _distance(self, s: Floats) -> Floats:
        return np.minimum(np.sqrt(2 * self.nu * s), -_LEAST_EXPONENT)

    def _profile(self, s: Floats) -> Floats:
        d = self._distance(s)
        return np.exp(-d) * (1 if self.nu == 0.5 else 1 + d if self.nu == 1.5 else 1 + d + d * d / 3)

    def _slope(self, s: Floats) -> Floats:
        d = self._distance(s)
        if self.nu == 0.5:
            return np.divide(-0.5 * np.exp(-d), d, out=np.zeros_like(d), where=d > 1e-9)
        return np.exp(-d) * (-1.5 if self.nu == 1.5 else -5 / 6 * (1 + d))


@dataclass(frozen=True)
class RationalQuadratic(Stationary):
    """`variance` · (1 + d² / 2αℓ²)^−α: a blend of squared exponentials of many length scales.

    `alpha` is α, and `lengthscale` is ℓ, or one for each input.
    """

    variance: float = 1.0
    lengthscale: LengthScale = 1.0
    alpha: float = 1.0
    formula_name = "rq"
    title = "Rational quadratic"
    tunable = ("variance", "lengthscale", "alpha")

    def _profile(self, s: Floats) -> Floats:
        return _decay(-self.alpha * np.log1p(s / (2 * self.alpha)))

    def _slope(self, s: Floats) -> Floats:
        return -0.5 * self._profile(s) / (1 + s / (2 * self.alpha))

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        s = self._squared_distance(a, b)
        u = s / (2 * self.alpha)
        by_alpha = self.alpha * np.vdot(weights, self._profile(s) * (u / (1 + u) - np.log1p(u)))
        return [*self._by_variance_and_length(a, b, weights), self.variance * float(by_alpha)]


@dataclass(frozen=True)
class Periodic(Kernel):
    """`variance` · exp(−2 sin²(π d / `period`) / ℓ²), a factor for each input. ℓ is `lengthscale`."""

    variance: float = 1.0
    lengthscale: float = 1.0
    period: float = 1.0
    formula_name = "periodic"
    tunable = ("variance", "lengthscale", "period")

    @classmethod
    def starting_settings(cls, inputs: Floats) -> Mapping[str, ArrayLike]:
        return {"period": column_spreads(inputs)[0]}

    def at_scale(self, scale: DataScale) -> Kernel:
        return self.nearest(variance=scale.variance, lengthscale=1.0, period=scale.period or self.period)

    def shortest_length(self, axis: int) -> float:
        return self.period * min(self.lengthscale, 1.0) / (2 * math.pi)

    def _phasors(self, a: Floats, b: Floats) -> list[Floats]:
        """The angle, cosine and sine of a and of b, so that no n × m sines are needed."""
        angles = [2 * math.pi / self.period * (x - a[:1]) for x in (a, b)]
        return [f(angle) for angle in angles for f in (np.asarray, np.cos, np.sin)]

    def _exponent(self, a: Floats, b: Floats) -> Floats:
        _, cos_a, sin_a, _, cos_b, sin_b = self._phasors(a, b)
        agreement = np.hstack((cos_a, sin_a)) @ np.hstack((cos_b, sin_b)).T
        return np.minimum(agreement - a.shape[1], 0) / self.lengthscale**2

    def between(self, a: Floats, b: Floats) -> Floats:
        return self.variance * _decay(self._exponent(a, b))

    def diagonal(self, a: Floats) -> float:
        return self.variance

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        weighted = weights * self.between(a, b)
        u, cos_u, sin_u, v, cos_v, sin_v = self._phasors(a, b)
        # Σ weighted · (u − v) sin(u − v), with the sine expanded.
        by_period = u * (sin_u * (weighted @ cos_v) - cos_u * (weighted @ sin_v))
        by_period -= sin_u * (weighted @ (v * cos_v)) - cos_u * (weighted @ (v * sin_v))
        by_length = -2 * float(np.vdot(weighted, self._exponent(a, b)))
        return [weighted.sum(), by_length, by_period.sum() / self.lengthscale**2]


@dataclass(frozen=True)
class Linear(Kernel):
    """`bias` + `variance` · (x − `offset`)·(x′ − `offset`). Only the variance is tuned."""

    variance: float = 1.0
    offset: float = 0.0
    bias: float = 0.0
    formula_name = "linear"
    tunable = ("variance",)

    @classmethod
    def starting_settings(cls, inputs: Floats) -> Mapping[str, ArrayLike]:
        return {"variance": 1 / (inputs.var() * inputs.shape[1] or 1.0), "offset": inputs.mean(), "bias": 1.0}

    def at_scale(self, scale: DataScale) -> Kernel:
        mean_square = float(np.mean(np.sum((scale.inputs - self.offset) ** 2, 1)))
        return self.nearest(variance=scale.variance / (mean_square or 1.0))

    def __post_init__(self) -> None:
        object.__setattr__(self, "offset", finite_number("offset", self.offset))
        object.__setattr__(self, "bias", finite_number("bias", self.bias))
        if self.bias < 0:
            raise UncertaintyError(f"bias must not be negative, but it is {self.bias}")
        super().__post_init__()

    def between(self, a: Floats, b: Floats) -> Floats:
        return self.bias + self.variance * (a - self.offset) @ (b - self.offset).T

    def diagonal(self, a: Floats) -> Floats:
        return self.bias + self.variance * np.sum((a - self.offset) ** 2, 1)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return [self.variance * float(np.vdot(a - self.offset, weights @ (b - self.offset)))]
