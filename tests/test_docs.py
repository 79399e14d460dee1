"""The manual's code runs and gives the values that it quotes, its links lead somewhere, and examples work."""

import re
import runpy

import nbformat
import pytest

from .released.programs import PAGES, ROOT, blocks_of, current, faults_of

PROGRAMS = current()


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_and_prints_what_the_manual_shows(name):
    assert faults_of(name, PROGRAMS[name]) == []


def test_a_wrong_quote_is_noticed():
    code = "print(2 / 3, (1, 3e-7))  # 0.667, (1, 3e-07), rounded\nprint(2 / 3)  # 0.665\n"
    assert faults_of("pages/page.py", code) == [f"quotes 0.665, but prints  {2 / 3}"]
    code = "print(1 < 2)  # True\nprint(1 > 2)  # True, as it should be\n"
    assert faults_of("pages/page.py", code) == ["quotes True, but prints  False"]


def test_a_wrong_transcript_and_an_example_without_a_result_are_noticed():
    assert faults_of("transcripts/page.txt", "$ utpa-sim eval a a=1+-2\nsd 3.000\n…\n") == ["sd 3.000"]
    assert faults_of("examples/example.py", "print(1, float('nan'))")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), flags=re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*/tutorial*.md")), ids=lambda page: page.name)
def test_a_tutorials_notebook_has_its_code_and_needs_no_other_file(page):
    notebook = runpy.run_path(str(ROOT / "docs" / "conf.py"))["notebook_of"](page)
    nbformat.validate(notebook)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert code == [block.rstrip() for block in blocks_of(page, "python")]
    links = [(link, cell) for cell in notebook.cells for link in re.findall(r"\]\((.*?)\)", cell.source)]
    assert all(link.removeprefix("attachment:") in cell.attachments for link, cell in links)
    assert len(links) + "".join(code).count("savefig") == page.read_text("utf-8").count("![") > 0


def test_the_results_page_shows_the_shipped_records():
    tool = runpy.run_path(str(ROOT / "tools" / "write_results.py"))
    text = tool["PAGE"].read_text("utf-8")
    assert tool["updated"](text) == text, "run python tools/write_results.py"
    parts = [path.stem.removeprefix("lrd-") for path in ROOT.glob("assets/reproductions/lrd-*.json")]
    assert set(re.findall(r"<!-- (\w+) -->", text)) == {*parts, "shipped", "utpa", "end"}
