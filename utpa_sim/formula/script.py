"""Exported Python scripts: their names and imports, and a formula's steps as source code."""

import keyword
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from utpa_sim.formula.steps import Step
from utpa_sim.formula.vocabulary import (
    ATOM,
    COMPARISON,
    FUNCTIONS,
    OPERATORS,
    PRECEDENCE,
    SIGN,
    python_number,
)

_HEADER = '"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""'
_LONGEST_NAME = 40

# The modules that a script may use, and the variables that the exporters write themselves.
_RESERVED = ("np", "ut", "gp", "stats", "special", "print", "distribution", "model", "data", "kernel")

_LONGEST_EXPRESSION = 300  # characters; a longer one gets a line of its own
_LARGEST_EXACT_INTEGER = 2**53


class Variables:
    """Hands out Python names that are valid, distinct, and clear of those that a script itself uses."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)

    def new(self, label: str) -> str:
        """A name like `label`, numbered if that one is taken."""
        stem = _identifier(label)
        name, number = stem, 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def _identifier(label: str) -> str:
    # Python reads names in this normal form, so two labels that differ only before it are one name.
    name = unicodedata.normalize("NFKC", label)[:_LONGEST_NAME]
    if "(" in name or "±" in name:  # a distribution's own text
        return "x"
    if not name.isidentifier():
        name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return name if name.isidentifier() and not name.startswith("__") else "x"


def program(statements: list[str]) -> str:
    """The statements under a header and the imports that they need."""
    body = "\n".join(statements)
    sections = [_HEADER, *_imports(body), body]
    return "\n\n".join(section for section in sections if section) + "\n"


def _imports(body: str) -> tuple[str, str]:
    """The lines for other people's packages, and for this one."""
    used = set(re.findall(r"\b(np|special|stats|ut|gp)\.", body))
    others, own = [], []
    if "np" in used:
        others.append("import numpy as np")
    if from_scipy := sorted(used & {"special", "stats"}):
        others.append(f"from scipy import {', '.join(from_scipy)}")
    if "ut" in used:
        own.append("import utpa_sim as ut")
    if "gp" in used:
        own.append("from utpa_sim import gp")
    return "\n".join(others), "\n".join(own)


def script(lines: list[str], result: str, level: float) -> str:
    """A whole program from its statements and the call that gives its `Distribution`."""
    return program(
        [
            *lines,
            "",
            f"distribution = {result}",
            'print("mean", distribution.mean())',
            'print("sd", distribution.std())',
            f'print("interval", *distribution.interval({level!r}))',
        ]
    )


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
        if len(self._steps[index].residuals) > 1:
            name = "roots"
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
        if step.op == "entry":
            return Code(f"{args[0].text}[{step.place}]")
        if step.op == "quantile":
            given = (f"{key}={arg.text}" for key, arg in zip(("score", *step.keywords), args, strict=True))
            return Code(f"ut.from_scipy(stats.{step.name}, {', '.join(given)})")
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
        count, function = len(step.residuals), self._variables.new("equation")
        unknowns, body = step.equation[:count], step.equation[count:]
        known = self.code | {index: Code(self._variables.new(self._steps[index].name)) for index in unknowns}
        uses = [arg for index in body for arg in self._steps[index].args]
        self.statements += ["", "", f"def {function}({', '.join(known[index].text for index in unknowns)}):"]
        for index in body:
            known[index] = self._code(self._steps[index], known)
            if uses.count(index) > 1 or len(known[index].text) > _LONGEST_EXPRESSION:
                part = self._variables.new("part")
                self.statements.append(f"    {part} = {known[index].text}")
                known[index] = Code(part)
        lists = step.residuals, step.args[:count], step.args[count : 2 * count]
        texts = [", ".join(known[index].text for index in indices) for indices in lists]
        residuals, low, high = (text if count == 1 else f"[{text}]" for text in texts)
        self.statements += [f"    return {residuals}", "", ""]
        return Code(f"ut.root({function}, {low}, {high})")


def _is_written_as_a_number(step: Step, value: float) -> bool:
    """Constant arithmetic is written out, except where Python would give a bool or a long integer."""
    return not step.args or PRECEDENCE.get(step.op) == COMPARISON or abs(value) > _LARGEST_EXACT_INTEGER
