import numpy as np
import pytest
from pytest import approx
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.gp.fitting.likelihood import likelihood_and_gradient
from utpa_sim.gp.propagation.methods import METHODS

KERNELS = [
    (1, gp.SquaredExponential(2, 0.7), 2 * sk.RBF(0.7)),
    (3, gp.SquaredExponential(1, [0.5, 1, 2]), sk.RBF([0.5, 1, 2])),
    (2, gp.Matern(0.5, 1.5, [1, 2]), 1.5 * sk.Matern([1, 2], nu=0.5)),
    (1, gp.Matern(nu=1.5, lengthscale=0.8), sk.Matern(0.8, nu=1.5)),
    (2, gp.Matern(2.5), sk.Matern(nu=2.5)),
    (2, gp.RationalQuadratic(2, 0.9, 0.6), 2 * sk.RationalQuadratic(0.9, 0.6)),
    (1, gp.Periodic(2, 0.8, 1.3), 2 * sk.ExpSineSquared(0.8, 1.3)),
    (2, gp.Linear(bias=4), sk.DotProduct(2)),
    (
        1,
        gp.Linear() + 3 * gp.Periodic() * gp.Matern(),
        sk.DotProduct(1e-9) + 3 * sk.ExpSineSquared() * sk.Matern(),
    ),
]


def data(n, d):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (n, d))
    return x, 5 + 3 * np.sin(2 * x[:, 0]) + rng.normal(0, 0.3, n)


@pytest.mark.parametrize(("d", "ours", "theirs"), KERNELS)
@pytest.mark.parametrize(("n", "normalize"), [(20, False), (300, True)])
def test_predictions_match_scikit_learn(d, ours, theirs, n, normalize):
    x, y = data(n, d)
    model = gp.GaussianProcess(ours, 0.05, normalize=normalize).fit(x, y)
    peer = GaussianProcessRegressor(theirs, alpha=0.05, optimizer=None, normalize_y=normalize).fit(x, y)
    points = 1.5 * data(600, d)[0]
    mean, variance = model.predict(points)
    expected, sd = peer.predict(points, return_std=True)
    assert mean == approx(expected, abs=1e-8)
    assert variance == approx(sd**2, abs=1e-8)
    scale = y.std() if normalize else 1
    assert model.predict(points, noisy=True)[1] == approx(variance + 0.05 * scale**2)
    assert model.log_marginal_likelihood() == approx(peer.log_marginal_likelihood() - n * np.log(scale))


def test_a_long_tables_variances_match_scikit_learn():
    """From 768 rows they are multiplied in panels. Here the last is a short one."""
    (x, y), points = data(800, 2), 1.5 * data(300, 2)[0]
    variance = gp.GaussianProcess(gp.Matern(2.5), 0.05).fit(x, y).predict(points)[1]
    peer = GaussianProcessRegressor(sk.Matern(nu=2.5), alpha=0.05, optimizer=None).fit(x, y)
    assert variance == approx(peer.predict(points, return_std=True)[1] ** 2, abs=1e-8)


@pytest.mark.parametrize(("d", "kernel"), [*(case[:2] for case in KERNELS), (2, gp.Periodic(1, 2, 3))])
def test_the_likelihoods_gradient_matches_finite_differences(d, kernel):
    x, y = data(300, d)
    theta = np.log([*(value for _, value in kernel.settings()), 0.2])

    def at(t):
        return likelihood_and_gradient(kernel.with_settings(np.exp(t[:-1])), np.exp(t[-1]), x, y)

    differences = [(at(theta + step)[0] - at(theta - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(theta))]
    assert at(theta)[1] == approx(differences, rel=1e-4, abs=1e-4)


@pytest.mark.slow
def test_fitting_is_repeatable_and_as_good_as_scikit_learns():
    x, y = data(80, 2)
    start = gp.GaussianProcess(gp.SquaredExponential(1, [1e3, 1e-3]), 1e-4).fit(1e4 * x, y)
    fractions = []
    best = start.optimize(progress=fractions.append)
    peer = GaussianProcessRegressor(1.0 * sk.RBF([1, 1], (1e-2, 1e7)) + sk.WhiteKernel()).fit(x, y)
    assert best.log_marginal_likelihood() > peer.log_marginal_likelihood_value_ - 0.01
    assert best.noise_variance == approx(0.09, rel=0.5)
    assert best.kernel.lengthscale[1] > 5 * best.kernel.lengthscale[0]
    assert start.optimize().kernel == best.kernel != start.kernel
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert start.optimize(fit_noise=False, restarts=0).noise_variance == 1e-4


def test_fitting_finds_a_period_from_a_wrong_start_on_many_rows():
    rng = np.random.default_rng(1)
    x = rng.uniform(1900, 1930, 450)
    y = np.sin(2 * np.pi * x / 1.7) + rng.normal(0, 0.1, 450)
    assert gp.GaussianProcess(gp.Periodic(period=4), 0.1).fit(x, y).optimize(
        restarts=1
    ).kernel.period == approx(1.7, rel=1e-3)


def test_a_sum_and_a_product_of_the_same_kernels_hash_apart():
    smooth, rough = gp.SquaredExponential(), gp.Matern()
    assert hash(smooth + rough) == hash(gp.Sum(smooth, rough)) != hash(smooth * rough)


def test_a_prior_mean_rules_far_from_the_data():
    x, y = data(20, 1)
    model = gp.GaussianProcess(gp.Matern(), 1e-8, mean=lambda rows: 2 * rows[:, 0]).fit(x, y)
    assert model.predict(100.0) == approx((200, 1))
    assert model.predict(x)[0] == approx(y, abs=1e-2)
    assert gp.propagate(model, ut.normal(100, 1), "moment_matching").var() == approx(5, rel=1e-5)
    assert gp.GaussianProcess(gp.Matern(), mean=3).fit(x, y).predict(100)[0] == approx(3)


@pytest.mark.parametrize("kernel", [gp.SquaredExponential(), gp.SquaredExponential(1, 30), gp.Linear()])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("error")
def test_noiseless_and_duplicate_rows_give_no_nan(kernel, method):
    x = np.tile(np.linspace(0, 1, 10), 2)
    model = gp.GaussianProcess(kernel, noise_variance=0).fit(x, x)
    assert model.predict(np.linspace(0, 1, 901))[1].min() >= 0
    d = gp.propagate(model, ut.normal(0.5, 0.1), method, r=128, n=2**14)
    assert (d.undefined, d.mean(), d.std()) == approx((0, 0.5, 0.1), abs=2e-3)


def test_predict_keeps_an_uncertain_input_correlated():
    model = gp.GaussianProcess(gp.Matern(), 0.1).fit(*data(20, 2))
    x = ut.normal()
    draws, mean, variance = ut.sample([x, *model.predict([x, 0.5])], 50)
    assert np.array([mean, variance]) == approx(np.array(model.predict(np.c_[draws, np.full(50, 0.5)])))
    assert model.predict(ut.normal(size=(4, 2)))[0].shape == (4,)


def test_sample_paths_have_the_posteriors_covariance():
    x, y = data(8, 1)
    points = np.array([-3, -2.8, 0, 2.5])
    paths = gp.GaussianProcess(gp.SquaredExponential(), 0.1).fit(x, y).sample_paths(points, 40_000)
    peer = GaussianProcessRegressor(sk.RBF(), alpha=0.1, optimizer=None).fit(x, y)
    mean, cov = peer.predict(points[:, None], return_cov=True)
    assert paths.mean(0) == approx(mean, abs=0.02)
    assert np.cov(paths.T) == approx(cov, abs=0.02)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: gp.Matern(nu=2), "nu must be"),
        (lambda m: gp.SquaredExponential(lengthscale=0), "lengthscale must be positive"),
        (lambda m: gp.Periodic(lengthscale=[1, 2]), "one number"),
        (lambda m: gp.GaussianProcess("rbf"), "expected a kernel"),
        (lambda m: gp.GaussianProcess(gp.Linear(), -1), "negative"),
        (lambda m: gp.GaussianProcess(gp.Linear()).predict(0), "call fit"),
        (lambda m: gp.GaussianProcess(gp.Matern(lengthscale=[1, 2])).fit([1, 2], [1, 2]), "2 length scales"),
        (lambda m: m.fit([1, 2], [1]), "one target for each"),
        (lambda m: m.fit([], []), "one target for each"),
        (lambda m: m.fit([1, 2], [1, np.nan]), "targets must be finite"),
        (lambda m: m.predict([1, 2, 3]), "2 inputs"),
        (lambda m: gp.propagate(m, ut.normal()), "2 input"),
        (lambda m: gp.propagate(m, [0, 0], "exact"), "method must be"),
        (lambda m: gp.propagate(GaussianProcessRegressor(), 0), "not fitted"),
        (lambda m: gp.forecast(m, [1], 3), "at least 2"),
    ],
)
def test_bad_input_names_the_cause_and_spares_the_model(call, cause):
    model = gp.GaussianProcess(gp.Matern(), 0.1).fit(*data(5, 2))
    before = model.predict([0, 0])
    with pytest.raises(ut.UncertaintyError, match=cause):
        call(model)
    assert model.predict([0, 0]) == before
