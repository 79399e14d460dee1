"""The exact Wasserstein-1 distance between two laws."""

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.loops import distance as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.loops.summing import sum_in_order
from utpa_sim.support import Floats


def w1_distance(first: Law, second: Law) -> float:
    """∫ |F − G| dt."""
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
