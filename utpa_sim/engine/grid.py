"""Evaluates a stage on the product grid of its sources' atoms."""

import math
from typing import Any

import numpy as np

from utpa_sim._support import Floats
from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.table import Table, blend
from utpa_sim.engine import smear
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import Stage
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, takes_steps, undefined_share

Axis = tuple[Node, Source, Cells]

_ONE = np.ones(1)
_NO_STENCIL = np.zeros((3, 1))
_GOLDEN = (math.sqrt(5) - 1) / 2
NOWHERE = Table(np.zeros(2), _ONE, (0.0, 0.0), undefined=1.0)


def on_grid(stage: Stage, axes: list[Axis], bins: int, adaptive: bool, small: bool) -> Table:
    """The discrete axes come first, then at most two continuous ones. `small` promises little memory."""
    values, kept = _values(stage, axes, small)
    smooth = [cells for _, _, cells in axes if not cells.is_discrete]
    stepped = not smooth or (
        not small and takes_steps(stage.operations, [a[0] for a in axes if a[2].is_discrete], stage.root)
    )
    if stepped or kept is not None:
        weights = _joint_masses(axes).reshape(values.shape)
        if kept is not None:
            weights = weights * kept
            values = np.where(kept, values, np.nan)
        defined = np.isfinite(values)
        undefined = undefined_share(float(weights[defined].sum()), float(weights.sum()))
        if undefined == 1:
            return NOWHERE
        if stepped:
            return Table.of_points(values[defined], weights[defined], undefined)
    outer = _joint_masses(axes[: -len(smooth)])
    rows, down = (smooth[0].masses, smooth[0].stencil) if len(smooth) == 2 else (_ONE, _NO_STENCIL)
    columns = smooth[-1]
    pieces, count, points, total, mean, variance, least, greatest, lost = smear.spread(
        values.reshape(len(outer), len(rows), -1), outer, rows, columns.masses, down, columns.stencil
    )
    if not count and not points:
        return NOWHERE
    point_mass = float(pieces[2, -points:].sum()) if points else 0.0
    if kept is None:
        undefined = min(lost / (lost + total + point_mass), 1 - 1e-16)
    if count:
        knots, masses = _bin(pieces, count, total, least, greatest, bins, adaptive)
        table = Table(knots, masses, (mean, variance), undefined)
        if not points:
            return table
    discrete = Table.of_points(pieces[0, -points:], pieces[2, -points:], undefined)
    return (
        blend([table, discrete], np.array([total, point_mass]) / (total + point_mass)) if count else discrete
    )


def _joint_masses(axes: list[Axis]) -> Floats:
    masses = _ONE
    for _, _, cells in axes:
        masses = np.multiply.outer(masses, cells.masses).ravel()
    return masses


def _values(stage: Stage, axes: list[Axis], small: bool) -> tuple[Floats, Any]:
    """The root over the whole grid, and where the conditions hold."""
    inputs: dict[Node, Any] = {}
    shape = tuple([len(cells.positions) for _, _, cells in axes])
    # Axes of one atom are left out of the arrays, whose number of dimensions is limited.
    dimensions = max(len(shape) - shape.count(1), 1)
    after = dimensions
    for leaf, source, cells in axes:
        positions = cells.positions
        if source.scale != 1:
            positions = source.scale * positions
        if source.loc:
            positions = source.loc + positions
        after -= len(positions) > 1
        before = dimensions - 1 - min(after, dimensions - 1)
        inputs[leaf] = positions.reshape((1,) * before + (-1,) + (1,) * (dimensions - 1 - before))
    if 1 in shape:
        shape = tuple(n for n in shape if n > 1) or (1,)
    if small:
        kept = run(stage.operations, inputs, dimensions)
        return inputs[stage.root], kept
    expiry, held = lifetimes(stage.operations, [stage.root])
    values, all_kept = np.empty(shape), None
    step = max(1, WORKING_FLOATS // (held * math.prod(shape[:-1])))
    for start in range(0, shape[-1], step):
        block = slice(start, start + step)
        part = {leaf: x[..., block] if x.shape[-1] > 1 else x for leaf, x in inputs.items()}
        kept = run(stage.operations, part, dimensions, expiry)
        values[..., block] = part[stage.root]
        if kept is not None:
            all_kept = np.empty(shape, bool) if all_kept is None else all_kept
            all_kept[..., block] = kept
    return values, all_kept


def _bin(
    pieces: Floats, count: int, total: float, least: float, greatest: float, bins: int, adaptive: bool
) -> tuple[Floats, Floats]:
    """Equal bins if they resolve the distribution, else bins that follow where the intervals lie."""
    if least == greatest:
        return np.array([least, greatest]), _ONE
    if not adaptive and 1e-9 * abs(least) + 1e-290 < greatest - least < math.inf:
        knots, masses, heaviest = smear.bin_evenly(pieces, count, total, least, greatest, bins)
        if heaviest * bins < 32:
            return knots, masses
    if count <= 4 * bins:
        ends = np.sort(pieces[:2, :count], axis=None)
    else:
        ends = np.sort(pieces[:2, (np.arange(4 * bins) * _GOLDEN % 1 * count).astype(np.intp)], axis=None)
    # The ends of a gap must be knots, or a bin would spread its mass across it.
    stride = max(1, len(ends) // bins)
    gaps = np.diff(ends)
    wide = np.flatnonzero(gaps[1:-1] > 8 * (gaps[:-2] + gaps[2:])) + 1
    chosen = (ends[::stride], ends[wide], ends[wide + 1], ends[:16], ends[-16:], [least, greatest])
    knots = np.unique(np.concatenate(chosen))
    return knots, smear.bin_between(pieces, count, knots) / total
