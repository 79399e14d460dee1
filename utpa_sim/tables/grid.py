"""The rows of a text file, a sheet or a data frame, within the limits."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Real
from typing import Any

from utpa_sim.tables.cells import Cell, Row, TableError, kind_of, tidy

MAX_BYTES = 20_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 2_000_000
MAX_LINES = 2**20  # With the blank ones; as many as a sheet has.
TOO_LARGE = f"The table is too large: the limit is {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."


@dataclass(frozen=True)
class Corrections:
    """What the user has said about the rows."""

    header: int | None = None
    skip: frozenset[int] = frozenset()
    missing: frozenset[str] = frozenset()


@dataclass
class Grid:
    rows: list[Row]  # Those that are not blank or skipped.
    origin: str  # In words, such as the encoding and the separator.
    corrections: Corrections
    lines: Sequence[str] = ()  # A text file's, as they stand.
    separator: str | None = None
    sheets: tuple[str, ...] = ()
    is_frame: bool = False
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
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None else str(value)
