"""The one parser: text to a syntax tree, by precedence climbing. It gives names no meaning."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import cast

from utpa_sim.formula import tree
from utpa_sim.formula.tokens import FormulaError, Token, tokenize
from utpa_sim.formula.tree import Argument, Call, Expression, Items, Line, Name, Number, Operation, Span
from utpa_sim.formula.vocabulary import COMPARISON, POWER, PRECEDENCE, PRODUCT, SIGN, SUM, UNCERTAINTY
from utpa_sim.tables.dates import decimal_year

MAX_DEPTH = 40  # of brackets, of signs and of powers, each

_PARTS = {"%": 100.0, "ppm": 1e6, "ppb": 1e9}
_STRAY = {",": " Write decimals with a point.", "%": " Write a share as 0.05, and a remainder as mod(a, b)."}
_OPERANDS = ("number", "(", "[")
_BRACKET_IT = "stands between two numbers; bracket it, as in x * (10 ± 0.5)."


def parse_expression(text: str) -> Expression:
    parser = _FormulaParser(text, tokenize(text))
    expression = parser.expression()
    parser.expect("end")
    return expression


def parse_lines(text: str, tokens: list[Token], for_distribution: bool) -> list[Line]:
    """Lines of `name = expression`. The last may be unnamed, and may list names: `a, b` is `[a, b]`."""
    parser = _FormulaParser(text, tokens)
    if parser.next.kind == "end":
        raise FormulaError(
            "Give a distribution, such as 10 ± 0.5." if for_distribution else "Give a formula."
        )
    lines = [parser.line()]
    while not parser.take("end"):
        parser.expect("newline")
        above = lines[-1]
        if above.label is None:
            raise parser.error("Only the last line may be unnamed: start this one with name =", above.value)
        if parser.next.kind in PRECEDENCE and above.label.name not in parser.words_on_line():
            raise parser.error("To continue a line, end the one above with the operator.", parser.next)
        lines.append(parser.line())
    return lines


class _FormulaParser:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self._text = text
        self._tokens = tokens + tokens[-1:] * 3  # so that looking ahead never runs out
        self._at = 0
        self._depths: Counter[str] = Counter()

    def _ahead(self, count: int) -> Token:
        return self._tokens[self._at + count]

    @property
    def next(self) -> Token:
        return self._tokens[self._at]

    @property
    def _end(self) -> int:
        """Where the last token taken ends."""
        return self._ahead(-1).end

    def _advance(self) -> Token:
        self._at += 1
        return self._ahead(-1)

    def take(self, kind: str) -> Token | None:
        return self._advance() if self.next.kind == kind else None

    def error(self, cause: str, where: Token | Span) -> FormulaError:
        return FormulaError(cause, self._text, where.start, where.end)

    def expect(self, kind: str, opened: Token | None = None) -> None:
        token = self.next
        if self.take(kind):
            return
        if token.kind in ("number", "name", "(", "["):
            units = (
                ", or put a value with its unit in brackets, as in (5 m/s)" if token.kind == "name" else ""
            )
            cause = f"An operator is missing before {token.text!r}: write * for a product{units}."
            raise self.error(cause, token)
        if opened and token.kind in ("end", "newline"):
            raise self.error("This bracket is never closed.", opened)
        raise self.error(f"Unexpected {token.text!r}.{_STRAY.get(token.kind, '')}", token)

    def words_on_line(self) -> set[str]:
        rest = self._tokens[self._at :]
        length = next(index for index, token in enumerate(rest) if token.kind in ("newline", "end"))
        return {token.text for token in rest[:length]}

    @contextmanager
    def _nested(self, token: Token, what: str) -> Iterator[None]:
        self._depths[what] += 1
        if self._depths[what] > MAX_DEPTH:
            raise self.error(f"The formula is nested more than {MAX_DEPTH} levels deep.", token)
        yield
        self._depths[what] -= 1

    def _label(self) -> Name | None:
        """The name in `name = ...`, if that comes next."""
        if self.next.kind != "name" or self._ahead(1).kind != "=":
            return None
        token, _ = self._advance(), self._advance()
        return Name(token.start, token.end, token.text)

    def line(self) -> Line:
        start, label, items = self.next.start, self._label(), [self.expression()]
        while label is None and isinstance(items[0], Name) and self.take(","):
            items.append(self.expression())
        value = items[0] if len(items) == 1 else Items(start, self._end, tuple(items))
        if isinstance(value, Items) and self.take("="):  # x, y = root(…)
            if not all(isinstance(item, Name) for item in items):
                raise self.error("Only names can stand before =.", value)
            first, *others = cast(list[Name], items)
            return Line(first, self.expression(), start, tuple(others))
        return Line(label, value, start)

    def expression(self, weakest: int = COMPARISON) -> Expression:
        """The longest expression whose operators bind at least this tightly."""
        start, left = self.next.start, self._with_unit(self._operand())
        while (strength := self._strength()) >= weakest:
            if strength == UNCERTAINTY:
                left = self._with_unit(self._uncertain_number(left, start))
                continue
            operator = self._advance()
            if strength == POWER:
                with self._nested(operator, "powers"):
                    right = self.expression(SIGN)
            else:
                right = self.expression(strength + 1)
            if strength == COMPARISON == self._strength():
                raise self.error("Write a chain of comparisons as (a < x) * (x < b).", self.next)
            left = self._operation(operator.kind, [left, right], operator, start)
        return self._with_unit(left, "in") if weakest == COMPARISON else left

    def _with_unit(self, value: Expression, kind: str = "unit") -> Expression:
        if (unit := self.take(kind)) is None:
            return value
        return Operation(value.start, unit.end, kind, (value,), Span(unit.end - len(unit.text), unit.end))

    def _strength(self) -> int:
        """How tightly the next token binds what came before it; 0 if it is no operator."""
        if self.next.kind in ("±", "to", "bars", "%") or self.next.text == "to":
            return UNCERTAINTY
        return PRECEDENCE.get(self.next.kind, 0)

    def _operation(self, operator: str, operands: list[Expression], mark: Token, start: int) -> Operation:
        return Operation(start, self._end, operator, tuple(operands), Span(mark.start, mark.end))

    def _uncertain_number(self, left: Expression, start: int) -> Expression:
        """What follows the first number of `10 ± 0.5`, `1 to 10`, `5 +0.2 -0.1` or `5%`."""
        operator = self.next
        if operator.kind in ("%", "bars"):
            if not isinstance(left, Number) or (operator.kind == "%" and self._ahead(1).kind in _OPERANDS):
                raise self.error(f"Unexpected {operator.text!r}.{_STRAY.get(operator.kind, '')}", operator)
            return self._share(left) if operator.kind == "%" else tree.error_bars(left, self._advance())
        self._advance()
        right = self._share(self.expression(PRODUCT))
        if self._strength() >= SUM:
            raise self.error(f"{'±' if operator.kind == '±' else 'to'} {_BRACKET_IT}", operator)
        if operator.kind == "±":
            stated, coverage = self._operation("±", [left, right], operator, start), self._coverage()
            return tree.with_coverage(stated, coverage, self._end) if coverage else stated
        ends = tree.call("between", [left, right], start, self._end)
        return replace(ends, arguments=(*ends.arguments, *self._coverage()), end=self._end)

    def _share(self, number: Expression) -> Expression:
        """`number`, with the per cent sign or the like that may follow it."""
        if self.next.text not in _PARTS:
            return number
        unit = self._advance()
        return self._operation(
            "%", [number, Number(unit.start, unit.end, _PARTS[unit.text])], unit, number.start
        )

    def _coverage(self) -> list[Argument]:
        """`(k=2)`, `(95%)`, `(k=2, dof=9)`, `, k=2` or `at 95%`, if one comes next."""
        if self.next.text == "at" and self._advance():
            arguments = [Argument(self._label(), self._share(self.expression(PRODUCT)))]
        elif self.next.kind == "," and (self._ahead(1).text, self._ahead(2).kind) == ("k", "="):
            self._advance()
            arguments = [Argument(self._label(), self.expression(PRODUCT))]
        elif self.next.kind == "(":
            arguments = self._arguments()
        else:
            return []
        for index, (label, value) in enumerate(arguments):
            if label is None:
                if not (isinstance(value, Operation) and value.operator == "%"):
                    raise self.error("Write the coverage as (k=2) or (95%).", value)
                arguments[index] = Argument(Name(value.start, value.end, "level"), value)
        return arguments

    def _operand(self) -> Expression:
        token = self._advance()
        if token.kind in ("+", "-"):
            return self._signed(token)
        if token.kind == "(":
            return self._bracketed(token)
        if token.kind == "[":
            self._at -= 1
            return self._items()
        if token.kind == "number":
            if digits := self.take("digits"):
                return tree.concise(self._text, token, digits, self.take("exponent"))
            return Number(token.start, token.end, float(token.text))
        if token.kind == "date":
            try:
                return Number(token.start, token.end, decimal_year(datetime.fromisoformat(token.text)))
            except ValueError:
                raise self.error(f"{token.text} is not a date.", token) from None
        if token.kind == "name" and self.next.kind == "(":
            arguments = tuple(self._arguments())
            return Call(token.start, self._end, token.text, arguments)
        if token.kind == "name":
            return Name(token.start, token.end, token.text)
        found = "the end" if token.kind in ("end", "newline") else repr(token.text)
        raise self.error(f"Expected a number, a name or a bracket, but found {found}.", token)

    def _signed(self, sign: Token) -> Expression:
        with self._nested(sign, "signs"):
            operand = self.expression(SIGN)
        if sign.kind == "+":
            return operand
        if isinstance(operand, Operation) and operand.operator == "unit":  # −5 °C is not −(5 °C)
            return replace(operand, start=sign.start, operands=(self._negated(operand.operands[0], sign),))
        return self._negated(operand, sign)

    def _negated(self, operand: Expression, sign: Token) -> Expression:
        if isinstance(operand, Number):
            return Number(sign.start, self._end, -operand.value)
        return self._operation("negative", [operand], sign, sign.start)

    def _bracketed(self, opened: Token) -> Expression:
        with self._nested(opened, "brackets"):
            inside = self.expression()
        self.expect(")", opened)
        if exponent := self.take("exponent"):
            factor = Number(exponent.start, exponent.end, float(f"1{exponent.text}"))
            return self._operation("*", [inside, factor], exponent, opened.start)
        return inside

    def _items(self) -> Items:
        start, arguments = self.next.start, self._arguments("]")
        return Items(start, self._end, tuple(map(tree.as_expression, arguments)))

    def _arguments(self, closer: str = ")") -> list[Argument]:
        """From an opening bracket to its closer. An argument may be an equation, `left = right`."""
        opened, arguments = self._advance(), []
        with self._nested(opened, "brackets"):
            while self.next.kind not in (closer, "end"):
                label, value = self._label(), self.expression()
                if equals := self.take("="):
                    value = self._operation("=", [value, self.expression()], equals, value.start)
                arguments.append(Argument(label, value))
                if not self.take(","):
                    break
        self.expect(closer, opened)
        return arguments
