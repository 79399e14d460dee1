"""Ask for a table, and for whatever its content leaves open."""

from typing import Any

import streamlit as st

from utpa_sim.tables import Table, TableError, read_table

_MARKS = {None: "Detect", ".": "Point: 1,234.5", ",": "Comma: 1.234,5"}
_ORDERS = {None: "Detect", "day-first": "Day first: 31/01/2024", "month-first": "Month first: 01/31/2024"}


def upload_table(label: str, key: str) -> Table | None:
    """The uploaded table: the same object from run to run, and kept in this visitor's session alone."""
    file = st.file_uploader(
        label,
        type=["csv", "tsv", "txt", "dat", "xlsx", "xlsm"],
        max_upload_size=20,
        key=f"{key}.file",
        help="CSV, other delimited text or Excel, with a header row. Only this browser tab sees it.",
    )
    if file is None:
        st.session_state.pop(f"{key}.tables", None)
        return None
    tables: dict[Any, Table] = st.session_state.setdefault(f"{key}.tables", {})

    def read(**options: Any) -> Table:
        known = (file.file_id, *options.values())
        if known not in tables:
            if len(tables) > 1:
                tables.clear()
            tables[known] = read_table(file.getvalue(), **options)
        return tables[known]

    with st.popover(
        "How to read it", icon=":material/tune:", help="For a file that can be read in two ways."
    ):
        options: dict[str, Any] = {
            "decimal": st.selectbox(
                "Decimal mark",
                list(_MARKS),
                format_func=_MARKS.__getitem__,
                key=f"{key}.decimal",
                help="Decides whether 1,234 is about one or about a thousand.",
            ),
            "date_order": st.selectbox(
                "Date order",
                list(_ORDERS),
                format_func=_ORDERS.__getitem__,
                key=f"{key}.date_order",
                help="Decides whether 01/02/2024 is in February or January.",
            ),
        }
    table = read(**options)
    if len(table.sheets) > 1:
        sheet = st.selectbox(
            "Sheet", table.sheets, key=f"{key}.sheet", help="The workbook's sheets with numbers."
        )
        table = read(**options, sheet=sheet)
    if not table.numeric_names:
        raise TableError("No column holds numbers or dates.")
    return table


def column_choices(table: Table) -> tuple[list[str], str]:
    """The numeric columns, with unnamed ones (often a row number) last, and a key that follows them."""
    names = sorted(table.numeric_names, key=lambda name: name.startswith("column "))
    return names, f"{hash(tuple(names)):x}"


def input_and_output(table: Table) -> tuple[list[str], str, int]:
    """As `column_choices`, with the position of the likeliest output: the last named column."""
    names, key = column_choices(table)
    if len(names) < 2:
        raise TableError("The table needs two columns of numbers or dates: an input and an output.")
    named = sum(not name.startswith("column ") for name in names)
    return names, key, (named if named > 1 else len(names)) - 1
