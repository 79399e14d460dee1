import math
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut


def counted(function, *inputs, vectorized=False):
    calls = []

    def model(*values):
        calls.append(np.size(values[0]))
        return function(*values)

    return ut.apply(model, *inputs, vectorized=vectorized), calls


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("limit", [50, 300, 2000])
def test_all_outputs_and_all_questions_stay_within_the_limit(vectorized, limit):
    outputs, calls = counted(lambda a, b: (a + b, a / (b + 9)), *ut.normal(size=2), vectorized=vectorized)
    total, ratio = ut.evaluate(outputs, max_calls=limit)
    assert total.error > 0 and ratio.error > 0 and math.isfinite(ratio.std())
    assert 0.9 * limit < sum(calls) <= limit
    assert abs(total.mean()) < total.error


@pytest.mark.slow
def test_the_error_covers_the_true_distance_without_being_idle():
    ratios = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        count, limit = int(rng.integers(1, 13)), int(10 ** rng.uniform(1.7, 3.7))
        function, inputs, truth = [
            (sum, ut.normal(size=count), stats.norm(0, math.sqrt(count))),
            (sum, ut.exponential(size=count), stats.gamma(count)),
            (math.prod, ut.lognormal(0, 0.3, size=count), stats.lognorm(0.3 * math.sqrt(count))),
            (max, ut.uniform(size=count), stats.beta(count, 1)),
        ][seed % 4]
        found = ut.evaluate(ut.apply(function, inputs, vectorized=False), max_calls=limit)
        ratios.append(found.error / ut.wasserstein(found, truth))
    assert np.mean(np.array(ratios) > 1) >= 0.95
    assert np.median(ratios) < 4


def test_few_discrete_values_are_each_tried_once():
    value, calls = counted(max, ut.discrete(range(1, 7)), ut.discrete(range(1, 7)))
    assert ut.evaluate(value, max_calls=500).pmf(6) == approx(11 / 36)
    assert sum(calls) == 36 + 1  # and the trial when it was built


def test_conditions_stay_within_the_limit():
    x, y = ut.normal(size=2)
    for condition, mean in [
        (lambda total: x > 8, 8.1214),
        (lambda total: x * y > 0, 0),
        (lambda total: total > 4 * math.sqrt(2), math.sqrt(2) * stats.truncnorm(4, np.inf).mean()),
    ]:
        total, calls = counted(lambda a, b: a + b, x, y)
        found = ut.evaluate(total.given(condition(total)), max_calls=3000)
        assert sum(calls) <= 3000
        assert abs(found.mean() - mean) < found.error < 0.2


@pytest.mark.parametrize("limit", [16, 40, 200, 2000])
@pytest.mark.parametrize("count", [1, 3])
def test_a_probability_stays_within_the_limit(limit, count):
    total, calls = counted(lambda *x: sum(x) / math.sqrt(count), *ut.normal(size=count))
    found = ut.estimate_probability(total > 4, max_calls=limit)
    assert found.calls < sum(calls) <= limit
    assert found.interval[0] <= stats.norm.sf(4) <= found.interval[1]
    assert limit < 200 or not found.is_bound


def test_progress(capsys, monkeypatch):
    value, seen = ut.apply(math.exp, ut.normal(), vectorized=False), []
    ut.evaluate(value, max_calls=200, progress=lambda done, limit: seen.append((done, limit)))
    assert len(seen) > 20 and seen == sorted(seen) and seen[-1] == (199, 200)
    monkeypatch.setattr("utpa_sim.arithmetic.black_box._SECONDS_BEFORE_A_BAR", 0)
    ut.evaluate(value, max_calls=200, progress=False)
    assert not capsys.readouterr().err
    ut.evaluate(value, max_calls=200)
    assert "/200" in capsys.readouterr().err


@pytest.mark.parametrize("limit", [0, 3, 2.5, "many"])
def test_a_useless_limit_is_refused(limit):
    with pytest.raises(ut.UncertaintyError, match="max_calls"):
        ut.evaluate(ut.apply(math.exp, ut.normal(), vectorized=False), max_calls=limit)


@pytest.mark.parametrize(
    ("vectorized", "overhead", "each", "most"),
    [(False, 0, 0.01, 1024), (False, 0, 0.002, 4096), (True, 0.5, 0.2, 256), (True, 0.5, 1e-7, None)],
)
def test_a_costly_function_gets_few_calls_by_default(monkeypatch, vectorized, overhead, each, most):
    clock = [0.0]
    monkeypatch.setattr("utpa_sim.arithmetic.black_box.time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def slow(a, b):
        clock[0] += overhead + each * np.size(a)
        return a + b

    total, calls = counted(slow, *ut.normal(size=2), vectorized=vectorized)
    found = ut.evaluate(total)
    assert found.std() == approx(math.sqrt(2), rel=0.03)
    if most is None:
        assert sum(calls) > 100_000
    else:
        assert 0.9 * most < sum(calls) < most + 10
        assert np.array_equal(found.positions, ut.evaluate(total, max_calls=most).positions)
        assert ut.estimate_probability(total > 4).calls <= most
