"""An uncertain input through a Gaussian process: once, or fed back as a forecast."""

import streamlit as st

from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.gp.forecast import Settings, forecast
from uncertainty_lab.gp.mode import choose_mode
from uncertainty_lab.gp.propagation import propagation
from uncertainty_lab.ui import url
from uncertainty_lab.ui.workbench import errors_shown, start_engine, tighten_page

with url.page("gaussian_process"):
    tighten_page()
    mode = choose_mode()
    with st.container():
        start_engine()
    if mode == "input":
        propagation(url.state(Bench))
    else:
        with errors_shown():
            forecast(url.state(Settings))
