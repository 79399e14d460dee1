import json
import runpy

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.cli import main
from utpa_sim.studies import Study
from utpa_sim.tables import read_table
from utpa_sim.tables.table import error_bar_columns

ARCH = "arch.csv --x dose --y signal --y-sd signal_sd"
PLANE = "plane.csv --x a,b --y y --kernel linear"


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, dose = np.random.default_rng(0), np.linspace(0, 4, 40)
    sd = rng.uniform(0.02, 0.1, 40)
    arch = {"Dose (mg)": dose, "signal": dose * (4 - dose) + rng.normal(0, sd), "signal_sd": sd, "dx": 0.001}
    pd.DataFrame(arch).to_csv("arch.csv", index=False)
    a, b = rng.uniform(0, 10, (2, 30))
    pd.DataFrame({"a": a, "b": b, "y": a + 2 * b + rng.normal(0, 0.01, 30)}).to_csv("plane.csv", index=False)


@pytest.fixture
def run(capsys):
    def call(line):
        capsys.readouterr()
        main(["gp", *line.split(), "--json"])
        output = capsys.readouterr()
        return json.loads(output.out, parse_constant=pytest.fail), output.err

    return call


@pytest.mark.slow
def test_error_bars_reach_a_saved_model_that_answers_as_the_table_did(run):
    result, notes = run(
        f"{ARCH} --x-sd dose=dx --input 1+-0.2 --noisy --save m.json --plot p.png --script s.py"
    )
    model = gp.load("m.json")
    assert model.data.target_sd == approx(pd.read_csv("arch.csv").signal_sd)
    assert (model.data.input_sd == 0.001).all() and model.input_names == ("Dose (mg)",)
    assert (result["mean"], notes) == (approx(2.96, abs=0.03), "")
    assert run("m.json --input dose=1+-0.2 --noisy")[0] == result
    assert runpy.run_path("s.py")["distribution"].std() == approx(result["sd"])


def test_a_column_named_as_error_bars_is_used_unless_declined(run):
    notes = run("arch.csv --x dose --y signal --no-fit --save m.json")[1]
    assert gp.load("m.json").data.target_sd == approx(pd.read_csv("arch.csv").signal_sd)
    assert "'signal_sd' holds the error bars" in notes
    run("arch.csv --x dose --y signal --y-sd 0 --no-fit --save none.json")
    assert gp.load("none.json").data.sds is None


def test_a_model_saved_from_python_keeps_its_constants(run):
    kernel, x = 2 * gp.Matern() + 3, np.arange(8.0)
    model = gp.GaussianProcess(kernel, 0.1, mean=1).fit(x, np.sin(x))
    model.save("m.json")
    assert run("m.json --input 9+-1")[0]["sd"] == approx(
        gp.propagate(model, ut.normal(9, 1), warn=False).std()
    )
    assert Study.from_json(model.to_json()).model.covariance(x) == approx(model.covariance(x))


@pytest.mark.slow
def test_the_check_gives_a_verdict_and_a_doubtful_one_comes_unasked(run, capsys, tmp_path):
    main(["gp", *ARCH.split(), "--check", "--check-plot", "c.pdf"])
    assert "The fit passes its check" in capsys.readouterr().out
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")
    result, notes = run("arch.csv --x dose --y signal --y-sd 0.01 --noise 0 --no-fit --input 2")
    assert result["check"]["verdict"] == "overconfident" and "The fit is overconfident" in notes


@pytest.mark.slow
def test_the_split_names_each_inputs_part(run, capsys):
    result, _ = run(f"{PLANE} --input 5+-1 --input 5+-1 --split --r 64")
    assert result["split"]["by_input"] == approx({"a": 1, "b": 4}, abs=0.05)
    assert result["split"]["input"] + result["split"]["model"] == approx(result["sd"] ** 2, rel=0.01)
    assert set(result["next_observation"]["point"]) == {"a", "b"}
    main(["gp", *ARCH.split(), "--input", "6+-0.001", "--split"])
    assert "More data:" in capsys.readouterr().out


@pytest.mark.slow
def test_a_reading_gives_both_doses_and_a_prior_chooses(run, tmp_path):
    result, notes = run(f"{ARCH} --reading 3+-0.05 --above 2 --plot p.pdf --script s.py --csv c.csv")
    assert [peak["position"] for peak in result["peaks"]] == approx([1, 3], abs=0.03)
    assert result["above"]["probability"] == approx(0.5, abs=0.02)
    assert "2 separate values" in notes
    assert runpy.run_path("s.py")["distribution"].mean() == approx(result["mean"])
    chosen, _ = run(f"{ARCH} --reading 3+-0.05 --no-scatter --input uniform(0,2) --script s.py")
    assert (chosen["mean"], chosen["sd"]) == approx((1, 0.026), abs=0.02)
    assert runpy.run_path("s.py")["distribution"].std() == approx(chosen["sd"])
    assert run(f"{PLANE} --reading 12 --input a=4")[0]["mean"] == approx(4, abs=0.01)


@pytest.mark.slow
def test_a_batch_answers_each_row(run, tmp_path):
    (tmp_path / "q.csv").write_text("b,a,b_sd\n5,1,0.5\n2,3,0\n20,3,1\n")
    result, notes = run(f"{PLANE} --batch q.csv --csv out.csv")
    written = pd.read_csv("out.csv")
    assert written.y_mean.tolist() == approx([11, 7, 43], abs=0.05) == result["batch"]["mean"]
    assert written.y_sd.tolist() == approx([1, 0, 2], abs=0.01)
    assert "'a' is taken as exact" in notes and "1 of the 3 inputs" in notes


def test_a_batchs_cells_are_read_as_the_tables_are(run, tmp_path):
    (tmp_path / "q.csv").write_text("a,b\n1,5\n-99,2\n3,2\n")
    assert run(f"{PLANE} --batch q.csv --missing -99")[0]["batch"]["mean"] == approx([11, 7], abs=0.05)


def test_a_less_certain_reading_never_narrows_the_answer(run):
    sds = [
        run(f"{ARCH} --input uniform(0,2) --reading {text}")[0]["sd"] for text in ("3", "3+/-0.01", "3+/-0.1")
    ]
    assert sds[0] < sds[1] < sds[2]


def test_inducing_points_can_be_asked_for(run):
    sparse, exact = (run(f"{ARCH} --input 1+-0.2 {more}")[0] for more in ("--inducing 5", ""))
    assert (sparse["inducing"], exact["inducing"]) == (5, None)
    # A sparse fit is not averaged over its settings.
    stated = f"--no-fit --kernel {exact['kernel']} --noise {exact['noise_variance']}"
    exact = run(f"{ARCH} --input 1+-0.2 {stated}")[0]
    assert (sparse["mean"], sparse["sd"]) == approx((exact["mean"], exact["sd"]), abs=0.01)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("x,y,dy,dx", {"y": "dy", "x": "dx"}),
        ("T (K),u(T),R (ohm),R err (ohm)", {"T (K)": "u(T)", "R (ohm)": "R err (ohm)"}),
        ("day,mean,SD,n", {"mean": "SD"}),
        ("x,y,y_err (%),depth", {}),
    ],
)
def test_error_bar_columns_are_known_by_their_names(names, found):
    assert error_bar_columns(read_table(f"{names}\n1,2,3,4\n2,3,4,5\n".encode())) == found


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (ARCH, "give --input"),
        ("arch.csv --input 1", "needs --x and --y"),
        (f"{ARCH} --split", "--split needs --input"),
        (f"{ARCH} --reading 50", "no value of the input gives a reading of 50"),
        (f"{ARCH} --reading 1+", "In --reading"),
        (f"{PLANE} --reading 5", "Not given: 'a', 'b'"),
        (f"{ARCH} --check --y-sd -1", "must be sds"),
        (f"{ARCH} --check --y-sd signal", "both values and error bars"),
        (f"{PLANE} --check --x-sd 1", "one --x-sd for each"),
        (f"{ARCH} --save m.pkl", "must end in .json"),
        (f"{ARCH} --batch plane.csv", "no column 'Dose (mg)'"),
        (f"{PLANE} --batch arch.csv --csv arch.csv", "arch.csv"),
        (f"{ARCH} --batch arch.csv --above 0", "cannot be combined with --above"),
        ("m.json --check", "Cannot read"),
        ("m.json --check --kernel se", "leave out --kernel"),
    ],
)
def test_a_wrong_question_is_one_line(line, cause, capsys):
    with pytest.raises(SystemExit):
        main(["gp", *line.split()])
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1) and cause in output.err
