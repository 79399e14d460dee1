"""What surrounds both workbench pages: their style, the engine's start, and messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from uncertainty_lab.shared import jobs, process, turns
from uncertainty_lab.shared.theme import markdown_text
from utpa_sim import UncertaintyError


def show_error(error: UncertaintyError) -> None:
    st.error(markdown_text(error), icon=":material/error:")
    if pointer := getattr(error, "pointer", ""):
        st.code(pointer, language=None)


@contextmanager
def explained() -> Iterator[None]:
    """Show the libraries' refusals, or a stopped job, as a message, and carry on with the page."""
    try:
        with jobs.stoppable():
            yield
    except UncertaintyError as error:
        show_error(error)


def show_notices(notices: Sequence[str]) -> None:
    if notices:
        st.info("  \n".join(map(markdown_text, notices)), icon=":material/info:")


def start_engine() -> None:
    if not process.engine_is_ready.is_set():
        turns.step_aside()
        with st.spinner("Starting the engine. After a plain pip install, this takes half a minute, once."):
            process.warm_engine()


def tighten_page() -> None:
    st.html(Path(__file__).with_name("workbench.css"))
