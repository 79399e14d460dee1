"""A table whose columns become numbers when asked for, so that an unused column never gets in the way."""

import os
import re
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from utpa_sim.tables.cells import DecimalMark, TableError, counted, is_date, is_missing, is_value, quoted
from utpa_sim.tables.columns import (
    Column,
    DateOrder,
    disguised_dates,
    proven_mark,
    read_dates,
    read_numbers,
)
from utpa_sim.tables.files import MAX_BYTES, Grid, read_grid
from utpa_sim.tables.layout import find_layout


class Selection(NamedTuple):
    """Complete rows of some columns, and all that a user should be told about how they were read."""

    names: tuple[str, ...]
    values: NDArray[np.float64]
    notices: tuple[str, ...]


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _without_unit(name: str) -> str:
    return re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", name)


class Table:
    """Made by `read_table`. `names` lists the columns and `sheets` a workbook's sheets that hold numbers."""

    def __init__(self, grid: Grid, decimal: DecimalMark | None, date_order: DateOrder | None) -> None:
        names, self._rows, notices = find_layout(grid)
        self.names = tuple(names)
        self.sheets = grid.sheets
        self._notices = (*grid.notices, *notices)
        self._separator = grid.separator
        self._decimal = decimal
        self._date_order = date_order
        self._read: dict[int, tuple[NDArray[np.float64], list[str]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Table({counted(len(self), 'row')}: {', '.join(self.names)})"

    @cached_property
    def numeric_names(self) -> tuple[str, ...]:
        """The columns that hold mostly numbers or dates."""
        samples = (self._column(index).cells[:100] for index in range(len(self.names)))
        return tuple(
            name
            for name, cells in zip(self.names, samples, strict=True)
            if cells and 2 * sum(map(is_value, cells)) >= len(cells)
        )

    def select(self, *names: str) -> Selection:
        """The named columns side by side, without the rows in which any of them is missing."""
        if not names:
            raise TableError("Choose at least one column.")
        indices = [self._find(name) for name in names]
        columns = [self._values(index) for index in indices]
        values = np.column_stack([column for column, _ in columns])
        notices = [*self._notices, *(notice for _, told in columns for notice in told)]
        gaps = np.isnan(values).any(axis=1)
        if gaps.all():
            raise TableError(f"No row has a value in all of {', '.join(map(quoted, names))}.")
        if gaps.any():
            lines = [str(self._rows[index].line) for index in np.flatnonzero(gaps)[:4]]
            notices.append(
                f"Left out {counted(int(gaps.sum()), 'row')} of {len(self):,} with missing values "
                f"(line{'s' * (len(lines) > 1)} {', '.join(lines[:3])}{', …' * (len(lines) > 3)})."
            )
        found = tuple(self.names[index] for index in indices)
        return Selection(found, values[~gaps], tuple(dict.fromkeys(notices)))

    def _find(self, name: str) -> int:
        for key in (str, _folded, lambda text: _folded(_without_unit(text))):
            wanted = name if key is str else _folded(name)
            matches = [index for index, known in enumerate(self.names) if key(known) == wanted]
            if len(matches) > 1:
                listed = " and ".join(quoted(self.names[index]) for index in matches[:2])
                raise TableError(f"{quoted(name)} could mean {listed}: give the name exactly.")
            if matches:
                return matches[0]
        listed = ", ".join(map(quoted, self.names[:20])) + ", …" * (len(self.names) > 20)
        raise TableError(f"There is no column {quoted(name)}; the table has {listed}.")

    def _column(self, index: int) -> Column:
        rows = [row for row in self._rows if index < len(row.cells) and not is_missing(row.cells[index])]
        return Column(self.names[index], [row.line for row in rows], [row.cells[index] for row in rows])

    def _mark_elsewhere(self) -> DecimalMark | None:
        marks = {proven_mark(self._column(self.names.index(name)).cells) for name in self.numeric_names}
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def _values(self, index: int) -> tuple[NDArray[np.float64], list[str]]:
        if index not in self._read:
            column = self._column(index)
            if not column.cells:
                raise TableError(f"The column {quoted(column.name)} has no values.")
            sample = column.cells[:100]
            if 2 * sum(map(is_date, sample)) > len(sample):
                numbers, notices = read_dates(column, self._date_order)
            else:
                numbers, notices = read_numbers(column, self._decimal, self._mark_elsewhere, self._separator)
                if dates := disguised_dates(column.name, numbers):
                    numbers, notices = read_dates(column._replace(cells=dates), None)
            values = np.full(len(self), np.nan)
            values[np.isin([row.line for row in self._rows], column.lines)] = numbers
            self._read[index] = values, notices
        return self._read[index]


def read_table(
    source: str | os.PathLike[str] | bytes | BinaryIO,
    *,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> Table:
    """Read delimited text or an .xlsx workbook, from a path, a binary file or its bytes.

    The format, encoding, separator, header and notation are found from the content. `decimal` ("." or ",")
    and `date_order` ("day-first" or "month-first") settle what the content leaves open.
    """
    if decimal not in (None, ".", ","):
        raise TableError(f"decimal must be '.' or ',', not {decimal!r}.")
    if date_order not in (None, "day-first", "month-first"):
        raise TableError(f"date_order must be 'day-first' or 'month-first', not {date_order!r}.")
    if isinstance(source, str | os.PathLike):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise TableError(f"Cannot read {str(source)!r}: {error.strerror}.") from None
    elif not isinstance(source, bytes):
        source = source.read(MAX_BYTES + 1)
    return Table(read_grid(source, sheet), decimal, date_order)
