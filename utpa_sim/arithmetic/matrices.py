"""Two general rules by which NumPy's own functions take uncertain arrays.

A function that only does arithmetic runs on arrays of single uncertain values. Any other runs on numbers,
at each of the engine's points.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, array, holds_uncertain, term_of
from utpa_sim.engine.graph import CURVED, Node, built_in
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import Floats, generator

Function = Callable[..., Any]
_CALL_COST, _STACKED_COST, _ENTRY_COST = 2e4, 100.0, 25.0  # nanoseconds a point


def _arguments(function: Function, args: Any, kwargs: Any) -> tuple[list[Any], list[int], Function]:
    """All arguments in one list, the places of the uncertain ones, and the function of such a list."""
    named = inspect.signature(function).bind(*args, **kwargs).arguments
    if any(named.get(name) is not None for name in ("out", "dtype")) or "dtype" in kwargs:
        raise UnsupportedError(f"np.{function.__name__} takes no out= or dtype= on uncertain values")
    given = [
        value.copy() if isinstance(value, np.ndarray | list) else value for value in (*args, *kwargs.values())
    ]

    def call(values: list[Any]) -> Any:
        return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    return given, [place for place, value in enumerate(given) if holds_uncertain(value)], call


def by_arithmetic(function: Function, *args: Any, **kwargs: Any) -> Uncertain:
    """Each sum and product becomes an operation of its own, which the engine can plan."""
    values, places, call = _arguments(function, args, kwargs)
    if function in _PAIRING:
        terms.check_size((2, *(np.size(value) for value in values if np.ndim(value))))
    for place in places:
        entries = terms.entries(term_of(values[place]))
        values[place] = np.asarray(np.frompyfunc(Uncertain, 1, 1)(entries), object)
    return Uncertain(term_of(call(values)), *args[:1] if function in (np.cumsum, np.cumprod) else ())


@built_in
class AtEachPoint:
    """The function of a node whose arguments are the entries of arrays with these `shapes`."""

    def __init__(self, call: Function, shapes: list[tuple[int, ...]], is_stacked: bool) -> None:
        """If `is_stacked`, the call takes all points at once, along a first axis."""
        self._call, self._shapes, self._is_stacked = call, shapes, is_stacked
        self.divisor: AtEachPoint | None = None  # the result is unbounded where this is 0
        # NumPy checks the arguments here, on matrices that every function accepts.
        trials = [generator(0).uniform(0.1, 0.2, shape) for shape in shapes]
        trials = [x + x.shape[-1] * np.eye(*x.shape[-2:]) if x.ndim > 1 else x for x in trials]
        trial = call(*trials)
        if isinstance(trial, tuple | list) or np.iscomplexobj(trial):
            raise UnsupportedError("on uncertain values, a function must give one array of real numbers")
        self.shape = np.shape(trial)

    def __call__(self, *entries: Floats) -> Floats:
        table = np.stack(np.broadcast_arrays(*entries), axis=-1)
        grid, is_finite = table.shape[:-1], np.isfinite(table).all(axis=-1)
        parts = np.split(table[is_finite], np.cumsum([*map(math.prod, self._shapes)])[:-1], axis=1)
        results = np.full(grid + self.shape, np.nan)
        results[is_finite] = self._at(
            [part.reshape(len(part), *s) for part, s in zip(parts, self._shapes, strict=True)]
        )
        return np.moveaxis(results, range(len(grid)), range(-len(grid), 0))

    def _at(self, arrays: list[Floats]) -> Floats:
        """NaN at a point where NumPy fails, as for a singular matrix."""
        if self._is_stacked:
            with contextlib.suppress(np.linalg.LinAlgError):
                return self._call(*arrays)
        results = np.full((len(arrays[0]), *self.shape), np.nan)
        for k, point in enumerate(zip(*arrays, strict=True)):
            with contextlib.suppress(np.linalg.LinAlgError):
                results[k] = self._call(*point)
        return results


def at_each_point(function: Function, *args: Any, **kwargs: Any) -> Uncertain:
    """One operation, whose arguments are all entries of the uncertain arrays."""
    values, places, call = _arguments(function, args, kwargs)
    arrays = [terms.entries(term_of(values[place])) for place in places]

    def of_arrays(*numbers: Floats) -> Any:
        return call([*(dict(enumerate(values)) | dict(zip(places, numbers, strict=True))).values()])

    shapes = [each.shape for each in arrays]
    is_stacked = function in _STACKING and places[0] == 0 and len({*map(len, shapes)}) == 1
    try:
        operation = AtEachPoint(of_arrays, shapes, is_stacked)
    except (np.linalg.LinAlgError, ValueError) as error:
        raise UncertaintyError(f"np.{function.__name__} refuses these arguments: {error}") from None
    entries = tuple(terms.as_entry(entry) for each in arrays for entry in each.flat)
    if function in (np.linalg.inv, np.linalg.solve) and len(shapes[0]) == 2:
        operation.divisor = AtEachPoint(lambda matrix, *_: np.linalg.det(matrix), shapes, True)
    count = len(entries)
    cost = _STACKED_COST + _ENTRY_COST * count**1.5 if is_stacked else _CALL_COST + _ENTRY_COST * count
    return Uncertain(Node(operation, entries, CURVED, operation.shape, cost))


def solve(a: Operand, b: Operand) -> Uncertain:
    """With a plain matrix the solution is linear in b, which keeps normal values normal."""
    a, b = array(a), array(b)
    if not isinstance(a, Uncertain) or not isinstance(b, Uncertain):
        return np.linalg.solve(a, b)  # one is complex
    if terms.is_constant(matrix := term_of(a)) and a.ndim == 2 and b.ndim <= 2:
        return array(np.linalg.inv(matrix)) @ b
    if b.ndim == 1:
        return at_each_point(np.linalg.solve, a, b[:, None])[..., 0]
    return at_each_point(np.linalg.solve, a, b)


# These pair every entry with every other.
_PAIRING: tuple[Function, ...] = (np.outer, np.kron, np.convolve, np.correlate)
ARITHMETIC: tuple[Function, ...] = (
    *_PAIRING,
    *(np.inner, np.tensordot, np.cross, np.trace, np.diag, np.trapezoid, np.diff, np.cumsum, np.cumprod),
)
_STACKING: tuple[Function, ...] = (
    *(np.linalg.inv, np.linalg.solve, np.linalg.det, np.linalg.eigvalsh, np.linalg.cholesky),
    *(np.linalg.svdvals, np.linalg.cond, np.linalg.pinv, np.linalg.matrix_power),
)
AT_EACH_POINT: tuple[Function, ...] = (
    *_STACKING,
    *(np.gradient, np.polyfit, np.ptp, np.quantile, np.percentile),
)
