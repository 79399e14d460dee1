"""Questions asked of a calculation: first order, Sobol's indices, its budget, joint outputs and report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim.analysis.inputs import named_inputs, separable_groups, single_node
from utpa_sim.formula.calculation import Calculation
from utpa_sim.formula.formula import Value
from utpa_sim.metrology.estimates import estimates_of, linearised

_NEGLIGIBLE_SHARE = 0.01


class FirstOrder(NamedTuple):
    """The formula at the inputs' estimates, the linearised sd, and each group's share of that variance."""

    mean: float
    sd: float
    shares: dict[tuple[str, ...], float]

    def drawable(self, true_sd: float) -> dict[str, ut.Distribution]:
        """The normal distribution that this stands for, by method name; empty if it is a mere spike."""
        if not max(1e-6 * true_sd, 1e-12 * abs(self.mean)) < self.sd < np.inf:
            return {}
        return {"first_order": ut.evaluate(ut.normal(self.mean, self.sd), r=1024)}


@np.errstate(all="ignore")
def first_order(calculation: Calculation) -> FirstOrder:
    """The GUM's law of propagation, sd² = cᵀ Σ c with c the gradient. NaN where there is no gradient."""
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
    """Sobol's indices of `groups`, the largest first-order one first. Only paired inputs share a group."""

    groups: tuple[tuple[str, ...], ...] = ()

    @property
    def leaders(self) -> int:
        """How many groups tie for the first place, within the error. 0 if none matters on its own."""
        margin = max(self.error, _NEGLIGIBLE_SHARE)
        if not self.is_resolved or self.first.max() < 2 * margin:
            return 0
        return int(np.count_nonzero(self.first >= self.first.max() - margin))


def _indices(
    calculation: Calculation, inputs: dict[str, Value], groups: Sequence[tuple[str, ...]], n: int | None
) -> ut.Sensitivity:
    if not groups:
        return ut.Sensitivity.unresolved(0, "no input is uncertain")
    result = ut.array(calculation.formula(inputs))
    try:
        return ut.sensitivity(result, [[inputs[name] for name in group] for group in groups], n)
    except ut.TooLargeError as error:
        return ut.Sensitivity.unresolved(len(groups), str(error))


def sensitivity(calculation: Calculation, n: int | None = None) -> Ranking:
    """Which input to measure better. Of several outputs, choose one with `calculation.only(name)`."""
    inputs = calculation.inputs()
    named = named_inputs([], inputs)
    names = list(named)
    groups = [tuple(names[place] for place in group) for group in separable_groups(list(named.values()))]
    found = _indices(calculation, inputs, groups, n)
    order = np.lexsort([-found.total.round(2), -found.first.round(2)])  # Equals keep the formula's order.
    ranked = tuple(groups[place] for place in order)
    return Ranking(found.first[order], found.total[order], found.error, found.method, ranked)


def variance_shares(calculation: Calculation, n: int = 2**14) -> dict[tuple[str, ...], float]:
    """Sobol's total indices, largest first: the share that would remain if all other inputs were known.

    Correlated inputs count as one group. Shares add up to more than 1 where inputs act together, and are NaN
    where they cannot be resolved.
    """
    groups = calculation.groups()
    shares = zip(groups, _indices(calculation, calculation.inputs(), groups, n).total.tolist(), strict=True)
    return dict(sorted(shares, key=lambda item: -item[1]))


def budget(calculation: Calculation, level: float = 0.95, r: int | None = None, digits: int = 2) -> ut.Budget:
    """Of several outputs, choose one with `calculation.only(name)`."""
    inputs = calculation.inputs()
    result, name = ut.array(calculation.formula(inputs)), calculation.formula.output
    return ut.budget(result, inputs, name=name, level=level, dof=calculation.stated_dof, digits=digits, r=r)


def joint(calculation: Calculation, r: int | None = None) -> ut.Joint:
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
    """The budgets of all outputs. `progress` is called with the share done."""
    formula, budgets = calculation.formula, []
    for name in formula.outputs:
        budgets.append(budget(calculation.only(name), level, r, digits))
        if progress:
            progress(len(budgets) / (len(formula.outputs) + 1))
    return ut.Report(
        budgets,
        title,
        unit,
        model=formula.text,
        inputs=calculation.record()["inputs"],
        joint=joint(calculation, r) if len(formula.outputs) > 1 else None,
        notes=calculation.notices,
    )
