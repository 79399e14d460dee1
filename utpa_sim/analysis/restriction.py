"""Builds conditions into the sources where that can be done exactly, however narrow or rare they are."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from utpa_sim.analysis import effort
from utpa_sim.analysis.conditions import case_of, never_holds, under
from utpa_sim.analysis.reliability import exact, solver
from utpa_sim.analysis.reliability.events import (
    ALWAYS,
    NEVER,
    Event,
    compared_values,
    independent_groups,
    with_value,
)
from utpa_sim.analysis.reliability.limit_state import Budget, LimitState
from utpa_sim.analysis.reliability.logic import operands
from utpa_sim.arithmetic import ufuncs
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.scores import quantiles_at, truncated
from utpa_sim.engine.graph import LINEAR, Node, Source, substitute, walk


class Group(NamedTuple):
    """Conditions that share sources with one another, and with no other group."""

    conditions: list[Node]
    event: Event
    undefined: float  # the share of what they do not rule out for which they compare NaN
    budget: Budget


def restrict(
    nodes: Sequence[Node], conditions: Sequence[Node], calls: Budget | None
) -> tuple[list[Node], list[Group]]:
    """The nodes over restricted sources, and the groups of conditions that are still to be applied.

    Conditions on black boxes share `calls`, if the number of calls is limited.
    """
    parts = [part for each in conditions for part in operands(each, ufuncs.both)]
    if not all(part for part in parts if not isinstance(part, Node)):
        raise never_holds(0.0)
    groups = independent_groups([part for part in parts if isinstance(part, Node)], lambda part: [part])
    replacements: dict[Node, Node] = {}
    remaining, defined, sources = [], 1.0, set(walk(nodes)[0])
    for members, budget in zip(groups, effort.budgets_for(groups, calls), strict=True):
        event, undecided = case_of(members, budget)
        if event is NEVER:
            raise never_holds(0.0)
        if undecided:
            with budget.share(0.3) as part:
                undecided /= undecided + solver.integrate(event, part).value
        if sources.isdisjoint(walk(members)[0]):  # it changes nothing, so long as it can hold
            chance = solver.integrate(event, budget)
            if not chance.value:
                raise never_holds(chance.error)
        elif (restricted := _restricted_sources(event, budget)) is not None:
            replacements |= restricted
        else:
            remaining.append(Group(members, event, undecided, budget))
            continue
        defined *= 1 - undecided
    return [with_undefined(node, 1 - defined) for node in substitute(nodes, replacements)], remaining


def under_groups(node: Node, groups: Sequence[Group]) -> Node:
    """The node under those groups that bear on it. The others can only leave it undefined."""
    sources, defined = set(walk([node])[0]), 1.0
    for group in groups:
        if sources.isdisjoint(walk(group.conditions)[0]):
            defined *= 1 - group.undefined
        else:
            node = under(node, group.conditions)
    return with_undefined(node, 1 - defined)


def with_undefined(node: Node, share: float) -> Node:
    """The same value, but undefined with this probability."""
    if not share:
        return node
    zero = Law.of_points(np.zeros(1), undefined=min(share, 1 - 1e-12))
    return Node(np.add, (node, Source(zero)), LINEAR)


def _restricted_sources(event: Event, budget: Budget) -> dict[Node, Node] | None:
    """What stands in for each source, if the event concerns one source or one sum of normal ones."""
    if event is ALWAYS:
        return {}
    values = compared_values(event)
    sources = cast(list[Source], walk(values)[0])
    if len(sources) == 1:
        return None if sources[0].law.undefined else {sources[0]: _given(LimitState(event, budget))}
    moments = normal_moments([*values, *sources]) if len(values) == 1 else None
    if moments is None or not moments[1][0, 0] > 0:
        return None
    (mean, *_), (variance, *covariances) = moments[0].tolist(), moments[1][0].tolist()
    alike = Source(laws.normal(), mean, math.sqrt(variance))
    restricted = _given(LimitState(with_value(event, alike), budget))
    # What a regression on the sum leaves of each source is independent of the sum, and so stays as it is.
    change = Uncertain(restricted) - Uncertain(values[0])
    moved: dict[Node, Node] = {
        source: cast(Node, term_of(Uncertain(source) + covariance / variance * change))
        for source, covariance in zip(sources, covariances, strict=True)
    }
    return {**moved, values[0]: restricted}


def _given(state: LimitState) -> Source:
    """The one source of an event, given that the event holds."""
    source = state.sources[0]
    if source.law.is_discrete:
        sample = exact.integrate(state).sample
        if sample is None or not len(sample.weights):
            raise never_holds(0.0)
        law = Law.of_points(quantiles_at(source.law, sample.scores[0]), sample.weights)
    else:
        (_, lows, highs), error = exact.holding_intervals(state)
        if not len(lows):
            raise never_holds(error)
        apart = lows[1:] > highs[:-1]  # intervals that touch count as one
        ends = zip(lows[np.append(True, apart)], highs[np.append(apart, True)], strict=True)
        law = truncated(source.law, list(ends))
    return Source(law, source.loc, source.scale)
