"""A source as the engine sees it: TTR atoms that remember the variance of their cells."""

from typing import NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.ttr import split
from utpa_sim.support import Floats, compiled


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


def quantise(law: Law, size: int) -> Cells:
    """About `size` cells: those of the TTR, with the outermost split further so that the tails survive."""
    cells = law.quantised.get(size)
    if cells is None:
        cells = law.quantised[size] = _quantise(law, size)
        cells.positions.setflags(write=False)  # users' functions see them
    return cells


def exact_cells(law: Law) -> Cells:
    """The point masses of a discrete law, all of them."""
    positions, masses = law.points()
    if law.undefined:
        positions = np.append(positions, np.nan)
        masses = np.append(masses * (1 - law.undefined), law.undefined)
    return Cells(positions, masses, np.zeros(len(masses)), np.zeros((3, len(masses))), True)


def _quantise(law: Law, size: int) -> Cells:
    apart = law.is_point
    if np.count_nonzero(apart) > size:
        apart = apart & (law.masses > 1 / size)
    elif law.is_discrete:
        return exact_cells(law)
    rest = np.where(apart, 0.0, law.masses)
    ratio, lightest = min(1.0, 256 / size), max(size**-3.0, 1e-14)
    if size < 64:  # a sketch has no use for the far tails
        ratio, lightest = 2.0, min(8 * lightest, 0.02)
    rows = split(law.knots, rest, size, finer=(4 / size, ratio, lightest))
    if apart.any():
        points = law.knots[:-1][apart]
        rows = np.hstack([rows, [points, law.masses[apart], np.zeros(len(points)), points, points]])
        rows = rows[:, np.argsort(rows[0], kind="stable")]
    axis = _lay_out(np.ascontiguousarray(rows), law.mean, law.variance, law.undefined)
    return Cells(axis[0], axis[1], axis[2], axis[3:], False)


@compiled
def _lay_out(rows: Floats, mean: float, variance: float, undefined: float) -> Floats:
    """Rows of position, mass, variance and stencil, nudged to the mean and variance that were carried."""
    n = rows.shape[1]
    axis = np.zeros((6, n + (4 if undefined > 0 else 2)))
    offset, within = 0.0, 0.0
    for i in range(n):
        offset += rows[1, i] * (mean - rows[0, i])
        within += rows[1, i] * rows[2, i]
    between = 0.0
    for i in range(n):
        position, limit = rows[0, i], 0.25 * min(rows[0, i] - rows[3, i], rows[4, i] - rows[0, i])
        nudge = offset * (rows[2, i] / within)
        if np.isfinite(nudge):
            position += min(max(nudge, -limit), limit)
        axis[0, i + 1] = position
        between += rows[1, i] * (position - mean) ** 2
    factor = (variance - between) / within
    # Very fine cells hold too little variance to correct anything with, and must go on tiling the line.
    factor = min(max(factor, 0.5), 1.5) if np.isfinite(factor) and n < 4096 else 1.0
    axis[0, 0] = max(rows[3, 0], axis[0, 1] - 3 * np.sqrt(rows[2, 0]))
    axis[0, n + 1] = min(rows[4, n - 1], axis[0, n] + 3 * np.sqrt(rows[2, n - 1]))
    for i in range(1, n + 1):
        spread = factor * rows[2, i - 1]
        axis[1, i], axis[2, i] = rows[1, i - 1] * (1 - undefined), spread
        left, right = axis[0, i] - axis[0, i - 1], axis[0, i + 1] - axis[0, i]
        if spread > 0 and left > 0 and right > 0:
            axis[3, i] = np.sqrt(3 * spread) / (left + right)
            axis[4, i], axis[5, i] = spread / (left + right) / left, spread / (left + right) / right
    if undefined > 0:
        axis[0, n + 2], axis[0, n + 3], axis[1, n + 2] = np.nan, np.nan, undefined
    return axis
