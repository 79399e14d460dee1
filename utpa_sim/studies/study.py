"""A Gaussian process problem as one hashable value, so that it can be cached, shared and written out."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.formula import Quantity
from utpa_sim.formula.script import Variables, script
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import Term, build_kernel, parse_kernel, settings_from

MAX_DIMENSION = 20
_LARGEST_VALUE = 1e50


@dataclass(frozen=True, init=False)
class Observations:
    """A table whose last column is the target. Equal content compares and hashes equal."""

    names: tuple[str, ...]
    values: NDArray[np.float64] = field(compare=False, repr=False)
    _digest: bytes = field(repr=False)

    def __init__(self, names: Sequence[str], values: ArrayLike) -> None:
        table = np.array(values, float)
        if table.size == 0:
            raise ut.UncertaintyError("A Gaussian process needs at least one observation.")
        if table.ndim != 2 or table.shape[1] != len(names) or not 2 <= len(names) <= MAX_DIMENSION + 1:
            raise ut.UncertaintyError(
                f"Choose from 1 to {MAX_DIMENSION} input columns and one output column."
            )
        if len(set(names)) < len(names):
            raise ut.UncertaintyError("A column was chosen twice: the inputs and the output must all differ.")
        if not (np.abs(table) < _LARGEST_VALUE).all():
            raise ut.UncertaintyError(f"Every value must be a number smaller than {_LARGEST_VALUE:g}.")
        table.flags.writeable = False
        object.__setattr__(self, "names", tuple(names))
        object.__setattr__(self, "values", table)
        object.__setattr__(self, "_digest", hashlib.sha256(table.tobytes()).digest())

    def __len__(self) -> int:
        return len(self.values)

    @property
    def inputs(self) -> NDArray[np.float64]:
        return self.values[:, :-1]

    @property
    def targets(self) -> NDArray[np.float64]:
        return self.values[:, -1]


@lru_cache(maxsize=4)
def _model(data: Observations, kernel: tuple[Term, ...], noise_variance: float, normalize: bool) -> Any:
    model = gp.GaussianProcess(build_kernel(kernel), noise_variance=noise_variance, normalize=normalize)
    return model.fit(data.inputs, data.targets)


@dataclass(frozen=True)
class Study:
    """With `normalize`, the variances are in units of the targets'. `noisy` adds the observation noise."""

    data: Observations
    kernel: tuple[Term, ...]
    noise_variance: float
    inputs: tuple[Any, ...]  # An InputShape or a Quantity for each input column.
    normalize: bool = True
    noisy: bool = False

    @classmethod
    def suited_to(cls, data: Observations, kernel: str = "se") -> "Study":
        """A starting point on the data's scales, with the first input uncertain and the rest known."""
        inputs = []
        for index, column in enumerate(data.inputs.T):
            sd = float(f"{np.ptp(column) / 10 or 1:.1g}")
            mean = round(float(np.median(column)), 1 - int(np.floor(np.log10(sd))))
            inputs.append(InputShape("fixed" if index else "normal", mean, sd))
        return cls(data, parse_kernel(kernel, data.inputs), 0.1, tuple(inputs))

    @property
    def model(self) -> Any:
        """The `gp.GaussianProcess` conditioned on the data. The last few are kept."""
        return _model(self.data, self.kernel, self.noise_variance, self.normalize)

    def optimized(self, progress: Callable[[float], object] | None = None, fit_noise: bool = True) -> "Study":
        """The same study with the hyperparameters of highest marginal likelihood."""
        if len(self.data) < 3:
            raise ut.UncertaintyError("Fitting the hyperparameters needs at least three observations.")
        best = gp.optimize(self.model, fit_noise=fit_noise, progress=progress)
        noise = float(f"{best.noise_variance:.6g}")
        return replace(self, kernel=settings_from(self.kernel, best.kernel), noise_variance=noise)

    def propagate(self, method: str = "utpa", **options: Any) -> ut.Distribution:
        """`options` are those of `gp.propagate`."""
        values = [each.uncertain() for each in self.inputs]
        return gp.propagate(
            self.model, values if values[1:] else values[0], method, noisy=self.noisy, **options
        )

    def marginal(self, axis: int) -> ut.Distribution:
        """The distribution of one input."""
        return _marginal(self.inputs[axis])

    def along(self, axis: int, grid: ArrayLike) -> NDArray[np.float64]:
        """Points that run along one input, with the others at their means."""
        points = np.tile([_marginal(each).mean() for each in self.inputs], (np.size(grid), 1))
        points[:, axis] = grid
        return points

    def band(self, axis: int, grid: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The posterior mean and sd along one input."""
        mean, variance = self.model.predict(self.along(axis, grid), noisy=self.noisy)
        return mean, np.sqrt(variance)

    def share_outside_data(self, axis: int) -> float:
        """The probability that an input lies beyond the range of its observations."""
        column, marginal = self.data.inputs[:, axis], self.marginal(axis)
        return float(marginal.cdf(np.nextafter(column.min(), -np.inf)) + marginal.sf(column.max()))

    def model_lines(self) -> list[str]:
        """Python statements that build `model`, with the data written in."""
        rows = [f"    {row}," for row in self.data.values.tolist()]
        terms = (f"{' * ' if t.multiplies else ' + '}gp.{t.kernel()!r}" for t in self.kernel)
        settings = f"noise_variance={self.noise_variance}, normalize={self.normalize}"
        return [
            f"# Columns: {list(self.data.names)!r}",
            *["data = np.array([", *rows, "])"],
            f"kernel = {''.join(terms)[3:]}",
            f"model = gp.GaussianProcess(kernel, {settings})",
            "model = model.fit(data[:, :-1], data[:, -1])",
        ]

    def script(self, r: int | None = None, level: float = 0.95, method: str = "utpa") -> str:
        """A Python program that computes the same distribution."""
        variables, lines, names = Variables(), [*self.model_lines(), ""], []
        for column, each in zip(self.data.names, self.inputs, strict=False):
            before, expression = each.expression(variables)
            names.append(variables.new(column))
            lines += [*before, f"{names[-1]} = {expression}"]
        x = f"[{', '.join(names)}]" if names[1:] else names[0]
        return script(lines, f'gp.propagate(model, {x}, "{method}", r={r}, noisy={self.noisy})', level)


@lru_cache(maxsize=64)
def _marginal(value: InputShape | Quantity) -> ut.Distribution:
    return ut.evaluate(value.uncertain(), r=512)
