"""Dates become decimal years, and times of day become hours."""

import re
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from utpa_sim.support import Floats
from utpa_sim.tables.cells import Cell, quoted
from utpa_sim.tables.numbers import RawColumn, strings

DateOrder = Literal["day-first", "month-first"]

_ORDER_OPTION = "(--date-order day-first or month-first)"
_FORMS = ("%Y %m %d", "%d %b %Y", "%b %d %Y")
_MONTH_FORMS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b")
_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)? ?([a-z]{1,5})? ?(?:([-+])(\d\d?):?(\d\d)?)?$"
_ZONES = {  # Hours ahead of UTC, for the names that have one meaning.
    **dict.fromkeys(["", "z", "ut", "utc", "gmt", "wet"], 0),
    "west": 1,
    "cet": 1,
    "mez": 1,
    "cest": 2,
    "mesz": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "jst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}
_BESIDE = {"cdt": {"cst": -6}, "gmt": {"bst": 1}}  # Names that their other season settles.


def decimal_year(moment: datetime) -> float:
    """1 January 2001 is 2001.0014: a date without a time stands for its noon."""
    return float(_decimal_years(np.datetime64(moment, "us"), whole_days=True))


def _decimal_years(moments: Any, whole_days: bool) -> Floats:
    years, day = moments.astype("datetime64[Y]"), np.timedelta64(1, "D")
    length = ((years + 1).astype("datetime64[D]") - years) / day
    return 1970 + years.astype(int) + ((moments - years) / day + 0.5 * whole_days) / length


def moments_of(years: ArrayLike) -> NDArray[np.datetime64]:
    """The inverse of `decimal_year`, to the second."""
    whole, fraction = np.divmod(np.asarray(years, float), 1)
    start = (whole - 1970).astype(int).astype("datetime64[Y]")
    seconds = ((start + 1).astype("datetime64[s]") - start).astype(float)
    return start + np.rint(fraction * seconds).astype("timedelta64[s]")


def dates_in_numbers(name: str, values: Floats) -> list[Cell] | None:
    """Dates that a column called "date" holds as 20240131, or as a spreadsheet's day count."""
    if not re.search(r"(?<![a-z])(date|datum)(?![a-z])", name, re.IGNORECASE):
        return None
    if ((values >= 10_000) & (values < 80_000)).all():
        return [str(datetime(1899, 12, 30) + timedelta(days=value)) for value in values.tolist()]
    if ((values > 15_000_000) & (values < 30_000_000) & (values % 1 == 0)).all():
        return [f"{day // 10_000}-{day // 100 % 100}-{day % 100}" for day in map(int, values)]
    return None


def durations_in_dates(cells: list[Cell]) -> list[Cell] | None:
    """A workbook counts days from 1900, so it gives 30 hours in a cell of times as a date in that year."""
    if not all(re.match(r"1900-|\d+:", str(cell)) for cell in cells):
        return None
    dated = [str(cell) for cell in cells if str(cell).startswith("1900-")]
    if len(dated) == len(cells) and (max(dated) >= "1900-03" or not any(":" in cell for cell in dated)):
        return None

    def duration(cell: str) -> str:
        moment = datetime.fromisoformat(cell)
        leap_day = moment.month > 2  # Spreadsheets count a 29 February 1900.
        return f"{moment.timetuple().tm_yday + leap_day} days {moment.time()}"

    return [duration(str(cell)) if str(cell).startswith("1900-") else cell for cell in cells]


def _clock(column: RawColumn, text: Any) -> tuple[Floats, Floats]:
    """The seconds since midnight and the zone's offset in seconds. A column in one named zone stays in it."""
    codes, distinct = text.factorize()
    parts = distinct.str.replace(",", ".").str.extract(f"^{_CLOCK}")
    hour, minute, second, zone_hour, zone_minute = parts[[0, 1, 2, 6, 7]].astype(float).T.to_numpy()
    hour = np.where(parts[3].isna(), hour, hour % 12 + 12 * (parts[3] == "pm"))
    offset = np.where(parts[5] == "-", -60, 60) * (60 * np.nan_to_num(zone_hour) + np.nan_to_num(zone_minute))
    names, has_offset = parts[4].fillna(""), parts[5].notna()
    if names[names != ""].nunique() > 1 or has_offset.any():
        zones = _ZONES | {
            name: hours for other in set(names) for name, hours in _BESIDE.get(other, {}).items()
        }
        offset = np.where(has_offset, offset, 3600 * names.map(zones).astype(float))
        cause = "names a time zone that is unknown or has several meanings. Write its offset, as in UTC-6"
        column.refuse(np.isnan(offset)[codes], cause)
    return (3600 * hour + 60 * minute + np.nan_to_num(second))[codes], offset[codes]


def read_times(column: RawColumn) -> tuple[Floats, list[str]]:
    """Times of day, and durations such as 30:15 or 1 days 06:15:00."""
    text = strings(column.cells).str.lower()
    days = text.str.replace(r"^(-?\d+) day.*|^.*", r"0\1", regex=True).str.replace("0-", "-").astype(float)
    clock = text.str.replace(r"^-?\d+ days?$", "0:00", regex=True)
    clock = clock.str.replace(r"^.*days?,? \+?", "", regex=True)
    seconds, offsets = _clock(column, clock)
    hours = 24 * days.to_numpy() + (seconds - offsets) / 3600
    column.refuse(np.isnan(hours), "is not a time (--missing names what marks a gap)")
    return hours, [f"{quoted(column.name)} holds times, read as hours: {column.cells[0]} is {hours[0]:.6g}."]


def _parsed(text: Any, form: str) -> Any:
    import pandas as pd

    return pd.to_datetime(text, format=form, errors="coerce").to_numpy("datetime64[us]")


def _with_centuries(column: RawColumn, text: Any, stated: DateOrder | None) -> Any:
    """Two-digit years count from 1940 to 2039, once it is clear that they are years."""
    short = (text.str.fullmatch(r"\w+ (\w+ )?\d\d") & ~text.str.contains(r"\d{4}")).to_numpy(bool)
    months = text.str[:3]
    is_monthly = (
        text.str.fullmatch(r"[a-z]+ \d\d").all() and (months != months.shift()).all() and len(text) > 2
    )
    if stated is None and not is_monthly:
        cause = (
            "has no four-digit year, so its last number could be a day. If it is the year, state the order"
        )
        column.refuse(short, f"{cause} {_ORDER_OPTION}")
    full = text.str.replace(r" ([4-9]\d)$", r" 19\1", regex=True)
    full = full.str.replace(r" (\d\d)$", r" 20\1", regex=True)
    return full.where(short, text)


def _year_last(column: RawColumn, text: Any, stated: DateOrder | None) -> Any:
    """Dates such as 01/02/2024, in the order that is stated or that the column proves."""
    days, months = _parsed(text, "%d %m %Y"), _parsed(text, "%m %d %Y")
    only_days, only_months = np.isnat(months) & ~np.isnat(days), np.isnat(days) & ~np.isnat(months)
    is_decided = only_days.any() or only_months.any() or "." in str(column.cells[0])[:3]
    if stated is None and not is_decided:
        cause = f"could have the day or the month first. State the date order {_ORDER_OPTION}"
        column.refuse(~np.isnat(days) & (days != months), cause)
    if stated == "month-first" or (stated is None and only_months.any()):
        column.refuse(only_days, f"does not have the month first {_ORDER_OPTION}")
        return months
    column.refuse(only_months, f"does not have the day first {_ORDER_OPTION}")
    return days


def read_dates(column: RawColumn, stated: DateOrder | None) -> tuple[Floats, list[str]]:
    text = strings(column.cells).str.lower()
    time = text.str.replace(r"^.*?[ t](\d\d?:\d\d.*)$|^.*$", r"\1", regex=True)
    date = text.str.replace(r",?[ t]\d\d?:\d\d.*", "", regex=True).str.replace(r"[-/., ]+", " ", regex=True)
    date = _with_centuries(column, date.str.replace(r"([a-z]{3})[a-z]+", r"\1", regex=True), stated)

    days = _year_last(column, date, stated).copy()
    for form in (*_FORMS, *_MONTH_FORMS):
        if (left := np.isnat(days)).any():  # A month stands for its 15th.
            days[left] = _parsed(date[left], form) + np.timedelta64(14 * (form in _MONTH_FORMS), "D")
    seconds, offsets = _clock(column, time.replace("", "0:00"))
    cause = "is not a date with a day, a month and a year. Mend it, or omit its line (see --skip)"
    column.refuse(np.isnat(days) | ~(seconds <= 86_400), cause)
    moments = days + np.rint(1e6 * (seconds - offsets)).astype("timedelta64[us]")
    years = _decimal_years(moments, whole_days=not seconds.any())
    return years, [f"{quoted(column.name)} holds dates, read as years: {days[0]!s:.10} is {years[0]:.4f}."]
