"""An uncertain input through a Gaussian process: once, or fed back as a forecast."""

import streamlit as st

from uncertainty_lab.gp.forecast import ForecastState, forecast
from uncertainty_lab.gp.propagation import propagation
from uncertainty_lab.gp.state import MODES, GpState, ModeState
from uncertainty_lab.ui import url
from uncertainty_lab.ui.widgets import segmented
from uncertainty_lab.ui.workbench import errors_shown, start_engine, tighten_page

HEADINGS = {
    "input": "An uncertain input, through a Gaussian process",
    "forecast": "A forecast that feeds on itself",
}

with url.page("gaussian_process"):
    tighten_page()
    chosen = url.state(ModeState)
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
        st.subheader(HEADINGS[chosen.mode], anchor=False, width="content")
        help = "Pass one uncertain input through the model, or feed the output back to forecast a series."
        segmented("Question", chosen, "mode", format_func=MODES.get, label_visibility="collapsed", help=help)
    with st.container():
        start_engine()
    if chosen.mode == "input":
        propagation(url.state(GpState))
    else:
        with errors_shown():
            forecast(url.state(ForecastState))
