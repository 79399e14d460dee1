"""What `given` means to every method: all conditions in an expression hold at once.

Where it can be done exactly, a condition is built into the sources, however narrow or rare it is.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from utpa_sim.analysis.inputs import independent_groups
from utpa_sim.analysis.rare_events import call_budget, exact, search, solver
from utpa_sim.analysis.rare_events.call_budget import CallBudget
from utpa_sim.analysis.rare_events.events import (
    ALWAYS,
    NEVER,
    Event,
    all_of,
    compared_values,
    negation,
    with_value,
)
from utpa_sim.analysis.rare_events.limit_state import BLACK_BOX_SCORE, LimitState, source_values
from utpa_sim.analysis.rare_events.logic import event_of, holds_where, operands
from utpa_sim.arithmetic import ufuncs
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.uncertain import Uncertain, term_of, under_condition
from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import quantiles_at, truncated
from utpa_sim.engine.graph import GIVEN, LINEAR, Node, Source, substitute, walk
from utpa_sim.engine.program import PointFunction
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

Answer = TypeVar("Answer")


class Case(NamedTuple):
    """The entries of a list that have the same conditions: their places, and their nodes without those."""

    places: list[int]
    nodes: list[Node]
    conditions: list[Node]


def separate(nodes: Sequence[Node]) -> list[Case]:
    """The nodes by their conditions.

    A value that was written twice, as in `(x + y > 1) & (x + y < 2)`, becomes one node.
    """
    bare: dict[Node, Node] = {}
    by_form: dict[tuple[object, ...], Node] = {}
    conditions: dict[Node, dict[Node, None]] = {}  # of the nodes that have any, in order
    for node in walk(nodes)[1]:
        args = tuple(bare.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args)
        for arg in node.args:
            if isinstance(arg, Node) and arg in conditions:
                conditions[node] = (
                    conditions[node] | conditions[arg] if node in conditions else conditions[arg]
                )
        if node.kind == GIVEN:
            bare[node], conditions[node] = args[0], conditions.get(node, {}) | {args[1]: None}
            continue
        form = (id(node.function), *(arg.hex() if isinstance(arg, float) else id(arg) for arg in args))
        is_unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
        rebuilt = node if is_unchanged else Node(node.function, args, node.kind, node.shape, node.cost)
        bare[node] = by_form.setdefault(form, rebuilt)
    cases: dict[frozenset[Node], Case] = {}
    for place, node in enumerate(nodes):
        own = list(conditions.get(node, ()))
        case = cases.setdefault(frozenset(own), Case([], [], own))
        case.places.append(place)
        case.nodes.append(bare.get(node, node))
    return list(cases.values())


def by_case(nodes: Sequence[Node], answer: Callable[[Case], Sequence[Answer]]) -> list[Answer]:
    """An answer for each node, under its own conditions alone."""
    found: dict[int, Answer] = {}
    for case in separate(nodes):
        found.update(zip(case.places, answer(case), strict=True))
    return [found[place] for place in range(len(nodes))]


def without_conditions(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The nodes without their conditions, and all of those conditions."""
    cases = separate(nodes)
    bare = {place: node for case in cases for place, node in zip(case.places, case.nodes, strict=True)}
    conditions = dict.fromkeys(condition for case in cases for condition in case.conditions)
    return [bare[place] for place in range(len(nodes))], list(conditions)


def require_one_case(nodes: Sequence[Node]) -> None:
    """Values have a joint distribution only if no condition of one would change another."""
    cases = separate(nodes)
    everything = {condition for case in cases for condition in case.conditions}
    for case in cases:
        others = everything.difference(case.conditions)
        if others and not set(walk(others)[0]).isdisjoint(walk(case.nodes + case.conditions)[0]):
            raise UncertaintyError(
                "these values are under different conditions, so they have no joint distribution: "
                "give all the same one, as in utpa_sim.array([x, y]).given(event)"
            )


def under(node: Node, conditions: Sequence[Node]) -> Node:
    for condition in conditions:
        node = Node(under_condition, (node, condition), GIVEN)
    return node


def conditioning_event(
    conditions: Sequence[Node], budget: CallBudget, event: Node | None = None
) -> tuple[Event, float]:
    """The event that all conditions hold and are defined, and the probability that NaN leaves it undecided.

    If an `event` is asked about, that must be defined too.
    """
    checked = [*conditions] if event is None else [event, *conditions]
    values = _probe(checked, budget)
    if event is not None and not (np.isin(values[0], (0, 1)) | np.isnan(values[0])).all():
        raise UncertaintyError("expected an event, such as x > 0, not a number")
    holds = all_of(map(event_of, conditions))
    if not np.isnan(values).any():
        return holds, 0.0
    is_undefined = holds_where(lambda *values: np.isnan(sum(values)), *checked)
    not_ruled_out = [holds_where(lambda value: value != 0, condition) for condition in conditions]
    with budget.share(0.25) as part:
        undecided = solver.integrate(all_of([is_undefined, *not_ruled_out]), part).value
    return all_of([holds, negation(is_undefined)]), undecided


def _probe(nodes: Sequence[Node], budget: CallBudget) -> Floats:
    """The nodes' values at points that reach well into the tails."""
    function = PointFunction(nodes)
    dimension = len(function.sources)
    count = min(math.ceil(budget.left / 32), 1024, max(16, 2**20 // dimension))
    budget.spend(count)
    scores = np.random.default_rng(0).standard_normal((dimension, count)) * np.linspace(1, 3, count)
    scores = np.clip(scores, -BLACK_BOX_SCORE, BLACK_BOX_SCORE)
    return function.at_values(source_values(function.sources, scores))[0]


def never_holds(bound: float) -> UncertaintyError:
    """The error for a condition whose probability is at most `bound`."""
    if not bound:
        return UncertaintyError("the condition never holds")
    return UncertaintyError(
        f"the condition never holds, or is too rare to resolve: its probability is below {2 * bound:.1g}"
    )


class ConditionGroup(NamedTuple):
    """Conditions that share sources with one another, and with no other group."""

    conditions: list[Node]
    event: Event
    undefined: float  # the probability that they compare NaN, given that they do not fail
    budget: CallBudget


def restrict(
    nodes: Sequence[Node], conditions: Sequence[Node], calls: CallBudget | None
) -> tuple[list[Node], list[ConditionGroup]]:
    """The nodes over restricted sources, and the groups of conditions that are still to be applied.

    Conditions on black boxes share `calls`, if the number of calls is limited.
    """
    parts = [part for each in conditions for part in operands(each, ufuncs.both)]
    if not all(part for part in parts if not isinstance(part, Node)):
        raise never_holds(0.0)
    tests = [part for part in parts if isinstance(part, Node)]
    groups = [[tests[place] for place in group] for group in independent_groups([[test] for test in tests])]
    replacements: dict[Node, Node] = {}
    remaining, defined, sources = [], 1.0, set(walk(nodes)[0])
    for members, budget in zip(groups, call_budget.budgets_for(groups, calls), strict=True):
        event, undecided = conditioning_event(members, budget)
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
            remaining.append(ConditionGroup(members, event, undecided, budget))
            continue
        defined *= 1 - undecided
    return [with_undefined(node, 1 - defined) for node in substitute(nodes, replacements)], remaining


def under_groups(node: Node, groups: Sequence[ConditionGroup]) -> Node:
    """The node under the groups that share a source with it. The others only add their undefined share."""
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


def _restricted_sources(event: Event, budget: CallBudget) -> dict[Node, Node] | None:
    """What stands in for each source, if the event concerns one source or one sum of normal ones."""
    if event is ALWAYS:
        return {}
    values = compared_values(event)
    sources = cast(list[Source], walk(values)[0])
    if len(sources) == 1:
        state = LimitState(event, budget)
        return None if sources[0].law.undefined or search.oscillates(state) else {sources[0]: _given(state)}
    moments = normal_moments([*values, *sources]) if len(values) == 1 else None
    if moments is None or not moments[1][0, 0] > 0:
        return None
    (mean, *_), (variance, *covariances) = moments[0].tolist(), moments[1][0].tolist()
    total = Source(laws.normal(), mean, math.sqrt(variance))
    restricted = _given(LimitState(with_value(event, total), budget))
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
