"""What each elementwise function means for uncertain values.

An event is a value that is 1 where it holds and 0 where it does not. It is NaN where an operand is, so
that a comparison cannot hide mass that left a function's domain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from utpa_sim.arithmetic.terms import Term, elementwise, entries, is_constant, is_split, matmul
from utpa_sim.engine.graph import COMPARE, CURVED, JUMP, LINEAR, STEP, Node, built_in, marked
from utpa_sim.errors import UnsupportedError
from utpa_sim.support import Floats

Builder = Callable[..., Term]
_STEPS = {np.floor, np.ceil, np.rint, np.trunc, np.sign, np.floor_divide, np.heaviside}
_LIGHT = {np.sqrt, np.square, np.absolute, np.maximum, np.minimum, np.reciprocal}


def _builder(function: Callable[..., Floats], kind: int, cost: float = 2.0) -> Builder:
    def build(*terms: Term) -> Term:
        for term in terms:
            if not isinstance(term, Node) or term.shape:
                return elementwise(function, terms, kind, cost)
        return Node(function, terms, kind, (), cost)

    return build


@dataclass(frozen=True)
class Comparison:
    """The function of a node that compares a value with a constant threshold."""

    operator: np.ufunc

    def __call__(self, value: Floats, threshold: float) -> Floats:
        return np.where(np.isnan(value) | np.isnan(threshold), np.nan, self.operator(value, threshold))


def _difference(a: Floats, b: Floats) -> Floats:
    return np.where(a == b, 0.0, a - b)  # equal infinities do not differ


def _comparison(ufunc: np.ufunc, mirrored: np.ufunc) -> Builder:
    direct, reflected = Comparison(ufunc), Comparison(mirrored)

    def build(left: Term, right: Term) -> Term:
        # Against a threshold, the probability can be read from one distribution's CDF.
        if isinstance(right, float):
            return elementwise(direct, (left, right), COMPARE if np.isfinite(right) else STEP, 5.0)
        if isinstance(left, float):
            return elementwise(reflected, (right, left), COMPARE if np.isfinite(left) else STEP, 5.0)
        has_infinity = any(is_constant(side) and np.isinf(side).any() for side in (left, right))
        return build(elementwise(_difference if has_infinity else np.subtract, (left, right), LINEAR), 0.0)

    return build


def _truth(x: Floats) -> Floats:
    return np.abs(np.sign(x))


@marked(denominator=1)
def both(a: Floats, b: Floats) -> Floats:
    return np.where((a == 0) | (b == 0), 0.0, _truth(a) * _truth(b))


@marked(denominator=1)
def either(a: Floats, b: Floats) -> Floats:
    return 1 - both(1 - _truth(a), 1 - _truth(b))


@marked(denominator=1)
def exactly_one(a: Floats, b: Floats) -> Floats:
    return np.abs(_truth(a) - _truth(b))


@marked(denominator=1)
def opposite(a: Floats) -> Floats:
    return 1 - _truth(a)


def zero_or_one(values: Floats) -> Floats:
    """The values of what is used as an event, but is not known to be one."""
    if np.any((values < 0) | (values > 1)):
        raise UnsupportedError(
            "expected an event, such as x > 0, not a number. Comparisons need brackets beside & | ^ ~, "
            "which do no arithmetic on bits"
        )
    return values


def is_event(term: Term) -> bool:
    """Whether the term is made by a comparison or by logic, so that it can only be 0, 1 or undefined."""
    if is_split(term):
        return all(map(is_event, entries(term).flat))
    function = getattr(term, "function", None)
    return isinstance(function, Comparison) or function in (both, either, exactly_one, opposite, zero_or_one)


def _on_events(build: Builder) -> Builder:
    """NumPy's & | ^ ~ are logic on truth values only."""
    return lambda *terms: build(*(t if is_event(t) else elementwise(zero_or_one, (t,), STEP) for t in terms))


@built_in
@marked(passes_on=slice(1, None))
def choose(condition: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(condition == 0, no, np.where(np.isnan(condition), np.nan, yes))


def _divide(left: Term, right: Term) -> Term:
    return elementwise(np.divide, (left, right), LINEAR if isinstance(right, float) else CURVED)


def _multiply(left: Term, right: Term) -> Term:
    return elementwise(np.multiply, (left, right), CURVED if left is right else LINEAR)


where = _builder(choose, CURVED, 6.0)

_SPECIAL: dict[np.ufunc, Builder] = {
    np.add: _builder(np.add, LINEAR),
    np.subtract: _builder(np.subtract, LINEAR),
    np.negative: _builder(np.negative, LINEAR),
    np.positive: lambda term: term,
    np.conjugate: lambda term: term,
    np.multiply: _multiply,
    np.divide: _divide,
    np.remainder: _builder(np.remainder, JUMP, 15.0),
    np.fmod: _builder(np.fmod, JUMP, 15.0),
    np.copysign: _builder(np.copysign, JUMP),
    np.matmul: matmul,
    np.less: _comparison(np.less, np.greater),
    np.less_equal: _comparison(np.less_equal, np.greater_equal),
    np.greater: _comparison(np.greater, np.less),
    np.greater_equal: _comparison(np.greater_equal, np.less_equal),
    np.equal: _comparison(np.equal, np.equal),
    np.not_equal: _comparison(np.not_equal, np.not_equal),
    np.logical_and: _builder(both, STEP, 12.0),
    np.logical_or: _builder(either, STEP, 20.0),
    np.logical_xor: _builder(exactly_one, STEP, 10.0),
    np.logical_not: _builder(opposite, STEP, 5.0),
}
_SPECIAL[np.bitwise_and] = _on_events(_SPECIAL[np.logical_and])
_SPECIAL[np.bitwise_or] = _on_events(_SPECIAL[np.logical_or])
_SPECIAL[np.bitwise_xor] = _on_events(_SPECIAL[np.logical_xor])
_SPECIAL[np.invert] = _on_events(_SPECIAL[np.logical_not])


@lru_cache(maxsize=512)
def builder(ufunc: np.ufunc) -> Builder:
    """The function that applies a NumPy or SciPy ufunc to terms."""
    if ufunc in _SPECIAL:
        return _SPECIAL[ufunc]
    try:
        result = ufunc.resolve_dtypes((np.dtype(float),) * ufunc.nin + (None,) * ufunc.nout)[-1]
    except TypeError:
        result = np.dtype(object)
    if ufunc.signature or ufunc.nout != 1 or result.kind not in "bf":
        raise UnsupportedError(
            f"{ufunc.__name__} is not supported on uncertain values: it does not map real numbers to one "
            "real number. Wrap a function that does in utpa_sim.apply"
        )
    if result.kind == "b":
        return _builder(lambda *args: ufunc(*args).astype(float), STEP)
    return _builder(ufunc, STEP if ufunc in _STEPS else CURVED, 3.0 if ufunc in _LIGHT else 15.0)


def in_order(*values: Floats) -> Floats:
    return np.sort(np.broadcast_arrays(*values), 0)


def middle(*values: Floats) -> Floats:
    return np.median(np.broadcast_arrays(*values), 0)
