"""Reads the logic of an event from its graph: `min(a, b) < 0` is `a < 0` or `b < 0`, and so on."""

import math
import operator
from collections.abc import Callable
from typing import cast

import numpy as np

from utpa_sim.analysis.rare_events.events import (
    ALWAYS,
    NEVER,
    Event,
    Inequality,
    all_of,
    any_of,
    at_least,
    negation,
)
from utpa_sim.arithmetic import terms, ufuncs
from utpa_sim.engine.bounds import Bounds, bounds_of
from utpa_sim.engine.graph import LINEAR, SOURCE, STEP, Node, Source, walk
from utpa_sim.engine.program import run, values_at_scores
from utpa_sim.support import Floats

Scalar = Node | float
# Past these, the rest of an event is left as one inequality. That is still right, but guides a search less.
_MOST_STEPS, _DEEPEST, _LARGEST_ARRAY = 20_000, 60, 512
_EXPANDABLE = (np.minimum, np.maximum, np.absolute, ufuncs.choose)
_LOGIC = (ufuncs.both, ufuncs.either, ufuncs.exactly_one, ufuncs.opposite, ufuncs.zero_or_one)
_ANALYTIC = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.exp, np.sin, np.cos}
_TRIAL_POINTS = 8


def event_of(node: Node) -> Event:
    """The event that the node, which has no conditions, is not 0."""
    return _LogicReader().truth(node, 0)


def holds_where(test: Callable[..., np.ndarray], *nodes: Node) -> Event:
    """The event that a test of the nodes' values is true."""
    return Inequality(Node(lambda *values: test(*values).astype(float), nodes, STEP), 0.5, False, True)


class _LogicReader:
    """Expands comparisons of `min`, `max`, `abs`, `where` and counts into logic over plain inequalities."""

    def __init__(self) -> None:
        self._bounds: dict[Node, Bounds] = {}
        self._steps = 0

    def _may_expand(self, depth: int, steps: int = 1) -> bool:
        self._steps += steps
        return self._steps < _MOST_STEPS and depth < _DEEPEST

    def truth(self, node: Scalar, depth: int) -> Event:
        if not isinstance(node, Node):
            return ALWAYS if node else NEVER
        node = _entry_of_logic(node)
        function, depth = _function(node), depth + 1
        if not ufuncs.is_event(node):
            return negation(self._equal(node, 0.0, depth))
        if function is ufuncs.zero_or_one or not self._may_expand(depth):
            inner = node.args[0] if function is ufuncs.zero_or_one else None
            if isinstance(inner, Node) and ufuncs.is_event(_entry_of_logic(inner)):
                return self.truth(inner, depth)
            return Inequality(node, 0.5, False, True)
        if isinstance(function, ufuncs.Comparison):
            value, threshold = node.args
            return self._compare(function.operator, value, threshold, depth)
        if function is ufuncs.opposite:
            return negation(self.truth(node.args[0], depth))
        if function is ufuncs.exactly_one:
            self._steps *= 2  # both parts occur twice
            first, second = (self.truth(arg, depth) for arg in node.args)
            return all_of([any_of([first, second]), negation(all_of([first, second]))])
        parts = [self.truth(arg, depth) for arg in operands(node, function)]
        return all_of(parts) if function is ufuncs.both else any_of(parts)

    def _compare(self, test: np.ufunc, value: Node, threshold: float, depth: int) -> Event:
        if math.isnan(threshold):
            return NEVER
        if test in (np.equal, np.not_equal):
            equal = self._equal(value, threshold, depth)
            return equal if test is np.equal else negation(equal)
        below = self._below(value, threshold, test in (np.less, np.greater_equal), depth)
        return below if test in (np.less, np.less_equal) else negation(below)

    def _equal(self, value: Node, threshold: float, depth: int) -> Event:
        if has_no_point_mass(value):
            return NEVER
        at_most, less = (self._below(value, threshold, strict, depth) for strict in (False, True))
        return all_of([at_most, negation(less)])

    def _below(self, left: Scalar, right: Scalar, strict: bool, depth: int) -> Event:
        """left < right, or left ≤ right. Each step is exact in floating point, so ties keep their side."""
        if not isinstance(left, Node):
            if isinstance(right, Node):
                return negation(self._below(right, left, not strict, depth))
            return ALWAYS if (left < right if strict else left <= right) else NEVER
        left, depth = _entry_of_logic(left), depth + 1
        if self._may_expand(depth):
            expanded = self._expand(left, right, strict, depth)
            if expanded is not None:
                return expanded
            if isinstance(right, Node) and _is_expandable(right):
                return negation(self._below(right, left, not strict, depth))
        if isinstance(right, Node):
            left, right = Node(np.subtract, (left, right), LINEAR), 0.0
        return self._inequality(left, right, strict)

    def _expand(self, left: Node, right: Scalar, strict: bool, depth: int) -> Event | None:
        def below(value: Scalar, limit: Scalar = right) -> Event:
            return self._below(value, limit, strict, depth)

        function = _function(left)
        if function in (np.minimum, np.maximum):
            parts = map(below, operands(left, function))
            return any_of(parts) if function is np.minimum else all_of(parts)
        if ranked := _order_statistic(left):
            rank, values = ranked
            return at_least(rank + 1, map(below, values))
        if function is np.absolute:
            return all_of([below(left.args[0]), below(_negative(right), left.args[0])])
        if function is ufuncs.choose:
            chosen, yes, no = self.truth(left.args[0], depth), *map(below, left.args[1:])
            return any_of([all_of([chosen, yes]), all_of([negation(chosen), no])])
        if isinstance(right, Node):
            return None
        if function is np.negative:
            return below(-right, left.args[0])
        if function is np.subtract and right == 0 and any(map(_is_expandable, left.args)):
            return below(*left.args)
        # Python's `sum` starts from 0.
        added = (part for part in operands(left, np.add) if part != 0)
        counted = [_entry_of_logic(part) if isinstance(part, Node) else part for part in added]
        if (
            math.isfinite(right)
            and all(map(ufuncs.is_event, counted))
            and self._may_expand(depth, len(counted))
        ):
            too_many = math.ceil(right) if strict else math.floor(right) + 1
            return negation(at_least(too_many, [self.truth(part, depth) for part in counted]))
        return None

    def _inequality(self, value: Node, threshold: float, strict: bool) -> Event:
        low, high = bounds_of(value, self._bounds)
        if value.denominator:  # The bounds have the rounding errors that the decimal values are rid of.
            low, high = np.rint(np.array([low, high]) * float(value.denominator)) / float(value.denominator)
        touches = threshold in (low, high) and has_no_point_mass(value)
        if low > threshold or (low == threshold and (strict or touches)):
            return NEVER
        if high < threshold or (high == threshold and (not strict or touches)):
            return ALWAYS
        return Inequality(value, threshold, True, strict)


def _function(node: object) -> object:
    """The node's operation. Folding a small array counts as the operation that it folds with."""
    function = getattr(node, "function", None)
    if isinstance(function, terms.Reduction) and isinstance(node, Node):
        return function.ufunc if math.prod(node.args[0].shape) <= _LARGEST_ARRAY else None
    return function


def _is_expandable(value: Scalar) -> bool:
    return _function(value) in _EXPANDABLE or _order_statistic(value) is not None


def _order_statistic(value: Scalar) -> tuple[int, tuple[Node, ...]] | None:
    """If the value is the k-th smallest of some others, counted from 0: k, and those others."""
    if not isinstance(value, Node) or value.kind == SOURCE:
        return None
    if value.function is ufuncs.middle and len(value.args) % 2:
        return len(value.args) // 2, value.args
    if (
        isinstance(value.function, operator.itemgetter)
        and _function(array := value.args[0]) is ufuncs.in_order
    ):
        leaves, operations = walk(array.args)
        # Sorting puts NaN last, where a comparison with it is neither true nor false.
        if all(step.kind == LINEAR for step in operations) and not any(
            cast(Source, s).law.undefined for s in leaves
        ):
            return int(value.function(np.arange(len(array.args)))), array.args
    return None


def _negative(value: Scalar) -> Scalar:
    return Node(np.negative, (value,), LINEAR) if isinstance(value, Node) else -value


def operands(node: Node, function: object) -> list[Scalar]:
    """a, b and c, for any nesting of one associative function such as f(f(a, b), c)."""
    found: list[Scalar] = []
    waiting: list[Scalar] = [node]
    while waiting:
        item = waiting.pop()
        is_full = len(found) + len(waiting) > _MOST_STEPS
        if not isinstance(item, Node) or _function(item) is not function or is_full:
            found.append(item)
        elif isinstance(item.function, terms.Reduction):
            found += [_entry(item.args[0], index) for index in np.ndindex(item.args[0].shape)]
        else:
            waiting += item.args[::-1]
    return found


def _entry(array: terms.Term, index: tuple[int, ...]) -> Scalar:
    """One entry of an array, broadcast as needed. Elementwise logic is done on that entry alone."""
    shape = terms.shape_of(array)
    own = tuple(k % n for k, n in zip(index[len(index) - len(shape) :], shape, strict=True))
    if not isinstance(array, Node):
        return float(np.asarray(array)[own])
    if not shape:
        return array
    if isinstance(array.function, ufuncs.Comparison) or array.function in (*_LOGIC, *_EXPANDABLE):
        return Node(array.function, tuple(_entry(arg, own) for arg in array.args), array.kind)
    return Node(operator.itemgetter(own), (array,), LINEAR, cost=0.0)


def _entry_of_logic(node: Node) -> Node:
    """The same value, but an entry of an array of events becomes an event of its own."""
    if isinstance(_function(node), operator.itemgetter):
        array = node.args[0]
        if ufuncs.is_event(array):
            index = tuple(node.function(np.moveaxis(np.indices(array.shape), 0, -1)))
            return cast(Node, _entry(array, index))
    return node


def has_no_point_mass(node: Node) -> bool:
    """Whether the node is known to take no single value with positive probability.

    That holds for an analytic function of continuous sources, unless it is constant.
    """
    leaves, operations = walk([node])
    if not all(step.function in _ANALYTIC and not step.shape for step in operations):
        return False
    values: dict[Node, Floats] = {}
    rng = np.random.default_rng(0)
    for leaf in leaves:
        if not isinstance(leaf, Source) or leaf.law.is_point.any():
            return False
        values[leaf] = values_at_scores(leaf, rng.standard_normal(_TRIAL_POINTS))
    run(operations, values, 1)
    with np.errstate(all="ignore"):
        rounding = 1e-12 * max(np.abs(value).max() for value in values.values())
        return bool(np.ptp(values[node]) > rounding)
