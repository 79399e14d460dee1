"""Bring a table to the Gaussian process page, fit it, and edit it in place."""

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp.bench import DEFAULT_PRESET, MAX_ROWS, UPLOADED, Bench
from uncertainty_lab.gp.study_link import table_digest
from uncertainty_lab.gp.uploads import (
    column_box,
    columns_box,
    input_and_output,
    refusal_in,
    selection,
    upload_table,
)
from uncertainty_lab.shared import jobs, url
from uncertainty_lab.shared.frame import explained
from utpa_sim import UncertaintyError
from utpa_sim.studies import Observations, Study

_VALUES_FITTED_AT_ONCE = 200  # Such a fit takes less time than a worker's start.


def fit(bench: Bench) -> None:
    study, label = bench.study, f"Fitting the hyperparameters to {len(bench.study.data):,} observations…"
    with explained():
        try:
            if study.data.values.size * len(study.kernel) <= _VALUES_FITTED_AT_ONCE:
                bench.study = study.optimized()
            else:
                bench.study = jobs.run(Study.optimized, study, key="fit", label=label, reports=True)
        except jobs.Stopped as stopped:
            st.warning(f"{stopped} The kernel's settings are as they were.", icon=":material/cancel:")
    jobs.forget("fit")
    bench.wants_fit = False  # Not before: a rerun that interrupts the wait must take it up again.
    bench.ranges.clear()


def _chosen_rows(messages: DeltaGenerator) -> tuple[Observations, list[str]] | None:
    """The uploader and the choice of columns. Returns those columns, and notices about them."""
    table = upload_table("Table of observations", "observations", messages)
    if table is None:
        return None
    names, output = input_and_output(table)
    y = column_box("Output column", "observations", names, output, "The quantity to predict.", "y")
    others = [name for name in names if name != y]
    help = "What the output depends on. Dates are read as years."
    x = columns_box("Input columns", "observations", others, help)
    if not x:
        raise UncertaintyError("Choose at least one input column.")
    chosen, rows = url.memory().get("observations.rows", (None, None))
    if chosen != (table, *x, y):
        columns, values, told = selection(table, *x, y)
        notices = list(told)
        if len(values) > MAX_ROWS:
            notices.append(
                f"This page uses {MAX_ROWS:,} evenly spaced rows of the {len(values):,}. "
                "The utpa-sim command takes larger tables."
            )
            values = values[np.linspace(0, len(values) - 1, MAX_ROWS).round().astype(int)]
        rows = Observations(columns, values), notices
        url.memory()["observations.rows"] = (table, *x, y), rows
    return rows


def own_table(bench: Bench, messages: DeltaGenerator) -> None:
    """Open a table when it is uploaded or its columns change, and close it when it is removed."""

    def refused() -> None:
        bench.offered = bench.offered or ""
        messages.caption(
            f"The figure shows {'your earlier table' if bench.preset == UPLOADED else 'the example'}."
        )

    with refusal_in(messages, "observations", refused):
        if (rows := _chosen_rows(messages)) is None:
            bench.offered = ""
            if bench.preset == UPLOADED:
                bench.load(DEFAULT_PRESET)
            return
        data, notices = rows
        before, bench.offered = bench.offered, table_digest(data)
        if before not in (None, bench.offered) or (
            bench.preset != UPLOADED and st.button("Use this table", help="Return to it from the example.")
        ):
            bench.load_table(Study.suited_to(data))
        if bench.preset == UPLOADED:
            bench.notices = (
                notices if bench.original == data else ["This is a table that you uploaded earlier."]
            )


def editor(bench: Bench) -> None:
    st.caption("Double-click a cell to change it, add a row at the bottom, or tick rows and delete them.")
    # The editor holds changes against the table that it was opened with, so that table must stay put.
    opened, result, number = st.session_state.get("editor", (None, None, 0))
    if result != bench.study.data or f"editor.{number}" not in st.session_state:
        opened, number = bench.study.data, number + 1
    key = f"editor.{number}"
    st.session_state["editor"] = opened, bench.study.data, number
    frame = pd.DataFrame(opened.values, columns=[f"c{index}" for index in range(len(opened.names))])
    labels = {
        f"c{index}": st.column_config.NumberColumn(name, format="%.9g")
        for index, name in enumerate(opened.names)
    }
    edited = st.data_editor(
        frame, key=key, num_rows="dynamic", column_config=labels, hide_index=True, height=300
    )
    rows = edited.dropna().to_numpy(float)
    if len(rows) < len(edited):
        st.caption(f"Rows left out until they are complete: {len(edited) - len(rows)}.")
    with explained():
        before = bench.study.data
        bench.set_rows(rows)
        if bench.study.data != before:
            st.session_state["editor"] = opened, bench.study.data, number
            st.rerun()
    st.button(
        "Undo all edits",
        icon=":material/undo:",
        disabled=bench.study.data == bench.original,
        on_click=lambda: bench.change(data=bench.original),
        help="Go back to the table as it was loaded.",
    )
