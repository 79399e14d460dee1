"""The README's line for utpa_sim alone, in an environment that has nothing else."""

import json
import re
from pathlib import Path

import pytest
from installing import ROOT, dependencies, imported_distributions, install, run

PROJECT = ROOT / "packaging" / "utpa-sim"


@pytest.fixture(scope="module")
def commands(source, tmp_path_factory):
    (target,) = re.findall(r"pip install (\S*packaging/\S+?)`?\s", (ROOT / "README.md").read_text("utf-8"))
    paths = install(tmp_path_factory.mktemp("environment"), "--no-compile", target, cwd=source)
    return Path(paths["scripts"])


def test_it_declares_what_it_imports_at_the_whole_projects_versions():
    assert imported_distributions("utpa_sim") <= dependencies(PROJECT).keys()
    assert dependencies(PROJECT).items() <= dependencies(ROOT).items()


def test_the_library_works_without_torch_or_streamlit(commands, tmp_path):
    program = """
import importlib.metadata, importlib.util, utpa_sim as ut
from utpa_sim import formula, reproduction, studies, tables
absent = "torch", "streamlit", "plotly", "lrd", "uncertainty_lab_assets"
assert not any(map(importlib.util.find_spec, absent))
assert ut.__version__ == importlib.metadata.version("uncertainty-lab-utpa-sim")
print(ut.evaluate(ut.normal(1, 3) + ut.normal(2, 4)).std())
"""
    assert float(run(commands / "python", "-c", program, cwd=tmp_path)) == pytest.approx(5, rel=1e-4)


def test_the_command_reads_a_table_and_draws(commands, tmp_path):
    table = ROOT / "assets" / "tables" / "nile.csv"
    options = ["--x", "year", "--y", "volume", "--input", "1900 +- 10", "--json", "--plot", "nile.png"]
    result = json.loads(run(commands / "utpa-sim", "gp", table, *options, cwd=tmp_path))
    assert result["mean"] == pytest.approx(952, abs=1)
    assert (tmp_path / "nile.png").read_bytes().startswith(b"\x89PNG")
