"""A law's shortest interval, and the weight of its tails."""

import math

import numpy as np

from utpa_sim.distributions.piecewise import Law

LIGHT_RANGE = 50  # standard deviations; a law no wider than this has no heavy tail


def shortest_interval(law: Law, confidence: float) -> tuple[float, float]:
    """The width is piecewise linear in the lower end, so the best interval has an end on a knot."""
    starts = law.below[law.below <= 1 - confidence + 1e-13]
    lows, highs = law.knots[: len(starts)], law.ppf(np.minimum(starts + confidence, 1))
    if not law.is_discrete:
        stops = law.below[law.below >= confidence]
        starts = np.concatenate((starts, stops - confidence))
        lows = np.concatenate((lows, law.ppf(stops - confidence)))
        highs = np.concatenate((highs, law.knots[-len(stops) :]))
    widths = highs - lows
    best = int(widths.argmin())
    # An inner minimum is flat, so ripple moves it: prefer the middle of the nearly shortest intervals.
    nearly = widths[best] * (1 + 5e-4)
    near = starts[widths <= nearly]
    if not law.is_discrete and (near.min() > 1e-6) == (near.max() < 1 - confidence - 1e-6):
        low, high = law.ppf((near.min() + near.max()) / 2 + np.array([0, confidence]))
        if high - low <= nearly:
            return float(low), float(high)
    return float(lows[best]), float(highs[best])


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
