"""Computes a stage on the product grid of its sources' cells."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import SINGLE_CELL
from utpa_sim.distributions.piecewise import NOWHERE, Law
from utpa_sim.distributions.tails import FARTHEST
from utpa_sim.engine.axes import Axis, lay_out
from utpa_sim.engine.binning import Binning
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.intervals import cover, law_of_covers
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, takes_steps, undefined_share
from utpa_sim.engine.stage import Outcome, Stage
from utpa_sim.support import Floats


def on_grid(stage: Stage, sources: list[Source], r: int, binning: Binning) -> Outcome | None:
    """None if no grid suits the stage, or its function turns out to oscillate faster than the cells."""
    layout = lay_out(stage, sources, r)
    if layout is None:
        return None
    values, holds = _evaluate(stage, layout.axes)
    if r >= 256 and layout.continuous == 2 and stage.is_curved and oscillates(values):
        return None
    if layout.axes[-1][2].is_discrete or (stage.has_jumps and _takes_steps(stage, layout.axes)):
        law = _point_masses(values, holds, layout.axes)
    else:
        is_last = binning is Binning.EVEN
        bins = max(4 * r, 128) if r < 256 and is_last else max(8 * r, 256)
        if r >= 256 and layout.continuous == 1 and is_last:
            binning = Binning.ADAPTIVE  # a fine line resolves more than equal bins would keep
        law = _continuous_law(values, holds, layout.axes, bins, binning)
    return Outcome(law, layout.method, layout.resolution, 0.0 if layout.method == "exact" else FARTHEST)


def oscillates(values: Floats) -> bool:
    """Whether the function turns round every few cells, along a few lines of either of the last two axes."""
    plane = values.reshape(-1, *values.shape[-2:])[0]
    for lines in (plane, plane.T):
        lines = lines[len(lines) // 10 :: len(lines) // 5 + 1]
        with np.errstate(all="ignore"):
            rises = np.diff(lines)
            signs = np.sign(rises) * (np.abs(rises) > 1e-12 * np.abs(lines[:, 1:]))
        if np.count_nonzero(signs[:, 1:] * signs[:, :-1] < 0) > 0.1 * signs.size:
            return True
    return False


def _takes_steps(stage: Stage, axes: list[Axis]) -> bool:
    return takes_steps(stage.operations, [leaf for leaf, _, cells in axes if cells.is_discrete], stage.root)


def _point_masses(values: Floats, holds: Any, axes: list[Axis]) -> Law:
    masses, defined, undefined = _weigh(values, holds, axes)
    return NOWHERE if undefined == 1 else Law.of_points(values[defined], masses[defined], undefined)


def _continuous_law(values: Floats, holds: Any, axes: list[Axis], bins: int, binning: Binning) -> Law:
    undefined = None
    if holds is not None:
        # Cells that break a condition are dropped like undefined ones, but do not count among them.
        undefined = _weigh(values, holds, axes)[2]
        if undefined == 1:
            return NOWHERE
        values = np.where(holds, values, np.nan)
    rows = axes[-2][2] if len(axes) > 1 else SINGLE_CELL
    pages = _joint_masses(axes[:-2]) if len(axes) > 2 else SINGLE_CELL.masses
    return law_of_covers([cover(values, pages, rows, axes[-1][2])], bins, binning, undefined)


def _weigh(values: Floats, holds: Any, axes: list[Axis]) -> tuple[Floats, Any, float]:
    """Each cell's mass under the conditions, the cells that count, and the undefined share."""
    masses, defined = _joint_masses(axes).reshape(values.shape), np.isfinite(values)
    if holds is not None:
        masses, defined = masses * holds, defined & holds
    return masses, defined, undefined_share(float(masses[defined].sum()), float(masses.sum()))


def _joint_masses(axes: list[Axis]) -> Floats:
    masses = SINGLE_CELL.masses
    for _, _, cells in axes:
        masses = np.multiply.outer(masses, cells.masses).ravel()
    return masses


def _evaluate(stage: Stage, axes: list[Axis]) -> tuple[Floats, Any]:
    """The root over the whole grid, and where the conditions hold (None if there are none)."""
    # Constants take no axis, since an array can have only so many.
    shape, size = [], 1
    for _, _, cells in axes:
        if (length := len(cells.masses)) > 1:
            shape.append(length)
            size *= length
    shape = shape or [1]
    inputs: dict[Node, Any] = {}
    place = 0
    for leaf, source, cells in axes:
        inputs[leaf] = source.placed(cells.positions)[_along(place, len(shape))]
        place += len(cells.masses) > 1
    if stage.has_jumps or size * stage.width * len(stage.operations) >= WORKING_FLOATS // 4:
        return _evaluate_in_blocks(stage, inputs, shape)
    run(stage.operations, inputs, len(shape))
    return np.ascontiguousarray(inputs[stage.root]), None


@lru_cache(maxsize=256)
def _along(place: int, dimensions: int) -> tuple[Any, ...]:
    """The index that lays a vector along one axis."""
    return tuple(slice(None) if k == min(place, dimensions - 1) else None for k in range(dimensions))


def _evaluate_in_blocks(stage: Stage, inputs: dict[Node, Any], shape: list[int]) -> tuple[Floats, Any]:
    expiry, floats_held = lifetimes(stage.operations, [stage.root])
    if not stage.has_jumps and math.prod(shape) * floats_held <= WORKING_FLOATS:  # one block needs no copy
        run(stage.operations, inputs, len(shape), expiry)
        return np.ascontiguousarray(inputs[stage.root]), None
    values, holds = np.empty(shape), None
    for block in _blocks(shape, WORKING_FLOATS // floats_held):
        part = {leaf: _part_of(positions, block) for leaf, positions in inputs.items()}
        block_holds = run(stage.operations, part, len(shape), expiry)
        values[block] = part[stage.root]
        if block_holds is not None:
            holds = np.empty(shape, bool) if holds is None else holds
            holds[block] = block_holds
    return values, holds


def _blocks(shape: list[int], most_cells: int) -> Any:
    """Slices that tile the grid. The longest side is halved until a block is small enough."""
    sides = shape.copy()
    while math.prod(sides) > most_cells and max(sides) > 1:
        longest = sides.index(max(sides))
        sides[longest] = (sides[longest] + 1) // 2
    return product(
        *([slice(k, k + side) for k in range(0, n, side)] for n, side in zip(shape, sides, strict=True))
    )


def _part_of(positions: Floats, block: tuple[slice, ...]) -> Floats:
    return positions[
        tuple(cut if n > 1 else slice(None) for cut, n in zip(block, positions.shape, strict=True))
    ]
