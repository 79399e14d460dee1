import json
import runpy
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import utpa_sim as ut
from utpa_sim.cli import main

NILE = files("uncertainty_lab_assets") / "tables" / "nile.csv"
RESISTORS = ["eval", "a*b/(a+b)", "a=uniform(0.5, 1.5)", "b=uniform(1.5, 2.5)"]


def nile(path=NILE):
    return ["gp", str(path), "--x", "year", "--y", "volume", "--input", "normal(1900, 10)"]


@pytest.fixture
def run(capsys):
    def call(*argv):
        main([*map(str, argv), "--json"])
        output = capsys.readouterr()
        return json.loads(output.out, parse_constant=pytest.fail), output.err

    return call


@pytest.mark.slow
def test_eval_in_a_process_of_its_own_prints_a_table():
    done = subprocess.run([sys.executable, "-m", "utpa_sim.cli", *RESISTORS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "0.6511" in done.stdout
    assert "[0.4133, 0.8838]" in done.stdout


def test_above_holds_far_into_either_tail(run, capsys):
    above = run("eval", "a*b", "a=0+-1", "b=0+-1", "--above", "12.5")[0]["above"]
    assert above["probability"] == pytest.approx(4.0175e-7, abs=above["error"])
    assert [abs(way["values"]["a"]) for way in above["design_points"]] == pytest.approx([12.5**0.5] * 2, 0.01)
    assert run("eval", "a+b", "a=0+-1", "b=0+-1", "--above", "300")[0]["above"]["is_bound"]
    main(["eval", "u-v", "u=10+-0.6", "v=5+-0.8", "--above", "0"])
    text = " ".join(capsys.readouterr().out.split())
    assert "P(> 0) 0.999999713348 P(<= 0) 2.86652e-07 most likely at v = 8.20 (+4.0 sd), u = 8.20" in text


def test_eval_options(run, tmp_path):
    argv = [
        "eval",
        "-a+b",
        "a=0+-1",
        "--correlation",
        "a,b=0.5",
        "b=1 ± 1",
        "--level",
        "0.5",
        "--above",
        "-1e0",
    ]
    outputs = {"--plot": "plot.PNG", "--csv": "result.csv", "--script": "script.py"}
    result, _ = run(
        *argv, "--ux", *(part for key, name in outputs.items() for part in (key, tmp_path / name))
    )
    assert (result["mean"], result["sd"]) == pytest.approx((1, 1), abs=1e-3)
    assert result["interval"] == pytest.approx(stats.norm.interval(0.5, 1), abs=1e-3)
    assert result["above"]["probability"] == pytest.approx(stats.norm.cdf(2), abs=1e-3)
    assert ut.Distribution.from_ux(result["ux"]).mean() == pytest.approx(1, abs=1e-3)
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")
    assert "utpa_cdf" in (tmp_path / "result.csv").read_text()
    assert runpy.run_path(str(tmp_path / "script.py"))["distribution"].std() == result["sd"]


def test_doubtful_results_say_so_and_stay_valid_json(run):
    result, notes = run("eval", "log(x)", "x=1 ± 1")
    assert result["undefined"] == pytest.approx(stats.norm.cdf(-1), abs=0.002)
    assert "undefined with probability 0.16" in notes
    result, notes = run("eval", "x", "x=student_t(1)")
    assert (result["mean"], result["sd"]) == (None, None)
    assert "too heavy" in notes
    assert run("eval", "x - x + 7", "x=0 ± 1")[0]["interval"] == [7, 7]


def test_gp_matches_scikit_learn_and_repeats_exactly(run):
    result, notes = run(*nile())
    assert (result, notes) == (run(*nile())[0], "")
    year, volume = np.loadtxt(NILE, delimiter=",", skiprows=1).T
    kernel = kernels.ConstantKernel() * kernels.RBF(3.0) + kernels.WhiteKernel(0.5)
    peer = GaussianProcessRegressor(kernel, normalize_y=True).fit(year[:, None], volume)
    means, sds = peer.predict(stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 1900, 10)[:, None], True)
    latent = sds**2 - peer.kernel_.k2.noise_level * volume.var()
    assert result["mean"] == pytest.approx(means.mean(), rel=1e-3)
    assert result["sd"] == pytest.approx(np.sqrt(means.var() + latent.mean()), rel=3e-3)


def test_gp_reads_a_european_export_alike_and_counts_its_gaps(run, tmp_path):
    rows = [line.split(",") for line in NILE.read_text().split()[1:]]
    lines = [f"{year};{int(volume):,}".replace(",", ".") + ",0" for year, volume in rows]
    path = tmp_path / "Nil (Kopie).CSV"
    path.write_text(
        "\r\n".join(["Nil bei Assuan", "", " YEAR ;Volume", *lines, "1971;n/a"]), encoding="utf-16"
    )
    result, notes = run(*nile(path))
    assert result == run(*nile())[0]
    assert "1 row of 101 with missing values" in notes


@pytest.mark.slow
def test_gp_with_several_inputs_dates_and_a_script(run, tmp_path):
    days = np.datetime64("2020-01-01") + 7 * np.arange(40)
    doses = np.random.default_rng(0).uniform(0, 4, 40)
    lines = [
        f"{day},{dose},{3 * dose + week / 10}"
        for week, (day, dose) in enumerate(zip(days, doses, strict=True))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["day,Dose (mg),y", *lines]))
    common = ["gp", tmp_path / "t.csv", "--x", "day,dose", "--y", "y", "--r", 64]
    extras = ["--script", tmp_path / "s.py", "--plot", tmp_path / "p.pdf"]
    result, notes = run(*common, "--input", "dose=2 ± 0.25", *extras)
    assert (result["mean"], result["sd"]) == pytest.approx((7.95, 0.75), abs=0.01)
    assert "'day' is held at its median" in notes
    dated, _ = run(*common, "--input", "2020-03-11", "--input", "1")
    assert dated["mean"] == pytest.approx(4, abs=0.01)
    assert runpy.run_path(str(tmp_path / "s.py"))["distribution"].mean() == result["mean"]
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")


def test_gp_can_keep_given_settings_and_warns_of_extrapolation(run):
    result, notes = run(
        *nile()[:-1], "2000 ± 5", "--kernel", "rq(lengthscale=7)", "--noise", "0.3", "--no-fit"
    )
    assert (result["kernel"], result["noise_variance"]) == ("rq(variance=1,lengthscale=7,alpha=1)", 0.3)
    assert "100 % of 'year' lies outside the data" in notes


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "COMMAND"),
        (["eval", "9**9**9"], "too large"),
        (["eval", "a +\n(b", "a=1"], "never closed"),
        (["eval", "speed", "sped=1 ± 1"], "speed has no distribution"),
        (["eval", "a", "a=1", "a=2"], "twice"),
        (["eval", "a", "a"], "NAME=DISTRIBUTION"),
        (["eval", "log(a)", "a=uniform(-2, -1)"], "NaN or infinite"),
        ([*RESISTORS, "--r", "100"], "power of two"),
        ([*RESISTORS, "--level", "95"], "between 0 and 1"),
        ([*RESISTORS, "--plot", "plot.gif"], ".png"),
        ([*RESISTORS, "--csv", "no/such/folder.csv"], "no folder"),
        ([*RESISTORS, "--nonsense"], "unrecognised"),
        (nile("absent.csv"), "Cannot read 'absent.csv'"),
        ([*nile(), "--x", "flow"], "no column 'flow'"),
        ([*nile(), "--y", "year"], "chosen twice"),
        ([*nile(), "--input", "3"], "one --input for each"),
        ([*nile(), "--kernel", "cubic"], "Cannot read the kernel"),
        ([*nile(), "--noise", "-1"], "negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_is_one_line_on_standard_error(argv, cause, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(argv)
    output = capsys.readouterr()
    assert stopped.value.code in (1, 2)
    assert output.out == ""
    assert output.err.count("\n") == 1
    assert cause in output.err
