import math

import numpy as np
import pytest
from SALib.analyze import sobol as salib_analysis
from SALib.sample import sobol as salib_design

import utpa_sim as ut


def indices(result):
    return np.array([result.first, result.total])


def test_ishigami_matches_its_closed_form_within_the_stated_error():
    a, b, c = ut.uniform(-math.pi, math.pi, size=3)
    found = ut.sensitivity(np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a), [b, a, c])
    expected = [[0.4424, 0.3139, 0], [0.4424, 0.5576, 0.2437]]
    assert np.abs(indices(found) - expected).max() < found.error <= 0.01


def test_a_pure_interaction_has_no_first_order_share():
    a, b = ut.normal(size=2)
    np.testing.assert_allclose(indices(ut.sensitivity(a * b, [a, b])), [[0, 0], [1, 1]], atol=0.01)


def test_the_otl_circuit_matches_salib():
    def voltage(b1, b2, f, c1, c2, beta):
        gain = beta * (c2 + 9)
        return ((12 * b2 / (b1 + b2) + 0.74) * gain + 11.35 * f + 0.74 * f * gain / c1) / (gain + f)

    bounds = [[50, 150], [25, 70], [0.5, 3], [1.2, 2.5], [0.25, 1.2], [50, 300]]
    problem = {"num_vars": 6, "names": list("abcdef"), "bounds": bounds}
    points = salib_design.sample(problem, 2**12, calc_second_order=False, seed=1)
    peer = salib_analysis.analyze(problem, voltage(*points.T), calc_second_order=False, num_resamples=2)
    inputs = ut.uniform(*np.transpose(bounds))
    np.testing.assert_allclose(
        indices(ut.sensitivity(voltage(*inputs), inputs)), [peer["S1"], peer["ST"]], atol=0.004
    )


def test_correlated_inputs_match_the_linear_closed_form():
    a, b = ut.correlate([ut.normal(3, 1), ut.lognormal(0, 2)], 0.6)
    c = ut.normal()
    y, variance = a + np.log(b) + c, 1 + 4 + 2 * 0.6 * 2 + 1
    expected = np.array([[(1 + 0.6 * 2) ** 2, (2 + 0.6) ** 2, 1], [0.64, 4 * 0.64, 1]]) / variance
    np.testing.assert_allclose(indices(ut.sensitivity(y, [a, b, c])), expected, atol=0.005)
    np.testing.assert_allclose(
        ut.sensitivity(y, [[a, b], c]).total, [1 - 1 / variance, 1 / variance], atol=0.005
    )


def test_inputs_may_be_expressions_truncated_unused_constant_or_left_out():
    z, u, rest = ut.normal(), ut.uniform(), ut.normal(0, 0.5)
    half, scaled = z.given(z > 0), 3 * u
    variances = np.array([1 - 2 / math.pi, 0.75, 0, 0])
    found = ut.sensitivity(1e9 + half + scaled + rest, [half, scaled, ut.normal(), 2.0])
    np.testing.assert_allclose(indices(found), [variances / (variances.sum() + 0.25)] * 2, atol=0.01)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda a, b: a / b, "too heavy"),
        (lambda a, b: np.maximum(a + b - 9, 0), "does not vary"),
        (lambda a, b: np.exp(5 * a) * b, "not resolved"),
        (lambda a, b: np.sqrt(a - b), "undefined"),
    ],
)
def test_what_cannot_be_resolved_is_nan_with_a_reason(model, reason):
    inputs = ut.normal(size=2)
    found = ut.sensitivity(model(*inputs), inputs, n=2**14)
    assert np.isnan(indices(found)).all()
    assert not found.is_resolved
    assert reason in found.method


def test_inputs_that_would_mislead_are_refused():
    a, b = ut.uniform(size=2)
    p, q = ut.correlate([a, b], 0.5)
    paired = ut.from_readings(np.random.default_rng(0).normal(size=(9, 2)))
    for result, inputs, cause in [
        (p + q, [a, b], "none of these"),
        (p + q, [p], "not listed"),
        (a + b, [2 * a], "not listed"),
        (paired.sum(), paired, "as one entry"),
        ((a + b).given(a > b), [a, b], "condition"),
        (ut.array([a, b]), [a], "single value"),
        (a, [], "list of the inputs"),
    ]:
        with pytest.raises(ut.UncertaintyError, match=cause):
            ut.sensitivity(result, inputs)
