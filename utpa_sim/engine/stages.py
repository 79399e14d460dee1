"""Chooses how each stage is computed and at what size, and runs the stages in order."""

import math
from collections import Counter
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import exact_cells, quantise
from utpa_sim.distributions.table import Table, blend
from utpa_sim.engine import design
from utpa_sim.engine.graph import COMPARE, LINEAR, MIXTURE, STEP, Node, Source
from utpa_sim.engine.grid import NOWHERE, on_grid
from utpa_sim.engine.plan import Stage, slope_of
from utpa_sim.engine.program import run, takes_steps

MOST_CELLS = 2**22
MOST_POINTS = 2**20
_CELL_COST = 25.0  # nanoseconds to compress one point


def line_size(r: int) -> int:
    """Atoms of a source that has a stage to itself."""
    return min(max(r * r // 16, 4 * r, 256), 2**16)


def design_size(r: int) -> int:
    return min(max(r * r, 1024), MOST_POINTS) if r <= 256 else min(r * 512, MOST_POINTS)


def plane_sizes(r: int, second_is_linear: bool) -> tuple[int, int]:
    """Atoms of the two axes of a plane. They differ, so that equal sources do not tie on the diagonal."""
    return r, max(2, min(r // (4 if second_is_linear else 2), MOST_CELLS // 2 // r))


def work(stages: list[Stage], r: int) -> float:
    """A rough time in nanoseconds. It depends on the expression alone, so results stay reproducible."""
    total = 0.0
    for _, leaves, operations in stages:
        if len(leaves) == 2:
            first, second = plane_sizes(r, False)
            reads = dict(zip(leaves, (1, 2), strict=True))
            for node in operations:
                bits = 0
                for arg in node.args:
                    if isinstance(arg, Node):
                        bits |= reads[arg]
                reads[node] = bits
                total += node.cost * (first * second if bits == 3 else first)
            total += _CELL_COST * first * second
        elif len(leaves) > 2:
            total += design_size(r) * (_CELL_COST + 20 * len(leaves) + sum(node.cost for node in operations))
        elif not all(map(slope_of, operations)):
            total += line_size(r) * (8 * _CELL_COST + sum(node.cost for node in operations))
    return total


def compute(stages: list[Stage], r: int, seed: int = 0) -> tuple[Table, str, int]:
    """The last stage's table, a description of the work, and how finely the density is resolved."""
    finished: dict[Node, Source] = {}
    ways = []
    resolution = 1024
    for stage in stages:
        sources: list[Any] = [finished.pop(leaf, leaf) for leaf in stage.leaves]
        # What comes after may magnify a tail, so an inner stage bins with care unless there are many.
        adaptive = len(stages) <= 64 and r >= 256 if stage is not stages[-1] else False
        table, way, pieces = _compute_stage(stage, sources, r, adaptive, seed + 2 * len(ways))
        resolution = min(resolution, pieces)
        if stage is not stages[-1]:
            finished[stage.root] = Source(table)
        ways.append(way)
    if len(ways) > 1:
        counts = Counter(way for way in ways if way != "exact")
        listed = ", ".join(name if n == 1 else f"{n} × {name}" for name, n in counts.most_common(4))
        way = f"{len(ways)} stages: {listed or 'exact'}{', …' if len(counts) > 4 else ''}"
    return table, way, resolution


def _compute_stage(
    stage: Stage, sources: list[Source], r: int, adaptive: bool, seed: int
) -> tuple[Table, str, int]:
    table = _exactly(stage, sources)
    if table is not None:
        return table, "exact", 1024
    axes, cells = [], 1
    smooth = []
    for leaf, source in zip(stage.leaves, sources, strict=True):
        if source.table.is_discrete:
            smooth.append((len(source.table.masses) // 2 + 1, leaf, source))
        else:
            smooth.append((MOST_CELLS + 1, leaf, source))
    if len(smooth) > 2 or smooth[0][0] <= MOST_CELLS or smooth[-1][0] <= MOST_CELLS:
        # Discrete sources keep all their values, the smallest first, as far as the grid has room.
        smooth.sort(key=lambda entry: entry[0])
        cheap = sum(node.cost for node in stage.operations) < 1000
        while smooth:
            size, leaf, source = smooth[0]
            others = math.prod(min(entry[0], r // 2) for entry in smooth[1:3])
            if cells * size * others > (MOST_CELLS if cheap else design_size(r)) or (
                size > r and smooth[-1][0] > MOST_CELLS
            ):
                break
            axes.append((leaf, source, exact_cells(source.table)))
            cells *= size
            del smooth[0]
    if len(smooth) > 2 or (len(smooth) == 2 and cells > 16):
        return _on_design(stage, sources, r, seed)
    curved, small = _survey(stage)
    if len(smooth) == 2:
        if smooth[0][1] in curved and smooth[1][1] not in curved:
            smooth.reverse()
        second_is_linear = smooth[1][1] in curved and smooth[0][1] not in curved
        sizes = [*plane_sizes(r, second_is_linear)][::-1]
        while cells * sizes[0] * sizes[1] > MOST_CELLS // 2:
            sizes[sizes[1] > 2 * sizes[0]] //= 2
    else:
        sizes = [min(line_size(r), 1 << max(4, (MOST_CELLS // 4 // cells).bit_length() - 1))][: len(smooth)]
    for (_, leaf, source), size in zip(smooth, sizes, strict=True):
        axes.append((leaf, source, quantise(source.table, size)))
        cells *= len(axes[-1][2].masses)
    if smooth and axes[-1][2].is_discrete:
        axes.sort(key=lambda axis: not axis[2].is_discrete)
    small = small and cells * len(stage.operations) < 2**21
    table = on_grid(stage, axes, max(8 * r, 256), adaptive or (len(smooth) == 1 and r >= 256), small)
    if not smooth:
        return table, "exact", 1024
    if len(smooth) == 1:
        return table, f"line of {sizes[0]:,} atoms", max(r // 2, 32)
    return table, f"grid of {sizes[1]} × {sizes[0]} atoms", max(r // 4, 32)


def _survey(stage: Stage) -> tuple[set[Node], bool]:
    """The nodes that reach the root through a curved function, and whether all are light and smooth."""
    curved: set[Node] = set()
    plain = True
    for node in reversed(stage.operations):
        if node.kind != LINEAR or node in curved:
            for arg in node.args:
                if isinstance(arg, Node):
                    curved.add(arg)
        if node.kind >= STEP or (node.shape and math.prod(node.shape) > 4):
            plain = False
    return curved, plain


def _on_design(stage: Stage, sources: list[Source], r: int, seed: int) -> tuple[Table, str, int]:
    n = design_size(r)
    draw = design.sobol_draws(sources, seed, strata=n)
    (values,) = design.at_points([stage.root], stage.leaves, stage.operations, draw, n)
    discrete = [leaf for leaf, source in zip(stage.leaves, sources, strict=True) if source.table.is_discrete]
    if takes_steps(stage.operations, discrete, stage.root):
        table = design.empirical(values)
    else:
        table = design.interpolated(values, 4 * max(r, 64))
    return (
        table,
        f"Sobol design of {n:,} points in {len(sources)} dimensions",
        round(len(values) ** (1 / 3)) + 8,
    )


def _exactly(stage: Stage, sources: list[Source]) -> Table | None:
    """The table of a stage that needs no grid: an affine map, a comparison or a mixture of its leaves."""
    root, leaves, operations = stage
    if len(leaves) == 1:
        slope = math.prod(map(slope_of, operations))
        if not slope and not (root.kind == COMPARE and len(operations) == 1):
            return None
        table = sources[0].table.scaled(sources[0].loc, sources[0].scale)
        if not operations:
            return table
        if not slope:
            return _compare(root, table)
        values = {leaves[0]: np.append(table.knots, table.mean)}
        run(operations, values, 1)
        image = values[root]
        return table.mapped(image[:-1], float(image[-1]), slope) if np.isfinite(image).all() else None
    if root.kind == MIXTURE and len(operations) == 1:
        tables = {leaf: s.table.scaled(s.loc, s.scale) for leaf, s in zip(leaves, sources, strict=True)}
        choices, weights = tables[root.args[0]].points()
        parts = [tables[root.args[1 + int(choice)]] for choice in choices]
        return NOWHERE if all(part.undefined == 1 for part in parts) else blend(parts, weights)
    return None


def _compare(node: Node, table: Table) -> Table:
    threshold = node.args[1]
    masses = np.array([table.cdf(threshold, strict=True), table.pmf(threshold), table.sf(threshold)])
    outcomes = node.function(np.array([-1.0, 0.0, 1.0]), 0.0)
    return Table.of_points(outcomes, masses, table.undefined)
