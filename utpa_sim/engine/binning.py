"""Collects intervals of mass into the bins of a law, without sorting them."""

import math
from collections.abc import Callable
from enum import Enum, auto
from functools import reduce
from typing import Any

import numpy as np

from utpa_sim.engine.threads import FEWEST_CELLS, in_order
from utpa_sim.loops import binning as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.support import Floats

Intervals = tuple[Floats, Floats, Floats]  # lower ends, upper ends and masses

_GOLDEN = (math.sqrt(5) - 1) / 2


class Binning(Enum):
    EVEN = auto()  # equal bins, if they resolve the distribution
    SHARPENED = auto()  # the same, less their blur, which would add up over a long chain of stages
    ADAPTIVE = auto()  # bins that follow where the intervals lie


def bin_intervals(
    blocks: list[Intervals], total: float, least: float, greatest: float, bins: int, binning: Binning
) -> tuple[Floats, Floats]:
    """The knots and masses of about `bins` bins, given the intervals' total mass and range."""
    if least == greatest:
        return np.array([least, greatest]), np.ones(1)
    if binning is not Binning.ADAPTIVE and 1e-9 * abs(least) + 1e-290 < greatest - least < math.inf:
        knots, masses, heaviest = _bin_evenly(*blocks[0], total, least, greatest, bins)
        if len(blocks) > 1:
            masses += _summed(lambda block: _bin_evenly(*block, total, least, greatest, bins)[1], blocks[1:])
            heaviest = masses.max()
        if heaviest * bins < 32:  # otherwise long tails have squeezed the bulk into a few bins
            return knots, _sharpen(masses) if binning is Binning.SHARPENED else masses
    knots = _adaptive_knots(blocks, least, greatest, bins)
    return knots, _summed(lambda block: _bin_between(*block, knots), blocks) / total


def _summed(bin_block: Callable[[Intervals], Floats], blocks: list[Intervals]) -> Floats:
    parallel = len(blocks) >= 4 and sum(len(lows) for lows, _, _ in blocks) >= FEWEST_CELLS
    return reduce(np.add, in_order(bin_block, blocks, parallel))


def _adaptive_knots(blocks: list[Intervals], least: float, greatest: float, bins: int) -> Floats:
    """Knots at even ranks among the ends of the intervals, or of an evenly spread sample of them."""
    sampled, wanted = [], max(4 * bins // len(blocks), 1)
    for lows, highs, _ in blocks:
        if len(lows) > wanted:
            spots = np.arange(wanted) * _GOLDEN
            chosen = ((spots - np.floor(spots)) * len(lows)).astype(np.intp)
            lows, highs = lows[chosen], highs[chosen]
        sampled += [lows, highs]
    ends = np.sort(np.concatenate(sampled))
    # The ends of a gap must be knots, or a bin would spread its mass across it.
    steps = np.diff(ends)
    gaps = np.flatnonzero(steps[1:-1] / 8 > steps[:-2] + steps[2:]) + 1
    regular = ends[:: max(1, len(ends) // bins)]
    outermost = (ends[:16], ends[-16:], [least, greatest])
    return np.unique(np.concatenate((regular, ends[gaps], ends[gaps + 1], *outermost)))


@accelerated(loops.bin_evenly)
@np.errstate(all="ignore")
def _bin_evenly(
    lows: Floats, highs: Floats, masses: Floats, total: float, least: float, greatest: float, bins: int
) -> tuple[Floats, Floats, float]:
    """The knots and masses of equal bins, and the largest mass."""
    scale = bins / (greatest - least) * (1 - 1e-12)
    start, stop = (lows - least) * scale, (highs - least) * scale  # in bins
    first, last = start.astype(np.intp), stop.astype(np.intp)
    density = np.where(first < last, masses / (stop - start), 0.0)
    in_first = np.where(first < last, density * (first + 1 - start), masses)
    binned = _add_pairs(first, in_first, last, density * (stop - last), bins)
    # The bins that an interval covers whole get their share from a running sum of changes in density.
    change = np.where(last - first > 1, density, 0.0)
    running = np.cumsum(_add_pairs(first + 1, change, last, -change, bins + 1)[:-1])
    running[running <= 1e-14 * np.maximum.accumulate(running)] = 0.0  # in a gap, rounding error is left
    binned = (binned + running) * (1 / total)
    knots = np.append(least + np.arange(bins) * ((greatest - least) / bins), greatest)
    return knots, binned, float(binned.max())


def _add_pairs(first: Any, to_first: Floats, last: Any, to_last: Floats, bins: int) -> Any:
    """The bins' totals, when each interval in turn adds to two of them."""
    places, amounts = np.column_stack((first, last)), np.column_stack((to_first, to_last))
    return np.bincount(places.ravel(), amounts.ravel(), bins)


@accelerated(loops.sharpen)
def _sharpen(masses: Floats) -> Floats:
    """Take back the variance that binning adds, a sixth of a bin squared, without making a new peak."""
    rises = np.diff(masses)
    sign = np.where(rises[1:-1] > 0, 1.0, -1.0)
    room = np.minimum(sign * rises[:-2], sign * rises[2:])
    flow = sign * np.maximum(0.0, np.minimum(np.abs(rises[1:-1]) / 12, room / 2))  # towards the heavier bin
    result = masses.copy()
    result[2:-1] += flow
    result[1:-2] -= flow
    return result


@accelerated(loops.bin_between)
@np.errstate(all="ignore")
def _bin_between(lows: Floats, highs: Floats, masses: Floats, knots: Floats) -> Floats:
    """The masses between increasing knots that span every interval."""
    bins = len(knots) - 1
    first, last = (np.searchsorted(knots[:-1], ends, "right") - 1 for ends in (lows, highs))
    crosses = highs > knots[first + 1]
    density = np.where(crosses, masses / (highs - lows), 0.0)
    in_first = np.where(crosses, density * (knots[first + 1] - lows), masses)
    binned = _add_pairs(first, in_first, last, density * (highs - knots[last]), bins)
    return binned + _add_over_ranges(first + 1, last, density, bins) * np.diff(knots)


def _add_over_ranges(starts: Any, stops: Any, amounts: Floats, bins: int) -> Floats:
    """The bins' totals, when each amount is added to a range of them.

    A running sum would leave the rounding error of a high peak in the far tails. A segment tree never
    subtracts: node k stands for the bins of nodes 2k and 2k + 1, and a range is a few nodes.
    """
    leaves = 1 << bins.bit_length()
    tree = np.zeros(2 * leaves)
    left, right = leaves + starts, leaves + stops
    while (is_open := left < right).any():
        left, right, amounts = left[is_open], right[is_open], amounts[is_open]
        to_left, to_right = np.where(left & 1, amounts, 0.0), np.where(right & 1, amounts, 0.0)
        tree += _add_pairs(left, to_left, right - 1, to_right, len(tree))
        left, right = (left + 1) >> 1, right >> 1
    for depth in range(bins.bit_length()):
        tree[2 << depth : 4 << depth] += np.repeat(tree[1 << depth : 2 << depth], 2)
    return tree[leaves : leaves + bins]
