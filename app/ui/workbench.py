"""What the Gaussian process and Calculator pages share: their style, the engine's start, and messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import streamlit as st

from uncertainty_lab.runtime import process, scheduler
from uncertainty_lab.runtime.compute import Stopped
from uncertainty_lab.ui.table_reading import without_flags
from uncertainty_lab.ui.theme import WEB, markdown_lines, markdown_text
from uncertainty_lab.ui.widgets import button
from utpa_sim import UncertaintyError

_BEFORE_THE_CARET = 20  # Characters: a phone shows about 35.


def show_error(error: UncertaintyError) -> None:
    st.error(markdown_text(error), icon=":material/error:")
    if pointer := getattr(error, "pointer", ""):
        start = max(0, pointer.splitlines()[-1].find("^") - _BEFORE_THE_CARET)
        st.code("\n".join(line[start:] for line in pointer.splitlines()), language=None)


@contextmanager
def errors_shown() -> Iterator[None]:
    """Show a library's error, or a stopped job, as a message, and carry on with the page."""
    try:
        yield
    except Stopped as stopped:
        st.warning(str(stopped), icon=":material/cancel:")
        button("Try again", stopped.retry, key=f"again.{stopped.name}", help="Start it afresh.")
    except UncertaintyError as error:
        show_error(error)


def show_notices(notices: Sequence[str]) -> None:
    if notices:
        st.info(markdown_lines(map(without_flags, notices)), icon=":material/info:")


def resample_button(state: Any) -> None:
    help = "Draw new random numbers. Monte Carlo jitters; the UTPA uses none and stays still."
    button("Resample", lambda: state.set(seed=state.seed + 1), icon=":material/casino:", help=help)


def start_engine() -> None:
    if not process.engine_is_ready.is_set():
        scheduler.end_turn()
        with st.spinner("Starting the engine. After a plain pip install, this takes half a minute, once."):
            process.warm_engine()


def tighten_page() -> None:
    st.html(WEB / "workbench.css")
