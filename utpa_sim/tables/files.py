"""From a file's bytes to rows of cells: encodings, separators and workbooks."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from typing import Any

from utpa_sim.tables.cells import Cell, Row, TableError, is_text, is_value, quoted, tidy

MAX_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 2_000_000

_SAMPLE_ROWS = 200
# In order of preference. A space stands for any run of them, and None for a single column.
_SEPARATORS = ("\t", ";", "|", ",", " ", None)
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass
class Grid:
    """The rows of a file that are not blank, with their line numbers."""

    rows: list[Row]
    separator: str | None = None
    sheets: tuple[str, ...] = ()
    notices: list[str] = field(default_factory=list)


def read_grid(data: bytes, sheet: str | None) -> Grid:
    if len(data) > MAX_BYTES:
        raise TableError(f"The file is larger than {MAX_BYTES // 10**6} MB, the limit for a table.")
    if data.startswith(b"PK\x03\x04"):
        return _workbook(data, sheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError("This is an old (.xls) or password-protected workbook: save it as .xlsx or CSV.")
    if sheet is not None:
        raise TableError("A sheet was named, but this is a text file, which has none.")
    return _delimited(data)


def _collect(numbered: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Row]:
    total = 0
    for line, raw in numbered:
        total += len(raw)
        if line > MAX_ROWS + _SAMPLE_ROWS or total > MAX_CELLS:
            raise TableError(
                f"The table is too large: the limit is {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
            )
        cells = [_cell(value) for value in raw]
        while cells and cells[-1] == "":
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise TableError(f"Line {line} has {len(cells):,} columns; the limit is {MAX_COLUMNS}.")
        if cells:
            yield Row(line, cells)


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return "" if value is None else str(value)


def _decode(data: bytes) -> tuple[str, list[str]]:
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8-sig")
    head = data[:2000]
    if encoding == "utf-8-sig" and head.count(0) > len(head) / 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    notices = []
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8-sig":
            raise TableError(
                "The file looks like UTF-16 or UTF-32 text, but is damaged or cut short."
            ) from None
        # Digits and separators are the same in every Windows code page; only names can come out wrong.
        text = data.decode("cp1252", errors="replace")
        notices.append("The file is not UTF-8, so it was read as Windows-1252.")
    text = text.rstrip("\x1a")
    if len(re.findall(r"[\x00-\x08\x0e-\x1f]", text[:4000])) > len(text[:4000]) / 30:
        raise TableError(
            "This is not a table: give a CSV or other delimited text file, or an .xlsx workbook."
        )
    return text, notices


def _split(text: str, separator: str | None) -> Iterator[tuple[int, list[str]]]:
    lines: Iterable[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator or "\x1f", skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num - line > 20 or any(_swallowed_rows(cell, separator) for cell in cells):
                raise TableError(f"Line {line} opens a quotation mark that is not closed.")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise TableError(f"Line {line} is too long, or opens a quotation mark that is not closed.") from None


def _swallowed_rows(cell: str, separator: str | None) -> bool:
    """Whether a cell of several lines is really the rows after a stray quotation mark."""
    if "\n" not in cell:
        return False
    later = [line.split(separator or "\x1f") for line in cell.split("\n")[1:]]
    return any(len(fields) > 1 and any(map(is_value, fields)) for fields in later)


def _plausibility(text: str, separator: str | None) -> tuple[bool, bool]:
    """Whether a separator gives rows of values, and whether a header of the same width lies above them."""
    try:
        rows = [row.cells for row in islice(_collect(_split(text, separator)), _SAMPLE_ROWS)]
    except TableError:
        return separator == ",", False  # Reading the file in earnest will report the cause.
    body = [cells for cells in rows if any(map(is_value, cells))]
    wide = [cells for cells in body if len(cells) > 1 or separator is None]
    if not wide or len(wide) < (len(body) + len(rows) - rows.index(body[-1]) - 1) / 2:
        return False, False
    width = Counter(map(len, wide)).most_common(1)[0][0]
    start = next(index for index, cells in enumerate(rows) if len(cells) == width and cells in wide)
    headers = [cells for cells in rows[:start] if len(cells) >= width and is_text(cells[width - 1])]
    if separator is None and headers and "," in str(headers[-1][0]):
        return False, False
    return True, bool(headers)


def _delimited(data: bytes) -> Grid:
    text, notices = _decode(data)
    text = re.sub(r"(?m)^```.*$", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    separator: str | None
    if stated := re.match(r'"?sep=([^\s"\w]|\t)"?(?=\n)', text):
        separator, text = stated[1], text[stated.end() :]
    else:
        scores = {separator: _plausibility(text, separator) for separator in _SEPARATORS}
        separator = max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else ","
    return Grid(list(_collect(_split(text, separator))), separator, notices=notices)


def _workbook(data: bytes, sheet: str | None) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TableError(f"The workbook unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB.")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles, which we skip.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return _sheet(book.worksheets, sheet)
    except TableError:
        raise
    except Exception as error:  # A damaged archive can raise almost anything from zipfile, zlib or XML.
        raise TableError(
            "The file is not a readable .xlsx workbook: save it again as .xlsx or CSV."
        ) from error


def _sheet(worksheets: list[Any], wanted: str | None) -> Grid:
    def rows(worksheet: Any) -> Iterator[Row]:
        worksheet.reset_dimensions()  # The size that a sheet declares is often wrong.
        return _collect(enumerate(worksheet.iter_rows(values_only=True), start=1))

    def has_values(worksheet: Any) -> bool:
        return sum(any(map(is_value, row.cells)) for row in islice(rows(worksheet), _SAMPLE_ROWS)) > 1

    filled = [each for each in worksheets if each.sheet_state == "visible" and has_values(each)]
    names = tuple(each.title for each in filled)
    if wanted is not None:
        filled = [each for each in worksheets if each.title.strip().casefold() == wanted.strip().casefold()]
        if not filled:
            listed = ", ".join(quoted(each.title) for each in worksheets[:20])
            raise TableError(f"There is no sheet {quoted(wanted)}; the workbook has {listed}.")
    notices = []
    if len(filled) > 1:
        notices.append(f"{len(filled)} sheets hold numbers; the first, {quoted(names[0])}, was read.")
    return Grid(list(rows((filled or worksheets)[0])), sheets=names, notices=notices)
