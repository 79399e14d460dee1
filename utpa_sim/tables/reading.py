"""`read_table`: any source, and the user's corrections."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.files import read_bytes
from utpa_sim.tables.cells import MAX_BYTES, MAX_LINES, Corrections, RawTable, TableError, quoted, tidy
from utpa_sim.tables.dates import DateOrder
from utpa_sim.tables.numbers import DecimalMark
from utpa_sim.tables.sheets import WORKBOOK_SIGNATURES, read_frame, read_workbook
from utpa_sim.tables.table import Table
from utpa_sim.tables.text import decoded_lines, read_text

if TYPE_CHECKING:
    from pandas import DataFrame


def read_table(
    source: "str | os.PathLike[str] | bytes | BinaryIO | DataFrame",
    *,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    header: int | None = None,
    skip: str | Iterable[int] = (),
    separator: str | None = None,
    encoding: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    keep: str | float | Iterable[str | float] = (),
) -> Table:
    """The Table in `source`: text or a workbook as a path, a binary file or bytes, or else a DataFrame.

    It may have 20 MB, 200,000 rows, 500 columns and 2,000,000 cells. Whatever is not stated is found from the
    content, and `Table.summary` says what was found.

    Lines count from 1. `header` is the line with the names, or 0 for none, and `skip` is a list of lines or
    text such as "1-3,17". `sheet` names a workbook's sheet, and `encoding` a text's, such as "cp1251".
    `separator` is "comma", "semicolon", "tab", "bar", "space", "none" or any one character. `decimal` is "."
    or ",", and `date_order` "day-first" or "month-first". `missing` lists what marks a gap, and `keep` values
    that are data, though they look like a code for a gap.
    """
    if decimal not in (None, ".", ","):
        raise TableError(f"decimal must be '.' or ',', not {decimal!r}.")
    if date_order not in (None, "day-first", "month-first"):
        raise TableError(f"date_order must be 'day-first' or 'month-first', not {date_order!r}.")
    corrections = Corrections(
        None if header is None else whole_number("header", header, 0, MAX_LINES),
        _lines(skip),
        _marks(missing),
        _marks(keep),
    )
    if hasattr(source, "iloc"):
        return Table(read_frame(source, corrections), decimal, date_order)
    data = _content(source)
    if data.startswith(WORKBOOK_SIGNATURES):
        return Table(read_workbook(data, sheet, corrections), decimal, date_order)
    if sheet is not None:
        raise TableError("A sheet was named, but this is a text file, which has none (see --sheet).")
    return Table(read_text(data, encoding, separator, corrections), decimal, date_order)


def raw_lines(
    data: bytes, count: int, *, sheet: str | None = None, encoding: str | None = None
) -> tuple[list[str], tuple[str, ...]]:
    """A file's first lines and its sheets, to show where `read_table` finds no table."""
    if data.startswith(WORKBOOK_SIGNATURES):
        grid = read_workbook(data, sheet, Corrections())
    else:
        grid = RawTable([], "", Corrections(), decoded_lines(data, encoding)[0])
    return [grid.raw_line(line) for line in range(1, min(count, grid.last_line) + 1)], grid.sheets


def _marks(given: str | float | Iterable[str | float]) -> frozenset[str]:
    marks = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return frozenset(tidy(str(mark)).casefold() for mark in marks) - {""}


def _lines(skip: str | Iterable[int]) -> frozenset[int]:
    if not isinstance(skip, Iterable):
        raise TableError(
            f"skip names lines: write '1-{skip}' for the first {skip}, or [{skip}] for that one."
        )
    if not isinstance(skip, str):
        return frozenset(whole_number("A line to skip", line, 1, MAX_LINES) for line in skip)
    lines: set[int] = set()
    for part in re.sub(r" *[-–] *", "-", skip).replace(",", " ").split():
        span = re.fullmatch(r"([1-9]\d{0,6})(?:-([1-9]\d{0,6}))?", part)
        first, last = (int(span[1]), min(int(span[2] or span[1]), MAX_LINES)) if span else (1, 0)
        if last < first:
            raise TableError(
                f"Cannot skip {quoted(part)}: write lines, counted from 1, as in 1-3,17 (see --skip)."
            )
        lines.update(range(first, last + 1))
    return frozenset(lines)


def _content(source: str | os.PathLike[str] | bytes | BinaryIO) -> bytes:
    if isinstance(source, str | os.PathLike):
        try:
            source = read_bytes(source, MAX_BYTES)
        except UncertaintyError as error:
            raise TableError(str(error)) from None
    data = source.read(MAX_BYTES + 1) if hasattr(source, "read") else source
    if not isinstance(data, bytes):
        raise TableError(f"Give a path, a binary file, bytes or a DataFrame, not {type(source).__name__}.")
    if len(data) > MAX_BYTES:
        raise TableError(f"The file is larger than {MAX_BYTES // 10**6} MB, the limit for a table.")
    return data
