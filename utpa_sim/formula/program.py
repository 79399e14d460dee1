"""From a syntax tree to steps. Nothing that a user types is ever run as code."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from utpa_sim.formula import units, vocabulary
from utpa_sim.formula.steps import MAX_INPUTS, Step, StepList, needed_by
from utpa_sim.formula.tokens import canonical_name, did_you_mean
from utpa_sim.formula.tree import Call, Expression, Items, Line, Name, Number, Operation, Span, as_expression
from utpa_sim.formula.vocabulary import CONSTANTS, FAMILIES, FUNCTIONS, DistributionSpec, Family

MAX_OUTPUTS = 8
MAX_ROOTS = 4

_ROOT_NAMES = ("root", "solve")
_ROOT_USAGE = "Write root(equation, unknown, low, high), as in root(x^3 + a*x = b, x, 0, 10)."
_SYSTEM_USAGE = "For several unknowns, write x, y = root([x*y = a, x - y = b], [x, y], [0, 0], [9, 9])."
_ALSO_VARIABLES = ("t", "alpha", "chi")  # distributions, as in alpha(T - 20)
_MAX_UNKNOWNS = 8


class Program(StepList):
    """The steps of a formula. `lines` and `outputs` map names to their steps.

    `input_units` has the units of the free names, or is None while they are not known.
    """

    def __init__(self, text: str, lines: Sequence[Line], input_units: Mapping[str, str] | None) -> None:
        super().__init__(text)
        self._input_units = input_units
        self.lines: dict[str, int] = {}
        self._free: dict[str, int] = {}
        self._unknowns: set[str] = set()
        self.distributions = 0
        self.doubtful_units: list[Span] = []  # Those outside a line that only states a value.
        for line in lines[:-1]:
            self._line(line)
        last = lines[-1]
        if last.label is None and isinstance(last.value, Items):
            self.outputs = self._listed(last.value)
        elif last.label is None:
            self.outputs = {"result": self._value(last.value)}
        else:
            self.outputs = self._line(last)
        for where in self.doubtful_units:
            for word in re.findall(r"[^\W\d]+", self._written(where)):
                if word in self.lines or word in self._free:
                    cause = f"{word} is a name here: write * for a product, or spell the unit out."
                    raise self._error(cause, where)

    def _written(self, where: Span) -> str:
        return canonical_name(self.text[where.start : where.end]).replace("−", "-")

    def _line(self, line: Line) -> dict[str, int]:
        labels, known = [cast(Name, line.label), *line.others], len(self.doubtful_units)
        if not line.others:
            indices = [self._value(line.value)]
        elif isinstance(line.value, Call) and line.value.name.lower() in _ROOT_NAMES:
            indices = self._root(line.value, len(labels))
        else:
            raise self._error(_SYSTEM_USAGE, labels[1])
        if self.steps[indices[0]].op in ("number", "source"):  # as in m = 2 kg; L = 3 m
            del self.doubtful_units[known:]
        for label, index in zip(labels, indices, strict=True):
            name = label.name
            if name in self.lines or name in CONSTANTS or name in self._free.keys() - self._unknowns:
                raise self._error(f"{name} is already in use: give this line another name.", label)
            self.lines[name] = index
        return {label.name: self.lines[label.name] for label in labels}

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

    def _with_unit(self, node: Operation, index: int) -> int:
        """`5 mg` states a unit, and `x in mg` converts to one."""
        written, step = self._written(node.mark), self.steps[index]
        with self._at(node.mark):
            unit = units.parse(written)
        if unit and node.operator == "in":
            return self.converted(index, unit, node)
        has_names = any(
            self.steps[k].op == "name" or k in self.lines.values() for k in needed_by([index], self.steps)
        )
        if not unit or step.unit or has_names:
            reason = "A unit follows a number" if unit else f"{written!r} is not a unit"
            cause = "" if node.operator == "in" else " If an operator is missing, write * for a product."
            raise self._error(f"{reason}.{cause}", node.mark)
        self.doubtful_units.append(node.mark)
        self.steps[index] = replace(step, end=node.end, unit=unit)
        return index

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
            return self._number(node.value, node)
        if isinstance(node, Name):
            return self._name(node)
        if isinstance(node, Items):
            raise self._error("Use round brackets; for a range, write 1 to 10 or uniform(1, 10).", node)
        return self._call(node)

    def _name(self, node: Name) -> int:
        if node.name in CONSTANTS:
            return self._number(CONSTANTS[node.name], node)
        if node.name in self.lines:
            return self.lines[node.name]
        if node.name not in self._free:
            unit = units.UNKNOWN if self._input_units is None else self._input_units.get(node.name, "")
            self._free[node.name] = self._add(Step(node.start, node.end, "name", name=node.name, unit=unit))
        return self._free[node.name]

    def _operation(self, node: Operation, args: list[int]) -> int:
        if node.operator == "±":
            return self._plus_minus(node, *args)
        if node.operator in ("unit", "in"):
            return self._with_unit(node, *args)
        if node.operator == "=":
            raise self._error("An equation belongs in root(equation, unknown, low, high).", node.mark)
        return self._apply("/" if node.operator == "%" else node.operator, args, node)

    def _plus_minus(self, node: Operation, left: int, right: int) -> int:
        (left, right), unit = self._in_one_unit([left, right], ("mean", "sd"), node)
        mean, sd, earlier_sd = self.steps[left].value, self.steps[right].value, 0.0
        stated = node.operands[0]
        if isinstance(stated, Operation) and stated.operator == "±" and (earlier := self.steps[left].source):
            mean, earlier_sd = earlier.parameters  # 10 ± 0.3 ± 0.4: independent errors
        if mean is None or sd is None:
            raise self._error("± stands between two numbers; bracket it, as in x * (10 ± 0.5).", node.mark)
        if _is_relative(*node.operands):
            sd *= abs(mean)
        parameters: list[float | DistributionSpec] = [mean, math.copysign(math.hypot(earlier_sd, sd), sd)]
        return self._source(FAMILIES["normal"], parameters, {}, node, unit)

    def _source(
        self,
        family: Family,
        args: list[float | DistributionSpec],
        named: dict[str, float],
        where: Span,
        unit: str,
    ) -> int:
        self.distributions += 1
        if self.distributions > MAX_INPUTS:
            raise self._error(f"There are more than {MAX_INPUTS} distributions.", where)
        with self._at(where):
            source = vocabulary.make_spec(family, args, named)
        return self._add(Step(where.start, where.end, "source", source=source, unit=unit))

    def _call(self, node: Call) -> int:
        name, at_name = node.name.lower(), Span(node.start, node.start + len(node.name))
        if name in _ROOT_NAMES:
            return self._root(node, 1)[0]
        keywords = [label.name for label, _ in node.arguments if label]
        if name not in FUNCTIONS and (family := vocabulary.family_of(node.name, keywords)):
            index = self._distribution(family, node, at_name)
            if family.name in _ALSO_VARIABLES and self.steps[index].op == "quantile" and not keywords:
                cause = f"For a product, write {name}*(…); for SciPy's, {name}({family.parameters[0]}=…)."
                raise self._error(cause, at_name)
            return index
        if name not in FUNCTIONS:
            hint = did_you_mean(name, [*FUNCTIONS, *FAMILIES]) if len(name) > 2 else ""
            if longer := [each for each in vocabulary.scipy_families() if each.startswith(f"{name}_")]:
                hint = f" Did you mean {' or '.join(longer)}?"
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

    def _distribution(self, family: Family, node: Call, at_name: Span) -> int:
        indices: list[int] = []
        keywords: list[str] = []
        for label, value in node.arguments:
            if label.name in keywords if label else keywords:
                raise self._error("Named parameters come last, once each.", label or value)
            is_list = isinstance(value, Items) and not family.parameters and not label
            indices += map(self._value, value.items if is_list and isinstance(value, Items) else [value])
            keywords += [label.name] if label else []
        name, count = family.name, len(indices) - len(keywords)
        roles = [*[*family.parameters, *["value"] * count][:count], *keywords]
        if name == "mixture":
            roles = ["value" if self.steps[index].source else "weight" for index in indices]
        if name == "poisson":  # Its mean has no unit.
            roles = ["count"] * len(roles)
        indices, unit = self._in_one_unit(indices, roles, node)
        steps = [self.steps[index] for index in indices]
        is_in_scipy = name in vocabulary.IN_SCIPY or name not in FAMILIES
        if is_in_scipy and any(step.value is None for step in steps):
            given = [str(index) for index in indices]  # as text, to tell them from the defaults
            with self._at(node):
                bound = vocabulary.bound(
                    family, given[:count], dict(zip(keywords, given[count:], strict=True))
                )
            indices = [int(each) if isinstance(each, str) else self._number(each, node) for each in bound]
            return self._quantile(family, indices, node, unit)

        args: list[float | DistributionSpec] = []
        for place, step in enumerate(steps):
            if step.value is not None:
                args.append(step.value)
            elif name == "mixture" and step.source and step.start > node.start and place < count:
                args.append(step.source)
            else:
                in_one = ", in one unit" if unit and name == "mixture" else ""
                raise self._error(f"The parameters of {name} must be numbers, written out{in_one}.", at_name)
        args, named = args[:count], dict(zip(keywords, cast(list[float], args[count:]), strict=True))
        values = [value for label, value in node.arguments if not label]
        if name == "discrete" and [type(value) for value in values] == [Items, Items]:  # values, then weights
            count = len(cast(Items, values[0]).items)
            if len(args) != 2 * count:
                raise self._error(
                    "Write discrete([1, 2], [0.9, 0.1]), with a weight for each value.", at_name
                )
            parts = [DistributionSpec(name, (cast(float, value),)) for value in args[:count]]
            family = FAMILIES["mixture"]
            args = [each for pair in zip(parts, args[count:], strict=True) for each in pair]
        if name == "certificate" and len(values) > 1 and _is_relative(*values[:2]):
            args[1] *= abs(args[0])  # type: ignore[operator, arg-type]  # Only a mixture has Sources.
        return self._source(family, args, named, node, unit)

    def _quantile(self, family: Family, args: list[int], where: Span, unit: str) -> int:
        """A distribution whose parameters are uncertain. Its own scatter is an input: a normal score."""

        def step(op: str, *operands: int) -> int:
            return self._computed(op, list(operands), where, unit if op == "exp" else "")

        name, *keywords = vocabulary.IN_SCIPY.get(family.name, (family.name, *family.parameters))
        if family.name == "lognormal" and "sd" in family.parameters:
            ratio = step("/", args[1], args[0])
            variance = step("log1p", step("*", ratio, ratio))
            mu = step("-", step("log", args[0]), step("/", variance, self._number(2, where)))
            args = [mu, step("*", step("sqrt", variance), step("sign", ratio))]
        given = dict(zip(keywords, args, strict=True))
        if family.name in ("uniform", "arcsine", "triangular"):
            given["scale"] = step("-", given.pop("high"), given["loc"])
            if "mode" in given:
                given["c"] = step("/", step("-", given.pop("mode"), given["loc"]), given["scale"])
        score = self._source(FAMILIES["normal"], [0.0, 1.0], {}, where, "")
        self.steps[score] = replace(
            self.steps[score], name=f"scatter of {' '.join(self._written(where).split())}"
        )
        value = Step(where.start, where.end, "quantile", (score, *given.values()), name=name, unit=unit)
        index = self._add(replace(value, keywords=tuple(given)))
        return step("exp", index) if family.name == "lognormal" else index

    def _root(self, node: Call, count: int) -> list[int]:
        """A step for each of the `count` unknowns."""
        at_name = Span(node.start, node.start + len(node.name))
        if len(node.arguments) != 4 or any(label for label, _ in node.arguments[1:]):
            raise self._error(_ROOT_USAGE, at_name)
        parts = map(as_expression, node.arguments)
        equations, names, lows, highs = (part.items if isinstance(part, Items) else (part,) for part in parts)
        if {len(equations), len(names), len(lows), len(highs)} != {count} or count > _MAX_UNKNOWNS:
            raise self._error(f"{_SYSTEM_USAGE} There can be up to {_MAX_UNKNOWNS}.", at_name)
        if sum(step.op == "root" for step in self.steps) == MAX_ROOTS:
            raise self._error(f"A formula can have at most {MAX_ROOTS} roots.", at_name)
        ends = [self._ends(low, high) for low, high in zip(lows, highs, strict=True)]
        unknowns = [self._unknown(name, unit) for name, (_, unit) in zip(names, ends, strict=True)]
        residuals = []
        for equation in equations:
            is_equality = isinstance(equation, Operation) and equation.operator == "="
            sides = [*map(self._value, cast(Operation, equation).operands if is_equality else [equation])]
            residuals.append(self._apply("-", sides, equation) if is_equality else sides[0])

        needed = needed_by(residuals, self.steps)
        body = dict.fromkeys(unknowns)  # an ordered set of the steps that depend on the unknowns
        for index in needed:
            if any(arg in body for arg in self.steps[index].args):
                body[index] = None
        for name, unknown in zip(names, unknowns, strict=True):
            if unknown not in needed or unknowns.count(unknown) > 1:
                raise self._error(f"The equation does not involve {self._written(name)}.", name)
        if not body.keys() >= set(residuals):
            raise self._error("Each equation must involve an unknown.", at_name)
        if any(self.steps[index].op in ("root", "quantile") for index in body):
            cause = "An equation cannot hold another root, or a distribution, that depends on its unknown."
            raise self._error(cause, at_name)
        coefficients = sorted({arg for index in body for arg in self.steps[index].args} - body.keys())
        args = (*(pair[side] for side in (0, 1) for pair, _ in ends), *coefficients)
        root = Step(node.start, node.end, "root", args, equation=tuple(body), residuals=tuple(residuals))
        index = self._add(replace(root, unit=ends[0][1]))
        entries = (
            Step(node.start, node.end, "entry", (index,), unit=ends[k][1], place=k) for k in range(count)
        )
        return [index] if count == 1 else [*map(self._add, entries)]

    def _ends(self, low: Expression, high: Expression) -> tuple[list[int], str]:
        return self._in_one_unit(
            [self._value(low), self._value(high)], ("low", "high"), Span(low.start, high.end)
        )

    def _unknown(self, node: Expression, unit: str) -> int:
        """It has the unit of its bracket."""
        if not isinstance(node, Name) or node.name in self.lines or node.name in CONSTANTS:
            raise self._error(f"The unknown needs a name of its own. {_ROOT_USAGE}", node)
        is_new, index = node.name not in self._free, self._name(node)
        if not is_new and self.steps[index].unit not in (unit, units.UNKNOWN):
            raise self._error(f"{node.name} has a unit, so use it only inside root(…).", node)
        self.steps[index] = replace(self.steps[index], unit=unit)
        self._unknowns.add(node.name)
        return index


def _is_relative(value: Expression, uncertainty: Expression) -> bool:
    """10 ± 5% is relative to the 10, but 20% ± 2% is in percentage points."""
    is_share = [isinstance(each, Operation) and each.operator == "%" for each in (value, uncertainty)]
    return is_share == [False, True]
