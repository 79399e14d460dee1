"""Chooses the axes of a stage's product grid: which sources get one, and how many cells each has."""

import math
from dataclasses import dataclass
from functools import lru_cache

from utpa_sim.distributions.cells import Cells, exact_cells, quantise
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.sizes import MOST_CELLS, design_size, line_size, plane_sizes
from utpa_sim.engine.stage import Stage

# A leaf of the stage, the source that it stands for, and that source's cells.
Axis = tuple[Node, Source, Cells]


@dataclass(slots=True)
class Layout:
    """The discrete axes, then at most two continuous ones. Each combination of discrete values is a page."""

    axes: list[Axis]
    continuous: int
    method: str
    resolution: int


def lay_out(stage: Stage, sources: list[Source], r: int) -> Layout | None:
    """None if no grid suits the stage."""
    axes: list[Axis] = []
    others, pages = [*range(len(sources))], 1
    for source in sources:
        if source.law.is_discrete:
            axes, others, pages = _discrete_axes(stage, sources, r)
            break
    if not others:
        return Layout(axes, 0, "exact", 1024)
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
    return Layout(axes, len(others), method, resolution)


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
