"""NumPy's array functions for uncertain values. Importing this module registers them."""

import inspect
import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms, ufuncs
from utpa_sim.arithmetic.uncertain import ARRAY_FUNCTIONS, Uncertain, term_of
from utpa_sim.engine.graph import CURVED, STEP, Node
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import real_array


def _register(function: Any, implementation: Callable[..., Any]) -> None:
    signature = inspect.signature(implementation)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"np.{function.__name__} on uncertain values: {error}") from None
        return implementation(*args, **kwargs)

    ARRAY_FUNCTIONS[function] = call


def _lift(value: Any) -> Any:
    return Uncertain(term_of(value))


def _folding(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: Uncertain(terms.fold(ufunc, term_of(a), axis, keepdims))


def _moving(function: Any) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: Uncertain(
        terms.rearrange(term_of(a), lambda x: function(x, *args, **kwargs))
    )


def _joining(function: Any) -> Callable[..., Any]:
    return lambda arrays, *args, **kwargs: Uncertain(
        function([terms.entries(term_of(array)) for array in arrays], *args, **kwargs)
    )


def _mapping(function: Any, kind: int = CURVED) -> Callable[..., Any]:
    """For a function that is elementwise in its first argument, the others being plain."""

    def implementation(x: Any, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(arg, Uncertain) for arg in (*args, *kwargs.values())):
            raise UnsupportedError(f"only the first argument of np.{function.__name__} may be uncertain")
        function(np.zeros(1), *args, **kwargs)  # so that bad arguments fail here, not at evaluation
        return Uncertain(terms.elementwise(lambda a: function(a, *args, **kwargs), (term_of(x),), kind, 20.0))

    return implementation


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def implementation(a: Any, axis: int | None = None) -> Any:
        rows = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
        return np.moveaxis(_lift(list(accumulate(rows, ufunc))), 0, axis or 0)

    return implementation


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    if not a.shape:
        raise UnsupportedError("np.var and np.std run over an array's entries: use evaluate(x).std()")
    total = np.sum((a - _mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1) - ddof)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(a, axis)
    a, weights = _lift(a), _lift(weights)
    if weights.ndim == 1 and axis is not None:
        return np.sum(np.moveaxis(a, axis, -1) * weights, -1) / np.sum(weights)
    return np.sum(a * weights, axis) / np.sum(weights, axis)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, bound in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        a = a if bound is None else ufunc(a, bound)
    return a


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise UncertaintyError("np.select needs as many choices as conditions")
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = np.where(_lift(condition), choice, default)
    return default


def _dot(a: Any, b: Any) -> Any:
    a, b = _lift(a), _lift(b)
    return a @ b if a.shape and b.shape else a * b


def _polyval(p: Any, x: Any) -> Any:
    total = _lift(0.0)
    for coefficient in p:
        total = total * x + coefficient
    return total


def _norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if ord is not None and axis is None and x.ndim > 1:
        raise UnsupportedError("of the matrix norms, only the default is supported on uncertain values")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(x**2, axis))
    if math.isinf(ord):
        return (np.max if ord > 0 else np.min)(abs(x), axis)
    return np.sum(abs(x) ** ord, axis) ** (1 / ord)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.moveaxis(a, axis, 0)
    for _ in range(n):
        a = a[1:] - a[:-1]
    return np.moveaxis(a, 0, axis)


def _sort(a: Any) -> Any:
    if a.ndim != 1:
        raise UnsupportedError("only an uncertain vector can be sorted, or have a median")
    scalars = tuple(map(terms.as_node, terms.entries(term_of(a))))
    return Uncertain(
        Node(lambda *x: np.sort(np.broadcast_arrays(*x), 0), scalars, CURVED, a.shape, 20.0 * len(a))
    )


def _solve(a: Any, b: Any) -> Any:
    if isinstance(a, Uncertain):
        raise UnsupportedError("np.linalg.solve needs a plain matrix; only the right side may be uncertain")
    return np.linalg.inv(real_array("the matrix", a)) @ b


for _function, _implementation in {
    np.sum: _folding(np.add),
    np.prod: _folding(np.multiply),
    np.max: _folding(np.maximum),
    np.amax: _folding(np.maximum),
    np.min: _folding(np.minimum),
    np.amin: _folding(np.minimum),
    np.any: lambda a, axis=None: np.sum(a != 0, axis) > 0,
    np.all: lambda a, axis=None: np.sum(a == 0, axis) == 0,
    np.count_nonzero: lambda a, axis=None: np.sum(a != 0, axis),
    np.cumsum: _running(np.add),
    np.cumprod: _running(np.multiply),
    np.mean: _mean,
    np.average: _average,
    np.var: _var,
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(
        _var(a, axis, ddof=ddof, keepdims=keepdims)
    ),
    np.where: lambda condition, x, y: Uncertain(ufuncs.where(*map(term_of, (condition, x, y)))),
    np.select: _select,
    np.clip: _clip,
    np.round: _mapping(np.round, STEP),
    np.around: _mapping(np.round, STEP),
    np.fix: lambda x: np.trunc(x),
    np.real: lambda x: x,
    np.copy: lambda a: a,
    np.interp: _mapping(np.interp),
    np.sinc: _mapping(np.sinc),
    np.i0: _mapping(np.i0),
    np.nan_to_num: _mapping(np.nan_to_num),
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * np.abs(b),
    np.polyval: _polyval,
    np.dot: _dot,
    np.inner: lambda a, b: _dot(a, _lift(b).T),
    np.outer: lambda a, b: np.ravel(_lift(a))[:, None] * np.ravel(_lift(b)),
    np.trace: lambda a: np.sum(np.diagonal(a), -1),
    np.diff: _diff,
    np.sort: _sort,
    np.median: lambda a: _mean(_sort(a)[(a.size - 1) // 2 : a.size // 2 + 1]),
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
    np.append: lambda arr, values: np.concatenate([np.ravel(_lift(arr)), np.ravel(_lift(values))]),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    np.zeros_like: lambda a: np.zeros(a.shape),
    np.ones_like: lambda a: np.ones(a.shape),
}.items():
    _register(_function, _implementation)  # type: ignore[arg-type]
for _function in (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack):
    _register(_function, _joining(_function))
for _function in (
    *(np.reshape, np.ravel, np.transpose, np.moveaxis, np.swapaxes, np.squeeze, np.expand_dims, np.flip),
    *(np.roll, np.tile, np.repeat, np.take, np.diagonal, np.broadcast_to, np.atleast_1d, np.atleast_2d),
):
    _register(_function, _moving(_function))
