"""The syntax tree of a formula. Each node knows where in the text it starts and ends."""

from dataclasses import dataclass
from typing import NamedTuple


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
    """`label = value`, or the value alone."""

    label: Name | None
    value: Expression
    start: int
