"""Find the columns' names among the titles, comments and units above the data."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from utpa_sim.tables.cells import DATE, MAX_COLUMNS, TEXT, VALUE, Cell, RawTable, Row, TableError, kind_of

_SYMBOL = r"[kmcnµμuMGh]?(?:m|g|s|Pa|W|V|A|Hz|N|J|L|K|Ω|[oO]hms?|bar|mol)"
_SURE_UNIT = (  # Unlike m or days, these are never a column's name.
    rf"[(\[].*[)\]]|{_SYMBOL}(?:/{_SYMBOL}\^?[23²³]?)+|[%°]|°[CF]|pp[mb]|[kMG]?Hz|[khM]Pa|m[VA]|kW|mbar"
    r"|[kM]?(?:Ω|[oO]hms?)|(?i:deg(?:rees)?[ _]?[CF]?|m?volts|amps|watts|unitless)"
)
_UNIT = re.compile(rf"{_SURE_UNIT}|{_SYMBOL}|.*[/°%²³^].*|yrs?|years|days|min|h|hours|sec|USD|EUR|#|")
_NAME = r"[^\s,;]+(?: [(\[][^)\]]{0,40}[)\]])?"  # A unit stays with its name.
_MARKER = re.compile(r"\s*(?:[#%!;/]+|\w+:(?=\s))")  # Such as "#" or "Data:", before the names.
_MALFORMED_VALUE = re.compile(r"[-+]?inf(inity)?|(\w+ |[<>~≈] ?)\d+[.,]\d+", re.IGNORECASE)
TIME_WORD = re.compile(
    r"(?i:(?<![a-z])(?:time|date|(?:year|month|week|day|hour|step|period)s?(?![a-z])))|^t\b"
)
_YEAR = re.compile(r"(?:1[89]|20)\d\d(?:\.0)?")


class RowShape(NamedTuple):
    """What the rows of a block have in common."""

    columns: list[int]  # Those that hold values.
    width: int
    spaced: bool

    def cells_of(self, row: Row, kind: str) -> int:
        found = row.kinds.count(kind)
        if not found or len(row.kinds) == len(self.columns) == self.columns[-1] + 1:  # As in most rows.
            return found
        return sum(row.kinds[at] == kind for at in self.columns if at < len(row.kinds))

    def fits(self, row: Row) -> bool:
        return self.cells_of(row, VALUE) >= (max(1, self.cells_of(row, TEXT)) if TEXT in row.kinds else 1)

    def is_full(self, row: Row) -> bool:
        return self.cells_of(row, VALUE) >= min(2, len(self.columns)) and not self.cells_of(row, TEXT)

    def spans(self, row: Row) -> bool:
        """Whether a row is as wide as the data, but for a remark."""
        return self.columns[-1] < len(row.cells) and VALUE not in row.kinds[self.width :]

    def is_title(self, row: Row) -> bool:
        return len(row.cells) == 1 < self.width or (TEXT in row.kinds and len(row.cells) <= self.columns[-1])

    def is_heading(self, row: Row) -> bool:
        return 2 * self.cells_of(row, TEXT) > len(self.columns) and not self.cells_of(row, VALUE)


class Header(NamedTuple):
    lines: list[int]
    cells: list[Cell]


def find_header(grid: RawTable, above: list[Row], data: list[Row], shape: RowShape) -> Header:
    """The line that names most columns. A tie goes to the last that is not units, so not to group names."""
    stated = grid.corrections.header
    if stated == 0:
        return Header([], [])
    if stated:
        if not (near := [row for row in above if row.line == stated]):
            raise TableError(f"Line {stated} is blank or skipped, so it cannot be the header (see --header).")
        fields = _fields(grid, near[0], data, shape) or _aligned(grid, near, data[0]).cells or near[0].cells
        return Header([stated], fields)
    near = [row for row in takewhile(lambda row: not shape.is_full(row), above[::-1]) if TEXT in row.kinds]
    near = near[:3] if shape.spaced else near[:1000]  # Prose, split at spaces, can have any width.

    dated = [at for at, cell in enumerate(data[0].cells) if re.fullmatch(DATE, str(cell), re.IGNORECASE)]

    def score(header: Header) -> tuple[int, bool, bool]:
        cells = [str(header.cells[at])[:100] for at in shape.columns if at < len(header.cells)]
        is_title = len(header.cells) == 1 < shape.width
        named = sum(kind_of(cell) == TEXT for cell in cells)
        # In a lone column, nothing but its wording tells a bad first value from a name.
        is_value = shape.width == 1 and all(map(_MALFORMED_VALUE.fullmatch, cells))
        names_dates = any(TIME_WORD.search(str(cell)) for at in dated for cell in header.cells[at : at + 1])
        return named * (not is_title), not (is_value or _are_units(cells)), names_dates

    headers = [Header([row.line], _fields(grid, row, data, shape)) for row in near]
    best = max(headers, key=score, default=Header([], []))
    if _names_are_years(data, shape) and len(set(best.cells) - {""}) < shape.width:
        return Header([data[0].line], data[0].cells)
    if score(best)[0] and (score(best)[1] or not shape.spaced):
        return best
    aligned = _aligned(grid, near, data[0]) if shape.spaced else Header([], [])
    return best if score(best)[0] and len(aligned.lines) < 2 else aligned


def _are_units(cells: list[str]) -> bool:
    """Neighbouring columns can share a unit, but not a name."""
    return (
        all(map(_UNIT.fullmatch, cells))
        or any(re.fullmatch(_SURE_UNIT, cell) for cell in cells)
        or any(left == right != "" for left, right in pairwise(cells))
    )


def _has_row_names(grid: RawTable, header: Row, data: list[Row], shape: RowShape) -> bool:
    """Whether each row starts with a name or a count that the header has no field for, as R writes them."""
    if not grid.lines or any(len(row.cells) != len(header.cells) + 1 for row in data):
        return False
    above, line = grid.lines[header.line - 1], grid.lines[data[0].line - 1]
    firsts = [str(row.cells[0]) for row in data]
    are_words = all(row.kinds[0] == TEXT for row in data)
    if above.startswith('"') and line.startswith('"') and line.count('"') < 2 * shape.width:
        return are_words or all(map(str.isdecimal, firsts))
    # Without quotation marks, the field too many could be a remark, or come from a decimal comma.
    are_counts = len(data) > 2 and firsts == [str(count + 1) for count in range(len(data))]
    is_plain = grid.separator != "," and shape.columns[-1] == len(header.cells) > 1
    follows_text = header.line > 1 and bool(grid.lines[header.line - 2].strip())
    stands_alone = header.line + 1 == data[0].line and not follows_text
    return is_plain and stands_alone and (are_words or are_counts)


def _fields(grid: RawTable, row: Row, data: list[Row], shape: RowShape) -> list[Cell]:
    """A line's names. Without separators to go by, there must be one for each column."""
    line = grid.lines[row.line - 1] if grid.lines else ""
    marker = _MARKER.match(line)
    if not marker and _has_row_names(grid, row, data, shape):
        return ["", *row.cells]
    if not shape.spaced and len(row.cells) == 1 and not marker:
        # Names in one field are told from a title by their wide gaps, or by their number.
        text = str(row.cells[0])
        names = re.split(r"\s{2,}|\t", text)
        if len(names) != shape.width and shape.width > 5 and line.startswith('"'):
            names = re.findall(_NAME, text)
        return list(names) if len(names) == shape.width else row.cells
    if not shape.spaced and len(row.cells) > 1:
        return row.cells
    rest = line[marker.end() if marker else 0 :].strip()
    words = re.findall(_NAME, rest)
    choices = [rest.split() if marker else row.cells, words, [rest]]
    return next((list(names) for names in choices if shape.columns[-1] < len(names) <= shape.width), [])


def _aligned(grid: RawTable, near: list[Row], first: Row) -> Header:
    """Names set out above their columns, perhaps over several lines, and with some missing."""
    spans = [word.span() for word in re.finditer(r"\S+", grid.lines[first.line - 1].expandtabs())]
    names, lines = [""] * len(spans), list[int]()
    for row in near:
        line = re.sub(r"^\s*[#%]", lambda marker: " " * len(marker[0]), grid.lines[row.line - 1].expandtabs())
        phrases = list(re.finditer(r"\S+(?: \S+)*", line))
        overlaps = [[min(p.end(), end) - max(p.start(), start) for start, end in spans] for p in phrases]
        places = [each.index(max(each)) for each in overlaps]
        if len(set(places)) < max(2, len(places)) or any(sum(n > 0 for n in each) > 1 for each in overlaps):
            break
        for place, phrase in zip(places, phrases, strict=True):
            names[place] = f"{phrase[0]} {names[place]}"
        lines.insert(0, row.line)
    return Header(lines, list(names) if lines else [])


def _names_are_years(data: list[Row], shape: RowShape) -> bool:
    """Whether the first row holds only years and text, above columns that do not hold years."""
    first, *rest = data
    years = [at for at, kind in enumerate(first.kinds) if kind == VALUE]

    def share(rows: list[Row], at: int) -> float:
        count = sum(at < len(row.cells) and bool(_YEAR.fullmatch(str(row.cells[at]))) for row in rows)
        return count / len(rows)

    is_table = len(first.cells) > 1 and bool(rest)
    return is_table and all(share([first], at) > 2 * share(rest, at) for at in years)


def unique_names(cells: list[Cell], width: int) -> list[str]:
    if width > MAX_COLUMNS:
        raise TableError(f"The table has {width:,} columns; the limit is {MAX_COLUMNS}.")
    names: dict[str, None] = {}
    for column, cell in enumerate([*cells, *[""] * (width - len(cells))]):
        stem = f"{cell:g}" if isinstance(cell, float) else " ".join(cell.split())[:100]
        # A terminal would obey an escape code.
        stem = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in stem)
        if column == 0:  # A comment's marker is no part of the first name.
            stem = re.sub(r"^(?:[#! ]+|// ?|%(?=[^\W\d]))", "", stem)
        stem = stem or f"column {column + 1}"
        name, copy = stem, 1
        while name in names:
            name = f"{stem} ({(copy := copy + 1)})"
        names[name] = None
    return list(names)
