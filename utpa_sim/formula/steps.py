"""A formula as a flat list of steps, each a value."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from utpa_sim.arithmetic.quantities import LOCATIONS, SPREADS
from utpa_sim.formula import units
from utpa_sim.formula.tokens import FormulaError
from utpa_sim.formula.tree import Span
from utpa_sim.formula.vocabulary import FUNCTIONS, OPERATORS, DistributionSpec

MAX_INPUTS = 40


@dataclass(frozen=True)
class Step(Span):
    """One value: a number, a free name, a distribution, a root, or an operation on earlier steps.

    A "quantile" is SciPy's distribution `name` at a normal score, its first argument; the rest are its
    `keywords`. A "root" has the lower ends, the upper ends and then its equations' coefficients for
    arguments. An "entry" is one `place` of a root with several unknowns.
    """

    op: str  # "number", "name", "source", "quantile", "root", "entry", or a key of OPERATORS or FUNCTIONS
    args: tuple[int, ...] = ()
    value: float | None = None  # Known wherever nothing uncertain is involved.
    name: str = ""
    source: DistributionSpec | None = None
    unit: str = ""
    keywords: tuple[str, ...] = ()
    equation: tuple[int, ...] = ()  # A root's unknowns, and then the steps from them to its `residuals`.
    residuals: tuple[int, ...] = ()
    place: int = 0


def needed_by(results: Iterable[int], steps: Sequence[Step]) -> list[int]:
    """The steps that these results are computed from, in order."""
    needed = set(results)
    for index in range(max(needed), -1, -1):
        if index in needed:
            needed.update(steps[index].args)
    return sorted(needed)


class StepList:
    """Adds steps one by one. It computes the constant ones, and converts units where they differ."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.steps: list[Step] = []

    def _error(self, cause: str, where: Span) -> FormulaError:
        return FormulaError(cause, self.text, where.start, where.end)

    @contextmanager
    def _at(self, where: Span) -> Iterator[None]:
        """Gives an error its place in the text."""
        try:
            yield
        except FormulaError as error:
            raise self._error(error.cause, where) from None

    def _add(self, step: Step) -> int:
        if step.value is not None and not math.isfinite(step.value):
            cause = "is undefined" if math.isnan(step.value) else "is too large, or divides by zero"
            raise self._error(f"{self.text[step.start : step.end][:30]!r} {cause}.", step)
        self.steps.append(step)
        return len(self.steps) - 1

    def _number(self, value: float, where: Span) -> int:
        return self._add(Step(where.start, where.end, "number", value=value))

    def _apply(self, op: str, args: list[int], where: Span) -> int:
        given = [self.steps[index].unit for index in args]
        if not any(given):
            return self._computed(op, args, where)
        with self._at(where):
            rule = units.rule(op, given, [self.steps[index].value for index in args])
        args = [self.converted(*pair, where) for pair in zip(args, rule.arguments, strict=True)]
        index = self._computed(op, args, where, rule.result)
        if rule.factor == 1:
            return index
        return self._computed("*", [index, self._number(rule.factor, where)], where, rule.result)

    def _computed(self, op: str, args: list[int], where: Span, unit: str = "") -> int:
        values = [self.steps[index].value for index in args]
        value = None
        if None not in values:
            with np.errstate(all="ignore"):  # In floats, so that 9^9^9 overflows at once.
                value = float((OPERATORS.get(op) or FUNCTIONS[op]).call(*map(np.float64, values)))
        return self._add(Step(where.start, where.end, op, tuple(args), value, unit=unit))

    def converted(self, index: int, wanted: str, where: Span, is_difference: bool = False) -> int:
        """A step with the same value in another unit."""
        unit = self.steps[index].unit
        if unit == wanted or units.UNKNOWN in (unit, wanted):
            return index
        with self._at(where):
            factor, offset = units.conversion(unit, wanted, is_difference)
        index = self._computed("*", [index, self._number(factor, where)], where, wanted)
        return self._computed("+", [index, self._number(offset, where)], where, wanted) if offset else index

    def _in_one_unit(self, args: list[int], roles: Sequence[str], where: Span) -> tuple[list[int], str]:
        """A distribution's parameters in the unit of the first that has one, which bare numbers share."""
        if not any(self.steps[index].unit for index in args):
            return args, ""
        is_sized = [role in LOCATIONS + SPREADS for role in roles]
        steps = [self.steps[index] for index in args]
        unit = next(
            (step.unit for step, sized in zip(steps, is_sized, strict=True) if sized and step.unit), ""
        )
        return [
            self.converted(index, unit if sized else "", where, role in SPREADS)
            if step.unit or not (step.value is not None or (step.source and step.start >= where.start))
            else index
            for index, step, sized, role in zip(args, steps, is_sized, roles, strict=True)
        ], unit
