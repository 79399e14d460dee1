"""Find the header and the data among titles, units, totals and footnotes."""

import re
from typing import NamedTuple

from utpa_sim.tables.cells import Cell, Row, TableError, counted, is_missing, is_text, is_value, quoted
from utpa_sim.tables.files import Grid

_SUMMARY = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt|mean|median|average|avg"
    r"|mittelwert|moyenne|min(?:imum)?|max(?:imum)?|sd|std|stdev|count)\s*:?",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/°%²³^].*|[kmcµMG]?(?:m|g|s|Pa|W|V|A|Hz|N|J|L)|pp[mb]|yrs?|years|days|min|h|K|USD|EUR"
)


class Layout(NamedTuple):
    names: list[str]
    rows: list[Row]
    notices: list[str]


def _at(row: Row, column: int) -> Cell:
    return row.cells[column] if column < len(row.cells) else ""


def _value_columns(rows: list[Row]) -> list[int]:
    """The columns that hold mostly numbers or dates."""
    sample = [row for row in rows[:: len(rows) // 300 + 1] if any(map(is_value, row.cells))]
    columns = []
    for column in range(max((len(row.cells) for row in sample), default=0)):
        cells = [_at(row, column) for row in sample]
        values = sum(map(is_value, cells))
        if values and values >= sum(map(is_text, cells)):
            columns.append(column)
    return columns


def _header(above: list[Row], columns: list[int], width: int) -> int | None:
    """The index of the row that names most columns; the last such, so that group names lose."""

    def score(index: int) -> tuple[int, bool, int]:
        cells = [_at(above[index], column) for column in columns]
        units = all(is_missing(cell) or _UNIT.fullmatch(str(cell)[:100]) for cell in cells)
        return sum(map(is_text, cells)), not units, index

    if not above:
        return None
    best = max(range(len(above)), key=score)
    last = above[-1]
    if score(best)[0] < len(columns) and len(last.cells) >= width and is_text(last.cells[0]):
        # Names such as `year,2020,2021` look like data but for their first cell.
        return len(above) - 1 if score(best)[0] <= score(len(above) - 1)[0] else best
    is_title = len(above[best].cells) == 1 and width > 1
    return best if score(best)[0] and not is_title else None


def _names(cells: list[Cell], width: int) -> list[str]:
    names: list[str] = []
    for column in range(width):
        cell = cells[column] if column < len(cells) else ""
        stem = f"{cell:g}" if isinstance(cell, float) else " ".join(str(cell).split())[:100]
        stem = (stem.lstrip("# ") if column == 0 else stem) or f"column {column + 1}"
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names


def _is_summary(row: Row) -> bool:
    label = next(cell for cell in row.cells if cell != "")
    return isinstance(label, str) and _SUMMARY.fullmatch(label) is not None


def find_layout(grid: Grid) -> Layout:
    rows = grid.rows
    if not rows:
        raise TableError("The file is empty.")
    columns = _value_columns(rows)

    def is_data(row: Row, needed: int) -> bool:
        cells = [_at(row, column) for column in columns]
        return sum(map(is_value, cells)) >= needed and not any(map(is_text, cells))

    starts = (index for needed in (2, 1) for index, row in enumerate(rows) if is_data(row, needed))
    start = next(starts, None)
    if start is None:
        raise TableError("The file has no rows of numbers.")
    header = _header(rows[:start], columns, len(rows[start].cells))

    notices = []
    if header is None:
        notices.append("No header was found, so the columns are called 'column 1', 'column 2' and so on.")
        skipped, header_cells = start, []
    else:
        skipped, header_cells = header, rows[header].cells
        # Between the header and the first full row lie units, and data with gaps.
        start = next(i for i in range(header + 1, start + 1) if any(map(is_value, rows[i].cells)))
        if start > header + 1:
            notices.append(
                f"Line {rows[header + 1].line}, below the header, holds no numbers and was skipped."
            )
    if skipped:
        notices.append(f"Skipped {counted(skipped, 'line')} above the table.")

    body = [
        row for row in rows[start:] if row.cells != header_cells and not str(row.cells[0]).startswith("# ")
    ]
    while len(body) > 1:
        last = body[-1]
        is_footnote = not any(map(is_value, last.cells)) and any(map(is_text, last.cells))
        if not (is_footnote or _is_summary(last)):
            break
        label = next(cell for cell in body.pop().cells if cell != "")
        notices.append(f"Line {last.line} ({quoted(label)}) is not data and was skipped.")
    for row in body:
        if str(row.cells[0]).casefold().startswith(("subtotal", "sub-total")):
            raise TableError(f"Line {row.line} is a subtotal among the data: remove such rows.")

    if header is not None and grid.separator is not None:
        _check_widths(body, len(header_cells), columns, grid.separator)
    width = max(len(header_cells), max((len(row.cells) for row in body), default=0))
    return Layout(_names(header_cells, width), body, notices[:10])


def _check_widths(body: list[Row], width: int, columns: list[int], separator: str) -> None:
    """An unquoted separator inside a value shifts the rest of its row into the wrong columns."""
    for row in body:
        if len(row.cells) > width:
            hint = (
                "If numbers or text contain commas, quote them" if separator == "," else "Name every column"
            )
            raise TableError(
                f"Line {row.line} has {len(row.cells)} fields, but the header has {width}. {hint}."
            )
        if separator == " " and len(row.cells) < width and len(columns) > 1:
            raise TableError(f"Line {row.line} has too few fields, and spaces cannot show which are missing.")
