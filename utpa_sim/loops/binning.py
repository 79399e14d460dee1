"""The loops of `engine.binning`."""

from typing import Any

import numpy as np

from utpa_sim.loops.compiling import compiled, helper
from utpa_sim.support import Floats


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
