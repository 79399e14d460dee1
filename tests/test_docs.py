"""The manual's code runs and gives the values that it quotes, its links lead somewhere, and examples work."""

import ast
import contextlib
import io
import os
import re
import runpy
import shlex
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from lrd import reproduction
from lrd.nn.pretrained import TrunkMissing, TrunkSource
from utpa_sim import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "assets" / "CREDITS.md", *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = r"[-−]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
# A comment quotes values up to its first word, as in `# 3e-07, with no warning`.
QUOTE = re.compile(rf"  # (True|[(\[]*{NUMBER}(?:[ ,()\[\]]+{NUMBER})*)(?=$|[ ,:;)\]])")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def numbers_in(text):
    without_names = re.sub(r"\b[A-Za-z_][\w.]*", "", text.replace("−", "-"))
    return [Decimal(number) for number in re.findall(NUMBER, without_names)]


def agree(quoted, printed):
    """Whether the numbers are the same, to the last digit of each that is quoted."""
    if quoted == "True":
        return printed.strip() in ("True", "tensor(True)")
    wanted, found = numbers_in(quoted), numbers_in(printed)
    return len(wanted) == len(found) and all(
        abs(value - quote) <= Decimal("0.6").scaleb(quote.as_tuple().exponent)
        for quote, value in zip(wanted, found, strict=True)
    )


def misquoted(script):
    """Run a script, and list each `print` whose comment quotes other values than it prints."""
    code, printed = script.read_text("utf-8"), {}

    def record(*values, **options):
        line = sys._getframe(1).f_lineno
        printed[line] = f"{printed.get(line, '')} {' '.join(map(str, values))}"

    runpy.run_path(str(script), {"print": record}, run_name="__main__")
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    prints = [call for call in calls if getattr(call.func, "id", None) == "print"]
    quotes = {call.lineno: QUOTE.search(code.splitlines()[call.end_lineno - 1]) for call in prints}
    return [
        f"quotes {quote[1]}, but prints {printed.get(line)}"
        for line, quote in quotes.items()
        if quote and not agree(quote[1], printed.get(line, ""))
    ]


def require_pretrained_network():
    try:
        TrunkSource().on_disk() or TrunkSource().fetch()
    except TrunkMissing as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda p: p.name)
def test_a_pages_code_runs_as_one_script_and_prints_what_it_quotes(page, tmp_path, monkeypatch):
    if page.name == "tutorial.md":
        require_pretrained_network()
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks_of(page, "python")), "utf-8")
    assert misquoted(script) == []


def test_a_wrong_quote_is_noticed(tmp_path):
    script = tmp_path / "page.py"
    script.write_text("print(2 / 3, (1, 3e-7))  # 0.667, (1, 3e-07), rounded\nprint(2 / 3)  # 0.665\n")
    assert misquoted(script) == [f"quotes 0.665, but prints  {2 / 3}"]
    script.write_text("print(1 < 2)  # True\nprint(1 > 2)  # True, as it should be\n")
    assert misquoted(script) == ["quotes True, but prints  False"]


def transcripts():
    for page in PAGES:
        for block in blocks_of(page, "(?:console|sh|text)?"):
            for command, shown in re.findall(r"^\$ utpa-sim (.*)\n((?:[^$].*\n)+)", block, re.MULTILINE):
                yield pytest.param(command, shown, id=f"{page.name} {command[:30]}")


@pytest.mark.parametrize(("command", "shown"), list(transcripts()))
def test_a_command_prints_what_its_transcript_shows(command, shown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [
        str(ROOT / word) if word.startswith(("assets/", "examples/")) else word
        for word in shlex.split(command)
    ]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        cli.main(words)
    printed = [line.split() for line in output.getvalue().splitlines()]
    assert [line for line in shown.splitlines() if line.split() not in [*printed, [], ["…"]]] == []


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
