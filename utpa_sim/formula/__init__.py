"""Formulas and distributions as people type them: parsed, never executed."""

from utpa_sim.formula._calculation import Calculation
from utpa_sim.formula._formula import Formula, Quantity
from utpa_sim.formula._importance import FirstOrder, first_order, variance_shares
from utpa_sim.formula._tokens import FormulaError

__all__ = [
    "Calculation",
    "FirstOrder",
    "Formula",
    "FormulaError",
    "Quantity",
    "first_order",
    "variance_shares",
]
