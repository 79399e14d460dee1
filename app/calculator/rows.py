"""The formula applied to each row of an uploaded table."""

import hashlib
from functools import partial
from typing import NamedTuple

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.calculator.problem import Problem, answer_rows
from uncertainty_lab.calculator.state import CalculatorState
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import table_upload
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import download
from uncertainty_lab.ui.workbench import show_notices
from utpa_sim.studies import rows
from utpa_sim.tables import Table, TableError
from utpa_sim.tables.text import csv_text

_KEY = "rows"
_MOST_SHOWN, _MOST_LISTED = 1000, 12


class Uploaded(NamedTuple):
    table: Table
    columns: dict[str, rows.Column]


def upload(state: CalculatorState, messages: DeltaGenerator) -> Uploaded | None:
    """The visitor's table, if it gives any of the formula's inputs."""
    st.caption(
        "A column with an input's name gives that input, and one such as `x_sd` its standard deviation."
    )
    with table_upload.file_errors_in(messages, _KEY):
        if (table := table_upload.upload_table("Your table", _KEY, messages)) is not None:
            if columns := rows.read_columns(table, state.names):
                return Uploaded(table, columns)
            listed = ", ".join(table.numeric_names[:_MOST_LISTED])
            raise TableError(f"Use a column's name in the formula, with _ for a space. It has {listed}.")
    return None


def show_rows(state: CalculatorState, problem: Problem, uploaded: Uploaded) -> None:
    table, columns = uploaded
    numbers = [
        each for column in columns.values() for each in (column.values, column.sds) if each is not None
    ]
    digest = hashlib.sha256(b"".join(each.tobytes() for each in numbers)).hexdigest()
    key = (
        "rows",
        problem,
        digest,
        *(column.description() for column in columns.values()),
        state.level,
        state.r,
    )
    cost = Cost(Load.LONG, 400 * len(table), "Applying the formula to each row…")
    results = compute(key, partial(answer_rows, problem, columns, state.level, state.r), cost)
    whole = rows.with_results(table, results)
    added = list(whole)[len(table.names) :]
    st.markdown(
        f"**{markdown_text(', '.join(results.figures))} for each of {len(table):,} rows.** "
        f"Low and high are the ends of the {100 * state.level:g} % interval."
    )
    shown = {name: table.cells(name)[:_MOST_SHOWN] for name in table.names[:1]}
    figures = (values[:_MOST_SHOWN] for each in results.figures.values() for values in each.values())
    frame = pd.DataFrame(shown | dict(zip(added, figures, strict=True)))
    digits = dict.fromkeys(added, st.column_config.NumberColumn(format="%.7g"))
    st.dataframe(frame, hide_index=True, column_config=digits, placeholder="")
    if len(table) > _MOST_SHOWN:
        st.caption(f"These are the first {_MOST_SHOWN:,} rows. The download has them all.")
    help = "Every column of your table, followed by the results."
    download("Table with results", partial(csv_text, whole), "results.csv", help)
    show_notices([*results.notices, *(notice for column in columns.values() for notice in column.notices)])
