"""Collects intervals of mass into the bins of a law, without sorting them."""

import math
from enum import Enum, auto

import numpy as np

from utpa_sim.support import Floats, compiled


class Binning(Enum):
    EVEN = auto()  # equal bins, if they resolve the distribution
    SHARPENED = auto()  # the same, less their blur, which would add up over a long chain of stages
    ADAPTIVE = auto()  # bins that follow where the intervals lie


_GOLDEN = (math.sqrt(5) - 1) / 2


def bin_intervals(
    pieces: Floats, count: int, total: float, least: float, greatest: float, bins: int, binning: Binning
) -> tuple[Floats, Floats]:
    """Knots and masses, for the first `count` columns of lower end, upper end and mass."""
    if least == greatest:
        return np.array([least, greatest]), np.ones(1)
    if binning is not Binning.ADAPTIVE and 1e-9 * abs(least) + 1e-290 < greatest - least < math.inf:
        knots, masses = np.empty(bins + 1), np.zeros(bins)
        if _bin_evenly(pieces, count, total, least, greatest, knots, masses) * bins < 32:
            return knots, _sharpen(masses) if binning is Binning.SHARPENED else masses
    if count <= 4 * bins:
        ends = np.sort(pieces[:2, :count], axis=None)
    else:
        spots = np.arange(4 * bins) * _GOLDEN
        ends = np.sort(pieces[:2, ((spots - np.floor(spots)) * count).astype(np.intp)], axis=None)
    # The ends of a gap must be knots, or a bin would spread its mass across it.
    stride = max(1, len(ends) // bins)
    gaps = np.diff(ends)
    wide = np.flatnonzero(gaps[1:-1] / 8 > gaps[:-2] + gaps[2:]) + 1
    chosen = (ends[::stride], ends[wide], ends[wide + 1], ends[:16], ends[-16:], [least, greatest])
    knots = np.unique(np.concatenate(chosen))
    return knots, _bin_between(pieces, count, knots) / total


@compiled
def _sharpen(masses: Floats) -> Floats:
    """Take back the variance that binning adds, a sixth of a bin squared, without making a new peak."""
    result = masses.copy()
    for k in range(1, len(masses) - 2):
        rise = masses[k + 1] - masses[k]
        sign = 1.0 if rise > 0 else -1.0
        room = min(sign * (masses[k] - masses[k - 1]), sign * (masses[k + 2] - masses[k + 1]))
        flow = sign * max(0.0, min(abs(rise) / 12, room / 2))
        result[k] -= flow
        result[k + 1] += flow
    return result


@compiled
def _bin_evenly(
    pieces: Floats, count: int, total: float, least: float, greatest: float, knots: Floats, masses: Floats
) -> float:
    """Fill equal bins, at a constant cost for each interval, and return the largest mass."""
    bins = len(masses)
    changes = np.zeros(bins + 1)
    scale = bins / (greatest - least) * (1 - 1e-12)
    lows, highs, weights, one = pieces[0], pieces[1], pieces[2], np.uint64(1)
    for k in range(count):
        start, stop, mass = (lows[k] - least) * scale, (highs[k] - least) * scale, weights[k]
        first, last = np.uint32(start), np.uint32(stop)
        if first == last:
            masses[first] += mass
        else:
            density = mass / (stop - start)
            masses[first] += density * (np.float64(first) + 1 - start)
            masses[last] += density * (stop - np.float64(last))
            if last - first > one:
                changes[first + one] += density
                changes[last] -= density
    density, peak, heaviest, step, unit = 0.0, 0.0, 0.0, (greatest - least) / bins, 1 / total
    for k in range(bins):
        density += changes[k]
        peak = max(peak, density)
        # What is left of the running sum in a gap is rounding error.
        masses[k] = (masses[k] + (density if density > 1e-14 * peak else 0.0)) * unit
        heaviest = max(heaviest, masses[k])
        knots[k] = least + k * step
    knots[bins] = greatest
    return heaviest


@compiled
def _bin_between(pieces: Floats, count: int, knots: Floats) -> Floats:
    """The masses between increasing knots that span every interval."""
    bins = len(knots) - 1
    masses, densities = np.zeros(bins), np.zeros(bins)
    # Equal steps over the bulk of the knots narrow each search down to a few bins.
    start, scale = knots[bins // 16], bins / (knots[bins - bins // 16] - knots[bins // 16])
    scale = min(scale, 1e300)
    guide = np.zeros(bins + 2, np.int64)
    for k in range(1, bins):
        guide[int(min(max((knots[k] - start) * scale, 0.0), bins)) + 1] += 1
    for k in range(1, bins + 2):
        guide[k] += guide[k - 1]
    for k in range(count):
        low, high, mass = pieces[0, k], pieces[1, k], pieces[2, k]
        step = int(min(max((low - start) * scale, 0.0), bins))
        first, length = guide[step], guide[step + 1] - guide[step] + 1
        while length > 1:
            half = length >> 1
            first += half * (knots[first + half] <= low)
            length -= half
        if high <= knots[first + 1]:
            masses[first] += mass
            continue
        density = mass / (high - low)
        masses[first] += density * (knots[first + 1] - low)
        last = np.uint64(first + 1)
        while knots[last + np.uint64(1)] < high:
            densities[last] += density
            last += np.uint64(1)
        masses[last] += density * (high - knots[last])
    for k in range(bins):
        masses[k] += densities[k] * (knots[k + 1] - knots[k])
    return masses
