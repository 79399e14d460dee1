"""Bounds that an expression's value cannot pass, by interval arithmetic.

They can be wider than its true range: a source that is used twice counts as two, and an operation that is
not listed here can give anything.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, cast

import numpy as np
from scipy import special

from utpa_sim.distributions.piecewise import Law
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

Range = tuple[float, float]
_ANYTHING = (-math.inf, math.inf)
# Monotone in each argument while the others are held still, so the extremes lie at the corners.
_AT_CORNERS = {np.add, np.subtract, np.multiply, np.negative, np.minimum, np.maximum, np.exp, np.tanh}
_AT_CORNERS |= {np.arctan, np.floor, np.ceil, np.rint, np.sign, np.cbrt, special.erf, special.expit}
_ON_POSITIVES = {np.sqrt, np.log, np.log10, np.log2}


@np.errstate(all="ignore")
def bounds_of(root: Node) -> Bounds:
    leaves, operations = walk([root])
    known: dict[Node, Bounds] = {}
    for source in cast(list[Source], leaves):
        low, high = sorted(source.loc + source.scale * end for end in source.law.bounds)
        known[source] = low, high
    for node in operations:
        args = [known[arg] if isinstance(arg, Node) else (np.min(arg), np.max(arg)) for arg in node.args]
        low, high = _of_operation(node, args)
        known[node] = (float(low), float(high)) if low <= high else ANYTHING
    return known[root]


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
    if function in _DOMAINS:
        return _at_corners(function, [np.clip(arg, *_DOMAINS[function]) for arg in args])
    if function in _EVEN:
        return _at_corners(function, [*map(_size, args)])
    if function is np.multiply:
        return _at_corners(np.square, [_size(args[0])]) if node.args[0] is node.args[1] else _product(*args)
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


def omitted_mass(law: Law) -> tuple[float, float]:
    """Roughly how much probability was cut from the lower and the upper tail to tabulate the law."""
    if law.exact_quantiles is not None or len(law.masses) < 16:
        return 0.0, 0.0
    # A tail that was cut fades out; a true bound does not. A power law's remainder is about n last masses.
    pieces = len(law.masses) if law.is_discrete else 100
    lower, upper = (float(mass) * pieces if mass < 1e-9 else 0.0 for mass in law.masses[[0, -1]])
    return lower, upper


class Ranges:
    """What is certain about each node's values, wherever they are defined."""

    def __init__(self) -> None:
        self._ranges: dict[Node, Range] = {}

    def of(self, node: Node) -> Range:
        leaves, operations = walk([node], stop=self._ranges)
        with np.errstate(all="ignore"):
            for leaf in leaves:
                if leaf not in self._ranges and isinstance(leaf, Source):
                    self._ranges[leaf] = _support(leaf)
            for operation in operations:
                low, high = self._image(operation)
                self._ranges[operation] = (low, high) if low <= high else _ANYTHING
        return self._ranges[node]

    def _image(self, node: Node) -> Range:
        if node.shape or not all(isinstance(arg, Node | float) for arg in node.args):
            return _ANYTHING
        function, first, last = node.function, node.args[0], node.args[-1]
        sides = [self._ranges[arg] if isinstance(arg, Node) else (arg, arg) for arg in node.args]
        low, high = sides[0]
        magnitude = (max(low, -high, 0.0), max(-low, high))
        if node.kind == MIXTURE:
            return min(side[0] for side in sides[1:]), max(side[1] for side in sides[1:])
        if function in (np.sin, np.cos):
            return -1.0, 1.0
        is_even_power = function is np.power and isinstance(last, float) and last % 2 == 0
        if function in (np.absolute, np.square) or is_even_power:
            sides[0] = magnitude
        elif function is np.subtract and first is last:
            return 0.0, 0.0
        elif function is np.multiply and first is last:
            sides = [magnitude, magnitude]
        elif function in _ON_POSITIVES or (function is np.power and low >= 0):
            sides[0] = (max(low, 0.0), high)
        elif function is np.divide:
            if sides[1][0] <= 0 <= sides[1][1]:
                return _ANYTHING
        elif function not in _AT_CORNERS:
            return _ANYTHING
        corners = function(*np.ix_(*map(np.array, sides)))
        if function is np.multiply:
            corners = np.where(np.isnan(corners), 0.0, corners)  # 0 times a value without bound
        return float(corners.min()), float(corners.max())


def _support(source: Source) -> Range:
    law = source.law
    ends = law.knots[[0, -1]]
    if law.exact_quantiles is not None:
        limits = np.concatenate([quantile(np.zeros(1)) for quantile in law.exact_quantiles])
        ends = np.where(np.isnan(limits), _ANYTHING, limits)
    ends = source.placed(np.where(np.array(omitted_mass(law)) > 0, _ANYTHING, ends))
    return float(ends.min()), float(ends.max())
