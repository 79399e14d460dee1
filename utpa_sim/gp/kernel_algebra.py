"""Sums and products of kernels, and the constant that a number stands for in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_base import DataScale, Kernel
from utpa_sim.support import Floats


@dataclass(frozen=True)
class Constant(Kernel):
    variance: float = 1.0
    tunable = ("variance",)

    def between(self, a: Floats, b: Floats) -> Floats:
        return np.full((len(a), len(b)), self.variance)

    def diagonal(self, a: Floats) -> float:
        return self.variance

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return [self.variance * weights.sum()]

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        return np.zeros(a.shape)

    def at_scale(self, scale: DataScale) -> Kernel:
        return self.nearest(variance=scale.variance)


def as_kernel(value: Kernel | float) -> Kernel:
    return value if isinstance(value, Kernel) else Constant(value)


@dataclass(frozen=True)
class Pair(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        if not isinstance(self.left, Kernel) or not isinstance(self.right, Kernel):
            raise UncertaintyError("both sides of a sum or a product must be kernels")

    def check(self, dimension: int) -> None:
        self.left.check(dimension)
        self.right.check(dimension)

    def shortest_length(self, axis: int) -> float:
        return min(self.left.shortest_length(axis), self.right.shortest_length(axis))

    def settings(self) -> list[tuple[str, float]]:
        return self.left.settings() + self.right.settings()

    def setting_bounds(self) -> list[tuple[float, float]]:
        return self.left.setting_bounds() + self.right.setting_bounds()

    def with_settings(self, values: Sequence[float] | Floats) -> Kernel:
        count = len(self.left.settings())
        return type(self)(self.left.with_settings(values[:count]), self.right.with_settings(values[count:]))


class Sum(Pair):
    def between(self, a: Floats, b: Floats) -> Floats:
        return self.left.between(a, b) + self.right.between(a, b)

    def paired(self, a: Floats, b: Floats) -> Floats:
        return self.left.paired(a, b) + self.right.paired(a, b)

    def diagonal(self, a: Floats) -> Floats | float:
        return self.left.diagonal(a) + self.right.diagonal(a)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return self.left.gradient(a, b, weights) + self.right.gradient(a, b, weights)

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        return self.left.input_gradient(a, b, weights) + self.right.input_gradient(a, b, weights)

    def at_scale(self, scale: DataScale) -> Kernel:
        # Equal parts would be optimised in step for ever, so the second starts finer and weaker.
        finer = scale._replace(variance=scale.variance / 4, length=scale.length / 4)
        return Sum(self.left.at_scale(scale), self.right.at_scale(finer))

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"


class Product(Pair):
    def between(self, a: Floats, b: Floats) -> Floats:
        return self.left.between(a, b) * self.right.between(a, b)

    def paired(self, a: Floats, b: Floats) -> Floats:
        return self.left.paired(a, b) * self.right.paired(a, b)

    def diagonal(self, a: Floats) -> Floats | float:
        return self.left.diagonal(a) * self.right.diagonal(a)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        by_left = self.left.gradient(a, b, weights * self.right.between(a, b))
        return by_left + self.right.gradient(a, b, weights * self.left.between(a, b))

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        by_left = self.left.input_gradient(a, b, weights * self.right.between(a, b))
        return by_left + self.right.input_gradient(a, b, weights * self.left.between(a, b))

    def at_scale(self, scale: DataScale) -> Kernel:
        if "period" in self.left.tunable + self.right.tunable:
            scale = scale._replace(length=4.0)  # the other factor is an envelope, which spans many periods
        longer = scale._replace(variance=1.0, length=2 * scale.length)
        return Product(self.left.at_scale(scale), self.right.at_scale(longer))

    def __repr__(self) -> str:
        return f"{self.left!r} * {self.right!r}"
