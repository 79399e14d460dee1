import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import utpa_sim as ut

LEVELS = [0.025, 0.2, 0.5, 0.9, 0.975]
TABLE = np.random.default_rng(0).multivariate_normal([5, 20], [[1, 1.6], [1.6, 4]], 8)


def t_of_mean(readings):
    return stats.t(len(readings) - 1, np.mean(readings), stats.sem(readings))


@pytest.mark.parametrize(
    ("value", "oracle"),
    [
        (lambda: ut.from_readings([10.1, 10.3, 10.2]), t_of_mean([10.1, 10.3, 10.2])),
        (lambda: ut.from_readings([1e-200, 3e-200]) * 1e200, stats.t(1, 2, 1)),
        (lambda: ut.from_certificate(10, 0.2), stats.norm(10, 0.1)),
        (lambda: ut.from_certificate(10, 0.3, 3, dof=18), stats.t(18, 10, 0.1)),
        (lambda: ut.from_certificate(0, 2.5706, level=0.95, dof=5), stats.t(5)),
        (lambda: ut.from_quantiles(*stats.norm(3, 2).ppf([0.1, 0.6]), (0.1, 0.6)), stats.norm(3, 2)),
        (
            lambda: ut.from_quantiles(*stats.lognorm(0.5).interval(0.9), family="lognormal"),
            stats.lognorm(0.5),
        ),
        (lambda: ut.from_quantiles(1, 19, family="uniform"), stats.uniform(0, 20)),
        (lambda: ut.from_readings(TABLE)[1], t_of_mean(TABLE[:, 1])),
        (lambda: ut.from_readings(TABLE) @ [2, -1], t_of_mean(TABLE @ [2, -1])),
    ],
)
def test_quantiles_match_scipy(value, oracle):
    width = np.ptp(oracle.interval(0.95))
    np.testing.assert_allclose(ut.evaluate(value()).ppf(LEVELS), oracle.ppf(LEVELS), atol=2e-3 * width)


def test_equal_readings_are_a_constant():
    assert ut.evaluate(ut.from_readings([0.1] * 7)).support() == (0.1, 0.1)
    assert ut.evaluate(ut.from_readings([[0.1, 1], [0.1, 2], [0.1, 4]])[0]).support() == (0.1, 0.1)


def test_asymmetric_moments_match_its_samples():
    z = special.ndtri((np.arange(100_000) + 0.5) / 100_000)
    values, result = 5 + z * np.where(z > 0, 0.2, 0.1), ut.evaluate(ut.asymmetric(5, 0.2, 0.1))
    assert (result.mean(), result.std()) == pytest.approx((values.mean(), values.std()), rel=1e-4)


@pytest.mark.parametrize("count", [12, 20_000])
def test_rows_keep_their_joint_distribution(count):
    rng = np.random.default_rng(1)
    x = rng.normal(size=count)
    y = x**2 + rng.normal(size=count)
    a, b = ut.from_rows(np.column_stack([x, y]))
    rest = y - x**2
    assert ut.wasserstein(b - a**2, rest) < (1e-12 if count < 100 else 0.01)
    noisy = ut.evaluate(b - a**2 + ut.normal(0, 0.5))
    assert noisy.std() == pytest.approx(math.hypot(rest.std(), 0.5), rel=0.01)


def test_a_copula_keeps_the_margins_and_gives_the_known_correlations():
    a, b, c = ut.correlate(
        [ut.uniform(0, 1), ut.uniform(0, 1), stats.lognorm(0.5)], [[1, 0.6, 0], [0.6, 1, -0.4], [0, -0.4, 1]]
    )
    assert ut.wasserstein(b, stats.uniform()) < 1e-3
    assert ut.wasserstein(c, stats.lognorm(0.5)) < 2e-3
    assert ut.correlation(a, b) == pytest.approx(6 / math.pi * math.asin(0.3), abs=2e-3)
    assert ut.correlation(a, c) == pytest.approx(0, abs=2e-3)


def test_a_copula_takes_expressions_discrete_values_and_constants():
    a, b = ut.correlate([2 * ut.uniform() + 1, ut.discrete([0, 1])], 1)
    assert ut.evaluate(a * b).mean() == pytest.approx(1.25, abs=2e-3)
    assert ut.evaluate(b).pmf(1) == pytest.approx(0.5, abs=1e-3)
    x, y, _ = ut.correlate([ut.normal(1, 2), -ut.normal(0, 3), 7], [[1, -0.5, 0], [-0.5, 1, 0], [0, 0, 1]])
    assert ut.covariance(x, y) == pytest.approx(-3, rel=1e-3)


def test_a_root_is_correlated_with_its_coefficients():
    a = ut.uniform(1, 4)
    found = ut.root(lambda x: x**2 - a, 0, 10)
    assert ut.evaluate(abs(found - np.sqrt(a))).support()[1] < 1e-12


def test_keplers_equation_matches_brent_on_the_same_draws():
    e, m = ut.uniform(0.1, 0.7), ut.normal(1, 0.1, size=2)
    anomaly = ut.root(lambda x: x - e * np.sin(x) - np.sum(m * [1, 0.5]), 0, 3 + e)
    for found, *given in ut.sample([anomaly, e, m[0] + m[1] / 2], 20).T:
        expected = optimize.brentq(lambda x, e, m: x - e * math.sin(x) - m, 0, 4, tuple(given))
        assert found == pytest.approx(expected)


def test_coefficients_that_leave_no_root_are_counted_as_undefined():
    a = ut.uniform(-1, 3)
    with pytest.warns(ut.UndefinedWarning):
        assert ut.evaluate(ut.root(lambda x: x**2 - a, 0, 10)).undefined == pytest.approx(0.25, abs=2e-3)


X = ut.normal(1, 0.1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ut.from_readings([1.0]), "at least two"),
        (lambda: ut.from_readings([1, math.nan, 2]), "finite"),
        (lambda: ut.from_certificate(1, -1), "not be negative"),
        (lambda: ut.from_certificate(1, 1, 2, level=0.95), "not both"),
        (lambda: ut.from_certificate(1, 1, level=95), "between 0 and 1"),
        (lambda: ut.from_certificate(1, 1, dof=0), "at least 1"),
        (lambda: ut.from_quantiles(0, 1, family="lognormal"), "positive"),
        (lambda: ut.from_quantiles(0, 1, (0.9, 0.1)), "increasing"),
        (lambda: ut.from_rows([1, 2]), "a table"),
        (lambda: ut.correlate([X, 2 * X], 0.5), "share a source"),
        (lambda: ut.correlate([X, ut.normal()], [[4, 1], [1, 1]]), "1 on its diagonal"),
        (lambda: ut.correlate([X, ut.normal()], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: ut.correlate(ut.normal(size=3), 1.9 * np.eye(3) - 0.9), "contradict"),
        (lambda: ut.correlate(ut.normal(size=3), 0.5), "3×3"),
        (lambda: ut.root(lambda x: x**2 - X, -3, 3), "2 times"),
        (lambda: ut.root(lambda x: x**2 - X, 5, 9), "same sign"),
        (lambda: ut.root(lambda x: np.log(x) - X, -1, 9), "undefined at an end"),
        (lambda: ut.root(lambda x: X, 0, 1), "does not depend"),
        (lambda: ut.evaluate(ut.root(lambda x: 1 / (x - X), 0, 3)), "NaN or infinite"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        call()
