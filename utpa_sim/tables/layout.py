"""Finds the block of data, the longest run of rows with one numeric shape, without its notes and totals."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from utpa_sim.tables.cells import (
    MISSING,
    TEXT,
    UNSAVED_FORMULAS,
    VALUE,
    Cell,
    Corrections,
    RawTable,
    Row,
    TableError,
    lines_text,
)
from utpa_sim.tables.header import RowShape, find_header, unique_names
from utpa_sim.tables.numbers import interpretations

_STATISTICS: dict[str, list[Callable[..., float]]] = {
    "totals?|totale|totaal|sum|summe|suma|somme|gesamt": [np.sum],
    "mean|average|avg|mittelwert|moyenne": [np.mean],
    "median": [np.median],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "sd|std|stdev": [np.std, lambda values: np.sqrt(np.var(values) * len(values) / max(1, len(values) - 1))],
    "count": [len],
}
_LABEL = re.compile(rf"(?:grand |sub-?)?(?:({')|('.join(_STATISTICS)}))\s*:?", re.IGNORECASE)
_COMMENT = re.compile(r"##?(?: |$)|[!;]|//")
_PER_CENT = re.compile(r"%(?!\d)")
_MOST_OTHER_TABLES = 4


class TableLayout(NamedTuple):
    names: list[str]
    header_lines: list[int]
    rows: list[Row]
    shape: RowShape  # Its width is the number of fields that a row should have.

    @property
    def named(self) -> bool:
        return bool(self.header_lines) and len(self.rows[0].cells) <= self.shape.width

    @property
    def may_be_settings(self) -> bool:
        return all(map(_is_setting, self.rows))


def find_layout(grid: RawTable) -> TableLayout:
    if not grid.rows:
        raise TableError(
            "Every line is skipped (see --skip)." if grid.corrections.skip else "The file is empty."
        )
    if grid.is_frame:
        names = unique_names(grid.rows[0].cells, len(grid.rows[0].cells))
        return TableLayout(names, [1], grid.rows[1:], RowShape([], len(names), False))
    stated, spaced = grid.corrections.header, grid.separator == " "
    rows = [row for row in grid.rows if row.line > (stated or 0) and not _COMMENT.match(str(row.cells[0]))]
    # A per cent sign starts a comment among numbers, but a label among labels.
    plain = [row for row in rows if not _PER_CENT.match(str(row.cells[0]))]
    if not any(VALUE in row.kinds for row in plain):
        if grid.has_unsaved_formulas:
            raise TableError(UNSAVED_FORMULAS)
        below = f" below line {stated:,} (see --header)" if stated else " (see --separator)"
        raise TableError(f"The file has no rows of numbers{below}.")
    run = _run(plain, spaced, first=bool(stated))
    rows = rows if run[0].kinds[0] == TEXT else plain
    columns = sorted({at for kinds in {row.kinds for row in run} for at, k in enumerate(kinds) if k == VALUE})
    shape = RowShape(columns, max(len(row.cells) for row in run), spaced)

    block = _block(rows, run[0].line, shape)
    first = next((row for row in block if shape.is_full(row)), run[0])
    above = [row for row in grid.rows if row.line < first.line]
    header = find_header(grid, above, [row for row in block if row.line >= first.line][:20], shape)
    top = header.lines[-1] + 1 if header.lines else first.line
    body = [row for row in block if row.line >= top and row.cells != header.cells]
    body = _without_notes(body, shape)
    if not body:
        raise TableError("The file has no rows of numbers (see --separator).")
    width = len(header.cells) or (shape.width if spaced else max(len(row.cells) for row in body))
    # Between spaces, the words after the last column are one remark.
    widest = width if spaced else max(width, *(len(row.cells) for row in body))
    return TableLayout(unique_names(header.cells, widest), header.lines, body, shape._replace(width=width))


def other_tables(grid: RawTable, chosen: TableLayout) -> list[TableLayout]:
    """The largest of the named tables above and below the chosen one."""

    def around(rows: list[Row], layout: TableLayout) -> list[list[Row]]:
        top, bottom = min([*layout.header_lines, layout.rows[0].line]), layout.rows[-1].line
        return [[row for row in rows if row.line < top], [row for row in rows if row.line > bottom]]

    found: list[TableLayout] = []
    parts = around(grid.rows, chosen)
    while parts and len(found) < _MOST_OTHER_TABLES:
        rows = parts.pop(0)
        with suppress(TableError):
            layout = find_layout(replace(grid, rows=rows, corrections=Corrections()))
            check_widths(layout)
            if layout.named and len(layout.rows) > 1 and len(layout.shape.columns) > 1:
                found.append(layout)
                parts += around(rows, layout)
    return sorted(found, key=lambda layout: layout.header_lines)


def _run(rows: list[Row], spaced: bool, first: bool) -> list[Row]:
    """The longest run of rows with text in the same places, or the first under a stated header."""

    def outline(row: Row) -> str | None:
        filled = row.kinds.replace(MISSING, VALUE)
        return None if VALUE not in row.kinds else filled if spaced else filled.rstrip(VALUE)

    runs: list[list[Row]] = []
    unheaded, above = set(), None
    for key, group in groupby(rows, outline):
        run = list(group)
        if key is not None:
            runs.append(run)
            if above is None or VALUE in above.kinds or len(above.cells) < len(run[0].cells) - 1:
                unheaded.add(run[0].line)
        above = run[-1]
    if first:
        return next((run for run in runs if len(run) > 1), runs[0])

    # Settings can outnumber the data. They start with a name, and have one value or come first unheaded.
    numeric = [run[0] for run in runs if len(run) > 1 and not _is_setting(run[0])]
    has_pairs = any(row.kinds.count(VALUE) > 1 for row in numeric)
    last = max((row.line for row in numeric if row.kinds[0] != TEXT or row.line not in unheaded), default=0)

    def rank(run: list[Row]) -> tuple[bool, int, int, int]:
        row = run[0]
        is_preamble = row.kinds[0] == TEXT and row.line in unheaded and row.line < last
        is_data = not (is_preamble or (has_pairs and _is_setting(row)))
        return is_data, len(run), row.kinds.count(VALUE), row.line

    return max(runs, key=rank)


def _is_setting(row: Row) -> bool:
    return row.kinds[0] == TEXT and len(row.kinds.replace(TEXT, "")) == 1


def _block(rows: list[Row], inside: int, shape: RowShape) -> list[Row]:
    """The rows around line `inside`, as far as another table's heading. A bad cell does not end them."""
    block: list[Row] = []
    headings: set[tuple[Cell, ...]] = set()
    unbroken = previous = 0  # The full rows since the last blank line or title, and the last row's line.
    misfits = 0  # By how many the rows of another width outnumber those of the data's.
    for row, following in zip(rows, [*rows[1:], rows[-1]], strict=True):
        if row.line > previous + 1 or (shape.is_title(row) and not shape.is_heading(row)):
            unbroken = 0
        previous = row.line
        if VALUE in row.kinds:
            misfits += -1 if shape.spans(row) else 1
        elif TEXT in row.kinds and row.line < inside and not headings and misfits >= 0:
            block, unbroken, misfits = [], 0, 0  # Those numbers were settings.
        # A row of text between rows of one width is a bad row, and between two widths a heading.
        is_like_data = misfits <= 0 if row.line < inside else shape.spans(following)
        if not shape.is_heading(row):
            block.append(row)
            unbroken += 2 * shape.is_full(row) if headings else shape.is_full(row)
        elif tuple(row.cells) in headings:
            _drop_title(block, shape)
        elif (unbroken >= min(2, shape.width) and is_like_data) or (shape.width == 1 and block):
            block.append(row)
        elif row.line > inside:
            _drop_title(block, shape)
            break
        else:
            headings.add(tuple(row.cells))
            block, misfits = [], 0
    return block


def _drop_title(block: list[Row], shape: RowShape) -> None:
    """The lines that lead up to a heading belong to it, even if they hold a number."""
    while block and block[-1].kinds[0] == TEXT and shape.cells_of(block[-1], TEXT):
        block.pop()


def _without_notes(rows: list[Row], shape: RowShape) -> list[Row]:
    """Drops lines of prose, and footnotes and totals at the end. Other text stays, to be refused later."""
    rows = [row for row in rows if shape.fits(row) or not _is_prose(row, shape)]
    start = next((index for index, row in enumerate(rows) if VALUE in row.kinds), len(rows))
    end = len(rows)
    if shape.columns[0] == 0:  # Names and values after a blank line are a footer, not rows with a bad cell.
        last = max((index for index, row in enumerate(rows) if row.kinds[0] != TEXT), default=end)
        if last + 1 < end and rows[last + 1].line > rows[last].line + 1:
            end = last + 1
    while end > start + 1 and TEXT in (row := rows[end - 1]).kinds:
        if shape.fits(row) and not is_summary(row, rows[start : end - 1], shape.columns):
            break
        end -= 1
    return rows[start:end]


def _is_prose(row: Row, shape: RowShape) -> bool:
    return TEXT in row.kinds and shape.width > 1 and (shape.spaced or len(row.cells) == 1)


def check_widths(layout: TableLayout) -> None:
    """Refuses a row with a separator too many or too few, which shifts it into the wrong columns."""
    shape, standard = layout.shape, "header" if layout.header_lines else "table"

    def is_long(row: Row) -> bool:
        extra = row.kinds[shape.width :].lstrip(MISSING)
        return extra.startswith(VALUE) or bool(extra and shape.cells_of(row, TEXT))

    if long := [row for row in layout.rows if is_long(row)]:
        remedy = f"omit {lines_text(row.line for row in long)} (--skip {_listed(long)})"
        if 2 * len(long) > len(layout.rows):
            remedy = "read the columns without names (--header 0)"
        raise TableError(
            f"Line {long[0].line} has {len(long[0].cells)} fields, but the {standard} has {shape.width}. "
            f"Quote values that hold the separator, state it (--separator), or {remedy}."
        )
    if short := [row for row in layout.rows if shape.spaced and len(row.cells) <= shape.columns[-1]]:
        raise TableError(
            f"Line {short[0].line} has too few fields, and spaces cannot show which are missing. Write NA in "
            f"the gaps, or omit {lines_text(row.line for row in short)} (--skip {_listed(short)})."
        )


def _listed(rows: list[Row]) -> str:
    return lines_text(row.line for row in rows).partition(" ")[2].replace(" ", "")


def label_of(row: Row) -> re.Match[str] | None:
    return (
        _LABEL.fullmatch(str(next(cell for cell in row.cells if cell != ""))) if TEXT in row.kinds else None
    )


def is_summary(row: Row, above: list[Row], columns: list[int]) -> bool:
    """Whether a row labelled Total, Mean or the like is one, and not data that happens to have that name.

    It is if its label stands where a value should, or its numbers are what the label says.
    """
    label = label_of(row)
    if row.kinds.index(TEXT) == columns[0] and (label or str(row.cells[columns[0]]).endswith(":")):
        return True
    if label is None or label.lastindex is None:
        return False
    statistics = list(_STATISTICS.values())[label.lastindex - 1]
    rows = [*(each for each in above if not label_of(each)), row]

    def agrees(at: int) -> bool:
        cells = [each.cells[at] for each in rows if each.kinds[at : at + 1] == VALUE]
        for reading in interpretations(cells).values():
            values, stated = reading[:-1][np.isfinite(reading[:-1])], reading[-1]
            rounding = min(0.5 / 10 ** len(f"{stated:.15g}".partition(".")[2]), 0.02 * abs(stated))
            if len(values) > 1 and any(np.isclose(f(values), stated, 1e-3, rounding) for f in statistics):
                return True
        return False

    filled = [at for at in columns if row.kinds[at : at + 1] == VALUE][:10]
    return 2 * sum(map(agrees, filled)) >= len(filled)
