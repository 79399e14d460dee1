"""What one cell can hold: a number in either notation, a date, nothing, or other text."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from utpa_sim.errors import UncertaintyError

# Text files hold only strings; a workbook also holds numbers and dates.
Cell = str | float | datetime
DecimalMark = Literal[".", ","]


class TableError(UncertaintyError):
    """A table that cannot be read, or could be read in two ways."""


class Row(NamedTuple):
    line: int
    cells: list[Cell]


_MISSING = frozenset(
    ["", "-", "--", "---", "–", "—", ".", "..", "...", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "none"]
) | {"missing", "<na>", "#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

# Not NFKC, which would turn 10² into 102.
_PLAIN = {0xFF01 + offset: 0x21 + offset for offset in range(94)} | str.maketrans(
    {"−": "-", "’": "'", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u200b": None, "\ufeff": None}
)
_UNIT = re.compile(r"[$€£¥₹] ?(?=[-+\d.,])|(?<=\d) ?[%$€£¥₹]$")


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '])\d{{3}}(?:(?P=gap)\d{{3}})*"
    lakhs = rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    whole = rf"(?:\d+|{thousands}|{lakhs})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON: dict[str, Mapping[int, str | int | None]] = {
    ".": str.maketrans({",": None, " ": None, "'": None}),
    ",": str.maketrans({".": None, " ": None, "'": None, ",": "."}),
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d[-+:.,\w ]*)?"
    rf"|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|{_MONTH}[- ]\d{{4}}",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_VALUE = 64


def tidy(text: str) -> str:
    return (text if text.isascii() else text.translate(_PLAIN)).strip()


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() in _MISSING


def unit_of(text: str) -> str:
    """The currency or per cent sign around a number, if any."""
    match = _UNIT.search(text)
    return match.group().strip() if match else ""


def as_number(cell: Cell, mark: DecimalMark) -> float | None:
    if not isinstance(cell, str):
        return cell if isinstance(cell, float) else None
    if len(cell) > _LONGEST_VALUE:
        return None
    text = cell
    if not _NUMBER[mark].fullmatch(text):
        if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
            text = "-" + text[1:-1]
        text = _UNIT.sub("", text, count=1)
        if not _NUMBER[mark].fullmatch(text):
            return None
    return float(text.translate(_TO_PYTHON[mark]))


def is_date(cell: Cell) -> bool:
    if isinstance(cell, str):
        return len(cell) <= _LONGEST_VALUE and _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime)


def is_value(cell: Cell) -> bool:
    return as_number(cell, ".") is not None or as_number(cell, ",") is not None or is_date(cell)


def is_text(cell: Cell) -> bool:
    return not is_missing(cell) and not is_value(cell)


def quoted(cell: object) -> str:
    """A cell or a name, short and on one line, for a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
