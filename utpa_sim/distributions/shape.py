"""A table's shortest interval, and the weight of its tails."""

import math

import numpy as np

from utpa_sim.distributions.table import Table

LIGHT_REACH = 50  # standard deviations; a table no wider than this has no heavy tail


def shortest_interval(table: Table, confidence: float) -> tuple[float, float]:
    """The width is piecewise linear in the lower end, so the best interval has an end on a knot."""
    starts = table.below[table.below <= 1 - confidence + 1e-13]
    lows, highs = table.knots[: len(starts)], table.ppf(np.minimum(starts + confidence, 1))
    if not table.is_discrete:
        stops = table.below[table.below >= confidence]
        starts = np.concatenate((starts, stops - confidence))
        lows = np.concatenate((lows, table.ppf(stops - confidence)))
        highs = np.concatenate((highs, table.knots[-len(stops) :]))
    widths = highs - lows
    best = int(widths.argmin())
    # An inner minimum is flat, so ripple moves it: prefer the middle of the nearly shortest intervals.
    nearly = widths[best] * (1 + 5e-4)
    near = starts[widths <= nearly]
    if not table.is_discrete and (near.min() > 1e-6) == (near.max() < 1 - confidence - 1e-6):
        low, high = table.ppf((near.min() + near.max()) / 2 + np.array([0, confidence]))
        if high - low <= nearly:
            return float(low), float(high)
    return float(lows[best]), float(highs[best])


def tail_index(table: Table) -> float:
    """α if the heavier tail falls like t^−α, else infinity. Moments of order α and above do not exist."""
    if table.reach <= LIGHT_REACH or table.is_discrete:
        return math.inf
    sides = (table, table.mirror)
    index = min(_power(side, start, 100) for side in sides for start in (1e-2, 1e-5))
    # A denominator that crosses zero gives two tails like the Cauchy's, which a grid follows only so far.
    return 1.0 if all(0.9 < _power(side, 0.04, 4) < 1.1 and side.ppf(0.0) < 0 for side in sides) else index


@np.errstate(over="ignore", invalid="ignore")
def _power(table: Table, start: float, step: float) -> float:
    """The lower tail's α over two steps of probability, if they agree. A log-normal's keeps growing."""
    reach = table.ppf(0.5) - table.ppf(start / step ** np.arange(3))
    if not 0 < 2 * reach[0] < reach[1]:
        return math.inf
    near, far = np.log(reach[1:] / reach[:-1])
    return math.log(step) / far if 0.93 * near < far < 1.15 * near else math.inf
