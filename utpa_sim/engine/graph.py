"""The expression graph. Nodes never change, so threads can share them."""

import copy
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import decimals
from utpa_sim.errors import TooLargeError
from utpa_sim.support import Floats

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_NODES = 500_000

# What the planner needs to know of an operation. The kinds from STEP on are discontinuous.
SOURCE = 0
LINEAR = 1  # affine in each argument while the others are held still
CURVED = 2  # anything else
STEP = 3  # takes separate values only, like floor
JUMP = 4  # continuous but for jumps, like the remainder
COMPARE = 5  # arguments: a value and a constant threshold
GIVEN = 6  # arguments: a value and the event it is conditioned on
MIXTURE = 7  # arguments: a discrete source that picks a part, then the parts


class Node:
    """`function(*args)`, where an argument is a node, a float or a constant array.

    When it runs, a node's value has its own `shape` first and the axes of the grid last. `cost` is a rough
    time in nanoseconds for one point of the grid. Unless `denominator` is 0, every value is a whole number
    over it, and is rounded to that when it runs, so that 0.1 + 0.2 is 0.3.
    """

    __slots__ = ("args", "cost", "denominator", "function", "kind", "shape")

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kind: int = CURVED,
        shape: tuple[int, ...] = (),
        cost: float = 2.0,
    ) -> None:
        self.function = function
        self.args = args
        self.kind = kind
        self.shape = shape
        self.cost = cost
        self.denominator = int(kind == COMPARE)
        # Most nodes have a continuous first argument, which is quick to see.
        if kind != COMPARE and args and (kind >= STEP or getattr(args[0], "denominator", True)):
            self.denominator = decimals.of_operation(function, args)


class Source(Node):
    """A leaf: `loc + scale · X`, where X follows `law` and is independent of every other leaf."""

    __slots__ = ("law", "loc", "scale")

    def __init__(self, law: Law, loc: float = 0.0, scale: float = 1.0) -> None:
        self.args = self.shape = ()
        self.kind = SOURCE
        self.cost = 20.0
        self.law = law
        self.loc = loc
        self.scale = scale
        self.denominator = decimals.of_source(law, loc, scale) if law.is_discrete else 0

    def placed(self, values: Floats) -> Floats:
        """Values of X as values of this source."""
        if self.scale != 1:
            values = self.scale * values
        return self.loc + values if self.loc else values


def marked(**facts: Any) -> Callable[[Function], Function]:
    """Sets facts on a function or class, which `is_opaque` and `decimals.of_operation` read."""

    def mark(function: Function) -> Function:
        for name, fact in facts.items():
            setattr(function, name, fact)
        return function

    return mark


built_in = marked(is_built_in=True)  # for one of the library's own that runs no user's code


def is_opaque(node: Node) -> bool:
    """Whether the operation may run a user's code, which could be slow, or unsafe on two threads."""
    if node.kind != CURVED:
        return False
    return not (isinstance(node.function, np.ufunc) or hasattr(node.function, "is_built_in"))


def walk(roots: Iterable[Node], stop: Container[Node] = ()) -> tuple[list[Node], list[Node]]:
    """The leaves and the operations under the roots, arguments first. Nodes in `stop` count as leaves."""
    leaves: list[Node] = []
    operations: list[Node] = []
    seen: set[Node] = set()
    path: list[Any] = []
    arguments = iter(roots)
    while True:
        for node in arguments:
            if isinstance(node, Node) and node not in seen:
                seen.add(node)
                if node.kind == SOURCE or node in stop:
                    leaves.append(node)
                else:
                    path.append((node, arguments))
                    arguments = iter(node.args)
                    break
        else:
            if not path:
                break
            node, arguments = path.pop()
            operations.append(node)
    if len(seen) > MOST_NODES:
        raise TooLargeError(f"the expression has {len(seen):,} operations; the limit is {MOST_NODES:,}")
    return leaves, operations


def operations_under(roots: Iterable[Node]) -> list[Node]:
    """Those of `walk` in no order, a layer at a time, which is quicker for many shallow roots."""
    seen: set[Node] = set()
    layer = set(roots)
    while layer:
        seen |= layer
        layer = {arg for node in layer for arg in node.args if isinstance(arg, Node)} - seen
    return [node for node in seen if node.kind != SOURCE]


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The same expressions with some nodes replaced. The replacements themselves are taken as they are."""
    rebuilt = dict(replacements)
    for node in walk(roots, stop=replacements)[1]:
        if any(isinstance(arg, Node) and arg in rebuilt for arg in node.args):
            args = tuple(rebuilt.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args)
            rebuilt[node] = Node(node.function, args, node.kind, node.shape, node.cost)
    return [rebuilt.get(root, root) for root in roots]


def clone(roots: list[Node]) -> list[Node]:
    """The same expressions over new sources."""
    return substitute(roots, {leaf: copy.copy(leaf) for leaf in walk(roots)[0]})
