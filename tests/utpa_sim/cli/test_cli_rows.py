import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from utpa_sim.cli import main

TABLE = """sample,V (mV),V_sd,I (mA),note
007,100,2,4,=1+1
b,,2,4,lost
c,-300,4,2,"-x, y"
"""


@pytest.fixture
def run(tmp_path, capsys):
    def with_table(*args, table=TABLE):
        (tmp_path / "runs.csv").write_text(table, "utf-8")
        main(["eval", *args, "--batch", str(tmp_path / "runs.csv"), "--r", "128"])
        return capsys.readouterr()

    return with_table


def test_the_table_comes_back_with_each_rows_result(run):
    out, err = run("R = gain*V/I", "gain=1 ± 0.01")
    header, first, gap, last = csv.reader(io.StringIO(out))
    assert header[5:] == ["R_mean", "R_sd", "R_median", "R_low", "R_high"]
    assert first[:5] == ["007", "100", "2", "4", "'=1+1"] and last[:5] == ["c", "-300", "4", "2", "'-x, y"]
    assert gap == ["b", "", "2", "4", "lost", *[""] * 5]
    assert [*map(float, first[5:7])] == approx([25, 25 * np.hypot(0.02, 0.01)], rel=1e-3)
    assert "'I (mA)', taken as exact" in err and "no result for 1 row" in err


def test_many_rows_with_a_correlation_and_two_outputs(run):
    a = np.linspace(1, 2, 40)
    table = pd.DataFrame({"a": a, "a_sd": 0.1 * a, "b": 5.0, "u(b)": 0.2}).to_csv(
        index=False, sep=";", decimal=","
    )
    found = pd.read_csv(
        io.StringIO(run("s = a+b; d = a-b; s, d", "--correlation", "a,b=0.5", table=table).out)
    )
    assert found.a.to_numpy() == approx(a) and found.d_mean.to_numpy() == approx(a - 5)
    sd = np.sqrt(0.01 * a**2 + 0.04 + 0.02 * a)
    assert found.s_high.to_numpy() == approx(a + 5 + 1.96 * sd, abs=1e-3)


def test_units_come_from_the_titles(run):
    record = json.loads(run("R = V/I", "--unit", "kohm", "--json").out)
    assert record["batch"]["R"]["mean"] == [approx(0.025), None, approx(-0.15)]
    assert "R_sd (mV)" in run("R = V + offset", "offset=1 V").out


def test_an_equation_is_solved_in_each_row_that_has_a_root(run):
    out, err = run("x = root(z^2 = V, z, 0, 50)", "--json")
    assert json.loads(out)["batch"]["x"]["median"] == [approx(10, rel=1e-4), None, None]
    assert "never defined in 1 row" in err


@pytest.mark.parametrize(
    ("args", "table", "message"),
    [
        (["V*w"], TABLE, "no column 'w'"),
        (["V", "--above", "0"], TABLE, "cannot be combined with --above"),
        (["V", "V=1"], TABLE, "none of its inputs"),
        (["x"], "x,x_sd\n1,0.1\n2,-0.1\n", "holds -0.1"),
        (["x"], "x (g),x_sd (mg)\n1,3\n2,3\n", "same unit"),
    ],
)
def test_mistakes_are_one_line(run, capsys, args, table, message):
    with pytest.raises(SystemExit):
        run(*args, table=table)
    assert message in capsys.readouterr().err


def test_readings_have_their_titles_units_once_an_input_has_one(tmp_path, capsys):
    (tmp_path / "readings.csv").write_text("I (mA)\n1.9\n2.1\n2.0\n1.95\n2.05\n", "utf-8")
    table = ["--readings", str(tmp_path / "readings.csv")]
    main(["eval", "V = I*R", "R=3 kohm", *table, "--unit", "V", "--json", "--r", "32"])
    found = json.loads(capsys.readouterr().out)
    assert (found["median"], found["unit"]) == (approx(6), "V")


def test_readings_are_not_labelled_with_a_unit_that_their_titles_contradict(tmp_path, capsys):
    (tmp_path / "readings.csv").write_text("V (mV),I (mA)\n40,2.0\n41,2.1\n39,1.9\n40,2.1\n40,1.9\n", "utf-8")
    options = ["--readings", str(tmp_path / "readings.csv"), "--json", "--r", "32"]
    for text in ("R = V/I", "R = V/I/1000"):
        with pytest.raises(SystemExit):
            main(["eval", text, *options, "--unit", "kohm"])
        assert "units in their titles" in capsys.readouterr().err
    for text, unit, value in (("R = V/I in kΩ", "kohm", 0.02), ("R = V/I", "ohm", 20)):
        main(["eval", text, *options, "--unit", unit])
        assert json.loads(capsys.readouterr().out)["first_order"]["mean"] == approx(value)
