import math

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import utpa_sim as ut

MATRIX = np.arange(6.0).reshape(2, 3) - 2
FORMULAS = [
    lambda v: np.sort(v) + np.median(v) + np.median(v[1:]),
    lambda v: 2 ** v[0] - v[1] ** 2 / v[2] + (-v[0]) % 0.3 + 7 // v[1] + abs(+v[2] - 1),
    lambda v: np.hypot(v[0], 2) * special.erf(v[1]) + np.float32(2) * np.log1p(v[2]),
    lambda v: np.where((v[0] > 1) & ~(v[1] <= v[2]) | np.greater(0.7, v[2]), v, -v),
    lambda v: np.select([v[0] < 0.8, v[1] >= 1], [v[2], 4], default=-1),
    lambda v: np.clip(v, 0.8, v[0]) + np.minimum(v, 1) * np.maximum(v[::-1], 1),
    lambda v: v.clip(max=1).round(1) + np.interp(v, [0, 1, 2], [3, 1, 5]),
    lambda v: (MATRIX @ v) @ MATRIX @ v + np.dot(v, v) + v @ [1, 2, 3],
    lambda v: np.outer(v, v[:2]) @ MATRIX @ np.outer(v, v).T,
    lambda v: (v * MATRIX).sum(axis=0, keepdims=True) + np.mean(v * MATRIX, axis=-1)[:, None],
    lambda v: np.prod(v) + v.max() - np.min(v) + np.std(v, ddof=1) + np.linalg.norm(v) + sum(v),
    lambda v: np.cumsum(v * MATRIX, axis=1) * np.cumprod(v) + np.diff(v, 2),
    lambda v: np.concatenate([np.stack([v[0], 1.0]), np.roll(v, 1)]).reshape(5, 1)[[4, 0], ...],
    lambda v: np.polyval([1, v[0], 3], v[1]) + np.average(v, weights=[1, 2, 3]) + np.trace(np.outer(v, v)),
    lambda v: 1.0 * np.any(v > 1.4) + 2.0 * np.all(v > 0.6) + np.count_nonzero(v > 1),
    lambda v: np.linalg.solve(MATRIX @ MATRIX.T, v[:2]) + divmod(v[2], 0.4)[1],
    lambda v: np.sum(np.sin(np.array([v[0], v[1]]))) + np.mean([v[1], v[2]]),
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("dense", [False, True], ids=["separate sources", "one array node"])
def test_each_draw_follows_plain_numpy(formula, dense):
    v = ut.uniform(0.5, 1.5) ** np.array([1, -0.5, 2]) if dense else ut.uniform(0.5, 1.5, size=3)
    y = ut.array(formula(v))
    rows = ut.sample(np.concatenate([v, y.ravel()]), 20)
    expected = np.array([formula(draw) for draw in rows[:3].T])
    assert y.shape == expected.shape[1:]
    assert np.transpose(rows[3:]) == approx(expected.reshape(20, -1))


def test_a_gp_written_by_hand_rides_along_the_grid():
    problem = ut.gp.paper_problem()
    inverse = np.linalg.inv(problem.kernel(problem.inputs) + 1e-4 * np.eye(10))
    k = np.exp(-((problem.input() - problem.inputs) ** 2) / (2 * 1.7**2))
    d = ut.evaluate(k @ inverse @ problem.targets + np.sqrt(1 - k @ inverse @ k) * ut.normal(), 128)
    assert ut.wasserstein(d, ut.gp.propagate(problem.model, problem.input(), r=128)) < 1e-8


def test_an_array_evaluates_to_a_list():
    results = ut.evaluate(ut.normal(1, 1) * np.array([[1.0, 2.0]]), 64)
    assert [d.mean() for d in results[0]] == approx([1, 2])
    assert ut.probability(ut.uniform() < np.array([0.2, 0.6])) == approx([0.2, 0.6], abs=1e-4)


def test_comparisons_give_probabilities_far_into_the_tail():
    x, y = ut.normal(), ut.normal()
    assert ut.probability(x > 5) == approx(stats.norm.sf(5), rel=1e-4)
    assert ut.probability(x + y >= 6) == approx(stats.norm.sf(6 / 2**0.5), rel=0.01)
    assert ut.probability((x > 0) & (x > y)) == approx(3 / 8, abs=3e-4)
    assert ut.probability(x > y) == approx(0.5, abs=1e-5)
    assert [ut.probability(event) for event in (x == y, x == x, x < math.inf)] == [0, 1, 1]


def test_conditioning_matches_closed_forms():
    x, y, die = ut.normal(), ut.normal(), ut.discrete(range(1, 7))
    assert ut.wasserstein(x.given(x > 3), stats.truncnorm(3, math.inf)) < 1e-3
    assert ut.evaluate(x.given(x > y)).mean() == approx(1 / math.sqrt(math.pi), abs=1e-3)
    assert ut.evaluate(x.given(x > 0) + y).mean() == approx(math.sqrt(2 / math.pi), abs=1e-4)
    assert ut.evaluate(x.given(y > 0)).std() == approx(1, abs=1e-4)
    assert ut.probability((die == 6).given(die + ut.independent_copy(die) == 10)) == approx(1 / 3)
    assert ut.monte_carlo(x.given(x > 0)).mean() == approx(math.sqrt(2 / math.pi), abs=0.01)
    with pytest.raises(ut.UncertaintyError, match="never holds"):
        ut.evaluate(die.given(die > 6))
    assert ut.evaluate(x.given(abs(x + y) < 1e-4), 256).var() == approx(0.5, abs=2e-3)


def test_covariance_follows_shared_sources():
    x, y = ut.normal(1e6, 2), ut.uniform()
    assert ut.covariance(x + y, 3 * x) == approx(12, rel=1e-4)
    assert ut.correlation(y, y**2) == approx(math.sqrt(15) / 4, rel=1e-5)
    assert ut.covariance(x, y) == ut.covariance(x, 3) == ut.covariance(x, ut.independent_copy(x)) == 0


def test_an_independent_copy_keeps_the_correlations_within_it():
    v = ut.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])
    w = ut.independent_copy(v)
    assert ut.covariance(w[0], w[1], 128) == approx(0.8, abs=1e-3)
    assert ut.evaluate(v[0] - w[0], 128).std() == approx(math.sqrt(2), rel=1e-4)


def test_a_black_box_gets_flat_arrays_that_it_may_change():
    def scaled_sum(pair, other, factor):
        assert pair.shape == (2, len(other))
        other *= factor
        return pair[0] + pair[1] + other

    x = ut.normal()
    d = ut.evaluate(ut.apply(scaled_sum, [x, 1.0], ut.normal(), factor=2) + x, 128)
    assert (d.mean(), d.std()) == approx((1, math.sqrt(8)), rel=1e-4)
    assert ut.evaluate(ut.apply(np.vectorize(math.floor), ut.uniform(0, 2)), 64).masses == approx([0.5, 0.5])
    with pytest.raises(ut.UncertaintyError, match="one number for each"):
        ut.evaluate(ut.apply(np.sum, x))


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda x: math.sin(x), "NumPy's functions"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: 0 < x < 1, "probability"),
        (lambda x: np.fft.fft(x), "fft is not supported"),
        (lambda x: np.modf(x), "modf is not supported"),
        (lambda x: np.sum(x, dtype=int), "dtype"),
        (lambda x: np.ones(2).__iadd__(x), "a = a \\+ x"),
        (lambda x: x + "1", "real numbers"),
        (lambda x: x * "j", "real numbers"),
        (lambda x: x + stats.norm(), "from_scipy"),
        (lambda x: x.mean(), "evaluate"),
        (lambda x: (x * np.ones(2))[x > 0], "index"),
        (lambda x: x * np.ones(2) + np.ones(3), "broadcast"),
        (lambda x: ut.probability(x), "event"),
    ],
)
def test_unsupported_operations_say_what_to_do(misuse, advice):
    with pytest.raises(ut.UncertaintyError, match=advice):
        misuse(ut.normal())
