"""A source as the engine sees it: TTR atoms that remember the variance of their cells."""

from typing import NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.ttr import Refinement, split_at_means
from utpa_sim.loops import cells as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.loops.summing import sum_in_order
from utpa_sim.support import Floats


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
    cells = law.derived.get((size, lightest))
    if cells is None:
        cells = law.derived[size, lightest] = _quantise(law, size, _refinement(size, lightest))
        cells.positions.setflags(write=False)  # users' functions see them
    return cells


def exact_cells(law: Law) -> Cells:
    """The point masses of a discrete law, all of them."""
    positions, masses = law.points()
    if law.undefined:
        positions = np.append(positions, np.nan)
        masses = np.append(masses * (1 - law.undefined), law.undefined)
    return Cells(positions, masses, np.zeros(len(masses)), np.zeros((3, len(masses))), True)


def _quantise(law: Law, size: int, finer: Refinement) -> Cells:
    apart = law.is_point  # the point masses that get a cell of their own
    point_count = np.count_nonzero(apart)
    if point_count > size:
        apart = apart & (law.masses > 1 / size)
    elif law.is_discrete:
        return exact_cells(law)
    rest = np.where(apart, 0.0, law.masses) if point_count else law.masses
    rows = split_at_means(law.knots, rest, size.bit_length() - 1, finer)
    if point_count:
        points = law.knots[:-1][apart]
        rows = np.hstack([rows, [points, law.masses[apart], np.zeros(len(points)), points, points]])
        rows = rows[:, np.argsort(rows[0], kind="stable")]
    axis = _lay_out(np.ascontiguousarray(rows), float(law.mean), float(law.variance), float(law.undefined))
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
