"""The mean and variance of a stage with long tails, which can lie further out than any cell."""

import numpy as np

from utpa_sim.distributions.piecewise import Law, moments_of
from utpa_sim.distributions.tails import LIGHT_RANGE
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import Stage, slope_of
from utpa_sim.engine.program import run, values_at_scores

Moments = tuple[float, float]

_SCORES = np.linspace(-30, 30, 3001)


@np.errstate(all="ignore")
def with_whole_moments(law: Law, stage: Stage, sources: list[Source]) -> Law:
    """The stage's law, with better moments than its grid's if there is a way to find them."""
    moments = None if law.undefined else _by_independence(stage, sources) or _by_quadrature(stage, sources)
    if moments is None:
        return law
    law = Law(law.knots, law.masses, moments, is_discrete=law.is_discrete)
    law.has_whole_moments = all(s.law.has_whole_moments or s.law.range_in_sds <= LIGHT_RANGE for s in sources)
    return law


def _by_independence(stage: Stage, sources: list[Source]) -> Moments | None:
    """For sums and products in which no value is used twice."""
    if not stage.is_tree:
        return None
    known: dict[Node, Moments] = {
        leaf: (s.loc + s.scale * s.law.mean, s.scale * s.scale * s.law.variance)
        for leaf, s in zip(stage.leaves, sources, strict=True)
    }
    for node in stage.operations:
        if node.shape or not (slope_of(node) or node.function in (np.add, np.subtract, np.multiply)):
            return None
        means, variances = zip(*(known.get(arg, (arg, 0.0)) for arg in node.args), strict=True)
        if slope := slope_of(node):
            variance = slope * slope * sum(variances)
        elif node.function is np.multiply:
            (a, b), (u, v) = means, variances
            variance = u * v + u * b * b + v * a * a
        else:
            variance = sum(variances)
        known[node] = float(node.function(*means)), variance
    return known[stage.root]


def _by_quadrature(stage: Stage, sources: list[Source]) -> Moments | None:
    """For a smooth function of one source whose quantiles have formulas: the trapezium rule in its score."""
    if len(sources) > 1 or stage.has_jumps or not (stage.is_cheap and sources[0].law.has_whole_moments):
        return None
    if sources[0].law.exact_quantiles is None:
        return None
    known = {stage.leaves[0]: values_at_scores(sources[0], _SCORES, exact=True)}
    run(stage.operations, known, 1)
    values, density = known[stage.root], np.exp(-(_SCORES**2) / 2)
    # Half of the points, over a shorter range, agree only if the function is smooth and its tails fade.
    whole, half = (
        moments_of(values[some], density[some] / density[some].sum())
        for some in (slice(None), slice(250, -250, 2))
    )
    return whole if abs(whole[1] - half[1]) < 1e-9 * whole[1] else None
