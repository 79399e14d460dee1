"""What every kernel offers, and the sums and products of kernels."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, finite_array


def as_rows(name: str, points: Any) -> Floats:
    array = finite_array(name, points)
    if array.ndim > 2:
        raise UncertaintyError(f"{name} must have shape (n,) or (n, d), not {array.shape}")
    return array if array.ndim == 2 else array.reshape(-1, 1)


class Kernel:
    """Subclasses work on rows of shape (n, d), and expose their positive settings as one vector."""

    tunable: ClassVar[tuple[str, ...]] = ()
    per_input: ClassVar[tuple[str, ...]] = ()  # settings that may have a value for each input

    def __call__(self, a: Any, b: Any = None) -> Floats:
        """The covariance between each row of a and each row of b, which defaults to a."""
        a = as_rows("the points", a)
        b = a if b is None else as_rows("the points", b)
        if a.shape[1] != b.shape[1]:
            raise UncertaintyError(f"the points have {a.shape[1]} and {b.shape[1]} columns")
        self.check(a.shape[1])
        return self.between(a, b)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, other if isinstance(other, Kernel) else Constant(other))

    def __radd__(self, other: Any) -> "Kernel":
        return self if other == 0 else self + other

    def __rmul__(self, other: Any) -> "Kernel":
        return self * other

    def between(self, a: Floats, b: Floats) -> Floats:
        raise NotImplementedError

    def diagonal(self, a: Floats) -> Any:
        """k(x, x) for each row, or one number if it is the same for all."""
        raise NotImplementedError

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        """Σ weights · ∂K/∂log θ, for each θ of `settings`."""
        raise NotImplementedError

    def check(self, dimension: int) -> None:
        """Raise if the kernel does not suit inputs with this many columns."""

    def settings(self) -> list[tuple[str, float]]:
        return [(name, float(value)) for name in self.tunable for value in np.ravel(getattr(self, name))]

    def with_settings(self, values: Any) -> "Kernel":
        changes: dict[str, Any] = {}
        for name in self.tunable:
            old = getattr(self, name)
            changes[name] = tuple(values[: len(old)]) if isinstance(old, tuple) else values[0]
            values = values[np.size(old) :]
        return replace(self, **changes)  # type: ignore[type-var]

    def __post_init__(self) -> None:
        for name in self.tunable:
            array = finite_array(name, getattr(self, name))
            per_input = name in self.per_input
            if array.ndim > per_input or array.size == 0:
                wanted = "a number, or one for each input" if per_input else "one number"
                raise UncertaintyError(f"{name} must be {wanted}, not an array of shape {array.shape}")
            if not (array.min() > 1e-150 and array.max() < 1e150):
                raise UncertaintyError(f"{name} must be positive, from 1e-150 to 1e150, not {array}")
            object.__setattr__(self, name, tuple(array.tolist()) if array.ndim else float(array))


@dataclass(frozen=True)
class Constant(Kernel):
    variance: float = 1.0
    tunable = ("variance",)

    def between(self, a: Floats, b: Floats) -> Floats:
        return np.full((len(a), len(b)), self.variance)

    def diagonal(self, a: Floats) -> Any:
        return self.variance

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return [self.variance * weights.sum()]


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

    def settings(self) -> list[tuple[str, float]]:
        return self.left.settings() + self.right.settings()

    def with_settings(self, values: Any) -> Kernel:
        count = len(self.left.settings())
        return type(self)(self.left.with_settings(values[:count]), self.right.with_settings(values[count:]))


class Sum(Pair):
    def between(self, a: Floats, b: Floats) -> Floats:
        return self.left.between(a, b) + self.right.between(a, b)

    def diagonal(self, a: Floats) -> Any:
        return self.left.diagonal(a) + self.right.diagonal(a)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return self.left.gradient(a, b, weights) + self.right.gradient(a, b, weights)

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"


class Product(Pair):
    def between(self, a: Floats, b: Floats) -> Floats:
        return self.left.between(a, b) * self.right.between(a, b)

    def diagonal(self, a: Floats) -> Any:
        return self.left.diagonal(a) * self.right.diagonal(a)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        by_left = self.left.gradient(a, b, weights * self.right.between(a, b))
        return by_left + self.right.gradient(a, b, weights * self.left.between(a, b))

    def __repr__(self) -> str:
        return f"{self.left!r} * {self.right!r}"
