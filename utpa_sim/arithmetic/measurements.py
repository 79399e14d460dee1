"""Inputs as measurements state them: readings, certificates, quantiles and asymmetric error bars."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from utpa_sim.arithmetic import sources
from utpa_sim.arithmetic.quantities import keeps_units
from utpa_sim.arithmetic.uncertain import Uncertain, axes_of, labelled, term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import decimals
from utpa_sim.engine.graph import LINEAR, STEP, Node, Source, built_in, marked
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.support import Floats, finite_array, finite_number, real_array, shares

MOST_COLUMNS = 400


class EstimateLaw(Law):
    """Student's t for an estimate with `dof` degrees of freedom.

    A budget takes the scale of such a source for its standard uncertainty, where for any other it takes the
    standard deviation (JCGM 101, 6.4.9).
    """

    def __init__(self, dof: float) -> None:
        t = laws.student_t(dof)
        super().__init__(t.knots, t.masses, (t.mean, t.variance))
        self.dof, self.exact_quantiles, self.cut_off = dof, t.exact_quantiles, t.cut_off


_estimate_law = lru_cache(maxsize=16)(EstimateLaw)


@built_in
@dataclass(frozen=True)
class PairedMean:
    """One entry of a multivariate t: a normal error, stretched by a factor that all entries share.

    A curved model's parameter has a `skew` k. It lies (exp(kt) − 1)/k standard uncertainties from `mean`,
    out to t = ±`reach`, and goes straight on from there so that it keeps its moments.
    """

    mean: float
    standard_uncertainty: float
    dof: float
    name: str = ""
    skew: float = 0.0
    reach: float = 0.0

    def __call__(self, score: Floats, stretch: Floats) -> Floats:
        if not self.skew:
            return self.mean + self.standard_uncertainty * score * stretch
        t = score * stretch
        curved = np.clip(t, -self.reach, self.reach)
        growth = np.expm1(self.skew * curved)
        return self.mean + self.standard_uncertainty * (growth / self.skew + (t - curved) * (1 + growth))

    @built_in
    def t_value(self, value: Floats) -> Floats:
        """The t that gives this value."""
        error = (value - self.mean) / self.standard_uncertainty
        if not self.skew:
            return error
        growth = np.clip(self.skew * error, *np.expm1(abs(self.skew) * self.reach * np.array([-1, 1])))
        return np.log1p(growth) / self.skew + (error - growth / self.skew) / (1 + growth)


def coverage_factor(level: float, dof: float = math.inf) -> float:
    """The k for which ± k standard uncertainties hold this probability."""
    if not 0 < finite_number("level", level) < 1:
        raise UncertaintyError(f"level must be a probability between 0 and 1, such as 0.95, not {level:g}")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if dof > 1e9 else special.stdtrit(dof, tail))


def checked_dof(dof: float) -> float:
    array = real_array("dof", dof)
    if array.ndim or not array >= 1:
        raise UncertaintyError(f"the degrees of freedom must be one number, at least 1, not {dof!r:.60}")
    return float(array)


def _estimate(value: float, standard_uncertainty: float, dof: float) -> Uncertain:
    if dof > 1e9 or not 0 < standard_uncertainty < math.inf:
        return sources.normal(value, standard_uncertainty)
    return Uncertain(Source(_estimate_law(dof), value, standard_uncertainty))


@keeps_units
def from_readings(readings: ArrayLike) -> Uncertain:
    """The mean of n repeated `readings` (type A): Student's t with n − 1 degrees of freedom.

    Its scale is the standard error s/√n. A table, with a row for each occasion and a column for each of up to
    400 quantities, gives an array of means that keeps their correlation: a multivariate t.
    """
    table = finite_array("readings", readings)
    if table.ndim not in (1, 2):
        raise UncertaintyError(
            f"expected readings, or a row of them for each occasion, not shape {table.shape}"
        )
    if len(table) < 2 or not table.size:
        raise UncertaintyError("it takes at least two readings to see how they scatter")
    count, dof = len(table), len(table) - 1.0
    # Measured from the first reading, so that equal readings have no scatter at all, and in units of the
    # largest difference, so that squares neither overflow nor vanish.
    offsets = table - table[0]
    unit = np.where(offsets.any(axis=0), np.abs(offsets).max(axis=0), 1.0)
    means = table[0] + offsets.mean(axis=0)
    errors = unit * (offsets / unit).std(axis=0, ddof=1) / math.sqrt(count)
    if table.ndim == 1:
        return _estimate(float(means), float(errors), dof)

    whole_number("the number of columns", len(means), 1, MOST_COLUMNS)
    residuals = (offsets - offsets.mean(axis=0)) / np.where(errors > 0, errors, 1.0)
    scores = sources.multivariate_normal(np.zeros(len(means)), residuals.T @ residuals / (count * dof))
    stretch = Source(stretch_law(dof))
    entries = [
        Uncertain(Node(PairedMean(mean, error, dof), (term_of(score), stretch), LINEAR, cost=4.0))
        if error
        else mean
        for mean, error, score in zip(means.tolist(), errors.tolist(), scores, strict=True)
    ]
    return labelled(term_of(entries), axes_of(readings)[1:])


@lru_cache(maxsize=16)
def stretch_law(dof: float) -> Law:
    """√(ν/χ²), which turns a standard normal into Student's t."""
    from scipy import stats

    return laws.of_scipy(stats.gengamma(dof / 2, -2, scale=math.sqrt(dof / 2)))


def from_rows(table: ArrayLike, weights: ArrayLike | None = None) -> Uncertain:
    """One row of the `table`, drawn with optional `weights`, so that its entries stay dependent."""
    rows = finite_array("the table", table)
    if rows.ndim != 2 or not rows.size:
        raise UncertaintyError(f"expected a table with a row for each observation, got shape {rows.shape}")
    whole_number("the number of columns", rows.shape[1], 1, MOST_COLUMNS)
    # In order, so that neighbouring rows are alike where the engine cannot visit them all.
    order = np.lexsort(rows.T[::-1])
    row = Source(Law.of_points(np.arange(len(rows), dtype=float), shares(weights, len(rows))[order]))

    def entry(column: Floats) -> Uncertain:
        mark = marked(denominator=decimals.of_values(column))
        return Uncertain(Node(mark(lambda k: column.take(np.rint(k).astype(int), mode="clip")), (row,), STEP))

    return labelled(term_of([entry(column) for column in rows[order].T]), axes_of(table)[1:])


@keeps_units
def from_certificate(
    value: float,
    expanded: float,
    k: float | None = None,
    *,
    level: float | None = None,
    dof: float = math.inf,
) -> Uncertain:
    """A `value` with an `expanded` uncertainty, at the coverage factor `k` or the probability `level`.

    With neither, k is 2. The result is a normal with sd `expanded / k`, or Student's t of that scale if the
    certificate gives its degrees of freedom, `dof`.
    """
    dof = checked_dof(dof)
    if k is not None and level is not None:
        raise UncertaintyError("give the coverage factor k or the level, not both")
    if level is not None:
        k = coverage_factor(level, dof)
    k = 2.0 if k is None else finite_number("k", k)
    if k <= 0:
        raise UncertaintyError(f"the coverage factor k must be positive, not {k:g}")
    if finite_number("the expanded uncertainty", expanded) < 0:
        raise UncertaintyError(f"the expanded uncertainty must not be negative, but it is {expanded:g}")
    return _estimate(finite_number("the value", value), float(expanded) / k, dof)


@keeps_units
def from_quantiles(
    low: float, high: float, probabilities: tuple[float, float] = (0.05, 0.95), family: str = "normal"
) -> Uncertain:
    """The value whose quantiles at the two `probabilities` are `low` and `high`.

    `family` is "normal", "lognormal" or "uniform".
    """
    ends, levels = finite_array("the quantiles", [low, high]), finite_array("probabilities", probabilities)
    if levels.shape != (2,) or not 0 < levels[0] < levels[1] < 1:
        raise UncertaintyError("expected two increasing probabilities between 0 and 1, such as 0.05 and 0.95")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise UncertaintyError(f"the lower quantile comes first, but {low} is not below {high}")
    if family not in ("normal", "lognormal", "uniform"):
        raise UncertaintyError(f"family must be 'normal', 'lognormal' or 'uniform', not {family!r}")
    if family == "lognormal":
        if low <= 0:
            raise UncertaintyError(f"a log-normal's quantiles are positive, and {low:g} is not")
        ends = np.log(ends)
    standard = levels if family == "uniform" else special.ndtri(levels)
    scale = (ends.item(1) - ends.item(0)) / (standard.item(1) - standard.item(0))
    loc = ends.item(0) - scale * standard.item(0)
    if family == "uniform":
        return sources.uniform(loc, loc + scale)
    return sources.normal(loc, scale) if family == "normal" else sources.lognormal(loc, scale)


@keeps_units
def from_cdf(values: ArrayLike, probabilities: ArrayLike) -> Uncertain:
    """A table of quantiles: rising `values`, and the `probabilities`, from 0 to 1, of being at most each.

    The probability between two values is spread evenly, and a repeated value is a point mass.
    """
    knots, levels = finite_array("the values", values), finite_array("probabilities", probabilities)
    if knots.ndim != 1 or knots.shape != levels.shape or len(knots) < 2:
        raise UncertaintyError("expected two or more values, and a probability for each")
    if (np.diff(knots) < 0).any() or (np.diff(levels) <= 0).any() or (levels[0], levels[-1]) != (0, 1):
        raise UncertaintyError("the values must not fall, and their probabilities must rise from 0 to 1")
    if knots[0] == knots[-1]:
        return sources.constant(knots[0])
    return Uncertain(Source(Law(knots, np.diff(levels))))


@keeps_units
def asymmetric(value: float, plus: float, minus: float) -> Uncertain:
    """A value with unequal error bars: half a normal of sd `plus` above it, and of sd `minus` below.

    So `value` is the median, and the bars end at the 15.9 % and 84.1 % quantiles.
    """
    plus, minus = finite_number("plus", plus), finite_number("minus", minus)
    if plus <= 0 or minus <= 0:
        raise UncertaintyError("both error bars must be positive; for a tolerance, use uniform(low, high)")
    scale, normal = max(plus, minus), laws.normal()
    above, below = plus / scale, minus / scale
    mean = (above - below) / math.sqrt(2 * math.pi)
    moments = mean, (above**2 + below**2) / 2 - mean**2
    law = Law(normal.knots * np.where(normal.knots > 0, above, below), normal.masses, moments)
    return Uncertain(Source(law, finite_number("the value", value), scale))
