import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

LEVELS = np.array([1e-4, 0.025, 0.3, 0.5, 0.9, 0.9999])


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        (ut.normal(3, 2), stats.norm(3, 2)),
        (ut.uniform(-1, 4), stats.uniform(-1, 5)),
        (ut.lognormal(1, 0.7), stats.lognorm(0.7, scale=math.e)),
        (ut.laplace(1, 2), stats.laplace(1, 2)),
        (ut.student_t(5, 1, 2), stats.t(5, 1, 2)),
        (ut.triangular(1, 2, 5), stats.triang(0.25, 1, 4)),
        (ut.triangular(0, 0, 1), stats.triang(0)),
        (ut.exponential(3), stats.expon(scale=3)),
        (ut.arcsine(-1, 1), stats.arcsine(-1, 2)),
        (ut.normal(ut.normal(1, 3), 4), stats.norm(1, 5)),
    ],
)
def test_each_family_matches_scipy(source, truth):
    d = ut.evaluate(source)
    assert (d.mean(), d.std()) == approx((truth.mean(), truth.std()), rel=1e-6, abs=1e-12)
    assert d.ppf(LEVELS) == approx(truth.ppf(LEVELS), abs=2e-3 * truth.std())


@pytest.mark.parametrize(
    "frozen",
    [
        stats.gamma(0.3),
        stats.beta(0.5, 4),
        stats.exponnorm(1.5),
        stats.poisson(5),
        stats.binom(20, 0.3, loc=-2),
        stats.rv_discrete(values=([0.5, 2, 7], [0.3, 0.6, 0.1])),
        stats.Normal(mu=1, sigma=2),
        stats.make_distribution(stats.weibull_min)(c=1.5),
        stats.Mixture([stats.Normal(), stats.Uniform(a=0, b=4)]),
    ],
    ids=lambda frozen: type(getattr(frozen, "dist", frozen)).__name__,
)
def test_any_scipy_distribution_is_a_source(frozen):
    d = ut.evaluate(ut.from_scipy(frozen))
    points = d.ppf(LEVELS)
    assert d.cdf(points) == approx(frozen.cdf(points), abs=1e-4)
    assert d.mean() == approx(frozen.mean(), rel=1e-4)


def test_mass_too_close_to_an_end_for_floats_stays_at_that_end():
    assert ut.evaluate(ut.from_scipy(stats.beta(1e-9, 1e-9))).std() == approx(0.5, abs=1e-3)


def test_samples_keep_their_weights():
    d = ut.evaluate(ut.from_samples([3, 1, 3, 8], [1, 2, 1, 0]))
    assert (d.positions.tolist(), d.masses.tolist()) == ([1, 3], [0.5, 0.5])
    assert ut.probability(ut.discrete({0: 1, 5: 3}) == 5) == 0.75


def test_many_samples_keep_their_moments_through_arithmetic():
    values = np.random.default_rng(0).lognormal(size=50_000)
    d = ut.evaluate(ut.from_samples(values) + ut.from_samples(values))
    assert (d.mean(), d.var()) == approx((2 * values.mean(), 2 * values.var()), rel=1e-3)


def test_a_mixture_may_have_point_masses_and_far_peaks():
    mixed = ut.mixture([0, stats.norm(1e6, 1), ut.uniform(1, 2)], [1, 2, 1])
    d = ut.evaluate(mixed * ut.discrete([1, 1]) + 0)
    assert d.pmf(0) == approx(0.25)
    assert d.cdf([1.5, 5e5, 1e6 + 1]) == approx([0.375, 0.5, 0.5 + stats.norm.cdf(1) / 2], abs=1e-4)


def test_a_mixture_stays_correlated_with_its_parts():
    x = ut.normal()
    assert ut.probability(ut.mixture([x, x + 5], [0.3, 0.7]) - x == 0) == approx(0.3)


def test_correlated_normals_have_their_covariance():
    cov = np.array([[4, 1, -1e-3], [1, 1, 0], [-1e-3, 0, 1e-6]])
    v = ut.multivariate_normal([1, 2, 3], cov)
    assert np.array([[ut.covariance(a, b, r=128) for a in v] for b in v]) == approx(cov, rel=2e-3, abs=1e-6)
    assert ut.evaluate(v[-1]).mean() == approx(3)
    a, b = ut.multivariate_normal([0, 0], [[1, 1], [1, 1]])
    assert ut.evaluate(a - b).std() == 0


def test_array_parameters_give_independent_values():
    v = ut.normal([0, 10], [3, 4])
    assert v.shape == (2,)
    assert ut.evaluate(v.sum(), 128).std() == approx(5, rel=1e-4)
    assert ut.uniform(0, [1, 2], size=(3, 2)).shape == (3, 2)


def test_an_uncertain_scale_that_goes_negative_is_reported():
    with pytest.warns(ut.UndefinedWarning, match="0.25"):
        ut.evaluate(ut.normal(0, ut.uniform(-1, 3)), 128)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ut.normal(0, -1), "sd must be"),
        (lambda: ut.normal(math.nan, 1), "finite"),
        (lambda: ut.normal("1", 1), "real numbers"),
        (lambda: ut.uniform(2, 1), "high − low"),
        (lambda: ut.uniform(0, math.inf), "finite"),
        (lambda: ut.student_t(0), "df"),
        (lambda: ut.triangular(0, 3, 1), "low ≤ mode ≤ high"),
        (lambda: ut.from_samples([]), "non-empty"),
        (lambda: ut.from_samples([1, math.nan]), "finite"),
        (lambda: ut.from_samples(np.ones((3, 2))), "one non-empty column"),
        (lambda: ut.from_samples([1, 2], [1, -1]), "negative"),
        (lambda: ut.mixture([ut.normal()], [1, 2]), "expected 1 weights"),
        (lambda: ut.mixture([]), "at least one"),
        (lambda: ut.from_scipy(stats.gamma), "parameters"),
        (lambda: ut.from_scipy(stats.gamma(-1)), "not valid"),
        (lambda: ut.from_scipy(3), "SciPy distribution"),
        (lambda: ut.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "semi-definite"),
        (lambda: ut.multivariate_normal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: ut.multivariate_normal([0, 0], np.eye(3)), "shapes"),
    ],
)
def test_bad_parameters_name_the_cause(make, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        make()
