"""A finely tabulated density's separate peaks, each with its own probability."""

from typing import NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.support import Floats

_DIP = 0.9  # Two peaks are one unless the density between them falls below this share of the lower.
_LEAST_PROBABILITY = 1e-3
_CAP = 0.99  # A peak lies at the centre of the part above this share of its height.


class Peak(NamedTuple):
    """`probability` lies between the valleys on either side, and 95 % of that within `interval`."""

    position: float
    probability: float
    interval: tuple[float, float]


def peaks_of(law: Law) -> list[Peak]:
    """In increasing order, without those that hold under 0.1 %."""
    if law.is_discrete:
        points = zip(*(part.tolist() for part in law.points()), strict=True)
        return [Peak(x, mass, (x, x)) for x, mass in points if mass >= _LEAST_PROBABILITY]
    widths = np.diff(law.knots)
    heights, middles = law.masses / widths, law.knots[:-1] + widths / 2
    valleys, found = _valleys(heights), []
    for first, last in zip([0, *valleys], [*valleys, len(heights)], strict=True):
        probability = float(law.below[last] - law.below[first])
        if probability >= _LEAST_PROBABILITY:
            basin = slice(first, last)
            cap = np.maximum(heights[basin] - _CAP * heights[basin].max(), 0) * widths[basin]
            low, high = law.ppf(law.below[first] + probability * np.array([0.025, 0.975])).tolist()
            found.append(Peak(float(cap @ middles[basin] / cap.sum()), probability, (low, high)))
    return found


def _valleys(heights: Floats) -> list[int]:
    """The lowest place between each two peaks."""
    values, valleys = heights.tolist(), []
    top, lowest = values[0], 0
    for k, height in enumerate(values):
        if values[lowest] < _DIP * min(top, height):
            valleys.append(lowest)
            top, lowest = height, k
        elif height > top:
            top, lowest = height, k
        elif height < values[lowest]:
            lowest = k
    return valleys
