"""The Gaussian process page's heading, and the choice between its two questions."""

from dataclasses import dataclass

import streamlit as st

from uncertainty_lab.ui import url
from uncertainty_lab.ui.widgets import bound

_MODES = {"input": "One input", "forecast": "Forecast"}
_HEADINGS = {
    "input": "An uncertain input, through a Gaussian process",
    "forecast": "A forecast that feeds on itself",
}


@dataclass
class Question(url.State):
    mode: str = url.choice("input", _MODES)


def choose_mode() -> str:
    question = url.state(Question)
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
        st.subheader(_HEADINGS[question.mode], anchor=False, width="content")
        bound(
            st.segmented_control,
            "Question",
            question,
            "mode",
            options=list(_MODES),
            format_func=_MODES.__getitem__,
            required=True,
            label_visibility="collapsed",
            help="Pass one uncertain input through the model, or feed the output back to forecast a series.",
        )
    return question.mode
