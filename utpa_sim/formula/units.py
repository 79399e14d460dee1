"""Units in formulas. Pint works them out while a formula is read, and its steps then run on plain numbers.

A unit is Pint's full name for it, as text. That of a plain number is empty.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from utpa_sim.arithmetic import quantities
from utpa_sim.formula.tokens import FormulaError

UNKNOWN = "?"  # of an input that has not been given yet

_CONSTANTS = {"pi", "π", "e", "k", "c", "R", "alpha", "sigma"}  # which Pint takes for units
_SAME_UNIT = {"+", "-", "negative", "min", "max", "clip", "hypot", "mod", "abs", "floor", "ceil", "round"}
_COMPARING = {"<", ">", "<=", ">=", "atan2", "sign"}
_POWERS = {"sqrt": 1 / 2, "cbrt": 1 / 3}
_ON_A_SCALE = (
    "A temperature in °C or °F can only be compared, or shifted by a difference. Write (T in K) for the "
    "absolute temperature, and a difference in delta_degC."
)


class Rule(NamedTuple):
    """The units to convert an operation's arguments to, and its result's, after multiplying by `factor`."""

    arguments: Sequence[str]
    result: str
    factor: float = 1.0


@cache
def _registry() -> Any:
    import pint  # takes half a second with its definitions

    return pint.UnitRegistry()


def _name(unit: Any) -> str:
    return format(unit, "D").replace("dimensionless", "")


def parse(text: str) -> str | None:
    """The unit that the text of a unit's token names, if any."""
    import pint

    spelled = re.sub("^/", "1/", text.strip()).replace("Δ°", "delta_deg")
    try:
        unit = _registry().parse_units(re.sub(r"°(?![CF])", "deg", spelled))
    except (pint.PintError, ValueError):
        return None
    if re.search("decibel|neper|octave|decade", _name(unit)):
        raise FormulaError(f"{text} is logarithmic, so it does not convert by a factor: leave it out.")
    return _name(unit) or None if _CONSTANTS.isdisjoint(re.findall(r"[^\W\d]+", text)) else None


def symbol(unit: str) -> str:
    """As it is printed, such as mg/mL."""
    return "" if unit in ("", UNKNOWN) else quantities.symbol(_registry().Unit(unit))


def _difference(unit: str) -> str:
    return _name(quantities.difference_unit(_registry().Unit(unit)))


def _is_scale(unit: str) -> bool:
    return bool(unit) and _difference(unit) != unit


def conversion(unit: str, wanted: str, is_difference: bool = False) -> tuple[float, float]:
    """The factor and then the offset that convert a value."""
    import pint

    quantity = _registry().Quantity
    try:
        factor = quantity(1.0, _difference(unit)).m_as(_difference(wanted))
        offset = 0.0 if is_difference else quantity(0.0, unit).m_as(wanted)
    except pint.PintError:
        first, second = (symbol(each) or "a plain number" for each in (unit, wanted))
        raise FormulaError(f"The units do not match: {first} cannot be converted to {second}.") from None
    return float(f"{factor:.15g}"), float(f"{offset:.13g}")


def _simplified(unit: Any) -> tuple[str, float]:
    """With one unit for each dimension, so that mm·m is mm², and mg/g a plain number."""
    one, chosen, simple = _registry().Quantity(1.0, unit), dict[Any, Any](), _registry().Unit("")
    for name, power in () if one.dimensionless else one.unit_items():
        part = _registry().Unit(name)
        simple *= chosen.setdefault(part.dimensionality, part) ** power
    return _name(simple), float(f"{one.m_as(simple):.15g}")


def _with_temperatures(op: str, units: Sequence[str]) -> Rule:
    scale = next(filter(_is_scale, units))
    is_step = [not _is_scale(unit) and (op == "+" or unit.startswith("delta_")) for unit in units]
    if op in ("+", "-") and any(is_step) and (op == "+" or is_step[1]):
        return Rule([_difference(scale) if step else scale for step in is_step], scale)
    if op == "-" and _is_scale(units[1]):
        return Rule([units[0]] * 2, _difference(units[0]))
    if op in ("<", ">", "<=", ">=", "min", "max", "clip", "floor", "ceil", "round"):
        return Rule([scale] * len(units), "" if op in _COMPARING else scale)
    raise FormulaError(_ON_A_SCALE)


def rule(op: str, units: Sequence[str], values: Sequence[float | None]) -> Rule:
    """For an operator or a function. `values` are those of the arguments that are constants."""
    if UNKNOWN in units:
        return Rule(units, UNKNOWN)
    if op == "where":
        branches = rule("max", units[1:], values[1:])
        return Rule([units[0], *branches.arguments], branches.result)
    if any(map(_is_scale, units)):
        return _with_temperatures(op, units)
    if op in _SAME_UNIT or op in _COMPARING:
        # Zero is zero in any unit. Otherwise a plain number sets the unit, as in 1 + (5 mm/m).
        stated = [unit for unit, value in zip(units, values, strict=True) if unit or value != 0]
        common = stated[0] if all(stated) else ""
        wanted = [common if unit or value != 0 else "" for unit, value in zip(units, values, strict=True)]
        return Rule(wanted, "" if op in _COMPARING else common)
    first = _registry().Unit(units[0])
    if op in ("*", "/"):
        second = _registry().Unit(units[1])
        product = first * second if op == "*" else first / second
        return Rule(units, *_simplified(product)) if all(units) else Rule(units, _name(product))
    power = _POWERS.get(op, values[1] if op == "^" and not units[1] else None)
    if power is not None and not first.dimensionless:
        return Rule(units, _name(first**power))
    return Rule(["degree" if op == "radians" else ""] * len(units), "")
