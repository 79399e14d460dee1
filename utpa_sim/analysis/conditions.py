"""What `given` means to every method: all conditions in an expression, or in a list, hold at once."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utpa_sim.analysis.reliability import solver
from utpa_sim.analysis.reliability.events import Event, all_of, negation
from utpa_sim.analysis.reliability.limit_state import BLACK_BOX_SCORE, Budget, source_values
from utpa_sim.analysis.reliability.logic import event_of, holds_where
from utpa_sim.arithmetic.uncertain import under_condition
from utpa_sim.engine.graph import GIVEN, Node, walk
from utpa_sim.engine.points import PointFunction
from utpa_sim.errors import SharedConditionWarning, UncertaintyError
from utpa_sim.support import Floats

_MOST_COMPARED = 100  # entries of a list whose conditions are compared


class Case(NamedTuple):
    """Where all conditions hold and all is defined, and the probability that NaN leaves this undecided."""

    event: Event
    undecided: float


def separate(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The nodes without their conditions, and those conditions.

    A value that was written twice, as in `(x + y > 1) & (x + y < 2)`, becomes one node.
    """
    bare: dict[Node, Node] = {}
    by_form: dict[tuple[object, ...], Node] = {}
    conditions = []
    for node in walk(nodes)[1]:
        args = tuple(bare.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args)
        if node.kind == GIVEN:
            bare[node] = args[0]
            conditions.append(args[1])
            continue
        form = (id(node.function), *(arg.hex() if isinstance(arg, float) else id(arg) for arg in args))
        is_unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
        rebuilt = node if is_unchanged else Node(node.function, args, node.kind, node.shape, node.cost)
        bare[node] = by_form.setdefault(form, rebuilt)
    return [bare.get(node, node) for node in nodes], list(dict.fromkeys(conditions))


def warn_of_rival_conditions(nodes: Sequence[Node]) -> None:
    """`[x.given(a), x.given(b)]` looks like a comparison of two cases, but is one case."""
    if len(nodes) < 2:
        return
    cases = {
        frozenset(step.args[1] for step in walk([node])[1] if step.kind == GIVEN)
        for node in nodes[:_MOST_COMPARED]
    }
    everything = frozenset().union(*cases)
    sources = [source for case in cases for source in walk(case)[0]]
    if everything not in cases and len(set(sources)) < len(sources):
        message = "every entry of a list is under the conditions of all: to compare cases, ask one by one"
        warnings.warn(message, SharedConditionWarning, stacklevel=4)


def under(node: Node, conditions: Sequence[Node]) -> Node:
    for condition in conditions:
        node = Node(under_condition, (node, condition), GIVEN)
    return node


def case_of(conditions: Sequence[Node], budget: Budget, event: Node | None = None) -> Case:
    """The case that the conditions describe. If an event is asked about, that must be defined too."""
    checked = [*conditions] if event is None else [event, *conditions]
    values = _probe(checked, budget)
    if event is not None and not (np.isin(values[0], (0, 1)) | np.isnan(values[0])).all():
        raise UncertaintyError("expected an event, such as x > 0, not a number")
    holds = all_of(map(event_of, conditions))
    if not np.isnan(values).any():
        return Case(holds, 0.0)
    is_undefined = holds_where(lambda *values: np.isnan(sum(values)), *checked)
    not_ruled_out = [holds_where(lambda value: value != 0, condition) for condition in conditions]
    with budget.share(0.25) as part:
        undecided = solver.integrate(all_of([is_undefined, *not_ruled_out]), part).value
    return Case(all_of([holds, negation(is_undefined)]), undecided)


def _probe(nodes: Sequence[Node], budget: Budget) -> Floats:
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
