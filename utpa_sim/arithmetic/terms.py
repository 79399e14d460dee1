"""Builds graph nodes with NumPy's broadcasting rules.

A term is a float, a constant array, a node, or an object array of scalar nodes and floats. An
array-valued node costs one NumPy call; an object array keeps separate sources apart, so that the planner
can still compress a long sum of them one step at a time.
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from utpa_sim.distributions.piecewise import UNDEFINED, Law
from utpa_sim.engine.graph import CURVED, LINEAR, MOST_NODES, Node, Source, built_in
from utpa_sim.errors import NeverDefinedError, TooLargeError, UncertaintyError
from utpa_sim.support import Floats

Term: TypeAlias = float | Node | NDArray[Any]
Axes: TypeAlias = int | tuple[int, ...] | None
MOST_ENTRIES = 2**20
_ZERO = Law.of_points(np.zeros(1))


def shape_of(term: Term) -> tuple[int, ...]:
    return term.shape if isinstance(term, Node | np.ndarray) else ()


def is_split(term: Term) -> TypeGuard[NDArray[np.object_]]:
    return isinstance(term, np.ndarray) and term.dtype == object


def is_constant(term: Term) -> TypeGuard[float | Floats]:
    return not isinstance(term, Node) and not is_split(term)


def tidy(result: Any) -> Term:
    """What NumPy returned, as a term."""
    if isinstance(result, Node):
        return result
    return result if np.ndim(result) else tidy(result.item()) if is_split(result) else float(result)


def as_node(term: Term) -> Node:
    if isinstance(term, Node):
        return term
    if not math.isfinite(term):
        raise NeverDefinedError(f"the result is {term} for every value of its inputs")
    return Source(_ZERO, float(term))


def as_entry(term: Term) -> Node:
    """Like `as_node`, but one entry of an array may be missing."""
    return as_node(term) if isinstance(term, Node) or math.isfinite(term) else Source(UNDEFINED)


def check_size(shape: tuple[int, ...], limit: int = MOST_NODES) -> None:
    if math.prod(shape) > limit:
        raise TooLargeError(f"an uncertain array of shape {shape} is past the limit of {limit:,} entries")


def entries(term: Term) -> NDArray[Any]:
    """The term as an object array of scalars."""
    if is_split(term):
        return term
    check_size(shape_of(term))
    if not isinstance(term, Node):
        return np.asarray(term).astype(object)
    args, indices = (term,), itertools.product(*map(range, term.shape))
    picks = (Node(operator.itemgetter(index), args, LINEAR, (), 0.0) if index else term for index in indices)
    return np.fromiter(picks, object, math.prod(term.shape)).reshape(term.shape)


def elementwise(function: Callable[..., Any], terms: tuple[Term, ...], kind: int, cost: float = 2.0) -> Term:
    scalar, uncertain = True, False
    for term in terms:
        if isinstance(term, Node):
            uncertain = True
            scalar = scalar and not term.shape
        elif not isinstance(term, float):
            scalar = False
    if scalar and uncertain:
        return Node(function, terms, kind, (), cost)
    shape = broadcast_shape(terms)
    if any(map(is_split, terms)):

        def build(*scalars: Term) -> Term:
            if isinstance(scalars[0], Node) or isinstance(scalars[-1], Node):  # the usual case, made quick
                return Node(function, scalars, kind, (), cost)
            return elementwise(function, scalars, kind, cost)

        return each(build, terms)
    if not uncertain:
        with np.errstate(all="ignore"):
            return tidy(function(*map(np.asarray, terms)))
    check_size(shape, MOST_ENTRIES)
    return Node(function, terms, kind, shape, cost * math.prod(shape))


def broadcast_shape(terms: tuple[Term, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*map(shape_of, terms))
    except ValueError:
        shapes = " and ".join(str(shape_of(term)) for term in terms)
        raise UncertaintyError(f"shapes {shapes} cannot be broadcast together") from None


def each(build: Callable[..., Term], terms: tuple[Term, ...]) -> Term:
    """`build` applied to each set of matching scalars."""
    shape = broadcast_shape(terms)
    check_size(shape)
    columns = [np.broadcast_to(entries(term), shape).ravel().tolist() for term in terms]
    return tidy(np.fromiter(map(build, *columns), object, math.prod(shape)).reshape(shape))


def rearrange(term: Term, move: Callable[[NDArray[Any]], Any]) -> Term:
    """Apply a function that only moves entries about: an index, a reshape, a transpose."""
    if not isinstance(term, Node):
        return tidy(move(np.asarray(term)))
    if not term.shape:
        return tidy(move(entries(term)))
    chosen = np.asarray(move(np.arange(math.prod(term.shape)).reshape(term.shape)))
    if not chosen.shape:
        index = tuple(map(int, np.unravel_index(chosen, term.shape)))
        return Node(operator.itemgetter(index), (term,), LINEAR, cost=0.0)
    check_size(chosen.shape, MOST_ENTRIES)
    return Node(Rearrangement(chosen, len(term.shape)), (term,), LINEAR, chosen.shape, chosen.size)


@dataclass(frozen=True, eq=False)
class Rearrangement:
    """The function of a node that takes these entries of a flattened array with `rank` axes."""

    chosen: NDArray[np.intp]
    rank: int

    def __call__(self, values: Floats) -> Floats:
        return values.reshape(-1, *values.shape[self.rank :])[self.chosen]


@built_in
@dataclass(frozen=True)
class Reduction:
    """The function of a node that folds an array-valued node."""

    ufunc: np.ufunc
    axes: tuple[int, ...]
    keepdims: bool

    def __call__(self, values: Floats) -> Floats:
        return self.ufunc.reduce(values, self.axes, keepdims=self.keepdims)


def fold(ufunc: np.ufunc, term: Term, axis: Axes = None, keepdims: bool = False) -> Term:
    """`ufunc.reduce` over the array's own axes."""
    shape = shape_of(term)
    axes = np.lib.array_utils.normalize_axis_tuple(
        tuple(range(len(shape))) if axis is None else axis, len(shape)
    )
    result_shape = tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes)
    kind = LINEAR if ufunc is np.add else CURVED
    if not axes:
        return term
    if is_constant(term) or 0 in shape:
        return tidy(
            ufunc.reduce(np.zeros(shape) if 0 in shape else np.asarray(term), axes, keepdims=keepdims)
        )
    if isinstance(term, Node):
        return Node(Reduction(ufunc, axes, keepdims), (term,), kind, result_shape, math.prod(shape))
    rows = np.moveaxis(entries(term), axes, range(-len(axes), 0)).reshape(math.prod(result_shape), -1)
    result = np.empty(len(rows), object)
    for k, row in enumerate(map(list, rows)):
        while len(row) > 1:  # in pairs, so that errors grow with the logarithm of the length
            paired = [elementwise(ufunc, pair, kind) for pair in zip(row[::2], row[1::2], strict=False)]
            row = paired + row[2 * len(paired) :]
        result[k] = row[0]
    return tidy(result.reshape(result_shape))


def matmul(left: Term, right: Term) -> Term:
    first, second = shape_of(left), shape_of(right)
    if not (0 < len(first) <= 2 and 0 < len(second) <= 2 and first[-1] == second[0]):
        raise UncertaintyError(f"@ needs vectors or matrices that match, not shapes {first} and {second}")
    shape = first[:-1] + second[1:]
    cost = 0.1 * math.prod(shape) * second[0] + math.prod(shape)
    if isinstance(right, Node) and is_constant(left):
        return Node(lambda x: np.tensordot(np.asarray(left), x, 1), (right,), LINEAR, shape, cost)
    if isinstance(left, Node) and is_constant(right):
        axis = len(first) - 1

        def product(x: Floats) -> Floats:
            result = np.tensordot(np.asarray(right), x, (0, axis))
            return result.swapaxes(0, 1) if len(shape) == 2 else result

        return Node(product, (left,), LINEAR, shape, cost)
    if len(second) == 2:
        left = rearrange(left, lambda x: x[..., None])
    return fold(np.add, elementwise(np.multiply, (left, right), LINEAR), len(first) - 1)
