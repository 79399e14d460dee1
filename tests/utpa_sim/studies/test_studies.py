import io
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.studies import Observations, Study, format_kernel, plots, report
from utpa_sim.studies.compare import error_against_time
from utpa_sim.studies.forecast import Backtest, Fan, mackey_glass
from utpa_sim.studies.inputs import FAMILIES, InputShape
from utpa_sim.studies.kernels import parse_kernel
from utpa_sim.tables import read_table
from utpa_sim.tables.text import csv_text

_PROBLEM = gp.paper_problem()
PAPER = Study(
    _PROBLEM.model.data, _PROBLEM.kernel, _PROBLEM.noise_variance, (InputShape("normal", 0, 2),), False
)


def shipped(name):
    table = read_table(Path(__file__).parents[3] / "assets" / "tables" / f"{name}.csv")
    return Observations(*table.select(*table.names)[:2])


def run_script(text, tmp_path):
    (tmp_path / "script.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "script.py"))["distribution"]


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "fixed"])
def test_every_input_family_keeps_the_mean_and_sd_and_exports(family, tmp_path):
    shape = InputShape(family, -1.0, 0.7, df=9, weight=0.3, samples=(1.0, 2.0, 7.0))
    study = replace(PAPER, inputs=(shape,))
    assert (study.marginal(0).mean(), study.marginal(0).std()) == pytest.approx((-1, 0.7), rel=2e-3)
    assert ut.wasserstein(run_script(study.script(32), tmp_path), study.propagate(r=32)) == 0


def test_samples_are_used_as_they_are():
    shape = InputShape.of_samples([0.1, 0.2, 0.7])
    assert ut.evaluate(shape.uncertain()).positions.tolist() == [0.1, 0.2, 0.7]


def test_a_script_keeps_hostile_column_names_as_text(tmp_path):
    names = ["a\nraise SystemExit", '"""; 1/0 #', "model", "y"]
    data = Observations(names, np.random.default_rng(0).normal(size=(12, 4)))
    study = Study.suited_to(data, "se * periodic + linear")
    assert ut.wasserstein(run_script(study.script(32), tmp_path), study.propagate(r=32)) == 0


def test_kernel_text_round_trips_and_multiplies_before_it_adds():
    inputs = np.arange(8.0).reshape(4, 2)
    kernel = parse_kernel("SE(lengthscale=[1, 2e+3]) + matern32(lengthscale=3) * linear(bias=0)", inputs)
    assert parse_kernel(format_kernel(kernel), inputs) == kernel
    linear = gp.Linear(kernel.right.right.variance, offset=3.5)
    expected = gp.SquaredExponential(1, (1, 2000))(inputs) + gp.Matern(1.5, 1, 3)(inputs) * linear(inputs)
    np.testing.assert_allclose(kernel(inputs), expected)


def test_a_study_holds_the_models_own_kernel_and_data_and_hashes_by_their_content():
    def study(last):
        return Study.suited_to(Observations(["x", "y"], [[0, 1], [1, 3], [2, last]]), "se + linear")

    first = study(2)
    assert (first.model.kernel, first.model.data) == (first.kernel, first.data)
    assert len({first, study(2), study(2.5), replace(first, kernel=first.kernel.left)}) == 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        "se+",
        "cubic",
        "se(1)",
        "se(period=1)",
        "se(variance=nan)",
        "se(variance=-1)",
        "se(variance=[1,2])",
    ],
)
def test_bad_kernel_text(text):
    with pytest.raises(ut.UncertaintyError):
        parse_kernel(text, PAPER.data.inputs)


def test_fitting_is_repeatable_and_reports_progress():
    start, seen = Study.suited_to(shipped("nile"), "se + linear"), []
    best = start.optimized(seen.append)
    assert best == start.optimized()
    assert best.model.log_marginal_likelihood() > start.model.log_marginal_likelihood() + 10
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_errors_fall_with_size():
    runs = list(error_against_time(PAPER, PAPER.propagate("quadrature"), seconds=0.003))
    assert {run.method for run in runs} == {"utpa", "monte_carlo", "sobol", "moment_matching"}
    for method in ("utpa", "monte_carlo"):
        errors = [run.error for run in runs if run.method == method]
        assert errors[-1] == min(errors)


def test_mackey_glass_obeys_its_equation():
    x = mackey_glass(200, every=1, noise_sd=0)
    slope = 0.2 * x[:-17] / (1 + x[:-17] ** 10) - 0.1 * x[17:]
    np.testing.assert_allclose(x[19:] - x[17:-2], (slope[:-2] + 4 * slope[1:-1] + slope[2:]) / 3, atol=3e-4)


def test_a_fan_is_scored_by_the_crps():
    fan = Fan([ut.evaluate(ut.normal(0, 2))] * 3, np.array([1.0, -5.0]), 0.0)
    below, above = (lambda t: stats.norm.cdf(t, 0, 2) ** 2), (lambda t: stats.norm.sf(t, 0, 2) ** 2)
    scores = [integrate.quad(below, -30, y)[0] + integrate.quad(above, y, 30)[0] for y in fan.truth]
    assert fan.score() == pytest.approx(np.mean(scores), rel=0.005)
    assert fan.coverage() == 0.5


@pytest.mark.parametrize("frequency", ["D", "B", "W", "28D", "MS", "ME", "QS", "YE", "6h"])
def test_dates_go_on_by_the_calendar(frequency):
    dates = pd.date_range("2020-01-01", periods=70, freq=frequency)
    table = read_table(pd.DataFrame({"date": dates[:40], "v": np.arange(40)}).to_csv(index=False).encode())
    series = Observations(*table.select("date", "v")[:2])
    times = Backtest(series, Study.suited_to(series), 40, has_dates=True).times(38, 32)
    exported = pd.read_csv(io.StringIO(csv_text({"date": times})), parse_dates=["date"])
    assert exported["date"].tolist() == dates[38:].tolist()


def test_without_holding_out_a_long_series_is_used_whole():
    values = np.sin(np.arange(300) / 3) + np.random.default_rng(0).normal(0, 0.05, 300)
    whole = Backtest.fit(Observations(("t", "v"), np.c_[np.arange(300), values]), 3, hold_out=False)
    assert whole.study.data.targets.tolist() == values[3:].tolist()
    assert whole.forecast(300, 1, r=32).distributions[0].mean() == pytest.approx(np.sin(100), abs=0.2)


def test_a_backtest_never_sees_the_held_out_values_and_feeding_back_covers_them(tmp_path):
    series = shipped("sunspots")
    backtest = Backtest.fit(series, 3)
    start = backtest.held_out
    tampered = series.values.copy()
    tampered[start:, 1] = 0
    assert Backtest.fit(Observations(series.names, tampered[::-1]), 3).study == backtest.study

    fans = {method: backtest.forecast(start, 25, method, r=32) for method in ("utpa", "naive")}
    assert fans["naive"].coverage() < 0.8 < fans["utpa"].coverage()
    assert backtest.times(len(series) - 1, 3).tolist() == [2008, 2009, 2010]
    assert run_script(backtest.script(start, 25, 32), tmp_path).std() == fans["utpa"].distributions[-1].std()
    assert plots.figure_bytes(plots.fan_figure(backtest, start, fans), "pdf").startswith(b"%PDF")


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (0.651056, 0.1347, "0.6511"),
        (1e9 + 0.5, 1.4, "1000000000.500"),
        (-1e-17, 2, "0.000"),
        (1.23456e-12, 1e-13, "1.2346e-12"),
        (7, 0, "7"),
        (float("nan"), 1, "undefined"),
    ],
)
def test_numbers_are_rounded_to_their_spread(value, scale, text):
    assert report.number(value, scale) == text


def test_the_csv_holds_density_and_cdf():
    table = pd.read_csv(io.StringIO(report.curves_csv({"utpa": ut.evaluate(ut.normal(3, 2))})))
    np.testing.assert_allclose(table["utpa_cdf"], stats.norm.cdf(table["to"], 3, 2), atol=1e-4)
    assert (table["utpa_density"] * (table["to"] - table["from"])).sum() == pytest.approx(1, abs=1e-4)


def test_plots_take_names_as_text():
    study = replace(PAPER, data=Observations(["$\\nonsense{$", "温度"], PAPER.data.values))
    figure = plots.study_figure(study, {method: study.propagate(method) for method in ("utpa", "quadrature")})
    assert plots.figure_bytes(figure, "png").startswith(b"\x89PNG")
