"""The rows that a curve is fitted to, with their error bars and the model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from utpa_sim.arithmetic import sources
from utpa_sim.arithmetic.quantities import magnitude_in, symbol, unit_of
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.errors import UncertaintyError
from utpa_sim.metrology.least_squares import Curve
from utpa_sim.support import Floats, finite_array, real_array


def _column(name: str, values: Any) -> Floats:
    array = real_array(name, values)
    if array.ndim == 1 and (gaps := np.flatnonzero(~np.isfinite(array))).size:
        row = f"at index {values.index[gaps[0]]}" if hasattr(values, "iloc") else f"in row {gaps[0] + 1}"
        raise UncertaintyError(f"{name} is missing or not finite {row}: leave such rows out")
    return finite_array(name, array).copy()


def _label(values: Any, default: str, unit: Any) -> str:
    name = str(getattr(values, "name", None) or default)
    return name if unit is None else f"{name} ({symbol(unit)})"


class Standards:
    """The model and the rows that it is fitted to. `sigma` and `x_sigma` are sds for each row, or None."""

    def __init__(self, f: Callable[..., Any], x: Any, y: Any, sigma: Any, x_sigma: Any) -> None:
        self.units = x_unit, y_unit = unit_of(x), unit_of(y)
        x, x_sigma = magnitude_in(x_unit, "x", x), magnitude_in(x_unit, "x_sigma", x_sigma, True)
        y, sigma = magnitude_in(y_unit, "y", y), magnitude_in(y_unit, "sigma", sigma, True)
        if isinstance(x, Uncertain) or isinstance(y, Uncertain):
            raise UncertaintyError("fit plain numbers, and give their error bars as sigma and x_sigma")
        sources.check_same_labels(*(each for each in (x, y, sigma, x_sigma) if hasattr(each, "name")))
        self.f, self.x, self.y = f, _column("x", x), _column("y", y)
        self.labels = _label(x, "x", x_unit), _label(y, "y", y_unit)
        if self.y.ndim != 1 or len(self.y) not in self.x.shape:
            raise UncertaintyError(f"expected a y for each x, got shapes {self.x.shape} and {self.y.shape}")
        self.x_sigma, self._whitening = self._bars("x_sigma", x_sigma), None
        if np.ndim(sigma) == 2:
            self._whitening = self._inverse_factor(finite_array("sigma", sigma))
            sigma = np.sqrt(np.diag(sigma))
        self.sigma = self._bars("sigma", sigma)
        if self.x_sigma is not None and (sigma is None or self._whitening is not None or self.x.ndim != 1):
            raise UncertaintyError("error bars in x need one variable x, and an error bar for each y too")
        if self.sigma is not None and not (self.sigma + (0 if self.x_sigma is None else self.x_sigma)).all():
            raise UncertaintyError("an error bar is 0, which would give its row an infinite weight")

    def _bars(self, name: str, given: Any) -> Floats | None:
        if given is None:
            return None
        bars = _column(name, given)
        if bars.shape not in ((), self.y.shape) or (bars < 0).any():
            raise UncertaintyError(f"{name} must be one sd, or one for each of {len(self.y)} rows, from 0 up")
        return bars + np.zeros(len(self.y))

    def _inverse_factor(self, covariance: Floats) -> Floats:
        if covariance.shape == self.y.shape * 2:
            factor = sources.covariance_factor(covariance)
            if np.diag(factor).all():
                return np.asarray(np.linalg.inv(factor), float)
        raise UncertaintyError("as a matrix, sigma must be the covariance of y, and not singular")

    @np.errstate(all="ignore")
    def model(self, x: Floats, values: Floats) -> Floats:
        """A model of one variable always gets a flat array, as it did in the fit."""
        is_flat = self.x.ndim == 1
        found = real_array("the model's values", self.f(x.flatten() if is_flat else x.copy(), *values))
        if is_flat and found.shape not in ((), (x.size,)):
            raise UncertaintyError(f"the model gave shape {found.shape} for {x.size} values of x")
        return (found + np.zeros(x.size)).reshape(x.shape)[()] if is_flat else found

    def weighted(self, x: Floats, y: Floats, sds: Floats | None) -> tuple[Curve, Floats]:
        """The model at x as a function of its parameters, and y, both in units of their errors."""

        def weigh(values: Floats) -> Floats:
            if self._whitening is not None:
                return self._whitening @ values
            return values if sds is None else values / sds

        def curve(values: Floats) -> Floats:
            try:
                return weigh(self.model(x, values))
            except (ValueError, ArithmeticError):  # what `math` raises where NumPy gives NaN
                return np.full(len(y), np.nan)

        return curve, weigh(y)

    def scales(self) -> list[float]:
        """Sizes that a parameter is likely to have."""
        across, up = np.ptp(self.x) or 1.0, np.abs(self.y).max() or 1.0
        places = [*np.quantile(self.x, [0.2, 0.5, 0.8]), across / 5, 1 / across, 10 / across]
        return [float(size) for size in (1, 1, up, up, self.y.min(), up / across, *places) if size]
