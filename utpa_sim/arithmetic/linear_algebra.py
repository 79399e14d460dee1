"""NumPy's products, norms and linear systems for uncertain values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from utpa_sim.arithmetic.reductions import fold
from utpa_sim.arithmetic.terms import Axes
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, lift
from utpa_sim.errors import UnsupportedError
from utpa_sim.support import real_array


def _dot(a: Operand, b: Operand) -> Uncertain:
    a, b = lift(a), lift(b)
    return a @ b if a.shape and b.shape else a * b


def _inner(a: Operand, b: Operand) -> Uncertain:
    a, b = lift(a), lift(b)
    return a @ b.T if a.shape and b.shape else a * b


def _norm(x: Uncertain, ord: float | str | None = None, axis: Axes = None) -> Uncertain:
    axes = np.lib.array_utils.normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)
    if (ord is None and (axis is None or len(axes) <= 2)) or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return fold(np.add, x**2, axes).sqrt()
    if isinstance(ord, str) or ord is None or len(axes) not in (1, 2):
        raise UnsupportedError(f"there is no norm of order {ord!r} over {len(axes)} axes of uncertain values")
    extreme = np.maximum if ord > 0 else np.minimum
    if len(axes) == 2:
        if abs(ord) not in (1, math.inf):
            raise UnsupportedError("of the matrix norms, only 'fro', ±1 and ±inf take uncertain values")
        summed = axes[0] if abs(ord) == 1 else axes[1]
        return fold(extreme, fold(np.add, abs(x), summed, keepdims=True), axes)
    if math.isinf(ord):
        return fold(extreme, abs(x), axes)
    return fold(np.add, x != 0, axes) if ord == 0 else fold(np.add, abs(x) ** ord, axes) ** (1 / ord)


def _solve(a: Operand, b: Operand) -> Uncertain:
    if isinstance(a, Uncertain):
        raise UnsupportedError("np.linalg.solve needs a plain matrix; only the right side may be uncertain")
    return lift(np.linalg.inv(real_array("the matrix", a))) @ b


IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.dot: _dot,
    np.inner: _inner,
    np.outer: lambda a, b: lift(a).ravel()[:, None] * lift(b).ravel(),
    np.trace: lambda a: fold(np.add, np.diagonal(a), -1),
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
}
