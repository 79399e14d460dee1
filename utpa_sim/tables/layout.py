"""Finds the block of data, the longest run of rows with one numeric shape, without its notes and totals."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from utpa_sim.tables.cells import MISSING, TEXT, VALUE, RawTable, Row, TableError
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


class TableLayout(NamedTuple):
    names: list[str]
    header_lines: list[int]
    rows: list[Row]
    shape: RowShape  # Its width is the number of fields that a row should have.

    @property
    def named(self) -> bool:
        return bool(self.header_lines) and len(self.rows[0].cells) <= self.shape.width


def find_layout(grid: RawTable) -> TableLayout:
    if not grid.rows:
        raise TableError(
            "Every line is skipped (see --skip)." if grid.corrections.skip else "The file is empty."
        )
    if grid.is_frame:
        names = unique_names(grid.rows[0].cells, len(grid.rows[0].cells))
        return TableLayout(names, [1], grid.rows[1:], RowShape([], len(names), False))
    stated, spaced = grid.corrections.header, grid.separator == " "
    rows = [row for row in grid.rows if row.line > (stated or 0) and not _is_comment(row)]
    if stated and not any(VALUE in row.kinds for row in rows):
        raise TableError(f"There are no rows of numbers below line {stated:,} (see --header).")
    run = _run(rows, spaced, first=bool(stated))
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
        raise TableError("The file has no rows of numbers.")
    width = len(header.cells) or (shape.width if spaced else max(len(row.cells) for row in body))
    # Between spaces, the words after the last column are one remark.
    widest = width if spaced else max(width, *(len(row.cells) for row in body))
    return TableLayout(unique_names(header.cells, widest), header.lines, body, shape._replace(width=width))


def _is_comment(row: Row) -> bool:
    return str(row.cells[0]).partition(" ")[0] in ("#", "##")


def _run(rows: list[Row], spaced: bool, first: bool) -> list[Row]:
    """The longest run of rows with text in the same places, or the first under a stated header."""

    def outline(row: Row) -> str | None:
        filled = row.kinds.replace(MISSING, VALUE)
        return None if VALUE not in row.kinds else filled if spaced else filled.rstrip(VALUE)

    runs = [list(run) for key, run in groupby(rows, outline) if key is not None]
    if not runs:
        raise TableError("The file has no rows of numbers.")
    if first:
        return next((run for run in runs if len(run) > 1), runs[0])
    return max(runs, key=lambda run: (len(run), run[0].kinds.count(VALUE), run[0].line))


def _block(rows: list[Row], inside: int, shape: RowShape) -> list[Row]:
    """The rows around line `inside`, as far as another table's heading. A bad cell does not end them."""
    block: list[Row] = []
    headings = set()
    unbroken = previous = 0  # The full rows since the last blank line or title, and the last row's line.
    for row in rows:
        if row.line > previous + 1 or (len(row.cells) == 1 < shape.width):
            unbroken = 0
        previous = row.line
        if shape.is_heading(row) and tuple(row.cells) in headings:
            continue
        if shape.is_heading(row) and unbroken < min(2, shape.width) and not (shape.width == 1 and block):
            if row.line > inside:
                break
            headings.add(tuple(row.cells))
            block = []
        else:
            block.append(row)
            unbroken += 2 * shape.is_full(row) if headings else shape.is_full(row)
    return block


def _without_notes(rows: list[Row], shape: RowShape) -> list[Row]:
    """Drops lines of prose, and footnotes and totals at the end. Other text stays, to be refused later."""
    rows = [row for row in rows if shape.fits(row) or not _is_prose(row, shape)]
    start = next((index for index, row in enumerate(rows) if VALUE in row.kinds), len(rows))
    end = len(rows)
    while end > start + 1 and TEXT in (last := rows[end - 1]).kinds:
        if shape.fits(last) and not is_summary(last, rows[start : end - 1], shape.columns):
            break
        end -= 1
    return rows[start:end]


def _is_prose(row: Row, shape: RowShape) -> bool:
    return TEXT in row.kinds and shape.width > 1 and (shape.spaced or len(row.cells) == 1)


def check_widths(layout: TableLayout) -> None:
    """Refuses a row with a separator too many or too few, which shifts it into the wrong columns."""
    shape, standard = layout.shape, "header" if layout.header_lines else "table"
    for row in layout.rows:
        extra = row.kinds[shape.width :].lstrip(MISSING)
        if extra.startswith(VALUE) or (extra and shape.cells_of(row, TEXT)):
            raise TableError(
                f"Line {row.line} has {len(row.cells)} fields, but the {standard} has {shape.width}. "
                "Quote values that hold the separator, state it (--separator), "
                f"or omit the line (--skip {row.line})."
            )
        if shape.spaced and len(row.cells) <= shape.columns[-1]:
            raise TableError(
                f"Line {row.line} has too few fields, and spaces cannot show which are missing "
                f"(--skip {row.line} omits it)."
            )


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
        for reading in interpretations(
            [each.cells[at] for each in rows if each.kinds[at : at + 1] == VALUE]
        ).values():
            values, stated = reading[:-1][np.isfinite(reading[:-1])], reading[-1]
            rounding = min(0.5 / 10 ** len(f"{stated:.15g}".partition(".")[2]), 0.02 * abs(stated))
            if len(values) > 1 and any(np.isclose(f(values), stated, 1e-3, rounding) for f in statistics):
                return True
        return False

    filled = [at for at in columns if row.kinds[at : at + 1] == VALUE][:10]
    return 2 * sum(map(agrees, filled)) >= len(filled)
