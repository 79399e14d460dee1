"""Evaluates a stage on the product grid of its sources' atoms."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.piecewise import Law, blend
from utpa_sim.engine import intervals
from utpa_sim.engine.binning import bin_intervals
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import Stage
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, takes_steps, undefined_share
from utpa_sim.support import Floats

Axis = tuple[Node, Source, Cells]

_ONE = np.ones(1)
_NO_STENCIL = np.zeros((3, 1))
NOWHERE = Law(np.zeros(2), _ONE, (0.0, 0.0), undefined=1.0)


def on_grid(stage: Stage, axes: list[Axis], bins: int, binning: int, refuse_rough: bool) -> Law | None:
    """The discrete axes come first, then at most two others. None if the function outruns the atoms."""
    values, kept = _values(stage, axes)
    if refuse_rough and stage.curved and _is_rough(values):
        return None
    columns = axes[-1][2]
    stepped = columns.is_discrete or (
        stage.jumps and takes_steps(stage.operations, [a[0] for a in axes if a[2].is_discrete], stage.root)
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
            return Law.of_points(values[defined], weights[defined], undefined)
    if len(axes) > 1:
        outer = _joint_masses(axes[:-2]) if len(axes) > 2 else _ONE
        rows, down = axes[-2][2].masses, axes[-2][2].stencil
    else:
        outer, rows, down = _ONE, _ONE, _NO_STENCIL
    pieces = np.empty((3, values.size))
    count, points, total, mean, variance, least, greatest, lost = intervals.spread(
        values.reshape(len(outer), len(rows), -1), outer, rows, columns.masses, down, columns.stencil, pieces
    )
    if not count and not points:
        return NOWHERE
    point_mass = float(pieces[2, -points:].sum()) if points else 0.0
    if kept is None:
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


def _is_rough(values: Floats) -> bool:
    """Whether the function turns round every few atoms, along a few lines of either axis."""
    plane = values.reshape(-1, *values.shape[-2:])[0]
    for lines in (plane, plane.T):
        lines = lines[len(lines) // 10 :: len(lines) // 5 + 1]
        with np.errstate(all="ignore"):
            rises = np.diff(lines)
            signs = np.sign(rises) * (np.abs(rises) > 1e-12 * np.abs(lines[:, 1:]))
        if np.count_nonzero(signs[:, 1:] * signs[:, :-1] < 0) > 0.1 * signs.size:
            return True
    return False


def _joint_masses(axes: list[Axis]) -> Floats:
    masses = _ONE
    for _, _, cells in axes:
        masses = np.multiply.outer(masses, cells.masses).ravel()
    return masses


@lru_cache(maxsize=256)
def _along(place: int, dimensions: int) -> tuple[Any, ...]:
    """The index that lays a vector along one axis."""
    return tuple(slice(None) if k == min(place, dimensions - 1) else None for k in range(dimensions))


def _values(stage: Stage, axes: list[Axis]) -> tuple[Floats, Any]:
    """The root over the whole grid, and where the conditions hold."""
    inputs: dict[Node, Any] = {}
    shape = []
    for axis in axes:
        if len(axis[2].masses) > 1:  # constants take no axis, since an array can have only so many
            shape.append(len(axis[2].masses))
    shape = shape or [1]
    dimensions, place = len(shape), 0
    for leaf, source, cells in axes:
        positions = cells.positions
        if source.scale != 1:
            positions = source.scale * positions
        if source.loc:
            positions = source.loc + positions
        inputs[leaf] = positions[_along(place, dimensions)]
        place += len(positions) > 1
    if not stage.jumps and math.prod(shape) * stage.width * len(stage.operations) < WORKING_FLOATS // 4:
        run(stage.operations, inputs, dimensions)
        return np.ascontiguousarray(inputs[stage.root]), None
    return _values_in_blocks(stage, inputs, shape)


def _values_in_blocks(stage: Stage, inputs: dict[Node, Any], shape: list[int]) -> tuple[Floats, Any]:
    expiry, held = lifetimes(stage.operations, [stage.root])
    steps = shape.copy()
    while held * math.prod(steps) > WORKING_FLOATS and max(steps) > 1:
        longest = steps.index(max(steps))
        steps[longest] = (steps[longest] + 1) // 2
    values, all_kept = np.empty(shape), None
    cuts = [[slice(k, k + step) for k in range(0, n, step)] for n, step in zip(shape, steps, strict=True)]
    for block in product(*cuts):
        part = {
            leaf: x[tuple(cut if n > 1 else slice(None) for cut, n in zip(block, x.shape, strict=True))]
            for leaf, x in inputs.items()
        }
        kept = run(stage.operations, part, len(shape), expiry)
        values[block] = part[stage.root]
        if kept is not None:
            all_kept = np.empty(shape, bool) if all_kept is None else all_kept
            all_kept[block] = kept
    return values, all_kept
