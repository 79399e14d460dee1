import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from utpa_sim import gp
from utpa_sim.gp.fitting.sparse import SparseFit

KERNEL = gp.Matern(2.5, 1.3, [1.0, 2.0])


def surface(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    return x, np.sin(2 * x[:, 0]) * x[:, 1] + rng.normal(0, 0.1, rows)


def test_the_posterior_and_the_bound_are_titsiass_dense_formulas():
    (x, y), z, points = surface(300), surface(15, 1)[0], surface(7, 2)[0]
    sd = np.linspace(0.05, 0.3, 300)
    model = gp.GaussianProcess(KERNEL, 0.01, inducing=z).fit(x, y, target_sd=sd)

    def through_z(a, b):
        return KERNEL(a, z) @ np.linalg.solve(KERNEL(z), KERNEL(z, b))

    observed, cross = through_z(x, x) + np.diag(0.01 + sd**2), through_z(points, x)
    assert model.predict(points)[0] == approx(cross @ np.linalg.solve(observed, y), abs=1e-6)
    assert model.covariance(points) == approx(
        KERNEL(points) - cross @ np.linalg.solve(observed, cross.T), abs=1e-6
    )
    trace = np.sum(np.diag(KERNEL(x) - through_z(x, x)) / (0.01 + sd**2))
    assert model.log_marginal_likelihood() == approx(
        stats.multivariate_normal(cov=observed).logpdf(y) - trace / 2
    )


def test_with_every_row_inducing_it_is_the_exact_model():
    x, y = surface(50)
    exact, sparse = (gp.GaussianProcess(KERNEL, 0.05, inducing=m).fit(x, y) for m in (None, 50))
    assert np.array(sparse.predict(x + 0.1)) == approx(np.array(exact.predict(x + 0.1)), abs=1e-5)


def test_leave_one_out_is_a_refit_with_the_same_inducing_points():
    (x, y), z = surface(40), surface(8, 1)[0]
    model = gp.GaussianProcess(KERNEL, 0.05, inducing=z)
    found = np.array(model.fit(x, y).loo()).T
    refits = [model.fit(np.delete(x, k, 0), np.delete(y, k)).predict(x[k], noisy=True) for k in range(40)]
    assert found == approx(np.array(refits), abs=1e-6)


@pytest.mark.parametrize(
    "kernel", [KERNEL, gp.Linear(bias=1) + gp.Periodic(1, 2, 3) * gp.SquaredExponential()]
)
def test_the_bounds_gradient_matches_finite_differences(kernel):
    (x, y), z = surface(300), surface(6, 1)[0]
    logs = np.log([value for _, value in kernel.settings()])

    def fit(vector):
        settings, (noise,), points = np.split(vector, [len(logs), len(logs) + 1])
        return SparseFit(kernel.with_settings(np.exp(settings)), points.reshape(z.shape), x, y, noise)

    start = np.r_[logs, 0.2, z.ravel()]
    slopes = [
        (fit(start + step).bound - fit(start - step).bound) / 2e-6 for step in 1e-6 * np.eye(len(start))
    ]
    assert np.hstack([np.ravel(part) for part in fit(start).gradients()]) == approx(
        slopes, rel=1e-4, abs=1e-3
    )


def test_a_tuned_sparse_model_reaches_the_noise_floor():
    model = gp.GaussianProcess(KERNEL, 0.5, inducing=40).fit(*surface(1500)).optimize(restarts=1)
    x, y = surface(2000, 1)
    mean, variance = model.predict(x, noisy=True)
    assert np.std(y - mean) == approx(0.1, rel=0.08)
    assert np.std((y - mean) / np.sqrt(variance)) == approx(1, abs=0.08)


def test_beyond_the_exact_limit_every_row_is_used_in_little_memory():
    x = np.random.default_rng(0).uniform(0, 10, 100_000)
    y = np.sin(x) + np.random.default_rng(1).normal(0, 1, len(x))
    tracemalloc.start()
    model = gp.GaussianProcess(gp.SquaredExponential(), 1).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.inducing_points is not None and peak < 100e6
    grid = np.linspace(0.5, 9.5, 50)
    assert np.std(model.predict(grid)[0] - np.sin(grid)) < 0.016  # 10,000 of the rows would give 0.035
