"""Computes the stages of a plan in order, each by the first method that suits it."""

from collections import Counter
from typing import Any

import numpy as np

from utpa_sim.engine import design
from utpa_sim.engine.binning import Binning
from utpa_sim.engine.exact import exact_law
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.grid import on_grid
from utpa_sim.engine.sizes import check_work, work
from utpa_sim.engine.stage import Outcome, Stage
from utpa_sim.engine.sweep import on_lines


def compute(stages: list[Stage], r: int, seed: int = 0) -> Outcome:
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
    return Outcome(outcome.law, _summarise(methods), resolution, tail_limit)


def _compute_stage(stage: Stage, sources: list[Any], r: int, binning: Binning, seed: int) -> Outcome:
    if (law := exact_law(stage, sources)) is not None:
        return Outcome(law, "exact", 1024, 0.0)
    return (
        on_grid(stage, sources, r, binning)
        or on_lines(stage, sources, r, binning, seed)
        or design.on_design(stage, sources, r, seed)
    )


def _takes_infinite_values(stage: Stage, sources: list[Any]) -> bool:
    sampler = design.sobol_sampler(sources, 0, 4096)
    return bool(np.isinf(design.at_points([stage.root], stage.leaves, stage.operations, sampler, 4096)).any())


def _compute_uncut(root: Node, r: int, seed: int) -> Outcome:
    """A law holds no infinities, yet what follows may make them finite again, as 1 / x does."""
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
