"""Curves fitted by least squares, whose parameters, predictions and inverse readings are uncertain values."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import sources, terms
from utpa_sim.arithmetic.black_box import apply
from utpa_sim.arithmetic.measurements import PairedMean, coverage_factor, stretch_law
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, array, term_of
from utpa_sim.engine.graph import CURVED, LINEAR, Node, Source
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.metrology import least_squares
from utpa_sim.metrology.estimates import estimates_of
from utpa_sim.metrology.inversion import Inversion, crossing
from utpa_sim.metrology.least_squares import Curve, Solution
from utpa_sim.metrology.rounding import rounded
from utpa_sim.support import Floats, finite_array, finite_number, real_array

MOST_PARAMETERS = 100
_MOST_ADJUSTMENTS = 300  # of the x values, where they have error bars
_CURVED_LEVEL = 0.995  # intervals follow a model's curvature up to this probability


class Fit:
    """A fitted curve, from `curve_fit`. Call it to predict, and use `invert` to read it backwards.

    `values` (p,) and `covariance` (p, p) are the least-squares estimates, `names` the parameters' names and
    `dof` is n − p. `parameters` holds them as correlated uncertain values. `residuals` (n,) is y less the
    curve, and `chi_squared` their weighted sum of squares. `scale` is √(chi_squared / dof): the residuals' sd,
    or the factor on the error bars. It is 1 for absolute error bars.
    """

    def __init__(
        self, data: "Standards", names: tuple[str, ...], solution: Solution, curve: Curve, is_absolute: bool
    ) -> None:
        self.data, self.names, self.is_absolute = data, names, is_absolute
        self.values, self._steps, self.chi_squared = solution.values, solution.steps, solution.squares
        self.dof = len(data.y) - len(names)
        self.scale = 1.0 if is_absolute else math.sqrt(self.chi_squared / self.dof)
        self.residuals = data.y - self.curve(data.x)
        self._factor = self.scale * solution.factor
        self.covariance = self._factor @ self._factor.T
        self.standard_errors = np.linalg.norm(self._factor, axis=1)

        # One factor stretches every error, since one scatter was estimated for them all.
        self._dof = math.inf if is_absolute else float(self.dof)
        self._stretch = 1.0 if is_absolute else Source(stretch_law(self._dof))
        units = sources.normal(size=len(names))
        weights = solution.factor / np.linalg.norm(solution.factor, axis=1, keepdims=True)
        skews = least_squares.skews(curve, solution, self.scale)
        rows = zip(names, self.values, self.standard_errors, weights @ units, skews, strict=True)
        self.parameters = tuple(self._estimate(*row) for row in rows)

    def _estimate(self, name: str, value: float, error: float, score: Uncertain, skew: float) -> Uncertain:
        if not error:
            return Uncertain(float(value))
        reach = min(coverage_factor(_CURVED_LEVEL, self._dof), 10 / abs(skew)) if skew else 0.0
        estimate = PairedMean(float(value), float(error), self._dof, name, float(skew), reach)
        kind, cost = (CURVED, 25.0) if skew else (LINEAR, 4.0)
        return Uncertain(Node(estimate, (term_of(score), self._stretch), kind, cost=cost))

    def curve(self, x: ArrayLike) -> Floats:
        """The best-fitting curve at plain x, as plain numbers."""
        return self.data.model(real_array("x", x), self.values)

    @np.errstate(all="ignore")
    def _slopes(self, x: Floats) -> Floats:
        return least_squares.jacobian(lambda values: self.data.model(x, values), self.values, self._steps)

    def standard_error(self, x: ArrayLike) -> Floats:
        """The standard uncertainty of the curve at plain x."""
        return np.linalg.norm(self._slopes(real_array("x", x)) @ self._factor, axis=-1)

    def band(self, x: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of the curve's interval at each plain x."""
        centre, half = self.curve(x), coverage_factor(level, self._dof) * self.standard_error(x)
        return centre - half, centre + half

    def scatter(self, y: ArrayLike) -> Floats:
        """The sd of one new reading of this size, from the error bars of the standards nearest to it."""
        if self.data.sigma is None:
            return np.full(np.shape(y), self.scale)
        levels, group = np.unique(self.data.y - self.residuals, return_inverse=True)
        bars = np.bincount(group, self.data.sigma) / np.bincount(group)
        return self.scale * np.interp(real_array("y", y), levels, bars)

    def __call__(self, x: Operand) -> Uncertain:
        """The curve at x, which may be uncertain or an array, and correlated with the parameters.

        The curve's error is linear in the parameters' t-values, which keeps a curved model's intervals true.
        """
        errors = [_in_standard_errors(parameter) for parameter in self.parameters]

        def predicted(x: Floats, *errors: Any) -> Any:
            slopes = np.moveaxis(self._slopes(x) * self.standard_errors, -1, 0)
            return sum(error * slope for error, slope in zip(errors, slopes, strict=True)) + self.curve(x)

        if not terms.is_constant(at := term_of(x)):
            return apply(predicted, Uncertain(at), *errors)
        return predicted(np.asarray(at), *errors)

    @np.errstate(all="ignore")
    def invert(
        self, readings: Operand, *, sigma: float | None = None, within: tuple[float, float] | None = None
    ) -> Uncertain:
        """The x at which one sample gave these replicate readings. A table has a row for each sample.

        Each reading scatters as the standards do, or has the error bar `sigma`, which is taken as theirs are.
        An uncertain reading is taken as it is. `within` is the range of x to look in, if the curve passes the
        reading more than once.
        """
        if self.data.x.ndim != 1:
            raise UncertaintyError("only a curve of one variable can be read backwards")
        if not isinstance(readings, Uncertain):
            readings = finite_array("the readings", readings)
        if readings.ndim > (0 if isinstance(readings, Uncertain) else 1):
            return array([self.invert(each, sigma=sigma, within=within) for each in readings])
        reading = readings if isinstance(readings, Uncertain) else self._mean_of(readings, sigma)
        stated = estimates_of([terms.as_node(term_of(reading))])
        level, error = stated.values.item(), stated.uncertainties.item()
        if not math.isfinite(level + error):
            raise UncertaintyError("the reading has no standard uncertainty: its tails are too heavy")

        def spread(x: Floats) -> Floats:
            return np.hypot(self.standard_error(x), error)

        ends = self.data.x if within is None else finite_array("within", within)
        centre = crossing(self.curve, level, ends.min(), ends.max(), may_extend=within is None)
        if not spread(np.array(centre)):
            return Uncertain(centre)
        reach = coverage_factor(_CURVED_LEVEL, self._dof)
        inversion = Inversion(self.curve, spread, centre, np.ptp(self.data.x), reach)
        return Uncertain(Node(inversion, (term_of(-self(centre) + reading),), CURVED, cost=80.0))

    def _mean_of(self, readings: Floats, sigma: float | None) -> Uncertain:
        if not readings.size:
            raise UncertaintyError("give at least one reading")
        mean = readings.mean()
        scatter = self.scatter(mean) if sigma is None else self.scale * finite_number("sigma", sigma)
        if scatter < 0:
            raise UncertaintyError("sigma must not be negative")
        return self._estimate("reading", mean, float(scatter) / math.sqrt(readings.size), sources.normal(), 0)

    def __repr__(self) -> str:
        stated = map(rounded, self.values, self.standard_errors)
        return f"Fit({', '.join(map('{} = {}'.format, self.names, stated))}; {self.dof} degrees of freedom)"


def _in_standard_errors(parameter: Uncertain) -> Uncertain:
    """Its t-value, computed from the parameter itself so that a budget finds the dependence."""
    node = term_of(parameter)
    if not isinstance(node, Node) or not isinstance(node.function, PairedMean):
        return Uncertain(0.0)
    return Uncertain(Node(node.function.t_value, (node,), node.kind, cost=node.cost))


class Standards:
    """The model and the rows that it is fitted to. `sigma` and `x_sigma` are sds for each row, or None."""

    def __init__(self, f: Callable[..., Any], x: Any, y: Any, sigma: Any, x_sigma: Any) -> None:
        if isinstance(x, Uncertain) or isinstance(y, Uncertain):
            raise UncertaintyError("fit plain numbers, and give their error bars as sigma and x_sigma")
        sources.check_same_labels(*(each for each in (x, y, sigma, x_sigma) if hasattr(each, "name")))
        self.f, self.x, self.y = f, finite_array("x", x).copy(), finite_array("y", y).copy()
        self.labels = str(getattr(x, "name", None) or "x"), str(getattr(y, "name", None) or "y")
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
        bars = finite_array(name, given)
        if bars.shape not in ((), self.y.shape) or (bars < 0).any():
            raise UncertaintyError(f"{name} must be one sd, or one for each of {len(self.y)} rows, from 0 up")
        return bars + np.zeros(len(self.y))

    def _inverse_factor(self, covariance: Floats) -> Floats:
        if (
            covariance.shape == self.y.shape * 2
            and np.diag(factor := sources.covariance_factor(covariance)).all()
        ):
            return np.linalg.inv(factor)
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


def _with_x_errors(data: Standards, solution: Solution, bounds: Any) -> tuple[Solution, Curve]:
    """Orthogonal distance regression: each x moves to where its row is likeliest, in turn with the fit."""
    assert data.sigma is not None and data.x_sigma is not None
    x, step = data.x, 1e-3 * np.where(data.x_sigma > 0, data.x_sigma, np.nan)
    for _ in range(_MOST_ADJUSTMENTS):
        values = solution.values
        slopes = np.nan_to_num((data.model(x + step, values) - data.model(x - step, values)) / (2 * step))
        sds = np.hypot(data.sigma, slopes * data.x_sigma)
        curve, targets = data.weighted(x, data.y - slopes * (data.x - x), sds)
        solution = least_squares.solve(curve, targets, values, bounds, data.scales(), is_guess=False)
        last, x = x, data.x + (targets - curve(solution.values)) * slopes * data.x_sigma**2 / sds
        moves = np.append((x - last) / step / 1e3, np.linalg.solve(solution.factor, solution.values - values))
        if np.nanmax(np.abs(moves)) < 1e-6:
            return solution, curve
    raise UncertaintyError("the fit did not converge: the error bars in x are too wide for this curve")


def _names(f: Callable[..., Any], p0: ArrayLike | None) -> tuple[str, ...]:
    listed = list(inspect.signature(f).parameters.values())[1:]
    names = [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if p0 is None and not names:
        raise UncertaintyError("write the model as f(x, a, b), or give p0 to say how many parameters it has")
    count = len(names) if p0 is None else np.size(p0)
    if count > len(names) and all(each.kind != each.VAR_POSITIONAL for each in listed):
        raise UncertaintyError(f"p0 has {count} values, but the model has {len(names)} parameters")
    return (*names, *(f"p{k}" for k in range(len(names), count)))[:count]


@np.errstate(all="ignore")
def curve_fit(
    f: Callable[..., Any],
    x: ArrayLike,
    y: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    *,
    x_sigma: ArrayLike | None = None,
    bounds: tuple[ArrayLike, ArrayLike] = (-math.inf, math.inf),
    names: Sequence[str] | None = None,
) -> Fit:
    """Fits `f(x, *parameters)` to y (n,) by least squares. The arguments are those of SciPy's `curve_fit`.

    `x` is (n,), or (k, n) for k variables. Without starting values `p0`, many are tried. `sigma` and `x_sigma`
    are the sds of y and x, one or (n,); `sigma` may also be y's covariance. They only weigh the rows, and the
    residuals set their size, unless `absolute_sigma`. `names` replaces the names in f's signature.
    """
    if not callable(f):
        raise UncertaintyError("the model must be a function, as in lambda x, a, b: a + b * x")
    data, names = Standards(f, x, y, sigma, x_sigma), _names(f, p0) if names is None else tuple(names)
    count = whole_number("the number of parameters", len(names), 1, MOST_PARAMETERS)
    if absolute_sigma and sigma is None:
        raise UncertaintyError("absolute_sigma needs the error bars, as sigma")
    if len(data.y) < (fewest := count + (not absolute_sigma)):
        raise UncertaintyError(f"{count} parameters need at least {fewest} points, not {len(data.y)}")
    start = np.ones(count) if p0 is None else finite_array("p0", p0).ravel()
    ends = [real_array("bounds", end) for end in bounds]
    if len(start) != count or len(ends) != 2 or any(end.shape not in ((), (count,)) for end in ends):
        raise UncertaintyError(f"p0 and both bounds need a value for each of {count} parameters")
    limits = np.array([end + np.zeros(count) for end in ends])
    if not (limits[0] < limits[1]).all():
        raise UncertaintyError("each lower bound must be below its upper bound")
    start = np.clip(start, *limits)
    if data.model(data.x, start).shape != data.y.shape:
        raise UncertaintyError(f"the model must give one value for each of {len(data.y)} rows")

    curve, targets = data.weighted(data.x, data.y, data.sigma if data.x_sigma is None else None)
    solution = least_squares.solve(curve, targets, start, limits, data.scales(), is_guess=p0 is None)
    if data.x_sigma is not None:
        solution, curve = _with_x_errors(data, solution, limits)
    return Fit(data, names, solution, curve, absolute_sigma)
