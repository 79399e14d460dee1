"""An outcome that even sampling would miss still has its part in the moments and the tails."""

import math

import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

a, b, c = ut.normal(1, 0.1, size=3)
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
