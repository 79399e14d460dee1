"""The loop of `distributions.distance`."""

from utpa_sim.loops.compiling import compiled, helper
from utpa_sim.support import Floats


@helper
def _level(knots: Floats, below: Floats, k: int, t: float) -> float:
    """The CDF at t, which lies in the segment that ends at knot k."""
    if k == 0 or k == len(knots):
        return 1.0 if k else 0.0
    return below[k - 1] + (below[k] - below[k - 1]) * ((t - knots[k - 1]) / (knots[k] - knots[k - 1]))


@compiled
def area(knots: Floats, below: Floats, other_knots: Floats, other_below: Floats) -> float:
    total, i, j = 0.0, 0, 0
    start = min(knots[0], other_knots[0])
    while i < len(knots) or j < len(other_knots):
        is_ours = j == len(other_knots) or (i < len(knots) and knots[i] <= other_knots[j])
        stop = knots[i] if is_ours else other_knots[j]
        if stop > start:
            first = _level(knots, below, i, start) - _level(other_knots, other_below, j, start)
            last = _level(knots, below, i, stop) - _level(other_knots, other_below, j, stop)
            span = abs(first) + abs(last)
            height = (first * first + last * last) / span if first * last < 0 else span
            total += 0.5 * height * (stop - start)
        start, i, j = stop, i + is_ours, j + (not is_ours)
    return total
