"""Formulas and distributions as people type them: parsed, never executed."""

from utpa_sim.formula.analyses import FirstOrder, Ranking, budget, first_order, joint, report, sensitivity
from utpa_sim.formula.calculation import Calculation
from utpa_sim.formula.formula import Quantity
from utpa_sim.formula.tokens import FormulaError

__all__ = [
    "Calculation",
    "FirstOrder",
    "FormulaError",
    "Quantity",
    "Ranking",
    "budget",
    "first_order",
    "joint",
    "report",
    "sensitivity",
]
