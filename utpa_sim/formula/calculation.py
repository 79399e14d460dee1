"""A formula together with the distributions of its inputs and their correlations."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

import utpa_sim as ut
from utpa_sim.formula.formula import Formula, Quantity
from utpa_sim.formula.parser import MAX_INPUTS, closest
from utpa_sim.formula.script import Variables, script
from utpa_sim.formula.sources import python_number
from utpa_sim.formula.tokens import FormulaError, canonical_name


def _quantity(name: str, text: str) -> Quantity:
    try:
        return Quantity(text)
    except FormulaError as error:
        named = FormulaError(f"In {name}: {error}")
        named.pointer = error.pointer
        raise named from None


class Calculation:
    """For example `Calculation("a*b", {"a": "10 ± 0.5", "b": "2 ± 0.1"}, {("a", "b"): 0.9})`.

    `normals` maps the inputs that may be correlated to their mean and sd, `correlation` is the matrix over
    `labels` (all uncertain inputs), and `notices` lists what looks like a slip but is no error.
    """

    def __init__(
        self,
        formula: str,
        inputs: Mapping[str, str] | None = None,
        correlations: Mapping[tuple[str, str], float] | None = None,
    ) -> None:
        self.formula = Formula(formula)
        given = {canonical_name(name): text for name, text in (inputs or {}).items()}
        self.notices = [f"The result does not use the line {name}." for name in self.formula.unused]
        if "e" in self.formula.names and "e" not in given:
            given["e"] = "exp(1)"
            self.notices.append("e was given no distribution, so it is Euler's number.")
        spare = [name for name in given if name not in self.formula.names]
        for name in self.formula.names:
            if name not in given:
                hint = closest(name, spare) or f" Give one, such as {name}=10±0.5."
                raise self.formula.error_at(name, f"{name} has no distribution.{hint}")
        self.notices += [f"The formula has no input {name!r}, so that was ignored." for name in spare]
        self._quantities: dict[str, Quantity] = {}
        for name in self.formula.names:
            self._quantities[name] = _quantity(name, given[name])
            if sum(each.distributions for each in (self.formula, *self._quantities.values())) > MAX_INPUTS:
                raise FormulaError(f"The inputs hold more than {MAX_INPUTS} distributions in all.")

        sources = {name: each.source for name, each in self._quantities.items() if each.constant is None}
        sources |= self.formula.sources
        self.labels = tuple(sources)
        self.normals = {
            name: source.parameters
            for name, source in sources.items()
            if source and source.family == "normal"
        }
        self.correlation = self._correlation_matrix(correlations or {})

    def _correlation_matrix(self, pairs: Mapping[tuple[str, str], float]) -> np.ndarray:
        matrix = np.eye(len(self.labels))
        for pair, value in pairs.items():
            first, second = map(canonical_name, pair)
            for name in (first, second):
                if name not in self.normals:
                    raise FormulaError(f"Only normal inputs can be correlated, and {name!r} is not one.")
            if first == second or not (math.isfinite(value) and abs(value) <= 1):
                raise FormulaError("A correlation joins two different inputs, and lies from -1 to 1.")
            i, j = self.labels.index(first), self.labels.index(second)
            if matrix[i, j] not in (0, value):
                raise FormulaError(f"The correlation of {first} and {second} is given twice.")
            matrix[i, j] = matrix[j, i] = value
        if pairs and np.linalg.eigvalsh(matrix)[0] < -1e-12:
            raise FormulaError(
                "These correlations contradict each other: no inputs can have them all at once."
            )
        return matrix

    def groups(self) -> list[tuple[str, ...]]:
        """The uncertain inputs, in groups that are independent of one another."""
        count, group_of = connected_components(self.correlation != 0)
        return [tuple(self.labels[i] for i in np.flatnonzero(group_of == group)) for group in range(count)]

    def _correlated(self) -> list[tuple[tuple[str, ...], list[list[float]]]]:
        blocks = [(group, [self.labels.index(name) for name in group]) for group in self.groups()]
        return [(group, self.correlation[np.ix_(at, at)].tolist()) for group, at in blocks if len(group) > 1]

    def inputs(self) -> dict[str, Any]:
        """Fresh values for all inputs, independent of those from any other call."""
        values = {name: quantity.uncertain() for name, quantity in self._quantities.items()}
        values |= {label: source.uncertain() for label, source in self.formula.sources.items()}
        for group, matrix in self._correlated():
            standard = ut.multivariate_normal([0] * len(group), matrix)
            for index, name in enumerate(group):
                mean, sd = self.normals[name]
                values[name] = mean + sd * standard[index]
        return values

    def uncertain(self) -> Any:
        """The result, ready for `ut.evaluate` or `ut.monte_carlo`."""
        return self.formula(self.inputs())

    def script(self, r: int | None = None, level: float = 0.95) -> str:
        """A Python program that computes the same distribution."""
        variables = Variables()
        names = {label: variables.new(label) for label in (*self._quantities, *self.formula.sources)}
        joint = {name for group, _ in self._correlated() for name in group}
        lines = []
        for label, quantity in self._quantities.items():
            if label not in joint:
                before, expression = quantity.expression(variables)
                lines += [*before, f"{names[label]} = {expression}"]
        lines += [
            f"{names[k]} = {each.python()}" for k, each in self.formula.sources.items() if k not in joint
        ]
        for group, matrix in self._correlated():
            standard = variables.new("standard")
            lines.append(f"{standard} = ut.multivariate_normal({[0] * len(group)}, {matrix})")
            for index, label in enumerate(group):
                mean, sd = map(python_number, self.normals[label])
                lines.append(f"{names[label]} = {mean} + {sd} * {standard}[{index}]")
        before, expression = self.formula.python(variables, names)
        output = variables.new(self.formula.output)
        return script(
            [*lines, "", *before, f"{output} = {expression}"], f"ut.evaluate({output}, r={r})", level
        )
