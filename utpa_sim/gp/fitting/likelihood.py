"""The marginal likelihood as a function of a vector of settings, and its local maximum."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.posterior import factorise, row_blocks, solve
from utpa_sim.support import Floats

Progress = Callable[[float], object]


class ScaledRows(NamedTuple):
    """Training rows, with the noise that their error bars add."""

    inputs: Floats
    y: Floats
    noise: Floats

    def take(self, chosen: NDArray[np.intp]) -> "ScaledRows":
        return ScaledRows(self.inputs[chosen], self.y[chosen], self.noise[chosen])


def likelihood_and_gradient(
    kernel: Kernel, noise: float, inputs: Floats, y: Floats, row_noise: Floats | float = 0.0
) -> tuple[float, Floats]:
    """The gradient is by the logarithm of each setting, the noise last: ½ tr((ααᵀ − K⁻¹) ∂K)."""
    factor, _ = factorise(kernel, inputs, noise + row_noise)
    weights, value = solve(factor, y)
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    gradient = np.zeros(len(kernel.settings()))
    for rows in row_blocks(len(y)):
        # Only the upper triangle is visited, so the diagonal counts half.
        block = np.outer(weights[rows], weights[rows.start :]) - inverse[rows, rows.start :]
        square = block[:, : len(block)]
        square *= np.triu(np.ones(square.shape)) - 0.5 * np.eye(len(block))
        gradient += kernel.gradient(inputs[rows], inputs[rows.start :], block)
    return value, np.append(gradient, 0.5 * noise * (weights @ weights - np.trace(inverse)))


class SearchBox(NamedTuple):
    """The bounds of a search, and the factor by which each coordinate is scaled for the optimiser."""

    low: Floats
    high: Floats
    stretch: Floats


@dataclass(frozen=True)
class SearchSpace:
    """A kernel's settings and the noise as one vector θ of logarithms, the noise last."""

    kernel: Kernel
    noise: float
    fit_noise: bool
    mean_square: float  # of the targets

    def vector(self, kernel: Kernel, noise: float) -> Floats:
        return np.log([*(value for _, value in kernel.settings()), max(noise, 1e-10 * self.mean_square)])

    def unpack(self, theta: Floats) -> tuple[Kernel, float]:
        values = np.clip(np.exp(theta[:-1]), *self._bounds())
        return self.kernel.with_settings(values), math.exp(theta[-1]) if self.fit_noise else self.noise

    def _bounds(self) -> Floats:
        return np.reshape(self.kernel.setting_bounds(), (-1, 2)).T

    def box_about(self, typical: Kernel) -> SearchBox:
        """Many decades either side of typical settings, holding the present ones, and within the bounds."""
        centre, start = self.vector(typical, self.mean_square), self.vector(self.kernel, self.noise)
        low, high = np.minimum(centre - 14, start), np.maximum(centre + 12, start)
        low[:-1], high[:-1] = np.clip([low[:-1], high[:-1]], *np.log(self._bounds()))
        low[-1] = math.log(1e-10 * self.mean_square)
        # The likelihood is far sharper in a period than in anything else.
        stretch = [100.0 if name == "period" else 1.0 for name, _ in self.kernel.settings()]
        return SearchBox(low, high, np.array([*stretch, 1.0]))


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """A progress function for the part of the work that runs from `start` to `end` of the whole."""
    return lambda done: progress(start + (end - start) * done)


def maximise(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    box: SearchBox,
    *,
    rows: int,
    budget: int,
    tolerance: float,
    progress: Progress,
) -> Floats:
    """The best point that L-BFGS-B visits in `budget` calls of a log likelihood of this many rows."""
    from scipy.optimize import minimize

    best, calls = (-math.inf, start), 0

    def loss(stretched: Floats) -> tuple[float, Floats]:
        nonlocal best, calls
        if calls == budget:
            raise StopIteration
        calls += 1
        progress(calls / (budget + 1))
        try:
            value, gradient = objective(stretched / box.stretch)
        except UncertaintyError:
            return 1e10, np.zeros(len(stretched))
        if value > best[0]:
            best = value, stretched / box.stretch
        return -value / rows, -gradient / box.stretch / rows

    with suppress(StopIteration):
        minimize(
            loss,
            np.clip(start, box.low, box.high) * box.stretch,
            jac=True,
            method="L-BFGS-B",
            bounds=list(zip(box.low * box.stretch, box.high * box.stretch, strict=True)),
            options={"ftol": tolerance, "gtol": 1e-6, "maxcor": 25},
        )
    return best[1]
