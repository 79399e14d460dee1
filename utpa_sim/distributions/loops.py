"""Numba's forms of this folder's hottest steps. Each gives the same bits as its NumPy definition."""

import numpy as np

from utpa_sim.compiling import compiled, helper
from utpa_sim.support import Floats

DEEPEST = 120  # splits on the way to one cell


@compiled
def lay_out(rows: Floats, mean: float, variance: float, undefined: float) -> Floats:
    n = rows.shape[1]
    axis = np.zeros((6, n + (4 if undefined > 0 else 2)))
    offset, within = 0.0, 0.0
    for i in range(n):
        offset += rows[1, i] * (mean - rows[0, i])
        within += rows[1, i] * rows[2, i]
    between = 0.0
    for i in range(n):
        position, limit = rows[0, i], 0.25 * min(rows[0, i] - rows[3, i], rows[4, i] - rows[0, i])
        nudge = offset * (rows[2, i] / within)
        if np.isfinite(nudge):
            position += min(max(nudge, -limit), limit)
        axis[0, i + 1] = position
        between += rows[1, i] * ((position - mean) * (position - mean))
    factor = (variance - between) / within
    factor = min(max(factor, 0.5), 1.5) if np.isfinite(factor) and n < 4096 else 1.0
    axis[0, 0] = max(rows[3, 0], axis[0, 1] - 3 * np.sqrt(rows[2, 0]))
    axis[0, n + 1] = min(rows[4, n - 1], axis[0, n] + 3 * np.sqrt(rows[2, n - 1]))
    for i in range(1, n + 1):
        spread = factor * rows[2, i - 1]
        axis[1, i], axis[2, i] = rows[1, i - 1] * (1 - undefined), spread
        left, right = axis[0, i] - axis[0, i - 1], axis[0, i + 1] - axis[0, i]
        if spread > 0 and left > 0 and right > 0:
            axis[3, i] = np.sqrt(3 * spread) / (left + right)
            axis[4, i], axis[5, i] = spread / (left + right) / left, spread / (left + right) / right
    if undefined > 0:
        axis[0, n + 2], axis[0, n + 3], axis[1, n + 2] = np.nan, np.nan, undefined
    return axis


def split_at_means(knots: Floats, masses: Floats, levels: int, finer: tuple[float, float, float]) -> Floats:
    # Numba is slow to hand back a new array, so it is given one to fill.
    room = 2 * 2**levels + 128
    while True:
        cells = np.empty((5, room))
        count = _fill_cells(knots, masses, levels, finer, cells)
        if count < room:
            return cells[:, :count]
        room *= 4


@helper
def _part(knots: Floats, masses: Floats, k: int, low: float, high: float) -> tuple[float, float, float]:
    """The mass, centre and width of the part of segment k that lies from low to high."""
    start, stop = knots[k], knots[k + 1]
    if start >= low and stop <= high:
        return masses[k], 0.5 * (start + stop), stop - start
    left, right = max(start, low), min(stop, high)
    return masses[k] * ((right - left) / (stop - start)), 0.5 * (left + right), right - left


@helper
def _mass_and_mean(
    knots: Floats, masses: Floats, first: int, last: int, low: float, high: float
) -> tuple[float, float]:
    origin = min(max(knots[(first + last + 1) // 2], low), high)
    mass, centre, _ = _part(knots, masses, first, low, high)
    torque = mass * (centre - origin)
    if last > first:
        whole, starts, stops = masses[first + 1 : last], knots[first + 1 :], knots[first + 2 :]
        for k in range(len(whole)):
            mass += whole[k]
            torque += whole[k] * (0.5 * (starts[k] + stops[k]) - origin)
        part, centre, _ = _part(knots, masses, last, low, high)
        mass += part
        torque += part * (centre - origin)
    return mass, min(max(origin + torque / mass, low), high) if mass > 0 else low


@compiled
def _fill_cells(
    knots: Floats, masses: Floats, levels: int, finer: tuple[float, float, float], cells: Floats
) -> int:
    """Fill `cells` from the left, depth first, until they are all found or there is no more room."""
    heaviest, ratio, lightest = finer
    # The upper halves that wait their turn: first and last segment and depth; edges and the mass before.
    spans, edges = np.empty((DEEPEST + 2, 3), np.int64), np.empty((DEEPEST + 2, 3))
    first, last, depth, low, high, before = 0, len(masses) - 1, 0, knots[0], knots[-1], 0.0
    count, waiting, total, is_lower_half = 0, 0, 0.0, False
    while True:
        while first < last and masses[first] == 0:
            first += 1
        while first < last and masses[last] == 0:
            last -= 1
        low, high = max(low, knots[first]), min(high, knots[last + 1])
        mass, mean = _mass_and_mean(knots, masses, first, last, low, high)
        if depth == 0:
            total = mass
        if is_lower_half:
            edges[waiting - 1, 2] = before + mass
        tail = min(before, total - before - mass)
        wanted = depth < levels or mass > heaviest or (mass > lightest and mass > ratio * tail)
        is_lower_half = wanted and low < mean < high and depth < DEEPEST
        if is_lower_half:
            k, beyond = first, last + 1
            while beyond - k > 1:
                middle = (k + beyond) >> 1
                k, beyond = (middle, beyond) if knots[middle] < mean else (k, middle)
            depth += 1
            spans[waiting, 0] = k if knots[k + 1] > mean else k + 1
            spans[waiting, 1], spans[waiting, 2] = last, depth
            edges[waiting, 0], edges[waiting, 1] = mean, high
            waiting += 1
            last, high = k, mean
            continue
        if mass > 0:
            second_moment = 0.0
            for k in range(first, last + 1):
                part, centre, width = _part(knots, masses, k, low, high)
                second_moment += part * ((centre - mean) * (centre - mean) + width * width * (1 / 12))
            cells[0, count], cells[1, count], cells[2, count] = mean, mass, second_moment / mass
            cells[3, count], cells[4, count] = low, high
            count += 1
        if waiting == 0 or count == cells.shape[1]:
            return count
        waiting -= 1
        first, last, depth = spans[waiting, 0], spans[waiting, 1], spans[waiting, 2]
        low, high, before = edges[waiting, 0], edges[waiting, 1], edges[waiting, 2]


@helper
def _segment(below: Floats, level: float, k: int, candidates: int) -> int:
    """The last of the candidate segments from k on that starts at or below the level."""
    while candidates > 1:
        half = candidates >> 1
        k += half * (below[k + half] <= level)
        candidates -= half
    return k


@compiled
def look_up(knots: Floats, below: Floats, levels: Floats) -> Floats:
    values = np.empty(len(levels))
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
    return values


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
