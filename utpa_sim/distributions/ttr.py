"""The telescoping torques representation: split at the mean, then each part at its own mean."""

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.support import Floats, compiled

_DEEPEST = 120


@compiled
def _piece(knots: Floats, masses: Floats, k: int, low: float, high: float) -> tuple[float, float, float]:
    """The mass, centre and width of the part of segment k that lies from low to high."""
    start, stop = knots[k], knots[k + 1]
    if start >= low and stop <= high:
        return masses[k], start + 0.5 * (stop - start), stop - start
    left, right = max(start, low), min(stop, high)
    return masses[k] * ((right - left) / (stop - start)), left + 0.5 * (right - left), right - left


@compiled
def _split(
    knots: Floats,
    masses: Floats,
    levels: int,
    by_median: bool,
    finer: tuple[float, float, float],
    cells: Floats,
) -> int:
    """Fill `cells` from the left, depth first, and return how many there are."""
    heaviest, ratio, lightest = finer
    room = cells.shape[1]
    spans = np.empty((_DEEPEST + 2, 3), np.int64)
    edges = np.empty((_DEEPEST + 2, 2))
    first, last, depth = 0, len(masses) - 1, 0
    low, high = knots[0], knots[-1]
    count, waiting, before, total = 0, 0, 0.0, 0.0
    while True:
        while first < last and masses[first] == 0:
            first += 1
        while first < last and masses[last] == 0:
            last -= 1
        low, high = max(low, knots[first]), min(high, knots[last + 1])
        origin = min(max(knots[(first + last + 1) // 2], low), high)
        mass, centre, _ = _piece(knots, masses, first, low, high)
        torque = mass * (centre - origin)
        if last > first:
            part, centre, _ = _piece(knots, masses, last, low, high)
            mass += part
            torque += part * (centre - origin)
            inner, starts, stops = masses[first + 1 : last], knots[first + 1 :], knots[first + 2 :]
            for k in range(len(inner)):
                mass += inner[k]
                torque += inner[k] * (0.5 * (starts[k] + stops[k]) - origin)
        mean = min(max(origin + torque / mass, low), high) if mass > 0 else low
        if depth == 0:
            total = mass
        tail = min(before, total - before - mass)
        wanted = depth < levels or mass > heaviest or (mass > lightest and mass > ratio * tail)
        cut = mean
        if wanted and by_median:
            remaining = 0.5 * mass
            for k in range(first, last + 1):
                part, centre, width = _piece(knots, masses, k, low, high)
                if part >= remaining:
                    median = centre + width * (remaining / part - 0.5)
                    cut = median if low < median < high else mean
                    break
                remaining -= part
        if wanted and low < cut < high and depth < _DEEPEST and count + waiting + 2 <= room:
            k, beyond = first, last + 1
            while beyond - k > 1:
                middle = (k + beyond) >> 1
                k, beyond = (middle, beyond) if knots[middle] < cut else (k, middle)
            depth += 1
            spans[waiting, 0] = k if knots[k + 1] > cut else k + 1
            spans[waiting, 1], spans[waiting, 2] = last, depth
            edges[waiting, 0], edges[waiting, 1] = cut, high
            waiting += 1
            last, high = k, cut
            continue
        if mass > 0:
            second_moment = 0.0
            for k in range(first, last + 1):
                part, centre, width = _piece(knots, masses, k, low, high)
                second_moment += part * ((centre - mean) ** 2 + width * width * (1 / 12))
            cells[0, count], cells[1, count], cells[2, count] = mean, mass, second_moment / mass
            cells[3, count], cells[4, count] = low, high
            count += 1
            before += mass
        if waiting == 0:
            return count
        waiting -= 1
        first, last, depth = spans[waiting, 0], spans[waiting, 1], spans[waiting, 2]
        low, high = edges[waiting, 0], edges[waiting, 1]


def split(
    knots: Floats,
    masses: Floats,
    size: int,
    by_median: bool = False,
    finer: tuple[float, float, float] | None = None,
) -> Floats:
    """Rows of mean, mass, variance, lower edge and upper edge, for the `size` cells of the TTR.

    With `finer` = (heaviest, ratio, lightest), a cell is split further while it is heavier than
    `heaviest`, or heavier than both `lightest` and `ratio` times the mass of the tail beyond it.
    """
    cells = np.empty((5, 4 * size + 2048 if finer else size))
    # Numba is slow to hand back a new array, so its callers allocate.
    return cells[
        :, : _split(knots, masses, size.bit_length() - 1, by_median, finer or (2.0, 1.0, 2.0), cells)
    ]


def atoms(law: Law, r: int, by_median: bool = False) -> Floats:
    """Rows of at most r positions and masses. A discrete distribution that fits is kept as it is."""
    if law.is_discrete and law.is_point.sum() <= r:
        return np.array(law.points())
    return split(law.knots, law.masses, r, by_median)
