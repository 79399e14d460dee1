"""Turns a function's values on a product grid into intervals of mass.

Each point of the grid stands for a cell. The function's slope and curvature there, read from the
neighbouring points, give the interval that the cell's mass covers. This keeps the variance that bare
atoms lose, and tells a true point mass (the function is flat) from a chance tie.
"""

import numpy as np

from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.piecewise import NOWHERE, Law, blend
from utpa_sim.engine.binning import Binning, bin_intervals
from utpa_sim.support import Floats, compiled


def law_of_cells(
    values: Floats,
    pages: Floats,
    rows: Cells,
    columns: Cells,
    bins: int,
    binning: Binning,
    undefined: float | None = None,
) -> Law:
    """The law of a function with these values over pages of rows and columns. `pages` holds their masses.

    Unless it is given, the undefined share is that of the values that are not finite.
    """
    values = values.reshape(len(pages), len(rows.masses), -1)
    pieces = np.empty((3, values.size))
    count, points, total, mean, variance, least, greatest, lost = _cover(
        values, pages, rows.masses, columns.masses, rows.stencil, columns.stencil, pieces
    )
    if not count and not points:
        return NOWHERE
    point_mass = float(pieces[2, -points:].sum()) if points else 0.0
    if undefined is None:
        undefined = lost and min(lost / (lost + total + point_mass), 1 - 1e-16)
    if count:
        knots, masses = bin_intervals(pieces, count, total, least, greatest, bins, binning)
        law = Law(knots, masses, (mean, variance), undefined, least == greatest)
        if not points:
            return law
    discrete = Law.of_points(pieces[0, -points:], pieces[2, -points:], undefined)
    if not count:
        return discrete
    return blend([law, discrete], np.array([total, point_mass]) / (total + point_mass))


@compiled
def _extent(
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
def _finite_range(values: Floats) -> tuple[float, float]:
    width = values.shape[2]
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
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
def _summarise(lows: Floats, highs: Floats, masses: Floats) -> tuple[float, float, float, float, float]:
    """The intervals' mass, mean, variance and range."""
    total, first_moment, second_moment, least, greatest = 0.0, 0.0, 0.0, lows[0], highs[0]
    for k in range(len(lows)):
        total += masses[k]
        first_moment += masses[k] * (lows[k] + highs[k])
        least = lows[k] if lows[k] < least else least
        greatest = highs[k] if highs[k] > greatest else greatest
    origin, first_moment = (
        first_moment / total,
        0.0,
    )  # twice the mean, up to rounding
    for k in range(len(lows)):
        offset, length = (lows[k] + highs[k]) - origin, highs[k] - lows[k]
        first_moment += masses[k] * offset
        second_moment += masses[k] * (offset * offset + length * length * (1 / 3))
    offset = first_moment / total
    return total, (origin + offset) / 2, (second_moment / total - offset * offset) / 4, least, greatest


@compiled
def _cover(
    values: Floats, outer: Floats, rows: Floats, columns: Floats, down: Floats, across: Floats, pieces: Floats
) -> tuple[int, int, float, float, float, float, float, float]:
    """Turn values of shape (outer, rows, columns), with those masses and two stencils, into intervals.

    Fills `pieces` with rows of lower end, upper end and mass: the intervals first, the point masses last.
    Returns the number of each; the intervals' mass, mean, variance and range; and the undefined mass.
    """
    height, width = values.shape[1], values.shape[2] - 2
    halves, centres = np.empty(width), np.empty(width)
    slopes, lefts, rights, shares = across[0, 1:], across[1, 1:], across[2, 1:], columns[1:]
    count, first_point, lost = 0, values.size, 0.0
    # No interval may pass a value that the function took: x·x must not go below zero.
    floor, ceiling = _finite_range(values)
    for page in range(len(outer)):
        for i in range(height):
            weight = outer[page] * rows[i]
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
                odd += not ((half > 0) & (abs(centre) < np.inf))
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
            kept, points = 0, 0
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
                    lows[kept], highs[kept], masses[kept] = lows[j], highs[j], mass
                    kept += 1
                elif points and centres[points - 1] == centre:
                    halves[points - 1] += mass
                else:
                    centres[points], halves[points] = centre, mass
                    points += 1
            count += kept
            for j in range(points):
                first_point -= 1
                pieces[0, first_point], pieces[2, first_point] = centres[j], halves[j]
    summary = (0.0, 0.0, 0.0, 0.0, 0.0)
    if count:
        summary = _summarise(pieces[0, :count], pieces[1, :count], pieces[2, :count])
    total, mean, variance, least, greatest = summary
    variance = max(variance, 0.0) if variance < np.inf else np.inf
    return count, values.size - first_point, total, mean, variance, least, greatest, lost
