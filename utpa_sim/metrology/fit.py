"""Curves fitted by least squares, whose parameters, predictions and inverse readings are uncertain values."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import sources, terms
from utpa_sim.arithmetic.black_box import apply
from utpa_sim.arithmetic.measurements import PairedMean, coverage_factor, stretch_law
from utpa_sim.arithmetic.quantities import magnitude_in, quantity
from utpa_sim.arithmetic.uncertain import (
    Operand,
    Uncertain,
    array,
    axes_of,
    holds_uncertain,
    labelled,
    term_of,
)
from utpa_sim.distributions import drawing
from utpa_sim.distributions.rounding import rounded
from utpa_sim.engine.graph import CURVED, LINEAR, Node, Source
from utpa_sim.errors import NeverDefinedError, UncertaintyError, whole_number
from utpa_sim.metrology import least_squares
from utpa_sim.metrology.estimates import correlation_of, estimates_of
from utpa_sim.metrology.inversion import Inversion, crossing
from utpa_sim.metrology.least_squares import Curve, Solution
from utpa_sim.metrology.standards import Standards
from utpa_sim.support import Floats, finite_array, finite_number, real_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PARAMETERS = 100
_MOST_ADJUSTMENTS = 300  # of the x values, where they have error bars
_CURVED_LEVEL = 0.995  # intervals follow a model's curvature up to this probability


class Fit:
    """Made by `curve_fit`. A fitted curve: call it to predict, and use `invert` to read it backwards.

    `fit(x)` is the curve at x as an uncertain value, where x may be an array or uncertain itself. In a curved
    model its intervals are truer than those of the model at `parameters`.

    `values` (p,), `standard_errors`, `covariance` (p, p) and `correlation` are the least-squares estimates of
    the parameters in `names`, and `dof` is n − p. `parameters` holds them as correlated uncertain values.
    `residuals` (n,) is y less the curve, and `chi_squared` their weighted sum of squares. `scale` is
    √(chi_squared / dof), which is the residuals' sd or the factor on the error bars. For absolute error bars
    it is 1.
    """

    def __init__(
        self, data: Standards, names: tuple[str, ...], solution: Solution, curve: Curve, is_absolute: bool
    ) -> None:
        self.data, self.names, self.is_absolute = data, names, is_absolute
        self.values, self._steps, self.chi_squared = solution.values, solution.steps, solution.squares
        self.dof = len(data.y) - len(names)
        self.scale = 1.0 if is_absolute else math.sqrt(self.chi_squared / self.dof)
        self.residuals = data.y - self.curve(data.x)
        self._factor = self.scale * solution.factor
        self.covariance = self._factor @ self._factor.T
        self.standard_errors = np.linalg.norm(self._factor, axis=1)
        self.correlation = correlation_of(solution.factor @ solution.factor.T)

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
        """The lower and upper ends of the curve's interval of probability `level` at each plain `x`."""
        centre, half = self.curve(x), coverage_factor(level, self._dof) * self.standard_error(x)
        return centre - half, centre + half

    def scatter(self, y: ArrayLike) -> Floats:
        """The sd of one new reading of size `y`, from the error bars of the standards nearest to it."""
        if self.data.sigma is None:
            return np.full(np.shape(y), self.scale)
        levels, group = np.unique(self.data.y - self.residuals, return_inverse=True)
        bars = np.bincount(group, self.data.sigma) / np.bincount(group)
        return self.scale * np.interp(real_array("y", y), levels, bars)

    def __call__(self, x: Operand) -> Uncertain:
        """The curve at x, which may be uncertain or an array, and correlated with the parameters.

        The curve's error is linear in the parameters' t-values, which keeps a curved model's intervals true.
        """
        return quantity(self._predicted(magnitude_in(self.data.units[0], "x", x)), self.data.units[1])

    def _predicted(self, x: Operand) -> Uncertain:
        errors = [_in_standard_errors(parameter) for parameter in self.parameters]

        def predicted(x: Floats, *errors: Any) -> Any:
            slopes = np.moveaxis(self._slopes(x) * self.standard_errors, -1, 0)
            return sum(error * slope for error, slope in zip(errors, slopes, strict=True)) + self.curve(x)

        if not terms.is_constant(at := term_of(x)):
            return Uncertain(term_of(apply(predicted, Uncertain(at), *errors)), x)
        return Uncertain(term_of(predicted(np.asarray(at), *errors)), x)

    def invert(
        self, readings: Operand, *, sigma: float | None = None, within: tuple[float, float] | None = None
    ) -> Uncertain:
        """The x at which one sample gave these replicate `readings`.

        A table has a row for each sample, and may have gaps. Each reading scatters as the standards do, or
        has the error bar `sigma`, which is taken as theirs are. An uncertain reading is taken as it is, and
        each entry of an uncertain array is a sample. `within` is the range of x to look in, if the curve
        passes the reading more than once.
        """
        x_unit, y_unit = self.data.units
        readings = magnitude_in(y_unit, "readings", readings)
        sigma, within = magnitude_in(y_unit, "sigma", sigma, True), magnitude_in(x_unit, "within", within)
        if self.data.x.ndim != 1:
            raise UncertaintyError("only a curve of one variable can be read backwards")
        return quantity(self._of_samples(readings, sigma, within), x_unit)

    def _of_samples(self, readings: Any, sigma: float | None, within: Any) -> Uncertain:
        is_uncertain = holds_uncertain(readings)
        values: Any = array(readings) if is_uncertain else real_array("the readings", readings)
        shape = values.shape if is_uncertain else values.shape[:-1]
        if not shape:
            return self._inverted(values if is_uncertain else self._mean_of(values, sigma), within)

        def of_row(row: Any) -> Uncertain | float:
            if isinstance(row, np.ndarray) and row.ndim == 1:
                row = row[~np.isnan(row)]
            try:
                return self._of_samples(row, sigma, within) if row.size else math.nan
            except NeverDefinedError:
                return math.nan

        return labelled(term_of([*map(of_row, values)]), axes_of(readings)[: len(shape)])

    @np.errstate(all="ignore")
    def _inverted(self, reading: Uncertain, within: Any) -> Uncertain:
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
        return Uncertain(Node(inversion, (term_of(-self._predicted(centre) + reading),), CURVED, cost=80.0))

    def _mean_of(self, readings: Floats, sigma: float | None) -> Uncertain:
        if not readings.size:
            raise UncertaintyError("give at least one reading")
        mean = finite_array("the readings", readings).mean()
        scatter = self.scatter(mean) if sigma is None else self.scale * finite_number("sigma", sigma)
        if scatter < 0:
            raise UncertaintyError("sigma must not be negative")
        return self._estimate("reading", mean, float(scatter) / math.sqrt(readings.size), sources.normal(), 0)

    def grid(self, *beyond: float) -> Floats:
        """400 values of x over the data and any places `beyond`, evenly spread on the axis that suits."""
        x = np.append(self.data.x, beyond)
        return (np.geomspace if drawing.needs_log_axis(x) else np.linspace)(x.min(), x.max(), 400)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the data, the curve and its 95 % band on new Matplotlib axes or `ax`, with residuals below.

        With several variables, the fitted value takes the place of x.
        """
        axes, data = drawing.axes_or_new(ax, 4.8), self.data
        if (place := axes.get_subplotspec()) is None:
            raise UncertaintyError("ax must be a subplot, so that the residuals can share its place")
        panels = place.subgridspec(2, 1, height_ratios=(3, 1))
        axes.set_subplotspec(panels[0])
        below = axes.figure.add_subplot(panels[1], sharex=axes)
        x, label = (data.x, data.labels[0]) if data.x.ndim == 1 else (data.y - self.residuals, "fitted")
        if data.x.ndim == 1:
            centre, band = self.curve(grid := self.grid()), np.array(self.band(grid))
            axes.plot(grid, centre, color=drawing.BLUE)
            for panel, ends in (axes, band), (below, band - centre):
                panel.fill_between(grid, *ends, color=drawing.BLUE, alpha=0.22, linewidth=0)
        shown = drawing.rows_to_draw(len(x))
        dy, dx = (None if bars is None else bars[shown] for bars in (data.sigma, data.x_sigma))
        style: dict[str, Any] = {"fmt": "o", "color": "black", "ms": 4 if len(x) < 100 else 1.5, "lw": 0.7}
        for panel, y, name in (axes, data.y, data.labels[1]), (below, self.residuals, "residual"):
            panel.errorbar(x[shown], y[shown], dy, dx, **style)
            panel.set_ylabel(name, parse_math=False)
        if drawing.needs_log_axis(x):
            axes.set_xscale("log")
        if drawing.needs_log_axis(data.y):
            axes.set(yscale="log", ylim=(data.y.min() / 2, 2 * data.y.max()))
        below.axhline(0, color=drawing.BLUE, linewidth=1)
        below.set_xlabel(label, parse_math=False)
        below.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelbottom=False)
        return axes

    def _repr_html_(self) -> str:
        from utpa_sim.metrology import report, report_files  # which build on this module

        return report_files.fragment([report.fit_section(self)])

    def __repr__(self) -> str:
        stated = map(rounded, self.values, self.standard_errors)
        return f"Fit({', '.join(map('{} = {}'.format, self.names, stated))}; {self.dof} degrees of freedom)"


def _in_standard_errors(parameter: Uncertain) -> Uncertain:
    """Its t-value, computed from the parameter itself so that a budget finds the dependence."""
    node = term_of(parameter)
    if not isinstance(node, Node) or not isinstance(node.function, PairedMean):
        return Uncertain(0.0)
    return Uncertain(Node(node.function.t_value, (node,), node.kind, cost=node.cost))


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
    """The Fit of the model `f(x, *parameters)` to `y` (n,) by least squares, as in SciPy's `curve_fit`.

    `x` is (n,), or (k, n) for k variables. Without starting values `p0`, or if they fail, many are tried on
    the data's own scales. `bounds` is the parameters' lower and upper limits, and `names` replaces the names
    in f's signature. There may be 100 parameters.

    `sigma` and `x_sigma` are the sds of y and x, one or (n,), and `sigma` may also be y's covariance. They
    only weigh the rows, and the residuals set their size, unless `absolute_sigma` takes them as known. If x
    and y are Pint's quantities, f gets their magnitudes, and the fit predicts and inverts with units.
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
