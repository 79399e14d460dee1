"""`utpa-sim eval` on a whole measurement: readings, budgets, several outputs and reports."""

import json

import numpy as np
import openpyxl
import pytest

from utpa_sim.cli import main

H2_TABLE = """V (volt);I;phi
5,007;19,663;1,0456
4,994;19,639;1,0438
5,005;19,640;1,0468
4,990;19,685;1,0428
4,999;19,678;1,0433
"""
H2 = ["Z = 1000*V/I; R = Z*cos(phi); X = Z*sin(phi); R, X, Z", "--readings", "h2.csv", "--r", "128"]
PAIR = ["s = a + b; d = a - b; s, d", "a=0 ± 2", "b=0 ± 1", "--r", "128"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "h2.csv").write_text(H2_TABLE)

    def call(*argv):
        main(["eval", *argv])
        printed = capsys.readouterr().out
        return json.loads(printed, parse_constant=pytest.fail) if "--json" in argv else printed

    return call


def test_the_gums_h2_from_a_table_to_reports_and_a_next_calculation(run, tmp_path):
    result = run(*H2, "--json", "--unit", "Ω", "--report", "h2.html", "--report", "h2.xlsx", "--output", "X")
    figures = [
        [each["value"], each["standard_uncertainty"], each["dof"]] for each in result["budgets"].values()
    ]
    np.testing.assert_allclose(
        figures, [[127.732, 0.071, 4], [219.847, 0.295, 4], [254.260, 0.236, 4]], atol=1e-3
    )
    assert np.array(result["correlation"])[np.triu_indices(3, 1)] == pytest.approx(
        [-0.588, -0.485, 0.993], abs=0.01
    )
    assert (result["output"], result["mean"]) == ("X", pytest.approx(219.847, abs=0.005))
    statement = result["budgets"]["Z"]["statement"]
    assert "Ω" in statement
    assert statement in (tmp_path / "h2.html").read_text("utf-8")
    assert statement in [row[0] for row in openpyxl.load_workbook(tmp_path / "h2.xlsx").active.values]

    (tmp_path / "h2.json").write_text(json.dumps(result))
    following = run("X - Z", "--after", "h2.json", "--json", "--r", "64")
    assert following["first_order"]["sd"] == pytest.approx(0.0675, abs=1e-4)  # 0.378 if they were independent


def test_a_second_table_is_independent_of_the_first(run, tmp_path):
    (tmp_path / "h2.json").write_text(json.dumps(run(*H2, "--json")))
    (tmp_path / "again.csv").write_text(H2_TABLE.replace("V (volt);I;phi", "V2;I2;phi2"))
    result = run("Z - 1000*V2/I2", "--after", "h2.json", "--readings", "again.csv", "--json", "--r", "64")
    assert result["first_order"] == pytest.approx({"mean": 0, "sd": 0.2363 * 2**0.5}, abs=1e-3)


def test_both_indices_are_given_and_ranked_by_the_first(run):
    ishigami = [
        "sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)",
        *(f"{x}=uniform(-pi, pi)" for x in "abc"),
        "--r",
        "32",
    ]
    printed = run(*ishigami)
    assert "b 44 %, a 31 %, c 0 % (variance removed" in printed
    assert "b 44 %, a 56 %, c 24 % (variance left" in printed
    result = run(*ishigami, "--json")
    assert result["sensitivity"]["first"] == pytest.approx({"a": 0.314, "b": 0.442, "c": 0}, abs=0.01)
    assert result["variance_shares"] == pytest.approx(result["sensitivity"]["total"], abs=0.01)


def test_a_rare_events_shares_are_not_given_as_zero(run):
    rare = ["a + b > 7", "a=0 ± 1", "b=0 ± 1"]
    assert "not resolved" in run(*rare)
    assert run(*rare, "--json")["variance_shares"] == {"a": None, "b": None}


def test_the_text_has_the_joint_distribution_and_on_request_the_budget(run):
    printed = run(*PAIR)
    assert (printed.split()[:2], "0.600" in printed, "Budget" in printed) == (["output", "s"], True, False)
    printed = run(*PAIR, "--budget", "--digits", "1", "--unit", "d=mm", "--unit", "m")
    assert "s = (0 ± 4) m (k = 1.96, 95 %)\n  d = (0 ± 4) mm" in printed


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([*PAIR, "--report", "report.doc"], ".html or .xlsx"),
        ([*PAIR, "--output", "D"], "Did you mean d"),
        ([*PAIR, "--unit", "x=mm"], "outputs are s, d"),
        ([*PAIR, "--report", "a.html", "--report", "b.html", "--csv", "a.html"], "would overwrite"),
        ([*H2, "--csv", "h2.csv"], "would overwrite"),
        (["V / v", "--readings", "h2.csv"], "same column"),
        (["V / T", "--readings", "h2.csv"], "no column 'T'"),
        (["x", "--readings", "long.csv"], "from_readings"),
        (["R", "--after", "absent.json"], "Cannot read"),
        (["R", "--after", "h2.csv"], "holds no model"),
        (["R", "--after", "damaged.json"], "a formula, inputs and correlations"),
    ],
)
def test_a_mistake_is_named(argv, cause, run, capsys, tmp_path):
    (tmp_path / "long.csv").write_text("x\n" + "1.25\n1.75\n" * 500)
    (tmp_path / "damaged.json").write_text('{"model": {"formula": "a", "inputs": [1]}}')
    with pytest.raises(SystemExit):
        run(*argv)
    assert cause in capsys.readouterr().err
    assert (tmp_path / "h2.csv").read_text() == H2_TABLE


@pytest.mark.slow
def test_a_heavy_tail_gets_the_digits_that_hold_and_a_log_axis(run, tmp_path):
    printed = run("a*b*c*d*f*g", *(f"{name}=1 to 100" for name in "abcdfg"), "--r", "512", "--plot", "y.svg")
    rows = dict(line.split("  ", 1) for line in printed.splitlines())
    assert rows["sd"].strip() == "1.278e+11"
    assert json.loads(rows["95 % interval"]) == pytest.approx([1206, 8.294e8], rel=0.005)
    assert "probability per decade" in (tmp_path / "y.svg").read_text()
    assert "(not converged)" in run("exp(a + b)", "a=0 ± 3", "b=0 ± 3", "--r", "128")
    assert "does not exist" in run("pi*d^2/4", "d=readings(10.1, 10.3, 10.2, 10.4)", "--r", "64")


def test_a_second_list_holds_the_weights_of_discrete_values(run):
    found = run("a * loss", "a=1 ± 0.1", "loss=discrete([0, 1e8], [1 - 1e-7, 1e-7])", "--r", "64", "--json")
    assert (found["mean"], found["sd"]) == pytest.approx((10, 31_780), rel=1e-3)
    with pytest.raises(SystemExit):
        run("loss", "loss=discrete([0, 1], [1])")
