"""Kernels that depend on distance alone."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_base import DataScale, Kernel
from utpa_sim.support import Floats

LengthScale = float | Sequence[float] | Floats


def column_spreads(inputs: Floats) -> Floats:
    return np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)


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

    def profile(self, s: Floats) -> Floats:
        raise NotImplementedError

    def slope(self, s: Floats) -> Floats:
        """d profile / ds."""
        return (self.profile(s * (1 + 1e-5)) - self.profile(s * (1 - 1e-5))) / np.maximum(2e-5 * s, 1e-300)

    def squared_distance(self, a: Floats, b: Floats, factor: float = 1.0) -> Floats:
        if a.shape[1] == 1 and isinstance(self.lengthscale, float):
            s = a - b.T
            s *= s
            s *= factor / self.lengthscale**2
            return s
        from scipy.spatial.distance import cdist

        s = cdist((a - a[:1]) / self.lengthscale, (b - a[:1]) / self.lengthscale, "sqeuclidean")
        return s if factor == 1 else np.multiply(s, factor, out=s)

    def correlation(self, a: Floats, b: Floats) -> Floats:
        return self.profile(self.squared_distance(a, b))

    def between(self, a: Floats, b: Floats) -> Floats:
        covariance = self.correlation(a, b)
        if self.variance != 1:
            covariance *= self.variance
        return covariance

    def paired(self, a: Floats, b: Floats) -> Floats:
        return self.variance * self.profile(np.sum(((a - b) / self.lengthscale) ** 2, axis=1))

    def diagonal(self, a: Floats) -> float:
        return self.variance

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        if self.tunable != Stationary.tunable:
            return super().gradient(a, b, weights)
        return self._by_variance_and_length(a, b, weights)

    def _by_variance_and_length(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        s = self.squared_distance(a, b)
        by_s = weights * self.slope(s)
        if isinstance(self.lengthscale, float):
            spans = [np.vdot(by_s, s)]
        else:
            u, v = (a - a[:1]) / self.lengthscale, (b - a[:1]) / self.lengthscale
            spans = by_s.sum(1) @ u**2 + by_s.sum(0) @ v**2 - 2 * np.sum(u * (by_s @ v), 0)
        return [
            self.variance * x for x in (np.vdot(weights, self.profile(s)), *(-2 * span for span in spans))
        ]

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        by_s = weights * self.slope(self.squared_distance(a, b))
        differences = by_s.sum(1)[:, None] * (a - a[:1]) - by_s @ (b - a[:1])
        return 2 * self.variance * differences / np.square(self.lengthscale)

    def check(self, dimension: int) -> None:
        if isinstance(self.lengthscale, tuple) and len(self.lengthscale) != dimension:
            raise UncertaintyError(
                f"the kernel has {len(self.lengthscale)} length scales for {dimension} inputs"
            )
