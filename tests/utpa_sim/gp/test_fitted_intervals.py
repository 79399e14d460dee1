import json
import runpy

import GTC
import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.studies import Observations, Study, findings

X, Y = np.arange(1.0, 6), np.array([0.21, 0.39, 0.62, 0.78, 1.02])
LINE = gp.Linear() + gp.Constant()


def fitted(kernel, x, y, normalize=True, **options):
    return gp.GaussianProcess(kernel, 0.1, normalize=normalize).fit(x, y).optimize(**options)


@pytest.fixture(scope="module")
def standards():
    return fitted(LINE, X, Y)


def widening(seed, rows=80):
    x = np.linspace(0, 10, rows)
    return x, np.random.default_rng(seed).normal(np.sin(x), 0.05 + 0.05 * x)


@pytest.mark.parametrize("normalize", [True, False])
def test_five_standards_agree_with_least_squares_both_ways(normalize):
    model, line = fitted(LINE, X, Y, normalize), GTC.type_a.line_fit(X, Y)
    for ours, theirs in (
        (gp.invert(model, 0.6), line.x_from_y([0.6])),
        (gp.propagate(model, 4.5, noisy=True), line.y_from_x(4.5)),
    ):
        half = stats.t.ppf(0.975, 3) * theirs.u
        assert ours.interval(0.95) == approx((theirs.x - half, theirs.x + half), abs=0.08 * half)


@pytest.mark.slow
def test_every_way_of_asking_gives_the_same_heavy_tails(standards):
    x = ut.normal(3, 0.05)
    truth = gp.propagate(standards, x, "sobol", noisy=True)
    for d in (
        gp.propagate(standards, x, noisy=True),
        gp.propagate(standards, x, "quadrature", noisy=True),
        gp.propagate(standards, [x, x], noisy=True)[0],
        ut.evaluate(standards.uncertain_function()(x, noisy=True), r=64),
    ):
        assert d.interval(0.99) == approx(truth.interval(0.99), abs=0.003)
    assert np.diag(standards.covariance(X, noisy=True)) == approx(standards.predict(X, noisy=True)[1])


@pytest.mark.slow
def test_intervals_from_eight_rows_hold_their_level():
    rng, x, at, held = np.random.default_rng(0), np.linspace(0, 10, 8), np.linspace(0.5, 9.5, 7), []
    for phase in rng.uniform(0, 6, 40):
        model = fitted(gp.SquaredExponential(), x, rng.normal(np.sin(0.6 * x + phase), 0.2))
        ends = np.array([gp.propagate(model, each, noisy=True).interval(0.95) for each in at])
        held.append(np.diff(stats.norm.cdf(ends, np.sin(0.6 * at + phase)[:, None], 0.2)))
    # Two standard errors of so few tables. The likeliest settings alone hold about 60 %.
    assert np.mean(held) == approx(0.95, abs=0.045)


def test_stated_settings_stay_exact(standards):
    stated = gp.GaussianProcess(standards.kernel, standards.noise_variance, normalize=True).fit(X, Y)
    changed = gp.GaussianProcess.from_json(standards.to_json())
    changed.noise_variance = 0.01
    for model in (stated, changed.fit(X, Y)):
        mean, variance = model.predict(2.5)
        assert gp.propagate(model, 2.5).ppf(0.999) == approx(
            stats.norm.ppf(0.999, mean, variance**0.5), abs=1e-4
        )
    known_noise = fitted(LINE, X, Y, fit_noise=False)
    assert gp.split_variance(known_noise, 2.5).noise == approx(0.1 * Y.var())


def test_a_saved_model_and_a_script_keep_the_averaging_and_the_noise(tmp_path):
    study = Study.suited_to(Observations(["x", "y"], np.column_stack(widening(0)))).optimized()
    (tmp_path / "script.py").write_text(study.script(r=32))
    names = runpy.run_path(str(tmp_path / "script.py"))
    text = study.model.to_json()
    for model in (gp.GaussianProcess.from_json(text), Study.from_json(text).model, names["model"]):
        assert model.estimated == "all" and model.noise_profile
        assert np.array_equal(model.predict(X, noisy=True), study.model.predict(X, noisy=True))
    assert "The noise varies along 'x'" in findings.of_model(study)[0]


@pytest.mark.parametrize(
    "damage",
    [
        {"estimated": "some"},
        {"noise_profile": 3},
        {"noise_profile": [[1, [0, 1], [1, 2]]]},
        {"noise_profile": [[0, [1, 0], [1, 2]]]},
        {"noise_profile": [[0, [0, 1], [1]]]},
    ],
)
def test_damaged_settings_are_refused(standards, damage):
    with pytest.raises(ut.UncertaintyError, match=r"estimated must|noise profile"):
        gp.GaussianProcess.from_json(json.dumps(json.loads(standards.to_json()) | damage))


@pytest.mark.slow
def test_noise_that_grows_is_learned_and_an_even_fit_is_flagged():
    models = [fitted(gp.SquaredExponential(), *widening(seed)) for seed in range(5)]
    sds = [[gp.split_variance(model, at).noise ** 0.5 for at in (0.5, 9.5)] for model in models]
    assert np.mean(sds, axis=0) == approx([0.075, 0.525], rel=0.2)
    even = gp.GaussianProcess(models[0].kernel, models[0].noise_variance, normalize=True).fit(*widening(0))
    assert (models[0].validate().verdict, even.validate().verdict) == ("calibrated", "uneven")
    assert even.validate().uneven.axis == 0


@pytest.mark.slow
def test_noise_is_learned_along_the_input_that_it_follows_and_not_from_one_outlier():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (250, 2))
    [trend] = fitted(LINE, x, rng.normal(x[:, 0], 0.03 + 0.3 * np.abs(x[:, 1]))).noise_profile
    assert trend.axis == 1 and np.interp(0, *trend[1:]) < 0.3 * min(trend.factors[0], trend.factors[-1])
    y = rng.normal(x[:, 0], 0.1)
    y[0] += 1
    assert fitted(LINE, x, y).noise_profile == ()
