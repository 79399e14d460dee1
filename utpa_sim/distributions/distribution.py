"""The result of an evaluation."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from propcache import cached_property

from utpa_sim.distributions import cells, laws, shape, tails, ux
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.tails import Origin
from utpa_sim.errors import TailWarning, UncertaintyError, whole_number
from utpa_sim.support import Floats, finite_array, finite_number, generator, real_array, shares

DEFAULT_R = 1024
_LOWER, _UPPER = 0, 1


class Distribution:
    """The distribution of one real value, with the method names of `scipy.stats`.

    `method` says how it was computed. `undefined` is the probability that the value was NaN or
    infinite; everything else describes the rest, scaled to a total of 1.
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
        self._atoms: Floats | None = None
        self.method = method
        self.r = r
        self.undefined = law.undefined

    @classmethod
    def from_samples(cls, values: Any, weights: Any = None) -> "Distribution":
        """The empirical distribution of the values."""
        array = finite_array("samples", values)
        if array.size == 0 or array.size != max(array.shape, default=1):
            raise UncertaintyError(f"expected one non-empty column of samples, got shape {array.shape}")
        masses = None if weights is None else shares(weights, array.size)
        return cls(Law.of_points(array.ravel(), masses), f"{array.size:,} given values")

    @classmethod
    def from_ux(cls, text: str) -> "Distribution":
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
        return min(math.inf if self.is_discrete else self._origin.tail_index(), tails.tail_index(self._law))

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        return self._origin.bounds()

    @cached_property
    def resolved_tails(self) -> tuple[float, float]:
        """The least probability that is right to within 5 % in the lower tail, and in the upper.

        Asking beyond them gives a TailWarning. They are at most 0.001, and computed when first read.
        """
        lower, upper = self._origin.tail_limits(self._law)
        return min(lower, tails.FAR_TAIL), min(upper, tails.FAR_TAIL)

    def _check_tail(self, side: int, probabilities: Floats) -> None:
        """Warn if any of these probabilities in one tail is beyond what is resolved."""
        least = probabilities.min(initial=1.0) * (1 + 1e-9)
        if least < tails.FAR_TAIL and least < (limit := self.resolved_tails[side]):
            warnings.warn(
                f"this result resolves its {('lower', 'upper')[side]} tail only down to a probability of "
                f"{limit:.1g}, and may be far off beyond that: utpa_sim.probability finds rare events",
                TailWarning,
                stacklevel=3,
            )

    def _within_bounds(self, side: int, t: Any, probabilities: Any) -> Floats:
        """The probabilities, without the zeros that are exact because t lies past a bound."""
        probabilities, t = np.atleast_1d(probabilities, real_array("t", t))
        is_doubtful = probabilities > 0
        if (is_zero := probabilities == 0).any():
            low, high = self._bounds
            is_doubtful |= is_zero & (t < high if side else t > low)
        return probabilities[is_doubtful]

    def _quantised(self) -> Floats:
        if self._atoms is None:
            has_no_mean = self._law.range_in_sds > tails.LIGHT_RANGE and self._tail_index < 1.02
            atoms = cells.atoms(self._law, self.r, by_median=has_no_mean)
            atoms.setflags(write=False)
            self._atoms = atoms
        return self._atoms

    @property
    def positions(self) -> Floats:
        """The positions of at most r TTR atoms, in increasing order."""
        return self._quantised()[0]

    @property
    def masses(self) -> Floats:
        return self._quantised()[1]

    @property
    def is_discrete(self) -> bool:
        return self._law.is_discrete

    @cached_property
    def error(self) -> float:
        """An estimate of the W1 distance from the true distribution, computed when first read."""
        return 0.0 if self._estimate_error is None else self._estimate_error(self._law)

    def mean(self) -> float:
        """NaN where the tails are too heavy for a mean, as the Cauchy's are."""
        return math.nan if self._tail_index < 1.02 else self._law.mean

    def var(self) -> float:
        """Includes the variance inside the atoms' cells. Infinite where the tails are too heavy."""
        return math.inf if self._tail_index < 2.02 else self._law.variance

    def std(self) -> float:
        return math.sqrt(self.var())

    def moment(self, order: int) -> float:
        """E[X^order]."""
        return self._moment(whole_number("order", order, 0, 32), 0.0, 1.0)

    def skewness(self) -> float:
        return self._moment(3, self.mean(), self.std())

    def kurtosis(self) -> float:
        """The excess over a normal's 3."""
        return self._moment(4, self.mean(), self.std()) - 3

    def _moment(self, order: int, centre: float, unit: float) -> float:
        if unit == 0 or self._tail_index < order + 0.02:
            return math.nan
        knots = (self._law.knots - centre) / unit
        over_segment = sum(knots[:-1] ** k * knots[1:] ** (order - k) for k in range(order + 1))
        return float(np.sum(self._law.masses * over_segment)) / (order + 1)

    def cdf(self, t: Any, *, warn: bool = True) -> Any:
        """P(X ≤ t). Unless a whole curve is asked for, it warns beyond `resolved_tails`."""
        below = _at(t, self._law.cdf)
        if warn and not _is_curve(below):
            self._check_tail(_LOWER, self._within_bounds(_LOWER, t, below))
        return below

    def sf(self, t: Any, *, warn: bool = True) -> Any:
        """P(X > t). It warns beyond `resolved_tails`."""
        above = _at(t, self._law.sf)
        if warn:
            self._check_tail(_UPPER, self._within_bounds(_UPPER, t, above))
        return above

    def pmf(self, t: Any) -> Any:
        """P(X = t)."""
        return _at(t, self._law.pmf)

    @cached_property
    def _density(self) -> tuple[Floats, Floats]:
        return shape.density_curve(self._law, self._resolution, self._bounds)

    def pdf(self, t: Any) -> Any:
        """The density of the continuous part; for samples and discrete values, a histogram's."""
        return _at(t, lambda points: np.interp(points, *self._density, left=0.0, right=0.0))

    def ppf(self, q: Any, *, warn: bool = True) -> Any:
        """The least t with P(X ≤ t) ≥ q. It warns as `cdf` does."""
        q = _probabilities("q", q)
        if warn and not _is_curve(q):
            self._check_tail(_LOWER, q[q > 0])
            self._check_tail(_UPPER, 1 - q[q < 1])
        return self._law.ppf(q)[()]

    def isf(self, q: Any, *, warn: bool = True) -> Any:
        """The t with P(X > t) = q. It warns as `sf` does."""
        q = _probabilities("q", q)
        if warn:
            self._check_tail(_UPPER, q[q > 0])
            self._check_tail(_LOWER, 1 - q[q < 1])
        return (self._law.ppf(1 - q) if self.is_discrete else -self._law.mirror.ppf(q))[()]

    def median(self) -> float:
        return float(self.ppf(0.5))

    def support(self) -> tuple[float, float]:
        """The least and greatest value held. An unbounded tail ends where it stops being resolved."""
        return float(self.ppf(0.0)), float(self.isf(0.0))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The interval that leaves equal probability on each side."""
        outside = (1 - _confidence(confidence)) / 2
        if 0 < outside < tails.FAR_TAIL / 4:  # 99.9 % is an everyday interval
            self._check_tail(_LOWER, np.array(outside))
            self._check_tail(_UPPER, np.array(outside))
        return float(self._law.ppf(outside)), float(self._law.ppf(1 - outside))

    def shortest_interval(self, confidence: float = 0.95) -> tuple[float, float]:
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
        """Densities and edges, from the CDF. The default range leaves out 0.05 % on each side."""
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
        """Random draws. `random_state` is a seed or a NumPy generator."""
        lengths = [whole_number("size", n, 0, 10**8) for n in np.ravel([] if size is None else size)]
        whole_number("size", math.prod(lengths), 0, 10**8)
        return self._law.ppf(generator(random_state).random(lengths))[()]

    def __getstate__(self) -> dict[str, Any]:
        """For pickling: whatever needs the expression is computed now, and the expression is left out."""
        found = {name: getattr(self, name) for name in ("error", "resolved_tails", "_tail_index", "_bounds")}
        return {**vars(self), **found, "_estimate_error": None, "_origin": None}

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
    return np.size(probabilities) >= 32 and bool(np.any(np.abs(probabilities - 0.5) < 0.45))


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
