import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import utpa_sim as ut
from utpa_sim import gp

X = np.random.default_rng(0).uniform(-3, 3, (40, 2))
Y = np.sin(X[:, 0]) + 0.3 * X[:, 1]
OURS = gp.GaussianProcess(gp.SquaredExponential(1, 1.5), 0.05).fit(X, Y)


class Exact(gpytorch.models.ExactGP):
    def __init__(self, dtype=torch.float64, inducing=None, rows=(X, Y)):
        x, y = (torch.tensor(each, dtype=dtype) for each in rows)
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.kernel = gpytorch.kernels.RBFKernel()
        self.kernel.lengthscale, self.likelihood.noise = 1.5, 0.05
        if inducing is not None:
            self.kernel = gpytorch.kernels.InducingPointKernel(self.kernel, inducing, self.likelihood)
        self.to(dtype)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))


def regressor(kernel, **options):
    return GaussianProcessRegressor(kernel, optimizer=None, **{"alpha": 0.05, **options})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Exact(), {}),
        (Exact(torch.float32), {}),
        (make_pipeline(StandardScaler(), regressor(sk.RBF(1.5 / X.std(0)))).fit(X, Y), {}),
        (OURS.predict, {"noise_variance": 0.05}),
    ],
    ids=["gpytorch", "float32", "pipeline", "function"],
)
def test_anothers_model_gives_what_the_same_model_of_ours_does(model, options):
    x = [ut.normal(0.5, 0.7), 1.0]
    truth = gp.propagate(OURS, x, "quadrature", noisy=True)
    assert ut.wasserstein(gp.propagate(model, x, r=128, noisy=True, **options), truth) < 0.001
    assert gp.split_variance(model, x, **options).shares == approx(
        gp.split_variance(OURS, x).shares, abs=1e-3
    )
    back = [gp.invert(each, 0.6, x, **options) for each in (model, OURS)]
    assert ut.wasserstein(*back) < 0.001
    if not options:  # A function gives no covariances, so its paths cannot follow one curve.
        last = [gp.forecast(each, [0.1, 0.4], 3, r=64)[-1] for each in (model, OURS)]
        assert ut.wasserstein(*last) < 0.01 * last[1].std()
    assert getattr(model, "training", True)


@pytest.mark.slow
def test_gpytorch_is_solved_exactly_past_its_own_limit():
    x = np.random.default_rng(1).uniform(-3, 3, (801, 2))
    peer = Exact(rows=(x, np.sin(x[:, 0]))).eval()
    peer(torch.zeros(1, 2, dtype=torch.float64))  # leaves an iterative solve in its cache
    mean, variance = gp.GaussianProcess(OURS.kernel, 0.05).fit(x, np.sin(x[:, 0])).predict([0.5, 1.0])
    d = gp.propagate(peer, [0.5, 1.0])
    assert (d.mean(), d.std()) == approx((mean, variance**0.5), rel=1e-6)


class Transformed(Exact):
    """As in BoTorch, only `posterior` applies the transforms."""

    def posterior(self, x, observation_noise=False):
        inner = self.likelihood(self(x / 100)) if observation_noise else self(x / 100)
        return inner * 3 + 7


def test_a_model_with_its_own_posterior_is_asked_for_that():
    mean, variance = OURS.predict([0.01, 0.02], noisy=True)
    d = gp.propagate(Transformed(), [1.0, 2.0], noisy=True)
    assert (d.mean(), d.std()) == approx((3 * mean + 7, 3 * variance**0.5), rel=1e-6)


def test_the_sparse_bound_is_gpytorchs():
    peer = Exact(inducing=torch.tensor(X[:8]))
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(peer.likelihood, peer)
    ours = gp.GaussianProcess(OURS.kernel, 0.05, inducing=X[:8]).fit(X, Y)
    expected = len(X) * bound(peer(*peer.train_inputs), peer.train_targets).item()
    assert ours.log_marginal_likelihood() == approx(expected, rel=1e-5)


def test_a_pipeline_with_named_columns_and_scaled_targets():
    frame = pd.DataFrame(100 * X, columns=["a", "b"])
    inner = make_pipeline(MinMaxScaler(), regressor(sk.RBF(0.3)))
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(frame, 1000 * Y)
    d = gp.propagate(model, {"b": 20.0, "a": ut.uniform(0, 100)}, r=128)
    line = pd.DataFrame({"a": np.arange(0.25, 100, 0.5), "b": 20.0})
    assert d.mean() == approx(model.predict(line).mean(), rel=1e-4)
    assert gp.share_outside(model, {"a": ut.uniform(0, 2 * frame.a.max()), "b": 0}) == approx(0.5)


def test_a_white_kernel_counts_as_noise_and_not_as_ignorance():
    peer = regressor(sk.RBF(1.5) + sk.WhiteKernel(0.05), alpha=1e-12).fit(X, Y)
    x = [ut.normal(0.5, 0.7), 1.0]
    for model in (peer, make_pipeline("passthrough", peer)):
        assert gp.split_variance(model, x).shares == approx(gp.split_variance(OURS, x).shares)
    assert gp.next_observation(peer, x).share == approx(gp.next_observation(OURS, x).share)


def test_a_bayesian_line_is_propagated():
    model = BayesianRidge().fit(X, Y)
    split = gp.split_variance(model, [ut.normal(0, 0.5), 0.0])
    assert (split.input, split.noise) == approx((0.25 * model.coef_[0] ** 2, 1 / model.alpha_), rel=1e-4)


def test_a_bayesian_lines_forecast_keeps_its_weights_along_each_path():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 8)
    model = BayesianRidge(fit_intercept=False).fit(x[:, None], rng.normal(x, 0.1))
    slopes, values = rng.normal(model.coef_, model.sigma_.item() ** 0.5, 50_000), 3.0
    for _ in range(8):
        values = rng.normal(slopes * values, model.alpha_**-0.5)
    assert gp.forecast(model, [3.0], 8, r=64)[-1].std() == approx(values.std(), rel=0.03)


@pytest.mark.parametrize("method", ["utpa", "moment_matching", "quadrature", "monte_carlo"])
@pytest.mark.parametrize("lags", [1, 2])
def test_a_forecast_with_controls_follows_a_linear_system(method, lags):
    def step(rows):
        return 0.8 * rows[:, -2] + 2 * rows[:, -1], 0.01

    controls, mean, variance = [1.0, 0.0, -1.0, 0.5], 3.0, 0.0
    steps = gp.forecast(step, [0.0, 3.0], 4, method, r=128, controls=controls, lags=lags)
    for d, control in zip(steps, controls, strict=True):
        mean, variance = 0.8 * mean + 2 * control, 0.64 * variance + 0.01
        assert (d.mean(), d.std()) == approx((mean, variance**0.5), abs=0.005)
    assert gp.lagged([1, 2, 3], 1, [7, 8, 9])[0].tolist() == [[1, 8], [2, 9]]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (regressor(sk.RBF(), alpha=np.linspace(0.1, 1, 40)).fit(X, Y), "give noise_variance"),
        (LinearRegression().fit(X, Y), "pair"),
        (BayesianRidge(), "not fitted"),
        (make_pipeline(StandardScaler(), regressor(sk.RBF())), "not fitted"),
        (
            TransformedTargetRegressor(regressor(sk.RBF()), func=np.log, inverse_func=np.exp).fit(X, Y + 9),
            "linear",
        ),
        (lambda rows: (rows, rows), "one mean for each"),
        (lambda rows: (rows[:, 0], -1), "negative variance"),
        (3, "expected a GaussianProcess"),
    ],
)
def test_an_unsuitable_model_is_refused_with_the_cause(model, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        gp.propagate(model, [ut.normal(), 0.0], r=32, noisy=True)
