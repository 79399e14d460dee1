"""A parsed formula, which can be evaluated on numbers, arrays or uncertain values, or written as Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim.formula.functions import FUNCTIONS, OPERATORS, PRECEDENCE
from utpa_sim.formula.parser import MAX_INPUTS, Parser
from utpa_sim.formula.script import Variables
from utpa_sim.formula.sources import python_number
from utpa_sim.formula.tokens import FormulaError

_ATOM = max(PRECEDENCE.values()) + 1
_LONGEST_PYTHON = 300


class Formula:
    """Lines of `name = expression`, the last of which is the result and need not be named.

    `names` are the inputs that still need a value, in order of appearance, and `unused` the named lines
    that the result does not depend on.
    """

    _is_distribution = False

    def __init__(self, text: str) -> None:
        parser = Parser(text, self._is_distribution)
        self.text, self.output, self._result = text, parser.output or "result", parser.result
        self.distributions = parser.distributions
        live = {parser.result}
        for index in range(parser.result, -1, -1):
            if index in live:
                live.update(parser.steps[index].args)
        self._steps = {index: parser.steps[index] for index in sorted(live)}
        self._lines = {index: name for name, index in reversed(parser.assigned.items()) if index in live}
        self.unused = tuple(name for name, index in parser.assigned.items() if index not in live)
        self.names = tuple(step.name for step in self._steps.values() if step.op == "name")

        # Distributions written into the formula are inputs too, called by their line's name or their text.
        self._leaves: dict[int, str] = {}
        for index, step in self._steps.items():
            if step.op in ("name", "source"):
                label = step.name or self._lines.get(index) or " ".join(text[step.start : step.end].split())
                while label in self._leaves.values():
                    label += "′"
                self._leaves[index] = label
        self.sources = {label: s for i, label in self._leaves.items() if (s := self._steps[i].source)}
        if len(self._leaves) > MAX_INPUTS:
            raise FormulaError(f"The formula has {len(self._leaves)} inputs; the limit is {MAX_INPUTS}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"

    def error_at(self, name: str, cause: str) -> FormulaError:
        step = next(step for step in self._steps.values() if step.name == name)
        return FormulaError(cause, self.text, step.start, step.end)

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        """The result. A distribution written in the formula is made afresh, unless `inputs` has its label."""
        values: dict[int, Any] = {}
        for index, step in self._steps.items():
            if step.value is not None:
                value: Any = step.value
            elif index not in self._leaves:
                with np.errstate(all="ignore"):
                    value = (OPERATORS.get(step.op) or FUNCTIONS[step.op]).call(
                        *(values[i] for i in step.args)
                    )
            elif self._leaves[index] in inputs:
                value = inputs[self._leaves[index]]
            elif step.source:
                value = step.source.uncertain()
            else:
                raise self.error_at(step.name, f"{step.name} has no value.")
            # As floats, 1/0 is inf instead of an exception, and comparisons can be subtracted.
            values[index] = value if isinstance(value, ut.Uncertain) else np.asarray(value, float)[()]
        return values[self._result]

    def python(self, variables: Variables, inputs: Mapping[str, str]) -> tuple[list[str], str]:
        """Python statements for the named lines, and an expression for the result."""
        lines: list[str] = []
        code: dict[int, tuple[str, int]] = {}

        def operand(index: int, at_least: int) -> str:
            text, precedence = code[index]
            return text if precedence >= at_least else f"({text})"

        for index, step in self._steps.items():
            level = PRECEDENCE.get(step.op, _ATOM)
            if self._leaves.get(index) in inputs:
                code[index] = inputs[self._leaves[index]], _ATOM
                continue
            if step.source:
                text = step.source.python()
            elif step.value is not None and (not step.args or level == 1 or abs(step.value) > 2**53):
                text = "np.pi" if step.value == np.pi else python_number(step.value)
                level = _ATOM if step.value >= 0 else PRECEDENCE["negative"]
            elif step.op in FUNCTIONS:
                text = f"{FUNCTIONS[step.op].python}({', '.join(code[i][0] for i in step.args)})"
            elif step.op == "negative":
                text = f"-{operand(step.args[0], level)}"
            else:
                left = operand(step.args[0], level + (step.op == "^" or level == 1))
                symbol = "**" if step.op == "^" else f" {OPERATORS[step.op].python} "
                text = f"{left}{symbol}{operand(step.args[1], level + 1)}"
            if index != self._result and (index in self._lines or len(text) > _LONGEST_PYTHON):
                name = variables.new(self._lines.get(index, "part"))
                lines.append(f"{name} = {text}")
                text, level = name, _ATOM
            code[index] = text, level
        return lines, code[self._result][0]


class Quantity(Formula):
    """One value as typed: `10 ± 0.5`, `uniform(0, 1)`, `3`, or arithmetic on such things."""

    _is_distribution = True

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if self.names:
            cause = f"{self.names[0]} is not a number. Write, say, 10 ± 0.5 or uniform(0, 1)."
            raise self.error_at(self.names[0], cause)
        self.constant = self._steps[self._result].value
        self.source = self._steps[self._result].source

    def uncertain(self) -> Any:
        """A new `Uncertain`, or a float for a plain number."""
        return self({})

    def expression(self, variables: Variables) -> tuple[list[str], str]:
        return self.python(variables, {}) if self.constant is None else ([], repr(self.constant))
