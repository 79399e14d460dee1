"""NumPy's array functions for uncertain values. Importing this module registers them.

An implementation's signature lists the arguments that it honours. Any other is refused.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from utpa_sim.arithmetic import matrices, reductions, terms, ufuncs
from utpa_sim.arithmetic.uncertain import ARRAY_FUNCTIONS, Operand, Uncertain, array, holds_uncertain, term_of
from utpa_sim.engine.graph import CURVED, STEP, marked
from utpa_sim.errors import UncertaintyError, UnsupportedError, whole_number
from utpa_sim.support import Floats, real_array

Function = Callable[..., Any]


def _register(function: Function, implementation: Function) -> None:
    signature = inspect.signature(implementation)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"np.{function.__name__} on uncertain values: {error}") from None
        return implementation(*args, **kwargs)

    ARRAY_FUNCTIONS[function] = call


def _check_plain(function: Function, options: Iterable[object]) -> None:
    for option in options:
        if isinstance(option, list | tuple):
            _check_plain(function, option)
        elif isinstance(option, Uncertain):
            raise UnsupportedError(f"only the first argument of np.{function.__name__} may be uncertain")


def _moving(function: Function) -> Function:
    """For a function that only moves the entries of its first argument about."""
    signature = inspect.signature(function)

    def implementation(a: Operand, *args: Any, **kwargs: Any) -> Uncertain:
        _check_plain(function, (*args, *kwargs.values()))
        options = signature.bind(a, *args, **kwargs).arguments
        # An uncertain array has no layout in memory for the orders "A" and "K" to follow.
        if options.get("out") is not None or options.get("order") not in (None, "C", "F"):
            raise UnsupportedError(f"np.{function.__name__} takes no out=, and order 'C' or 'F' only")
        return Uncertain(terms.rearrange(term_of(a), lambda x: function(x, *args, **kwargs)))

    return implementation


def _join(function: Function, arrays: Iterable[Operand], *axis: int | None) -> Uncertain:
    return Uncertain(function([terms.entries(term_of(each)) for each in arrays], *axis))


def _elementwise(function: Function, x: Operand, **options: object) -> Uncertain:
    """For a function that is elementwise in x. The options are copied, so the user may change them later."""
    _check_plain(function, options.values())
    fixed = {
        name: value if value is None else real_array(name, value).copy() for name, value in options.items()
    }
    return _mapped(lambda values: function(values, **fixed), x, CURVED)


def _mapped(function: Callable[[Floats], Floats], x: Operand, kind: int) -> Uncertain:
    function(np.zeros(1))  # so that bad options fail here, not at evaluation
    return Uncertain(terms.elementwise(marked(is_elementwise=True)(function), (term_of(x),), kind, 20.0), x)


def _round(a: Operand, decimals: int = 0) -> Uncertain:
    digits = whole_number("decimals", decimals, -400, 400)

    @marked(denominator=10 ** min(max(digits, 0), 18))
    def rounded(values: Floats) -> Floats:
        return np.round(values, digits)

    return _mapped(rounded, a, STEP)


def _interp(
    x: Operand, xp: object, fp: object, left: object = None, right: object = None, period: object = None
) -> Uncertain:
    if holds_uncertain([xp, fp]):
        return matrices.at_each_point(np.interp, x, xp, fp, left, right, period)
    return _elementwise(np.interp, x, xp=xp, fp=fp, left=left, right=right, period=period)


def _nan_to_num(
    x: Operand, copy: bool = True, nan: object = 0.0, posinf: object = None, neginf: object = None
) -> Uncertain:
    if not copy or any(np.ndim(value) for value in (nan, posinf, neginf)):  # type: ignore[arg-type]
        raise UnsupportedError("np.nan_to_num on uncertain values makes a copy, and fills in single numbers")
    return _elementwise(np.nan_to_num, x, nan=nan, posinf=posinf, neginf=neginf)


def _where(condition: Operand, x: Operand, y: Operand) -> Uncertain:
    return Uncertain(ufuncs.where(term_of(condition), term_of(x), term_of(y)), condition, x, y)


def _select(condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0) -> Operand:
    if len(condlist) != len(choicelist):
        raise UncertaintyError("np.select needs as many choices as conditions")
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = _where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Uncertain:
    for ufunc, bound in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        a = a if bound is None else ufunc(array(a), bound)
    return a


def _isclose(a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8) -> Uncertain:
    a, b = array(a), array(b)
    reference = term_of(b)
    if terms.is_constant(reference) and np.isfinite(reference).all():
        return abs(a - b) <= abs(b) * rtol + atol
    # Nothing but an infinity itself is close to an infinity.
    return _where(b.isinf(), a == b, abs(a - b) <= abs(b) * rtol + atol)


def _polyval(p: Iterable[Operand], x: Operand) -> Uncertain:
    total = array(np.zeros(array(x).shape))
    for coefficient in p:
        total = total * x + coefficient
    return total


_IMPLEMENTATIONS: dict[Function, Function] = {
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.fix: lambda x: np.trunc(x),
    np.real: lambda val: val,
    np.imag: lambda val: val.imag,
    np.copy: lambda a: a,
    np.interp: _interp,
    np.sinc: lambda x: _elementwise(np.sinc, x),
    np.i0: lambda x: _elementwise(np.i0, x),
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    np.polyval: _polyval,
    np.stack: lambda arrays, axis=0: _join(np.stack, arrays, axis),
    np.concatenate: lambda arrays, axis=0: _join(np.concatenate, arrays, axis),
    np.hstack: lambda tup: _join(np.hstack, tup),
    np.vstack: lambda tup: _join(np.vstack, tup),
    np.column_stack: lambda tup: _join(np.column_stack, tup),
    np.append: lambda arr, values, axis=None: _join(np.concatenate, (arr, values), axis),
    np.atleast_1d: lambda a: _moving(np.atleast_1d)(a),
    np.atleast_2d: lambda a: _moving(np.atleast_2d)(a),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    np.zeros_like: lambda a: np.zeros(a.shape),
    np.ones_like: lambda a: np.ones(a.shape),
    **reductions.IMPLEMENTATIONS,
    **{function: partial(matrices.by_arithmetic, function) for function in matrices.ARITHMETIC},
    **{function: partial(matrices.at_each_point, function) for function in matrices.AT_EACH_POINT},
    np.linalg.solve: matrices.solve,
}
_MOVING: list[Function] = [
    *(np.reshape, np.ravel, np.transpose, np.moveaxis, np.swapaxes, np.squeeze, np.expand_dims, np.flip),
    *(np.roll, np.tile, np.repeat, np.take, np.diagonal, np.broadcast_to),
]
for _function, _implementation in (_IMPLEMENTATIONS | {f: _moving(f) for f in _MOVING}).items():
    _register(_function, _implementation)
