"""Chooses how each stage is computed, and runs the stages in order."""

import math
from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import exact_cells, quantise
from utpa_sim.distributions.piecewise import Law, blend
from utpa_sim.engine import design, scatter
from utpa_sim.engine.binning import ADAPTIVE, FINAL, INNER
from utpa_sim.engine.graph import COMPARE, GIVEN, JUMP, MIXTURE, STEP, Node, Source
from utpa_sim.engine.grid import NOWHERE, Axis, on_grid
from utpa_sim.engine.plan import Stage, slope_of
from utpa_sim.engine.program import run, takes_steps
from utpa_sim.engine.sizes import (
    MOST_CELLS,
    check_work,
    design_shape,
    design_size,
    line_size,
    plane_sizes,
    work,
)
from utpa_sim.errors import UncertaintyError

# A law, how it was computed, and how many pieces of density that supports.
Outcome = tuple[Law, str, int]


def compute(stages: list[Stage], r: int, seed: int = 0) -> Outcome:
    if len(stages) == 1:
        return _compute_stage(stages[0], stages[0].leaves, r, FINAL, seed)
    # What comes after may magnify a tail, so inner stages bin with care, unless there are many.
    inner = ADAPTIVE if len(stages) <= 64 and r >= 256 else INNER
    finished: dict[Node, Source] = {}
    ways: Counter[str] = Counter()
    resolution = 1024
    for k, stage in enumerate(stages):
        sources = [finished.pop(leaf, leaf) for leaf in stage.leaves]
        binning = FINAL if stage is stages[-1] else inner
        law, way, pieces = _compute_stage(stage, sources, r, binning, seed + 2 * k)
        if law.undefined > 1e-6 and stage is not stages[-1] and _reaches_infinity(stage, sources):
            # A law holds no infinities, yet what follows may make them finite again, as 1 / x does.
            whole = [Stage(stages[-1].root)]
            check_work(work(whole, r), "use a smaller r, or keep infinities out of the expression")
            return compute(whole, r, seed)
        # An exact map keeps the roughness of what it maps; a later grid smooths it.
        resolution = min(resolution, pieces) if len(sources) == 1 else pieces
        finished[stage.root] = Source(law)
        ways[way] += 1
    del ways["exact"]
    listed = [name if n == 1 else f"{n} × {name}" for name, n in ways.most_common(4)] + ["…"] * (
        len(ways) > 4
    )
    return law, f"{len(stages)} stages: {', '.join(listed) or 'exact'}", resolution


def _reaches_infinity(stage: Stage, sources: list[Any]) -> bool:
    draw = design.sobol_draws(sources, 0, 4096)
    return bool(np.isinf(design.at_points([stage.root], stage.leaves, stage.operations, draw, 4096)).any())


def _compute_stage(stage: Stage, sources: list[Any], r: int, binning: int, seed: int) -> Outcome:
    if len(sources) == 1 or stage.root.kind == MIXTURE:
        law = _exactly(stage, sources)
        if law is not None:
            return law, "exact", 1024
    axes: list[Axis] = []
    smooth = [*range(len(sources))]
    cells = 1
    for source in sources:
        if source.law.is_discrete:
            axes, smooth = _discrete_axes(stage, sources, r)
            cells = math.prod(len(axis[2].masses) for axis in axes)
            break
    if not smooth:
        sizes: Any = ()
        way, resolution = "exact", 1024
    elif len(smooth) == 1 and not (cells > 64 and _cuts_across(stage)):
        sizes = (min(line_size(r), 1 << max(4, (_room(r) // 4 // cells).bit_length() - 1)),)
        way, resolution = f"line of {sizes[0]:,} atoms", max(r // 2, 32)
        binning = ADAPTIVE if r >= 256 and binning == FINAL else binning
    elif len(smooth) > 2 or cells > 16 or (stage.jumps and _cuts_across(stage)):
        return _on_design(stage, sources, r, seed)
    else:
        # A source that passes through a curved function needs more atoms than one that does not.
        first_is_curved, second_is_curved = stage.curved >> smooth[0] & 1, stage.curved >> smooth[1] & 1
        if first_is_curved >= second_is_curved:
            smooth.reverse()
        sizes, way, resolution = _plane(r, first_is_curved != second_is_curved, cells)
    for place, k in enumerate(smooth):
        axes.append((stage.leaves[k], sources[k], quantise(sources[k].law, sizes[place])))
    if axes[-1][2].is_discrete:
        axes.sort(key=lambda axis: not axis[2].is_discrete)
    bins = max(4 * r, 128) if r < 256 and binning == FINAL else max(8 * r, 256)
    law = on_grid(stage, axes, bins, binning, len(smooth) == 2 and r >= 256)
    return _on_design(stage, sources, r, seed) if law is None else (law, way, resolution)


def _room(r: int) -> int:
    """The most cells of a grid with discrete axes."""
    return min(max(4 * r * r, 2**16), MOST_CELLS)


@lru_cache(maxsize=256)
def _plane(r: int, one_is_linear: bool, layers: int) -> tuple[tuple[int, int], str, int]:
    """The sizes of a plane's axes, its name, and the pieces of density that it supports."""
    many, few = plane_sizes(r, one_is_linear)
    while layers * many * few > MOST_CELLS // 2:
        many, few = many // 2, few // 2
    return (few, many), f"grid of {many} × {few} atoms", max(many // 4, 32)


def _cuts_across(stage: Stage) -> bool:
    """Whether a jump can run through the plane. A grid would misplace half a row of cells along it."""
    return any(node.kind in (STEP, JUMP, COMPARE, GIVEN) for node in stage.operations)


def _discrete_axes(stage: Stage, sources: list[Source], r: int) -> tuple[list[Axis], list[int]]:
    """The sources that keep all their values, smallest first while there is room; the others' places."""
    counts = [len(s.law.masses) // 2 + 1 if s.law.is_discrete else math.inf for s in sources]
    rest = sorted(range(len(sources)), key=counts.__getitem__)
    room = _room(r) if stage.joint_cost < 1000 else design_size(r)
    axes: list[Axis] = []
    while rest:
        count, others = counts[rest[0]], math.prod(min(counts[k], r // 2) for k in rest[1:3])
        all_fit = len(rest) < 64 and math.prod(counts[k] for k in rest) <= room
        if not all_fit and (count > r or count * others > room):
            break
        k = rest.pop(0)
        axes.append((stage.leaves[k], sources[k], exact_cells(sources[k].law)))
        room //= len(axes[-1][2].masses)
    return axes, rest


def _on_design(stage: Stage, sources: list[Source], r: int, seed: int) -> Outcome:
    layers, n = design_shape(stage, r)
    values, weights = design.weighted(stage, sources, layers, n, seed)
    if len(values) < 100:
        raise UncertaintyError(
            f"the condition never holds, or is too rare: {len(values)} of {n * layers:,} points met it"
        )
    discrete = [leaf for leaf, source in zip(stage.leaves, sources, strict=True) if source.law.is_discrete]
    if takes_steps(stage.operations, discrete, stage.root):
        law = scatter.empirical(values, weights)
    else:
        law = scatter.interpolated(values, weights, 4 * max(r, 64))
    return (
        law,
        f"Sobol design of {n * layers:,} points in {len(sources)} dimensions",
        round((len(values) / layers**0.5) ** (1 / 3)) + 8,
    )


def _exactly(stage: Stage, sources: list[Source]) -> Law | None:
    """The law of a stage that needs no grid: an affine map, a comparison or a mixture of its leaves."""
    root, leaves, operations = stage.root, stage.leaves, stage.operations
    if len(leaves) == 1:
        slope = math.prod(map(slope_of, operations))
        if not slope and not (root.kind == COMPARE and len(operations) == 1):
            return None
        law = sources[0].law.scaled(sources[0].loc, sources[0].scale)
        if not operations:
            return law
        if not slope:
            return _compare(root, law)
        values = {leaves[0]: np.append(law.knots, law.mean)}
        run(operations, values, 1)
        image = values[root]
        return law.mapped(image[:-1], float(image[-1]), slope) if np.isfinite(image).all() else None
    if root.kind == MIXTURE and len(operations) == 1:
        laws = {leaf: s.law.scaled(s.loc, s.scale) for leaf, s in zip(leaves, sources, strict=True)}
        choices, weights = laws[root.args[0]].points()
        parts = [laws[root.args[1 + int(choice)]] for choice in choices]
        return NOWHERE if all(part.undefined == 1 for part in parts) else blend(parts, weights)
    return None


def _compare(node: Node, law: Law) -> Law:
    threshold = node.args[1]
    masses = np.array([law.cdf(threshold, strict=True), law.pmf(threshold), law.sf(threshold)])
    outcomes = node.function(np.array([-1.0, 0.0, 1.0]), 0.0)
    return Law.of_points(outcomes, masses, law.undefined)
