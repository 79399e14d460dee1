"""Compresses a function's values on a product grid into bins.

Each point of the grid stands for a cell. The function's slope and curvature there, read from the
neighbouring points, give the interval that the cell's mass covers. This keeps the variance that bare
atoms lose, and tells a true point mass (the function is flat) from a chance tie.
"""

import numpy as np

from utpa_sim._support import Floats, compiled


@compiled
def _reach(
    before: float, value: float, after: float, slope: float, left: float, right: float
) -> tuple[float, float]:
    """The half-width and the shift along one axis, limited so that a jump or a peak causes no overshoot."""
    rise, next_rise = value - before, after - value
    monotone = ((rise > 0) & (next_rise > 0)) | ((rise < 0) & (next_rise < 0))
    limit = abs(rise) if abs(rise) < abs(next_rise) else abs(next_rise)
    half = slope * abs(after - before)
    half = half if half < limit else limit
    shift, most = right * next_rise - left * rise, 0.25 * limit
    shift = shift if shift < most else most
    shift = shift if shift > -most else -most
    usable = monotone & (slope > 0)
    return (half if usable else 0.0), (shift if usable else 0.0)


@compiled
def _is_flat(line: Floats, i: int) -> bool:
    """Three equal values in a row; two may be the two sides of a peak."""
    first = last = i
    while first > 0 and i - first < 2 and line[first - 1] == line[i]:
        first -= 1
    while last + 1 < len(line) and last - i < 2 and line[last + 1] == line[i]:
        last += 1
    return last - first >= 2


@compiled
def spread(
    values: Floats, outer: Floats, rows: Floats, columns: Floats, down: Floats, across: Floats
) -> tuple[Floats, int, int, float, float, float, float, float, float]:
    """Turn values of shape (outer, rows, columns), with those masses and two stencils, into intervals.

    Returns rows of lower end, upper end and mass, with the intervals first and the point masses last;
    the number of each; the intervals' mass, mean, variance and range; and the mass with no finite value.
    """
    height, width = values.shape[1:]
    pieces = np.empty((3, values.size))
    lows, highs, masses = pieces[0], pieces[1], pieces[2]
    halves, centres = np.empty(width), np.empty(width)
    count, first_point = 0, values.size
    floor, ceiling, lost = np.inf, -np.inf, 0.0
    total, torque, heaviest, origin = 0.0, 0.0, 0.0, 0.0
    slopes, lefts, rights = across[0], across[1], across[2]
    for value in values.ravel():
        if abs(value) < np.inf:
            floor = value if value < floor else floor
            ceiling = value if value > ceiling else ceiling
    for page in range(len(outer)):
        for i in range(height):
            weight = outer[page] * rows[i]
            if weight == 0:
                continue
            above, line, below = (
                values[page, max(i - 1, 0)],
                values[page, i],
                values[page, min(i + 1, height - 1)],
            )
            slope, left, right = down[0, i], down[1, i], down[2, i]
            for j in range(width - 2):
                value = line[j + 1]
                half, shift = _reach(line[j], value, line[j + 2], slopes[j + 1], lefts[j + 1], rights[j + 1])
                other_half, other_shift = _reach(above[j + 1], value, below[j + 1], slope, left, right)
                halves[j + 1] = np.sqrt(half * half + other_half * other_half)
                centres[j + 1] = value + (shift + other_shift)
            for j in range(1, width - 1):
                mass, centre, half = weight * columns[j], centres[j], halves[j]
                if mass == 0:
                    continue
                if not abs(centre) < np.inf:
                    lost += mass
                elif (
                    half == 0
                    and (slopes[j] == 0 or _is_flat(line, j))
                    and (slope == 0 or _is_flat(values[page, :, j], i))
                ):
                    if first_point < values.size and lows[first_point] == centre:
                        masses[first_point] += mass
                    else:
                        first_point -= 1
                        lows[first_point], masses[first_point] = centre, mass
                else:
                    # Never past a value that the function took: x·x must not go below zero.
                    lows[count] = min(max(centre - half, floor), ceiling)
                    highs[count] = max(min(centre + half, ceiling), floor)
                    masses[count] = mass
                    count += 1
                    if mass > heaviest:
                        heaviest, origin = mass, centre
    inertia, least, greatest = 0.0, np.inf, -np.inf
    for k in range(count):
        offset, length = 0.5 * (lows[k] + highs[k]) - origin, highs[k] - lows[k]
        total += masses[k]
        torque += masses[k] * offset
        inertia += masses[k] * (offset * offset + length * length * (1 / 12))
        least, greatest = min(least, lows[k]), max(greatest, highs[k])
    offset = torque / total
    variance = max(inertia / total - offset * offset, 0.0) if inertia < np.inf else np.inf
    return pieces, count, values.size - first_point, total, origin + offset, variance, least, greatest, lost


@compiled
def bin_evenly(
    pieces: Floats, count: int, total: float, least: float, greatest: float, bins: int
) -> tuple[Floats, Floats, float]:
    """Knots, masses and the largest mass of equal bins, at a constant cost for each interval."""
    masses, changes = np.zeros(bins + 1), np.zeros(bins + 2)
    scale = bins / (greatest - least) * (1 - 1e-12)
    for k in range(count):
        start, stop, mass = (pieces[0, k] - least) * scale, (pieces[1, k] - least) * scale, pieces[2, k]
        first, last = np.uint32(start), np.uint32(stop)
        if first == last:
            masses[first] += mass
        else:
            density = mass / (stop - start)
            masses[first] += density * (first + 1 - start)
            masses[last] += density * (stop - last)
            covering = density if last - first > 1 else 0.0
            changes[first + 1] += covering
            changes[last] -= covering
    knots = np.empty(bins + 1)
    density, peak, heaviest, step = 0.0, 0.0, 0.0, (greatest - least) / bins
    for k in range(bins):
        density += changes[k]
        peak = max(peak, density)
        # What is left of the running sum in a gap is rounding error.
        masses[k] = (masses[k] + (density if density > 1e-14 * peak else 0.0)) / total
        heaviest = max(heaviest, masses[k])
        knots[k] = least + k * step
    knots[bins] = greatest
    return knots, masses[:bins], heaviest


@compiled
def bin_between(pieces: Floats, count: int, knots: Floats) -> Floats:
    """The masses between increasing knots that span every interval."""
    bins = len(knots) - 1
    masses, densities = np.zeros(bins), np.zeros(bins)
    for k in range(count):
        low, high, mass = pieces[0, k], pieces[1, k], pieces[2, k]
        first, length = 0, bins
        while length > 1:
            half = length >> 1
            first += half * (knots[first + half] <= low)
            length -= half
        if high <= knots[first + 1]:
            masses[first] += mass
            continue
        density = mass / (high - low)
        masses[first] += density * (knots[first + 1] - low)
        last = first + 1
        while knots[last + 1] < high:
            densities[last] += density
            last += 1
        masses[last] += density * (high - knots[last])
    for k in range(bins):
        masses[k] += densities[k] * (knots[k + 1] - knots[k])
    return masses
