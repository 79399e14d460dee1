"""From a syntax tree to a flat list of steps, each a value. Nothing that a user types is ever run as code."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from utpa_sim.formula.tokens import FormulaError, did_you_mean
from utpa_sim.formula.tree import Call, Expression, Items, Line, Name, Number, Operation, Span
from utpa_sim.formula.vocabulary import CONSTANTS, FAMILIES, FUNCTIONS, OPERATORS, DistributionSpec, make_spec

MAX_INPUTS = 40
MAX_OUTPUTS = 8
MAX_ROOTS = 4

_ROOT_NAMES = ("root", "solve")
_ROOT_USAGE = "Write root(equation, unknown, low, high), as in root(x^3 + a*x = b, x, 0, 10)."


@dataclass(frozen=True)
class Step(Span):
    """One value: a number, a free name, a distribution, a root, or an operation on earlier steps."""

    op: str  # "number", "name", "source", "root", or a key of OPERATORS or FUNCTIONS
    args: tuple[int, ...] = ()  # A root's are the ends of its bracket, then its equation's coefficients.
    value: float | None = None  # Known wherever nothing uncertain is involved.
    name: str = ""
    source: DistributionSpec | None = None
    equation: tuple[int, ...] = ()  # A root's steps from its unknown to the residual.


def needed_by(results: Iterable[int], steps: Sequence[Step]) -> list[int]:
    """The steps that these results are computed from, in order."""
    needed = set(results)
    for index in range(max(needed), -1, -1):
        if index in needed:
            needed.update(steps[index].args)
    return sorted(needed)


class Program:
    """The steps of a formula. `lines` and `outputs` map names to their steps."""

    def __init__(self, text: str, lines: Sequence[Line]) -> None:
        self.text = text
        self.steps: list[Step] = []
        self.lines: dict[str, int] = {}
        self._free: dict[str, int] = {}
        self._unknowns: set[str] = set()
        self.distributions = 0
        for line in lines[:-1]:
            self._line(line)
        last = lines[-1]
        if last.label is None and isinstance(last.value, Items):
            self.outputs = self._listed(last.value)
        else:
            self.outputs = {last.label.name if last.label else "result": self._line(last)}

    def _error(self, cause: str, where: Span) -> FormulaError:
        return FormulaError(cause, self.text, where.start, where.end)

    def _line(self, line: Line) -> int:
        index = self._value(line.value)
        if line.label is not None:
            name = line.label.name
            if name in self.lines or name in CONSTANTS or name in self._free.keys() - self._unknowns:
                raise self._error(f"{name} is already in use: give this line another name.", line.label)
            self.lines[name] = index
        return index

    def _listed(self, listing: Items) -> dict[str, int]:
        outputs: dict[str, int] = {}
        for item in listing.items:
            if not isinstance(item, Name):
                raise self._error("List outputs by name; for a range, write 1 to 10 or uniform(1, 10).", item)
            if item.name in outputs:
                raise self._error(f"{item.name} is listed twice.", item)
            outputs[item.name] = self._name(item)
        if not 0 < len(outputs) <= MAX_OUTPUTS:
            raise self._error(f"List from 1 to {MAX_OUTPUTS} outputs.", listing)
        return outputs

    def _add(self, step: Step) -> int:
        if step.value is not None and not math.isfinite(step.value):
            cause = "is undefined" if math.isnan(step.value) else "is too large, or divides by zero"
            raise self._error(f"{self.text[step.start : step.end][:30]!r} {cause}.", step)
        self.steps.append(step)
        return len(self.steps) - 1

    def _apply(self, op: str, args: list[int], where: Span) -> int:
        values = [self.steps[index].value for index in args]
        value = None
        if None not in values:
            with np.errstate(all="ignore"):  # In floats, so that 9^9^9 overflows at once.
                value = float((OPERATORS.get(op) or FUNCTIONS[op]).call(*map(np.float64, values)))
        return self._add(Step(where.start, where.end, op, tuple(args), value))

    def _value(self, node: Expression) -> int:
        # A long sum is as deep as it is long, so its left side is followed in a loop.
        pending = []
        while isinstance(node, Operation):
            pending.append(node)
            node = node.operands[0]
        index = self._leaf(node)
        for operation in reversed(pending):
            index = self._operation(operation, [index, *map(self._value, operation.operands[1:])])
        return index

    def _leaf(self, node: Number | Name | Items | Call) -> int:
        if isinstance(node, Number):
            return self._add(Step(node.start, node.end, "number", value=node.value))
        if isinstance(node, Name):
            return self._name(node)
        if isinstance(node, Items):
            raise self._error("Use round brackets; for a range, write 1 to 10 or uniform(1, 10).", node)
        return self._call(node)

    def _name(self, node: Name) -> int:
        if node.name in CONSTANTS:
            return self._add(Step(node.start, node.end, "number", value=CONSTANTS[node.name]))
        if node.name in self.lines:
            return self.lines[node.name]
        if node.name not in self._free:
            self._free[node.name] = self._add(Step(node.start, node.end, "name", name=node.name))
        return self._free[node.name]

    def _operation(self, node: Operation, args: list[int]) -> int:
        if node.operator == "±":
            return self._plus_minus(node, *args)
        if node.operator == "=":
            raise self._error("An equation belongs in root(equation, unknown, low, high).", node.mark)
        return self._apply("/" if node.operator == "%" else node.operator, args, node)

    def _plus_minus(self, node: Operation, left: int, right: int) -> int:
        mean, sd, earlier_sd = self.steps[left].value, self.steps[right].value, 0.0
        stated = node.operands[0]
        if isinstance(stated, Operation) and stated.operator == "±" and (earlier := self.steps[left].source):
            mean, earlier_sd = earlier.parameters  # 10 ± 0.3 ± 0.4: independent errors
        if mean is None or sd is None:
            raise self._error("± stands between two numbers; bracket it, as in x * (10 ± 0.5).", node.mark)
        if _is_relative(*node.operands):
            sd *= abs(mean)
        return self._source("normal", [mean, math.copysign(math.hypot(earlier_sd, sd), sd)], {}, node)

    def _source(
        self, family: str, args: list[float | DistributionSpec], named: dict[str, float], where: Span
    ) -> int:
        self.distributions += 1
        if self.distributions > MAX_INPUTS:
            raise self._error(f"There are more than {MAX_INPUTS} distributions.", where)
        try:
            source = make_spec(family, args, named)
        except FormulaError as error:
            raise self._error(error.cause, where) from None
        return self._add(Step(where.start, where.end, "source", source=source))

    def _call(self, node: Call) -> int:
        name, at_name = node.name.lower(), Span(node.start, node.start + len(node.name))
        if name in FAMILIES:
            return self._distribution(name, node, at_name)
        if name in _ROOT_NAMES:
            return self._root(node, at_name)
        if name not in FUNCTIONS:
            hint = did_you_mean(name, [*FUNCTIONS, *FAMILIES]) if len(name) > 2 else ""
            hint = hint or f" For a product, write {node.name}*(…)."
            raise self._error(f"There is no function {node.name}.{hint}", at_name)
        if label := next((label for label, _ in node.arguments if label), None):
            raise self._error(f"{name} takes no named arguments.", label)
        args = [self._value(value) for _, value in node.arguments]
        while name in ("min", "max") and len(args) > 2:
            args = [self._apply(name, args[:2], node), *args[2:]]
        if len(args) != (count := FUNCTIONS[name].arity):
            noun = "argument" if count == 1 else "arguments"
            raise self._error(f"{name} takes {count} {noun}, not {len(args)}.", at_name)
        return self._apply(name, args, node)

    def _distribution(self, name: str, node: Call, at_name: Span) -> int:
        args: list[float | DistributionSpec] = []
        named: dict[str, float] = {}
        for label, value in node.arguments:
            is_list = isinstance(value, Items) and not FAMILIES[name].parameters and not label
            for item in value.items if is_list and isinstance(value, Items) else [value]:
                step = self.steps[self._value(item)]
                if step.value is not None and label and label.name not in named:
                    named[label.name] = step.value
                elif label or named:
                    raise self._error(
                        "Named parameters come last, once each, and are numbers.", label or item
                    )
                elif step.value is not None:
                    args.append(step.value)
                elif name == "mixture" and step.source and step.start > node.start:
                    args.append(step.source)
                else:
                    raise self._error(f"The parameters of {name} must be numbers, written out.", at_name)
        values = [value for label, value in node.arguments if not label]
        if name == "discrete" and [type(value) for value in values] == [Items, Items]:  # values, then weights
            count = len(cast(Items, values[0]).items)
            if len(args) != 2 * count:
                raise self._error(
                    "Write discrete([1, 2], [0.9, 0.1]), with a weight for each value.", at_name
                )
            parts = [DistributionSpec(name, (cast(float, value),)) for value in args[:count]]
            name, args = "mixture", [each for pair in zip(parts, args[count:], strict=True) for each in pair]
        if name == "certificate" and len(values) > 1 and _is_relative(*values[:2]):
            args[1] *= abs(args[0])  # type: ignore[operator, arg-type]  # Only a mixture has Sources.
        return self._source(name, args, named, node)

    def _root(self, node: Call, at_name: Span) -> int:
        if len(node.arguments) != 4 or any(label for label, _ in node.arguments[1:]):
            raise self._error(_ROOT_USAGE, at_name)
        (left, equation), (_, unknown), (_, low), (_, high) = node.arguments
        if not isinstance(unknown, Name) or unknown.name in self.lines or unknown.name in CONSTANTS:
            raise self._error(f"The unknown needs a name of its own. {_ROOT_USAGE}", unknown)
        if sum(step.op == "root" for step in self.steps) == MAX_ROOTS:
            raise self._error(f"A formula can have at most {MAX_ROOTS} roots.", at_name)
        sides: Sequence[Expression] = [left, equation] if left else [equation]
        if isinstance(equation, Operation) and equation.operator == "=" and not left:
            sides = equation.operands
        values = [self._value(side) for side in sides]
        residual = values[0] if len(values) == 1 else self._apply("-", values, equation)

        body = {self._name(unknown): None}  # in order, and quick to search
        for index in needed_by([residual], self.steps):
            if any(arg in body for arg in self.steps[index].args):
                body[index] = None
        if residual not in body:
            raise self._error(f"The equation does not involve {unknown.name}.", unknown)
        if any(self.steps[index].op == "root" for index in body):
            raise self._error("An equation cannot hold another root that depends on its unknown.", at_name)
        coefficients = sorted({arg for index in body for arg in self.steps[index].args} - body.keys())
        self._unknowns.add(unknown.name)
        args = (self._value(low), self._value(high), *coefficients)
        return self._add(Step(node.start, node.end, "root", args, equation=tuple(body)))


def _is_relative(value: Expression, uncertainty: Expression) -> bool:
    """10 ± 5% is relative to the 10, but 20% ± 2% is in percentage points."""
    is_share = [isinstance(each, Operation) and each.operator == "%" for each in (value, uncertainty)]
    return is_share == [False, True]
