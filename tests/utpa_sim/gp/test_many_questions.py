import numpy as np
import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim import gp

PAPER = gp.paper_problem().model


def curve(rows):
    x = np.linspace(-9, 9, rows)
    return gp.GaussianProcess(gp.Matern(2.5, 1, 2), 0.01, normalize=True).fit(x, 100 + 5 * np.sin(x))


@pytest.mark.parametrize("model", [PAPER, curve(150)])
@pytest.mark.parametrize("noisy", [False, True])
def test_a_batch_matches_quadrature_at_each_input(model, noisy):
    kinds = [ut.uniform(-1, 3), ut.lognormal(0, 0.5), ut.discrete([1, 2]), ut.normal() ** 2, 1.5]
    inputs = [*kinds, ut.normal(1, 1e-6), *ut.normal(np.linspace(-4, 4, 30), np.linspace(0.01, 2, 30))]
    found = gp.propagate(model, inputs, noisy=noisy, warn=False)
    for x, d in [(inputs[k], found[k]) for k in (*range(8), 20, -1)]:
        truth = gp.propagate(model, x, "quadrature", n=2048, noisy=noisy, warn=False)
        assert ut.wasserstein(d, truth) < 0.002 * truth.std()


def test_a_batch_of_points_with_several_inputs_keeps_its_shape_and_counts_extrapolation():
    x = np.random.default_rng(0).uniform(-2, 2, (40, 2))
    model = gp.GaussianProcess(gp.SquaredExponential(1, 2), 0.01).fit(x, x[:, 0] * x[:, 1])
    points = ut.normal([[0, 0], [1, -1], [2.5, 0]], 0.2)
    with pytest.warns(gp.ExtrapolationWarning, match="1 of the 3 inputs.*number 2"):
        found = gp.propagate(model, points)
    for point, d in zip(points, found, strict=True):
        truth = gp.propagate(model, point, "quadrature", n=8192, warn=False)
        assert ut.wasserstein(d, truth) < 0.01 * truth.std()


@pytest.mark.slow
def test_values_of_one_function_have_the_posterior_covariance():
    f, points = PAPER.uncertain_function(), [0.0, 0.2, 5.0]
    values = [f(x) for x in points]
    found = [[ut.covariance(a, b) for a in values] for b in values]
    assert np.array(found) == approx(PAPER.covariance(points), abs=1e-5)
    assert ut.evaluate(f(0.2) - values[1]).std() == 0


def test_a_difference_at_uncertain_inputs_stays_correlated():
    model, x = gp.GaussianProcess(gp.SquaredExponential(), 0.3).fit([-1, 1.5], [0, 1]), ut.normal(0, 1)
    f = model.uncertain_function()
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    pairs = np.column_stack([nodes, nodes + 0.1])
    means = np.diff(model.predict(pairs)[0]).ravel()
    variances = np.array([[1, -1] @ model.covariance(pair) @ [1, -1] for pair in pairs])
    mean = np.average(means, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, weights=weights)
    d = ut.evaluate(f(x + 0.1) - f(x), r=128)
    assert (d.mean(), d.var()) == approx((mean, variance), rel=0.01)
