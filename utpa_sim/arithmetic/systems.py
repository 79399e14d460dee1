"""Newton's method on several equations, for many sets of coefficients at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from utpa_sim.support import Floats, generator

# From the unknowns (k, n) and each coefficient (n,) to the residuals (k, n).
Residuals = Callable[..., Floats]

STARTS = 64
_MOST_ITERATIONS, _MOST_HALVINGS, _RETRIES = 60, 8, 4


def starts(count: int) -> Floats:
    """Shares of the way through the box, (count, STARTS). Some lie near its lower end, for small roots."""
    shares = generator(0).random((count, STARTS))
    return shares ** np.resize([1, 1, 8], STARTS)


@np.errstate(all="ignore")
def newton(residuals: Residuals, start: Floats, low: Floats, high: Floats, coefficients: Floats) -> Floats:
    """The root inside the box that each column of `start` leads to, or NaN."""
    found, active, x = np.full(start.shape, np.nan), np.arange(start.shape[1]), start.clip(low, high)
    for _ in range(_MOST_ITERATIONS):
        given, box = coefficients[:, active], (low[:, active], high[:, active])
        size, here = np.abs(x) + 1e-6 * (box[1] - box[0]), residuals(x, *given)
        nudges = 1e-7 * np.eye(len(x))[:, :, None] * size
        slopes = np.stack([(residuals(x + nudge, *given) - here).T / 1e-7 for nudge in nudges], axis=-1)
        is_regular = np.isfinite(np.linalg.slogdet(slopes)[1])
        inverse = np.linalg.inv(np.where(is_regular[:, None, None], slopes, np.eye(len(x))))
        step = np.einsum("nij,jn->in", inverse, here)  # in units of `size`
        length = np.where(is_regular, np.abs(step).max(axis=0), np.nan)
        is_done = length < 1e-8
        found[:, active[is_done]] = (x - step * size)[:, is_done]
        # A step is halved until the next one would be shorter, which needs no common unit for the equations.
        moved, is_pending = x.copy(), length >= 1e-8
        for halvings in range(_MOST_HALVINGS):
            if not (k := np.flatnonzero(is_pending)).size:
                break
            moved[:, k] = (x - step * size / 2**halvings).clip(*box)[:, k]
            following = np.einsum("nij,jn->in", inverse[k], residuals(moved[:, k], *given[:, k]))
            is_pending[k] = ~(np.abs(following).max(axis=0) < length[k])
        goes_on = (length >= 1e-8) & ~is_pending
        if not goes_on.any():
            break
        active, x = active[goes_on], moved[:, goes_on]
    return found


def find_roots(
    residuals: Residuals, start: Floats, ends: Sequence[Any], coefficients: Sequence[Any]
) -> Floats:
    """The unknowns along a first axis. `ends` are the k lower ends of the box, and then the k upper ones."""
    arrays = np.broadcast_arrays(*ends, *coefficients)
    one, other, given = np.split(np.reshape(arrays, (len(arrays), -1)), [len(start), 2 * len(start)])
    low, high = np.minimum(one, other), np.maximum(one, other)
    found = newton(residuals, start[:, None] + 0 * low, low, high, given)
    for shares in starts(len(start)).T[:_RETRIES]:
        if (k := np.flatnonzero(np.isnan(found[0]))).size:
            again = low[:, k] + shares[:, None] * (high - low)[:, k]
            found[:, k] = newton(residuals, again, low[:, k], high[:, k], given[:, k])
    return found.reshape(len(start), *arrays[0].shape)
