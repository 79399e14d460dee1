"""A table as a series: which column is its time, and the values with their times."""

import re
from itertools import compress

import numpy as np

from utpa_sim.tables.cells import TableError, quoted
from utpa_sim.tables.dates import moments_of, read_dates
from utpa_sim.tables.header import TIME_WORD
from utpa_sim.tables.numbers import RawColumn
from utpa_sim.tables.table import Selection, Table

_PARTS = {
    "year": "year|yr|yyyy|jahr|année|año",
    "quarter": "quarter|qtr|q|quartal",
    "month": "month|mon?|mm|monat|mois|mes",
    "day": "day|dy|dd|tag|jour|día",
    "hour": "hour|hr|hh|time|stunde|heure|hora",
}


def _part(table: Table, part: str) -> str | None:
    return next((name for name in table.names if re.fullmatch(_PARTS[part], name, re.IGNORECASE)), None)


def _finer_parts(table: Table, time: str) -> list[str]:
    """The columns that complete a year: its month, day and hour, or its quarter. Or the hour of a date."""
    column, hour = table.read(time), _part(table, "hour")
    if column.holds_dates:
        return [hour] if hour and hour != time and len(np.unique(column.values)) < len(column.values) else []
    if time != _part(table, "year"):
        return []
    found = []
    for part in ("month", "day", "hour"):
        if (name := _part(table, part)) is None:
            break
        found.append(name)
    return found or list(filter(None, [_part(table, "quarter")]))


def time_column(table: Table, value: str) -> str | None:
    """The column that surely orders the rows, if any. Sorting by another would scramble the series."""

    def evidence(name: str) -> int:
        try:
            column = table.read(name)
        except TableError:
            return 3 * bool(TIME_WORD.search(name))  # Its error must be seen, and not stepped round.
        if column.holds_dates or _finer_parts(table, name):
            return 4
        times = column.values[~np.isnan(column.values)]
        is_named = TIME_WORD.search(name)
        # Months or hours that start again fall once. Shuffled or reversed rows fall often.
        if is_named and len(np.unique(times)) == len(times) and np.count_nonzero(np.diff(times) < 0) != 1:
            return 2
        return int((np.diff(times) > 0).all())

    best = max((name for name in table.numeric_names if name != value), key=evidence, default=None)
    return best if best and evidence(best) else None


def series_in(table: Table, value: str, time: str | None) -> tuple[Selection, bool]:
    """Times beside values, and whether the times are dates. With no time column, the rows are counted."""
    chosen, present = table.select(value), ~np.isnan(table.read(value).values)
    if time is None:
        values = np.column_stack([np.flatnonzero(present), chosen.values])
        return Selection((f"index of {value}", value), values, chosen.notices), False
    parts = [name for name in _finer_parts(table, time) if name != value]
    if not parts:
        return table.select(time, value), table.read(time).holds_dates
    cells = [table.cells(name) for name in (time, *parts)]
    if table.read(time).holds_dates:
        days = moments_of(table.read(time).values).astype("datetime64[D]").astype(str)
        texts = [day + _clock(hour) for day, hour in zip(days.tolist(), cells[1], strict=True)]
    else:
        is_quarterly = parts[0] == _part(table, "quarter")
        texts = [_date(is_quarterly, *each) for each in zip(*cells, strict=True)]
    lines = list(compress(table.lines, present))
    dates = RawColumn(" and ".join([time, *parts]), lines, list(compress(texts, present)))
    values = np.column_stack([read_dates(dates, None)[0], chosen.values])
    notice = f"The dates come from the columns {', '.join(map(quoted, [time, *parts]))}."
    return Selection(("date", value), values, (*chosen.notices, notice)), True


def _date(is_quarterly: bool, year: str, month: str, day: str = "", hour: str = "") -> str:
    if is_quarterly and re.fullmatch("[Qq]?[1-4]", month):
        month = str(3 * int(month[-1]) - 1)  # Its middle.
    date = f"{day} {month} {year}" if month.isalpha() else f"{year} {month} {day}"
    return date.strip() + _clock(hour)


def _clock(hour: str) -> str:
    return f" {hour}" if ":" in hour else f" {hour}:00" if hour else ""
