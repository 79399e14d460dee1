"""Distributions from a set number of points: within a limit on calls, or inside rare conditions."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import special

from utpa_sim.analysis.conditions import ConditionGroup, never_holds, under_groups, with_undefined
from utpa_sim.analysis.rare_events import exact, solver
from utpa_sim.analysis.rare_events.importance import shifted_designs
from utpa_sim.analysis.rare_events.limit_state import BLACK_BOX_SCORE, LimitState, Sample, source_values
from utpa_sim.arithmetic.black_box import black_boxes
from utpa_sim.distributions import tails
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, w1_distance
from utpa_sim.engine import design, results
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.program import PointFunction, discrete_valued
from utpa_sim.engine.results import SampledOrigin
from utpa_sim.engine.sobol import Margins
from utpa_sim.support import Floats

_MOST_POINTS, _MOST_FLOATS = 2**19, 2**24
_SAMPLE_TOLERANCE = 0.001  # a distribution needs more points than a probability does


def on_design(nodes: Sequence[Node], count: int, r: int, warn: bool) -> list[Distribution]:
    """Every node from one pass over at most `count` points. The error needs no further point."""
    function = PointFunction(nodes)
    if exact.combination_count(function.sources) <= count and all(
        source.law.is_discrete and not source.law.undefined for source in function.sources
    ):
        scores, chances = exact.combinations(function.sources)
        method = f"exact, from all {len(chances):,} combinations"
        rows = function.at_scores(scores)[0]
        return [
            Distribution(results.checked(design.empirical(row, chances), warn), method, r) for row in rows
        ]
    count = _affordable(count, function)
    points = shifted_designs(len(function.sources), count, 1, np.random.default_rng(0))
    # Ranks give each source exactly its evenly spaced quantiles, whatever the number of points.
    ranks = points.argsort(1).argsort(1)
    if rare := [k for k, source in enumerate(function.sources) if source.law.has_rare_outcomes]:
        values, weights = Margins(function.sources, count, rare).at(ranks)
        rows = function.at_values(values)[0]
    else:
        rows, weights = function.at_scores(special.ndtri((ranks + 0.5) / count))[0], None
    method = f"Sobol design of {count:,} points, within max_calls"
    return [
        distribution_of(node, row, weights, method, r, warn, partial(design_error, row, weights))
        for node, row in zip(nodes, rows, strict=True)
    ]


def inside(
    nodes: Sequence[Node], groups: Sequence[ConditionGroup], count: int, r: int, warn: bool
) -> list[Distribution]:
    """Every node at weighted points where the conditions hold, at most `count` of them."""
    undefined = 1 - math.prod(1 - group.undefined for group in groups)
    function = PointFunction([with_undefined(node, undefined) for node in nodes])
    rng = np.random.default_rng(0)
    states = [LimitState(group.event, group.budget) for group in groups]
    count = _affordable(count, function)
    samples = [_points_where(state, count).thinned(count, rng) for state in states]
    count = min(count, *(len(sample.weights) for sample in samples))
    scores = special.ndtri(shifted_designs(len(function.sources), count, 1, rng))
    row_of = {source: row for row, source in enumerate(function.sources)}
    weights = np.ones(count)
    for state, sample in zip(states, samples, strict=True):
        order = rng.permutation(len(sample.weights))[:count]  # so that the groups stay independent
        weights *= sample.weights[order] / sample.weights.mean()
        for source, row in zip(state.sources, sample.scores, strict=True):
            if source in row_of:
                scores[row_of[source]] = row[order]
    if black_boxes(nodes):
        scores = np.clip(scores, -BLACK_BOX_SCORE, BLACK_BOX_SCORE)
    size = Sample(scores, weights).effective_size
    method = f"importance sampling inside the conditions, worth {size:,.0f} points"
    error = partial(results.sampling_error, size / 4)  # twice the expected error of `size` draws
    rows = function.at_values(source_values(function.sources, scores))[0]
    return [
        distribution_of(under_groups(node, groups), row, weights, method, r, warn, error)
        for node, row in zip(nodes, rows, strict=True)
    ]


def _affordable(count: int, function: PointFunction) -> int:
    return min(count, _MOST_POINTS, _MOST_FLOATS // (len(function.sources) + len(function.outputs)))


def _points_where(state: LimitState, count: int) -> Sample:
    state.budget.tolerance = _SAMPLE_TOLERANCE
    found = solver.by_points(state, sample_size=count)
    if found.sample is None or not found.value or not found.is_resolved:
        raise never_holds(found.value + found.error)
    return found.sample


def distribution_of(
    node: Node,
    values: Floats,
    weights: Floats | None,
    method: str,
    r: int,
    warn: bool,
    estimate_error: Callable[[Law], float],
) -> Distribution:
    sources, operations = walk([node])
    discrete = [source for source in sources if isinstance(source, Source) and source.law.is_discrete]
    if node in discrete_valued(operations, discrete):
        law = design.empirical(values, weights)
    else:
        law = design.interpolated(values, weights, r)
    origin = SampledOrigin(node, tails.FAR_TAIL)
    if black_boxes([node]):
        origin.solver = None  # A far tail must not make calls past `max_calls`.
    resolution = round(len(values) ** (1 / 3)) + 8
    return Distribution(results.checked(law, warn), method, r, resolution, estimate_error, origin)


def design_error(values: Floats, weights: Floats | None, law: Law) -> float:
    """Each quarter of a Sobol design is a coarser design, and so further from the whole than the truth is."""
    places = np.array_split(np.arange(len(values)), 4)
    quarters = [design.empirical(values[k], None if weights is None else weights[k]) for k in places]
    if any(quarter.undefined == 1 for quarter in quarters):
        return math.inf
    # Where the points all agree, a part of the inputs too small to hold one may still differ.
    unseen = float(np.ptp(law.knots if weights is None else law.ppf(np.array([0.001, 0.999])))) / len(values)
    return float(np.mean([w1_distance(law, quarter) for quarter in quarters])) + unseen
