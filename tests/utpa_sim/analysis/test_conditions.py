import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

METHODS = {
    "evaluate": lambda values: [d.mean() for d in ut.evaluate(values, 256)],
    "monte_carlo": lambda values: [d.mean() for d in ut.monte_carlo(values)],
    "sobol": lambda values: [d.mean() for d in ut.sobol(values)],
}


def test_one_source_is_exact_however_narrow_or_far():
    x, z = ut.uniform(0, 1e5), ut.normal()
    assert ut.evaluate(x.given((x > 0.25) & (x < 2))).mean() == approx(1.125, rel=1e-9)
    assert ut.evaluate(z.given(z > 8)).mean() == approx(8.12137, abs=1e-5)
    assert ut.evaluate(z.given(z < -30)).mean() == approx(-stats.truncnorm(30, np.inf).mean(), abs=1e-5)
    assert ut.evaluate(z.given(abs(z - 1) < 1e-9)).std() == approx(1e-9 / math.sqrt(3), rel=1e-4)
    assert ut.evaluate(z.given((z > -1) & (z < 2))).pdf([-1, 2]) == approx([0.29559, 0.06596], rel=1e-3)
    both_tails = ut.evaluate(z.given(z**2 > 64))
    assert (both_tails.cdf(0), both_tails.std()) == approx((0.5, math.sqrt(1 + 8 * 8.12137)), rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_each_entry_its_own_conditions(method):
    z, y = ut.normal(size=2)
    half = math.sqrt(2 / math.pi)
    assert METHODS[method]([z.given(z > 1), z, y]) == approx([1.525, 0, 0], abs=0.02)
    assert METHODS[method]([z.given(z > 8), z + y, (z + y).given(z > 8)]) == approx(
        [8.121, 0, 8.121], abs=0.02
    )
    assert METHODS[method]([z * y, (z * y).given(z * y > 0)]) == approx([0, half**2], abs=0.02)
    assert METHODS[method]([z.given(z > 0), z.given(z < 0)]) == approx([half, -half], abs=0.02)


def test_each_event_has_its_own_conditions():
    z = ut.normal()
    assert ut.probability([(z > 1).given(z > 0), z > 1]) == approx(np.array([2, 1]) * stats.norm.sf(1))


@pytest.mark.parametrize(
    "together",
    [lambda a, b: ut.sample([a, b], 10), lambda a, b: ut.joint([a, b]), ut.covariance, ut.correlation],
)
def test_values_under_different_conditions_have_no_joint_distribution(together):
    z, y = ut.normal(size=2)
    for other in z, z.given(z < 1), y.given(y > z):
        with pytest.raises(ut.UncertaintyError, match="different conditions"):
            together(z.given(z > 0), other)


def test_joint_draws_allow_the_same_condition_or_an_unrelated_one():
    z, y, w = ut.normal(size=3)
    draws = ut.sample([z.given(z > 8), (z + y).given(z > 8), w], 100_000)
    assert draws.mean(axis=1) == approx([8.121, 8.121, 0], abs=0.02)
    assert ut.covariance(z.given(z > 0), (z + y).given(z > 0)) == approx(1 - 2 / math.pi, rel=1e-3)


def test_a_condition_on_a_sum_of_normals():
    a, b = ut.multivariate_normal([1, 0], [[4, 1.2], [1.2, 1]])
    tail = stats.truncnorm(7, np.inf)
    given = ut.evaluate(a.given(b > 7), 256)
    assert (given.mean(), given.var()) == approx((1 + 1.2 * tail.mean(), 2.56 + 1.44 * tail.var()), rel=2e-3)
    total = sum(ut.normal(size=16)) / 4
    assert ut.wasserstein(total.given(total > 7), tail) < 1e-4


def test_a_rare_condition_on_entangled_sources():
    x, y, z, other = ut.normal(size=4)
    squares = x**2 + y**2
    excess, side, apart = ut.evaluate(ut.array([squares - 40, x + z, other]).given(squares > 40))
    assert ut.wasserstein(excess, stats.expon(0, 2)) < excess.error < 0.05
    assert (side.mean(), side.var(), apart.var()) == approx((0, 22, 1), rel=0.02, abs=0.04)


@pytest.mark.slow
def test_a_narrow_observation():
    rate, wait = ut.exponential(), ut.exponential()
    # Given a waiting time of 3, a rate with a unit exponential prior is gamma with shape 2 and rate 4.
    posterior = ut.evaluate(rate.given(abs(wait / rate - 3) < 1e-5))
    assert ut.wasserstein(posterior, stats.gamma(2, scale=0.25)) < posterior.error < 0.02


def test_several_narrow_observations():
    level, seen = ut.normal(0, 10), np.array([1.0, 2.0, 3.0])
    agree = np.all(abs(level + ut.normal(size=3) - seen) < 0.01)
    evidence = 0.02**3 * stats.multivariate_normal(cov=100 + np.eye(3)).pdf(seen)
    assert ut.probability(agree) == approx(evidence, rel=0.02)
    posterior = ut.evaluate(level.given(agree))
    assert (posterior.mean(), posterior.std()) == approx((6 / 3.01, 3.01**-0.5), rel=0.005)


@pytest.mark.slow
def test_two_rare_conditions_stay_independent():
    a, b, c, d = ut.exponential(size=4)
    total = ut.evaluate(a.given(a + b > 20) + c.given(c + d > 20))
    one = ut.evaluate(a.given(a + b > 20))
    assert total.var() == approx(2 * one.var(), rel=0.05)
    assert one.mean() == approx((400 + 40 + 2) / 21 / 2, rel=0.01)


def test_a_mixture_far_out_is_its_wider_part():
    value = ut.mixture([ut.normal(), ut.normal(0, 2)], [0.99, 0.01])
    assert ut.evaluate(value.given(value > 12)).mean() == approx(
        2 * stats.truncnorm(6, np.inf).mean(), rel=1e-3
    )


def test_a_condition_that_compares_nan_leaves_that_share_undefined():
    z = ut.normal()
    value = z.given(np.log(z) > 0)
    with pytest.warns(ut.UndefinedWarning):
        exact, sampled = ut.evaluate(value), ut.sobol(value)
    assert (exact.undefined, exact.mean()) == approx((sampled.undefined, sampled.mean()), rel=2e-3)


def test_an_impossible_condition_is_refused():
    x, y = ut.uniform(size=2)
    for condition in (x > 2, x + y > 3, (y > 0.6) & (y < 0.5), x * y > x + y + 0.1, False):
        for method in (ut.evaluate, ut.monte_carlo):
            with pytest.raises(ut.UncertaintyError, match="never holds"):
                method(x.given(condition))
