"""Delimited text, read and written. The separator is the one that gives the best table."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import chardetng_py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.tables.cells import (
    MAX_LINES,
    PLUS_MINUS,
    TOO_LARGE,
    VALUE,
    Corrections,
    RawTable,
    Row,
    TableError,
    collect,
    kind_of,
    quoted,
)
from utpa_sim.tables.layout import find_layout

# In order of preference. A space stands for any run of spaces and tabs.
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " ", "none": "\x1f"}
_SAMPLE_LINES = 500
_SPACED_BAR = re.compile(rf" (?:{PLUS_MINUS}) +")
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-16's mark starts UTF-32's


def decoded_lines(data: bytes, encoding: str | None) -> tuple[list[str], str]:
    """The lines, and the encoding that was used."""
    if len(data) <= 4 and not re.search(rb"\w", data):
        raise TableError("The file is empty.")
    used = encoding or _encoding_of(data)
    refusal = TableError(
        f"This is not a table in {used} text, nor a workbook. "
        "If it is other text, state its encoding (--encoding utf-16-le, for one)."
    )
    try:
        text = data.decode(used, "strict" if encoding else "replace").removeprefix("\ufeff").rstrip("\x1a")
    except UnicodeError:
        raise refusal from None
    except (LookupError, ValueError):
        raise TableError(
            f"There is no encoding {quoted(encoding)}; give one such as cp1251 (see --encoding)."
        ) from None
    control_characters = re.findall(r"[\0-\b\x0e-\x1a\x1c-\x1f]", text[:4000])
    if len(control_characters) > len(text[:4000]) / 30:
        raise refusal
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise TableError(TOO_LARGE)
    return io.StringIO(text, newline=None).readlines() or [""], used


def _encoding_of(data: bytes) -> str:
    """The one that a byte-order mark declares, or else Firefox's guess."""
    for declared in _WIDE_ENCODINGS:
        if data.startswith("\ufeff".encode(declared)):
            return declared
    # Rows of ASCII are no evidence, and would take seconds. A Western domain makes Windows-1252 win a tie.
    evidence = b"\n".join(line for line in data.splitlines() if not line.isascii()) + b"\n"
    return chardetng_py.detect(evidence, allow_utf8=True, tld=b"fr").lower()


def read_text(data: bytes, encoding: str | None, separator: str | None, corrections: Corrections) -> RawTable:
    lines, used = decoded_lines(data, encoding)
    if declared := re.fullmatch(r'"?sep=([^\s"\w]|\t)"?\n', lines[0]):  # Excel's convention.
        separator, corrections = separator or declared[1], replace(corrections, skip=corrections.skip | {1})
    mark = SEPARATORS.get(separator, separator) if separator else _best_separator(lines, corrections)
    if len(mark) != 1 or mark in '"\r\n':
        raise TableError(
            f"The separator must be one character, or one of {', '.join(SEPARATORS)} (see --separator)."
        )
    name = next((name for name, known in SEPARATORS.items() if known == mark), quoted(mark))
    grid = _grid(lines, mark, corrections, f"{used} text, separator {name}")
    if not encoding and not used.startswith("utf"):
        grid.notices.append(f"The file is not UTF-8, so it was read as {used} (--encoding states another).")
    return grid


def _grid(lines: Sequence[str], separator: str, corrections: Corrections, origin: str = "") -> RawTable:
    rows = list(collect(_split(lines, separator, corrections.skip), corrections))
    return RawTable(rows, origin, corrections, lines, separator)


def _split(lines: Sequence[str], separator: str, skip: frozenset[int]) -> Iterator[tuple[int, list[str]]]:
    content = (
        "" if number in skip or line.startswith("```") else line for number, line in enumerate(lines, 1)
    )
    if separator == " ":
        content = (_SPACED_BAR.sub("±", line.strip().expandtabs(1)) + "\n" for line in content)
    reader, line = csv.reader(content, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            # A cell of several lines may really be the rows that follow a stray quotation mark.
            inside = [later.strip().split(separator) for later in lines[line : reader.line_num - 1]]
            if reader.line_num > line:
                inside.append(lines[reader.line_num - 1].partition('"')[0].strip().split(separator))
            if len(inside) > 20 or any(len(row) > 1 and VALUE in map(kind_of, row) for row in inside):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise TableError(
            f"Line {line} opens a quotation mark that is not closed, or is too long (--skip {line} omits it)."
        ) from None


def _is_split(row: Row, line: str, separator: str) -> bool:
    """A tab left inside a cell shows that the commas around it are decimal marks."""
    return (len(row.cells) > 1 or separator in line) and not any("\t" in str(cell) for cell in row.cells)


def _best_separator(lines: list[str], corrections: Corrections) -> str:
    """Among the separators that split at least half of the rows, prefers a header, then nearly all rows."""
    sample = lines[: _SAMPLE_LINES + (corrections.header or 0)]
    found, settings = {}, set()
    for separator in SEPARATORS.values():
        try:
            layout = find_layout(_grid(sample, separator, corrections))
        except TableError:
            continue
        if layout.may_be_settings:
            settings.add(separator)
        if separator == SEPARATORS["none"]:
            is_one_column = "," not in layout.names[0] or "," not in found
            found[separator] = len(layout.rows) * is_one_column, layout.named
        elif wide := sum(_is_split(row, sample[row.line - 1], separator) for row in layout.rows):
            found[separator] = wide * (len(layout.names) > 1), layout.named
    if any(rows > 1 and named and each not in settings for each, (rows, named) in found.items()):
        found = {each: score for each, score in found.items() if each not in settings}
    most = max((rows for rows, _ in found.values()), default=0)
    ranks = {each: (named, rows >= 0.9 * most) for each, (rows, named) in found.items() if 2 * rows >= most}
    return max(ranks, key=ranks.__getitem__, default=",")


def csv_text(columns: Mapping[str, ArrayLike | list[str | float]]) -> str:
    """Numbers keep every digit, and dates are ISO. Text that would run as a formula gets an apostrophe."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    return output.getvalue()


def _cells(column: ArrayLike | list[str | float]) -> list[str | float]:
    if isinstance(column, list) and any(isinstance(cell, str) for cell in column):
        return [_inert(cell) if isinstance(cell, str) else cell for cell in column]
    array = np.asarray(column)
    return array.astype(str if array.dtype.kind == "M" else float).tolist()


def _inert(text: str) -> str:
    is_number = re.fullmatch(r"[+-](?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and not is_number else text
