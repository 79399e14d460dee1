"""What every kernel offers, and the sums and products of kernels.

A subclass need only give `between`; the rest has a general, slower form.
"""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from propcache import cached_property

from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, finite_array

Setting = float | tuple[float, ...]

_WIDEST_BOUNDS = (1e-150, 1e150)
_STEP = 1e-5  # of central differences, relative to the value that is moved


def as_rows(name: str, points: object) -> Floats:
    array = finite_array(name, points)
    if array.ndim > 2:
        raise UncertaintyError(f"{name} must have shape (n,) or (n, d), not {array.shape}")
    return array if array.ndim == 2 else array.reshape(-1, 1)


@dataclass(frozen=True)
class KernelFamily:
    """What a name in a formula stands for: a class, perhaps with some of its arguments fixed."""

    title: str
    kind: type["Kernel"]
    fixed: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def defaults(self) -> dict[str, Setting]:
        """The arguments that a formula may set. One that has no default gets 1."""
        arguments = inspect.signature(self.kind).parameters.values()
        return {
            each.name: 1.0 if each.default is each.empty else each.default
            for each in arguments
            if each.name not in self.fixed
        }

    def make(self, **settings: Setting) -> "Kernel":
        return self.kind(**self.fixed, **settings)


FAMILIES: dict[str, KernelFamily] = {}  # Each subclass with a name registers itself.


def family_name(kernel: "Kernel") -> str:
    """What formulas and saved models call this kernel, which is no sum or product."""
    for name, family in kernel.families().items():
        if all(getattr(kernel, key) == value for key, value in family.fixed.items()):
            return name
    raise UncertaintyError(f"{type(kernel).__name__} needs a formula_name to be written down")


def arguments_of(kernel: "Kernel") -> dict[str, Setting]:
    """What a formula or a saved model states of this kernel, besides its `family_name`."""
    return {name: getattr(kernel, name) for name in FAMILIES[family_name(kernel)].defaults}


def column_spreads(inputs: Floats) -> Floats:
    """Each column's sd, or 1 if it is constant."""
    return np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)


class DataScale(NamedTuple):
    """The sizes that the data suggest, from which a search for settings restarts."""

    inputs: Floats
    variance: float
    length: float  # in standard deviations of the inputs
    period: float | None  # the periodogram's peak


class Kernel:
    """A covariance function. `kernel(a, b)` gives its matrix, and kernels combine with `+` and `*`.

    A kernel of your own is a frozen dataclass of its settings that defines `between`. The other methods have
    a general, slower form. `formula_name` is what `utpa-sim gp` and saved models call it. `bounds` maps each
    setting that `optimize` fits to its positive range, and `tunable` names any without a range.
    """

    formula_name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    tunable: ClassVar[tuple[str, ...]] = ()
    per_input: ClassVar[tuple[str, ...]] = ()  # settings that may have a value for each input

    def __init_subclass__(cls) -> None:
        cls.tunable = tuple(dict.fromkeys((*cls.tunable, *cls.bounds)))
        for name, (low, high) in cls.bounds.items():
            if not 0 < low <= high:
                raise UncertaintyError(f"the bounds of {name} must be positive and in order")
        for name, family in cls.families().items():
            # A class that is defined again, as in a notebook, may reuse its name.
            if (holder := FAMILIES.get(name, family).kind.__name__) != cls.__name__:
                raise UncertaintyError(f"the kernel name {name!r} is taken by {holder}")
            if not (name.isidentifier() and name.islower()):
                raise UncertaintyError(f"a kernel's name must be one word in lower case, not {name!r}")
            FAMILIES[name] = family

    @classmethod
    def families(cls) -> dict[str, KernelFamily]:
        """The class's own names in formulas. A subclass does not inherit them."""
        name = vars(cls).get("formula_name")
        return {name: KernelFamily(vars(cls).get("title", cls.__name__), cls)} if name else {}

    @classmethod
    def starting_settings(cls, inputs: Floats) -> Mapping[str, ArrayLike]:
        """Settings that suit these inputs and targets of unit variance, where a formula gives none."""
        return {}

    def __post_init__(self) -> None:
        for name in self.tunable:
            array = finite_array(name, getattr(self, name))
            per_input = name in self.per_input
            if array.ndim > per_input or array.size == 0:
                wanted = "a number, or one for each input" if per_input else "one number"
                raise UncertaintyError(f"{name} must be {wanted}, not an array of shape {array.shape}")
            low, high = self._bounds_of(name)
            if not low <= array.min() <= array.max() <= high:
                raise UncertaintyError(f"{name} must be positive, from {low:g} to {high:g}, not {array}")
            object.__setattr__(self, name, tuple(array.tolist()) if array.ndim else float(array))

    def __call__(self, a: ArrayLike, b: ArrayLike | None = None) -> Floats:
        """The covariance between each row of a and each row of b, which defaults to a."""
        a = as_rows("the points", a)
        b = a if b is None else as_rows("the points", b)
        if a.shape[1] != b.shape[1]:
            raise UncertaintyError(f"the points have {a.shape[1]} and {b.shape[1]} columns")
        self.check(a.shape[1])
        return self.between(a, b)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum(self, as_kernel(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, as_kernel(other))

    def __radd__(self, other: float) -> "Kernel":
        return self if other == 0 else self + other

    def __rmul__(self, other: float) -> "Kernel":
        return self * other

    def between(self, a: Floats, b: Floats) -> Floats:
        """A new (n, m) matrix of the covariances between the rows of `a` (n, d) and of `b` (m, d)."""
        raise NotImplementedError

    def paired(self, a: Floats, b: Floats) -> Floats:
        """The covariance of each row of `a` with the same row of `b`."""
        blocks = [slice(start, start + 32) for start in range(0, len(a) or 1, 32)]
        return np.concatenate([self.between(a[rows], b[rows]).diagonal() for rows in blocks])

    def diagonal(self, a: Floats) -> Floats | float:
        """The variance at each row of `a`, or one number if it is the same for all."""
        return self.paired(a, a)

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        """The sum of `weights` times the derivative of `between(a, b)`, by the log of each setting."""
        return [
            float(np.vdot(weights, above.between(a, b) - below.between(a, b))) / span
            for below, above, span in self.neighbours()
        ]

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        """The derivative by `a` of the sum of `weights` times `between(a, b)`."""
        steps = _STEP * column_spreads(b)
        rises = [(weights * (self.between(a + s, b) - self.between(a - s, b))).sum(1) for s in np.diag(steps)]
        return np.column_stack(rises) / (2 * steps)

    def neighbours(self) -> list[tuple["Kernel", "Kernel", float]]:
        """For each setting: the kernel with it a little lower, a little higher, and the step in its log."""
        values = np.array([value for _, value in self.settings()])
        found = []
        for k, (low, high) in enumerate(self.setting_bounds()):
            lower, higher = values.copy(), values.copy()
            lower[k], higher[k] = max(values[k] * (1 - _STEP), low), min(values[k] * (1 + _STEP), high)
            span = float(np.log(higher[k] / lower[k])) or 1.0
            found.append((self.with_settings(lower), self.with_settings(higher), span))
        return found

    def check(self, dimension: int) -> None:
        """Raises an error if the kernel does not suit inputs with `dimension` columns."""

    def shortest_length(self, axis: int) -> float:
        """The least distance along input `axis` over which a curve can turn, or infinity."""
        return math.inf

    def at_scale(self, scale: DataScale) -> "Kernel":
        """The same family with settings of the sizes in `scale`, for `optimize` to restart from."""
        return self

    @classmethod
    def _bounds_of(cls, name: str) -> tuple[float, float]:
        return cls.bounds.get(name, _WIDEST_BOUNDS)

    def settings(self) -> list[tuple[str, float]]:
        """The tunable settings, with an entry for each number."""
        return [(name, float(value)) for name in self.tunable for value in np.ravel(getattr(self, name))]

    def setting_bounds(self) -> list[tuple[float, float]]:
        """The least and the greatest value of each of the `settings`."""
        return [self._bounds_of(name) for name, _ in self.settings()]

    def with_settings(self, values: Sequence[float] | Floats) -> "Kernel":
        """A copy with these `values` for its `settings`, in their order."""
        changes: dict[str, Setting] = {}
        for name in self.tunable:
            old = getattr(self, name)
            changes[name] = tuple(values[: len(old)]) if isinstance(old, tuple) else values[0]
            values = values[np.size(old) :]
        return replace(self, **changes)  # type: ignore[type-var]

    def nearest(self, **changes: float | Floats) -> Self:
        """A copy with the settings in `changes`, each held within its bounds."""
        held = {name: np.clip(value, *self._bounds_of(name)) for name, value in changes.items()}
        return replace(self, **held)  # type: ignore[type-var]


@dataclass(frozen=True)
class Constant(Kernel):
    """The same covariance, `variance`, between all points. A number beside a kernel stands for one."""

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
    """A sum or a product, whose `combine` joins the two sides' covariances."""

    left: Kernel
    right: Kernel
    combine: ClassVar[np.ufunc]

    def __post_init__(self) -> None:
        if not isinstance(self.left, Kernel) or not isinstance(self.right, Kernel):
            raise UncertaintyError("both sides of a sum or a product must be kernels")

    def __hash__(self) -> int:
        return hash((self.combine, self.left, self.right))

    def between(self, a: Floats, b: Floats) -> Floats:
        return self.combine(self.left.between(a, b), self.right.between(a, b))

    def paired(self, a: Floats, b: Floats) -> Floats:
        return self.combine(self.left.paired(a, b), self.right.paired(a, b))

    def diagonal(self, a: Floats) -> Floats | float:
        return self.combine(self.left.diagonal(a), self.right.diagonal(a))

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
    """The kernel `left + right`."""

    combine = np.add

    def gradient(self, a: Floats, b: Floats, weights: Floats) -> list[float]:
        return self.left.gradient(a, b, weights) + self.right.gradient(a, b, weights)

    def input_gradient(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        return self.left.input_gradient(a, b, weights) + self.right.input_gradient(a, b, weights)

    def at_scale(self, scale: DataScale) -> Kernel:
        # Equal parts would get equal gradients and stay equal, so the second starts finer and weaker.
        finer = scale._replace(variance=scale.variance / 4, length=scale.length / 4)
        return Sum(self.left.at_scale(scale), self.right.at_scale(finer))

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"


class Product(Pair):
    """The kernel `left * right`."""

    combine = np.multiply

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
