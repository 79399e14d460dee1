"""Tables that come in cells: workbooks, which calamine reads, and data frames."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from utpa_sim.tables.cells import (
    MAX_CELLS,
    TOO_LARGE,
    VALUE,
    Corrections,
    RawTable,
    Row,
    TableError,
    collect,
    quoted,
)

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 100_000_000
_MAX_AREA = 4 * MAX_CELLS
# calamine gives such a cell as empty. One of type "str" has been computed, and is empty text.
_UNSAVED_FORMULA = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<]*</f>(?:<v ?/>|<v></v>|</c>)')


def read_workbook(data: bytes, wanted: str | None, corrections: Corrections) -> RawTable:
    try:
        unsaved = False
        if data.startswith(b"PK"):
            _check_archive(archive := zipfile.ZipFile(io.BytesIO(data)))
            unsaved = any(_UNSAVED_FORMULA.search(archive.read(name)) for name in archive.namelist())
        grid = _sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), wanted, corrections)
        return replace(grid, has_unsaved_formulas=unsaved)
    except (TableError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A damaged file can raise almost anything, even a Rust panic.
        raise TableError(
            "The file is not a readable .xlsx, .xls or .ods workbook, or it has a password: "
            "save it as .xlsx or CSV."
        ) from error


def _check_archive(archive: zipfile.ZipFile) -> None:
    """calamine fills the rectangle around a sheet's values, so one stray value could take gigabytes."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TableError(f"The workbook unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB.")
    if "content.xml" in archive.namelist():
        _check_repeats(archive.read("content.xml"))
    for name in archive.namelist():
        height = width = 0
        for cell in re.finditer(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><[vif]', archive.read(name)):
            column = sum((letter - 64) * 26**place for place, letter in enumerate(cell[1][::-1]))
            height, width = max(height, int(cell[2])), max(width, column)
            if height * width > _MAX_AREA:
                raise TableError(f"{TOO_LARGE} A sheet has a value in {(cell[1] + cell[2]).decode()}.")


def _check_repeats(content: bytes) -> None:
    """In an .ods file one attribute can repeat a row or a cell a million times, and all sheets are filled."""
    area = size = row = rows = column = height = width = 0
    for element in re.split(rb"<table:(?:covered-)?(?=table(?:-row|-cell)?[\s>/])", content)[1:]:
        tag = element.partition(b">")[0]
        repeated = re.search(rb"""-repeated=["'](\d{1,12})""", tag)
        count = int(repeated[1]) if repeated else 1
        if tag.startswith(b"table-row"):
            row, rows, column = row + count, count, 0
        elif tag.startswith(b"table-cell"):
            column += count
            if b"value" in tag:
                height, width, size = row, max(width, column), size + rows * count * len(element)
        else:
            area, row, height, width = area + height * width, 0, 0, 0
        if area + height * width > _MAX_AREA or size > MAX_UNPACKED_BYTES:
            raise TableError(TOO_LARGE)


def _sheet(book: CalamineWorkbook, wanted: str | None, corrections: Corrections) -> RawTable:
    def rows(name: str, corrections: Corrections) -> Iterator[Row]:
        sheet = book.get_sheet_by_name(name)
        if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MAX_AREA:
            raise TableError(TOO_LARGE)
        return collect(enumerate(sheet.to_python(skip_empty_area=False), 1), corrections)

    def has_values(name: str) -> bool:
        return sum(VALUE in row.kinds for row in islice(rows(name, Corrections()), 200)) > 1

    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    filled = tuple(filter(has_values, visible))
    chosen = [*filled, *book.sheet_names]
    if wanted is not None:
        chosen = [name for name in book.sheet_names if name.strip().casefold() == wanted.strip().casefold()]
    if not chosen:
        listed = ", ".join(map(quoted, book.sheet_names[:20]))
        raise TableError(f"There is no sheet {quoted(wanted)}; the workbook has {listed} (see --sheet).")
    grid = RawTable(
        list(rows(chosen[0], corrections)), f"sheet {quoted(chosen[0])}", corrections, sheets=filled
    )
    if wanted is None and len(filled) > 1:
        grid.notices.append(
            f"{len(filled)} sheets hold numbers; the first, {quoted(filled[0])}, was read (see --sheet)."
        )
    return grid


def read_frame(frame: Any, corrections: Corrections) -> RawTable:
    """Lines are numbered as in the frame's CSV file. An index that says more than the row is a column."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    rows = collect(enumerate(frame.itertuples(index=False, name=None), 2), corrections)
    return RawTable(list(chain([Row(1, list(names), "")], rows)), "data frame", corrections, is_frame=True)
