"""Bounds that an expression's value cannot pass, by interval arithmetic.

They can be wider than its true range: a source that is used twice counts as two, and an operation that is
not listed here can give anything.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from utpa_sim.engine.graph import COMPARE, GIVEN, MIXTURE, Node, Source, walk

Bounds = tuple[float, float]
ANYTHING = (-math.inf, math.inf)

# Monotone in each argument over its domain, so the extremes lie at corners.
_DOMAINS: dict[Callable[..., Any], Bounds] = {
    **dict.fromkeys((np.add, np.subtract, np.negative, np.maximum, np.minimum, np.logaddexp), ANYTHING),
    **dict.fromkeys((np.exp, np.exp2, np.expm1, np.cbrt, np.sinh, np.tanh, np.arcsinh, np.arctan), ANYTHING),
    **dict.fromkeys((np.floor, np.ceil, np.rint, np.trunc, np.sign, np.radians, np.degrees), ANYTHING),
    **dict.fromkeys((special.erf, special.erfc, special.expit, special.ndtr), ANYTHING),
    **dict.fromkeys((np.sqrt, np.log, np.log2, np.log10), (0.0, math.inf)),
    **dict.fromkeys((np.arcsin, np.arccos, np.arctanh), (-1.0, 1.0)),
    np.log1p: (-1.0, math.inf),
}
_EVEN = (np.absolute, np.fabs, np.square, np.cosh, np.hypot)  # monotone in the arguments' sizes


@np.errstate(all="ignore")
def bounds_of(root: Node, cache: dict[Node, Bounds] | None = None) -> Bounds:
    """The bounds wherever the value is defined. Calls on one graph may share a `cache`."""
    known = {} if cache is None else cache
    leaves, operations = walk([root], stop=known)
    for leaf in leaves:
        if isinstance(leaf, Source):
            low, high = sorted(leaf.loc + leaf.scale * end for end in leaf.law.bounds)
            known[leaf] = low, high
    for node in operations:
        args = [known[arg] if isinstance(arg, Node) else _of_constant(arg) for arg in node.args]
        low, high = _of_operation(node, args)
        known[node] = (float(low), float(high)) if low <= high else ANYTHING
    return known[root]


def _of_constant(value: Any) -> Bounds:
    return (value, value) if isinstance(value, float) else (value.min(), value.max())


def _of_operation(node: Node, args: list[Bounds]) -> Bounds:
    function = node.function
    if node.kind == COMPARE:
        return 0.0, 1.0
    if node.kind == GIVEN:
        return args[0]
    if node.kind == MIXTURE:
        return min(low for low, _ in args[1:]), max(high for _, high in args[1:])
    if not isinstance(function, np.ufunc):
        return ANYTHING
    if function is np.subtract and node.args[0] is node.args[1]:
        return 0.0, 0.0
    if function in _DOMAINS:
        least, most = _DOMAINS[function]
        return _at_corners(function, [[min(max(end, least), most) for end in arg] for arg in args])
    if function in _EVEN:
        return _at_corners(function, [*map(_size, args)])
    if function is np.multiply:
        return _at_corners(np.square, [_size(args[0])]) if node.args[0] is node.args[1] else _product(*args)
    if function is np.divide and not args[1][0] <= 0 <= args[1][1]:
        return _at_corners(function, args)  # a · (1 / b) could round past a threshold
    if function is np.divide:
        return _product(args[0], _reciprocal(args[1]))
    if function is np.reciprocal:
        return _reciprocal(args[0])
    if function is np.power:
        return _power(*args)
    if function in (np.sin, np.cos):
        return _wave(function, *args[0])
    if function is np.remainder:
        return min(args[1][0], 0.0), max(args[1][1], 0.0)
    return ANYTHING


def _at_corners(function: Callable[..., Any], args: list[Any]) -> Bounds:
    values = function(*np.array([*product(*args)]).T)
    values = values[~np.isnan(values)]  # as ∞ − ∞, which lies between the other corners
    return (values.min(), values.max()) if len(values) else ANYTHING


def _size(value: Bounds) -> Bounds:
    low, high = value
    return max(low, -high, 0.0), max(-low, high)


def _product(first: Bounds, second: Bounds) -> Bounds:
    return _at_corners(lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), [first, second])


def _reciprocal(value: Bounds) -> Bounds:
    low, high = value
    if low < 0 < high:
        return ANYTHING
    return 1 / high if high else -math.inf, 1 / low if low else math.inf


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    if base[0] >= 0:
        return _at_corners(np.power, [base, exponent])
    if exponent[0] != exponent[1]:
        return ANYTHING
    if exponent[0] % 2 == 1:
        return _at_corners(np.power, [base, exponent]) if exponent[0] > 0 else ANYTHING
    return _at_corners(np.power, [_size(base), exponent])  # an even power, or none of a negative base


def _wave(function: np.ufunc, low: float, high: float) -> Bounds:
    """A sine or cosine has its extremes at the ends, or at multiples of a quarter turn."""
    if not high - low < 2 * math.pi:
        return -1.0, 1.0
    quarters = (math.ceil(low / (math.pi / 2)) + np.arange(4.0)) * (math.pi / 2)
    return _at_corners(function, [[low, high, *quarters[quarters < high]]])
