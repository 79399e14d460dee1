"""Questions asked of a calculation: first order, Sobol's indices, its budget, joint outputs and report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim.analysis.inputs import named_inputs, separable_groups, single_node
from utpa_sim.analysis.sensitivity import indices_or_reason
from utpa_sim.formula.calculation import Calculation
from utpa_sim.metrology.estimates import estimates_of, linearised

_NEGLIGIBLE_SHARE = 0.01


class FirstOrder(NamedTuple):
    """Made by `first_order`. The linearised `mean` and `sd`, and `shares` of that variance by input group."""

    mean: float
    sd: float
    shares: dict[tuple[str, ...], float]

    def drawable(self, true_sd: float) -> dict[str, ut.Distribution]:
        """Its normal distribution under the key "first_order", unless too narrow beside `true_sd`."""
        if not max(1e-6 * true_sd, 1e-12 * abs(self.mean)) < self.sd < np.inf:
            return {}
        return {"first_order": ut.evaluate(ut.normal(self.mean, self.sd), r=1024)}


@np.errstate(all="ignore")
def first_order(calculation: Calculation) -> FirstOrder:
    """The GUM's law of propagation for a `calculation` of one output. NaN where it has no gradient."""
    inputs = calculation.inputs()
    result = single_node(calculation.formula(inputs), "the result")
    named = named_inputs([result], inputs)
    given = estimates_of(list(named.values()))
    [value], [gradient] = linearised([result], list(named.values()), given)
    parts = {}
    for group in calculation.groups():
        own = np.array([name in group for name in named], bool)
        parts[group] = float(
            np.maximum(gradient[own] @ given.covariance[np.ix_(own, own)] @ gradient[own], 0)
        )
    variance = sum(parts.values()) if np.isfinite(value) else np.nan
    shares = {group: part / variance if variance else 0.0 for group, part in parts.items()}
    return FirstOrder(float(value), float(np.sqrt(variance)), shares)


@dataclass(frozen=True, eq=False)
class Ranking(ut.Sensitivity):
    """Made by `sensitivity`. A Sensitivity of the `groups` of names, the largest first-order index first.

    `first`, `total`, `error` and `method` are as there, and only paired inputs share a group.
    `variance_shares` holds the total indices, largest first, with one entry for inputs that are correlated.
    """

    groups: tuple[tuple[str, ...], ...]
    variance_shares: dict[tuple[str, ...], float]

    @property
    def leaders(self) -> int:
        """How many groups tie for the first place, within the error. 0 if none matters on its own."""
        margin = max(self.error, _NEGLIGIBLE_SHARE)
        if not self.is_resolved or self.first.max() < 2 * margin:
            return 0
        return int(np.count_nonzero(self.first >= self.first.max() - margin))


def sensitivity(calculation: Calculation, n: int | None = None) -> Ranking:
    """The Ranking of the inputs of a `calculation` of one output. `n` is as for `ut.sensitivity`."""
    inputs = calculation.inputs()
    result, named = single_node(calculation.formula(inputs), "the result"), named_inputs([], inputs)
    names = list(named)
    groups = [tuple(names[place] for place in group) for group in separable_groups(list(named.values()))]
    # Correlated inputs have indices each, and one more entry together.
    independent = [tuple(name for name in group if name in named) for group in calculation.groups()]
    unions = [group for group in independent if group not in groups]
    entries = [[named[name] for name in group] for group in groups + unions]
    found = indices_or_reason(result, entries[: len(groups)], n, entries[len(groups) :])

    totals = dict(zip(groups + unions, found.total.tolist(), strict=True))
    shares = {group: totals[own] for group, own in zip(calculation.groups(), independent, strict=True)}
    shares = dict(sorted(shares.items(), key=lambda item: -item[1]))
    first, total = found.first[: len(groups)], found.total[: len(groups)]
    order = np.lexsort([-total.round(2), -first.round(2)])  # Equals keep the formula's order.
    ranked = tuple(groups[place] for place in order)
    return Ranking(first[order], total[order], found.error, found.method, ranked, shares)


def budget(calculation: Calculation, level: float = 0.95, r: int | None = None, digits: int = 2) -> ut.Budget:
    """The Budget of a `calculation` of one output. `level`, `r` and `digits` are as for `ut.budget`."""
    inputs = calculation.inputs()
    result, name = ut.array(calculation.formula(inputs)), calculation.formula.output
    found = ut.budget(result, inputs, name=name, level=level, dof=calculation.stated_dof, digits=digits, r=r)
    formula = calculation.formula
    return found.with_units(formula.units[name], formula.units) if formula.has_units else found


def joint(calculation: Calculation, r: int | None = None) -> ut.Joint:
    """The Joint distribution of the outputs of a `calculation`, with `r` as for `ut.evaluate`."""
    return ut.joint(calculation.formula.results(calculation.inputs()), r)


def report(
    calculation: Calculation,
    level: float = 0.95,
    r: int | None = None,
    *,
    digits: int = 2,
    title: str = ut.Report.title,
    unit: str | Mapping[str, str] = "",
    progress: Callable[[float], object] | None = None,
) -> ut.Report:
    """The Report, under this `title`, of all outputs of a `calculation`.

    `level`, `r` and `digits` are as for `ut.budget`. `unit` is one unit for all outputs or a dict of them,
    which converts a formula that has units and labels any other. `progress` is called with the share done.
    """
    if unit and calculation.formula.has_units:
        outputs = calculation.formula.outputs
        calculation = calculation.in_units(dict.fromkeys(outputs, unit) if isinstance(unit, str) else unit)
        unit = ""
    formula, budgets = calculation.formula, []
    for name in formula.outputs:
        budgets.append(budget(calculation.only(name), level, r, digits))
        if progress:
            progress(len(budgets) / (len(formula.outputs) + 1))
    return ut.Report(
        budgets,
        title,
        unit or {name: formula.units[name] for name in formula.outputs},
        model=formula.text,
        inputs=calculation.record()["inputs"],
        joint=joint(calculation, r) if len(formula.outputs) > 1 else None,
        notes=calculation.notices,
    )
