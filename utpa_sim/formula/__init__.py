"""Formulas and distributions as people type them: parsed, never executed."""

from utpa_sim.formula.calculation import Calculation
from utpa_sim.formula.errors import FormulaError
from utpa_sim.formula.formula import Formula, Quantity
from utpa_sim.formula.importance import FirstOrder, Ranking, first_order, sensitivity, variance_shares
from utpa_sim.formula.metrology import budget, joint, report

__all__ = [
    "Calculation",
    "FirstOrder",
    "Formula",
    "FormulaError",
    "Quantity",
    "Ranking",
    "budget",
    "first_order",
    "joint",
    "report",
    "sensitivity",
    "variance_shares",
]
