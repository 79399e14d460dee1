"""Computes the stages of a plan in order, each by the first method that suits it."""

import math
from collections import Counter
from typing import Any

import numpy as np

from utpa_sim.distributions.piecewise import UNDEFINED, Law, blend
from utpa_sim.distributions.tails import LIGHT_RANGE
from utpa_sim.engine import design
from utpa_sim.engine.compression import Binning
from utpa_sim.engine.graph import COMPARE, MIXTURE, Node, Source
from utpa_sim.engine.grid import on_grid
from utpa_sim.engine.moments import with_whole_moments
from utpa_sim.engine.plan import Stage, StageResult, slope_of
from utpa_sim.engine.program import run
from utpa_sim.engine.sizes import check_work, work
from utpa_sim.engine.sweep import on_lines


def compute(stages: list[Stage], r: int, seed: int = 0) -> StageResult:
    """The outcome of the last stage. `seed` is 0 for a result, and 1 for an independent check of one."""
    last = stages[-1]
    if len(stages) == 1:
        return _compute_stage(last, last.leaves, r, Binning.EVEN, seed)
    # What comes after may magnify a tail, so inner stages bin with care, unless there are many.
    inner_binning = Binning.ADAPTIVE if len(stages) <= 64 and r >= 256 else Binning.SHARPENED
    finished: dict[Node, Source] = {}
    methods, resolution, tail_limit = [], 1024, 0.0
    for k, stage in enumerate(stages):
        sources = [finished.pop(leaf, leaf) for leaf in stage.leaves]
        binning = Binning.EVEN if stage is last else inner_binning
        outcome = _compute_stage(stage, sources, r, binning, seed + 2 * k)
        if stage is not last and outcome.law.undefined > 1e-6 and _takes_infinite_values(stage, sources):
            return _compute_uncut(last.root, r, seed)
        finished[stage.root] = Source(outcome.law)
        methods.append(outcome.method)
        tail_limit = max(tail_limit, outcome.tail_limit)
        # A function of one value keeps that value's roughness; meeting another source smooths it.
        resolution = min(resolution, outcome.resolution) if len(sources) == 1 else outcome.resolution
    return StageResult(outcome.law, _summarise(methods), resolution, tail_limit)


def _compute_stage(stage: Stage, sources: list[Any], r: int, binning: Binning, seed: int) -> StageResult:
    if (law := exact_law(stage, sources)) is not None:
        outcome = StageResult(law, "exact", 1024, 0.0)
    else:
        outcome = (
            on_grid(stage, sources, r, binning)
            or on_lines(stage, sources, r, binning, seed)
            or design.on_design(stage, sources, r, seed)
        )
    if outcome.tail_limit and outcome.law.range_in_sds > LIGHT_RANGE:
        outcome.law = with_whole_moments(outcome.law, stage, sources)
    if not outcome.law.is_discrete and any(source.law.has_rare_outcomes for source in sources):
        outcome.law.has_rare_outcomes = True
    return outcome


def _takes_infinite_values(stage: Stage, sources: list[Any]) -> bool:
    return bool(np.isinf(design.probe(stage, sources, [stage.root], 4096)).any())


def _compute_uncut(root: Node, r: int, seed: int) -> StageResult:
    """Computes the expression as one stage. A law cannot hold infinities, which 1 / x makes finite again."""
    whole = [Stage(root)]
    check_work(work(whole, r), "use a smaller r, or keep infinities out of the expression")
    return compute(whole, r, seed)


def _summarise(methods: list[str]) -> str:
    """The number of stages and their commonest approximations."""
    counts = Counter(method for method in methods if method != "exact")
    listed = [method if n == 1 else f"{n} × {method}" for method, n in counts.most_common(4)]
    if len(counts) > 4:
        listed.append("…")
    return f"{len(methods)} stages: {', '.join(listed) or 'exact'}"


def exact_law(stage: Stage, sources: list[Source]) -> Law | None:
    """The law of an affine map, a comparison with a threshold or a mixture; None for any other stage."""
    if len(sources) == 1 and (slope := math.prod(map(slope_of, stage.operations))):
        return _affine_map(stage, _law_of(sources[0]), slope)
    if stage.root.kind == COMPARE and len(stage.operations) == 1:
        return _comparison(stage.root, _law_of(sources[0]))
    if stage.root.kind == MIXTURE and len(stage.operations) == 1 and len(sources) > 1:
        return _mixture(stage.root, dict(zip(stage.leaves, map(_law_of, sources), strict=True)))
    return None


def _law_of(source: Source) -> Law:
    return source.law.scaled(source.loc, source.scale)


def _affine_map(stage: Stage, law: Law, slope: float) -> Law | None:
    """None if the map overflows."""
    if not stage.operations:
        return law
    values = {stage.leaves[0]: np.append(law.knots, law.mean)}
    run(stage.operations, values, 1)
    image = values[stage.root]
    return law.mapped(image[:-1], float(image[-1]), slope) if np.isfinite(image).all() else None


def _comparison(node: Node, law: Law) -> Law:
    threshold = node.args[1]
    below_at_above = np.array([law.cdf(threshold, strict=True), law.pmf(threshold), law.sf(threshold)])
    verdicts = node.function(np.array([-1.0, 0.0, 1.0]), 0.0)
    return Law.of_points(verdicts, below_at_above, law.undefined)


def _mixture(node: Node, laws: dict[Node, Law]) -> Law:
    picker, *candidates = node.args
    choices, weights = laws[picker].points()
    parts = [laws[candidates[int(choice)]] for choice in choices]
    return UNDEFINED if all(part.undefined == 1 for part in parts) else blend(parts, weights)
