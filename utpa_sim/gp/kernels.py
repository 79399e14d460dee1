"""The families of covariance functions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_base import DataScale, Kernel, KernelFamily
from utpa_sim.gp.stationary import LengthScale, Stationary, column_spreads
from utpa_sim.support import Floats, finite_number

# Smaller covariances would turn subnormal in later products, which makes a large one very slow.
_LEAST_EXPONENT = -230.0


def _decay(exponent: Floats) -> Floats:
    """exp, in place."""
    if exponent.size > 2048:
        np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    return np.exp(exponent, exponent)


@dataclass(frozen=True)
class SquaredExponential(Stationary):
    """variance · exp(−d² / 2ℓ²)."""

    variance: float = 1.0
    lengthscale: LengthScale = 1.0
    formula_name = "se"
    title = "Squared exponential"

    def profile(self, s: Floats) -> Floats:
        return _decay(-0.5 * s)

    def correlation(self, a: Floats, b: Floats) -> Floats:
        return _decay(self.squared_distance(a, b, -0.5))

    def slope(self, s: Floats) -> Floats:
        return -0.5 * _decay(-0.5 * s)


@dataclass(frozen=True)
class Matern(Stationary):
    """Matérn with smoothness nu = 0.5, 1.5 or 2.5."""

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

    def profile(self, s: Floats) -> Floats:
        d = self._distance(s)
        return np.exp(-d) * (1 if self.nu == 0.5 else 1 + d if self.nu == 1.5 else 1 + d + d * d / 3)

    def slope(self, s: Floats) -> Floats:
        d = self._distance(s)
        if self.nu == 0.5:
            return np.divide(-0.5 * np.exp(-d), d, out=np.zeros_like(d), where=d > 1e-9)
        return np.exp(-d) * (-1.5 if self.nu == 1.5 else -5 / 6 * (1 + d))


@dataclass(frozen=True)
class RationalQuadratic(Stationary):
    """variance · (1 + d² / 2αℓ²)^−α: a blend of squared exponentials of many length scales."""

    variance: float = 1.0
    lengthscale: LengthScale = 1.0
    alpha: float = 1.0
    formula_name = "rq"
    title = "Rational quadratic"
    tunable = ("variance", "lengthscale", "alpha")

    def profile(self, s: Floats) -> Floats:
        return _decay(-self.alpha * np.log1p(s / (2 * self.alpha)))

    def slope(self, s: Floats) -> Floats:
        return -0.5 * self.profile(s) / (1 + s / (2 * self.alpha))

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        s = self.squared_distance(a, b)
        u = s / (2 * self.alpha)
        by_alpha = self.alpha * np.vdot(weights, self.profile(s) * (u / (1 + u) - np.log1p(u)))
        return [*self._by_variance_and_length(a, b, weights), self.variance * float(by_alpha)]


@dataclass(frozen=True)
class Periodic(Kernel):
    """variance · exp(−2 Σ sin²(π d / period) / ℓ²), summed over the inputs. ℓ has no unit."""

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
    """bias + variance · (x − offset)·(x′ − offset). Only the variance is tuned."""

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
