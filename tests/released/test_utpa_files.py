"""Files that `utpa_sim` wrote in earlier releases open whole, and its commands write the same values."""

import json
import re

import openpyxl
import pytest

from utpa_sim import gp, reproduction

from . import runs, values
from .programs import ROOT, numbers_in, output_of
from .values import differences, to_rounding

STORED = ROOT / "tests" / "utpa_sim" / "stored" / "b2fdc05"
MODELS = json.loads((STORED / "models.json").read_text("utf-8"))


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_gaussian_process_predicts_what_it_did_and_can_be_saved_again(name, tmp_path):
    assert values.of_gp(STORED / name) == to_rounding(MODELS[name])
    gp.load(STORED / name).save(tmp_path / name)
    assert values.of_gp(tmp_path / name) == to_rounding(MODELS[name])


@pytest.mark.parametrize("name", runs.UTPA_COMMANDS)
def test_a_commands_json_has_the_keys_and_values_that_it_had(name, monkeypatch):
    """With CHANGELOG.md's upgrade steps for a reading's error bar and for a statement's ending."""
    monkeypatch.chdir(STORED)
    upgrade = " --no-scatter" if name == "reading" else ""
    printed = output_of(f"{runs.UTPA_COMMANDS[name]}{upgrade} --json")
    now = json.loads(printed.replace(" (probabilistically symmetric)", ""))
    assert differences(json.loads((STORED / f"{name}.json").read_text("utf-8")), now) == []


def test_a_report_holds_the_numbers_that_it_held(tmp_path, monkeypatch):
    def cells(folder):
        sheets = openpyxl.load_workbook(folder / "report.xlsx").worksheets
        return [cell for sheet in sheets for row in sheet.values for cell in row if isinstance(cell, float)]

    def page(folder):
        html = (folder / "report.html").read_text("utf-8")
        return re.sub(r"<(style|svg).*?</\1>|<.*?>", " ", html, flags=re.DOTALL)

    monkeypatch.chdir(tmp_path)
    output_of(f"{runs.REPORT} --report report.html --report report.xlsx")
    assert cells(tmp_path) == pytest.approx(cells(STORED), rel=1e-3, abs=1e-5)
    assert set(numbers_in(page(STORED))) <= set(numbers_in(page(tmp_path)))
    assert "Report format 1" in page(tmp_path)


def test_a_stored_reproduction_gives_its_rows_table_and_claims():
    path = STORED.with_name("version-1") / "reproduction.json"
    record = reproduction.read(path)
    assert differences(json.loads(path.read_text("utf-8")), record) == []
    assert len(reproduction.table(record)) == 24
    assert reproduction.claims(record)
