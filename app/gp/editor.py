"""The Data tab, where the observations and their error bars are edited in place."""

import numpy as np
import pandas as pd
import streamlit as st

from uncertainty_lab.gp.bench import MAX_ROWS, Bench
from uncertainty_lab.ui.workbench import errors_shown
from utpa_sim.studies import Observations


def _columns_with_bars(data: Observations) -> list[int]:
    return [] if data.sds is None else np.flatnonzero(data.sds.any(axis=0)).tolist()


def editor(bench: Bench) -> None:
    if len(bench.study.data) > MAX_ROWS:
        st.caption(f"A table of more than {MAX_ROWS:,} rows cannot be edited here. Edit the file instead.")
        return
    st.caption("Double-click a cell to change it, add a row at the bottom, or tick rows and delete them.")
    # The editor holds changes against the table that it was opened with, so that table must stay put.
    opened, result, number = st.session_state.get("editor", (None, None, 0))
    if result != bench.study.data or f"editor.{number}" not in st.session_state:
        opened, number = bench.study.data, number + 1
    key = f"editor.{number}"
    st.session_state["editor"] = opened, bench.study.data, number
    with_bars, width = _columns_with_bars(opened), len(opened.names)
    names = [*opened.names, *(f"sd of {opened.names[k]}" for k in with_bars)]
    cells = opened.values if opened.sds is None else np.hstack([opened.values, opened.sds[:, with_bars]])
    frame = pd.DataFrame(cells, columns=[f"c{index}" for index in range(len(names))])
    labels = {
        f"c{index}": st.column_config.NumberColumn(name, format="%.9g") for index, name in enumerate(names)
    }
    edited = st.data_editor(
        frame, key=key, num_rows="dynamic", column_config=labels, hide_index=True, height=300
    )
    rows = edited.dropna().to_numpy(float)
    if len(rows) < len(edited):
        st.caption(f"Rows left out until they are complete: {len(edited) - len(rows)}.")
    with errors_shown():
        before = bench.study.data
        sds = np.zeros((len(rows), width))
        sds[:, with_bars] = rows[:, width:]
        bench.set_rows(rows[:, :width], sds)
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
