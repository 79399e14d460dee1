import numpy as np
import pytest
from pytest import approx
from scipy import special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import utpa_sim as ut
from utpa_sim import gp

PAPER = gp.paper_problem()


@pytest.fixture(scope="module")
def truth():
    return gp.propagate(PAPER.model, PAPER.input(), "quadrature", n=16384)


def test_quadrature_reproduces_the_reference_values(truth):
    assert (truth.mean(), truth.var()) == approx((0.0717275, 0.7158727), abs=2e-7)
    quantiles = [-1.10964, -0.74822, 0.00910, 0.85003, 1.52935]
    assert truth.ppf([0.025, 0.25, 0.5, 0.75, 0.975]) == approx(quantiles, abs=1e-5)
    assert truth.modes() == approx([-0.96, 1.05, 1.83], abs=0.02)


@pytest.mark.parametrize("preset", ["program", "text"])
def test_quadrature_matches_a_dense_sum(preset):
    problem = gp.paper_problem(preset)
    x, t = np.linspace(-14, 14, 20_001), np.linspace(-3, 3, 25)
    mean, variance = problem.model.predict(x)
    weights = np.exp(-(x**2) / 8)
    expected = special.ndtr((t[:, None] - mean) / np.sqrt(variance)) @ weights / weights.sum()
    assert gp.propagate(problem.model, problem.input(), "quadrature").cdf(t) == approx(expected, abs=2e-5)


@pytest.mark.parametrize(("r", "limit"), [(32, 0.003), (128, 0.0004), (512, 0.00005), (2048, 0.000005)])
def test_utpa_converges_on_the_papers_problem(truth, r, limit):
    d = gp.propagate(PAPER.model, ut.normal(0, 2), method="utpa", r=r)
    assert ut.wasserstein(d, truth) < limit
    assert len(d.positions) == r


def test_utpa_is_algorithm_1_through_the_general_engine():
    mean, variance = PAPER.model.predict(PAPER.input())
    by_hand = ut.evaluate(mean + np.sqrt(variance) * ut.normal(0, 1), r=128)
    assert by_hand.to_ux() == gp.propagate(PAPER.model, PAPER.input(), r=128).to_ux()


def test_the_baselines_are_as_far_off_as_published(truth):
    matched = gp.propagate(PAPER.model, PAPER.input(), "moment_matching")
    assert ut.wasserstein(matched, truth) == approx(0.170, abs=1e-3)
    runs = [gp.propagate(PAPER.model, PAPER.input(), "monte_carlo", n=128_000, seed=k) for k in (0, 0, 1, 2)]
    errors = [ut.wasserstein(d, truth) for d in runs]
    assert errors[0] == errors[1] != errors[2]
    assert 0.001 < np.mean(errors) < 0.005


def plane_model(kernel, n=30, **options):
    x = np.random.default_rng(0).uniform(-2, 2, (n, 3))
    return gp.GaussianProcess(kernel, 0.01, **options).fit(x, 4 + 3 * np.sin(x[:, 0] * x[:, 1]) + x[:, 2])


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize("scale", [1e-6, 1])
def test_the_closed_form_matches_gauss_hermite_in_three_dimensions(n, scale):
    model = plane_model(2 * gp.SquaredExponential(0.7, [1, 1.5, 2]), n, normalize=True, mean=1)
    factor = scale * np.array([[0.5, 0], [0.3, 0.4], [0, 0]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(50)
    grid = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    mean, variance = model.predict(grid @ factor.T + [0.2, -0.3, 1], noisy=True)
    d = gp.propagate(
        model, ut.multivariate_normal([0.2, -0.3, 1], factor @ factor.T), "moment_matching", noisy=True
    )
    assert "closed form" in d.method
    assert d.mean() == approx(weights @ mean, rel=1e-8)
    assert d.var() == approx(weights @ (variance + (mean - d.mean()) ** 2), rel=1e-6)


@pytest.mark.parametrize(
    "point",
    [
        [ut.uniform(-1, 1), 0.3, -1],
        [ut.discrete([-1, 0, 1]), 0.3, ut.lognormal(0, 0.3)],
        ut.multivariate_normal([0, 1, 0], 0.1 * np.eye(3) + 0.1),
        [0.1, 0.2, 0.3],
    ],
)
@pytest.mark.parametrize("n", [30, 150])
def test_the_methods_agree_for_several_inputs(point, n):
    model = plane_model(gp.Matern(2.5, 4, 2) + gp.Linear(), n)
    reference = gp.propagate(model, point, "quadrature", n=8192)
    assert ut.wasserstein(gp.propagate(model, point, r=256), reference) < 0.005 * reference.std()
    assert (
        ut.wasserstein(gp.propagate(model, point, "monte_carlo", n=20_000), reference)
        < 0.03 * reference.std()
    )
    matched = gp.propagate(model, point, "moment_matching", n=8192)
    assert "numerical" in matched.method
    assert (matched.mean(), matched.std()) == approx((reference.mean(), reference.std()))


@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        (2 * sk.RBF(1.3) + sk.WhiteKernel(0.1), "closed form"),
        (sk.Matern(nu=3.5) + sk.DotProduct(), "numerical"),
    ],
)
def test_a_scikit_learn_model_is_propagated_as_it_predicts(kernel, form):
    peer = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True)
    peer.fit(PAPER.inputs[:, None], PAPER.targets)
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    mean, sd = peer.predict(1 + nodes[:, None], return_std=True)
    expected = np.average(mean, weights=weights)
    variance = np.average(sd**2 + (mean - expected) ** 2, weights=weights)
    for method in ("utpa", "quadrature", "moment_matching"):
        d = gp.propagate(peer, ut.normal(1, 1), method, r=256)
        assert (d.mean(), d.var()) == approx((expected, variance), abs=1e-3)
    assert form in d.method


@pytest.fixture(scope="module")
def series():
    return np.sin(0.7 * np.arange(60)) ** 3 + np.random.default_rng(0).normal(0, 0.1, 60)


def test_lagged_rows_run_from_oldest_to_newest():
    inputs, targets = gp.lagged([1, 2, 3, 4], 2)
    assert (inputs.tolist(), targets.tolist()) == ([[1, 2], [2, 3]], [3, 4])


@pytest.mark.parametrize("lags", [1, 3])
@pytest.mark.parametrize("method", ["utpa", "monte_carlo", "sobol", "quadrature"])
def test_a_forecast_matches_simulated_paths(series, lags, method):
    model = gp.GaussianProcess(gp.SquaredExponential(), 0.02).fit(*gp.lagged(series, lags))
    rng, paths = np.random.default_rng(0), np.tile(series[-lags:], (20_000, 1))
    for d in gp.forecast(model, series, 5, method, r=128):
        mean, variance = model.predict(paths[:, -lags:], noisy=True)
        paths = np.c_[paths, rng.normal(mean, np.sqrt(variance))]
        assert ut.wasserstein(d, paths[:, -1]) < 0.04 * d.std()


@pytest.mark.parametrize("kernel", [gp.SquaredExponential(1, 2), gp.Matern(2.5, 1, 3)])
def test_a_moment_matched_forecast_carries_the_lags_covariance(kernel):
    # On a nearly linear system Gaussians stay Gaussian, so moment matching must agree with the engine.
    x = np.random.default_rng(0).uniform(-2, 2, (150, 2))
    model = gp.GaussianProcess(kernel, 0.004).fit(x, x @ [-0.7, 1.5])
    history = [ut.uniform(0, 0.2), 0.3]
    last = {
        method: gp.forecast(model, history, 6, method, r=64)[-1]
        for method in ("utpa", "moment_matching", "naive")
    }
    assert last["moment_matching"].std() == approx(last["utpa"].std(), rel=0.02)
    assert last["moment_matching"].mean() == approx(last["utpa"].mean(), abs=0.01)
    assert last["naive"].std() < last["utpa"].std() / 2


def test_quadrature_over_two_inputs_covers_the_whole_output():
    def plane(rows):
        return rows[:, 0] + 0.1 * rows[:, 1], 1e-4

    d = gp.propagate(plane, ut.normal(size=2), "quadrature")
    assert d.cdf(np.linspace(-3, 3, 61)) == approx(
        special.ndtr(np.linspace(-3, 3, 61) / 1.0101**0.5), abs=1e-3
    )
