"""Ask for a table, and for whatever its content leaves open."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.shared import uploads, url
from uncertainty_lab.shared.theme import markdown_text
from uncertainty_lab.shared.widgets import choice, control
from utpa_sim import UncertaintyError
from utpa_sim.tables import Table, TableError, read_table

_MARKS = {None: "Detect", ".": "Point: 1,234.5", ",": "Comma: 1.234,5"}
_ORDERS = {None: "Detect", "day-first": "Day first: 31/01/2024", "month-first": "Month first: 01/31/2024"}
_UPLOADERS = ("observations", "samples", "series")


@dataclass
class Reading(url.State):
    """How each uploader's file is read, as parameters such as `series.decimal` and `observations.y`.

    A choice that does not suit the file at hand gives way to the default.
    """

    choices: dict[str, str] = field(default_factory=dict)

    def read(self, link: url.Link) -> None:
        names = [name for name in link.parameters if name.partition(".")[0] in _UPLOADERS and "." in name]
        self.choices = {name: link.read(name, str, "") for name in names}

    def parameters(self) -> dict[str, str]:
        return dict(self.choices)

    def chosen(self, name: str, options: Sequence[Any], default: Any) -> Any:
        return next((option for option in options if str(option) == self.choices.get(name)), default)

    def choose(self, name: str, value: Any) -> None:
        self.choices[name] = str(value)


def _box(label: str, name: str, titles: dict[Any, str], default: Any, help: str) -> Any:
    reading = url.state(Reading)
    value = reading.chosen(name, list(titles), default)
    choice(label, value, titles, lambda new: reading.choose(name, new), key=name, help=help)
    return value


def column_box(
    label: str, key: str, names: Sequence[str | None], default: str | None, help: str, role: str = "column"
) -> Any:
    """The column of uploader `key` that plays `role`."""
    titles = {name: "None: the rows are in order" if name is None else name for name in names}
    return _box(label, f"{key}.{role}", titles, default, help)


def columns_box(label: str, key: str, names: Sequence[str], help: str) -> list[str]:
    """Any of the columns of uploader `key`; at first, the first."""
    reading, name = url.state(Reading), f"{key}.columns"
    text = reading.choices.get(name, names[0])
    chosen = [column for column in dict.fromkeys(text.split("\t")) if column in names]
    chosen = chosen if chosen or not text else [names[0]]
    control(
        st.multiselect,
        label,
        chosen,
        lambda new: reading.choose(name, "\t".join(new)),
        options=names,
        key=name,
        help=help,
    )
    return chosen


def file_of(key: str) -> uploads.File | None:
    return uploads.held(f"{key}.file")


def forget_table(key: str) -> None:
    uploads.forget(f"{key}.file")
    reading = url.state(Reading)
    reading.choices = {name: text for name, text in reading.choices.items() if not name.startswith(f"{key}.")}


@contextmanager
def refusal_in(messages: DeltaGenerator, key: str, refused: Callable[[], object]) -> Iterator[None]:
    """Say above the figure why a file cannot be used, since its uploader may be out of sight."""
    try:
        yield
    except UncertaintyError as error:
        file = file_of(key)
        name = markdown_text(file.name) if file else "The file"
        messages.error(f"**{name}** is not in use. {markdown_text(error)}", icon=":material/error:")
        refused()


def upload_table(label: str, key: str) -> Table | None:
    """The uploaded table: the same object from run to run, and kept in this visitor's session alone."""
    file = uploads.uploaded(
        label,
        f"{key}.file",
        ["csv", "tsv", "txt", "dat", "xlsx", "xlsm"],
        megabytes=20,
        help="CSV, other delimited text or Excel, with a header row. Only this browser tab sees it.",
    )
    tables: dict[Any, Table] = url.memory().setdefault(f"{key}.tables", {})
    if file is None:
        tables.clear()
        return None

    def read(**options: Any) -> Table:
        known = (file.sha256, *options.values())
        if known not in tables:
            if len(tables) > 1:
                tables.clear()
            tables[known] = read_table(file.content, **options)
        return tables[known]

    with st.popover(
        "How to read it", icon=":material/tune:", help="For a file that can be read in two ways."
    ):
        help = "Decides whether 1,234 is about one or about a thousand."
        options = {"decimal": _box("Decimal mark", f"{key}.decimal", _MARKS, None, help)}
        help = "Decides whether 01/02/2024 is in February or January."
        options["date_order"] = _box("Date order", f"{key}.date_order", _ORDERS, None, help)
    table = read(**options)
    if len(table.sheets) > 1:
        sheets, help = {name: name for name in table.sheets}, "The workbook's sheets with numbers."
        table = read(**options, sheet=_box("Sheet", f"{key}.sheet", sheets, table.sheets[0], help))
    if not table.numeric_names:
        raise TableError("No column holds numbers or dates.")
    return table


def column_choices(table: Table) -> list[str]:
    """The numeric columns, with unnamed ones (often a row number) last."""
    return sorted(table.numeric_names, key=lambda name: name.startswith("column "))


def input_and_output(table: Table) -> tuple[list[str], str]:
    """As `column_choices`, with the likeliest output: the last named column."""
    names = column_choices(table)
    if len(names) < 2:
        raise TableError("The table needs two columns of numbers or dates: an input and an output.")
    named = sum(not name.startswith("column ") for name in names)
    return names, names[(named if named > 1 else len(names)) - 1]
