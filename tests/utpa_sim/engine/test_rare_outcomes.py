"""An outcome that even sampling would miss still has its part in the moments and the tails."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

a, b, c = ut.normal(1, 0.1, size=3)
u = ut.uniform()
ENTANGLED = a * b + b * c + c * a  # with mean 3 and variance 0.1203
RARE = [1 - 1e-7, 1e-7]

# Each loss with its mean and variance.
LOSSES = {
    "an atom": (ut.discrete([0, 1e8], RARE) * a, 10, 1.01e9),
    "the lowest atom": (ut.discrete([0, -1e8], RARE) * a, -10, 1.01e9),
    "one in 10¹⁸": (ut.discrete([0, 1e19], [1, 1e-18]) * a, 10, 1.01e20),
    "a part of a mixture": (ut.mixture([ut.normal(), ut.normal(1e8, 1e7)], RARE) * a, 10, 1.0201e9),
    "an entangled mixture": (ut.mixture([a, 1e8 * b], RARE), 11, 1.01e9),
    "an earlier stage": ((ut.discrete([0, 1e8], RARE) + ut.normal()) * a, 10, 1.01e9),
    "two at once": (
        ut.discrete([0, 1e4], [1, 1e-4]) * a * ut.discrete([0, 1e5], [1, 1e-4]),
        9.998,
        1.0098e10,
    ),
    "many": (sum(ut.discrete([0, 1e6], [1, 1e-6]) * a for _ in range(10)), 10, 1.01e7),
    "the end of a uniform": (np.where(u < 1e-7, 1e8, 0 * u * a), 10, 1e9),
    "a far threshold": ((a > 1.52) * 1e8, 1e8 * stats.norm.sf(5.2), 1e16 * stats.norm.sf(5.2)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_rare_loss_is_in_the_moments(name):
    loss, mean, variance = LOSSES[name]
    d = ut.evaluate(ENTANGLED + loss, 256)
    assert (d.mean(), d.std()) == approx((3 + mean, math.sqrt(variance)), rel=0.01)


def test_its_probability_is_exact_and_the_bulk_is_undisturbed():
    d = ut.evaluate(ENTANGLED + LOSSES["an atom"][0], 64)
    assert d.sf(1e6, warn=False) == approx(1e-7, rel=1e-3)
    assert d.interval() == approx(ut.evaluate(ENTANGLED, 64).interval(), abs=0.005)
    assert d.error < 0.02


def test_shares_of_the_variance_that_would_miss_it_are_refused():
    loss = ut.discrete([0, 1e8], RARE)
    assert "too rare to sample" in ut.sensitivity(ENTANGLED + loss * a, [a, b, c, loss]).method


def test_within_a_limit_on_calls():
    model = ut.apply(lambda a, b, loss: a * b + loss * a, a, b, ut.discrete([0, 1e8], RARE))
    d = ut.evaluate(model, max_calls=4000)
    assert (d.mean(), d.std()) == approx((11, math.sqrt(1.01e9)), rel=0.01)


def test_no_mass_is_smeared_from_the_bulk_to_a_rare_excess():
    d = ut.evaluate(ENTANGLED + 1e9 * np.maximum(ut.normal() - 5, 0) * a, 256)
    assert d.mean() == approx(3 + 1e9 * (stats.norm.pdf(5) - 5 * stats.norm.sf(5)), rel=0.01)
    assert d.error < 2
