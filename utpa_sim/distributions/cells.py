"""The telescoping torques representation (TTR): split a law at its mean, then each part at its own mean.

The engine sees a source as such atoms, each with the variance of its cell.
"""

from typing import Any, NamedTuple

import numpy as np

from utpa_sim.compiling import accelerated, sum_in_order
from utpa_sim.distributions import loops
from utpa_sim.distributions.piecewise import Law
from utpa_sim.support import Floats

# (heaviest, ratio, lightest): past the regular levels, a cell is split further while it is heavier than
# `heaviest`, or heavier than both `lightest` and `ratio` times the mass of the tail beyond it.
Refinement = tuple[float, float, float]
_NO_FINER = (2.0, 1.0, 2.0)


class _Level(NamedTuple):
    """The cells at one depth. Each runs from `low` in segment `first` to `high` in segment `last`."""

    first: Any
    last: Any
    low: Floats
    high: Floats


def atoms(law: Law, r: int, by_median: bool = False) -> Floats:
    """Rows of at most r positions and masses. A discrete law that fits is kept as it is."""
    if law.is_discrete and law.is_point.sum() <= r:
        return np.array(law.points())
    if by_median:
        return _split(law.knots, law.masses, r.bit_length() - 1, _NO_FINER, by_median=True)
    return split_at_means(law.knots, law.masses, r.bit_length() - 1, _NO_FINER)


@accelerated(loops.split_at_means)
def split_at_means(knots: Floats, masses: Floats, levels: int, finer: Refinement) -> Floats:
    """Rows of mean, mass, variance, lower edge and upper edge, for the cells after `levels` splits."""
    return _split(knots, masses, levels, finer, by_median=False)


@np.errstate(all="ignore")
def _split(knots: Floats, masses: Floats, levels: int, finer: Refinement, by_median: bool) -> Floats:
    heaviest, ratio, lightest = finer
    held = np.flatnonzero(masses)
    cells = _Level(np.array([0]), np.array([len(masses) - 1]), knots[:1], knots[-1:])
    before, finished = np.zeros(1), []  # the mass before each cell
    for depth in range(loops.DEEPEST + 1):
        if len(held) < len(masses):
            cells = _trimmed(cells, knots, held)
        parts = _Parts(cells, knots, masses)
        mass, mean = parts.mass_and_mean()
        if depth == 0:
            total = mass[0]
        else:
            before[1::2] += mass[::2]
        tail = np.minimum(before, total - before - mass)
        wanted = (depth < levels) | (mass > heaviest) | ((mass > lightest) & (mass > ratio * tail))
        cut = parts.median(mass, mean) if by_median else mean
        splits = wanted & (cells.low < cut) & (cut < cells.high) & (depth < loops.DEEPEST)
        stays = ~splits & (mass > 0)
        if stays.any():
            rows = [mean, mass, parts.second_moment(mean) / mass, cells.low, cells.high, cells.first]
            finished.append(np.array(rows)[:, stays])
        if not splits.any():
            break
        cells = _halves(_Level(*(field[splits] for field in cells)), cut[splits], knots)
        before = before[splits].repeat(2)
    found = np.hstack(finished)
    return np.ascontiguousarray(found[:5, np.lexsort((found[3], found[5]))])


def _clip(values: Any, low: Any, high: Any) -> Any:
    """Several times quicker than `np.clip` on short arrays."""
    return np.minimum(np.maximum(values, low), high)


def _trimmed(cells: _Level, knots: Floats, held: Any) -> _Level:
    """The cells without the massless segments at their ends. `held` lists the segments with mass."""
    first = np.minimum(np.append(held, len(knots))[np.searchsorted(held, cells.first)], cells.last)
    last = np.maximum(np.append(0, held)[np.searchsorted(held, cells.last, "right")], first)
    return _Level(first, last, np.maximum(cells.low, knots[first]), np.minimum(cells.high, knots[last + 1]))


def _halves(cells: _Level, cut: Floats, knots: Floats) -> _Level:
    """Each cell's lower and upper half, side by side. A point mass at the cut goes to the upper."""
    segment = _clip(knots.searchsorted(cut) - 1, cells.first, cells.last)
    lower = (cells.first, segment, cells.low, cut)
    upper = (segment + (knots[segment + 1] <= cut), cells.last, cut, cells.high)
    return _Level(*(np.array(pair).ravel("F") for pair in zip(lower, upper, strict=True)))


class _Parts:
    """The law's segments, clipped to the cells that they lie in."""

    def __init__(self, cells: _Level, knots: Floats, masses: Floats) -> None:
        counts = cells.last - cells.first + 1
        self.cells = cells
        self.origin = _clip(knots[(cells.first + cells.last + 1) // 2], cells.low, cells.high)
        self.cell = np.arange(len(counts)).repeat(counts)
        self.first_part = counts.cumsum() - counts
        segment = np.arange(len(self.cell)) + (cells.first - self.first_part)[self.cell]
        start, stop = knots[segment], knots[segment + 1]
        left, right = np.maximum(start, cells.low[self.cell]), np.minimum(stop, cells.high[self.cell])
        self.centre, self.width = 0.5 * (left + right), right - left
        self.mass = masses[segment] * np.where(start == stop, 1.0, self.width / (stop - start))

    def mass_and_mean(self) -> tuple[Floats, Floats]:
        # Measured from a knot inside the cell, so that a large offset costs no digits.
        mass, torque = self._sum(self.mass), self._sum(self.mass * (self.centre - self.origin[self.cell]))
        mean = _clip(self.origin + torque / mass, self.cells.low, self.cells.high)
        return mass, np.where(mass > 0, mean, self.cells.low)

    def second_moment(self, mean: Floats) -> Floats:
        return self._sum(self.mass * ((self.centre - mean[self.cell]) ** 2 + self.width**2 * (1 / 12)))

    def median(self, mass: Floats, otherwise: Floats) -> Floats:
        """Each cell's median, unless that is at its edge."""
        passed = np.cumsum(self.mass)
        halfway = (passed - self.mass)[self.first_part] + mass / 2
        k = np.minimum(np.searchsorted(passed, halfway), len(passed) - 1)
        median = self.centre[k] + self.width[k] * (0.5 - (passed[k] - halfway) / self.mass[k])
        return np.where((self.cells.low < median) & (median < self.cells.high), median, otherwise)

    def _sum(self, terms: Floats) -> Any:
        return np.bincount(self.cell, terms)


class Cells(NamedTuple):
    """One axis of a product grid.

    Unless it is discrete, it has a massless point at each end, so that every atom has two neighbours.
    An undefined share is an atom at NaN.
    """

    positions: Floats
    masses: Floats
    variances: Floats
    # Three rows of finite-difference weights that turn a function's values at an atom's neighbours into
    # its half-width over the cell (row 0) and the shift of its mean that curvature causes (rows 1, 2).
    stencil: Floats
    is_discrete: bool


SINGLE_CELL = Cells(np.zeros(1), np.ones(1), np.zeros(1), np.zeros((3, 1)), True)  # stands for no axis


def quantise(law: Law, size: int, lightest: float | None = None) -> Cells:
    """About `size` cells: those of the TTR, with the outermost split further so that the tails survive.

    They are followed down to a mass of `lightest`, which by default falls with the size.
    """
    cells = law.cache.get((size, lightest))
    if cells is None:
        cells = law.cache[size, lightest] = _quantise(law, size, lightest)
        cells.positions.setflags(write=False)  # users' functions see them
    return cells


def exact_cells(law: Law) -> Cells:
    """The point masses of a discrete law, all of them."""
    positions, masses = law.points()
    if law.undefined:
        positions = np.append(positions, np.nan)
        masses = np.append(masses * (1 - law.undefined), law.undefined)
    return Cells(positions, masses, np.zeros(len(masses)), np.zeros((3, len(masses))), True)


def _quantise(law: Law, size: int, lightest: float | None) -> Cells:
    apart = law.is_point  # the point masses that get a cell of their own
    point_count = np.count_nonzero(apart)
    if point_count > size:
        apart = apart & (law.masses > 1 / size)
    elif law.is_discrete:
        return exact_cells(law)
    rest = np.where(apart, 0.0, law.masses) if point_count else law.masses
    finer, variance = _refinement(size, lightest), float(law.variance)
    if size >= 256 and lightest is None and law.is_long_tailed:
        # Its variance lies so far out that restoring it would only blur the bulk.
        low, median = law.ppf(np.array([0.01, 0.5]))
        fineness = 4 if 0 < 1e5 * low < median else 1  # or one cell would span a decade
        finer, variance = (finer[0] / fineness, min(finer[1], 0.5 / fineness), 1e-15), np.nan
    rows = split_at_means(law.knots, rest, size.bit_length() - 1, finer)
    if point_count:
        points = law.knots[:-1][apart]
        rows = np.hstack([rows, [points, law.masses[apart], np.zeros(len(points)), points, points]])
        rows = rows[:, np.argsort(rows[0], kind="stable")]
    axis = _lay_out(np.ascontiguousarray(rows), float(law.mean), variance, float(law.undefined))
    return Cells(axis[0], axis[1], axis[2], axis[3:], False)


def _refinement(size: int, lightest: float | None) -> Refinement:
    if lightest is not None:
        return 4 / size, min(max(64 / size, 0.25), 2.0), lightest
    lightest = max(size**-3.0, 1e-14)
    if size < 64:  # a sketch has no use for the far tails
        return 4 / size, 2.0, min(8 * lightest, 0.02)
    return 4 / size, min(1.0, 256 / size), lightest


@accelerated(loops.lay_out)
@np.errstate(all="ignore")
def _lay_out(rows: Floats, mean: float, variance: float, undefined: float) -> Floats:
    """The TTR's rows as an axis: rows of position, mass, variance and stencil."""
    positions, spreads = _restore_moments(rows, mean, variance)
    _, masses, variances, lows, highs = rows
    n = len(masses)
    axis = np.zeros((6, n + (4 if undefined > 0 else 2)))
    axis[0, 0] = max(lows[0], positions[0] - 3 * np.sqrt(variances[0]))
    axis[0, n + 1] = min(highs[-1], positions[-1] + 3 * np.sqrt(variances[-1]))
    axis[:3, 1 : n + 1] = positions, masses * (1 - undefined), spreads
    left, right = positions - axis[0, :n], axis[0, 2 : n + 2] - positions
    span = left + right
    stencil = np.sqrt(3 * spreads) / span, spreads / span / left, spreads / span / right
    axis[3:, 1 : n + 1] = np.where((spreads > 0) & (left > 0) & (right > 0), stencil, 0.0)
    if undefined > 0:
        axis[0, n + 2 :], axis[1, n + 2] = np.nan, undefined
    return axis


def _restore_moments(rows: Floats, mean: float, variance: float) -> tuple[Floats, Floats]:
    """The cells' positions and variances, nudged to the moments that the law had before it was binned."""
    positions, masses, variances, lows, highs = rows
    within = sum_in_order(masses * variances)
    nudge = sum_in_order(masses * (mean - positions)) * (variances / within)
    limit = 0.25 * np.minimum(positions - lows, highs - positions)
    positions = np.where(np.isfinite(nudge), positions + np.clip(nudge, -limit, limit), positions)
    factor = (variance - sum_in_order(masses * (positions - mean) ** 2)) / within
    # Very fine cells hold too little variance to correct anything with, and must go on tiling the line.
    factor = min(max(factor, 0.5), 1.5) if np.isfinite(factor) and len(masses) < 4096 else 1.0
    return positions, factor * variances
