"""`utpa-sim reproduce` at a small size, and its baselines against the true distribution."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import utpa_sim as ut
from utpa_sim import gp, reproduction
from utpa_sim.cli import main
from utpa_sim.reproduction.experiment import Samplers

SHIPPED = Path(__file__).parents[2] / "assets" / "reproductions" / "utpa.json"
STORED = Path(__file__).parent / "stored" / "version-1"


@pytest.mark.parametrize("method", ["monte_carlo", "sobol"])
def test_the_baselines_draw_from_the_papers_distribution(method):
    samples = getattr(Samplers(gp.paper_problem()), method)(2**17, 1)
    assert (samples.mean(), samples.var()) == pytest.approx((0.0717275, 0.7158727), abs=0.008)
    assert np.quantile(samples, [0.025, 0.75, 0.975]) == pytest.approx([-1.10964, 0.85003, 1.52935], abs=0.02)


def test_w1_between_samples_is_the_scipy_function_that_the_paper_used():
    first, second = (Samplers(gp.paper_problem()).monte_carlo(n, n) for n in (300, 5000))
    assert ut.wasserstein(first, second) == pytest.approx(stats.wasserstein_distance(first, second))


@pytest.mark.slow
def test_the_command_writes_every_row_and_the_plot(tmp_path, capsys):
    out, plot = tmp_path / "utpa.json", tmp_path / "pareto.pdf"
    main(
        [
            "reproduce",
            "--repetitions",
            "2",
            "--truth-samples",
            "20000",
            "--out",
            str(out),
            "--plot",
            str(plot),
        ]
    )
    record, shipped = reproduction.read(out), reproduction.read(SHIPPED)
    rows = {(row["method"], row["size"]): row for row in record["rows"]}
    assert list(rows) == [(row["method"], row["size"]) for row in shipped["rows"]]
    assert rows["moment_matching", None]["w1_exact"]["mean"] == pytest.approx(0.170, abs=0.001)
    assert rows["utpa", 128]["w1_exact"] == pytest.approx(shipped["rows"][2]["w1_exact"], rel=0.01)
    assert rows["utpa", 2048]["w1_exact"]["mean"] < 1e-5 < 1e-3 < rows["utpa", 2048]["w1"]["mean"]
    assert rows["utpa", 128]["published"]["w1"]["mean"] == 0.0029
    assert "Does not hold: Past 128 atoms it stagnates" in capsys.readouterr().out
    assert plot.read_bytes().startswith(b"%PDF")
    assert (shipped["repetitions"], shipped["truth_samples"]) == (30, 10**6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[", "not in the"),
        ("[1]", "not in the"),
        ('{"format": "utpa-reproduction", "format_version": 2}', "newer"),
    ],
)
def test_a_bad_record_is_refused_by_name(content, cause, tmp_path):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(ut.UncertaintyError, match=f"mine.json.*{cause}"):
        reproduction.read(tmp_path / "mine.json")


def test_files_of_version_1_still_open(tmp_path, capsys):
    """Never regenerate these: add a folder for each new format version."""
    assert len(reproduction.table(reproduction.read(STORED / "reproduction.json"))) == 24
    then = json.loads((STORED / "result.json").read_text())
    mean = pytest.approx(then["mean"], rel=1e-4)  # 16 atoms come from a binned table
    assert ut.Distribution.from_ux((STORED / "result.ux.txt").read_text()).mean() == mean
    main(
        [
            "eval",
            "a*b",
            "a=2 +- 0.1",
            "b=uniform(1, 2)",
            "--r",
            "16",
            "--json",
            "--csv",
            str(tmp_path / "now.csv"),
        ]
    )
    assert json.loads(capsys.readouterr().out).keys() >= then.keys()
    headers = [path.read_text().splitlines()[0] for path in (tmp_path / "now.csv", STORED / "result.csv")]
    assert headers[0] == headers[1]
    assert runpy.run_path(str(STORED / "script.py"))["distribution"].mean() == mean
