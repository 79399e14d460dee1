"""Computes a stage on the product grid of its sources' cells."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import SINGLE_CELL, Cells, exact_cells, quantise
from utpa_sim.distributions.piecewise import UNDEFINED, Law
from utpa_sim.distributions.tails import SMALLEST_TAIL
from utpa_sim.engine import design, poles
from utpa_sim.engine.compression import Binning, cover, law_of_covers
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import Stage, StageResult
from utpa_sim.engine.program import WORKING_FLOATS, discrete_valued, lifetimes, run, undefined_share
from utpa_sim.engine.sizes import MOST_CELLS, design_size, line_size, plane_sizes
from utpa_sim.support import Floats

_POLE_PROBES = 1024

# A leaf of the stage, the source that it stands for, and that source's cells.
Axis = tuple[Node, Source, Cells]


@dataclass(slots=True)
class GridAxes:
    """The discrete axes, then at most two continuous ones. Each combination of discrete values is a page."""

    axes: list[Axis]
    continuous: int
    method: str
    resolution: int


def _choose_axes(stage: Stage, sources: list[Source], r: int) -> GridAxes | None:
    """Chooses which sources get an axis, and how many cells each has. None if no grid suits the stage."""
    axes: list[Axis] = []
    others, pages = [*range(len(sources))], 1
    for source in sources:
        if source.law.is_discrete:
            axes, others, pages = _discrete_axes(stage, sources, r)
            break
    if not others:
        return GridAxes(axes, 0, "exact", 1024)
    if len(others) == 1 and not (pages > 64 and stage.jumps_obliquely):
        sizes, method, resolution = _line(r, pages)
    elif len(others) == 2 and pages <= 16 and not stage.jumps_obliquely:
        # The last axis gets more cells, which a source that passes through a curved function needs.
        first_is_curved, second_is_curved = stage.is_curved_in(others[0]), stage.is_curved_in(others[1])
        if first_is_curved or not second_is_curved:
            others.reverse()
        sizes, method, resolution = _plane(r, first_is_curved + second_is_curved, pages)
    else:
        return None
    for place, k in enumerate(others):
        axes.append((stage.leaves[k], sources[k], quantise(sources[k].law, sizes[place])))
    if axes[-1][2].is_discrete:  # it had few enough values after all
        axes.sort(key=lambda axis: not axis[2].is_discrete)
    return GridAxes(axes, len(others), method, resolution)


def _discrete_axes(stage: Stage, sources: list[Source], r: int) -> tuple[list[Axis], list[int], int]:
    """Axes for the sources that keep all their values, the places of the others, and the number of pages."""
    axes: list[Axis] = []
    others, pages = [*range(len(sources))], 1
    counts = [len(s.law.masses) // 2 + 1 if s.law.is_discrete else math.inf for s in sources]
    others.sort(key=counts.__getitem__)
    room = _most_cells(r) if stage.joint_cost < 1000 else design_size(r)
    while others and _smallest_fits([counts[k] for k in others[:64]], room, r):
        k = others.pop(0)
        cells = exact_cells(sources[k].law)
        axes.append((stage.leaves[k], sources[k], cells))
        room //= len(cells.masses)
        pages *= len(cells.masses)
    return axes, others, pages


def _smallest_fits(counts: list[float], room: int, r: int) -> bool:
    """Whether all these sources fit whole, or the first does and leaves room for a plane of the next two."""
    if len(counts) < 64 and math.prod(counts) <= room:
        return True
    plane = math.prod(min(count, r // 2) for count in counts[1:3])
    return counts[0] <= r and counts[0] * plane <= room


def _most_cells(r: int) -> int:
    """Of a grid with discrete axes."""
    return min(max(4 * r * r, 2**16), MOST_CELLS)


@lru_cache(maxsize=256)
def _line(r: int, pages: int) -> tuple[tuple[int, ...], str, int]:
    """The size of a line's axis, the method's name and its resolution."""
    affordable = 1 << max(4, (_most_cells(r) // 4 // pages).bit_length() - 1)
    size = min(line_size(r), affordable)
    return (size,), f"line of {size:,} atoms", max(r // 2, 32)


@lru_cache(maxsize=256)
def _plane(r: int, curved_axes: int, pages: int) -> tuple[tuple[int, ...], str, int]:
    """The sizes of a plane's axes, the method's name and its resolution."""
    # Two curves need some cells to be followed at all, and so few cost no time.
    many, few = plane_sizes(max(r, 32) if curved_axes == 2 else r, curved_axes == 1)
    while pages * many * few > MOST_CELLS // 2:
        many, few = many // 2, few // 2
    return (few, many), f"grid of {many} × {few} atoms", max(many // 4, 32)


def on_grid(stage: Stage, sources: list[Source], r: int, binning: Binning) -> StageResult | None:
    """None if no grid suits the stage, or its function has a pole or oscillates faster than the cells."""
    grid = _choose_axes(stage, sources, r)
    if grid is None:
        return None
    is_fine_plane = r >= 256 and grid.continuous == 2
    if is_fine_plane and _crosses_a_pole(stage, sources):
        return None
    values, holds = _evaluate(stage, grid.axes)
    if is_fine_plane and stage.is_curved and oscillates(values):
        return None
    if grid.axes[-1][2].is_discrete or (stage.has_jumps and _is_discrete_valued(stage, grid.axes)):
        law = _point_masses(values, holds, grid.axes)
    else:
        is_last = binning is Binning.EVEN
        bins = max(4 * r, 128) if r < 256 and is_last else max(8 * r, 256)
        if r >= 256 and grid.continuous == 1 and is_last:
            binning = Binning.ADAPTIVE  # a fine line resolves more than equal bins would keep
        law = _continuous_law(values, holds, grid.axes, bins, binning)
    return StageResult(law, grid.method, grid.resolution, 0.0 if grid.method == "exact" else SMALLEST_TAIL)


def _crosses_a_pole(stage: Stage, sources: list[Source]) -> bool:
    """Whether a divisor changes sign. The cell around its zero would send all its mass to one tail."""
    divisors = poles.divisors_in(stage.operations)
    if not divisors or not stage.is_cheap:
        return False
    values = design.probe(stage, sources, divisors, _POLE_PROBES)
    return bool(((values < 0).any(axis=1) & (values > 0).any(axis=1)).any())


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


def _is_discrete_valued(stage: Stage, axes: list[Axis]) -> bool:
    discrete = [leaf for leaf, _, cells in axes if cells.is_discrete]
    return stage.root in discrete_valued(stage.operations, discrete)


def _point_masses(values: Floats, holds: Any, axes: list[Axis]) -> Law:
    masses, defined, undefined = _weigh(values, holds, axes)
    return UNDEFINED if undefined == 1 else Law.of_points(values[defined], masses[defined], undefined)


def _continuous_law(values: Floats, holds: Any, axes: list[Axis], bins: int, binning: Binning) -> Law:
    undefined = None
    if holds is not None:
        # Cells that break a condition are dropped like undefined ones, but do not count among them.
        undefined = _weigh(values, holds, axes)[2]
        if undefined == 1:
            return UNDEFINED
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
