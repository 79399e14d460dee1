"""A formula together with the distributions of its inputs and their correlations."""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

import utpa_sim as ut
from utpa_sim.formula.formula import Formula, Quantity, Value
from utpa_sim.formula.script import Variables, program, script
from utpa_sim.formula.steps import MAX_INPUTS
from utpa_sim.formula.tokens import FormulaError, canonical_name, did_you_mean
from utpa_sim.formula.vocabulary import DistributionSpec, python_value
from utpa_sim.support import Floats

Correlations = Mapping[tuple[str, str], float]


class Calculation:
    """A typed `formula` with its typed `inputs`, such as `Calculation("a*b", {"a": "10 ± 1", "b": "2"})`.

    `correlations` maps pairs of names to their correlation in a Gaussian copula. `units` maps outputs to the
    units to convert them to, which are only labels where nothing has a unit. Values are plain numbers in the
    units of `formula.units`.

    `labels` names the uncertain inputs, and `texts` holds every input as it was written. `correlation` is the
    copula's matrix over `labels`, and `correlatable` lists those that it may join. `notices` lists what looks
    like a typo but is no error.
    """

    def __init__(
        self,
        formula: str,
        inputs: Mapping[str, str] | None = None,
        correlations: Correlations | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.formula = Formula(formula)
        self.notices = [f"The result does not use the line {name}." for name in self.formula.unused]
        self.notices += self.formula.notices
        self._given = {canonical_name(name): text for name, text in (inputs or {}).items()}
        self._quantities = self._read_inputs()
        input_units = {name: each.unit for name, each in self._quantities.items() if each.unit}
        if input_units or units or self.formula.has_units:
            self.formula = Formula(formula, input_units, units)

        # A distribution written into the formula is an input like the others.
        inline = {label: self.formula.written(label) for label in self.formula.sources}
        self._input_texts = {name: each.text for name, each in self._quantities.items()}
        self.texts = self._input_texts | inline
        self.labels = (*(name for name, each in self._quantities.items() if each.sources), *inline)

        self._columns = [
            PairedColumn(name, label, source)
            for name, quantity in self._quantities.items()
            for label, source in quantity.sources.items()
        ]
        self._columns += [
            PairedColumn(label, label, source) for label, source in self.formula.sources.items()
        ]
        self._sets = paired_sets(self._columns)
        paired = {column.owner for column in self._columns if column.source.set is not None}
        self.correlatable = tuple(label for label in self.labels if label not in paired)
        self.correlations = dict(correlations or {})
        self.correlation = correlation_matrix(self.correlations, self.labels, self.correlatable)

    def _read_inputs(self) -> dict[str, Quantity]:
        given, names = dict(self._given), self.formula.names
        if "e" in names and "e" not in given:
            given["e"] = "exp(1)"
            self.notices.append("e was given no distribution, so it is Euler's number.")
        spare = [name for name in given if name not in names]
        for name in names:
            if name not in given:
                near = self.formula.near_matches(name, given)
                hint = f" Did you mean {near[0]}?" if near else f" Give one, such as {name}=10±0.5."
                raise self.formula.error_at(name, f"{name} has no distribution.{hint}")
        self.notices += [f"The formula has no input {name!r}, so that was ignored." for name in spare]

        quantities, distributions = {}, self.formula.distributions
        for name in names:
            quantities[name] = quantity = named_quantity(name, given[name])
            self.notices += [f"In {name}: {notice}" for notice in quantity.notices]
            distributions += quantity.distributions
            if distributions > MAX_INPUTS:
                raise FormulaError(f"The inputs hold more than {MAX_INPUTS} distributions in all.")
        return quantities

    @property
    def stated_dof(self) -> dict[str, float]:
        """The degrees of freedom that inputs give with `dof=`; the least, if an input has several."""
        stated = [column for column in self._columns if column.source.dof < math.inf]
        stated = [column for column in stated if column.source.family != "certificate"]  # Its law has them.
        return {c.owner: c.source.dof for c in sorted(stated, key=lambda column: -column.source.dof)}

    @property
    def size(self) -> int:
        """A rough measure of the work for one point, in arithmetic operations."""
        return self.formula.size + sum(quantity.size for quantity in self._quantities.values())

    def record(self) -> dict[str, Any]:
        """Plain data for JSON, from which `from_record` makes the same calculation."""
        return {
            "formula": self.formula.text,
            "inputs": dict(self._input_texts),
            "correlations": [[*pair, value] for pair, value in self.correlations.items()],
        }

    @classmethod
    def from_record(cls, record: Any) -> Self:
        """The calculation that gave this `record`."""
        try:
            formula, inputs = str(record["formula"]), {k: str(text) for k, text in record["inputs"].items()}
            correlations = {(str(a), str(b)): float(value) for a, b, value in record["correlations"]}
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise FormulaError("A calculation's record holds a formula, inputs and correlations.") from None
        return cls(formula, inputs, correlations)

    def in_units(self, units: Mapping[str, str]) -> Self:
        """The same calculation, with `units` as for the constructor."""
        converted = type(self)(self.formula.text, self._input_texts, self.correlations, units)
        converted.notices = self.notices
        is_whole = self.formula.outputs == converted.formula.outputs
        return converted if is_whole else converted.only(self.formula.output)

    def only(self, output: str) -> Self:
        """The same calculation with only the `output` of this name."""
        single = copy.copy(self)
        single.formula = self.formula.only(output)
        return single

    @property
    def known_names(self) -> tuple[str, ...]:
        """What a next calculation may use: the inputs, lines and outputs."""
        return (*self.texts, *self.formula.lines, *self.formula.outputs)

    @property
    def free_set(self) -> int:
        """A `set=` number that a next calculation's paired values can use."""
        return next(number for number in count(1) if number not in self._sets)

    def then(
        self, formula: str, inputs: Mapping[str, str] | None = None, correlations: Correlations | None = None
    ) -> "Calculation":
        """A next calculation, whose `formula` may use this one's outputs, lines and inputs.

        They stay as dependent as they are. `inputs` and `correlations` are its further ones.
        """
        following, inputs = Formula(formula), {canonical_name(k): text for k, text in (inputs or {}).items()}
        for name in (*inputs, *following.lines):
            if name in (*self.texts, *self.formula.lines):
                raise FormulaError(f"The earlier calculation has a {name} already: use it, or another name.")
        new_sources = [
            source for name, text in inputs.items() for source in named_quantity(name, text).sources.values()
        ]
        for source in (*new_sources, *following.sources.values()):
            if source.set in self._sets:
                raise FormulaError(
                    f"The earlier calculation has a set {source.set:g}: add another set= here."
                )
        text = f"{self.formula.as_named_lines()}\n{formula}"
        names = Formula(text).names
        earlier = {name: given for name, given in self._input_texts.items() if name in names}
        labels = Calculation(text, earlier | inputs).labels
        inherited = {pair: value for pair, value in self.correlations.items() if set(pair) <= set(labels)}
        joined = Calculation(text, earlier | inputs, inherited | dict(correlations or {}))
        expected = [f"The result does not use the line {name}." for name in self.formula.lines]
        joined.notices = [notice for notice in joined.notices if notice not in expected]
        return joined

    def _components(self, linked: np.ndarray) -> list[tuple[str, ...]]:
        groups, group_of = connected_components(linked)
        return [tuple(self.labels[i] for i in np.flatnonzero(group_of == group)) for group in range(groups)]

    def groups(self) -> list[tuple[str, ...]]:
        """The uncertain inputs, in groups that are independent of one another."""
        linked = self.correlation != 0
        for columns in self._sets.values():
            members = [self.labels.index(column.owner) for column in columns]
            linked[np.ix_(members, members)] = True
        return self._components(linked)

    def _copulas(self) -> list[tuple[tuple[str, ...], list[list[float]]]]:
        """Each group of correlated inputs, with its matrix."""
        groups = [group for group in self._components(self.correlation != 0) if len(group) > 1]
        places = [[self.labels.index(name) for name in group] for group in groups]
        return [(g, self.correlation[np.ix_(at, at)].tolist()) for g, at in zip(groups, places, strict=True)]

    def inputs(self) -> dict[str, Value]:
        """Fresh values for all inputs, independent of those from any other call."""
        paired: dict[str, dict[str, ut.Uncertain]] = {name: {} for name in self.texts}
        for columns in self._sets.values():
            for column, value in zip(columns, _table_of(columns).uncertain(), strict=True):
                paired[column.owner][column.label] = value
        values = {name: quantity(paired[name]) for name, quantity in self._quantities.items()}
        for label, source in self.formula.sources.items():
            values[label] = paired[label][label] if paired[label] else source.uncertain()
        for group, matrix in self._copulas():
            values.update(zip(group, ut.correlate([values[name] for name in group], matrix), strict=True))
        return values

    def uncertain(self) -> Value:
        """The result, ready for `ut.evaluate` or `ut.monte_carlo`. Several outputs make an array."""
        return self.formula(self.inputs())

    def script(self, r: int | None = None, level: float = 0.95) -> str:
        """A Python program that evaluates it at `r` atoms, and prints the interval at `level`."""
        variables = Variables()
        names = {label: variables.new(label) for label in self.texts}
        lines = self._input_statements(variables, names)
        before, expression = self.formula.python(variables, names)
        if len(self.formula.outputs) == 1:
            output = variables.new(self.formula.output)
            lines += ["", *before, f"{output} = {expression}{self._unit_comment(self.formula.output)}"]
            return script(lines, f"ut.evaluate({output}, r={r})", level)
        joint, outputs = variables.new("joint"), python_value(self.formula.outputs)
        call = f"{joint} = ut.joint(dict(zip({outputs}, {expression})), r={r})"
        return program([*lines, "", *before, "", call, f"print({joint})"])

    def _unit_comment(self, name: str) -> str:
        return f"  # in {unit}" if self.formula.has_units and (unit := self.formula.units.get(name)) else ""

    def _input_statements(self, variables: Variables, names: Mapping[str, str]) -> list[str]:
        lines: list[str] = []
        paired: dict[str, dict[str, str]] = {name: {} for name in self.texts}
        for columns in self._sets.values():
            table = variables.new("paired")
            lines.append(f"{table} = {_table_of(columns).python()}")
            for index, column in enumerate(columns):
                paired[column.owner][column.label] = f"{table}[{index}]"
        for name, quantity in self._quantities.items():
            before, code = (
                quantity.python(variables, paired[name]) if paired[name] else quantity.expression(variables)
            )
            lines += [*before, f"{names[name]} = {code}{self._unit_comment(name)}"]
        for label, source in self.formula.sources.items():
            lines.append(f"{names[label]} = {paired[label].get(label) or source.python()}")
        for group, matrix in self._copulas():
            members = ", ".join(names[name] for name in group)
            lines.append(f"{members} = ut.correlate([{members}], {python_value(matrix)})")
        return lines


def named_quantity(name: str, text: str) -> Quantity:
    """A mistake in the text says which input it is in."""
    try:
        return Quantity(text)
    except FormulaError as error:
        named = FormulaError(f"In {name}: {error}")
        named.pointer = error.pointer
        raise named from None


class PairedColumn(NamedTuple):
    """Values taken together with others. `label` is their own within the input `owner`."""

    owner: str
    label: str
    source: DistributionSpec


def _table_of(columns: Sequence[PairedColumn]) -> DistributionSpec:
    """A set's columns as one distribution, whose parameters are a row for each occasion."""
    rows = tuple(zip(*(column.source.parameters for column in columns), strict=True))
    return DistributionSpec("readings" if columns[0].source.family == "readings" else "rows", rows)


def paired_sets(columns: Sequence[PairedColumn]) -> dict[float, list[PairedColumn]]:
    sets: dict[float, list[PairedColumn]] = {}
    for column in columns:
        if column.source.set is None:
            continue
        members = sets.setdefault(column.source.set, [])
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
