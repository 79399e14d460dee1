"""How many points a question may evaluate its expression at."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from utpa_sim.arithmetic.black_box import RECHECKED_BATCH, RECHECKED_POINTS, black_boxes
from utpa_sim.engine.graph import Node, walk
from utpa_sim.engine.sizes import check_work
from utpa_sim.errors import UncertaintyError, whole_number

# Estimated nanoseconds. They depend on the expression alone, never on a clock, so results are reproducible.
_DEFAULT_WORK, _SOURCE_COST = 1e9, 40.0
_FEWEST_POINTS, _MOST_POINTS = 30_000, 2**21
_MOST_CALLS, _MOST_VECTORIZED_CALLS = 150_000, 500_000
FEWEST_CALLS = 16


class OutOfCallsError(Exception):
    """A search asked for more points than its budget has left."""


@dataclass
class CallBudget:
    """How many points may still be evaluated, and the error, as a share of a probability, that is enough."""

    left: int
    tolerance: float

    def spend(self, count: int) -> None:
        if count > self.left:
            raise OutOfCallsError
        self.left -= count

    @contextlib.contextmanager
    def share(self, fraction: float, parts: int = 1) -> Iterator["CallBudget"]:
        """A part of this budget, for one of `parts` errors that add up. Its unspent calls are returned."""
        part = CallBudget(int(self.left * fraction), self.tolerance / math.sqrt(parts))
        self.left -= part.left
        yield part
        self.left += part.left


def checked_limit(max_calls: int | None) -> int | None:
    return None if max_calls is None else whole_number("max_calls", max_calls, FEWEST_CALLS, 2**40)


def default_limit(nodes: Sequence[Node]) -> int | None:
    """The `max_calls` that costly functions get if the user states none."""
    limits = [box.default_calls() for box in black_boxes(nodes)]
    return min((limit * len(limits) for limit in limits if limit), default=None)


def points_within(nodes: Sequence[Node], max_calls: int) -> int:
    """The points at which the nodes can be evaluated, with all their black boxes' calls within the limit.

    The calls that `apply` made to probe a function count too.
    """
    boxes = black_boxes(nodes)
    rechecks = RECHECKED_POINTS / RECHECKED_BATCH if max_calls >= RECHECKED_BATCH else 0
    per_point = len(boxes) * (1 + rechecks) or 1
    points = int((max_calls - sum(box.trial_calls for box in boxes)) / per_point)
    if points < 8:
        raise UncertaintyError(f"max_calls={max_calls} is too few for {len(boxes)} uses of apply")
    return points


def budgets_for(groups: Sequence[Sequence[Node]], calls: CallBudget | None) -> list[CallBudget]:
    """One for each group of nodes. Those that run black boxes split `calls`, if it is given."""
    costly = sum(bool(black_boxes(group)) for group in groups)
    return [
        CallBudget(calls.left // costly, calls.tolerance)
        if calls and black_boxes(group)
        else budget_for(group, None)
        for group in groups
    ]


def budget_for(nodes: Sequence[Node], max_calls: int | None) -> CallBudget:
    """About a second's work, unless `max_calls` says how often the user's functions may run."""
    leaves, operations = walk(nodes)
    cost = sum(node.cost for node in leaves + operations) + _SOURCE_COST * len(leaves)
    points = min(max(int(_DEFAULT_WORK / cost), _FEWEST_POINTS), _MOST_POINTS)
    boxes = black_boxes(nodes)
    one_by_one = not all(box.vectorized for box in boxes)
    if boxes and (max_calls := max_calls or default_limit(nodes)):
        points = min(points_within(nodes, max_calls), _MOST_POINTS)
    elif boxes:
        points = min(points, _MOST_CALLS if one_by_one else _MOST_VECTORIZED_CALLS)
    check_work(points * cost, "use a smaller expression")
    return CallBudget(points, 0.02 if one_by_one else 0.01)
