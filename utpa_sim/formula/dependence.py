"""How a calculation's inputs depend on one another: by stated correlations, or as values taken together."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim.formula.errors import FormulaError, did_you_mean
from utpa_sim.formula.sources import Source, python_value
from utpa_sim.formula.tokens import canonical_name
from utpa_sim.support import Floats


class Column(NamedTuple):
    """Values taken together with others. `label` is their own within the input `owner`."""

    owner: str
    label: str
    source: Source


class PairedSet(NamedTuple):
    """The columns of one table, which has a row for each occasion."""

    columns: list[Column]

    @property
    def owners(self) -> list[str]:
        return [column.owner for column in self.columns]

    def _call(self) -> tuple[str, list[tuple[float, ...]]]:
        function = "from_readings" if self.columns[0].source.family == "readings" else "from_rows"
        return function, list(zip(*(column.source.parameters for column in self.columns), strict=True))

    def uncertain(self) -> ut.Uncertain:
        function, rows = self._call()
        return getattr(ut, function)(rows)

    def python(self) -> str:
        function, rows = self._call()
        return f"ut.{function}({python_value(rows)})"


def paired_sets(columns: Sequence[Column]) -> dict[float, PairedSet]:
    sets: dict[float, PairedSet] = {}
    for column in columns:
        if column.source.set is None:
            continue
        members = sets.setdefault(column.source.set, PairedSet([])).columns
        members.append(column)
        first = members[0]
        if first.source.family != column.source.family:
            raise FormulaError(
                f"{first.owner} and {column.owner} mix readings and discrete values in one set."
            )
        if (expected := len(first.source.parameters)) != (found := len(column.source.parameters)):
            raise FormulaError(
                f"Paired values come in equal numbers, but {first.owner} has {expected} and {column.owner} "
                f"has {found}. For a separate series, add set=2."
            )
    return sets


def correlation_matrix(
    pairs: Mapping[tuple[str, str], float], labels: Sequence[str], allowed: Sequence[str]
) -> Floats:
    """The matrix over `labels`, of which those that are `allowed` may be named in the pairs."""
    matrix, stated = np.eye(len(labels)), set()
    for pair, value in pairs.items():
        first, second = map(canonical_name, pair)
        for name in (first, second):
            if name in labels and name not in allowed:
                raise FormulaError(f"{name} is paired, so its correlations come from its values.")
            if name not in labels:
                hint = did_you_mean(name, labels)
                raise FormulaError(f"Only uncertain inputs can be correlated, and {name!r} is not one.{hint}")
        if first == second or not (math.isfinite(value) and abs(value) <= 1):
            raise FormulaError("A correlation joins two different inputs, and lies from -1 to 1.")
        i, j = labels.index(first), labels.index(second)
        if (j, i) in stated and matrix[i, j] != value:
            raise FormulaError(f"The correlation of {first} and {second} is given twice.")
        stated.add((i, j))
        matrix[i, j] = matrix[j, i] = value
    if pairs and np.linalg.eigvalsh(matrix)[0] < -1e-12:
        raise FormulaError("These correlations contradict each other: no inputs can have them all at once.")
    return matrix
