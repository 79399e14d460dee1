"""A law's density, its peaks and its shortest interval."""

from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.support import Floats

_CAP = 0.97  # a peak's cap is the part above this share of its height
_FINE_CAP = 0.99  # the same as _CAP, for the finely tabulated laws of `peaks_of`
_END_PIECES = 4

_DIP = 0.9  # Two peaks are one unless the density between them falls below this share of the lower.
_LEAST_PROBABILITY = 1e-3


def _piece_edges(knots: Floats, masses: Floats, resolution: int, follow_tails: bool) -> Any:
    """The knots between which the density is estimated."""
    below = np.concatenate(([0.0], np.cumsum(masses)))
    below /= below[-1]
    # Even steps in arcsin √p have equal sampling noise; the geometric steps follow the tails.
    body = np.sin(np.linspace(0, np.pi / 2, resolution + 1)) ** 2
    tail = np.geomspace(1e-12, body[8], resolution // 4 + 2)[: -1 if follow_tails else 0]
    first, last = np.flatnonzero(masses)[[0, -1]].tolist()
    wanted = np.unique(np.searchsorted(below, np.concatenate((body, tail, 1 - tail))))
    # A piece that is both light and narrow would show only the ripple of the computation.
    narrow = np.diff(np.interp([0.25, 0.75], below, knots))[0] / resolution
    chosen = [first]
    for k in wanted[(wanted > first) & (wanted <= last)].tolist():
        if all(
            knots[b] > knots[a] and (below[b] - below[a] > 0.5 / resolution or knots[b] - knots[a] > narrow)
            for a, b in ((chosen[-1], k), (k, last + 1))
        ):
            chosen.append(k)
    edges = np.array([*chosen, last + 1])
    # A massless stretch is a gap if it fills most of its piece, or is wide and within the bulk.
    held = np.flatnonzero(masses)
    starts, stops = held[:-1] + 1, held[1:]
    piece = np.searchsorted(edges, starts, side="right") - 1
    lengths = knots[stops] - knots[starts]
    is_gap = lengths > 0.5 * np.diff(knots[edges])[piece]
    is_gap |= (lengths > 8 * narrow) & (np.abs(below[starts] - 0.5) < 0.49)
    edges = np.unique(np.concatenate((edges, starts[is_gap], stops[is_gap])))
    return edges[np.append(True, np.diff(knots[edges]) > 0)]


@np.errstate(over="ignore", divide="ignore")
def density_curve(
    law: Law, resolution: int, bounds: tuple[float, float] | None = None
) -> tuple[Floats, Floats]:
    """The corners of a piecewise-linear density with about `resolution` pieces.

    Point masses are left out, unless there is nothing else: then this is a histogram of them.
    `bounds` are values that the true distribution cannot pass.
    """
    if law.is_discrete:
        points, masses = law.points()
        if len(points) == 1:
            return points, np.zeros(1)
        middles = points[:-1] + np.diff(points) / 2
        knots = np.concatenate(([2 * points[0] - middles[0]], middles, [2 * points[-1] - middles[-1]]))
        resolution = min(resolution, max(32, round(2 * len(points) ** (1 / 3))))
    else:
        knots, masses = law.knots, np.where(law.is_point, 0.0, law.masses)
    chosen = _piece_edges(knots, masses, resolution, follow_tails=not law.is_discrete)
    edges, held = knots[chosen], np.add.reduceat(masses, chosen[:-1])
    if bounds and not law.is_discrete:
        edges, held = _with_steady_ends(edges, held, resolution)
        edges = _out_to_bounds(edges, held, bounds, resolution)
    widths = np.diff(edges)
    heights = held / widths
    # Each piece keeps its own mass and tilts towards its neighbours, so jumps stay sharp.
    slopes = np.diff(heights) / ((widths[1:] + widths[:-1]) / 2)
    tilt = np.zeros(len(widths))
    if len(slopes) > 1:
        left, right = np.append(slopes[1], slopes), np.append(slopes, slopes[-2])
        # A piece far heavier than was asked for is one flat segment of the law, such as a uniform.
        agree = (np.sign(left) * np.sign(right) > 0) & (heights * widths < 8 * masses.sum() / resolution)
        tilt[agree] = widths[agree] / (1 / left[agree] + 1 / right[agree])
    tilt = np.clip(tilt, -heights, heights)
    return np.repeat(edges, 2)[1:-1], np.column_stack((heights - tilt, heights + tilt)).ravel()


def _with_steady_ends(edges: Floats, masses: Floats, resolution: int) -> tuple[Floats, Floats]:
    """Merges the light pieces at an end where the density is level, since a single atom would skew them."""
    if len(masses) < 8 * _END_PIECES:
        return edges, masses
    heights, starts = masses / np.diff(edges), np.arange(len(masses))

    def is_level(end: slice) -> bool:
        return np.ptp(heights[end]) < 0.2 * heights[end].min() and masses[end].sum() < 6 / resolution

    if is_level(slice(-_END_PIECES, None)):
        starts = starts[: 1 - _END_PIECES]
    if is_level(slice(_END_PIECES)):
        starts = np.append(0, starts[_END_PIECES:])
    return np.append(edges[starts], edges[-1]), np.add.reduceat(masses, starts)


@np.errstate(all="ignore")
def _out_to_bounds(edges: Floats, masses: Floats, bounds: tuple[float, float], resolution: int) -> Floats:
    """The pieces' edges, with each end of the support moved out so that the end itself is inside.

    The outermost atoms or points fall a little short of a bound, and rounding can miss any end.
    """
    edges, widths = edges.copy(), np.diff(edges)
    narrower = np.minimum(widths[1:], widths[:-1])
    rounding = np.minimum(1e-6 * narrower + 4 * np.spacing(np.abs(edges[1:-1])), narrower / 4)
    edges[1:-1] += rounding * np.diff((masses == 0).astype(float))  # into a gap
    for end, outwards, bound in zip((0, -1), (-1, 1), bounds, strict=True):
        distance, height = (bound - edges[end]) * outwards, masses[end] / widths[end]
        is_near = distance < widths[end] and distance * height < 0.5 / resolution
        extension = max(distance, 0.0) if is_near else 1e-4 * min(widths[end], 1e-3 / height)
        edges[end] += outwards * (extension + 4 * np.spacing(abs(edges[end])))
    return edges


def _is_lattice(law: Law) -> bool:
    """Whether the point masses are values in their own right, rather than samples of something smooth."""
    masses = law.points()[1]
    return law.is_discrete and (len(masses) <= 16 or masses.max() > max(4 * masses.min(), 1e-3))


def modes(law: Law, resolution: int, prominence: float) -> Floats:
    """Peaks that rise above their surroundings by `prominence` of their own height, and point masses."""
    points, masses = law.points()
    if _is_lattice(law):
        peaks = _peaks(masses, masses, prominence, 0.0)
        return np.concatenate([points[a:b][masses[a:b] >= masses[k] * (1 - 1e-9)] for k, a, b in peaks])
    found = [] if law.is_discrete else points[masses > 1e-3].tolist()
    if not law.is_discrete and masses.sum() > 1 - 1e-3 and found:
        return np.array(found)
    corners, values = density_curve(law, min(resolution, 192))
    lows, highs, heights = corners[::2], corners[1::2], (values[::2] + values[1::2]) / 2
    weights = heights * (highs - lows)
    for k, first, last in _peaks(
        heights, weights, prominence, 3 / len(masses) ** 0.5 if law.is_discrete else 0.0
    ):
        # The centre of the peak's cap is steadier than its highest piece, unless it is against a wall.
        walls = first == 0 or heights[first - 1] == 0, last == len(heights) or heights[last] == 0
        if walls[0] != walls[1]:
            found.append(lows[first] if walls[0] else highs[last - 1])
            continue
        cap = ((heights - _CAP * heights[k]) * (highs - lows))[first:last]
        found.append(np.dot(cap, (lows + highs)[first:last]) / (2 * cap.sum()))
    found.sort()
    return np.array(found)[
        np.append(True, np.diff(found) > 1e-3 * (law.ppf(0.9) - law.ppf(0.1)) * (len(points) > 0))
    ]


def _peaks(heights: Floats, weights: Floats, prominence: float, noise: float) -> list[tuple[int, int, int]]:
    """Each peak's place and the span of its cap. A peak must hold real mass above the saddle beside it."""
    peaks = []
    padded = np.concatenate(([0.0], heights, [0.0]))
    for k in np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:])).tolist():
        before = np.flatnonzero(heights[:k] >= heights[k])
        after = np.flatnonzero(heights[k:] > heights[k]) + k
        saddle = max(
            heights[before[-1] : k].min() if len(before) else 0.0,
            heights[k : after[0]].min() if len(after) else 0.0,
        )
        first, last = _span(heights, k, saddle)
        excess = np.dot(weights[first:last], 1 - saddle / heights[first:last]) if last > first else 0.0
        least = (3e-3 * prominence + noise / 4) * weights.sum()
        if not len(before) + len(after) or (saddle < (1 - prominence) * heights[k] and excess > least):
            peaks.append((k, *_span(heights, k, max(saddle, _CAP * heights[k]))))
    return peaks


def _span(heights: Floats, k: int, level: float) -> tuple[int, int]:
    """The run around k that stays above the level."""
    under = np.flatnonzero(heights <= level)
    return int(under[under < k].max(initial=-1)) + 1, int(under[under >= k].min(initial=len(heights)))


class Peak(NamedTuple):
    """`probability` lies between the valleys on either side, and 95 % of that within `interval`."""

    position: float
    probability: float
    interval: tuple[float, float]


def peaks_of(law: Law) -> list[Peak]:
    """A finely tabulated law's separate peaks, in increasing order, without those under 0.1 %."""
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
            cap = np.maximum(heights[basin] - _FINE_CAP * heights[basin].max(), 0) * widths[basin]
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
