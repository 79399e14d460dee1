"""Turns a function's values on a product grid into intervals of mass, and bins those into a law.

Each point of the grid stands for a cell. The function's slope and curvature there, read from the
neighbouring points, give the interval that the cell's mass covers. This keeps the variance that bare
atoms lose, and tells a true point mass (the function is flat) from a chance tie.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial, reduce
from typing import Any

import numpy as np

from utpa_sim.compiling import accelerated, sum_in_order
from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.piecewise import UNDEFINED, Law, blend, moments_of
from utpa_sim.engine import loops
from utpa_sim.engine.program import FEWEST_CELLS, in_order
from utpa_sim.support import Floats

Intervals = tuple[Floats, Floats, Floats]  # lower ends, upper ends and masses

_GOLDEN = (math.sqrt(5) - 1) / 2


class Binning(Enum):
    EVEN = auto()  # equal bins, if they resolve the distribution
    SHARPENED = auto()  # the same, less their blur, which would add up over a long chain of stages
    ADAPTIVE = auto()  # bins that follow where the intervals lie


@dataclass(slots=True)
class Cover:
    """The cells of a grid, or of a block of one. The moments and the range are those of the intervals."""

    intervals: Intervals
    mass: float
    mean: float
    variance: float
    least: float
    greatest: float
    points: Floats  # rows of position and mass, for the cells over which the function is flat
    point_mass: float
    undefined_mass: float


def cover(values: Floats, pages: Floats, rows: Cells, columns: Cells) -> Cover:
    """For a function with these values over pages of rows and columns. `pages` holds the pages' masses."""
    values = values.reshape(len(pages), len(rows.masses), -1)
    intervals, summary, points, lost = _cover(
        values, pages, rows.masses, columns.masses, rows.stencil, columns.stencil
    )
    mass, mean, variance, least, greatest = summary
    variance = max(variance, 0.0) if variance < math.inf else math.inf
    point_mass = float(points[1].sum()) if points.size else 0.0
    return Cover(intervals, mass, mean, variance, least, greatest, points, point_mass, lost)


def law_of_covers(covers: list[Cover], bins: int, binning: Binning, undefined: float | None = None) -> Law:
    """Unless it is given, the undefined share is that of the values that are not finite."""
    whole = pooled(covers)
    defined_mass = whole.mass + whole.point_mass
    if not defined_mass:
        return UNDEFINED
    if undefined is None:
        undefined = min(whole.undefined_mass / (whole.undefined_mass + defined_mass), 1 - 1e-16)
    if not whole.mass:
        return _point_masses(whole.points, undefined)
    blocks = [each.intervals for each in covers]
    knots, masses = bin_intervals(blocks, whole.mass, whole.least, whole.greatest, bins, binning)
    law = Law(knots, masses, (whole.mean, whole.variance), undefined, whole.least == whole.greatest)
    if not whole.point_mass:
        return law
    shares = np.array([whole.mass, whole.point_mass]) / defined_mass
    return blend([law, _point_masses(whole.points, undefined)], shares)


def pooled(covers: list[Cover]) -> Cover:
    """The totals over several blocks, whose intervals stay where they are."""
    if len(covers) == 1:
        return covers[0]
    whole = replace(
        covers[0],
        points=np.hstack([each.points for each in covers]),
        point_mass=sum(each.point_mass for each in covers),
        undefined_mass=sum(each.undefined_mass for each in covers),
    )
    spread = [each for each in covers if each.mass]
    if not spread:
        return whole
    masses, means, variances = np.array([(each.mass, each.mean, each.variance) for each in spread]).T
    mean, variance = moments_of(means, masses / masses.sum(), variances)
    return replace(
        whole,
        mass=float(masses.sum()),
        mean=mean,
        variance=variance,
        least=min(each.least for each in spread),
        greatest=max(each.greatest for each in spread),
    )


def _point_masses(points: Floats, undefined: float) -> Law:
    """Flat cells come in runs of one value. Merging those first leaves little to sort."""
    positions, masses = points
    runs = np.flatnonzero(np.append(True, positions[1:] != positions[:-1]))
    return Law.of_points(positions[runs], np.add.reduceat(np.ascontiguousarray(masses), runs), undefined)


@accelerated(loops.cover)
@np.errstate(all="ignore")
def _cover(
    values: Floats, pages: Floats, rows: Floats, columns: Floats, down: Floats, across: Floats
) -> tuple[Intervals, tuple[float, ...], Floats, float]:
    """The cells' intervals, their summary, the flat cells' positions and masses, and the undefined mass.

    `values` has shape (pages, rows, columns), and its first and last columns are massless. `down` and
    `across` are the stencils of the rows and of the columns.
    """
    inner = values[:, :, 1:-1]
    down, across = down[:, :, None], across[:, 1:-1]
    padded = np.concatenate((inner[:, :1], inner, inner[:, -1:]), axis=1)
    half_across, shift_across = _extent(values[:, :, :-2], inner, values[:, :, 2:], across)
    half_down, shift_down = _extent(padded[:, :-2], inner, padded[:, 2:], down)
    halves = np.sqrt(half_across**2 + half_down**2)  # the two axes' variances add
    centres = inner + (shift_across + shift_down)
    masses = np.multiply.outer(np.multiply.outer(pages, rows), columns[1:-1])

    is_spread = halves > 0
    is_spread |= (across[0] > 0) & ~_is_flat(values)[:, :, 1:-1]
    is_spread |= (down[0] > 0) & ~_is_flat(inner.swapaxes(1, 2)).swapaxes(1, 2)
    is_defined = np.isfinite(centres)
    spread, flat = (is_defined & (masses > 0) & kind for kind in (is_spread, ~is_spread))

    # No interval may pass a value that the function took: x·x must not go below zero.
    finite = values[np.isfinite(values)]
    floor, ceiling = finite.min(initial=np.inf), finite.max(initial=-np.inf)
    lows, highs = (np.clip(ends[spread], floor, ceiling) for ends in (centres - halves, centres + halves))
    lost = float(sum_in_order(masses[~is_defined]))
    intervals = lows, highs, masses[spread]
    return intervals, _summarise(*intervals), np.array([centres[flat], masses[flat]]), lost


def _extent(before: Floats, value: Floats, after: Floats, stencil: Floats) -> tuple[Floats, Floats]:
    """The half-width and the shift along one axis, limited so that a jump or a peak causes no overshoot."""
    slope_weight, left_weight, right_weight = stencil
    rise, next_rise = value - before, after - value
    limit = np.minimum(np.abs(rise), np.abs(next_rise))
    half = np.fmin(slope_weight * np.abs(after - before), limit)
    shift = np.fmax(np.fmin(right_weight * next_rise - left_weight * rise, 0.25 * limit), -0.25 * limit)
    usable = (((rise > 0) & (next_rise > 0)) | ((rise < 0) & (next_rise < 0))) & (slope_weight > 0)
    return np.where(usable, half, 0.0), np.where(usable, shift, 0.0)


def _is_flat(lines: Floats) -> Any:
    """Where a value is one of three equal ones along the last axis; two may be the sides of a peak."""
    starts_three = (lines[..., :-2] == lines[..., 1:-1]) & (lines[..., 1:-1] == lines[..., 2:])
    is_flat = np.zeros(lines.shape, bool)
    for offset in range(3):
        is_flat[..., offset : offset + starts_three.shape[-1]] |= starts_three
    return is_flat


def _summarise(lows: Floats, highs: Floats, masses: Floats) -> tuple[float, float, float, float, float]:
    """The intervals' mass, mean, variance and range."""
    if not len(lows):
        return 0.0, 0.0, 0.0, 0.0, 0.0
    total, doubled_centres = sum_in_order(masses), lows + highs
    # The moments are taken about a first estimate of the mean, so that a large offset costs no digits.
    some = slice(None, None, 7 if len(lows) > 1024 else 1)
    origin = sum_in_order(masses[some] * doubled_centres[some]) / sum_in_order(masses[some])
    offsets = doubled_centres - origin
    offset = sum_in_order(masses * offsets) / total
    second_moment = sum_in_order(masses * (offsets**2 + (highs - lows) ** 2 * (1 / 3))) / total
    mean, variance = (origin + offset) / 2, (second_moment - offset * offset) / 4
    return float(total), float(mean), float(variance), float(lows.min()), float(highs.max())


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
    if binning is Binning.SHARPENED:  # uneven bins cannot be sharpened, so they are made finer
        knots = _subdivided(knots, np.full(len(knots) - 1, 4))
    masses = _summed(partial(_bin_block, knots), blocks) / total
    if masses.max() > max(0.01, 32 / bins):  # as when most of the cells are those of rare outcomes
        knots = _subdivided(knots, 1 + (masses * bins).astype(np.intp))
        masses = _summed(partial(_bin_block, knots), blocks) / total
    return knots, masses


def _bin_block(knots: Floats, block: Intervals) -> Floats:
    return _bin_between(*block, knots)


def _subdivided(knots: Floats, parts: Any) -> Floats:
    """The knots, with each bin cut into so many equal parts."""
    places = np.append(0, np.cumsum(parts))
    return np.unique(np.interp(np.arange(places[-1] + 1), places, knots))


def _summed(bin_block: Callable[[Intervals], Floats], blocks: list[Intervals]) -> Floats:
    parallel = len(blocks) >= 4 and sum(len(lows) for lows, _, _ in blocks) >= FEWEST_CELLS
    return reduce(np.add, in_order(bin_block, blocks, parallel))


def _adaptive_knots(blocks: list[Intervals], least: float, greatest: float, bins: int) -> Floats:
    """Knots at even ranks among the ends of the intervals, or of an evenly spread sample of them."""
    sampled, wanted = [], max(4 * bins // len(blocks), 1)
    for lows, highs, _ in blocks:
        if len(lows) > wanted:
            # Jittered, since any regular step can fall in time with the grid's rows and miss whole columns.
            turns = np.arange(wanted)
            jitter = turns * turns * _GOLDEN
            chosen = ((turns + jitter - np.floor(jitter)) * (len(lows) / wanted)).astype(np.intp)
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
