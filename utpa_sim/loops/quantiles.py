"""The loop of `distributions.quantiles`."""

import numpy as np

from utpa_sim.loops.compiling import compiled, helper
from utpa_sim.support import Floats


def look_up(knots: Floats, below: Floats, levels: Floats) -> Floats:
    values = np.empty(len(levels))
    _fill(knots, below, levels, values)
    return values


@helper
def _segment(below: Floats, level: float, k: int, candidates: int) -> int:
    """The last of the candidate segments from k on that starts at or below the level."""
    while candidates > 1:
        half = candidates >> 1
        k += half * (below[k + half] <= level)
        candidates -= half
    return k


@compiled
def _fill(knots: Floats, below: Floats, levels: Floats, values: Floats) -> None:
    # The segment in which each of some equal steps of probability starts narrows every search down.
    steps = 4096 if len(levels) >= 8192 else 256 if len(levels) >= 512 else 1
    guide = np.zeros(steps + 1, np.int64)
    for step in range(1, steps + 1):
        k = guide[step - 1]
        ahead = min(64, len(below) - 1 - k)
        if below[k + ahead] <= step / steps:
            ahead = len(below) - 1 - k
        guide[step] = _segment(below, step / steps, k, ahead)
    for i in range(len(levels)):
        level = levels[i]
        if not level < 1:
            values[i] = np.nan
            continue
        step = int(level * steps)
        k = _segment(below, level, guide[step], guide[step + 1] - guide[step] + 1)
        values[i] = knots[k] + (knots[k + 1] - knots[k]) * ((level - below[k]) / (below[k + 1] - below[k]))
