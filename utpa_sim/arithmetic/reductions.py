"""NumPy's functions over the entries of an uncertain array: sums, statistics, products and norms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import terms, ufuncs
from utpa_sim.arithmetic.matrices import at_each_point
from utpa_sim.arithmetic.terms import Axes
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, array, axes_of, labelled, term_of
from utpa_sim.engine.graph import CURVED, Node
from utpa_sim.engine.program import PointFunction
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import generator


def fold(ufunc: np.ufunc, a: Operand, axis: Axes = None, keepdims: bool = False) -> Uncertain:
    return labelled(terms.fold(ufunc, term_of(a), axis, keepdims), () if keepdims else _axes_left(a, axis))


def _axes_left(a: Operand, axis: Axes) -> list[Any]:
    """The labels of the axes that a reduction does not run over."""
    if not (axes := axes_of(a)) or axis is None:
        return []
    return [each for k, each in enumerate(axes) if k not in np.mod(np.ravel(axis), len(axes))]


def _dot(a: Operand, b: Operand) -> Uncertain:
    a, b = array(a), array(b)
    return a @ b if a.shape and b.shape else a * b


def _norm(x: Uncertain, ord: float | str | None = None, axis: Axes = None) -> Uncertain:
    axes = np.lib.array_utils.normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)
    if (ord is None and (axis is None or len(axes) <= 2)) or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return fold(np.add, x**2, axes).sqrt()
    if isinstance(ord, str) or ord is None or len(axes) != 1:
        return at_each_point(np.linalg.norm, x, ord, axis)
    extreme = np.maximum if ord > 0 else np.minimum
    if math.isinf(ord):
        return fold(extreme, abs(x), axes)
    return fold(np.add, x != 0, axes) if ord == 0 else fold(np.add, abs(x) ** ord, axes) ** (1 / ord)


def _folding(ufunc: np.ufunc) -> Callable[..., Uncertain]:
    def reduce(
        a: Operand,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Operand = True,
    ) -> Uncertain:
        a = array(a)
        if where is not True:
            skipped = initial if ufunc.identity is None else ufunc.identity
            if skipped is None:
                raise UncertaintyError(f"{ufunc.__name__} needs initial= if it is given where=")
            chosen = Uncertain(ufuncs.where(term_of(where), term_of(a), term_of(skipped)))
            if chosen.shape != a.shape:
                raise UncertaintyError(f"where= does not fit the array's shape {a.shape}")
            a = chosen
        total = fold(ufunc, a, axis, keepdims)
        if initial is not None and array(initial).shape:
            raise UncertaintyError("initial= must be one number")
        return total if initial is None else ufunc(total, initial)

    return reduce


def _count(a: Uncertain, axis: Axes = None, *, keepdims: bool = False) -> Uncertain:
    return fold(np.add, a if ufuncs.is_event(term_of(a)) else a != 0, axis, keepdims)


def _any(a: Uncertain, axis: Axes = None, *, keepdims: bool = False) -> Uncertain:
    return _count(a, axis, keepdims=keepdims) > 0


def _all(a: Uncertain, axis: Axes = None, *, keepdims: bool = False) -> Uncertain:
    return fold(np.add, a == 0, axis, keepdims) == 0


def _mean(a: Uncertain, axis: Axes = None, *, keepdims: bool = False) -> Uncertain:
    total = fold(np.add, a, axis, keepdims)
    return total / (a.size // max(total.size, 1))


def _var(a: Uncertain, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Uncertain:
    if not a.shape:
        raise UnsupportedError("np.var and np.std run over an array's entries: use evaluate(x).std()")
    total = fold(np.add, (a - _mean(a, axis, keepdims=True)) ** 2, axis, keepdims)
    return total / max(a.size // max(total.size, 1) - ddof, 0)


def _std(a: Uncertain, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Uncertain:
    return _var(a, axis, ddof=ddof, keepdims=keepdims).sqrt()


def _without_missing(reduce: Callable[..., Uncertain]) -> Callable[..., Uncertain]:
    def of_present(a: Any, axis: int | None = None) -> Uncertain:
        if axis is not None:
            rows = np.moveaxis(a, axis, -1)
            found = array([*map(of_present, rows.reshape(-1, rows.shape[-1]))]).reshape(rows.shape[:-1])
            return labelled(term_of(found), _axes_left(a, axis))
        function = PointFunction([*map(terms.as_entry, terms.entries(term_of(a)).flat)])
        trials = function.at_scores(generator(0).standard_normal((len(function.sources), 16)))[0]
        return reduce(a.ravel()[~np.isnan(trials).all(axis=1)])

    return of_present


def _average(a: Operand, axis: Axes = None, weights: ArrayLike | None = None) -> Uncertain:
    a = array(a)
    if weights is None:
        return _mean(a, axis)
    shares = array(weights)
    if shares.shape != a.shape:
        if not isinstance(axis, int) or shares.shape != (a.shape[axis],):
            raise UncertaintyError("the weights must have the array's shape, or the length of one given axis")
        shares = shares.reshape([-1 if k == axis % a.ndim else 1 for k in range(a.ndim)])
    return fold(np.add, a * shares, axis) / fold(np.add, shares, axis)


def _by_order(function: Callable[..., Any], keeps_shape: bool) -> Callable[..., Uncertain]:
    def ordered(a: Uncertain) -> Uncertain:
        if a.ndim != 1 or not a.size:
            return at_each_point(np.sort if keeps_shape else np.median, a)
        scalars = tuple(map(terms.as_node, terms.entries(term_of(a))))
        return Uncertain(Node(function, scalars, CURVED, a.shape if keeps_shape else (), 20.0 * len(a)))

    return ordered


IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: _folding(np.add),
    np.prod: _folding(np.multiply),
    np.max: _folding(np.maximum),
    np.amax: _folding(np.maximum),
    np.min: _folding(np.minimum),
    np.amin: _folding(np.minimum),
    np.any: _any,
    np.all: _all,
    np.count_nonzero: _count,
    np.mean: _mean,
    np.nanmean: _without_missing(_mean),
    np.nansum: _without_missing(_folding(np.add)),
    np.average: _average,
    np.var: _var,
    np.std: _std,
    np.sort: _by_order(ufuncs.in_order, keeps_shape=True),
    np.median: _by_order(ufuncs.middle, keeps_shape=False),
    np.dot: _dot,
    np.linalg.norm: _norm,
}
