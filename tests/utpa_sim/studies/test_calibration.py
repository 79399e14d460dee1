"""A typed formula on a table of standards, in Python and through `utpa-sim fit`."""

import json
import pickle

import GTC
import numpy as np
import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim.cli import main
from utpa_sim.studies import Observations
from utpa_sim.studies.calibration import Calibration, starting_values

X, Y = np.arange(1.0, 7), np.array([2.1, 3.9, 6.2, 7.8, 10.3, 11.9])
DATA = Observations(["lead (mg/L)", "signal"], np.column_stack([X, Y]))


def test_the_command_reads_a_line_backwards_as_gtc_does(tmp_path, capsys):
    table, page = tmp_path / "standards.csv", tmp_path / "report.html"
    table.write_text("lead (mg/L),signal\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True)))
    options = [
        "--x",
        "lead (mg/L)",
        "--y",
        "signal",
        "--reading",
        "7.0, 7.2",
        "--report",
        str(page),
        "--json",
    ]
    main(["fit", str(table), *options])
    record, theirs = json.loads(capsys.readouterr().out), GTC.type_a.line_fit(X, Y)
    expected = theirs.x_from_y([7.0, 7.2])
    assert [*record["parameters"].values(), record["dof"]] == approx([*map(GTC.value, theirs.a_b), 4])
    assert record["interval"] == approx(expected.x + 2.776 * expected.u * np.array([-1, 1]), abs=0.003)
    assert "mg/L" in record["statement"] and record["statement"] in page.read_text("utf-8")


def test_a_formula_may_use_the_columns_name_and_eulers_number():
    solved = pickle.loads(pickle.dumps(Calibration(DATA, "y = a * e^(k * lead)").solved()))  # noqa: S301
    expected = ut.curve_fit(lambda x, a, k: a * np.exp(k * x), X, Y)
    assert solved.fit.names == ("a", "k") and solved.fit.covariance == approx(expected.covariance)
    assert Calibration(DATA, "d + e*x").fit.names == ("d", "e")


@pytest.mark.parametrize(
    ("reading", "note"),
    [("7 7.2", None), ("7.1 ± 0.1", None), ("20", "outside the standards"), ("5, 9", "scatter far more")],
)
def test_a_doubtful_reading_gets_a_note(reading, note):
    notes = Calibration(DATA).report(reading, r=32).notes
    assert [note in each for each in notes] == ([True] if note else [])


def test_error_bars_that_the_curve_misses_get_a_note():
    tight = Observations(DATA.names, DATA.values, np.outer(np.ones(6), [0, 0.01]))
    assert "more than their error bars" in Calibration(tight).notices()[0]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Calibration(DATA, "a + b*t").fit, "needs x"),
        (lambda: Calibration(DATA, "x * (1 ± 2) + a").fit, "one formula"),
        (lambda: Calibration(DATA, start=starting_values("q=1")).fit, "no parameter"),
        (lambda: starting_values("1, 2"), "a=1"),
        (lambda: Calibration(DATA).report("7,1"), "decimals with a point"),
        (lambda: Calibration(DATA).report("7 ± 1 mV"), "Leave mV out"),
        (lambda: Calibration(DATA).report("7", within="3"), "two ends"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(ut.UncertaintyError, match=message):
        attempt()
