"""The operators, functions and constants that a formula may use."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Function(NamedTuple):
    call: Callable[..., Any]  # Takes floats, arrays and Uncertains alike.
    python: str  # Its spelling in an exported script.
    arity: int = 1


CONSTANTS = {"pi": math.pi, "π": math.pi}

OPERATORS = {
    "+": Function(operator.add, "+", 2),
    "-": Function(operator.sub, "-", 2),
    "*": Function(operator.mul, "*", 2),
    "/": Function(operator.truediv, "/", 2),
    "^": Function(operator.pow, "**", 2),
    "<": Function(operator.lt, "<", 2),
    ">": Function(operator.gt, ">", 2),
    "<=": Function(operator.le, "<=", 2),
    ">=": Function(operator.ge, ">=", 2),
    "negative": Function(operator.neg, "-"),
}

# How tightly each binds, here as in Python. UNCERTAINTY is for ± and its kin.
COMPARISON, UNCERTAINTY, SUM, PRODUCT, SIGN, POWER, ATOM = range(1, 8)
PRECEDENCE = dict.fromkeys(["<", ">", "<=", ">="], COMPARISON)
PRECEDENCE |= {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "negative": SIGN, "^": POWER}


def _numpy(name: str, arity: int = 1) -> Function:
    return Function(getattr(np, name), f"np.{name}", arity)


_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_PLAIN = ("sqrt", "cbrt", "exp", "expm1", "log", "log10", "log2", "log1p", "abs", "sign", "floor", "ceil")

FUNCTIONS = {
    **{name: _numpy(name) for name in (*_PLAIN, *_TRIGONOMETRIC, "degrees", "radians")},
    **{prefix + name: _numpy(f"arc{name}") for name in _TRIGONOMETRIC for prefix in ("a", "arc")},
    "ln": _numpy("log"),
    "round": _numpy("rint"),
    "atan2": _numpy("arctan2", 2),
    "hypot": _numpy("hypot", 2),
    "mod": _numpy("mod", 2),
    "min": _numpy("minimum", 2),
    "max": _numpy("maximum", 2),
    "clip": _numpy("clip", 3),
    "where": _numpy("where", 3),
    "erf": Function(special.erf, "special.erf"),
    "erfc": Function(special.erfc, "special.erfc"),
}
