"""The visitor's own observations: opening a table or a saved model, fitting it, and editing its rows."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp import results
from uncertainty_lab.gp.state import (
    DEFAULT_PRESET,
    INDUCING,
    MAX_ROWS,
    SAVED,
    UPLOADED,
    GpState,
    within_limit,
)
from uncertainty_lab.gp.study_link import table_digest
from uncertainty_lab.runtime import scheduler
from uncertainty_lab.runtime.compute import Stopped
from uncertainty_lab.ui import messages, table_upload, uploads, url
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import button
from uncertainty_lab.ui.workbench import errors_shown
from utpa_sim import UncertaintyError
from utpa_sim.studies import Observations, Study
from utpa_sim.studies.kernels import terms_of
from utpa_sim.studies.study import observations_in
from utpa_sim.tables import Table
from utpa_sim.tables.table import error_bar_columns

_MAX_TERMS = 8


def fit(state: GpState) -> None:
    study = state.study
    with errors_shown():
        try:
            state.study = results.fitted(study)
        except Stopped as stopped:
            st.warning(f"{stopped} The kernel's settings are as they were.", icon=":material/cancel:")
            stopped.retry()  # The next press of the button starts afresh.
    # A link holds the kernel, so the inducing points must follow from that alone.
    if state.study is not study and study.inducing is not None:
        state.change(inducing=study.solved_size())
    state.fitting = False  # Only now, so that a rerun that interrupts the wait resumes it.
    state.tracks.clear()
    scheduler.renew_turn()  # Averaging over the fit, and the methods, take as long again.


class _UploadedStudy(NamedTuple):
    """What an upload would open."""

    study: Study
    digest: str
    notices: list[str]
    columns: Sequence[str] = ()


def _of_saved_model(file: uploads.File) -> _UploadedStudy:
    study, notices = Study.from_json(file.content), []
    if len(study.data) > MAX_ROWS and study.solved_size() > 2 * INDUCING:
        study = replace(study, inducing=INDUCING)
        notices.append(
            "This page approximates so large a model. The utpa-sim command uses it as it was saved."
        )
    if len(terms_of(study.kernel)) > _MAX_TERMS:
        raise UncertaintyError(f"This page takes a kernel of at most {_MAX_TERMS} terms.")
    return _UploadedStudy(study, SAVED + file.digest, notices)


def _of_table(table: Table, names: list[str], bars: dict[str, str]) -> _UploadedStudy:
    data, notices = observations_in(table, names, bars)
    study = replace(Study.suited_to(data), inducing=INDUCING if len(data) > MAX_ROWS else None)
    used = [f"The column {bar!r} gives the error bars of {name!r}." for name, bar in bars.items()]
    return _UploadedStudy(study, table_digest(data), [*notices, *used], table.names)


def _error_bar_boxes(table: Table, names: list[str]) -> dict[str, str]:
    """For the output, then each input. They appear only if the table has a column to spare."""
    spare = [name for name in table_upload.column_choices(table) if name not in names]
    likely = error_bar_columns(table)
    chosen = {}
    for name in [names[-1], *names[:-1]] if spare else []:
        chosen[name] = table_upload.column_box(
            f"Error bars of {markdown_text(name)}",
            "observations",
            [None, *spare],
            likely[name] if likely.get(name) in spare else None,
            "A column with each row's standard deviation, in the same units.",
            f"sd.{name}",
            none="None",
        )
    return {name: column for name, column in chosen.items() if column is not None}


def _uploaded_study(place: DeltaGenerator) -> _UploadedStudy | None:
    """The uploader and the choice of columns."""
    help = "CSV, other delimited text, a spreadsheet, or a saved model. Only this browser tab sees it."
    file = uploads.uploaded("Table of observations", "observations.file", None, megabytes=20, help=help)
    if file and file.name.lower().endswith(".json"):
        return uploads.derived("observations.file", "study", file, partial(_of_saved_model, file))
    if (table := table_upload.table_in(file, "observations", place)) is None:
        return None
    names, output = table_upload.input_and_output(table)
    y = table_upload.column_box(
        "Output column", "observations", names, output, "The quantity to predict.", "y"
    )
    others = [name for name in names if name != y]
    x = table_upload.columns_box(
        "Input columns", "observations", others, "What the output depends on. Dates are read as years."
    )
    if not x:
        raise UncertaintyError("Choose at least one input column.")
    bars = _error_bar_boxes(table, [*x, y])
    make = partial(_of_table, table, [*x, y], bars)
    return uploads.derived("observations.file", "study", (table, x, y, bars), make)


def own_table(state: GpState, place: DeltaGenerator) -> None:
    """Open a table when it is uploaded or its columns change, and close it when it is removed."""

    def on_error() -> None:
        state.in_uploader = state.in_uploader or ""
        place.caption(
            f"The figure shows {'your earlier table' if state.preset == UPLOADED else 'the example'}."
        )

    with table_upload.file_errors_in(place, "observations", on_error):
        if (uploaded := _uploaded_study(place)) is None:
            state.in_uploader = ""
            if state.preset == UPLOADED:
                state.load(DEFAULT_PRESET)
            return
        file = table_upload.file_of("observations")
        assert file
        use = partial(state.load_table, uploaded.study, uploaded.digest, file.digest, uploaded.columns)
        shown = repr((uploaded.digest, uploaded.study.data.names))
        is_new, state.in_uploader = state.in_uploader not in (None, shown), shown
        # A file that the browser gives again after a restart must not take an example's place.
        is_set_aside = file.is_resent and state.awaited is None and not state.file
        if is_new and not is_set_aside:
            use()
        elif state.preset != UPLOADED:
            button("Use this table", use, help="Return to it from the example.")
        if state.preset == UPLOADED:
            state.notices = (
                uploaded.notices
                if state.table == uploaded.digest
                else ["This is a table that you uploaded earlier."]
            )


def _columns_with_bars(data: Observations) -> list[int]:
    return [] if data.sds is None else np.flatnonzero(data.sds.any(axis=0)).tolist()


def _cells(data: Observations) -> pd.DataFrame:
    """The values and then the error bars. The columns are numbered, as names are the visitor's text."""
    cells = (
        data.values if data.sds is None else np.hstack([data.values, data.sds[:, _columns_with_bars(data)]])
    )
    return pd.DataFrame(cells, columns=[f"c{index}" for index in range(cells.shape[1])])


def _edited(data: Observations, edits: Mapping[str, Any]) -> Observations:
    """`data` after the edits that `st.data_editor` reports, without the rows that are incomplete."""
    frame, width = _cells(data), len(data.names)
    for row, cells in edits["edited_rows"].items():
        frame.loc[int(row), list(cells)] = np.array(list(cells.values()), float)
    added = pd.DataFrame(edits["added_rows"], columns=frame.columns, dtype=float)
    rows = within_limit(pd.concat([frame.drop(edits["deleted_rows"]), added]).dropna().to_numpy(float))
    sds = np.zeros((len(rows), width))
    sds[:, _columns_with_bars(data)] = rows[:, width:]
    return Observations(data.names, rows[:, :width], sds)


@dataclass
class _Editor:
    """Streamlit's editor holds changes against the table that it was opened with, which must not change."""

    opened: Observations
    result: Observations
    key: str = field(default_factory=lambda: f"editor.{secrets.token_hex(4)}")

    def apply_change(self, state: GpState) -> bool:
        before = self.result
        with suppress(UncertaintyError, KeyError):  # The first is shown when the editor is drawn.
            self.result = _edited(self.opened, st.session_state[self.key])
        if self.result != before:
            state.change(data=self.result)
        return self.result != before


def editor(state: GpState) -> None:
    data = state.study.data
    if len(data) > MAX_ROWS:
        st.caption(f"A table of more than {MAX_ROWS:,} rows cannot be edited here. Edit the file instead.")
        return
    st.caption("Double-click a cell to change it, add a row at the bottom, or tick rows and delete them.")
    shown: _Editor | None = url.memory().get("editor")
    if shown is None or shown.result != data or shown.key not in st.session_state:
        shown = url.memory()["editor"] = _Editor(data, data)
    messages.watch(shown.key, partial(shown.apply_change, state))
    frame = _cells(shown.opened)
    names = [*data.names, *(f"sd of {data.names[k]}" for k in _columns_with_bars(shown.opened))]
    labels = {
        column: st.column_config.NumberColumn(name, format="%.12g")
        for column, name in zip(frame, names, strict=True)
    }
    edited = st.data_editor(
        frame, key=shown.key, num_rows="dynamic", column_config=labels, hide_index=True, height=300
    )
    if incomplete := len(edited) - len(edited.dropna()):
        st.caption(f"Rows left out until they are complete: {incomplete}.")
    with errors_shown():
        _edited(shown.opened, st.session_state[shown.key])
    help = "Go back to the table as it was loaded."
    undo = partial(state.change, data=state.original)
    button("Undo all edits", undo, icon=":material/undo:", disabled=data == state.original, help=help)
