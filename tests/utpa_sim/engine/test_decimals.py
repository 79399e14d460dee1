"""Arithmetic on decimal atoms gives the atoms that exact fractions do."""

import itertools
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import utpa_sim as ut

ATOMS = ["0.1", "0.2", "0.3"]
FORMULAS = {
    "a sum": lambda a, b, c, tenth: a + b + c,
    "a difference": lambda a, b, c, tenth: a + b - c,
    "an average": lambda a, b, c, tenth: (a + b + c) / 3,
    "a quotient": lambda a, b, c, tenth: (a + b) / c,
    "entangled": lambda a, b, c, tenth: a * b + b * c - c * a + tenth * a**2,
    "a tie": lambda a, b, c, tenth: (a + b > c) * tenth + (a + tenth == c) * (2 * tenth),
    "a choice": lambda a, b, c, tenth: np.where((a < b) & (b < c), a, c) + b,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_atoms_are_those_of_fractions(name):
    outcomes = itertools.product(map(Fraction, ATOMS), repeat=3)
    counts = Counter(float(FORMULAS[name](*outcome, Fraction(1, 10))) for outcome in outcomes)
    value = FORMULAS[name](*(ut.discrete([*map(float, ATOMS)]) for _ in range(3)), 0.1)
    d = ut.evaluate(value)
    assert dict(zip(d.positions, 27 * d.masses, strict=True)) == approx(counts)
    assert set(ut.sample(value, 1000)) == set(counts)


def test_a_threshold_on_an_atom():
    total = sum(ut.discrete([0.1, 0.2, 0.3]) for _ in range(3))
    d = ut.evaluate(total)
    assert (d.pmf(0.6), d.sf(0.6), ut.probability(total > 0.6)) == approx((7 / 27, 10 / 27, 10 / 27))


def test_rows_mixtures_and_rounded_values_are_decimals_too():
    assert ut.evaluate(ut.from_rows([[0.1, 0.2], [0.3, 0.0]]).sum()).pmf(0.3) == 1
    assert ut.evaluate(ut.mixture([0.1, 0.7]) + 0.2).positions.tolist() == [0.3, 0.9]
    assert ut.evaluate(round(ut.uniform(0.06, 0.14), 1) + 0.2).pmf(0.3) == 1


def test_what_is_no_rounding_error_is_kept():
    assert ut.evaluate(0.1 * ut.discrete([0, 1], [1, 1e-12])).mean() == approx(1e-13, rel=1e-9, abs=0)
    assert len(ut.evaluate(ut.discrete([0.1, 0.2]) + ut.discrete([0, 1e-15])).positions) == 4
