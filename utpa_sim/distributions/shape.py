"""What a table looks like: its density, modes, shortest interval and tail weight."""

import math

import numpy as np

from utpa_sim._support import Floats
from utpa_sim.distributions.table import Table


def density_curve(table: Table, resolution: int) -> tuple[Floats, Floats]:
    """The corners of a piecewise-linear density with about `resolution` pieces.

    Point masses are left out, unless there is nothing else: then this is a histogram of them.
    """
    if table.is_discrete:
        points, masses = table.points()
        if len(points) == 1:
            return points, np.zeros(1)
        middles = points[:-1] + np.diff(points) / 2
        knots = np.concatenate(([2 * points[0] - middles[0]], middles, [2 * points[-1] - middles[-1]]))
        resolution = min(resolution, max(32, round(2 * len(points) ** (1 / 3))))
    else:
        knots, masses = table.knots, np.where(table.is_point, 0.0, table.masses)
    below = np.concatenate(([0.0], np.cumsum(masses)))
    # Even steps in arcsin √p have equal sampling noise; the geometric steps follow the tails.
    body = np.sin(np.linspace(0, np.pi / 2, resolution + 1)) ** 2
    tail = np.geomspace(1e-12, body[1], resolution // 4 + 2)[: 0 if table.is_discrete else -1]
    chosen = np.searchsorted(below, below[-1] * np.concatenate((body, tail, 1 - tail)))
    gaps = np.flatnonzero(np.diff(masses[np.diff(knots) > 0] > 0)) + 1
    gaps = np.flatnonzero(np.diff(knots) > 0)[gaps]
    chosen = np.unique(np.concatenate((chosen, gaps, [0, len(masses)])))
    chosen = chosen[np.append(True, np.diff(knots[chosen]) > 0)]
    edges = knots[chosen]
    widths = np.diff(edges)
    heights = np.add.reduceat(masses, chosen[:-1]) / widths
    # Each piece keeps its own mass and tilts towards its neighbours, so jumps stay sharp.
    slopes = np.diff(heights) / ((widths[1:] + widths[:-1]) / 2)
    left, right = np.append(slopes[:1], slopes), np.append(slopes, slopes[-1:])
    tilt = np.zeros(len(widths))
    if len(slopes):
        agree = np.sign(left) * np.sign(right) > 0
        tilt[agree] = 1 / (1 / left[agree] + 1 / right[agree]) * widths[agree]
    tilt = np.clip(tilt, -heights, heights)
    return np.repeat(edges, 2)[1:-1], np.column_stack((heights - tilt, heights + tilt)).ravel()


def modes(table: Table, resolution: int, prominence: float) -> Floats:
    """Peaks that stand out by `prominence` of the highest; point masses count as peaks."""
    from scipy.signal import find_peaks

    points, masses = table.points()
    if (
        table.is_discrete
        and masses.max() * len(masses) > 1.5
        and masses.max() > 2e-3
        or len(points) == 1 == len(table.masses)
    ):
        peaks, _ = find_peaks(np.pad(masses, 1), prominence=prominence * masses.max())
        return points[peaks - 1]
    corners, values = density_curve(table, min(resolution, 256))
    centres, heights = (corners[::2] + corners[1::2]) / 2, (values[::2] + values[1::2]) / 2
    # Pieces of the far tails are too light to be trusted with a peak.
    weights = heights * (corners[1::2] - corners[::2])
    heights = np.where(weights > 1e-5 * weights.sum(), heights, 0.0)
    typical = np.dot(weights, np.minimum(heights, 4 * np.median(heights[heights > 0]))) / weights.sum()
    found = []
    for k in find_peaks(np.pad(heights, 1), prominence=prominence * typical)[0] - 1:
        first = last = k
        while first > 0 and heights[first - 1] > 0.97 * heights[k]:
            first -= 1
        while last + 1 < len(heights) and heights[last + 1] > 0.97 * heights[k]:
            last += 1
        # The centre of the peak's cap is steadier than its highest piece.
        cap = (heights - 0.97 * heights[k])[first : last + 1] * np.diff(corners)[2 * first : 2 * last + 1 : 2]
        falls_off_an_end = (
            first == 0 or heights[first - 1] == 0,
            last + 1 == len(heights) or heights[last + 1] == 0,
        )
        if falls_off_an_end[0] != falls_off_an_end[1]:
            found.append(centres[k])
        else:
            found.append(np.dot(cap, centres[first : last + 1]) / cap.sum())
    return np.sort(np.concatenate((found, [] if table.is_discrete else points[masses > 1e-3])))


def shortest_interval(table: Table, confidence: float) -> tuple[float, float]:
    """The width is piecewise linear in the lower end, so the best interval has an end on a knot."""
    starts = table.below[table.below <= 1 - confidence]
    lows, highs = table.knots[: len(starts)], table.ppf(starts + confidence)
    if not table.is_discrete:
        stops = table.below[table.below >= confidence]
        lows = np.concatenate((lows, table.ppf(stops - confidence)))
        highs = np.concatenate((highs, table.knots[-len(stops) :]))
    widths = highs - lows
    best = int(widths.argmin())
    if not table.is_discrete:
        # The minimum is flat, so ripple moves it: take the middle of the nearly shortest ones.
        near = lows[widths <= widths[best] * (1 + 2e-4)]
        if near.min() > table.ppf(1e-6):
            middle = min(float(table.cdf((near.min() + near.max()) / 2, strict=True)), 1 - confidence)
            low, high = table.ppf(np.array([middle, middle + confidence]))
            if high - low <= widths[best] * (1 + 2e-4) and lows[
                widths <= widths[best] * (1 + 2e-4)
            ].max() < table.ppf(1 - confidence - 1e-6):
                return float(low), float(high)
    return float(lows[best]), float(highs[best])


def tail_index(table: Table) -> float:
    """α if the heavier tail falls like t^−α, else infinity. Moments of order α and above do not exist."""
    if table.variance < math.inf and (table.knots[-1] - table.knots[0]) ** 2 <= 2500 * table.variance:
        return math.inf
    index = math.inf
    for side in (table, table.mirror):
        reach = side.ppf(0.5) - side.ppf(np.array([1e-4, 1e-7, 1e-10]))
        if reach[0] > 0 and reach[1] > 2 * reach[0] and reach[2] > 2 * reach[1]:
            index = min(index, math.log(1e3) / math.log(reach[2] / reach[1]))
    return index
