"""The loop of `distributions.ttr`."""

import numpy as np

from utpa_sim.loops.compiling import compiled, helper
from utpa_sim.support import Floats

DEEPEST = 120  # splits on the way to one cell


def split_at_means(knots: Floats, masses: Floats, levels: int, finer: tuple[float, float, float]) -> Floats:
    # Numba is slow to hand back a new array, so it is given one to fill.
    room = 2 * 2**levels + 128
    while True:
        cells = np.empty((5, room))
        count = _fill(knots, masses, levels, finer, cells)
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
def _fill(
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
