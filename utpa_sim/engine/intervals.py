"""Turns a function's values on a product grid into intervals of mass, and those into a law.

Each point of the grid stands for a cell. The function's slope and curvature there, read from the
neighbouring points, give the interval that the cell's mass covers. This keeps the variance that bare
atoms lose, and tells a true point mass (the function is flat) from a chance tie.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.piecewise import NOWHERE, Law, blend, moments_of
from utpa_sim.engine.binning import Binning, Intervals, bin_intervals
from utpa_sim.loops import intervals as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.loops.summing import sum_in_order
from utpa_sim.support import Floats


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
        return NOWHERE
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
    shares = masses / masses.sum()
    mean, between = moments_of(means, shares, 0.0)
    return replace(
        whole,
        mass=float(masses.sum()),
        mean=mean,
        variance=between + float(np.sum(shares * variances)),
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
