"""The one storage form of a distribution: a piecewise-linear CDF that may jump."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from propcache import cached_property

from utpa_sim.compiling import accelerated, sum_in_order
from utpa_sim.distributions import loops
from utpa_sim.support import Floats

Curve = Callable[[Floats], Any]

_RARE = 0.005


class Law:
    """`masses[k]` is spread evenly from `knots[k]` to `knots[k + 1]`; equal knots make a point mass.

    The masses sum to 1 and describe the value where it is defined; `undefined` is the probability
    that it is not. `moments` carries the mean and variance from before the binning, which would blur them.
    """

    # Where the law was tabulated from formulas: its quantile at a lower and at an upper tail probability.
    exact_quantiles: tuple[Curve, Curve] | None = None
    # Where it was tabulated: the probability that was left out beyond the first knot, and beyond the last.
    cut_off = (0.0, 0.0)
    # Whether the moments take in the whole of the tails, and not only as much as the knots do.
    has_whole_moments = False

    def __init__(
        self,
        knots: Floats,
        masses: Floats,
        moments: tuple[float, float] | None = None,
        undefined: float = 0.0,
        is_discrete: bool | None = None,
    ) -> None:
        self.knots = knots
        self.masses = masses
        self.undefined = undefined
        self.mean, self.variance = self._own_moments() if moments is None else moments
        if is_discrete is None:
            is_discrete = bool(knots[0] == knots[1]) and not masses[~self.is_point].any()
        self.is_discrete = is_discrete
        self.is_uniform = len(masses) == 1 and not (is_discrete or undefined)
        self.cache: dict[Any, Any] = {}  # its cells, strata and tables by size, of which there are few

    @classmethod
    def of_points(cls, values: Floats, weights: Floats | None = None, undefined: float = 0.0) -> "Law":
        """Point masses, in any order and with repeats."""
        if weights is None:
            points, counts = np.unique(values, return_counts=True)
            totals = counts.astype(np.float64)
        else:
            present = weights > 0
            points, index = np.unique(values[present], return_inverse=True)
            totals = np.bincount(index, weights[present]).astype(np.float64)
        totals /= totals.sum()
        masses = np.zeros(2 * len(points) - 1)
        masses[::2] = totals
        return cls(np.repeat(points + 0.0, 2), masses, moments_of(points, totals), undefined, True)

    def __getstate__(self) -> dict[str, Any]:
        """For pickling, which leaves out the quantile formulas."""
        return {**vars(self), "exact_quantiles": None}

    @np.errstate(over="ignore")
    def _own_moments(self) -> tuple[float, float]:
        widths = np.diff(self.knots)
        return moments_of(self.knots[:-1] + widths / 2, self.masses, widths**2 / 12)

    @cached_property
    def below(self) -> Floats:
        """The mass before each knot."""
        total = np.concatenate(([0.0], np.cumsum(self.masses)))
        return total / total[-1]

    @cached_property
    def mirror(self) -> "Law":
        """The law of the negated value, whose sums keep the upper tail's precision."""
        return self.mapped(-self.knots, -self.mean, -1.0)

    @cached_property
    def is_point(self) -> Any:
        return (self.knots[1:] == self.knots[:-1]) & (self.masses > 0)

    @cached_property
    def has_rare_outcomes(self) -> bool:
        """Whether a point mass, or all that lies between them, is too light for even sampling to find.

        The engine sets this on whatever it computes from such a law.
        """
        if not self.is_point.any():
            return False
        outcomes = np.append(self.masses[self.is_point], self.masses[~self.is_point].sum() or 1.0)
        return bool(outcomes.min() < min(_RARE, 0.1 / len(outcomes)))

    @property
    def range_in_sds(self) -> float:
        """The whole range in standard deviations: 17 for a normal, far more for heavy tails."""
        if not 0 < self.variance < math.inf:
            return math.inf if self.variance else 0.0
        return (self.knots.item(-1) - self.knots.item(0)) / math.sqrt(self.variance)

    @property
    def is_long_tailed(self) -> bool:
        """Whether its range out to one in a million spans 40 interquartile ranges. A normal's spans 7."""
        if self.range_in_sds < 50 or self.is_discrete:
            return False
        lowest, low, high, highest = self.ppf(np.array([1e-6, 0.25, 0.75, 1 - 1e-6]))
        return bool(highest - lowest > 40 * (high - low))

    @cached_property
    def omitted_mass(self) -> tuple[float, float]:
        """Roughly the probability beyond each end of the knots that no quantile formula can reach."""
        if self.exact_quantiles is not None or len(self.masses) < 16:
            return 0.0, 0.0
        # A truncated tail fades out; a true bound does not. A power law's remainder is about n last masses.
        pieces = len(self.masses) if self.is_discrete else 100
        lower, upper = (float(mass) * pieces if mass < 1e-9 else 0.0 for mass in self.masses[[0, -1]])
        return lower, upper

    @cached_property
    @np.errstate(all="ignore")
    def bounds(self) -> tuple[float, float]:
        """The ends of the distribution that the law stands for, which may lie beyond its knots."""
        ends = [self.knots.item(0), self.knots.item(-1)]
        for side, infinity in enumerate((-math.inf, math.inf)):
            if self.exact_quantiles:
                end = self.exact_quantiles[side](np.zeros(1)).item()
                ends[side] = infinity if math.isnan(end) else end
            elif self.cut_off[side] or self.omitted_mass[side]:
                ends[side] = infinity
        return ends[0], ends[1]

    def points(self) -> tuple[Floats, Floats]:
        """The positions and masses of the point masses."""
        return self.knots[:-1][self.is_point], self.masses[self.is_point]

    def mapped(self, knots: Floats, mean: float, slope: float) -> "Law":
        """The law after an affine map with this slope, given the images of its knots and its mean."""
        masses = self.masses
        if slope < 0:
            knots, masses = knots[::-1].copy(), masses[::-1].copy()
        law = Law(knots, masses, (mean, self.variance * slope * slope), self.undefined, self.is_discrete)
        law.has_whole_moments = self.has_whole_moments
        return law

    def scaled(self, loc: float, scale: float) -> "Law":
        if loc == 0 and scale == 1:
            return self
        law = self.mapped(loc + scale * self.knots, loc + scale * self.mean, scale)
        law.cut_off = self.cut_off if scale > 0 else self.cut_off[::-1]
        return law

    def cdf(self, t: Any, strict: bool = False) -> Floats:
        """P(X ≤ t), or P(X < t) if strict."""
        knots, below = self.knots, self.below
        after = np.searchsorted(knots, t, side="left" if strict else "right")
        k = np.clip(after - 1, 0, len(knots) - 2)
        with np.errstate(all="ignore"):
            inside = below[k] + (below[k + 1] - below[k]) * ((t - knots[k]) / (knots[k + 1] - knots[k]))
        return np.where(after == 0, 0.0, np.where(after == len(knots), 1.0, inside))

    def sf(self, t: Any) -> Floats:
        """P(X > t)."""
        return self.mirror.cdf(-t, strict=True)

    def pmf(self, t: Any) -> Floats:
        positions, masses = self.points()
        first, last = np.searchsorted(positions, t, "left"), np.searchsorted(positions, t, "right")
        total = np.concatenate(([0.0], np.cumsum(masses)))
        return np.where(last == first + 1, np.append(masses, 0.0)[first], total[last] - total[first])

    def ppf(self, q: Any) -> Floats:
        """The least t with P(X ≤ t) ≥ q."""
        knots, below = self.knots, self.below
        # The slack stops rounding in the running sum from skipping a point mass that ends exactly at q.
        level = np.maximum(q * (1 - 1e-13) if self.is_discrete else q, 1e-300)
        k = np.clip(np.searchsorted(below, level) - 1, 0, len(knots) - 2)
        share = np.clip((q - below[k]) / np.maximum(below[k + 1] - below[k], 1e-300), 0, 1)
        return knots[k] + share * (knots[k + 1] - knots[k])


UNDEFINED = Law(np.zeros(2), np.ones(1), (0.0, 0.0), undefined=1.0)  # of a value that is never defined


def moments_of(means: Floats, masses: Floats, variances: Any = 0.0) -> tuple[float, float]:
    """The mean and variance of a mixture, from those of its parts."""
    # Measured from the heaviest part, so that a large offset costs no digits and a constant stays exact.
    origin = means[masses.argmax()]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = origin + np.sum(masses * (means - origin))
        return float(mean), float(np.sum(masses * ((means - mean) ** 2 + variances)))


def blend(laws: Sequence[Law], weights: Any) -> Law:
    """The mixture of the laws, exactly."""
    undefined = float(np.dot(weights, [law.undefined for law in laws]))
    parts = [
        (t, w * (1 - t.undefined) / (1 - undefined)) for t, w in zip(laws, weights, strict=True) if w > 0
    ]
    edges = np.unique(np.concatenate([law.knots for law, _ in parts]))
    masses = np.zeros(2 * len(edges) - 1)  # a point mass on each edge, and a spread mass between each pair
    for law, weight in parts:
        positions, point_masses = law.points()
        np.add.at(masses, 2 * np.searchsorted(edges, positions), weight * point_masses)
        first, last = np.searchsorted(edges, law.knots[[0, -1]])
        k = np.searchsorted(law.knots, edges[first:last], side="right") - 1
        share = np.diff(edges[first : last + 1]) / (law.knots[k + 1] - law.knots[k])
        masses[2 * first + 1 : 2 * last : 2] += weight * law.masses[k] * share
    keep = masses > 0
    keep[1::2] = True
    starts = np.repeat(edges, 2)[:-1]
    means, variances, shares = np.array([(t.mean, t.variance, w) for t, w in parts]).T
    moments = moments_of(means, shares, variances)
    return Law(np.append(starts[keep], edges[-1]), masses[keep], moments, undefined)


def w1_distance(first: Law, second: Law) -> float:
    """The exact Wasserstein-1 distance, ∫ |F − G| dt."""
    return _area(first.knots, first.below, second.knots, second.below)


@accelerated(loops.area)
@np.errstate(all="ignore")
def _area(knots: Floats, below: Floats, other_knots: Floats, other_below: Floats) -> float:
    """Between the knots of both laws, F − G is a straight line: a trapezium, or two triangles."""
    edges = np.union1d(knots, other_knots)
    first, last = _cdf_at_ends(knots, below, edges) - _cdf_at_ends(other_knots, other_below, edges)
    span = np.abs(first) + np.abs(last)
    heights = np.where(first * last < 0, (first * first + last * last) / span, span)
    return float(sum_in_order(0.5 * heights * np.diff(edges)))


def _cdf_at_ends(knots: Floats, below: Floats, edges: Floats) -> Floats:
    """The CDF just inside the start and the end of each stretch between the edges."""
    passed = np.searchsorted(knots, edges[:-1], "right")
    k = np.clip(passed, 1, len(knots) - 1)
    shares = (np.array([edges[:-1], edges[1:]]) - knots[k - 1]) / (knots[k] - knots[k - 1])
    return np.where(passed == k, below[k - 1] + (below[k] - below[k - 1]) * shares, passed > 0)
