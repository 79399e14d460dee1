"""A calculation's budget, its outputs together, and its report."""

from collections.abc import Callable, Mapping

import utpa_sim as ut
from utpa_sim.formula.calculation import Calculation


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
