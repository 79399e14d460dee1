"""Pint's quantities, whose magnitude may be an uncertain value.

Pint does the arithmetic and the conversions. This module takes the unit off on the way into the library and
puts it back on the way out. It never imports Pint: whoever has a quantity has done that.
"""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from utpa_sim.errors import UncertaintyError

Function = TypeVar("Function", bound=Callable[..., Any])

# The parameters of distributions that have the value's unit, and those that have a difference's.
LOCATIONS = ("mean", "low", "high", "mode", "loc", "value", "values", "readings", "parts")
SPREADS = ("sd", "scale", "plus", "minus", "expanded")

_GIVING_VALUES = {"mean", "median", "ppf", "isf", "interval", "shortest_interval", "support", "modes", "rvs"}
_TAKING_VALUES = {"cdf", "sf", "pmf", "pdf"}
_WITHOUT_UNIT = {"method", "r", "undefined", "is_discrete", "masses", "shape", "skewness", "kurtosis"}


def is_pint(value: object) -> bool:
    """Whether it is a quantity."""
    return isinstance(value, getattr(sys.modules.get("pint"), "Quantity", ()))


def has_unit(value: object) -> bool:
    """Whether it is a quantity, or a unit itself."""
    return is_pint(value) or isinstance(value, getattr(sys.modules.get("pint"), "Unit", ()))


def unit_of(value: Any) -> Any:
    """The unit of a quantity, or of the first in a list of them. Otherwise None."""
    if isinstance(value, list | tuple) and value:
        return unit_of(value[0])
    return value.units if is_pint(value) else None


def symbol(unit: Any) -> str:
    """As it is printed, such as mg/mL."""
    return "" if unit is None else re.sub(r"\b([mµμncd]?)l\b", r"\1L", format(unit, "~P"))


def quantity(magnitude: Any, unit: Any) -> Any:
    return magnitude if unit is None else unit._REGISTRY.Quantity(magnitude, unit)


def as_quantities(plain: Any, other: Any) -> tuple[Any, Any]:
    """A value without a unit, and a quantity or a unit, ready for Pint to combine."""
    other = other if is_pint(other) else quantity(1, other)
    return other._REGISTRY.Quantity(plain), other


def difference_unit(unit: Any) -> Any:
    """The unit of a difference between two values, which for °C is not °C."""
    return (quantity(0.0, unit) - quantity(0.0, unit)).units


def magnitude(value: Any) -> Any:
    """Without any unit, for a use that does not depend on it."""
    if isinstance(value, list | tuple):
        return [*map(magnitude, value)]
    return value.magnitude if is_pint(value) else value


def magnitude_in(unit: Any, name: str, value: Any, is_difference: bool = False) -> Any:
    """The magnitude of a quantity, or of each in a list, after converting it. Zero needs no unit."""
    if unit is None or value is None:
        return value
    if isinstance(value, list | tuple):
        return [magnitude_in(unit, name, each, is_difference) for each in value]
    if isinstance(value, int | float) and value == 0:
        return value
    if not is_pint(value) or not value.is_compatible_with(unit):
        found = symbol(unit_of(value)) or "a plain number"
        raise UncertaintyError(
            f"the units do not match: {name} must convert to {symbol(unit)}, but is {found}"
        )
    if is_difference:
        return quantity(value.magnitude, difference_unit(value.units)).m_as(difference_unit(unit))
    return value.m_as(unit)


def keeps_units(function: Function) -> Function:
    """Lets a function take quantities for its `LOCATIONS` and `SPREADS`, and answer with a unit."""

    @functools.wraps(function)
    def with_units(*args: Any, **kwargs: Any) -> Any:
        if "pint" not in sys.modules or all(unit_of(each) is None for each in (*args, *kwargs.values())):
            return function(*args, **kwargs)
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        sized = {name: value for name, value in given.items() if name in LOCATIONS + SPREADS}
        unit = next((unit for unit in map(unit_of, sized.values()) if unit is not None), None)
        if unit is None:
            return function(*args, **kwargs)
        plain = {name: magnitude_in(unit, name, value, name in SPREADS) for name, value in sized.items()}
        return quantity(function(**given | plain), unit)

    return cast(Function, with_units)


def with_unit(evaluation: Callable[[Any], Any], value: Any) -> Any:
    """The evaluation of a quantity, or of a list of them in the first one's unit."""
    return WithUnit(evaluation(magnitude_in(unit := unit_of(value), "each entry", value)), unit)


class WithUnit:
    """A result whose methods take and give quantities. `magnitude` is the plain result, in `units`."""

    units: Any = None  # on the class too, where `real_array` looks for one

    def __init__(self, result: Any, unit: Any) -> None:
        self.magnitude, self.units = result, unit

    def _valued(self, found: Any) -> Any:
        return tuple(map(self._valued, found)) if isinstance(found, tuple) else quantity(found, self.units)

    def __getattr__(self, name: str) -> Any:
        if name in _WITHOUT_UNIT:
            return getattr(self.magnitude, name)
        if name not in _GIVING_VALUES | _TAKING_VALUES:
            raise AttributeError(f"a result with a unit has no {name!r}: try its .magnitude")
        method = getattr(self.magnitude, name)
        if name in _GIVING_VALUES:
            return lambda *args, **kwargs: self._valued(method(*args, **kwargs))
        per_unit = quantity(1.0, difference_unit(self.units) ** -1) if name == "pdf" else 1
        return lambda t, **kwargs: method(magnitude_in(self.units, "t", t), **kwargs) * per_unit

    @property
    def error(self) -> Any:
        return quantity(self.magnitude.error, difference_unit(self.units))

    def std(self) -> Any:
        return quantity(self.magnitude.std(), difference_unit(self.units))

    def var(self) -> Any:
        return self.std() ** 2

    def to_frame(self, *args: Any) -> Any:
        """The plain result's, with the unit in each column's name."""
        return self.magnitude.to_frame(*args).add_suffix(f" ({symbol(self.units)})")

    def plot(self, *args: Any, name: str = "", **kwargs: Any) -> Any:
        unit = symbol(self.units)
        return self.magnitude.plot(*args, name=f"{name} ({unit})" if name else unit, **kwargs)

    def __len__(self) -> int:
        return len(self.magnitude)

    def __getitem__(self, index: Any) -> "WithUnit":
        return WithUnit(self.magnitude[index], self.units)

    def __iter__(self) -> Iterator["WithUnit"]:
        return (WithUnit(each, self.units) for each in self.magnitude)

    def __format__(self, spec: str) -> str:
        return f"({self.magnitude:{spec}}) {symbol(self.units)}" if spec else repr(self)

    def __repr__(self) -> str:
        return f"{self.magnitude!r} in {symbol(self.units)}"

    def _repr_html_(self) -> str:
        return str(self.magnitude._repr_html_(symbol(self.units)))
