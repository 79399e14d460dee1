"""What one cell can hold: a number in either notation, a date, a time, nothing, or other text."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from utpa_sim.errors import UncertaintyError

Cell = str | float  # Only workbooks and data frames hold floats.
VALUE, TEXT, MISSING = "v", "t", "."


class TableError(UncertaintyError):
    """A table that cannot be read, or could be read in two ways."""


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


SIGNS, FLAGS = "$€£¥₹%", "*#†‡"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = r"\d{1,6}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
DATE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d[-+:.,\w ]*)?"
    rf"|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|{_MONTH}[- ]\d\d(?:\d\d)?|(?:\d{{4}} |\d{{1,4}}-){_MONTH}"
)
_AMOUNT = rf"(?:[{SIGNS}] ?)?(?:{number_pattern('.')}|{number_pattern(',')})(?: ?[{SIGNS}])?"
_VALUE = re.compile(
    r"-?\d+(?:\.\d+)?|"  # The usual case comes first, for speed.
    rf"[-+]?{_AMOUNT}[{FLAGS}]*|(?:[{SIGNS}] ?)?(?:\({_AMOUNT}\))|[{SIGNS}] ?-+|-+ ?[{SIGNS}]|{DATE}|{TIME}",
    re.IGNORECASE | re.ASCII,
)
_SPREADSHEET_ERROR = r"#\S+[!?]|#\w/\w|#nv|#getting_data|##+|err:\d+"
_MISSING = re.compile(rf"[-–—.:*?]*|n/?a|n\.a\.|na[nt]|null|none|missing|<na>|{_SPREADSHEET_ERROR}", re.I)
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
