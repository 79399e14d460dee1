"""The array types, and the checks on numeric arguments that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from utpa_sim.errors import UncertaintyError

Floats = NDArray[np.float64]
Seed: TypeAlias = int | np.random.Generator | None


def _has_unit(values: object) -> bool:
    """Whether it is, or holds, a quantity or a unit of a library such as Pint, Astropy or unyt."""
    if isinstance(values, list | tuple):
        return any(_has_unit(item) for item in values if not isinstance(item, float | int))
    if isinstance(values, np.ndarray):
        return any(getattr(values, name, None) is not None for name in ("unit", "units"))
    # The class is asked, because a pandas object has an attribute for each of its labels.
    has_own = any(hasattr(type(values), name) for name in ("unit", "units", "dimensionality"))
    return has_own or hasattr(getattr(values, "dtype", None), "units")


def real_array(name: str, values: Any) -> Floats:
    """`values` as float64, or an error that names the argument."""
    if _has_unit(values):
        raise UncertaintyError(
            f"{name} must be plain numbers, but {values!r:.60} has a unit, which would be lost. Convert "
            "it to a unit of your choice, and pass its magnitude"
        )
    try:
        array = np.asarray(values)
        if values is None or array.dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise TypeError
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise UncertaintyError(f"{name} must be real numbers, not {values!r:.60}") from None


def finite_array(name: str, values: Any) -> Floats:
    array = real_array(name, values)
    if not np.isfinite(array).all():
        raise UncertaintyError(f"{name} must be finite: found NaN or infinity")
    return array


def finite_number(name: str, value: Any) -> float:
    array = finite_array(name, value)
    if array.ndim:
        raise UncertaintyError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def shares(weights: Any, count: int) -> Floats:
    """`count` weights scaled to sum to 1; equal ones for None."""
    if weights is None:
        return np.full(count, 1 / count)
    array = finite_array("weights", weights)
    if array.shape != (count,):
        raise UncertaintyError(f"expected {count} weights, got an array of shape {array.shape}")
    if array.min() < 0 or array.max() == 0:
        raise UncertaintyError("weights must not be negative, and at least one must be positive")
    array = array / array.max()
    return array / array.sum()


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise UncertaintyError(
            f"a seed must be a non-negative integer or a Generator, not {seed!r}"
        ) from None
