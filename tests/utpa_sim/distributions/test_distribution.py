import copy
import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut


def test_the_ttr_of_a_normal_has_the_published_atoms():
    d = ut.evaluate(ut.normal(0, 1), r=4)
    assert d.positions == approx([-1.36576127, -0.37825697, 0.37825697, 1.36576127], abs=1e-7)
    assert d.masses == approx([0.21246874, 0.28753126, 0.28753126, 0.21246874], abs=1e-7)


@pytest.mark.parametrize(("r", "bare"), [(32, 0.9954), (128, 0.9995)])
def test_the_variance_that_atoms_lose_is_carried(r, bare):
    d = ut.evaluate(ut.normal(0, 1), r=r)
    assert len(d.positions) == r
    assert d.masses @ d.positions**2 == approx(bare, abs=5e-5)
    assert d.var() == 1


def test_a_source_with_no_mean_is_split_at_medians():
    d = ut.evaluate(ut.from_scipy(stats.cauchy()), r=64)
    assert d.masses == approx(1 / 64)
    assert math.isnan(d.mean())
    assert d.std() == math.inf
    assert d.ppf([0.25, 0.975]) == approx(stats.cauchy.ppf([0.25, 0.975]), rel=1e-4)


def test_moments_that_do_not_exist_are_not_invented():
    assert ut.evaluate(ut.student_t(2) + ut.normal()).std() == math.inf
    assert math.isnan(ut.evaluate(ut.normal() / ut.normal()).mean())
    assert ut.evaluate(ut.lognormal(0, 3)).std() == approx(stats.lognorm(3).std())
    assert ut.evaluate(1 / ut.uniform(1e-6, 1)).mean() == approx(math.log(1e6), rel=1e-4)


def test_a_computed_result_answers_like_scipy():
    d, truth = ut.evaluate(ut.exponential() + ut.exponential() + ut.exponential()), stats.gamma(3)
    t, q = np.array([[0.3, 1, 2], [4, 8, 14]]), np.array([0.001, 0.2, 0.5, 0.99])
    assert d.cdf(t) == approx(truth.cdf(t), abs=2e-5)
    assert d.sf(t) == approx(truth.sf(t), rel=0.01)
    assert d.pdf(t) == approx(truth.pdf(t), rel=0.03)
    assert d.ppf(q) == approx(truth.ppf(q), abs=1e-3)
    assert d.isf(q) == approx(truth.isf(q), abs=2e-3)
    assert d.interval(0.9) == approx(truth.interval(0.9), abs=1e-3)
    assert (d.skewness(), d.kurtosis()) == approx(truth.stats("sk"), rel=3e-3)
    assert d.moment(3) == approx(60, rel=1e-3)
    assert d.median() == approx(truth.median(), abs=1e-4)
    assert d.modes() == approx([2], abs=0.03)
    assert d.support()[0] >= 0
    assert stats.kstest(d.rvs(5000, random_state=0), truth.cdf).pvalue > 0.01
    assert d.rvs((2, 3), 1).shape == (2, 3)
    assert np.ndim(d.rvs()) == np.ndim(d.cdf(1)) == np.ndim(d.pdf(1)) == 0


def test_the_shortest_interval_has_equal_density_at_its_ends():
    truth = stats.gamma(3)
    low, high = ut.evaluate(ut.from_scipy(truth)).shortest_interval(0.9)
    assert truth.cdf(high) - truth.cdf(low) == approx(0.9, abs=1e-5)
    assert truth.pdf(low) == approx(truth.pdf(high), rel=0.02)
    assert ut.evaluate(ut.discrete([0, 1, 2, 9], [1, 4, 4, 1])).shortest_interval(0.8) == (1, 2)


def test_a_density_keeps_its_jumps_and_gaps():
    d = ut.evaluate(ut.mixture([ut.uniform(0, 1), ut.uniform(2, 4)]))
    assert d.pdf([-0.01, 0.01, 0.99, 1.5, 2.01, 3.99, 4.01]) == approx([0, 0.5, 0.5, 0, 0.25, 0.25, 0])
    density, edges = d.histogram(4, (0, 4))
    assert density == approx([0.5, 0, 0.25, 0.25])
    assert edges.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("compute", [ut.evaluate, ut.monte_carlo, lambda y: ut.evaluate(y, 64)])
def test_the_density_integrates_to_one_and_shows_both_peaks(compute):
    d = compute(ut.mixture([ut.normal(-3, 0.5), ut.normal(2, 1)], [1, 2]) + ut.normal(0, 0.1))
    t = np.linspace(-9, 9, 4001)
    assert np.trapezoid(d.pdf(t), t) == approx(1, abs=2e-3)
    assert d.modes() == approx([-3, 2], abs=0.15)


def test_wasserstein_is_exact():
    rng = np.random.default_rng(0)
    a, b, weights = rng.normal(size=300), rng.exponential(size=70), rng.random(300)
    weighted = ut.Distribution.from_samples(a, weights)
    assert ut.wasserstein(weighted, b) == approx(stats.wasserstein_distance(a, b, weights), rel=1e-12)
    assert ut.wasserstein(ut.uniform(0, 1), ut.uniform(-1, 2)) == approx(0.5)
    assert ut.wasserstein(ut.evaluate(ut.normal(1, 3)), stats.norm(1, 1)) == approx(
        2 * math.sqrt(2 / math.pi)
    )
    assert ut.wasserstein(ut.constant(1), ut.constant(4)) == 3
    assert ut.wasserstein(weighted, weighted) == 0


def test_the_repr_shows_the_spread_beside_a_large_offset():
    assert "mean=1000000000, sd=1, 95% in [999999998.04, 1000000001.96]" in repr(
        ut.evaluate(ut.normal(1e9, 1))
    )
    assert repr(ut.normal(10, 0.5)) == "Uncertain(10 ± 0.5)"


def test_a_result_cannot_be_changed_and_can_be_copied():
    d = ut.evaluate(ut.normal() * ut.uniform(), 32)
    with pytest.raises(ValueError, match="read-only"):
        d.positions[0] = 0
    assert copy.deepcopy(d).error == d.error > 0


@pytest.mark.parametrize(
    "call",
    [
        lambda d: d.ppf(1.5),
        lambda d: d.ppf(math.nan),
        lambda d: d.interval(95),
        lambda d: d.cdf("one"),
        lambda d: d.rvs(-1),
        lambda d: d.rvs((10**5, 10**5)),
        lambda d: d.histogram([2, 1]),
    ],
)
def test_bad_questions_are_refused(call):
    with pytest.raises(ut.UncertaintyError):
        call(ut.evaluate(ut.uniform()))
