"""The uncertainty budget of the GUM (JCGM 100), checked against the whole distribution (JCGM 101)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from utpa_sim.analysis.evaluation import evaluate
from utpa_sim.analysis.inputs import named_inputs, separable_groups, single_node
from utpa_sim.analysis.sensitivity import Sensitivity, indices_or_reason
from utpa_sim.arithmetic.measurements import checked_dof, coverage_factor
from utpa_sim.arithmetic.quantities import magnitude, symbol, unit_of
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions.distribution import DEFAULT_R, Distribution
from utpa_sim.distributions.rounding import at_place_of, last_place, rounded
from utpa_sim.engine.graph import substitute
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.metrology.estimates import estimates_of, linearised, with_stated_dof
from utpa_sim.support import Floats

_AS_NORMAL = 500  # with more degrees of freedom, the coverage factor that is shown is the normal one


class Verdict(NamedTuple):
    """JCGM 101, section 8: first order is adequate if both ends of its interval are within `tolerance`.

    `adequate` is None where the computed ends are themselves too uncertain to tell.
    """

    adequate: bool | None
    differences: tuple[float, float]
    tolerance: float

    def __str__(self) -> str:
        if not all(map(math.isfinite, self.differences)):
            return "First order is not adequate: it gives no interval here."
        if self.adequate is False and not any(self.differences):
            return "First order is not adequate: it finds no uncertainty, and there is some."
        if self.adequate and not any(self.differences):
            return "First order is adequate: its interval is the distribution's."
        finding = {True: "is adequate", False: "is not adequate", None: "may be adequate"}
        caveat = " That is too close to tell at this r." if self.adequate is None else ""
        low, high = (at_place_of(difference, self.tolerance) for difference in self.differences)
        return (
            f"First order {finding[self.adequate]}: the ends of its interval are off by {low} and {high}, "
            f"against a tolerance of {self.tolerance:g}.{caveat}"
        )


class BudgetRow(NamedTuple):
    """One input. `contribution` is |coefficient| × standard uncertainty, in the result's unit.

    `first` and `total` are Sobol's indices of `group`: this input alone, or all that are paired with it.
    """

    name: str
    value: float
    standard_uncertainty: float
    dof: float
    coefficient: float
    contribution: float
    first: float
    total: float
    group: tuple[str, ...]
    unit: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Budget:
    """Made by `budget`. The GUM's uncertainty budget of the result `name`, beside its whole `distribution`.

    To first order the result has this `value` and `standard_uncertainty`, with `dof` degrees of freedom by
    the Welch–Satterthwaite formula. `coverage_factor` is Student's t for the probability `level`, and gives
    the `expanded_uncertainty`. `unit` is theirs, if they have one. `verdict.adequate` is JCGM 101's test of
    first order at so many `digits`, and is None where that is too close to tell.

    `rows`, or `budget["name"]`, gives each input's `name`, `value`, `standard_uncertainty`, `dof`, `unit`,
    sensitivity `coefficient` and `contribution`, and the Sobol indices `first` and `total` of its `group`.
    `correlation` is the inputs' matrix in that order, and `shares` the Sensitivity of the groups.
    """

    name: str
    rows: tuple[BudgetRow, ...]
    correlation: Floats
    shares: Sensitivity
    value: float
    standard_uncertainty: float
    dof: float
    level: float
    coverage_factor: float
    expanded_uncertainty: float
    distribution: Distribution
    verdict: Verdict
    digits: int = 2
    unit: str = ""

    def with_units(self, unit: str, input_units: Mapping[str, str]) -> Self:
        """The same figures, labelled as in `unit`. `input_units` maps the inputs' names to theirs."""
        rows = [
            row._replace(unit=input_units.get(row.name) or input_units.get(row.name.partition("[")[0], ""))
            for row in self.rows
        ]
        return replace(self, unit=unit, rows=tuple(rows))

    def __getitem__(self, name: str) -> BudgetRow:
        return {row.name: row for row in self.rows}[name]

    def __str__(self) -> str:
        return f"{self.statement()}\n{self.verdict}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from utpa_sim.metrology.report import Report  # which builds on this module

        return Report(self)._repr_html_()

    def statement(self, unit: str = "") -> str:
        """The rounded result: first order's if that is adequate, and otherwise the distribution's.

        `unit` labels a result that has none of its own.
        """
        if not self.verdict.adequate:
            return self.distribution_statement(unit)
        missing = missing_moments(self.distribution)
        return self.first_order_statement(unit) + (missing and f"; {missing}")

    def first_order_statement(self, unit: str = "") -> str:
        """The value ± the expanded uncertainty, rounded. `unit` is as for `statement`."""
        if not math.isfinite(self.value + self.expanded_uncertainty):
            return f"{self.name} has no first-order uncertainty"
        stated, unit = rounded(self.value, self.expanded_uncertainty, self.digits), unit_for(self, unit)
        with_unit = f"{stated} {unit}" if stated.exponent else f"({stated}) {unit}"
        coverage = f"k = {self.coverage_factor:.2f}, {100 * self.level:g} %"
        statement = f"{self.name} = {with_unit if unit else stated} ({coverage})"
        if self.dof > _AS_NORMAL:
            return statement
        whole = _whole_dof(self.dof)
        return (
            f"{statement}, from a t-distribution with {whole:.0f} degree{'s' if whole > 1 else ''} of freedom"
        )

    def distribution_statement(self, unit: str = "") -> str:
        """The distribution's mean, sd and interval, rounded. `unit` is as for `statement`."""
        result, unit = self.distribution, f" {unit_for(self, unit)}".rstrip()
        scale = sd_or_half_width(result)
        low, high = (at_place_of(end, scale, self.digits) for end in result.interval(self.level))
        interval = f"{100 * self.level:g} % interval [{low}, {high}]{unit} (probabilistically symmetric)"
        if missing := missing_moments(result):
            median = at_place_of(result.median(), scale, self.digits)
            return f"{self.name} = {median}{unit} (median), {interval}; {missing}"
        mean, sd = (at_place_of(each, result.std(), self.digits) for each in (result.mean(), result.std()))
        return f"{self.name} = {mean}{unit}, standard uncertainty {sd}{unit}, {interval}"


def budget(
    result: Uncertain,
    inputs: Mapping[str, Any] | None = None,
    *,
    name: str = "y",
    level: float = 0.95,
    dof: Mapping[str, float] | None = None,
    digits: int = 2,
    r: int | None = None,
) -> Budget:
    """The Budget of the single value `result`, which it calls `name`, at the coverage probability `level`.

    `inputs` maps names to up to 200 values that it was computed from, or to arrays of them. An input that is
    left out still gets a row. The result and the inputs may be Pint's quantities, and each keeps its own
    unit.

    `dof` maps the names of type B inputs to their degrees of freedom, which are otherwise infinite, and widen
    the distribution too. So many `digits` of the uncertainty count in the statement and the verdict. `r` is
    as for `evaluate`, but is doubled for a close verdict.
    """
    given_inputs = inputs if isinstance(inputs, Mapping) else {}
    if any(unit_of(value) is not None for value in (result, *given_inputs.values())):
        plain = {each: magnitude(value) for each, value in given_inputs.items()} or inputs
        found = budget(magnitude(result), plain, name=name, level=level, dof=dof, digits=digits, r=r)
        input_units = {each: symbol(unit_of(value)) for each, value in given_inputs.items()}
        return found.with_units(symbol(unit_of(result)), input_units)
    root, digits = single_node(result, "the result"), whole_number("digits", digits, 1, 15)
    coverage_factor(level)  # Refuses a bad level before any work.
    named = named_inputs([root], inputs)
    if unknown := (dof or {}).keys() - named.keys():
        raise UncertaintyError(f"dof names {min(unknown)!r}, which is no uncertain input")
    names, nodes = list(named), list(named.values())
    stated_dof = [checked_dof((dof or {}).get(each, math.inf)) for each in names]
    given = estimates_of(nodes, stated_dof)
    values, jacobian = linearised([root], nodes, given)
    combined = given.through(values, jacobian)
    value, uncertainty, effective_dof = values.item(), combined.uncertainties.item(), combined.dof.item()
    k = coverage_factor(level, _whole_dof(effective_dof))

    groups = separable_groups(nodes)
    shares = indices_or_reason(root, [[nodes[place] for place in group] for group in groups])
    contributions = np.abs(jacobian[0]) * given.uncertainties
    figures = np.column_stack([given.values, given.uncertainties, given.dof, jacobian[0], contributions])
    rows = {
        place: BudgetRow._make(
            [names[place], *figures[place].tolist(), first, total, tuple(names[k] for k in group), ""]
        )
        for group, first, total in zip(groups, shares.first.tolist(), shares.total.tolist(), strict=True)
        for place in group
    }
    ends = value - k * uncertainty, value + k * uncertainty
    [whole] = substitute([root], with_stated_dof(nodes, stated_dof))
    distribution, verdict = _validate(Uncertain(whole), ends, uncertainty, level, digits, r)
    return Budget(
        name=name,
        rows=tuple(rows[place] for place in range(len(nodes))),
        correlation=given.correlation,
        shares=shares,
        value=value,
        standard_uncertainty=uncertainty,
        dof=effective_dof,
        level=level,
        coverage_factor=k,
        expanded_uncertainty=k * uncertainty,
        distribution=distribution,
        verdict=verdict,
        digits=digits,
    )


def unit_for(budget: Budget, label: str) -> str:
    """The budget's unit, or else the label. A label cannot change a unit that the figures already have."""
    if label and budget.unit and label != budget.unit:
        raise UncertaintyError(f"{budget.name} is in {budget.unit}: convert it to {label} before its budget")
    return label or budget.unit


def _whole_dof(dof: float) -> float:
    """GUM G.4.1 takes the next lower whole number of degrees of freedom."""
    return float(np.maximum(1.0, np.floor(dof * (1 + 1e-6))))


def missing_moments(distribution: Distribution) -> str:
    """Words for the moments that do not exist, or nothing if the mean and sd do."""
    if math.isfinite(distribution.std()):
        return ""
    return f"no {'' if math.isfinite(distribution.mean()) else 'mean or '}standard deviation exists"


def sd_or_half_width(distribution: Distribution) -> float:
    """The sd, or where there is none, half the width of the central 68 %."""
    low, high = distribution.interval(0.6827)
    return distribution.std() if math.isfinite(distribution.std()) else (high - low) / 2


def _validate(
    result: Uncertain, ends: tuple[float, float], uncertainty: float, level: float, digits: int, r: int | None
) -> tuple[Distribution, Verdict]:
    """The result's distribution, and the verdict on first order's interval `ends` and its uncertainty."""

    def judged(distribution: Distribution, coarser: list[Distribution]) -> tuple[Distribution, Verdict]:
        scale = uncertainty if 0 < uncertainty < math.inf else sd_or_half_width(distribution)
        tolerance = float(f"5e{last_place(scale, digits) - 1}") if scale else 0.0
        true_ends = np.array(distribution.interval(level))
        differences = np.abs(true_ends - ends)
        own_errors = np.abs(true_ends - [each.interval(level) for each in coarser]).max(axis=0)
        adequate: bool | None = bool((differences + own_errors <= tolerance).all())
        if not adequate and (differences - own_errors <= tolerance).all():
            adequate = None
        # With a rare outcome the interval can be a point although the result is not constant.
        if not uncertainty and scale:
            adequate = False
        return distribution, Verdict(adequate, (differences.item(0), differences.item(1)), tolerance)

    first = evaluate(result, r, warn=False)
    # Two coarser runs show the ends' own error; one alone too often agrees by chance.
    half, quarter = (evaluate(result, max(2, first.r // part), warn=False) for part in (2, 4))
    distribution, verdict = judged(first, [half, quarter])
    if verdict.adequate is None and first.r <= DEFAULT_R:
        finer, verdict = judged(evaluate(result, 2 * first.r, warn=False), [first, half])
        return finer if r is None else first, verdict
    return distribution, verdict
