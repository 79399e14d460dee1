"""The programs in the manual: finding them, running them, and freezing a release's.

`python tests/released/programs.py RELEASE` copies today's into `stored/RELEASE`.
"""

import ast
import contextlib
import io
import os
import re
import runpy
import shlex
import sys
import tempfile
from decimal import Decimal
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "assets" / "CREDITS.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]
NUMBER = r"[-−]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
# A comment quotes values up to its first word, as in `# 3e-07, with no warning`.
QUOTE = re.compile(rf"  # (True|[(\[]*{NUMBER}(?:[ ,()\[\]]+{NUMBER})*)(?=$|[ ,:;)\]])")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def current():
    """Each page's Python as one script, each transcript and each example, by its name under `stored/`."""
    programs = {f"examples/{path.name}": path.read_text("utf-8") for path in ROOT.glob("examples/*.py")}
    for page in PAGES:
        name = "-".join(page.relative_to(ROOT).with_suffix("").parts).removeprefix("docs-")
        if blocks := blocks_of(page, "python"):
            programs[f"pages/{name}.py"] = "\n".join(blocks)
        shell = "".join(blocks_of(page, "console"))
        for number, transcript in enumerate(re.findall(r"^\$ .*\n(?:[^$].*\n)+", shell, re.MULTILINE), 1):
            programs[f"transcripts/{name}-{number}.txt"] = transcript
    return dict(sorted(programs.items()))


def frozen():
    """The same for every release, by RELEASE/name."""
    paths = sorted(path for path in STORED.glob("*/*/*") if path.suffix in (".py", ".txt"))
    return {path.relative_to(STORED).as_posix(): path.read_text("utf-8") for path in paths}


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def run_command(line):
    """Run a command line in this process, through the command's installed entry point."""
    name, *arguments = shlex.split(line)
    main = entry_points(group="console_scripts")[name].load()
    out, err = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.setattr(sys, "argv", [name, *arguments])
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
    return Finished(status or 0, out.getvalue(), err.getvalue())


def output_of(line):
    """The standard output of a command that must succeed."""
    finished = run_command(line)
    assert finished.status == 0, finished.err
    return finished.out


@cache
def require_pretrained_trunk():
    fetch = run_command("lrd fetch")
    if fetch.status:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(fetch.err)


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


def printed_by(code):
    """Run a script in the working directory, and give what each of its lines printed."""
    printed = {}

    def record(*values, **options):
        line = sys._getframe(1).f_lineno
        printed[line] = f"{printed.get(line, '')} {' '.join(map(str, values))}"

    Path("program.py").write_text(code, "utf-8")
    runpy.run_path(str(Path("program.py").resolve()), {"print": record}, run_name="__main__")
    return printed


def misquoted(code):
    """Each `print` whose comment quotes other values than it prints."""
    if "facebook/dinov2-small" in code:
        require_pretrained_trunk()
    printed = printed_by(code)
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    prints = [call for call in calls if getattr(call.func, "id", None) == "print"]
    quotes = {call.lineno: QUOTE.search(code.splitlines()[call.end_lineno - 1]) for call in prints}
    return [
        f"quotes {quote[1]}, but prints {printed.get(line)}"
        for line, quote in quotes.items()
        if quote and not agree(quote[1], printed.get(line, ""))
    ]


def missing_results(code):
    """An example quotes nothing, but must print numbers and no NaN."""
    printed = "\n".join(printed_by(code).values())
    return [] if re.search(r"\d", printed) and not re.search(r"\bnan\b", printed) else [f"prints {printed!r}"]


def missing_lines(transcript):
    """The lines of a transcript that its command does not print."""
    command, *shown = transcript.removeprefix("$ ").splitlines()
    words = [str(ROOT / w) if w.startswith(("assets/", "examples/")) else w for w in shlex.split(command)]
    finished = run_command(shlex.join(words))
    printed = [line.split() for line in (finished.out + finished.err).splitlines()]
    return [line for line in shown if line.split() not in [*printed, [], ["…"]]]


CHECKS = {
    "pages": misquoted,
    "examples": missing_results,
    "exported": missing_results,  # scripts that the app and `utpa-sim --script` wrote for users
    "transcripts": missing_lines,
}


@cache
def _check(kind, text):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return CHECKS[kind](text)


def faults_of(name, text):
    """Run a program in an empty folder. Results are cached, so an unchanged frozen copy costs nothing."""
    return _check(Path(name).parent.name, text)


def freeze(release):
    (STORED / release).mkdir(parents=True)
    for name, text in current().items():
        path = STORED / release / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    freeze(sys.argv[1])
