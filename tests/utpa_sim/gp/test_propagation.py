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


def simulated_paths(model, history, steps, count=20_000):
    """Each step's value of f is drawn given the data and the path's earlier values, for a unit kernel."""
    rng, (x, y), lags = np.random.default_rng(0), (model.data.inputs, model.data.targets), model.dimension
    inverse = np.linalg.inv(model.kernel(x) + model.noise_variance * np.eye(len(x)))
    paths, scores = np.tile(history[-lags:], (count, 1)), rng.standard_normal((count, steps))
    for step in range(1, steps + 1):
        points = np.lib.stride_tricks.sliding_window_view(paths, lags, axis=1)
        with_data = model.kernel(points.reshape(-1, lags), x).reshape(count, step, -1)
        prior = np.exp(-0.5 * np.sum((points[:, None] - points[:, :, None]) ** 2, axis=-1))
        factor = np.linalg.cholesky(prior - with_data @ inverse @ with_data.mT + 1e-9 * np.eye(step))
        f = with_data[:, -1] @ inverse @ y + np.sum(factor[:, -1] * scores[:, :step], axis=1)
        paths = np.c_[paths, rng.normal(f, model.noise_variance**0.5)]
    return paths[:, lags:].T


@pytest.mark.slow
@pytest.mark.parametrize("lags", [1, 3])
def test_a_forecast_matches_simulated_paths(series, lags):
    model = gp.GaussianProcess(gp.SquaredExponential(), 0.02).fit(*gp.lagged(series[:15], lags))
    paths = simulated_paths(model, series, 5)
    for method in ("utpa", "monte_carlo", "sobol", "quadrature"):
        for d, values in zip(gp.forecast(model, series, 5, method, r=128), paths, strict=True):
            assert ut.wasserstein(d, values) < 0.04 * d.std()


@pytest.mark.parametrize("noise", [0.0, 0.0004])
def test_a_forecast_keeps_one_slope_along_each_path(noise):
    rng, series = np.random.default_rng(0), [1.0]
    for _ in range(15):
        series.append(rng.normal(0.98 * series[-1], 0.02))
    model = gp.GaussianProcess(gp.Linear(), 0.0004).fit(*gp.lagged(series, 1))
    mean, variance = model.predict(1.0)
    slopes, values = rng.normal(mean, variance**0.5, 50_000), series[-1]
    for _ in range(30):
        values = rng.normal(slopes * values, noise**0.5)
    last = gp.forecast(model, series, 30, r=64, noisy=bool(noise))[-1]
    assert ut.wasserstein(last, values) < 0.02 * values.std()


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
    # Like moment matching, a plain function draws afresh at each step.
    afresh = gp.forecast(model.predict, history, 6, r=64, noise_variance=0.004)[-1]
    assert last["moment_matching"].std() == approx(afresh.std(), rel=0.02)
    assert last["moment_matching"].mean() == approx(afresh.mean(), abs=0.01)
    assert 2 * last["naive"].std() < afresh.std() < last["utpa"].std()


def test_quadrature_over_two_inputs_covers_the_whole_output():
    def plane(rows):
        return rows[:, 0] + 0.1 * rows[:, 1], 1e-4

    d = gp.propagate(plane, ut.normal(size=2), "quadrature")
    assert d.cdf(np.linspace(-3, 3, 61)) == approx(
        special.ndtr(np.linspace(-3, 3, 61) / 1.0101**0.5), abs=1e-3
    )
