"""Turn one column's cells into floats, deciding its notation from evidence and never by luck."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from dateutil import parser as date_parser  # type: ignore[import-untyped]

from utpa_sim.tables.cells import Cell, DecimalMark, TableError, as_number, is_date, quoted, unit_of

DateOrder = Literal["day-first", "month-first"]
MARKS: tuple[DecimalMark, ...] = (".", ",")

_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d+)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


class Column(NamedTuple):
    """The cells of a column that are not missing, with their lines."""

    name: str
    lines: list[int]
    cells: list[Cell]

    def where(self, index: int) -> str:
        return f"Line {self.lines[index]}, column {quoted(self.name)}: {quoted(self.cells[index])}"


def decimal_year(moment: datetime, whole_day: bool = True) -> float:
    """1 January 2001 is 2001.0014: a date without a time stands for its noon."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    days = (moment - datetime(moment.year, 1, 1)) / timedelta(days=1) + 0.5 * whole_day
    return moment.year + days / datetime(moment.year, 12, 31).timetuple().tm_yday


def proven_mark(cells: list[Cell]) -> DecimalMark | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        readable = [mark for mark in MARKS if as_number(cell, mark) is not None]
        if len(readable) == 1:
            return readable[0]
    return None


def _guess_mark(column: Column, doubtful: int, separator: str | None) -> tuple[DecimalMark, bool]:
    """For a column like 1,120: the decimal mark, and whether that deserves a notice."""
    example = str(column.cells[doubtful])
    seen: DecimalMark = "," if "," in example else "."
    texts = [cell.lstrip("+-") for cell in column.cells if isinstance(cell, str)]
    bare = [text for text in texts if text.isdecimal()]
    if any(len(text) > 3 for text in bare):
        return seen, False  # This file does not group thousands.
    # A program that writes 963 for 963.000 would write 1.12, not 1.120.
    padded = any(seen in text and text.endswith("0") for text in texts)
    grouped = padded and any(len(text) == 3 for text in bare)
    native: DecimalMark = "," if separator == ";" else "."
    if grouped and (seen, separator) != (".", ","):
        return ("." if seen == "," else ","), True
    if seen == native and not grouped:
        return seen, separator != ","
    small, large = sorted(as_number(example, mark) or 0.0 for mark in MARKS)
    raise TableError(
        f"{column.where(doubtful)} could be {small:g} or {large:g}. State the decimal mark (point or comma)."
    )


def read_numbers(
    column: Column,
    stated: DecimalMark | None,
    elsewhere: Callable[[], DecimalMark | None],
    separator: str | None,
) -> tuple[list[float], list[str]]:
    """`elsewhere` gives the mark that the table's other columns prove, if they agree."""
    cells, notices = column.cells, []
    mark = stated or proven_mark(cells)
    if mark is None:
        differ = (i for i, cell in enumerate(cells) if as_number(cell, ".") != as_number(cell, ","))
        doubtful = next(differ, None)
        mark = "." if doubtful is None else elsewhere()
        if doubtful is not None:
            tell = mark is not None and mark not in str(cells[doubtful])
            if mark is None:
                mark, tell = _guess_mark(column, doubtful, separator)
            if tell:
                example = cells[doubtful]
                notices.append(
                    f"In {quoted(column.name)}, {quoted(example)} was read as {as_number(example, mark):g}."
                )
    assert mark is not None

    values = []
    for index, cell in enumerate(cells):
        value = as_number(cell, mark)
        if value is None:
            other = as_number(cell, "," if mark == "." else ".") is not None
            cause = (
                f"does not use {mark!r} as its decimal mark, as the rest do" if other else "is not a number"
            )
            raise TableError(f"{column.where(index)} {cause}.")
        if not math.isfinite(value):
            raise TableError(f"{column.where(index)} is not a finite number.")
        values.append(value)

    units = {unit_of(cell) for cell in cells if isinstance(cell, str)}
    if len(units - {""}) > 1 or {"", "%"} <= units:
        raise TableError(f"The numbers in {quoted(column.name)} do not all have the same unit sign.")
    notices += [f"{quoted(column.name)} was read without its {unit} sign." for unit in units - {""}]
    return values, notices


def disguised_dates(name: str, values: list[float]) -> list[Cell] | None:
    """Dates that a column called "date" holds as 20240131, or as a spreadsheet's day count."""
    if not re.search(r"(?<![a-z])(date|datum)(?![a-z])", name, re.IGNORECASE):
        return None
    if all(10_000 <= value < 80_000 for value in values):
        return [_SPREADSHEET_EPOCH + timedelta(days=value) for value in values]
    if all(value.is_integer() and 15_000_000 < value < 30_000_000 for value in values):
        return [f"{day // 10_000}-{day // 100 % 100}-{day % 100}" for day in map(int, values)]
    return None


def _day_first(column: Column, stated: DateOrder | None) -> bool:
    matches = [(i, m) for i, cell in enumerate(column.cells) if (m := _YEAR_LAST.match(str(cell)))]
    for index, match in matches:
        if len(match[3]) != 4:
            raise TableError(f"{column.where(index)} has no four-digit year. Write dates as 2024-01-31.")
    days = [index for index, match in matches if int(match[1]) > 12]
    months = [index for index, match in matches if int(match[2]) > 12]
    if stated is None and matches and not days and not months and "." not in matches[0][1][0]:
        raise TableError(
            f"{column.where(matches[0][0])} could have the day or the month first. State the date order."
        )
    day_first = stated == "day-first" if stated else not months
    if against := (months if day_first else days):
        raise TableError(
            f"{column.where(against[0])} does not have the {'day' if day_first else 'month'} first."
        )
    return day_first


def _parse_date(text: str, day_first: bool) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if not re.search(r"\d{4}", text):
        raise ValueError("no century")
    # dateutil quietly swaps an impossible month with the day.
    if (match := re.match(r"\d{4}[-/.](\d+)", text)) and int(match[1]) > 12:
        raise ValueError("no such month")
    text = re.sub(r" (?![AP]M$|UTC$|GMT$)[A-Z]{2,5}$", "", text)  # Names such as CST are ambiguous.
    return date_parser.parse(
        text, dayfirst=day_first and bool(_YEAR_LAST.match(text)), default=datetime(1, 1, 15)
    )


def read_dates(column: Column, stated: DateOrder | None) -> tuple[list[float], list[str]]:
    day_first = _day_first(column, stated)
    moments = []
    for index, cell in enumerate(column.cells):
        try:
            if not is_date(cell):
                raise ValueError("not a date")
            moment = cell if isinstance(cell, datetime) else _parse_date(str(cell), day_first)
            decimal_year(moment)
        except (ValueError, OverflowError):
            raise TableError(f"{column.where(index)} is not a date with a four-digit year.") from None
        moments.append(moment)
    whole_days = all(moment.time() == datetime.min.time() for moment in moments)
    years = [decimal_year(moment, whole_days) for moment in moments]
    return years, [
        f"{quoted(column.name)} holds dates, read as years: {moments[0]:%Y-%m-%d} is {years[0]:.4f}."
    ]
