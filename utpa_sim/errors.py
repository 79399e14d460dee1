"""The library's exceptions and warnings."""

import operator
from typing import Any


class UncertaintyError(ValueError):
    """An input that the library cannot use. The message names the cause."""


class UnsupportedError(UncertaintyError, TypeError):
    """An operation that has no meaning, or no implementation, for uncertain values."""


class TooLargeError(UncertaintyError):
    """A problem past the stated limits, refused before any work is done."""


class NeverDefinedError(UncertaintyError):
    """A result that is NaN or infinite whatever its inputs are."""


class UndefinedWarning(RuntimeWarning):
    """A real share of the probability left a function's domain."""


class TailWarning(RuntimeWarning):
    """Never given, as a far tail is solved for or refused. Programs' warning filters may name it."""


class SharedConditionWarning(RuntimeWarning):
    """Never given, as each entry of a list has its own conditions. Programs' warning filters may name it."""


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an int from `low` to `high`. A float such as 1e6 is accepted."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise UncertaintyError(f"{name} must be a whole number, not {value!r}") from None
    if number < low:
        raise UncertaintyError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise TooLargeError(f"{name} can be at most {high:,}, not {number:,}")
    return number
