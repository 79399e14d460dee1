"""The manual's code runs, its links lead somewhere, and the examples work."""

import re
import runpy
from pathlib import Path

import pytest

from lrd import reproduction

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "assets" / "CREDITS.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_a_pages_code_runs_as_one_script(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text(code_of(page), "utf-8")
    assert any(not name.startswith("__") for name in runpy.run_path(str(script), run_name="__main__"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_results_page_shows_the_shipped_records():
    tool = runpy.run_path(str(ROOT / "tools" / "write_results.py"))
    text = tool["PAGE"].read_text("utf-8")
    assert tool["updated"](text) == text, "run python tools/write_results.py"
    assert set(re.findall(r"<!-- (\w+) -->", text)) == {*reproduction.PARTS, "utpa", "end"}


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_an_example_prints_a_result(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert not re.search(r"\bnan\b", printed)
