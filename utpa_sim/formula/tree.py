"""The syntax tree of a formula, and the trees that shorthands such as `9.81(2)` stand for.

Each node knows where in the text it starts and ends.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from utpa_sim.formula.tokens import ERROR_BAR, FormulaError, Token


@dataclass(frozen=True)
class Span:
    start: int
    end: int


@dataclass(frozen=True)
class Number(Span):
    value: float


@dataclass(frozen=True)
class Name(Span):
    name: str


@dataclass(frozen=True)
class Items(Span):
    """`[a, b]`."""

    items: tuple["Expression", ...]


@dataclass(frozen=True)
class Operation(Span):
    """An operator on one or two operands. `mark` is the operator's own place."""

    operator: str
    operands: tuple["Expression", ...]
    mark: Span


class Argument(NamedTuple):
    label: Name | None
    value: "Expression"


@dataclass(frozen=True)
class Call(Span):
    """`name(arguments)`, or a notation that stands for one: `1 to 10` is `between(1, 10)`."""

    name: str
    arguments: tuple[Argument, ...]


Expression = Number | Name | Items | Operation | Call


class Line(NamedTuple):
    """`label = value`, or the value alone. `others` are the further names in `x, y = value`."""

    label: Name | None
    value: Expression
    start: int
    others: tuple[Name, ...] = ()


def as_expression(argument: Argument) -> Expression:
    """A named argument as the equation that it also is."""
    label, value = argument
    return Operation(label.start, value.end, "=", (label, value), label) if label else value


def call(name: str, values: list[Expression], start: int, end: int) -> Call:
    return Call(start, end, name, tuple(Argument(None, value) for value in values))


def concise(text: str, number: Token, digits: Token, exponent: Token | None) -> Operation:
    """`9.81(2)`: the uncertainty of the last digits, or with a point, as in `12.3(1.2)`, the uncertainty."""
    mantissa, _, own_exponent = number.text.lower().partition("e")
    uncertainty, end = digits.text.strip("()"), (exponent or digits).end
    if own_exponent and exponent:
        raise FormulaError("This number has two exponents.", text, exponent.start, end)
    if "." not in mantissa and float(uncertainty) >= float(mantissa):
        written = f"{number.text}*{digits.text} for a product, or {number.text} ± {uncertainty}"
        raise FormulaError(f"This can be read in two ways: write {written}.", text, number.start, end)
    if "." not in uncertainty:
        decimals = len(mantissa.partition(".")[2])
        uncertainty = f"{Decimal(f'{uncertainty}e-{decimals}'):f}"
    power = exponent.text if exponent else f"e{own_exponent or 0}"
    value, sd = (Number(number.start, end, float(each + power)) for each in (mantissa, uncertainty))
    return Operation(number.start, end, "±", (value, sd), Span(digits.start, digits.end))


def error_bars(value: Number, bars: Token) -> Call:
    """`5 +0.2 -0.1`, in either order. A bar may be a percentage of the value."""
    sizes = {
        sign: Number(bars.start, bars.end, float(size) * (abs(value.value) / 100 if percent else 1))
        for sign, size, percent in ERROR_BAR.findall(bars.text)
    }
    return call("asymmetric", [value, sizes["+"], sizes["-"]], value.start, bars.end)


def with_coverage(stated: Operation, coverage: list[Argument], end: int) -> Call:
    """`10 ± 0.2 (k=2)` and `10 ± 0.2 (95%)` state an expanded uncertainty, and `(dof=8)` alone does not."""
    only_dof = all(label is not None and label.name == "dof" for label, _ in coverage)
    family = "normal" if only_dof else "certificate"
    return Call(stated.start, end, family, (*(Argument(None, x) for x in stated.operands), *coverage))
