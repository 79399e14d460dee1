import dataclasses
import functools
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import interpolate, optimize, stats

import utpa_sim as ut

GAIN = 1.0


def test_a_plain_function_gets_floats_and_may_branch_and_solve():
    def root(a, pair, *, power):
        assert type(a) is float and pair.shape == (2,)
        return optimize.brentq(lambda t: t**power - a, 0, 9) if a > pair[0] else math.nan

    y = ut.apply(root, ut.uniform(1, 4), [ut.uniform(), 1], power=2, vectorized=False)
    assert ut.evaluate(y, 32).mean() == approx(14 / 9, rel=1e-3)


@pytest.mark.parametrize("vectorized", [False, True])
def test_several_outputs_stay_correlated(vectorized):
    x, y = ut.normal(size=2)
    total, gap = ut.apply(lambda a, b: (a + 2 * b, a - b), x, y, vectorized=vectorized)
    assert ut.covariance(total, gap, 64) == approx(-1, abs=0.02)
    assert ut.evaluate(total - gap - 3 * y, 16).std() < 1e-12


def test_a_domain_error_is_an_undefined_share():
    x = ut.normal(1, 1)
    for function in (math.log, lambda v: v**0.5):
        with pytest.warns(ut.UndefinedWarning):
            d = ut.evaluate(ut.apply(function, x, vectorized=False), 128)
        assert d.undefined == approx(stats.norm.cdf(-1), abs=2e-3)
    with pytest.raises(ut.UncertaintyError, match="every point: math domain"):
        ut.evaluate(ut.apply(math.log, -(x**2), vectorized=False), 128)


def test_an_undefined_input_is_not_hidden_by_a_branch():
    y = ut.apply(lambda v: 1.0 if v > 0 else 0.0, np.log(ut.normal()), vectorized=False)
    assert ut.evaluate(y, 64, warn=False).undefined == approx(0.5, abs=0.01)


def test_np_vectorize_does_not_truncate():
    x, ramp = ut.normal(0.5, 0.3), np.vectorize(lambda v: 0 if v < 0 else v)
    assert ut.evaluate(ut.apply(ramp, x), 256).mean() == approx(0.50595, abs=1e-4)
    with pytest.raises(ut.UncertaintyError, match="otypes"):
        ut.evaluate(ut.apply(lambda v: 2.0 * ramp(v), x), 256)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: v - v.mean() + v[0], "each point separately"),
        (lambda v: v + np.random.default_rng().normal(size=len(v)), "deterministic"),
        (lambda v: 0 if v < 0 else v, "vectorized=False"),
        (math.sin, "vectorized=False"),
    ],
)
def test_a_function_that_is_not_vectorised_is_refused(function, message):
    with pytest.raises(ut.UncertaintyError, match=message):
        ut.evaluate(ut.apply(function, ut.normal()), 256)


@pytest.mark.parametrize("result", [None, {"a": 1.0}, "1"])
def test_a_result_must_be_numbers(result):
    with pytest.raises(ut.UncertaintyError, match="number"):
        ut.apply(lambda v: result, ut.normal(), vectorized=False)


def test_a_function_that_draws_random_numbers_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ut.UncertaintyError, match="must be deterministic"):
        ut.evaluate(ut.apply(lambda v: v + rng.normal(), ut.normal(), vectorized=False), 128)


def test_a_loop_variable_that_moved_on_is_named():
    x = ut.normal(1, 0.1)
    with pytest.raises(ut.UncertaintyError, match="`k` has changed"):
        ut.evaluate(sum([ut.apply(lambda v: k * v, x) for k in (1, 2, 3)]))  # noqa: B023
    assert ut.evaluate(sum(ut.apply(np.multiply, k, x) for k in (1, 2, 3)), 64).mean() == approx(6)


@dataclasses.dataclass(slots=True)
class Beam:
    depth: float = 2.0
    result: object = None

    @property
    def stiffness(self):
        return self.depth**3

    def deflection(self, load):
        return load / self.stiffness


def amplified(v):
    return GAIN * v


def test_changes_to_what_a_function_reads_are_named(monkeypatch):
    table, options, beam, frame = np.ones(2), {"k": [1, 2]}, Beam(), pd.DataFrame({"a": [1.0]})
    spline = interpolate.CubicSpline([0, 1, 2], [0, 1, 4])
    cases = {
        "table": (lambda v: v * table[0], lambda: table.fill(2)),
        "options": (functools.partial(lambda v: v * options["k"][1]), lambda: options["k"].reverse()),
        "self.depth": (beam.deflection, lambda: setattr(beam, "depth", 3.0)),
        "GAIN": (lambda v: amplified(v), lambda: monkeypatch.setitem(globals(), "GAIN", 2.0)),
        "frame": (lambda v: v * frame["a"].iloc[0], lambda: frame.replace(1.0, 2.0, inplace=True)),
        "spline": (lambda v: spline(v), lambda: spline.c.fill(0)),
    }
    for name, (function, change) in cases.items():
        y = ut.apply(function, ut.normal())
        beam.result = ut.evaluate(y, 16)
        assert beam.result.error < math.inf
        change()
        with pytest.raises(ut.UncertaintyError, match=f"`{name}.*has changed"):
            ut.evaluate(y, 16)


def test_an_array_argument_is_copied_and_a_counter_may_change():
    calls, count, factors = [], 0, np.array([2.0])

    def model(v, factors):
        nonlocal count
        count += 1
        calls.append(v)
        return factors[0] * v

    x = ut.normal(1, 0.1)
    y = ut.apply(model, x, factors, vectorized=False) + ut.apply(model, 2 * x, factors, vectorized=False)
    factors *= 10
    for _ in range(2):
        calls.clear()
        count = 0
        assert ut.evaluate(y, 16).mean() == approx(6)
        assert count == len(calls) > 0
