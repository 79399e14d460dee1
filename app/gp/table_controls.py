"""Bring a table to the Gaussian process page, and fit it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp import results
from uncertainty_lab.gp.bench import DEFAULT_PRESET, INDUCING, MAX_ROWS, SAVED, UPLOADED, Bench
from uncertainty_lab.gp.study_link import table_digest
from uncertainty_lab.gp.table_reading import without_flags
from uncertainty_lab.gp.uploads import (
    SUFFIXES,
    column_box,
    column_choices,
    columns_box,
    input_and_output,
    refusal_in,
    selection,
    table_in,
)
from uncertainty_lab.runtime.compute import Stopped
from uncertainty_lab.ui import uploads
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.workbench import errors_shown
from utpa_sim import UncertaintyError
from utpa_sim.studies import Observations, Study
from utpa_sim.tables import Table, error_bar_columns

_MOST_TERMS = 8


def fit(bench: Bench) -> None:
    study = bench.study
    with errors_shown():
        try:
            bench.study = results.fitted(study)
        except Stopped as stopped:
            st.warning(f"{stopped} The kernel's settings are as they were.", icon=":material/cancel:")
            stopped.retry()  # The next press of the button starts afresh.
    # A link holds the kernel, so the inducing points must follow from that alone.
    if bench.study is not study and study.inducing is not None:
        bench.change(inducing=study.solved_size())
    bench.wants_fit = False  # Not before: a rerun that interrupts the wait must take it up again.
    bench.ranges.clear()


class _Offer(NamedTuple):
    """What an upload would open."""

    study: Study
    digest: str
    notices: list[str]


def _of_saved_model(file: uploads.File) -> _Offer:
    study, notices = Study.from_json(file.content), []
    if len(study.data) > MAX_ROWS and study.solved_size() > 2 * INDUCING:
        study = replace(study, inducing=INDUCING)
        notices.append(
            "This page approximates so large a model. The utpa-sim command uses it as it was saved."
        )
    if len(study.kernel) > _MOST_TERMS:
        raise UncertaintyError(f"This page takes a kernel of at most {_MOST_TERMS} terms.")
    return _Offer(study, SAVED + file.digest, notices)


def _of_table(table: Table, names: list[str], bars: dict[str, str]) -> _Offer:
    selection(table, *names, *bars.values())  # Its refusals name the page's controls.
    data, told = Observations.of_table(table, names, bars)
    study = replace(Study.suited_to(data), inducing=INDUCING if len(data) > MAX_ROWS else None)
    used = [f"The column {bar!r} gives the error bars of {name!r}." for name, bar in bars.items()]
    return _Offer(study, table_digest(data), [*map(without_flags, told), *used])


def _error_bar_boxes(table: Table, names: list[str]) -> dict[str, str]:
    """For the output, then each input. They appear only if the table has a column to spare."""
    spare, likely = [name for name in column_choices(table) if name not in names], error_bar_columns(table)
    chosen = {}
    for name in [names[-1], *names[:-1]] if spare else []:
        chosen[name] = column_box(
            f"Error bars of {markdown_text(name)}",
            "observations",
            [None, *spare],
            likely[name] if likely.get(name) in spare else None,
            "A column with each row's standard deviation, in the same units.",
            f"sd.{name}",
            none="None",
        )
    return {name: column for name, column in chosen.items() if column is not None}


def _offer(messages: DeltaGenerator) -> _Offer | None:
    """The uploader and the choice of columns."""
    help = "CSV, other delimited text, a spreadsheet, or a saved model. Only this browser tab sees it."
    file = uploads.uploaded(
        "Table of observations", "observations.file", [*SUFFIXES, "json"], megabytes=20, help=help
    )
    if file and file.name.lower().endswith(".json"):
        return uploads.derived("observations.file", file, partial(_of_saved_model, file))
    if (table := table_in(file, "observations", messages)) is None:
        return None
    names, output = input_and_output(table)
    y = column_box("Output column", "observations", names, output, "The quantity to predict.", "y")
    others = [name for name in names if name != y]
    x = columns_box(
        "Input columns", "observations", others, "What the output depends on. Dates are read as years."
    )
    if not x:
        raise UncertaintyError("Choose at least one input column.")
    bars = _error_bar_boxes(table, [*x, y])
    return uploads.derived("observations.file", (table, x, y, bars), partial(_of_table, table, [*x, y], bars))


def own_table(bench: Bench, messages: DeltaGenerator) -> None:
    """Open a table when it is uploaded or its columns change, and close it when it is removed."""

    def refused() -> None:
        bench.offered = bench.offered or ""
        messages.caption(
            f"The figure shows {'your earlier table' if bench.preset == UPLOADED else 'the example'}."
        )

    with refusal_in(messages, "observations", refused):
        if (offer := _offer(messages)) is None:
            bench.offered = ""
            if bench.preset == UPLOADED:
                bench.load(DEFAULT_PRESET)
            return
        before, bench.offered = bench.offered, offer.digest
        if before not in (None, bench.offered) or (
            bench.preset != UPLOADED and st.button("Use this table", help="Return to it from the example.")
        ):
            bench.load_table(offer.study, offer.digest)
        if bench.preset == UPLOADED:
            bench.notices = (
                offer.notices
                if bench.table == offer.digest
                else ["This is a table that you uploaded earlier."]
            )
