"""Reading an uploaded table: the visitor's corrections, and a preview beside the file's own lines."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from uncertainty_lab.ui import theme, uploads, url
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import button, control
from utpa_sim import UncertaintyError
from utpa_sim.tables import Table, TableError, read_table
from utpa_sim.tables.reading import raw_lines
from utpa_sim.tables.table import NumericColumn as Column

CORRECTIONS = {
    "header": "Header line",
    "skip": "Lines to skip",
    "missing": "Missing values",
    "keep": "Values to keep",
    "separator": "Separator",
    "decimal": "Decimal mark",
    "date_order": "Date order",
    "encoding": "Encoding",
    "sheet": "Sheet",
}
MAX_LINES = 2000
_UPLOADERS = ("observations", "samples", "series", "rows")
_FLAG = re.compile(rf"\((?:see )?--({'|'.join(CORRECTIONS).replace('_', '-')})[^()]*\)")
_HELP = {
    "header": "The number of the line with the columns' names, or 0 if there is none.",
    "skip": "Lines to leave out, as in 1-3, 17.",
    "missing": "Values or words that mark a gap, with semicolons between them: -99.99; n.d.",
    "keep": "Values that are data though they look like a code for a gap, with semicolons between them.",
    "separator": "What lies between two values. Choose one, or type any character.",
    "decimal": "Decides whether 1,234 is about one or about a thousand.",
    "date_order": "Decides whether 01/02/2024 is in February or January, and that Jan-15 is in 2015.",
    "encoding": "How bytes stand for letters. Choose one, or type its name.",
    "sheet": "The workbook's sheets with numbers.",
}
_OPTIONS = {
    "separator": ["comma", "semicolon", "tab", "space", "bar", "none"],
    "decimal": [".", ","],
    "date_order": ["day-first", "month-first"],
    "encoding": ["utf-8", "cp1252", "cp1250", "cp1251", "shift_jis", "gb18030", "utf-16-le"],
}
_TITLES = {
    ".": "Point: 1,234.5",
    ",": "Comma: 1.234,5",
    "day-first": "Day first: 31/01",
    "month-first": "Month first: 01/31",
}
_MAX_COLUMNS = 30
_HEADER = f"background-color: {theme.translucent(theme.BLUE, 0.2)}; font-weight: bold"
_LEFT_OUT = f"background-color: {theme.translucent(theme.GREY, 0.15)}; color: {theme.GREY}"
_SUSPECT = f"background-color: {theme.translucent(theme.ORANGE, 0.35)}"


@dataclass
class Choices:
    """How one file is read: corrections, such as `decimal`, and its columns' roles, such as `y`."""

    file: str = ""  # The digest of the file that they were made for.
    texts: dict[str, str] = field(default_factory=dict)

    def chosen(self, name: str, options: Sequence[Any], default: Any) -> Any:
        return next((option for option in options if str(option) == self.texts.get(name)), default)

    def choose(self, name: str, value: Any) -> None:
        self.texts[name] = str(value)

    def corrections(self) -> dict[str, str]:
        return {name: text for name in CORRECTIONS if (text := self.texts.get(name, "").strip())}

    def correct(self, name: str, text: str | None) -> None:
        self.texts.pop(name, None)
        if text:
            self.choose(name, text)


@dataclass
class _AllChoices(url.State):
    """Each uploader's, as parameters such as `series.decimal`, `observations.y` and `observations.file`."""

    by_uploader: defaultdict[str, Choices] = field(default_factory=lambda: defaultdict(Choices))

    def read(self, link: url.Link) -> None:
        self.by_uploader.clear()
        for parameter in link.parameters:
            key, _, name = parameter.partition(".")
            if key in _UPLOADERS and name:
                self.by_uploader[key].texts[name] = link.read(parameter, str, "")
        for choices in self.by_uploader.values():
            choices.file = choices.texts.pop("file", "")

    def parameters(self) -> dict[str, str]:
        return {
            f"{key}.{name}": text
            for key, choices in self.by_uploader.items()
            if choices.texts
            for name, text in (choices.texts | {"file": choices.file}).items()
        }


def choices_of(key: str) -> Choices:
    return url.state(_AllChoices).by_uploader[key]


@dataclass
class Upload:
    """A file under some corrections: its table, or else why there is none, and its first lines."""

    key: str
    file: uploads.File
    corrections: dict[str, str]
    table: Table | None = None
    columns: dict[str, Column] = field(default_factory=dict)  # Those of the table that can be read.
    error: str = ""
    lines: Sequence[str] = ()
    sheets: Sequence[str] = ()


def without_flags(message: str) -> str:
    """Replace the command's flags in a library's message by the names of the page's controls."""
    return _FLAG.sub(lambda flag: f"(see '{CORRECTIONS[flag[1].replace('-', '_')]}')", message)


def _options(corrections: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = corrections | {
        name: corrections.get(name, "").split(";") for name in ("missing", "keep")
    }
    if header := corrections.get("header"):
        if not re.fullmatch("[0-9]{1,7}", header):
            raise TableError("The header line is a line's number, or 0 for none.")
        options["header"] = int(header)
    return options


def _read(key: str, file: uploads.File, corrections: dict[str, str]) -> Upload:
    upload = Upload(key, file, corrections)
    try:
        upload.table = read_table(file.content, **_options(corrections))
        upload.sheets, upload.columns = upload.table.sheets, _readable_columns(upload.table)
    except UncertaintyError as error:
        upload.error = str(error)
        with suppress(TableError):
            upload.lines, upload.sheets = raw_lines(
                file.content, MAX_LINES, sheet=corrections.get("sheet"), encoding=corrections.get("encoding")
            )
    return upload


def read_upload(key: str, file: uploads.File) -> Upload:
    """Read the file. It is read again only when it or a correction changes."""
    uploads.tie(choices_of(key), "file", file.digest, {"texts": {}})
    source = key, file, choices_of(key).corrections()
    return uploads.derived(f"{key}.file", "table", source, partial(_read, *source))


def _readable_columns(table: Table) -> dict[str, Column]:
    columns = {}
    for name in table.numeric_names[:_MAX_COLUMNS]:
        with suppress(TableError):
            columns[name] = table.read(name)
    return columns


def _control(upload: Upload, name: str) -> None:
    value, change = upload.corrections.get(name), partial(choices_of(upload.key).correct, name)
    common = {"key": f"{upload.key}.{name}", "help": _HELP[name]}
    if name in ("header", "skip", "missing", "keep"):
        hint = "Detect" if name == "header" else "None"
        control(st.text_input, CORRECTIONS[name], value or "", change, placeholder=hint, **common)
        return
    known = upload.sheets if name == "sheet" else _OPTIONS[name]
    titles = {"": "Detect"} | (_TITLES if name in ("decimal", "date_order") else {})
    control(
        st.selectbox,
        CORRECTIONS[name],
        value or "",
        change,
        options=list(dict.fromkeys(["", *known, value or ""])),
        format_func=lambda option: titles.get(option, option),
        accept_new_options=name in ("separator", "encoding"),
        **common,
    )


def _controls(upload: Upload) -> None:
    unused = {"separator", "encoding"} if upload.sheets else {"sheet"}
    names = [name for name in CORRECTIONS if name not in unused or name in upload.corrections]
    for row in (names[:4], names[4:]):
        for name, column in zip(row, st.columns(4), strict=False):
            with column:
                _control(upload, name)


def _representative_lines(table: Table, columns: dict[str, Column]) -> list[int]:
    """The header, both ends of the data, and some of what was left out or is suspect."""
    above = [line for line in table.left_out if line < table.lines[0]]
    lines = {*table.header_lines, *table.lines[:5], *table.lines[-2:], *above[:1], *above[-2:]}
    lines.update(table.left_out[len(above) :][:5])
    for column in columns.values():
        for odd in (np.isnan(column.values), np.isin(column.values, column.suspects)):
            lines.update(table.lines[row] for row in np.flatnonzero(odd)[:1])
    return sorted(lines)


def _lines_beside_values(table: Table, columns: dict[str, Column], lines: Sequence[int]) -> None:
    cells = [["", "range", "", *map(table.range_of, columns)]]
    styles = [["font-weight: bold"] * len(cells[0])]
    for line in lines:
        row = bisect_left(table.lines, line)
        if table.lines[row : row + 1] == [line]:
            values = [(column.values[row], column.suspects) for column in columns.values()]
            use, shown = "data", ["missing" if np.isnan(value) else f"{value:.15g}" for value, _ in values]
            marks = [_SUSPECT if np.isnan(value) or value in odd else "" for value, odd in values]
            style = ["", "", "", *marks]
        elif line in table.header_lines:
            use, shown, style = "header", list(columns), [_HEADER] * len(cells[0])
        else:
            use, shown, style = "left out", [""] * len(columns), [_LEFT_OUT] * len(cells[0])
        cells.append([str(line), use, table.raw_line(line).expandtabs(4)[:300], *shown])
        styles.append(style)
    # A column's name is the user's text, so it serves only as a label.
    frame = pd.DataFrame(cells, columns=[f"c{index}" for index in range(len(cells[0]))])
    labels = dict(zip(frame.columns, ["line", "read as", "in the file", *columns], strict=True))
    styled = frame.style.apply(lambda _: np.array(styles), axis=None)
    st.dataframe(
        styled, column_config=labels, hide_index=True, row_height=26, height=min(26 * len(cells) + 38, 400)
    )


def _as_read(key: str, table: Table, columns: dict[str, Column]) -> None:
    st.caption(markdown_text(table.summary().partition("\n")[0]))
    place = st.container()
    help = f"Up to the first {MAX_LINES:,}. Otherwise only the ends and the odd lines are shown."
    whole = st.toggle("Show every line", key=f"{key}.every_line", help=help)
    lines = range(1, min(table.last_line, MAX_LINES) + 1) if whole else _representative_lines(table, columns)
    with place:
        _lines_beside_values(table, columns, lines)
    for name in table.names[:_MAX_COLUMNS]:
        if name not in columns:
            st.caption(markdown_text(f"Not read: {name!r}. {without_flags(table.range_of(name))}"))


def preview(upload: Upload) -> None:
    """An expander, which starts open only if the file or a numeric column could not be read."""
    table, key = upload.table, f"{upload.key}.preview.{upload.file.digest}"
    if table is None or len(upload.columns) < min(len(table.numeric_names), _MAX_COLUMNS):
        url.memory()[key] = True  # It stays open once a correction has worked.
    title = f"Check or correct how **{markdown_text(upload.file.name)}** is read"
    panel = st.expander(title, key in url.memory(), key=key, icon=":material/table_view:", on_change="rerun")
    if not panel.open:
        return
    with panel:
        _controls(upload)
        if table is not None:
            _as_read(upload.key, table, upload.columns)
        elif upload.lines:
            lines = "\n".join(line[:300] for line in upload.lines)
            st.code(lines, language=None, line_numbers=True, height=min(22 * len(upload.lines) + 40, 240))


def missing_value_buttons(upload: Upload) -> None:
    """The two answers for each value that may stand for a gap."""
    key, choices = upload.key, choices_of(upload.key)
    holders = {f"{value:.15g}": name for name, column in upload.columns.items() for value in column.suspects}
    if not holders:
        return
    with st.container(horizontal=True):
        for value, name in list(holders.items())[:4]:
            for correction, meaning in (("missing", "missing"), ("keep", "data")):
                listed = "; ".join(filter(None, [choices.corrections().get(correction), value]))
                button(
                    f"Treat {markdown_text(value)} as {meaning}",
                    partial(choices.correct, correction, listed),
                    key=f"{key}.{correction}.{value}",
                    help=f"It lies far outside the other values of {markdown_text(repr(name))}.",
                )
