"""Parse a formula into a flat list of steps. Nothing that a user types is ever run as code."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from utpa_sim.formula.functions import CONSTANTS, FUNCTIONS, OPERATORS, PRECEDENCE
from utpa_sim.formula.sources import FAMILIES, Source, make_source
from utpa_sim.formula.tokens import FormulaError, Token, tokenize
from utpa_sim.tables import decimal_year

MAX_DEPTH = 40
MAX_INPUTS = 40

_UNARY = PRECEDENCE["negative"]


@dataclass(frozen=True)
class Step:
    """One value: a number, a free name, a distribution, or an operation on earlier steps."""

    op: str  # "number", "name", "source", or a key of OPERATORS or FUNCTIONS
    start: int
    end: int
    args: tuple[int, ...] = ()
    value: float | None = None  # Known wherever nothing uncertain is involved.
    name: str = ""
    source: Source | None = None


def closest(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


class Parser:
    """Precedence climbing. Afterwards `steps[result]` is the output and `assigned` holds the named lines."""

    def __init__(self, text: str, for_distribution: bool) -> None:
        self.text = text
        self.steps: list[Step] = []
        self.assigned: dict[str, int] = {}
        self._free: dict[str, int] = {}
        self._tokens = tokenize(text, for_distribution)
        self._at = self._depth = self.distributions = 0
        if self._next.kind == "end":
            raise FormulaError(
                "Give a distribution, such as 10 ± 0.5." if for_distribution else "Give a formula."
            )
        while True:
            first = self._next
            self.output, self.result = self._line()
            if self._take("end"):
                break
            self._expect("newline")
            if not self.output:
                raise self._error("Only the last line may be unnamed: start this one with name =", first)
            if self._next.kind in PRECEDENCE and self.output not in self._names_on_line():
                raise self._error("To continue a line, end the one above with the operator.", self._next)

    @property
    def _next(self) -> Token:
        return self._tokens[min(self._at, len(self._tokens) - 1)]

    def _take(self, kind: str) -> Token | None:
        token = self._next
        self._at += token.kind == kind
        return token if token.kind == kind else None

    def _error(self, cause: str, where: Token | Step) -> FormulaError:
        return FormulaError(cause, self.text, where.start, where.end)

    def _expect(self, kind: str, opened: Token | None = None) -> None:
        token = self._next
        if self._take(kind):
            return
        if token.kind in ("number", "name", "("):
            raise self._error(f"An operator is missing before {token.text!r}: write * for a product.", token)
        if opened and token.kind in ("end", "newline"):
            raise self._error("This bracket is never closed.", opened)
        hints = {",": " Write decimals with a point.", "%": " A per cent sign may only follow ±."}
        raise self._error(f"Unexpected {token.text!r}.{hints.get(token.kind, '')}", token)

    def _names_on_line(self) -> set[str]:
        rest = self._tokens[self._at :]
        length = next(index for index, token in enumerate(rest) if token.kind in ("newline", "end"))
        return {token.text for token in rest[:length]}

    def _label(self) -> Token | None:
        """The name in `name = ...`, if that comes next."""
        token = self._next
        if token.kind == "name" and self._tokens[self._at + 1].kind == "=":
            self._at += 2
            return token
        return None

    def _line(self) -> tuple[str, int]:
        label = self._label()
        index = self._expression()
        if label is None:
            return "", index
        if label.text in self.assigned or label.text in self._free or label.text in CONSTANTS:
            raise self._error(f"{label.text} is already in use: give this line another name.", label)
        self.assigned[label.text] = index
        return label.text, index

    def _add(self, step: Step) -> int:
        if step.value is not None and not math.isfinite(step.value):
            cause = "is undefined" if math.isnan(step.value) else "is too large, or divides by zero"
            raise self._error(f"{self.text[step.start : step.end][:30]!r} {cause}.", step)
        self.steps.append(step)
        return len(self.steps) - 1

    def _apply(self, op: str, args: list[int], start: int) -> int:
        values = [self.steps[index].value for index in args]
        value = None
        if None not in values:
            with np.errstate(all="ignore"):  # In floats, so that 9^9^9 overflows at once.
                value = float((OPERATORS.get(op) or FUNCTIONS[op]).call(*map(np.float64, values)))
        return self._add(Step(op, start, self._tokens[self._at - 1].end, tuple(args), value))

    def _expression(self, weakest: int = 1) -> int:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error(f"The formula is nested more than {MAX_DEPTH} levels deep.", self._next)
        start = self._next.start
        left = self._operand()
        while (strength := PRECEDENCE.get(self._next.kind, 0)) >= weakest:
            operator = self._next
            self._at += 1
            if operator.kind == "±":
                left = self._plus_minus(left, operator, start)
                continue
            right = self._expression(_UNARY if operator.kind == "^" else strength + 1)
            if strength == 1 and PRECEDENCE.get(self._next.kind) == 1:
                raise self._error("Write a chain of comparisons as (a < x) * (x < b).", self._next)
            left = self._apply(operator.kind, [left, right], start)
        self._depth -= 1
        return left

    def _plus_minus(self, left: int, operator: Token, start: int) -> int:
        mean, sd = self.steps[left].value, self.steps[self._expression(PRECEDENCE["*"])].value
        relative = self._take("%")
        if mean is None or sd is None or PRECEDENCE.get(self._next.kind, 0) > 1:
            raise self._error("± stands between two numbers; bracket it, as in x * (10 ± 0.5).", operator)
        return self._source("normal", [mean, abs(mean) * sd / 100 if relative else sd], {}, start)

    def _source(self, family: str, args: list[float | Source], named: dict[str, float], start: int) -> int:
        end = self._tokens[self._at - 1].end
        self.distributions += 1
        if self.distributions > MAX_INPUTS:
            raise FormulaError(f"There are more than {MAX_INPUTS} distributions.", self.text, start, end)
        try:
            source = make_source(family, args, named)
        except FormulaError as error:
            raise FormulaError(error.cause, self.text, start, end) from None
        return self._add(Step("source", start, end, source=source))

    def _operand(self) -> int:
        token = self._next
        self._at += 1
        if token.kind in ("+", "-"):
            operand = self._expression(_UNARY)
            return operand if token.kind == "+" else self._apply("negative", [operand], token.start)
        if token.kind == "(":
            inside = self._expression()
            self._expect(")", opened=token)
            return inside
        if token.kind == "number":
            return self._add(Step("number", token.start, token.end, value=float(token.text)))
        if token.kind == "date":
            try:
                year = decimal_year(datetime.fromisoformat(token.text))
            except ValueError:
                raise self._error(f"{token.text} is not a date.", token) from None
            return self._add(Step("number", token.start, token.end, value=year))
        if token.kind == "name":
            return self._call(token) if self._next.kind == "(" else self._name(token)
        found = "the end" if token.kind in ("end", "newline") else repr(token.text)
        raise self._error(f"Expected a number, a name or a bracket, but found {found}.", token)

    def _name(self, token: Token) -> int:
        name = token.text
        if name in CONSTANTS:
            return self._add(Step("number", token.start, token.end, value=CONSTANTS[name]))
        if name not in self.assigned and name not in self._free:
            self._free[name] = self._add(Step("name", token.start, token.end, name=name))
        return self.assigned.get(name, self._free.get(name, 0))

    def _call(self, token: Token) -> int:
        name = token.text.lower()
        if name not in FUNCTIONS and name not in FAMILIES:
            hint = closest(name, [*FUNCTIONS, *FAMILIES]) if len(name) > 2 else ""
            raise self._error(
                f"There is no function {token.text}.{hint or f' For a product, write {token.text}*(…).'}",
                token,
            )
        opened = self._take("(")
        arguments = [(self._label(), self._expression())]
        while self._take(","):
            arguments.append((self._label(), self._expression()))
        self._expect(")", opened)
        if name in FAMILIES:
            return self._distribution(name, arguments, token)
        args = [index for _, index in arguments]
        if label := next((label for label, _ in arguments if label), None):
            raise self._error(f"{name} takes no named arguments.", label)
        while name in ("min", "max") and len(args) > 2:
            args = [self._apply(name, args[:2], token.start), *args[2:]]
        if len(args) != (count := FUNCTIONS[name].arity):
            raise self._error(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(args)}.", token)
        return self._apply(name, args, token.start)

    def _distribution(self, name: str, arguments: list[tuple[Token | None, int]], token: Token) -> int:
        args: list[float | Source] = []
        named: dict[str, float] = {}
        for label, index in arguments:
            step = self.steps[index]
            if step.value is not None and label and label.text not in named:
                named[label.text] = step.value
            elif label or named:
                raise self._error("Named parameters come last, once each, and are numbers.", label or step)
            elif step.value is not None:
                args.append(step.value)
            elif name == "mixture" and step.source and step.start > token.start:
                args.append(step.source)
            else:
                raise self._error(f"The parameters of {name} must be numbers, written out.", token)
        return self._source(name, args, named, token.start)
