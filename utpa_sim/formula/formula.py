"""A parsed formula, which can be evaluated on numbers, arrays or uncertain values, or written as Python."""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

import utpa_sim as ut
from utpa_sim.arithmetic.roots import find_root
from utpa_sim.formula import typos, units
from utpa_sim.formula.program import Program
from utpa_sim.formula.script import Code, Variables, Writer
from utpa_sim.formula.steps import MAX_INPUTS, Step, needed_by
from utpa_sim.formula.syntax import parse_lines
from utpa_sim.formula.tokens import (
    MAX_CHARACTERS,
    UNIT,
    FormulaError,
    canonical_name,
    did_you_mean,
    near_matches,
    tokenize,
)
from utpa_sim.formula.tree import Items, Span
from utpa_sim.formula.vocabulary import CONSTANTS, FUNCTIONS, OPERATORS
from utpa_sim.support import Floats

Value = ut.Uncertain | float | Floats

_SOURCE_SIZE, _ITERATION_SIZE, _ROOT_ITERATIONS = 10, 5, 12


class Formula:
    """Lines of `name = expression`. The last is the result and need not be named; it may list several names.

    `names` are the inputs that still need a value, in order of appearance, and `sources` the distributions
    written into the formula. `outputs` names the results, and `output` the first of them. `lines` are the
    named lines, `unused` those that no result depends on, and `notices` what looks like a typo.

    Values go in and come out as plain numbers. `input_units` are the names' units, which a formula that has
    units of its own needs before it is called. `wanted` maps outputs to units, as typed, to convert them to;
    in a formula without units they are only labels. `units` has the printed unit of each input and output.
    """

    _is_distribution = False

    def __init__(
        self, text: str, input_units: Mapping[str, str] | None = None, wanted: Mapping[str, str] | None = None
    ) -> None:
        tokens = tokenize(text, self._is_distribution)
        lines = parse_lines(text, tokens, self._is_distribution)
        typos.refuse_doubtful_sums(text, lines, self._is_distribution)
        if input_units is None and not any(token.kind in ("unit", "in") for token in tokens):
            input_units = {}
        program = Program(text, lines, input_units)
        self.text, self.distributions = text, program.distributions
        self.notices = typos.notices(program, self._is_distribution)
        wanted = {name: unit.strip() for name, unit in (wanted or {}).items() if name in program.outputs}
        self.has_units = any(step.unit for step in program.steps)
        for name, written in wanted.items() if self.has_units else ():
            if written:
                program.outputs[name] = _converted(program, name, written)
        self._steps, self._last_line = program.steps, lines[-1]
        self._choose(program.outputs)

        in_equations = {index for needed in self._needed for index in self._steps[needed].equation}
        used = in_equations.union(self._needed)
        self.lines = tuple(program.lines)
        self.unused = tuple(name for name, index in program.lines.items() if index not in used)
        self._line_names = {index: name for name, index in reversed(program.lines.items())}
        self._labels = self._label_inputs()
        self.names = tuple(label for i, label in self._labels.items() if self._steps[i].op == "name")
        self.sources = {label: s for i, label in self._labels.items() if (s := self._steps[i].source)}
        if len(self._labels) > MAX_INPUTS:
            raise FormulaError(f"The formula has {len(self._labels)} inputs; the limit is {MAX_INPUTS}.")
        for name in set(self.names) & set(self.lines):
            raise self.error_at(name, f"{name} is a root's unknown, and has no value before that line.")
        labelled = {label: index for index, label in self._labels.items()} | self._outputs
        self.units = {label: units.symbol(self._steps[index].unit) for label, index in labelled.items()}
        self.units |= {name: written for name, written in wanted.items() if written}

    def _choose(self, outputs: dict[str, int]) -> None:
        self._outputs, self._needed = outputs, needed_by(outputs.values(), self._steps)
        self.outputs = tuple(outputs)
        self.output = self.outputs[0]

    def _label_inputs(self) -> dict[int, str]:
        """A distribution written into the formula is an input too, called by its line's name or its text."""
        labels: dict[int, str] = {}
        for index in sorted(self._needed, key=lambda index: self._steps[index].start):
            step = self._steps[index]
            if step.op in ("name", "source"):
                written = " ".join(self.text[step.start : step.end].split())
                label = step.name or self._line_names.get(index) or written
                while label in labels.values():
                    label += "′"
                labels[index] = label
        return labels

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"

    @property
    def size(self) -> int:
        """A rough measure of the work for one point, in arithmetic operations."""
        roots = [step for step in self._steps if step.op == "root"]
        solving = sum(
            _ROOT_ITERATIONS * (_ITERATION_SIZE + len(step.equation)) * len(step.residuals) for step in roots
        )
        return len(self._steps) + _SOURCE_SIZE * self.distributions + solving

    def only(self, output: str) -> Self:
        """The same formula and inputs, with only the `output` of this name."""
        if output not in self.outputs:
            raise FormulaError(f"There is no output {output!r}.{did_you_mean(output, self.outputs)}")
        single = copy.copy(self)
        single._choose({output: self._outputs[output]})
        return single

    def as_named_lines(self) -> str:
        """The text with a name on every line, so that more lines can follow it."""
        label, value, start, _ = self._last_line
        if label:
            return self.text
        if isinstance(value, Items) or self.text[start:].strip() in (*self.lines, *self.names):
            return self.text[:start].rstrip()
        return f"{self.text[:start]}{self.output} = {self.text[start:]}"

    def written(self, label: str) -> str:
        """The text of the one of the `sources` that has this `label`."""
        step = next(self._steps[index] for index, each in self._labels.items() if each == label)
        return self.text[step.start : step.end]

    def near_matches(self, name: str, given: Iterable[str]) -> list[str]:
        """The `given` inputs, lines and constants that `name` may be a typo for."""
        return near_matches(name, [*given, *self.lines, *CONSTANTS])

    def error_at(self, name: str, cause: str) -> FormulaError:
        """A FormulaError with this `cause` that points at the first use of `name`."""
        step = next(step for step in self._steps if step.name == name)
        return FormulaError(cause, self.text, step.start, step.end)

    def __call__(self, inputs: Mapping[str, ut.Uncertain | ArrayLike]) -> Value:
        """The result, or an array with a row for each of several.

        A distribution written in the formula is made afresh, unless `inputs` has its label.
        """
        results = list(self.results(inputs).values())
        if len(results) == 1:
            return results[0]
        plain = [result for result in results if not isinstance(result, ut.Uncertain)]
        return np.array(np.broadcast_arrays(*plain)) if len(plain) == len(results) else ut.array(results)

    def results(self, inputs: Mapping[str, ut.Uncertain | ArrayLike]) -> dict[str, Value]:
        """Each output by name, for these `inputs` by name."""
        if any(self._steps[index].unit == units.UNKNOWN for index in self._needed):
            raise FormulaError("This formula has units, so it needs those of its inputs: use a Calculation.")
        values: dict[int, Value] = {}
        for index in self._needed:
            step, label = self._steps[index], self._labels.get(index)
            if label is None:
                values[index] = self._computed(step, values)
            elif label in inputs:
                values[index] = _as_value(inputs[label])
            elif step.source:
                values[index] = step.source.uncertain()
            else:
                raise self.error_at(step.name, f"{step.name} has no value.")
        return {name: values[index] for name, index in self._outputs.items()}

    def _computed(self, step: Step, values: Mapping[int, Value]) -> Value:
        if step.value is not None:
            return _as_value(step.value)
        args = [values[index] for index in step.args]
        if step.op == "root":
            return self._root(step, args)
        if step.op == "entry":
            return cast(Floats, args[0])[step.place]
        if step.op == "quantile":
            return self._quantile(step, *args)
        with np.errstate(all="ignore"):
            return _as_value((OPERATORS.get(step.op) or FUNCTIONS[step.op]).call(*args))

    def _quantile(self, step: Step, score: Value, *parameters: Value) -> Value:
        from scipy import stats

        family, given = getattr(stats, step.name), dict(zip(step.keywords, parameters, strict=True))
        if not any(isinstance(value, ut.Uncertain) for value in (score, *parameters)):
            return _as_value(family.ppf(stats.norm.cdf(score), **given))
        try:
            return ut.from_scipy(family, score=score, **given)
        except ut.UncertaintyError as error:
            raise FormulaError(str(error), self.text, step.start, step.end) from None

    def _root(self, step: Step, args: list[Value]) -> Value:
        count = len(step.residuals)
        low, high, coefficients = args[:count], args[count : 2 * count], args[2 * count :]

        def residuals(x: Any, *given: Value) -> Any:
            places = (*step.equation[:count], *step.args[2 * count :])
            values = dict(zip(places, (*(x if count > 1 else [x]), *given), strict=True))
            for index in step.equation[count:]:
                values[index] = self._computed(self._steps[index], values)
            return [values[index] for index in step.residuals] if count > 1 else values[step.residuals[0]]

        is_plain = not any(isinstance(value, ut.Uncertain) for value in args)
        if is_plain and count == 1 and any(map(np.ndim, args)):
            return find_root(residuals, low[0], high[0], coefficients)
        try:
            found = ut.root(lambda x: residuals(x, *coefficients), *(args[:2] if count == 1 else (low, high)))
        except ut.UncertaintyError as error:
            raise FormulaError(f"In root: {error}", self.text, step.start, step.end) from None
        return _as_value(ut.sample(found, 1)[..., 0]) if is_plain else found

    def python(self, variables: Variables, inputs: Mapping[str, str]) -> tuple[list[str], str]:
        """Python statements for the named lines, and an expression for the result, or a list of several.

        `inputs` maps labels to the code for them, and `variables` hands out new names.
        """
        writer, is_single = Writer(self._steps, variables), len(self.outputs) == 1
        for index in self._needed:
            if self._labels.get(index) in inputs:
                writer.code[index] = Code(inputs[self._labels[index]])
            else:
                is_result = is_single and index == self._outputs[self.output]
                writer.write(index, self._line_names.get(index), may_have_a_line=not is_result)
        results = ", ".join(writer.code[index].text for index in self._outputs.values())
        return writer.statements, results if is_single else f"[{results}]"


def _converted(program: Program, output: str, written: str) -> int:
    try:
        unit = units.parse(written) if re.fullmatch(f"%|{UNIT}", canonical_name(written)) else None
        if not unit:
            raise FormulaError(f"{written!r} is not a unit.")
        return program.converted(program.outputs[output], unit, Span(0, 0))
    except FormulaError as error:
        raise FormulaError(f"For {output}: {error.cause}") from None


def _as_value(value: ut.Uncertain | ArrayLike) -> Value:
    """As NumPy's floats, 1/0 is inf instead of an exception, and comparisons can be subtracted."""
    return value if isinstance(value, ut.Uncertain) else np.asarray(value, float)[()]


class Quantity(Formula):
    """One value as `text`: `10 ± 0.5`, `uniform(0, 1)`, `3 mg`, or arithmetic on such things.

    `constant` is its number, or None if it is uncertain, and `unit` Pint's name for its unit, if it has one.
    """

    _is_distribution = True

    def __init__(self, text: str) -> None:
        if len(text) <= MAX_CHARACTERS:
            typos.refuse_dashed_range(text)
            typos.refuse_bare_list(text)
        super().__init__(text)
        if self.names:
            cause = f"{self.names[0]} is not a number. Write, say, 10 ± 0.5 or uniform(0, 1)."
            raise self.error_at(self.names[0], cause)
        if len(self.outputs) > 1:
            raise FormulaError("An input is one value, not a list of several.")
        result = self._steps[self._outputs[self.output]]
        self.constant, self.source, self.unit = result.value, result.source, result.unit

    def plain(self) -> Self:
        """Itself, for a use that has no units to convert between."""
        if self.unit:
            raise FormulaError(
                f"Leave {units.symbol(self.unit)} out, and give the value in the table's unit."
            )
        return self

    def uncertain(self) -> ut.Uncertain | float:
        """A new `Uncertain`, or a float for a plain number."""
        return cast(ut.Uncertain | float, self({}))

    def expression(self, variables: Variables) -> tuple[list[str], str]:
        """Python statements, and an expression for the value. `variables` hands out new names."""
        return self.python(variables, {}) if self.constant is None else ([], repr(self.constant))
