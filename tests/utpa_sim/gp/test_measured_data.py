import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import utpa_sim as ut
from utpa_sim import gp

KERNEL = gp.SquaredExponential(1.5, 1.2)


def measured(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, sd = rng.uniform(-3, 3, rows), rng.uniform(0.05, 0.4, rows)
    return x, np.sin(x) + rng.normal(0, sd), sd


@pytest.mark.parametrize("normalize", [False, True])
def test_error_bars_on_the_targets_match_scikit_learns_alpha(normalize):
    x, y, sd = measured(40)
    y, sd = 50 * y + 7, 50 * sd
    model = gp.GaussianProcess(KERNEL, 0.01, normalize=normalize).fit(x, y, target_sd=sd)
    alpha = 0.01 + sd**2 / (y.var() if normalize else 1)
    peer = GaussianProcessRegressor(1.5 * sk.RBF(1.2), alpha=alpha, optimizer=None, normalize_y=normalize)
    points = np.linspace(-4, 4, 9)
    mean, covariance = peer.fit(x[:, None], y).predict(points[:, None], return_cov=True)
    assert model.predict(points)[0] == approx(mean)
    assert model.covariance(points) == approx(covariance, abs=1e-8)


@pytest.mark.parametrize("rows", [30, 2100])
def test_on_a_line_an_inputs_error_bar_is_the_targets_over_the_slope(rows):
    rng = np.random.default_rng(0)
    x, sd = rng.uniform(-3, 3, rows), rng.uniform(0.01, 0.1, rows)
    line, points = gp.Linear(100, bias=100), [-5.0, 0.0, 2.0]
    by_input = gp.GaussianProcess(line, 1e-4).fit(x, 4 * x + 1, input_sd=sd).predict(points)
    by_target = gp.GaussianProcess(line, 1e-4).fit(x, 4 * x + 1, target_sd=4 * sd).predict(points)
    assert np.array(by_input) == approx(np.array(by_target), rel=1e-3)


def test_error_bars_on_the_inputs_make_steep_and_flat_parts_equally_honest():
    rng = np.random.default_rng(0)
    true = rng.uniform(-4, 4, 300)
    x, y = true + rng.normal(0, 0.1, 300), np.tanh(2 * true) + rng.normal(0, 0.02, 300)
    start, steep = gp.GaussianProcess(gp.Matern(2.5), 0.01), np.abs(x) < 0.5
    told = start.fit(x, y, input_sd=0.1).optimize(restarts=1)
    learned = start.fit(x, y).optimize(restarts=1)
    untold = gp.GaussianProcess(learned.kernel, learned.noise_variance).fit(x, y)
    assert told.noise_variance**0.5 == approx(0.02, rel=0.25)
    assert [told.validate().residuals[part].std() for part in (steep, ~steep)] == approx([1, 1], abs=0.25)
    assert untold.validate().residuals[steep].std() > 2


def test_leave_one_out_is_a_refit_without_each_row():
    x, y, sd = measured(15)
    mean, variance = gp.GaussianProcess(KERNEL, 0.02, mean=0.3).fit(x, y, target_sd=sd).loo()
    for k in range(15):
        rest = np.arange(15) != k
        refit = gp.GaussianProcess(KERNEL, 0.02, mean=0.3).fit(x[rest], y[rest], target_sd=sd[rest])
        assert refit.predict(x[k], noisy=True) == approx((mean[k], variance[k] - sd[k] ** 2))


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "calibrated"), (0.4, "overconfident"), (2.5, "underconfident")]
)
def test_the_verdict_follows_the_honesty_of_the_error_bars(factor, verdict):
    for seed in range(5):
        x, y, sd = measured(100, seed)
        check = gp.GaussianProcess(KERNEL).fit(x, y, target_sd=factor * sd).validate()
        assert check.verdict == verdict
        assert check.miss_ratio == approx(1 / factor, rel=0.25)


def test_a_wild_row_and_a_useless_input_have_verdicts_of_their_own():
    x, y, sd = measured(100)
    y[17] += 8 * sd[17]
    check = gp.GaussianProcess(KERNEL).fit(x, y, target_sd=sd).validate()
    assert (check.verdict, check.outliers[0]) == ("outliers", 17)
    unrelated = np.random.default_rng(1).normal(size=100)
    assert gp.GaussianProcess(KERNEL, 1).fit(x, unrelated).optimize().validate().verdict == "no skill"


def test_the_warning_says_how_much_lies_outside_the_data():
    model = gp.GaussianProcess(KERNEL).fit([0, 1, 2], [0, 1, 0])
    with pytest.warns(gp.ExtrapolationWarning, match="25 % of the input's probability"):
        gp.propagate(model, ut.uniform(0.5, 2.5), r=32)
    assert gp.share_outside(model, ut.normal(1, 1)) == approx(0.31731, abs=1e-4)
    plane = gp.GaussianProcess(KERNEL).fit([[0, 0], [1, 1]], [0, 1])
    assert gp.share_outside(plane, [ut.uniform(0, 2), ut.uniform(0, 2)]) == approx(0.75, abs=0.005)


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).uniform(0, 3, (40, 2)), columns=["a", "b"])


def test_columns_are_matched_by_name(frame):
    model = gp.GaussianProcess(gp.SquaredExponential(9, 5)).fit(frame, frame.a, input_sd={"b": 0.1})
    assert model.data.input_sd[0].tolist() == [0, 0.1]
    assert model.predict({"b": 0.3, "a": 2.7})[0] == approx(2.7, abs=0.01)
    assert model.predict(frame[["b", "a"]])[0] == approx(frame.a, abs=0.01)
    assert gp.propagate(model, {"b": 1, "a": ut.normal(2, 0.1)}, r=64).mean() == approx(2, abs=0.01)
    with pytest.raises(ut.UncertaintyError, match="give 'b' once"):
        model.predict({"a": 1, "c": 2})


@pytest.mark.parametrize("inducing", [None, 12])
@pytest.mark.parametrize(
    "kernel",
    [2 * gp.Matern(2.5, 1, [1, 2]) + 0.5, gp.Linear(bias=1) + gp.Periodic() * gp.RationalQuadratic()],
)
def test_a_saved_model_predicts_the_same_bits(frame, tmp_path, kernel, inducing):
    model = gp.GaussianProcess(kernel, 0.01, 0.5, True, inducing=inducing)
    model.fit(frame, frame.a * frame.b, target_sd=0.1, input_sd=[0.02, 0]).save(tmp_path / "m.json")
    loaded = gp.load(tmp_path / "m.json")
    assert (loaded.kernel, loaded.input_names) == (kernel, ("a", "b"))
    assert np.array_equal(loaded.predict(frame + 0.1), model.predict(frame + 0.1))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":2', '"version":3', "version 3"),
        ('"utpa-gp"', '"other"', "not a saved"),
        ("}}", "", "cut short"),
        ('"targets"', '"other"', "no 'targets'"),
        ('"se"', '"os.system"', "needs the kernel"),
        ('"variance":1.5', '"variance":-1', "must be positive"),
        ('"variance"', '"size"', "damaged"),
        ('"normalize":false', '"normalize":"no"', "damaged"),
        ('"input_names":null', '"input_names":["a","b"]', "name for each"),
    ],
)
def test_a_damaged_file_is_refused(old, new, cause):
    text = gp.GaussianProcess(KERNEL).fit([0, 1], [1, 2]).to_json()
    with pytest.raises(ut.UncertaintyError, match=cause):
        gp.GaussianProcess.from_json(text.replace(old, new))


@pytest.mark.parametrize(
    ("bars", "cause"),
    [({"target_sd": -1}, "negative"), ({"target_sd": [1, 2]}, "3 rows"), ({"input_sd": np.nan}, "finite")],
)
def test_bad_error_bars_are_refused(bars, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        gp.GaussianProcess(KERNEL).fit([0, 1, 2], [0, 1, 0], **bars)
