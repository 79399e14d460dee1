"""Numba's forms of the steps in `compression`. Each gives the same bits as its NumPy definition."""

from typing import Any

import numpy as np

from utpa_sim.compiling import compiled, helper
from utpa_sim.support import Floats

_NO_POINTS = np.empty((2, 0))


def cover(
    values: Floats, pages: Floats, rows: Floats, columns: Floats, down: Floats, across: Floats
) -> tuple[tuple[Floats, Floats, Floats], tuple[float, ...], Floats, float]:
    pieces = np.empty((3, values.size))
    count, first_point, lost, summary = _fill_intervals(values, pages, rows, columns, down, across, pieces)
    points = pieces[1:, : first_point - 1 : -1] if first_point < values.size else _NO_POINTS
    return (pieces[0, :count], pieces[1, :count], pieces[2, :count]), summary, points, lost


@helper
def _extent(
    before: float, value: float, after: float, slope: float, left: float, right: float
) -> tuple[float, float]:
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


@helper
def _is_flat(line: Floats, i: int) -> bool:
    first = last = i
    while first > 0 and i - first < 2 and line[first - 1] == line[i]:
        first -= 1
    while last + 1 < len(line) and last - i < 2 and line[last + 1] == line[i]:
        last += 1
    return last - first >= 2


@helper
def _finite_range(values: Floats, lows: Floats, highs: Floats) -> tuple[float, float]:
    """Column by column, which the processor can do several at a time. `lows` and `highs` are scratch."""
    width = values.shape[2]
    lows[:], highs[:] = np.inf, -np.inf
    for page in range(values.shape[0]):
        for i in range(values.shape[1]):
            for j in range(width):
                value = values[page, i, j]
                lows[j] = value if (value < lows[j]) & (value > -np.inf) else lows[j]
                highs[j] = value if (value > highs[j]) & (value < np.inf) else highs[j]
    floor, ceiling = np.inf, -np.inf
    for j in range(width):
        floor, ceiling = min(floor, lows[j]), max(ceiling, highs[j])
    return floor, ceiling


@compiled
def _fill_intervals(
    values: Floats, pages: Floats, rows: Floats, columns: Floats, down: Floats, across: Floats, pieces: Floats
) -> tuple[int, int, float, tuple[float, ...]]:
    """Fill `pieces` with intervals from the front and point masses from the back.

    Returns the number of intervals, the place of the latest point mass, the undefined mass and a summary.
    """
    height, width = values.shape[1], values.shape[2] - 2
    halves, centres = np.empty(width + 2), np.empty(width + 2)
    slopes, lefts, rights, shares = across[0, 1:], across[1, 1:], across[2, 1:], columns[1:]
    count, first_point, lost = 0, values.size, 0.0
    floor, ceiling = _finite_range(values, halves, centres)
    for page in range(len(pages)):
        for i in range(height):
            weight = pages[page] * rows[i]
            if weight == 0:
                continue
            line = values[page, i]
            above, below = values[page, max(i - 1, 0)], values[page, min(i + 1, height - 1)]
            slope, left, right = down[0, i], down[1, i], down[2, i]
            odd = 0
            for j in range(width):
                value = line[j + 1]
                half, shift = _extent(line[j], value, line[j + 2], slopes[j], lefts[j], rights[j])
                other_half, other_shift = _extent(above[j + 1], value, below[j + 1], slope, left, right)
                half, centre = np.sqrt(half * half + other_half * other_half), value + (shift + other_shift)
                halves[j], centres[j] = half, centre
                odd += not ((half > 0) & (abs(centre) < np.inf) & (weight * shares[j] > 0))
            lows, highs, masses = pieces[0, count:], pieces[1, count:], pieces[2, count:]
            for j in range(width):
                low, high = centres[j] - halves[j], centres[j] + halves[j]
                low, high = (low if low > floor else floor), (high if high < ceiling else ceiling)
                lows[j], highs[j] = (low if low < ceiling else ceiling), (high if high > floor else floor)
                masses[j] = weight * shares[j]
            if not odd:
                count += width
                continue
            # The rare row with undefined values or point masses is sorted out one cell at a time.
            spread, points = 0, 0
            for j in range(width):
                mass, centre = masses[j], centres[j]
                if mass == 0:
                    continue
                if not abs(centre) < np.inf:
                    lost += mass
                elif (
                    halves[j] > 0
                    or (slopes[j] > 0 and not _is_flat(line, j + 1))
                    or (slope > 0 and not _is_flat(values[page, :, j + 1], i))
                ):
                    lows[spread], highs[spread], masses[spread] = lows[j], highs[j], mass
                    spread += 1
                else:
                    centres[points], halves[points] = centre, mass
                    points += 1
            count += spread
            for j in range(points):
                first_point -= 1
                pieces[1, first_point], pieces[2, first_point] = centres[j], halves[j]
    return count, first_point, lost, _summarise(pieces[0, :count], pieces[1, :count], pieces[2, :count])


@helper
def _summarise(lows: Floats, highs: Floats, masses: Floats) -> tuple[float, float, float, float, float]:
    if not len(lows):
        return 0.0, 0.0, 0.0, 0.0, 0.0
    total, first_moment = 0.0, 0.0
    for k in range(0, len(lows), 7 if len(lows) > 1024 else 1):
        total += masses[k]
        first_moment += masses[k] * (lows[k] + highs[k])
    origin, least, greatest = first_moment / total, lows[0], highs[0]
    total, first_moment, second_moment = 0.0, 0.0, 0.0
    for k in range(len(lows)):
        total += masses[k]
        least = lows[k] if lows[k] < least else least
        greatest = highs[k] if highs[k] > greatest else greatest
        offset, length = (lows[k] + highs[k]) - origin, highs[k] - lows[k]
        first_moment += masses[k] * offset
        second_moment += masses[k] * (offset * offset + length * length * (1 / 3))
    offset = first_moment / total
    return total, (origin + offset) / 2, (second_moment / total - offset * offset) / 4, least, greatest


def bin_evenly(
    lows: Floats, highs: Floats, masses: Floats, total: float, least: float, greatest: float, bins: int
) -> tuple[Floats, Floats, float]:
    knots, binned = np.empty(bins + 1), np.empty(bins)
    return knots, binned, _fill_evenly(lows, highs, masses, total, least, greatest, knots, binned)


@compiled
def _fill_evenly(
    lows: Floats,
    highs: Floats,
    masses: Floats,
    total: float,
    least: float,
    greatest: float,
    knots: Floats,
    binned: Floats,
) -> float:
    bins, one = len(binned), np.uint64(1)  # unsigned indices spare a test for negative ones
    changes = knots  # until the knots are written over them, one by one
    changes[:], binned[:] = 0.0, 0.0
    scale = bins / (greatest - least) * (1 - 1e-12)
    for k in range(len(lows)):
        start, stop, mass = (lows[k] - least) * scale, (highs[k] - least) * scale, masses[k]
        first, last = np.uint32(start), np.uint32(stop)
        if first == last:
            binned[first] += mass
        else:
            density = mass / (stop - start)
            binned[first] += density * (np.float64(first) + 1 - start)
            binned[last] += density * (stop - np.float64(last))
            if last - first > one:
                changes[first + one] += density
                changes[last] -= density
    density, peak, heaviest, step, unit = 0.0, 0.0, 0.0, (greatest - least) / bins, 1 / total
    for k in range(bins):
        density += changes[k]
        peak = max(peak, density)
        binned[k] = (binned[k] + (density if density > 1e-14 * peak else 0.0)) * unit
        heaviest = max(heaviest, binned[k])
        knots[k] = least + k * step
    knots[bins] = greatest
    return heaviest


@compiled
def sharpen(masses: Floats) -> Floats:
    result = masses.copy()
    for k in range(1, len(masses) - 2):
        rise = masses[k + 1] - masses[k]
        sign = 1.0 if rise > 0 else -1.0
        room = min(sign * (masses[k] - masses[k - 1]), sign * (masses[k + 2] - masses[k + 1]))
        flow = sign * max(0.0, min(abs(rise) / 12, room / 2))
        result[k] -= flow
        result[k + 1] += flow
    return result


@helper
def _bin_of(value: float, knots: Floats, guide: Any, start: float, scale: float) -> int:
    """The last bin that starts at or below the value."""
    step = int(min(max((value - start) * scale, 0.0), len(knots) - 1))
    k, candidates = guide[step], guide[step + 1] - guide[step] + 1
    while candidates > 1:
        half = candidates >> 1
        k += half * (knots[k + half] <= value)
        candidates -= half
    return k


@compiled
def bin_between(lows: Floats, highs: Floats, masses: Floats, knots: Floats) -> Floats:
    bins, leaves = len(knots) - 1, 1
    while leaves <= bins:
        leaves *= 2
    binned, tree = np.zeros(bins), np.zeros(2 * leaves)
    # Equal steps over the bulk of the knots narrow each search down to a few bins.
    start, scale = knots[bins // 16], min(bins / (knots[bins - bins // 16] - knots[bins // 16]), 1e300)
    guide = np.zeros(bins + 2, np.int64)
    for k in range(1, bins):
        guide[int(min(max((knots[k] - start) * scale, 0.0), bins)) + 1] += 1
    for k in range(1, bins + 2):
        guide[k] += guide[k - 1]
    for k in range(len(lows)):
        low, high, mass = lows[k], highs[k], masses[k]
        first = _bin_of(low, knots, guide, start, scale)
        if high <= knots[first + 1]:
            binned[first] += mass
            continue
        last, density = _bin_of(high, knots, guide, start, scale), mass / (high - low)
        binned[first] += density * (knots[first + 1] - low)
        binned[last] += density * (high - knots[last])
        left, right = leaves + first + 1, leaves + last
        while left < right:
            tree[left] += density if left & 1 else 0.0
            tree[right - 1] += density if right & 1 else 0.0
            left, right = (left + 1) >> 1, right >> 1
    for k in range(2, 2 * leaves):
        tree[k] += tree[k >> 1]
    for k in range(bins):
        binned[k] += tree[leaves + k] * (knots[k + 1] - knots[k])
    return binned
