"""Finds where an event holds along lines, by solving for each place where an inequality changes sign."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from utpa_sim.analysis.rare_events.call_budget import CallBudget
from utpa_sim.support import Floats

Indices = NDArray[np.intp]
# Several functions, a row for each, at these positions along these lines.
Curves = Callable[[Indices, Floats], Floats]

_MOST_ITERATIONS = 100
_RESOLUTION = 4 * float(np.finfo(float).eps)
_LARGEST = 1e150
_GOLDEN = 0.381966011250105


class LinePoints(NamedTuple):
    """In order of line, and then of position."""

    lines: Indices
    positions: Floats
    values: Floats

    def joined(self, other: "LinePoints") -> "LinePoints":
        lines, positions = np.append(self.lines, other.lines), np.append(self.positions, other.positions)
        order = np.lexsort((positions, lines))
        return LinePoints(lines[order], positions[order], np.hstack((self.values, other.values))[:, order])


class LineIntervals(NamedTuple):
    lines: Indices
    lows: Floats
    highs: Floats


def scan(curves: Curves, knots: Floats, budget: CallBudget) -> LinePoints:
    """The curves at a row of knots for each line, and wherever one dips through zero between its knots."""
    lines = np.repeat(np.arange(len(knots)), knots.shape[1])
    points = LinePoints(lines, knots.ravel(), curves(lines, knots.ravel()))
    values = np.clip(points.values, -_LARGEST, _LARGEST).reshape(-1, *knots.shape)
    signs = np.sign(values[..., 1:-1])
    left, middle, right = (signs * part for part in (values[..., :-2], values[..., 1:-1], values[..., 2:]))
    curve, line, knot = np.nonzero((middle < left) & (middle <= right))
    places = np.array([knots[line, knot + k] for k in range(3)])
    heights = np.array([side[curve, line, knot] for side in (left, middle, right)])
    return _follow_dips(curves, points, (curve, line, signs[curve, line, knot]), places, heights, budget)


def _may_reach_zero(left: Floats, middle: Floats, right: Floats) -> NDArray[np.bool_]:
    """A convex dip falls below its lowest knot by less than it rises to the next. A cusp may fall further."""
    return middle < 3 * (np.maximum(left, right) - middle)


def _follow_dips(
    curves: Curves,
    points: LinePoints,
    dips: tuple[Indices, Indices, Floats],
    places: Floats,
    heights: Floats,
    budget: CallBudget,
) -> LinePoints:
    """Halve the three points about each dip, until it crosses zero or clearly will not."""
    curve, line, sign = dips
    found = []
    for _ in range(_MOST_ITERATIONS):
        count = len(curve)
        if not 0 < 2 * count <= budget.left // 2:
            break
        rises = np.maximum(heights[0], heights[2]) - heights[1]
        lines, between = np.tile(line, 2), (places[:-1] + places[1:]).ravel() / 2
        values = curves(lines, between)
        own = np.tile(sign, 2) * np.clip(values[np.tile(curve, 2), np.arange(2 * count)], -_LARGEST, _LARGEST)
        if (own < 0).any():
            found.append(LinePoints(lines[own < 0], between[own < 0], values[:, own < 0]))
        places = np.insert(places, [1, 2], between.reshape(2, -1), axis=0)
        heights = np.insert(heights, [1, 2], own.reshape(2, -1), axis=0)
        around = heights[1:4].argmin(0) + np.arange(3)[:, None]
        places, heights = np.take_along_axis(places, around, 0), np.take_along_axis(heights, around, 0)
        is_wide = places[2] - places[0] > _RESOLUTION * (1 + np.abs(places[1]))
        is_pole = np.maximum(heights[0], heights[2]) - heights[1] > 0.8 * rises  # A smooth dip flattens.
        active = (heights[1] > 0) & (_may_reach_zero(*heights) | is_pole) & is_wide
        curve, line, sign = curve[active], line[active], sign[active]
        places, heights = places[:, active], heights[:, active]
    if not found:
        return points
    return points.joined(LinePoints(*(np.concatenate(part, axis=-1) for part in zip(*found, strict=True))))


def sign_changes(points: LinePoints) -> tuple[Indices, Indices]:
    """Which curve changes sign after which point."""
    negative = points.values < 0
    curve, place = np.nonzero((negative[:, 1:] != negative[:, :-1]) & (points.lines[1:] == points.lines[:-1]))
    return curve, place


def roots(curves: Curves, points: LinePoints, budget: CallBudget, tolerance: float = 0.0) -> LineIntervals:
    """A bracket about each change of sign, as narrow as the tolerance asks and the budget allows."""
    from scipy.optimize.elementwise import find_root

    curve, place = sign_changes(points)
    lines, lows, highs = points.lines[place], points.positions[place], points.positions[place + 1]
    # Besides its iterations, a root costs its two ends and a look at the intervals beside it.
    iterations = min(budget.left // max(len(place), 1) - 4, _MOST_ITERATIONS)
    if not len(place) or iterations < 1:
        return LineIntervals(lines, lows, highs)

    def own_curve(positions: Floats, lines: Floats, curve: Floats) -> Floats:
        values = curves(lines.astype(np.intp), positions)[curve.astype(np.intp), np.arange(len(positions))]
        return np.clip(np.where(values == 0, 1e-200, values), -_LARGEST, _LARGEST)

    tolerances = {"xatol": max(tolerance, 1e-18), "xrtol": _RESOLUTION / 2, "fatol": 0.0}
    with np.errstate(all="ignore"):
        found = find_root(
            own_curve, (lows, highs), args=(lines, curve), tolerances=tolerances, maxiter=iterations
        )
    return LineIntervals(lines, *found.bracket)


def with_zeros(
    watched: Curves, curves: Curves, points: LinePoints, knots: Floats, budget: CallBudget
) -> LinePoints:
    """The points, and the curves on both sides of each zero of `watched`, which is not counted as calls."""
    uncounted = CallBudget(budget.left, 0.0)
    zeros = roots(watched, scan(watched, knots, uncounted), uncounted)
    if not 0 < len(zeros.lines) < budget.left // 8:
        return points
    lines, positions = np.tile(zeros.lines, 2), np.append(zeros.lows, zeros.highs)
    return points.joined(LinePoints(lines, positions, curves(lines, positions)))


def where_negative(
    margins: Curves, combine: Callable[[Floats], Floats], points: LinePoints, brackets: LineIntervals
) -> LineIntervals:
    """Where the event holds, between the first and last point of each line."""
    first = np.flatnonzero(np.diff(points.lines, prepend=-1))
    last = np.append(first[1:], len(points.lines)) - 1
    lines = np.concatenate((points.lines[first], brackets.lines, points.lines[last]))
    cuts = np.concatenate(
        (points.positions[first], (brackets.lows + brackets.highs) / 2, points.positions[last])
    )
    order = np.lexsort((cuts, lines))
    lines, cuts = lines[order], cuts[order]
    is_piece = (lines[1:] == lines[:-1]) & (np.diff(cuts) > _RESOLUTION * np.abs(cuts[1:]) + 1e-17)
    lines, lows, highs = lines[1:][is_piece], cuts[:-1][is_piece], cuts[1:][is_piece]
    # A piece at an end of its line is as that end is. Those between two roots need a look, and not at their
    # middle: if periods were skipped, that is where the event comes again.
    starts, ends = first[lines], last[lines]
    at_start, at_end = lows == points.positions[starts], highs == points.positions[ends]
    holds = combine(points.values[:, np.where(at_start, starts, ends)]) < 0
    inner = np.flatnonzero(~at_start & ~at_end)
    if len(inner):
        holds[inner] = combine(margins(lines[inner], (lows + _GOLDEN * (highs - lows))[inner])) < 0
    return LineIntervals(lines[holds], lows[holds], highs[holds])
