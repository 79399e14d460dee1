"""A table whose columns become numbers when asked for, so that an unused column causes no error."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from propcache import cached_property

from utpa_sim.support import Floats
from utpa_sim.tables.bars import with_bars_apart
from utpa_sim.tables.cells import (
    DATE,
    MAX_CELLS,
    MAX_ROWS,
    MISSING,
    TEXT,
    TIME,
    TOO_LARGE,
    UNSAVED_FORMULAS,
    VALUE,
    RawTable,
    TableError,
    counted,
    lines_text,
    quoted,
)
from utpa_sim.tables.codes import stated_numbers, suspected_codes
from utpa_sim.tables.dates import DateOrder, dates_in_numbers, durations_in_dates, read_dates, read_times
from utpa_sim.tables.layout import check_widths, find_layout, label_of, other_tables
from utpa_sim.tables.numbers import (
    DecimalMark,
    RawColumn,
    interpretations,
    proven_mark,
    read_numbers,
)

_ERROR_WORD = (
    r"(?:sd|std|stdev|sem|err|error|sigma|σ|unc|uncertainty|±|\+/-|s\.d\.?|s\.e\.(?:m\.?)?|(?<![a-z])se(?![a-z])"
    r"|(?:std?|standard)[ _.]*(?:err|error|dev|deviation|uncertainty)\.?)"
)
_GAP = r"[ _.-]?"


class Selection(NamedTuple):
    """Made by `Table.select`. The columns' `names`, the `values` of their complete rows, and `notices`."""

    names: tuple[str, ...]
    values: Floats
    notices: tuple[str, ...]


class NumericColumn(NamedTuple):
    """One column, with NaN where it is missing. `suspects` are values in it that may stand for "missing"."""

    values: Floats
    notices: list[str]
    suspects: Sequence[float] = ()
    holds_dates: bool = False


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_and_unit(title: str) -> tuple[str, str]:
    """As in "lead (mg/L)". Without a space the bracket is part of the name, as in u(y)."""
    match = re.fullmatch(r"(.*\S)\s+[(\[]([^()\[\]]*)[)\]]", title)
    return (match[1], match[2].strip()) if match else (title, "")


def _without_unit(name: str) -> str:
    return re.sub(r"[(\[][^(\[]*[)\]]\s*$|(?<=.)±.+", "", name)


class Table:
    """Made by `read_table`. `names` lists the columns and `sheets` a workbook's sheets that hold numbers.

    `lines` has the line of each row, `header_lines` those of the names, and `left_out` the others
    up to `last_line` that are not blank.
    """

    def __init__(self, grid: RawTable, decimal: DecimalMark | None, date_order: DateOrder | None) -> None:
        layout = find_layout(grid)
        if len(layout.rows) > MAX_ROWS or sum(len(row.cells) for row in layout.rows) > MAX_CELLS:
            raise TableError(TOO_LARGE)
        if grid.separator:
            check_widths(layout)
        self._layout = layout = with_bars_apart(layout)
        self.names, self.sheets = tuple(layout.names), grid.sheets
        self.lines, self.header_lines = [row.line for row in layout.rows], layout.header_lines
        self.last_line = grid.last_line
        self._ignored = sorted({row.line for row in grid.rows} - {*self.lines, *self.header_lines})
        skipped = (line for line in grid.corrections.skip if line <= self.last_line)
        self.left_out = sorted({*self._ignored, *skipped})
        self._grid, self._rows, self._decimal, self._date_order = grid, layout.rows, decimal, date_order
        self._column_cache: dict[int, NumericColumn] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Table({counted(len(self), 'row')}: {', '.join(self.names)})"

    @cached_property
    def numeric_names(self) -> tuple[str, ...]:
        """The columns that hold mostly numbers, dates or times."""
        kinds = [self._kinds(index) for index in range(len(self.names))]
        pairs = zip(self.names, kinds, strict=True)
        return tuple(name for name, each in pairs if each.count(VALUE) >= max(1, each.count(TEXT)))

    def select(self, *names: str) -> Selection:
        """The Selection of the columns with these `names`, without the rows in which any is missing.

        Case, spaces, underscores and a unit in brackets need not match. Dates become years, and times hours.
        """
        if not names:
            raise TableError("Choose at least one column.")
        columns = [self.read(name) for name in names]
        values = np.column_stack([column.values for column in columns])
        notices = [*self.notices, *(notice for column in columns for notice in column.notices)]
        gaps = np.isnan(values).any(axis=1)
        if gaps.all():
            raise TableError(f"No row has a value in all of {', '.join(map(quoted, names))}.")
        for name, column in zip(names, columns, strict=True):
            if doubtful := [value for value in column.suspects if value in column.values[~gaps]]:
                raise TableError(doubt_about(self.names[self._find(name)], column.values, doubtful[0]))
        if gaps.any():
            lines = [str(self.lines[index]) for index in np.flatnonzero(gaps)[:4]]
            notices.append(
                f"Left out {counted(int(gaps.sum()), 'row')} of {len(self):,} with missing values "
                f"(line{'s' * (len(lines) > 1)} {', '.join(lines[:3])}{', …' * (len(lines) > 3)})."
            )
        found = tuple(self.names[self._find(name)] for name in names)
        return Selection(found, values[~gaps], tuple(dict.fromkeys(notices)))

    def read(self, name: str) -> NumericColumn:
        """The column `name`, whose `values` have an entry for every row, with NaN in the gaps."""
        index = self._find(name)
        if index not in self._column_cache:
            column = self._column(index)
            if self._grid.has_unsaved_formulas and len(column.cells) < len(self):
                raise TableError(f"The column {quoted(column.name)} has gaps. {UNSAVED_FORMULAS}")
            found = self._convert(column, self._kinds(index).replace(MISSING, ""))
            values = np.full(len(self), np.nan)
            values[np.searchsorted(self.lines, column.lines)] = found.values
            self._column_cache[index] = found._replace(values=values)
        return self._column_cache[index]

    def cells(self, name: str) -> list[str]:
        """The cells of the column `name`, as they are written."""
        index = self._find(name)
        cells = (row.cells[index] if index < len(row.cells) else "" for row in self._rows)
        return [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in cells]

    def raw_line(self, line: int) -> str:
        """A line as the file has it, or a sheet's row with bars between its cells."""
        return self._grid.raw_line(line)

    def range_of(self, name: str) -> str:
        """The range and gaps of the column `name` in words, or why it has none."""
        try:
            values = self.read(name).values
        except TableError as error:
            return str(error) if name in self.numeric_names else self._instead_of_numbers(name)
        gaps = int(np.isnan(values).sum())
        return f"{np.nanmin(values):.8g} to {np.nanmax(values):.8g}" + f", {gaps:,} missing" * (gaps > 0)

    def _instead_of_numbers(self, name: str) -> str:
        index = self._find(name)
        texts = (row.cells[index] for row in self._rows if row.kinds[index : index + 1] == TEXT)
        empty = f"empty. {UNSAVED_FORMULAS[:-1]}" if self._grid.has_unsaved_formulas else "empty"
        return next((f"text, such as {quoted(text)}" for text in texts), empty)

    def summary(self) -> str:
        """What was read, from where, and each column's range."""
        header = f"header on {lines_text(self.header_lines)}" if self.header_lines else "no header"
        left_out = f"; left out {lines_text(self.left_out)}" if self.left_out else ""
        width = max(map(len, self.names))
        ranges = [f"  {name:<{width}}  {self.range_of(name)}" for name in self.names[:30]]
        ranges += [f"  and {len(self.names) - 30} more"] * (len(self.names) > 30)
        return "\n".join(
            [f"Read {counted(len(self), 'row')} ({self._grid.origin}); {header}{left_out}.", *ranges]
        )

    @cached_property
    def notices(self) -> list[str]:
        """The notices that hold whichever columns are chosen."""
        notices = list(self._grid.notices)
        if not self.header_lines and self._grid.corrections.header is None:
            notices.append(
                "No header was found, so the columns are 'column 1' and so on (--header states one)."
            )
        for other in other_tables(self._grid, self._layout):
            line, names = other.header_lines[-1], [other.names[at] for at in other.shape.columns[:6]]
            notices.append(
                f"Another table has {counted(len(other.rows), 'row')} of {', '.join(map(quoted, names))}. "
                f"To read it, state line {line} as the header (--header {line})."
            )
        if above := [line for line in self._ignored if line < self.lines[0]]:
            notices.append(f"Skipped {counted(len(above), 'line')} above the data.")
        if later := self._ignored[len(above) :]:
            example = quoted(self.raw_line(later[0]).strip())
            notices.append(f"Skipped {lines_text(later)}, from {example}, as no part of this table's data.")
        if labelled := [row.line for row in self._rows if label_of(row)]:
            notices.append(f"Kept {lines_text(labelled)}, though labelled like a total (--skip omits lines).")
        return notices

    def _find(self, name: str) -> int:
        name = str(name)
        if (index := place_of(name, self.names)) is not None:
            return index
        place = re.fullmatch(r"column([1-9]\d{0,2})", _folded(name))
        if place and int(place[1]) <= len(self.names):
            return int(place[1]) - 1
        listed = ", ".join(map(quoted, self.names[:20])) + ", …" * (len(self.names) > 20)
        for other in other_tables(self._grid, self._layout):
            if place_of(name, other.names) is not None:
                line = other.header_lines[-1]
                raise TableError(
                    f"{quoted(name)} is in another table, headed on line {line} (--header {line})."
                )
        raise TableError(f"There is no column {quoted(name)}; the table has {listed} (see --header).")

    def _kinds(self, index: int) -> str:
        return "".join([row.kinds[index : index + 1] for row in self._rows])

    def _column(self, index: int) -> RawColumn:
        rows = [row for row in self._rows if row.kinds[index : index + 1] in (VALUE, TEXT)]
        return RawColumn(self.names[index], [row.line for row in rows], [row.cells[index] for row in rows])

    @cached_property
    def _mark_elsewhere(self) -> DecimalMark | None:
        columns = (self._column(self.names.index(name)) for name in self.numeric_names)
        marks = {proven_mark(interpretations(column.cells)) for column in columns} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _convert(self, column: RawColumn, kinds: str) -> NumericColumn:
        if not kinds:
            raise TableError(f"The column {quoted(column.name)} has no values.")
        if TEXT in kinds:
            line = column.lines[kinds.index(TEXT)]
            remedy = f"Name it as a gap (see --missing), or omit the line (--skip {line})"
            column.fail(kinds.index(TEXT), f"is not a number or a date. {remedy}")
        if self._grid.sheets and (durations := durations_in_dates(column.cells)):
            return NumericColumn(*read_times(column._replace(cells=durations)))
        sample = list(map(str, column.cells[:100]))
        if 2 * sum(re.fullmatch(DATE, cell, re.IGNORECASE) is not None for cell in sample) > len(sample):
            return NumericColumn(*read_dates(column, self._date_order), holds_dates=True)
        if re.fullmatch(TIME, sample[0], re.IGNORECASE):
            return NumericColumn(*read_times(column))
        values, notices = read_numbers(
            column, self._decimal, lambda: self._mark_elsewhere, self._grid.separator
        )
        values[np.isin(values, stated_numbers(self._grid.corrections.missing))] = np.nan
        if dates := dates_in_numbers(column.name, values):
            return NumericColumn(*read_dates(column._replace(cells=dates), None), holds_dates=True)
        return self._without_codes(column.name, values, notices)

    def _without_codes(self, name: str, values: Floats, notices: list[str]) -> NumericColumn:
        kept, suspects = stated_numbers(self._grid.corrections.keep), []
        for code, is_sure in suspected_codes(values[~np.isnan(values)]).items():
            if code in kept:
                continue
            if is_sure:
                rows = counted(int((values == code).sum()), "row")
                notices.append(
                    f"{quoted(name)} holds {code:.15g} in {rows}, which was read as missing. "
                    f"If it is data, keep it (--keep {code:.15g})."
                )
                values[values == code] = np.nan
            else:
                suspects.append(code)
        if np.isnan(values).all():
            raise TableError(" ".join([f"The column {quoted(name)} has no values.", *notices]))
        return NumericColumn(values, notices, suspects)


def doubt_about(name: str, values: Floats, code: float) -> str:
    rows = counted(int((values == code).sum()), "row")
    return (
        f"{quoted(name)} holds {code:.15g} in {rows}, far outside its other values. "
        f"Say whether that marks a gap (--missing {code:.15g}) or is data (--keep {code:.15g})."
    )


def place_of(name: str, names: Sequence[str]) -> int | None:
    """Where a name is among a table's: exactly, or else whatever its case and spaces, or without its unit."""
    for key in (str, _folded, lambda text: _folded(_without_unit(text))):
        wanted = name if key is str else _folded(name)
        matches = [index for index, known in enumerate(names) if key(known) == wanted]
        if len(matches) > 1:
            listed = " and ".join(quoted(names[index]) for index in matches[:2])
            raise TableError(f"{quoted(name)} could mean {listed}: give the name exactly.")
        if matches:
            return matches[0]
    return None


def error_bar_columns(table: Table, check_values: bool = True) -> dict[str, str]:
    """By the column that they belong to: y_sd, y err, dy or u(y) to y, and a bare sd to the one before it.

    With `check_values`, a column that holds dates or a negative number is passed over.
    """
    plain = {name: name_and_unit(name)[0].casefold() for name in table.numeric_names}
    found: dict[str, str] = {}
    for before, name in zip([None, *plain], plain, strict=False):
        if before and re.fullmatch(_ERROR_WORD, plain[name]) and not re.match(r"Se\b", name):  # Selenium.
            owner: str | None = before
        else:
            stems = _stems(plain[name])
            owner = next((other for other in plain if plain[other] in stems), None)
        # A share of the value is no sd in the value's own units.
        is_relative = "%" in name and "%" not in (owner or "")
        is_sound = owner and (not check_values or _can_be_sds(table, name))
        if owner and owner not in (*found, *found.values()) and not is_relative and is_sound:
            found[owner] = name
    return found


def _stems(name: str) -> list[str]:
    """The names that this one could be the error bars of."""
    forms = (
        rf"(.+?){_GAP}{_ERROR_WORD}",
        rf"{_ERROR_WORD}{_GAP}(.+)",
        rf"(?:{_ERROR_WORD}|u|s)\((.+)\)",
        r"(?:[dδ]_?|[ue]_)(.+)",
    )
    return [match[1] for form in forms if (match := re.fullmatch(form, name))]


def _can_be_sds(table: Table, name: str) -> bool:
    try:
        column = table.read(name)
    except TableError:
        return False
    return not column.holds_dates and not (column.values < 0).any()
