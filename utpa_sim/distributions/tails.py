"""How heavy a law's tails are, and how far into them a computed law is accurate."""

import math
from typing import Any

import numpy as np

from utpa_sim.distributions.piecewise import Law

FAR_TAIL = 1e-3  # a tail with less probability than this is checked, and has to be right to within 5 %
SMALLEST_TAIL = 1e-15  # the standard laws are tabulated out to 1e-17
_AGREEMENT = 0.03
_LEVELS = np.geomspace(4 * FAR_TAIL, SMALLEST_TAIL, 160)

Limits = tuple[float, float]  # the least probability that holds in the lower tail, and in the upper

LIGHT_RANGE = 50  # standard deviations; a law no wider than this has no heavy tail


def of_samples(count: float) -> float:
    """The limit for independent draws: 5 % is two standard errors of 1,600 of them."""
    return 1600 / count


def agreed_limits(law: Law, other: Law, least: float) -> Limits:
    """The least probability in each tail down to which two computations of a law agree, or `least`."""
    return max(_agreed(law, other), least), max(_agreed(law.mirror, other.mirror), least)


def _agreed(law: Law, other: Law) -> float:
    # Two computations may round the position of a point mass differently.
    points = law.ppf(_LEVELS)
    points += 4 * np.spacing(np.abs(points)) * law.is_discrete
    ours = law.cdf(points)
    differs = ~(np.abs(other.cdf(points) - ours) < _AGREEMENT * ours)
    return 2 * float(_LEVELS[differs][0]) if differs.any() else 0.0


def tail_index(law: Law) -> float:
    """α if the heavier tail falls like t^−α, else infinity. Moments of order α and above do not exist."""
    if law.range_in_sds <= LIGHT_RANGE or law.is_discrete:
        return math.inf
    sides = (law, law.mirror)
    index = min(_power(side, start, 100) for side in sides for start in (1e-2, 1e-5))
    # A denominator that crosses zero gives two tails like the Cauchy's, which a grid follows only so far.
    return 1.0 if all(0.9 < _power(side, 0.04, 4) < 1.1 and side.ppf(0.0) < 0 for side in sides) else index


@np.errstate(over="ignore", invalid="ignore")
def _power(law: Law, start: float, step: float) -> float:
    """The lower tail's α over two steps of probability, if they agree. A log-normal's keeps growing."""
    distances = law.ppf(0.5) - law.ppf(start / step ** np.arange(3))
    if not 0 < 2 * distances[0] < distances[1]:
        return math.inf
    near, far = np.log(distances[1:] / distances[:-1])
    return math.log(step) / far if 0.93 * near < far < 1.15 * near else math.inf


@np.errstate(over="ignore", invalid="ignore")
def doubtful_moments(law: Law, other: Law) -> tuple[float, float]:
    """How far off a long-tailed law's mean and variance may be, even if another computation's agree.

    Errors may cancel by chance, so the CDFs' differences are added up by size. Both laws end somewhere, so
    the outermost tails count whole; if they hold most of the variance, any amount more may lie beyond.
    """
    if law.has_whole_moments or law.is_discrete or law.range_in_sds <= LIGHT_RANGE:
        return 0.0, 0.0
    edges = np.union1d(law.knots, other.knots)
    widths = np.diff(edges)
    t = edges[:-1] + widths / 2
    ours, theirs = (np.where(t < law.mean, each.cdf(t), each.sf(t)) for each in (law, other))
    # The mean and the variance are integrals of a tail's probability, with these weights.
    weights = np.array([widths, 2 * np.abs(t - law.mean) * widths])
    limits = np.minimum(agreed_limits(law, other, 1e-13), 0.0 if law.has_rare_outcomes else 1e-8)
    outermost = weights @ np.where(ours < np.where(t < law.mean, *limits), ours, 0.0)
    mean, variance = (outermost + weights @ np.abs(ours - theirs) / 2).tolist()
    return mean, variance if outermost[1] < law.variance / 3 else math.inf


class Origin:
    """How a result was made, which tells more than its law shows.

    This one knows only the least tail probability that the method resolves. Those of `engine.results` have
    the expression too. A Distribution asks each question lazily, and at most once.
    """

    def __init__(self, tail_limit: float) -> None:
        self.tail_limit = tail_limit

    def tail_limits(self, law: Law) -> Limits:
        return self.tail_limit, self.tail_limit

    def far_tail(self, law: Law, bound: float, is_upper: bool) -> Any:
        """What solves for a tail beyond those limits, or None."""
        return None

    @property
    def second_law(self) -> Law | None:
        """The same distribution, computed another way."""
        return None

    def bounds(self) -> tuple[float, float]:
        """Values that the true distribution cannot pass."""
        return -math.inf, math.inf

    def tail_index(self, law: Law) -> float:
        """Moments of this order and above do not exist."""
        return tail_index(law)
