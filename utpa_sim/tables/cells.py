"""What a cell can hold (a number, a date, a time, nothing or other text), and the rows of cells in a file."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

from utpa_sim.errors import UncertaintyError

Cell = str | float  # Only workbooks and data frames hold floats.
VALUE, TEXT, MISSING = "v", "t", "."

MAX_BYTES = 20_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 2_000_000
MAX_LINES = 2**20  # With the blank ones; as many as a sheet has.
TOO_LARGE = f"The table is too large: the limit is {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
UNSAVED_FORMULAS = (
    "The workbook has formulas with no stored values: open it in a spreadsheet program, and save it."
)


class TableError(UncertaintyError):
    """A table that cannot be read, or could be read in two ways. Its message names the command's options."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if flags := dict.fromkeys(re.findall(r"\((?:see )?--([a-z-]+)", message)):
            keywords = " or ".join(f"{flag.replace('-', '_')}=" for flag in flags)
            self.add_note(f"In Python, give {keywords} to read_table.")


class Row(NamedTuple):
    line: int
    cells: list[Cell]
    kinds: str  # VALUE, TEXT or MISSING, for each cell


def number_pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    thousands = "|".join(rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in (other, " ", "'"))
    lakhs = rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    digits = rf"(?:\d+|{thousands}|{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"[-+]?(?:{digits})(?:(?:[eE][-+]?|[dD][-+])\d{{1,3}})?"


SIGNS = "$€£¥₹%"
# Statistical offices mark a value as provisional, estimated and so on. No multiplier such as k or M is here.
_LETTERS = r"(?:[bcdefprsuz]{1,3}|[EPR])"
FLAG = rf"[*#†‡]+| {_LETTERS}| ?\({_LETTERS}\)| ?\[{_LETTERS}\]"
PLUS_MINUS = r"±|\+/?-"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ZONE = r"(?: ?(?-i:UTC|Z|[A-Z]{2,3}T))?(?: ?[-+]\d\d?(?::?\d\d)?)?"
TIME = (
    rf"(?:-?\d{{1,6}} days?,? \+?)?\d{{1,6}}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?{_ZONE}|-?\d{{1,6}} days?"
)
DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d[-+:.,\w ]*)?"
    rf"|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|{_MONTH}[- ]\d\d(?:\d\d)?|(?:\d{{4}} |\d{{1,4}}-){_MONTH}"
)
_NUMBER = rf"(?:{number_pattern('.')}|{number_pattern(',')})"
_AMOUNT = rf"(?:[{SIGNS}] ?)?{_NUMBER}(?: ?[{SIGNS}])?"
WITH_BAR = rf"({_NUMBER}) ?(?:{PLUS_MINUS}) ?({_NUMBER})|([-+]?\d+[.,]\d+)\((\d{{1,3}})\)"
_VALUE = re.compile(
    r"-?\d+(?:\.\d+)?|"  # The usual case comes first, for speed.
    rf"[-+]?{_AMOUNT}(?-i:{FLAG})?|(?:[{SIGNS}] ?)?(?:\({_AMOUNT}\))|[{SIGNS}] ?-+|-+ ?[{SIGNS}]"
    rf"|{DATE}|{TIME}|{WITH_BAR}",
    re.IGNORECASE | re.ASCII,
)
_SPREADSHEET_ERROR = r"#\S+[!?]|#\w/\w|#nv|#getting_data|##+|err:\d+"
_MISSING = re.compile(
    rf"[-–—.:*?]*|: ?[a-z]{{1,3}}|n/?a|n\.a\.|na[nt]|null|none|missing|<na>|{_SPREADSHEET_ERROR}", re.I
)
_LONGEST_VALUE = 64
# Not NFKC, which would turn 10² into 102.
_PLAIN = {0xFF01 + offset: 0x21 + offset for offset in range(94)} | str.maketrans(
    {"−": "-", "’": "'", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u200b": None, "\ufeff": None}
)


def tidy(text: str) -> str:
    return (text if text.isascii() else text.translate(_PLAIN)).strip()


def kind_of(cell: Cell) -> str:
    if isinstance(cell, float) or (len(cell) <= _LONGEST_VALUE and _VALUE.fullmatch(cell)):
        return VALUE
    return MISSING if _MISSING.fullmatch(cell) else TEXT


def quoted(cell: object) -> str:
    """A cell or a name, short and on one line, for a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def lines_text(lines: Iterable[int]) -> str:
    """Such as "lines 1-3, 7"."""
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda at: at[1] - at[0])]
    parts = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:4]]
    return f"line{'s' * (sum(map(len, runs)) > 1)} {', '.join(parts)}{', …' * (len(runs) > 4)}"


@dataclass(frozen=True)
class Corrections:
    """What the user has said about the rows."""

    header: int | None = None
    skip: frozenset[int] = frozenset()
    missing: frozenset[str] = frozenset()
    keep: frozenset[str] = frozenset()


@dataclass
class RawTable:
    rows: list[Row]  # Those that are not blank or skipped.
    origin: str  # In words, such as the encoding and the separator.
    corrections: Corrections
    lines: Sequence[str] = ()  # A text file's, as they stand.
    separator: str | None = None
    sheets: tuple[str, ...] = ()
    is_frame: bool = False
    has_unsaved_formulas: bool = False
    notices: list[str] = field(default_factory=list)

    @property
    def last_line(self) -> int:
        return len(self.lines) or (self.rows[-1].line if self.rows else 0)

    def raw_line(self, line: int) -> str:
        if self.lines:
            return self.lines[line - 1].rstrip("\n")
        at = bisect_left(self.rows, line, key=lambda row: row.line)
        cells = self.rows[at].cells if at < len(self.rows) and self.rows[at].line == line else []
        return " | ".join(f"{cell:.15g}" if isinstance(cell, float) else cell for cell in cells)


def collect(numbered: Iterable[tuple[int, Sequence[Any]]], corrections: Corrections) -> Iterator[Row]:
    count = size = 0
    for line, raw in numbered:
        if line in corrections.skip:
            continue
        cells = [tidy(value) if isinstance(value, str) else _typed(value) for value in raw]
        if corrections.missing:
            cells = ["-" if str(cell).casefold() in corrections.missing else cell for cell in cells]
        while cells and cells[-1] == "":
            cells.pop()
        count, size = count + bool(cells), size + len(cells)
        if count > MAX_ROWS + 1000 or size > MAX_CELLS + 50_000:  # With room for headers and notes.
            raise TableError(TOO_LARGE)
        if cells:
            yield Row(line, cells, "".join(map(kind_of, cells)))


def _typed(value: Any) -> Cell:
    """Dates and times become ISO text, so that one reader serves them all."""
    if isinstance(value, Real):
        return "" if math.isnan(value) else float(value)
    if isinstance(value, timedelta) and value >= timedelta(0):
        minutes, seconds = divmod(value / timedelta(seconds=1), 60)  # total_seconds() drops nanoseconds.
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:012.9f}"
    return "" if value is None else str(value)
