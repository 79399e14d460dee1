"""Long products keep their quantiles and moments, and random awkward models their figures."""

import math

import numpy as np
import pytest
import utpa_random_models
from pytest import approx
from scipy import stats

import utpa_sim as ut

LEVELS = np.array([0.01, 0.025, 0.5, 0.975, 0.99])


@pytest.mark.parametrize(
    ("steps", "sigma", "r"),
    [(6, 1.4, 256), (2, 3.0, 256), pytest.param(200, 0.2, None, marks=pytest.mark.slow)],
)
def test_a_product_of_log_normals(steps, sigma, r):
    d = ut.evaluate(math.prod(ut.lognormal(0, sigma) for _ in range(steps)), r)
    truth = stats.lognorm(sigma * math.sqrt(steps))
    assert d.ppf(LEVELS) == approx(truth.ppf(LEVELS), rel=0.01)
    assert (d.mean(), d.std()) == approx((truth.mean(), truth.std()), rel=1e-5)


def test_a_variance_that_lies_beyond_every_cell():
    assert ut.evaluate(np.exp(ut.normal(0, 4)), 256).std() == approx(stats.lognorm(4).std(), rel=1e-9)


def test_a_moment_that_has_not_converged_states_an_error_that_holds():
    d = ut.evaluate(np.exp(ut.normal(0, 3) + ut.normal(0, 3)), 256)
    assert abs(d.std() - stats.lognorm(math.sqrt(18)).std()) < d.error_of(ut.Distribution.std)
    assert d.error_of(ut.Distribution.median) < 0.01


@pytest.mark.parametrize("centre", [0.635, 0.973, 1.7])
def test_a_ratio_across_a_pole_has_the_right_mass_in_each_tail(centre):
    d = ut.evaluate(ut.normal(5, 0.2) / ut.normal(centre, 1), 512)
    for level in (0.01, 0.025, 0.975, 0.99):
        # Beyond q, the divisor lies between zero and a / q.
        q = d.ppf(level)
        beyond = abs(stats.norm.cdf((5 / q - centre) / math.hypot(1, 0.2 / q)) - stats.norm.cdf(-centre))
        assert beyond == approx(min(level, 1 - level), rel=0.003)


def test_dividing_by_a_wide_log_normal_leaves_a_standard_deviation():
    verdict, notes = utpa_random_models.check(400_515, 512)
    assert verdict.startswith("within"), notes


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(12, 24), 100_105, 200_217])
def test_random_models(seed):
    verdict, notes = utpa_random_models.check(seed, 256)
    assert verdict.startswith("within"), notes
