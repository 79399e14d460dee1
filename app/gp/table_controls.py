"""Bring a table to the Gaussian process page, fit it, and edit it in place."""

import numpy as np
import pandas as pd
import streamlit as st

from uncertainty_lab.gp.bench import MAX_ROWS, UPLOADED, Bench
from uncertainty_lab.gp.sliders import forget_ranges
from uncertainty_lab.gp.uploads import input_and_output, upload_table
from uncertainty_lab.shared.frame import explained
from utpa_sim import UncertaintyError
from utpa_sim.studies import Observations, Study


def fit(bench: Bench) -> None:
    text = f"Fitting the hyperparameters to {len(bench.study.data):,} observations…"
    bar = st.progress(0.0, text)
    with explained():
        bench.study = bench.study.optimized(lambda done: bar.progress(min(done, 1.0), text))
    bench.wants_fit = False  # Not before: a rerun that interrupts the fit must start it again.
    bar.empty()
    forget_ranges()


def own_table(bench: Bench) -> None:
    """The uploader and the choice of columns."""
    table = upload_table("Table of observations", "observations")
    if table is None:
        st.session_state.pop("observations.used", None)
        return
    names, key, output = input_and_output(table)
    y = st.selectbox("Output column", names, output, key=f"y.{key}", help="The quantity to predict.")
    others = [name for name in names if name != y]
    x = st.multiselect(
        "Input columns",
        others,
        others[0],
        key=f"x.{key}.{names.index(y)}",
        help="What the output depends on. Dates are read as years.",
    )
    if not x:
        raise UncertaintyError("Choose at least one input column.")
    chosen = (table, *x, y)
    again = bench.preset != UPLOADED and st.button("Use this table", help="Return to it from the example.")
    if st.session_state.get("observations.used") == chosen and not again:
        return
    columns, values, told = table.select(*x, y)
    notices = list(told)
    if len(values) > MAX_ROWS:
        notices.append(
            f"This page uses {MAX_ROWS:,} evenly spaced rows of the {len(values):,}. "
            "The utpa-sim command takes larger tables."
        )
        values = values[np.linspace(0, len(values) - 1, MAX_ROWS).round().astype(int)]
    bench.load(UPLOADED, Study.suited_to(Observations(columns, values)))
    bench.notices, bench.wants_fit = notices, len(values) > 2
    st.session_state["observations.used"] = chosen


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
