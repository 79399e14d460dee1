"""Keeps arithmetic on decimal atoms exact, by following a common denominator through the expression.

Otherwise 0.1 + 0.2 + 0.3 and 0.3 + 0.2 + 0.1 would be two atoms, one of them above 0.6. A denominator of 0
stands for none.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.support import Floats

_PLACES, _MOST_UNITS = 18, 1e13  # a longer decimal cannot be told from a rounding error
_SIMPLE_FRACTIONS = 1000 * math.lcm(*range(1, 17))  # a quotient is corrected where it is one of these
_KEEP_UNITS = (np.add, np.subtract, np.negative, np.absolute, np.fabs, np.maximum, np.minimum)
_WHOLE = (np.floor, np.ceil, np.rint, np.trunc, np.sign, np.floor_divide)


@np.errstate(all="ignore")
def corrected(values: Floats, denominator: int, term: Any) -> Floats:
    """The values without their rounding errors, which are as large as those of a `term` that cancelled."""
    nearest = np.rint(values * float(denominator)) / float(denominator)
    return np.where(np.abs(nearest - values) < 5e-16 * (np.abs(values) + np.abs(term)), nearest, values)


def of_source(law: Law, loc: float, scale: float) -> int:
    if "denominator" not in law.cache:
        law.cache["denominator"] = of_values(law.knots)
    return _limited(math.lcm(law.cache["denominator"] * of_values(scale), of_values(loc)))


def of_operation(function: Callable[..., Any], args: tuple[Any, ...]) -> int:
    """A function of the library's may state its own `denominator`, or the arguments that it `passes_on`."""
    if hasattr(function, "denominator"):
        return int(function.denominator)
    passed = getattr(function, "passes_on", None)
    function, args = getattr(function, "ufunc", function), args[passed] if passed else args
    if function in _WHOLE:
        return 1
    if not all(getattr(arg, "denominator", 1) for arg in args):
        return 0
    known = [arg.denominator if hasattr(arg, "denominator") else of_values(arg) for arg in args]
    if passed or function in _KEEP_UNITS:
        return _limited(math.lcm(*known))
    if function is np.multiply:
        return _limited(math.prod(known))
    constant = args[-1] if isinstance(args[-1], float) and known[-1] else 0.0
    if function is np.divide and not isinstance(args[1], float):
        return _SIMPLE_FRACTIONS if all(known) else 0
    if function is np.divide:
        return _limited(known[0] * abs(Fraction(str(constant)).numerator))
    exponent = 2 if function is np.square else constant if function is np.power else 0
    return _limited(known[0] ** int(exponent)) if exponent in range(1, _PLACES) else 0


def of_values(values: Any) -> int:
    """The least power of ten that makes them all whole."""
    values = np.ravel(values)
    largest = np.abs(values).max(initial=0.0)
    for power in (10**places for places in range(_PLACES + 1)):
        if not largest * power < _MOST_UNITS:
            break
        if all((np.rint(some * power) / power == some).all() for some in (values[:16], values)):
            return power
    return 0


def _limited(denominator: int) -> int:
    return denominator if denominator <= 10**_PLACES else 0
