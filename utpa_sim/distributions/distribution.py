"""The result of an evaluation."""

import math
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from propcache import cached_property

from utpa_sim.distributions import cells, drawing, laws, shape, tails, ux
from utpa_sim.distributions.piecewise import Law, w1_distance
from utpa_sim.distributions.rounding import at_place_of, formatted, rounded
from utpa_sim.distributions.tails import Origin
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.support import Floats, finite_array, finite_number, generator, real_array, shares

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_R = 1024
_LOWER, _UPPER = 0, 1
_MOST_STEMS = 60  # a plot puts more discrete values than this into bins


class Distribution:
    """Made by `evaluate`. The distribution of one real value, with the method names of `scipy.stats`.

    `method` says how it was computed, and `r` is its number of atoms. `undefined` is the probability that the
    value was NaN or infinite. Everything else describes the rest, scaled to a total of 1. In an f-string,
    ".2f" formats the mean ± the sd, and ".2u" keeps two digits of the sd.
    """

    def __init__(
        self,
        law: Law,
        method: str,
        r: int = DEFAULT_R,
        resolution: int = 1024,
        estimate_error: Callable[[Law], float] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self._law = law
        self._origin = origin or Origin(0.0 if estimate_error is None else tails.FAR_TAIL)
        self._resolution = resolution  # how many pieces of density the computation supports
        self._estimate_error = estimate_error
        self.method = method
        self.r = r
        self.undefined = law.undefined

    @classmethod
    def from_samples(cls, values: Any, weights: Any = None) -> "Distribution":
        """The empirical distribution of `values`, with optional `weights` that need not sum to 1."""
        array = finite_array("samples", values)
        if array.size == 0 or array.size != max(array.shape, default=1):
            raise UncertaintyError(f"expected one non-empty column of samples, got shape {array.shape}")
        masses = None if weights is None else shares(weights, array.size)
        return cls(Law.of_points(array.ravel(), masses), f"{array.size:,} given values")

    @classmethod
    def from_ux(cls, text: str) -> "Distribution":
        """The distribution with the atoms of `text`, a Signaloid Ux string."""
        positions, masses = ux.read(text)
        defined = np.isfinite(positions)
        if not masses[defined].any():
            raise UncertaintyError("the Ux string has no atom at a finite position")
        law = Law.of_points(positions[defined], masses[defined], float(masses[~defined].sum()))
        return cls(law, "a Ux string", r=min(1 << len(positions).bit_length(), 8192))

    def to_ux(self) -> str:
        """The atoms as a Ux string. An undefined share is written as an atom at NaN."""
        if not self.undefined:
            return ux.write(self.positions, self.masses)
        masses = np.append(self.masses * (1 - self.undefined), self.undefined)
        return ux.write(np.append(self.positions, np.nan), masses)

    @cached_property
    def _tail_index(self) -> float:
        return self._origin.tail_index(self._law)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        return self._origin.bounds()

    @cached_property
    def resolved_tails(self) -> tuple[float, float]:
        """The least probability that is right to within 5 % in the lower tail, and in the upper.

        Beyond them, answers come from the expression. They are at most 0.001, and computed when first read.
        """
        lower, upper = self._origin.tail_limits(self._law)
        return min(lower, tails.FAR_TAIL), min(upper, tails.FAR_TAIL)

    def _unresolved(self, side: int, probabilities: Floats) -> Any:
        """Which of these probabilities in one tail are beyond what is resolved."""
        probabilities = probabilities * (1 + 1e-9)
        is_far = probabilities < tails.FAR_TAIL
        return probabilities < self.resolved_tails[side] if is_far.any() else is_far

    def _far_tail(self, side: int) -> Any:
        """The solver for one tail. It sees the upper one mirrored, as a lower tail."""
        law, bound = (self._law.mirror, -self._bounds[side]) if side else (self._law, self._bounds[side])
        if solver := self._origin.far_tail(law, bound, side == _UPPER):
            return solver
        raise UncertaintyError(
            f"this result resolves its {('lower', 'upper')[side]} tail only down to a probability of "
            f"{self.resolved_tails[side]:.1g}, and has no expression that it may solve further: ask "
            "utpa_sim.probability about the uncertain value"
        )

    def _with_far_probabilities(self, side: int, t: Any, probabilities: Any) -> Any:
        """A tail's probabilities at t, with the solver's in place of those that are not resolved."""
        t, found = real_array("t", t), np.array(probabilities)
        is_far = np.isfinite(t) & (found < tails.FAR_TAIL)
        if is_far.any():
            low, high = self._bounds
            is_far &= (found > 0) | (t < high if side else t > low)  # A zero past a bound is exact.
            is_far &= self._unresolved(side, np.where(is_far, found, 1.0))
        if is_far.any():
            found[is_far] = self._far_tail(side).cdf(-t[is_far] if side else t[is_far])
        return found[()]

    def _with_far_quantiles(self, below: Floats, above: Floats, quantiles: Any) -> Any:
        """The quantiles with these probabilities on either side, with the solver's where it is needed."""
        found = np.array(quantiles)
        for side, sign, levels in (_LOWER, 1, below), (_UPPER, -1, above):
            if (is_far := self._unresolved(side, np.where(levels > 0, levels, 1.0))).any():
                found[is_far] = sign * self._far_tail(side).ppf(np.asarray(levels)[is_far]) + 0.0
        return found[()]

    @cached_property
    def _atoms(self) -> Floats:
        has_no_mean = self._law.range_in_sds > tails.LIGHT_RANGE and self._tail_index < 1.02
        atoms = cells.atoms(self._law, self.r, by_median=has_no_mean)
        atoms.setflags(write=False)
        return atoms

    @property
    def positions(self) -> Floats:
        """The positions of at most r TTR atoms, in increasing order."""
        return self._atoms[0]

    @property
    def masses(self) -> Floats:
        """The probability of the atom at each of the `positions`."""
        return self._atoms[1]

    @property
    def is_discrete(self) -> bool:
        """Whether all of the probability lies in point masses."""
        return self._law.is_discrete

    @cached_property
    def error(self) -> float:
        """An estimate of the W1 distance from the true distribution, computed when first read."""
        if self._second_law is not None:
            return w1_distance(self._law, self._second_law)
        return 0.0 if self._estimate_error is None else self._estimate_error(self._law)

    @cached_property
    def _second_law(self) -> Law | None:
        return self._origin.second_law

    def error_of(self, figure: Callable[["Distribution"], float]) -> float:
        """An estimate of the error in one `figure`, as in `d.error_of(Distribution.std)`.

        It is twice the figure's change in a second evaluation, or `error` for a result that has none.
        """
        ours, theirs = self._law, self._second_law
        if theirs is None:
            return self.error
        mean, variance = tails.doubtful_moments(ours, theirs)
        mean += ours.mean + abs(theirs.mean - ours.mean)
        variance += ours.variance + abs(theirs.variance - ours.variance)
        other = Distribution(Law(theirs.knots, theirs.masses, (mean, variance)), self.method, self.r)
        other._tail_index = self._tail_index
        return 2 * abs(figure(other) - figure(self))

    def mean(self) -> float:
        """The expected value, or NaN where the tails are too heavy for one, as the Cauchy's are."""
        return math.nan if self._tail_index < 1.02 else self._law.mean

    def var(self) -> float:
        """The variance, with that inside the atoms' cells. It is infinite where the tails are too heavy."""
        return math.inf if self._tail_index < 2.02 else self._law.variance

    def std(self) -> float:
        """The standard deviation, which is infinite where the tails are too heavy."""
        return math.sqrt(self.var())

    def moment(self, order: int) -> float:
        """The expected value of X to the power `order`, a whole number up to 32."""
        return self._moment(whole_number("order", order, 0, 32), 0.0, 1.0)

    def skewness(self) -> float:
        """The third standardised moment, or NaN where it does not exist."""
        return self._moment(3, self.mean(), self.std())

    def kurtosis(self) -> float:
        """The fourth standardised moment less a normal's 3, or NaN where it does not exist."""
        return self._moment(4, self.mean(), self.std()) - 3

    def _moment(self, order: int, centre: float, unit: float) -> float:
        if unit == 0 or self._tail_index < order + 0.02:
            return math.nan
        knots = (self._law.knots - centre) / unit
        over_segment = sum(knots[:-1] ** k * knots[1:] ** (order - k) for k in range(order + 1))
        return float(np.sum(self._law.masses * over_segment)) / (order + 1)

    def cdf(self, t: Any, *, warn: bool = True) -> Any:
        """P(X ≤ t), for a number or an array `t`.

        Beyond `resolved_tails` it is solved for from the expression. With `warn=False`, or for 16 or more
        points that take in the bulk, the distribution is read as it is.
        """
        below = _at(t, self._law.cdf)
        return self._with_far_probabilities(_LOWER, t, below) if warn and not _is_curve(below) else below

    def sf(self, t: Any, *, warn: bool = True) -> Any:
        """P(X > t). Beyond `resolved_tails` it is solved for, unless `warn` is off."""
        above = _at(t, self._law.sf)
        return self._with_far_probabilities(_UPPER, t, above) if warn else above

    def pmf(self, t: Any) -> Any:
        """P(X = t)."""
        return _at(t, self._law.pmf)

    @cached_property
    def _density(self) -> tuple[Floats, Floats]:
        return shape.density_curve(self._law, self._resolution, self._bounds)

    def pdf(self, t: Any) -> Any:
        """The density at `t` without point masses. For samples and discrete values it is a histogram's."""
        return _at(t, lambda points: np.interp(points, *self._density, left=0.0, right=0.0))

    def ppf(self, q: Any, *, warn: bool = True) -> Any:
        """The least t with P(X ≤ t) ≥ `q`. Far tails and `warn` are as for `cdf`."""
        q = _probabilities("q", q)
        found = self._law.ppf(q)[()]
        return self._with_far_quantiles(q, 1 - q, found) if warn and not _is_curve(q) else found

    def isf(self, q: Any, *, warn: bool = True) -> Any:
        """The t with P(X > t) = `q`. Far tails and `warn` are as for `sf`."""
        q = _probabilities("q", q)
        found = (self._law.ppf(1 - q) if self.is_discrete else -self._law.mirror.ppf(q))[()]
        return self._with_far_quantiles(1 - q, q, found) if warn else found

    def median(self) -> float:
        """The quantile at one half."""
        return float(self.ppf(0.5))

    def support(self) -> tuple[float, float]:
        """The least and greatest value held. An unbounded tail ends where it stops being resolved."""
        return float(self.ppf(0.0)), float(self.isf(0.0))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The interval of probability `confidence` that leaves equal probability on each side."""
        outside = (1 - _confidence(confidence)) / 2
        if 0 < outside < tails.FAR_TAIL / 4:  # 99.9 % is an everyday interval
            return float(self.ppf(outside)), float(self.isf(outside))
        return float(self._law.ppf(outside)), float(self._law.ppf(1 - outside))

    def shortest_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The narrowest interval of probability `confidence`."""
        return shape.shortest_interval(self._law, _confidence(confidence))

    def modes(self, prominence: float | None = None) -> Floats:
        """The peaks and point masses, in increasing order.

        A peak must stand out by `prominence` of its own height: by default 1 %, or more for a coarse result.
        """
        if prominence is None:
            is_fine = self._resolution >= 256 and not self.is_discrete
            prominence = 0.01 if is_fine else 0.1
        return shape.modes(self._law, self._resolution, finite_number("prominence", prominence))

    def histogram(self, bins: Any = 60, range: tuple[float, float] | None = None) -> tuple[Floats, Floats]:
        """The densities and the edges of `bins`, which is their number or their edges.

        `range` is the two outer edges, and by default leaves out 0.05 % on each side.
        """
        if np.ndim(bins):
            edges = finite_array("bins", bins)
        else:
            low, high = self.interval(0.999) if range is None else finite_array("range", range)
            pad = max(0.5, abs(low) * 1e-6) if low == high else 0.0
            edges = np.linspace(low - pad, high + pad, whole_number("bins", bins, 1, 10**7) + 1)
        if edges.ndim != 1 or len(edges) < 2 or (np.diff(edges) <= 0).any():
            raise UncertaintyError("the histogram's edges must increase")
        below = np.append(self._law.cdf(edges[:-1], strict=True), self._law.cdf(edges[-1]))
        return np.diff(below) / np.diff(edges), edges

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """Random draws of shape `size`. `random_state` is a seed or a NumPy generator."""
        lengths = [whole_number("size", n, 0, 10**8) for n in np.ravel([] if size is None else size)]
        whole_number("size", math.prod(lengths), 0, 10**8)
        return self._law.ppf(generator(random_state).random(lengths))[()]

    def plot(
        self, ax: "Axes | None" = None, *, name: str = "", log: bool | None = None, **style: Any
    ) -> "Axes":
        """Draws the density on new Matplotlib axes, or on `ax`, and returns them. `name` labels the axis.

        The axis is logarithmic if the values span decades, or as `log` says. `style` goes to `Axes.stairs`.
        """
        if log and not self.interval(0.998)[0] > 0:
            raise UncertaintyError("a log axis needs positive values")
        if log is None:  # A second density must share the axis of the first.
            log = ax.get_xscale() == "log" if ax and ax.has_data() else drawing.spans_decades(self)
        axes = drawing.axes_or_new(ax)
        drawing.label_density(axes, name or axes.get_xlabel(), log)
        if self.is_discrete and len(self.positions) <= _MOST_STEMS:
            style.setdefault("linewidth", 3)
            axes.vlines(self.positions, 0, self.masses, **style)
            axes.set(ylabel="probability", ylim=(0, None))
        else:
            by_decade = log and self.interval(0.998)[0] > 0
            axes.stairs(*drawing.bars(self, self, by_decade), **drawing.FILLED | style)
        return axes

    def summary(self) -> str:
        """The rounded mean ± sd, or the median and the 95 % interval where the tails make those useless."""
        (low, high), sd = self.interval(0.95), self.std()
        if sd <= 2 * (high - low) or (low == high and math.isfinite(sd)):
            return str(rounded(self.mean(), sd))
        by_decade = drawing.spans_decades(self)
        figures = [at_place_of(x, x if by_decade else (high - low) / 4) for x in (self.median(), low, high)]
        return "median {}, 95 % in [{}, {}]".format(*figures)

    def __format__(self, spec: str) -> str:
        """The mean ± the sd. ".2f" formats both, and ".2u" keeps two digits of the sd."""
        return formatted(self.mean(), self.std(), spec) if spec else str(self)

    def _repr_html_(self, unit: str = "") -> str:
        if self.undefined == 1:
            return "<b>missing</b>"
        lost = f", undefined with probability {self.undefined:.2g}" if self.undefined > 1e-4 else ""
        picture = drawing.small_picture(self, ("95 % interval", self.interval(0.95)))
        words = escape(f"{self.summary()} {unit}".strip() + lost)
        return f'<div title="{escape(self.method)}"><div><b>{words}</b></div>{picture}</div>'

    def __getstate__(self) -> dict[str, Any]:
        """For pickling: whatever needs the expression is computed now, and the expression is left out."""
        lazy = ("error", "resolved_tails", "_tail_index", "_bounds", "_second_law")
        found = {name: getattr(self, name) for name in lazy}
        return {**vars(self), **found, "_estimate_error": None, "_origin": Origin(tails.FAR_TAIL)}

    def __repr__(self) -> str:
        low, high = self.interval(0.95)
        # Enough digits to show the spread beside a large offset.
        digits = 4 + (int(min(12, math.log10(max(1, abs(low) / (high - low))))) if high > low else 8)
        lost = f", undefined={self.undefined:.3g}" if self.undefined else ""
        mean = 0.0 if abs(self.mean()) < 1e-9 * (high - low) else self.mean()
        return (
            f"Distribution(mean={mean:.{digits}g}, sd={self.std():.4g}, "
            f"95% in [{low:.{digits}g}, {high:.{digits}g}]{lost}; {self.method})"
        )


def _at(t: Any, function: Callable[[Floats], Any]) -> Any:
    points = real_array("t", t)
    return np.where(np.isnan(points), np.nan, function(points))[()]


def _is_curve(probabilities: Any) -> bool:
    """Whether they are many and take in the bulk, as for a plot, where only the absolute error shows."""
    return np.size(probabilities) >= 16 and bool(np.any(np.abs(probabilities - 0.5) < 0.45))


def _probabilities(name: str, q: Any) -> Floats:
    array = real_array(name, q)
    if not ((array >= 0) & (array <= 1)).all():
        raise UncertaintyError(f"{name} must be a probability from 0 to 1, not {q!r:.60}")
    return array


def _confidence(value: Any) -> float:
    return float(_probabilities("confidence", finite_number("confidence", value)))


def law_of(value: Any) -> Law:
    """The law of a Distribution, of a SciPy distribution or of samples."""
    if isinstance(value, Distribution):
        return value._law
    return laws.of_scipy(value) if laws.is_scipy(value) else Distribution.from_samples(value)._law
