"""All that propagation asks of a model: a mean and a variance at points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, real_array

Moments = tuple[Floats, Floats]
Names = tuple[str, ...]
Seed = int | np.random.Generator | None

_BLOCK = 1024  # rows for one call of a model whose memory may grow with their square


class Surrogate(Protocol):
    """The library's own view of any model. `adapters.surrogate_of` makes one."""

    @property
    def dimension(self) -> int | None:
        """The number of inputs, if the model says."""

    @property
    def names(self) -> Names | None: ...

    @property
    def data_range(self) -> Floats | None:
        """The least and the greatest training value of each input, as two rows."""

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one prediction."""

    @property
    def noise(self) -> float:
        """The variance that an observation adds, in the targets' units. NaN if it is unknown."""

    @property
    def noise_within(self) -> float:
        """Noise that the model counts in its variance whether or not it is asked to, as a WhiteKernel's."""

    def with_noise(self, variance: float) -> Self: ...

    def moments(self, points: Floats, noisy: bool) -> Moments:
        """The mean and variance at points of shape (m, d)."""


@dataclass(frozen=True, eq=False)
class BlackBox:
    """A model that can only be called. Its answers are checked, and it never sees an undefined point."""

    predict: Callable[[Floats], object]
    dimension: int | None = None
    names: Names | None = None
    data_range: Floats | None = None
    cost: float = 500.0
    noise: float = 0.0
    noise_within: float = 0.0

    def with_noise(self, variance: float) -> Self:
        return replace(self, noise=variance)

    def moments(self, points: Floats, noisy: bool) -> Moments:
        mean, variance = np.full((2, len(points)), np.nan)
        defined = np.flatnonzero(np.isfinite(points).all(axis=1))
        for start in range(0, len(defined), _BLOCK):
            rows = defined[start : start + _BLOCK]
            mean[rows], variance[rows] = checked_moments(self.predict(points[rows]), len(rows))
        return mean, variance + self.noise if noisy else variance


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
