"""A formula's steps as Python source, with only the brackets that it needs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from utpa_sim.formula.functions import ATOM, COMPARISON, FUNCTIONS, OPERATORS, PRECEDENCE, SIGN
from utpa_sim.formula.script import Variables
from utpa_sim.formula.sources import python_number
from utpa_sim.formula.steps import Step

_LONGEST_EXPRESSION = 300  # characters; a longer one gets a line of its own
_LARGEST_EXACT_INTEGER = 2**53


class Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def as_operand(self, at_least: int) -> str:
        return self.text if self.precedence >= at_least else f"({self.text})"


class Writer:
    """Writes steps one by one. `statements` collects those that get a line of their own."""

    def __init__(self, steps: Sequence[Step], variables: Variables) -> None:
        self._steps, self._variables = steps, variables
        self.code: dict[int, Code] = {}
        self.statements: list[str] = []

    def write(self, index: int, name: str | None, may_have_a_line: bool) -> None:
        code = self._code(self._steps[index], self.code)
        if may_have_a_line and (name or len(code.text) > _LONGEST_EXPRESSION):
            variable = self._variables.new(name or "part")
            self.statements.append(f"{variable} = {code.text}")
            code = Code(variable)
        self.code[index] = code

    def _code(self, step: Step, known: Mapping[int, Code]) -> Code:
        if step.source:
            return Code(step.source.python())
        if step.op == "root":
            return self._root(step)
        if step.value is not None and _is_written_as_a_number(step, step.value):
            text = "np.pi" if step.value == math.pi else python_number(step.value)
            return Code(text, SIGN if text.startswith("-") else ATOM)
        args = [known[index] for index in step.args]
        if step.op in FUNCTIONS:
            return Code(f"{FUNCTIONS[step.op].python}({', '.join(arg.text for arg in args)})")
        precedence = PRECEDENCE[step.op]
        if step.op == "negative":
            return Code(f"-{args[0].as_operand(precedence)}", precedence)
        # Powers group to the right and comparisons chain, so there an equal on the left needs brackets too.
        groups_left = step.op != "^" and precedence != COMPARISON
        left = args[0].as_operand(precedence if groups_left else precedence + 1)
        symbol = "**" if step.op == "^" else f" {OPERATORS[step.op].python} "
        return Code(f"{left}{symbol}{args[1].as_operand(precedence + 1)}", precedence)

    def _root(self, step: Step) -> Code:
        """The equation becomes a function with a line for each step that it uses more than once."""
        unknown, *body = step.equation
        function, argument = (self._variables.new(name) for name in ("equation", self._steps[unknown].name))
        known = self.code | {unknown: Code(argument)}
        uses = [arg for index in body for arg in self._steps[index].args]
        self.statements += ["", "", f"def {function}({argument}):"]
        for index in body:
            known[index] = self._code(self._steps[index], known)
            if uses.count(index) > 1 or len(known[index].text) > _LONGEST_EXPRESSION:
                part = self._variables.new("part")
                self.statements.append(f"    {part} = {known[index].text}")
                known[index] = Code(part)
        self.statements += [f"    return {known[step.equation[-1]].text}", "", ""]
        low, high = (self.code[index].text for index in step.args[:2])
        return Code(f"ut.root({function}, {low}, {high})")


def _is_written_as_a_number(step: Step, value: float) -> bool:
    """Constant arithmetic is kept, but for Python's bools and long integers, which are not our floats."""
    return not step.args or PRECEDENCE.get(step.op) == COMPARISON or abs(value) > _LARGEST_EXACT_INTEGER
