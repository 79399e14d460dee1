"""Formulas and distributions as people type them: parsed, never executed."""

from utpa_sim.formula.calculation import Calculation
from utpa_sim.formula.errors import FormulaError
from utpa_sim.formula.formula import Formula, Quantity
from utpa_sim.formula.importance import FirstOrder, first_order, variance_shares

__all__ = [
    "Calculation",
    "FirstOrder",
    "Formula",
    "FormulaError",
    "Quantity",
    "first_order",
    "variance_shares",
]
