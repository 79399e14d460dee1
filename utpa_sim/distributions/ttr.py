"""The telescoping torques representation (TTR): split a law at its mean, then each part at its own mean."""

from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.loops import ttr as loops
from utpa_sim.loops.compiling import accelerated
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
        before = np.repeat(before[splits], 2)
    found = np.hstack(finished)
    return np.ascontiguousarray(found[:5, np.lexsort((found[3], found[5]))])


def _trimmed(cells: _Level, knots: Floats, held: Any) -> _Level:
    """The cells without the massless segments at their ends. `held` lists the segments with mass."""
    first = np.minimum(np.append(held, len(knots))[np.searchsorted(held, cells.first)], cells.last)
    last = np.maximum(np.append(0, held)[np.searchsorted(held, cells.last, "right")], first)
    return _Level(first, last, np.maximum(cells.low, knots[first]), np.minimum(cells.high, knots[last + 1]))


def _halves(cells: _Level, cut: Floats, knots: Floats) -> _Level:
    """Each cell's lower and upper half, side by side. A point mass at the cut goes to the upper."""
    segment = np.clip(np.searchsorted(knots, cut) - 1, cells.first, cells.last)
    lower = (cells.first, segment, cells.low, cut)
    upper = (segment + (knots[segment + 1] <= cut), cells.last, cut, cells.high)
    return _Level(*(np.column_stack(pair).ravel() for pair in zip(lower, upper, strict=True)))


class _Parts:
    """The law's segments, clipped to the cells that they lie in."""

    def __init__(self, cells: _Level, knots: Floats, masses: Floats) -> None:
        counts = cells.last - cells.first + 1
        self.cells = cells
        self.origin = np.clip(knots[(cells.first + cells.last + 1) // 2], cells.low, cells.high)
        self.cell = np.repeat(np.arange(len(counts)), counts)
        self.first_part = np.cumsum(counts) - counts
        segment = np.arange(len(self.cell)) + (cells.first - self.first_part)[self.cell]
        start, stop = knots[segment], knots[segment + 1]
        left, right = np.maximum(start, cells.low[self.cell]), np.minimum(stop, cells.high[self.cell])
        self.centre, self.width = 0.5 * (left + right), right - left
        self.mass = masses[segment] * np.where(start == stop, 1.0, self.width / (stop - start))

    def mass_and_mean(self) -> tuple[Floats, Floats]:
        # Measured from a knot inside the cell, so that a large offset costs no digits.
        mass, torque = self._sum(self.mass), self._sum(self.mass * (self.centre - self.origin[self.cell]))
        mean = np.clip(self.origin + torque / mass, self.cells.low, self.cells.high)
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
