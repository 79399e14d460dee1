"""The uploader for a table, and the boxes that choose its columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.ui import uploads
from uncertainty_lab.ui.table_reading import (
    choices_of,
    missing_value_buttons,
    preview,
    read_upload,
    without_flags,
)
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import choice, control
from utpa_sim import UncertaintyError
from utpa_sim.tables import Table, TableError
from utpa_sim.tables.table import error_bar_columns


def column_box(
    label: str,
    key: str,
    names: Sequence[str | None],
    default: str | None,
    help: str,
    role: str = "column",
    none: str = "None: the rows are in order",
) -> Any:
    """The column of uploader `key` that plays `role`."""
    titles = {name: none if name is None else name for name in names}
    choices = choices_of(key)
    value = choices.chosen(role, names, default)
    choice(label, value, titles, partial(choices.choose, role), key=f"{key}.{role}", help=help)
    return value


def columns_box(label: str, key: str, names: Sequence[str], help: str) -> list[str]:
    """Any of the columns of uploader `key`; at first, the first."""
    choices = choices_of(key)
    text = choices.texts.get("columns", names[0])
    chosen = [column for column in dict.fromkeys(text.split("\t")) if column in names]
    chosen = chosen if chosen or not text else [names[0]]
    control(
        st.multiselect,
        label,
        chosen,
        lambda new: choices.choose("columns", "\t".join(new)),
        options=names,
        key=f"{key}.columns",
        help=help,
    )
    return chosen


def file_of(key: str) -> uploads.File | None:
    return uploads.current(f"{key}.file")


def forget_table(key: str) -> None:
    uploads.forget(f"{key}.file")
    choices_of(key).texts = {}


@contextmanager
def file_errors_in(
    messages: DeltaGenerator, key: str, on_error: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Say above the figure why a file cannot be used, since its uploader may be out of sight."""
    first = messages.container()  # Above the preview, which is tall.
    try:
        yield
    except UncertaintyError as error:
        file = file_of(key)
        name = markdown_text(file.name) if file else "The file"
        first.error(
            f"**{name}** is not in use. {markdown_text(without_flags(str(error)))}", icon=":material/error:"
        )
        on_error()


def upload_table(label: str, key: str, place: DeltaGenerator) -> Table | None:
    """The uploaded table, kept in this visitor's session alone. How it was read is shown in `place`."""
    help = "CSV, other delimited text or a spreadsheet. Only this browser tab sees it."
    # Instruments each have a suffix of their own, so any is taken.
    return table_in(uploads.uploaded(label, f"{key}.file", None, megabytes=20, help=help), key, place)


def table_in(file: uploads.File | None, key: str, place: DeltaGenerator) -> Table | None:
    if file is None:
        return None
    upload = read_upload(key, file)
    with place:
        preview(upload)
        if upload.table is None:
            raise TableError(upload.error)
        missing_value_buttons(upload)
    if not upload.table.numeric_names:
        raise TableError("No column holds numbers or dates.")
    return upload.table


def column_choices(table: Table) -> list[str]:
    """The numeric columns, with unnamed ones (often a row number) last."""
    return sorted(table.numeric_names, key=lambda name: name.startswith("column "))


def input_and_output(table: Table) -> tuple[list[str], str]:
    """As `column_choices`, with the likeliest output: the last named column that is no error bar."""
    bars = set(error_bar_columns(table).values())
    names = sorted(column_choices(table), key=lambda name: name in bars)
    if len(names) < 2:
        others = [f" {name!r} is {table.range_of(name)}." for name in table.names if name not in names]
        raise TableError(
            f"The table needs two columns of numbers or dates: an input and an output.{''.join(others[:3])}"
        )
    named = sum(not name.startswith("column ") and name not in bars for name in names)
    return names, names[(named if named > 1 else len(names)) - 1]
