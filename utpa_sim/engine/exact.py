"""The stages whose law follows from their leaves' laws with no approximation."""

import math

import numpy as np

from utpa_sim.distributions.piecewise import NOWHERE, Law, blend
from utpa_sim.engine.graph import COMPARE, MIXTURE, Node, Source
from utpa_sim.engine.plan import slope_of
from utpa_sim.engine.program import run
from utpa_sim.engine.stage import Stage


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
    return NOWHERE if all(part.undefined == 1 for part in parts) else blend(parts, weights)
