"""An array's vectorised figures, against closed forms and the engine's result for each entry alone."""

import copy

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

ROWS = 24
ramp = np.linspace(0, 1, ROWS)


def noisy(mean, sd=0.05):
    return ut.normal(mean + 0 * ramp, sd)


def figures(d):
    return np.array([d.mean(), d.std(), d.median(), *d.interval(0.95), *d.interval(0.5)])


def assert_matches(found, truth, tolerance=0.01):
    """Moments within a share of the sd, and quantiles within a share of the bulk's spread."""
    found, truth = figures(found), np.asarray(truth)
    bulk = np.fmin(truth[1], (truth[4] - truth[3]) / 2)
    scale = np.array([truth[1], truth[1], *[bulk] * 5])
    with np.errstate(invalid="ignore"):
        is_close = np.abs(found - truth) <= tolerance * np.where(np.isfinite(scale), scale, bulk) + 1e-12
    assert (is_close | (found == truth) | (np.isnan(found) & np.isnan(truth))).all()


def test_a_column_has_its_closed_form():
    mu, sigma = np.linspace(-1, 1, 300), np.linspace(0.01, 0.6, 300)
    d = ut.evaluate(ut.lognormal(mu, sigma) * np.exp(ut.normal(0, 0.2)))
    truth = stats.lognorm(np.hypot(sigma, 0.2), scale=np.exp(mu))
    assert_matches(d, figures(truth))
    levels = np.array([0.001, 0.2, 0.995])
    assert d.ppf(levels) == approx(truth.ppf(levels[:, None]), rel=0.005)
    assert d.var() == approx(truth.var(), rel=0.005)


COLUMNS = {
    "a ratio": lambda: noisy(1 + ramp) / noisy(2, 0.02 + 0.2 * ramp),
    "rectangles": lambda: ut.uniform(0, 0.1 + 3 * ramp) + ut.uniform(size=ROWS),
    "a sharp edge": lambda: (lambda u: u / ut.arcsine(1 + ramp, 1.5 + ramp) + u)(
        ut.uniform(2, 2.08, size=ROWS)
    ),
    "a shared curve": lambda: ut.normal(2, 0.1) * np.exp(-ut.normal(1, 0.1) * 3 * ramp) + noisy(0, 0.02),
    "a near pole": lambda: noisy(1) / noisy(8 - 6 * ramp, 1),
    "a pole off the gradient": lambda: noisy(0, 1) / noisy(9 - 6 * ramp, 1),
    "a double pole": lambda: 1 / noisy(3 + 6 * ramp, 1) ** 2,
    "a pole at an end": lambda: 1 / ut.uniform(ramp.round(), 2),
    "no variance": lambda: noisy(0, 1) + ut.student_t(2) * (0.01 + ramp),
    "no variance far out": lambda: noisy(1) + ut.student_t(4, 1, 0.001 + 0.01 * ramp) ** 2,
    "a heavy tail": lambda: noisy(1) * ut.student_t(4, 1, 0.01 + 0.1 * ramp),
    "a wide log-normal": lambda: np.exp(noisy(0, 0.1 + 2 * ramp)),
    "a peak": lambda: noisy(3 * ramp, 1) ** 2,
    "a floor": lambda: np.maximum(noisy(4 * ramp - 1, 1), 0),
    "a rare hinge": lambda: noisy(0, 1) + 500 * np.maximum(noisy(0, 1) - 3 - ramp, 0),
    "a rare corner": lambda: (
        noisy(0, 1) + 1e4 * np.prod(np.maximum([noisy(-2.5, 1), noisy(-2.5, 1)], ut.constant(0)), 0)
    ),
    "a rare jump": lambda: noisy(0, 1) + 1e3 * (noisy(0, 1) > 3 + 2 * ramp),
    "a rare value": lambda: noisy(ramp, 1) + ut.discrete([0, 1e4], [1 - 1e-6, 1e-6]),
    "two modes": lambda: noisy(ramp) + ut.discrete([0, 5], [0.97, 0.03]),
    "counts": lambda: np.floor(noisy(10 * ramp, 2)),
    "a domain's edge": lambda: np.sqrt(noisy(1 + 6 * ramp, 1)),
    "its own first row": lambda: (lambda x: x - x[0])(noisy(ramp)),
    "some exact rows": lambda: noisy(1 + ramp, 0.1 * (ramp > 0.4)) * noisy(2, 0.1 * (ramp < 0.8)),
    "a large offset": lambda: noisy(1e9 + ramp, 0.01) + noisy(0, 0.01),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", COLUMNS)
def test_awkward_rows_are_as_they_are_alone(name):
    column = COLUMNS[name]()
    d, some = ut.evaluate(column, 256, warn=False), slice(None, None, 3)
    alone = [ut.evaluate(row, 256, warn=False) for row in column[some]]
    assert_matches(d[some], np.transpose([*map(figures, alone)]))
    assert d.undefined[some] == approx([each.undefined for each in alone], abs=5e-4)


@pytest.mark.parametrize("rows", [4, 40])
def test_a_table_keeps_its_index_and_its_gaps(rows):
    table = pd.DataFrame({"v": 2.0, "dv": 0.1, "t": 1.0}, [f"run {k}" for k in range(rows)])
    table.iloc[0, 0] = table.iloc[1, 1] = table.iloc[2, 2] = np.nan
    result = np.where(table.t != 0, np.abs(ut.normal(table.v, table.dv)) * (table.t * ut.normal(1, 0.01)), 0)
    d = ut.evaluate(result, 64)
    frame = d.to_frame()
    assert frame.index.equals(table.index) and list(frame) == ["mean", "sd", "median", "low", "high"]
    assert frame[:3].isna().all(axis=None) and frame["mean"][3:].to_numpy() == approx(2, rel=1e-4)
    assert np.isnan([d[0].mean(), d[1].std(), *d[2].interval()]).all() and d[0].undefined == 1
    assert d[3:].to_frame().equals(frame[3:]) and ut.evaluate(result[3:], 64).axes[0].equals(table.index[3:])
    assert ut.evaluate(np.nanmean(result), 64).mean() == approx(2, rel=1e-3)


def test_a_missing_entry_spoils_no_other_answer():
    x, y = ut.normal([0, np.nan], 1), ut.normal()
    assert ut.probability(x > 0) == approx([0.5, np.nan], nan_ok=True)
    assert ut.sobol(x, 1024).mean() == approx([0, np.nan], abs=0.01, nan_ok=True)
    assert ut.evaluate(x.given(y > 0), 64).std() == approx([1, np.nan], rel=0.01, nan_ok=True)


def test_labels_follow_the_rows_or_are_dropped():
    means = pd.Series([1.0, 2.0, 3.0], list("abc"))
    x = ut.normal(means, 0.1)
    with pytest.raises(ut.UncertaintyError, match="labels"):
        x / means[::-1]
    assert list(ut.evaluate(x[::-1], 16).to_frame().index) == list("cba")
    assert list(ut.evaluate(np.roll(x, 1), 16).to_frame().index) == [0, 1, 2]
    assert ut.evaluate(pd.Series(list(x), means.index), 16).to_frame()["mean"].to_dict() == approx(
        dict(means)
    )
    table = ut.evaluate(ut.normal(pd.DataFrame({"p": means, "q": -means}), 0.1), 16)
    assert table.to_frame()["mean"]["b", "q"] == approx(-2) == table[1][1].mean()


def test_a_shared_input_does_not_average_away():
    gain = ut.normal(1, 0.02)
    mean = ut.evaluate((gain * ut.normal(np.full(100, 5.0), 0.1)).mean(), 128)
    assert mean.std() == approx(np.hypot(0.1, 0.01), rel=0.002)


def test_entries_are_those_of_a_list():
    column = noisy(1 + ramp) * noisy(2)
    d = ut.evaluate(list(column), 32)
    assert len(d) == len([*d]) == ROWS and d[-1] is d[ROWS - 1]
    assert np.array_equal(d[5].positions, ut.evaluate(column[5], 32).positions)
    assert copy.deepcopy(d[:2]).mean() == approx(d.mean()[:2], rel=1e-3)
    with pytest.raises(ut.UncertaintyError, match="probability"):
        d.interval(95)
    with pytest.warns(ut.UndefinedWarning, match="0.159"):
        ut.evaluate(np.log(ut.normal([1, 9], 1)))


def compounded(factor, steps=120):
    values = [ut.normal(10, 1) * factor]
    for _ in range(steps - 1):
        values.append(values[-1] * factor)
    return values


def test_a_trajectory_has_its_closed_form():
    start, factor, k = ut.lognormal(0, 0.2), ut.lognormal(0, 0.005), np.arange(1, 151)
    steps = [start := start * factor for _ in k]
    d = ut.evaluate(steps)
    truth = stats.lognorm(np.hypot(0.2, 0.005 * k))
    assert_matches(d, figures(truth), 0.02)
    assert "one design" in d[99].method
    assert ut.wasserstein(d[99], stats.lognorm(np.hypot(0.2, 0.5))) < d[99].error < 0.02


@pytest.mark.slow
def test_a_trajectory_keeps_rare_values_and_missing_moments():
    rare = ut.evaluate(np.array(compounded(ut.normal(1, 1e-4))) + ut.discrete([0, 1e6], [1 - 1e-6, 1e-6]))
    assert rare.mean() == approx(11, rel=0.002) and rare.std() == approx(1e3, rel=0.002)
    steps = compounded(ut.normal(1, 1e-4))
    d = ut.evaluate([*steps, steps[-1] / ut.normal(3, 1)])
    assert np.isnan(d.mean()[-1]) and np.isinf(d.std()[-1]) and np.isfinite(d.std()[:-1]).all()


@pytest.mark.slow
def test_a_random_walk_stays_exact_entry_by_entry():
    assert ut.evaluate(np.cumsum(ut.normal(size=40))).std() == approx(np.sqrt(np.arange(1, 41)), rel=0.002)
    walk = ut.evaluate(np.cumsum(ut.array([ut.discrete([-1, 1]) for _ in range(40)])))
    assert walk[39].pmf(0) == approx(stats.binom(40, 0.5).pmf(20))
    assert (
        walk.interval(0.9)[1].tolist()
        == (2 * stats.binom(np.arange(1, 41), 0.5).ppf(0.95) - range(1, 41)).tolist()
    )


@pytest.mark.parametrize("rows", [2, 20])
def test_a_model_predicts_for_an_array_of_uncertain_points(rows):
    model, x = ut.gp.paper_problem().model, np.linspace(1, 3, rows)
    exact_mean, exact_variance = model.predict(x)
    mean, variance = model.predict(ut.normal(x, 1e-4))
    assert ut.evaluate(mean, 16).mean() == approx(exact_mean, abs=1e-5)
    assert ut.evaluate(variance, 16).mean() == approx(exact_variance, abs=1e-5)
    assert ut.probability(mean[:2] > exact_mean[:2]) == approx(0.5, abs=0.01)
    outputs = [ut.gp.prediction(model, ut.normal(each, 1e-4)) for each in x]
    assert ut.evaluate(outputs, 16).var() == approx(exact_variance, rel=0.02)


TABLE = pd.DataFrame({"p": [1.0, 2.0, 4.0], "q": [3.0, 1.0, 8.0]}, list("abc"))
LABELLED = {
    "a constant": (lambda: ut.constant(TABLE.p), TABLE.p),
    "a copy": (lambda: ut.independent_copy(ut.normal(TABLE.p, 1)), TABLE.p),
    "a mixture": (lambda: ut.mixture([ut.normal(TABLE.p, 1), TABLE.q]), TABLE.mean(axis=1)),
    "a mean of columns": (lambda: ut.normal(TABLE, 1).mean(axis=-1), TABLE.mean(axis=1)),
    "a transpose": (lambda: ut.normal(TABLE, 1).T.sum(axis=0), TABLE.sum(axis=1)),
    "a row": (lambda: ut.from_rows(TABLE), TABLE.mean()),
    "readings": (lambda: ut.from_readings(pd.concat([TABLE] * 4)), TABLE.mean()),
    "correlated normals": (lambda: ut.multivariate_normal(TABLE.mean(), TABLE.cov()), TABLE.mean()),
    "a complex value": (lambda: (1j * TABLE.p * ut.normal(1, 0.1)).imag, TABLE.p),
    "a mean over gaps": (
        lambda: np.nanmean(ut.normal(TABLE.where(TABLE != 1), 1), axis=1),
        TABLE.where(TABLE != 1).mean(axis=1),
    ),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labels_reach_the_result(name):
    make, means = LABELLED[name]
    assert ut.evaluate(make(), 16).to_frame()["mean"].to_dict() == approx(dict(means), rel=0.01)


def test_a_mixture_of_columns_keeps_a_gap_to_its_row():
    column = ut.normal([1, np.nan], 0.1)
    assert ut.evaluate(ut.mixture([column, column + 1]), 16).mean() == approx([1.5, np.nan], nan_ok=True)
