"""An uncertain input through a Gaussian process: once, or fed back as a forecast."""

import streamlit as st

from uncertainty_lab.gp import bench_link
from uncertainty_lab.gp.forecast import Settings, forecast
from uncertainty_lab.gp.propagation import propagation
from uncertainty_lab.shared import links
from uncertainty_lab.shared.frame import explained, show_notices, start_engine, tighten_page
from uncertainty_lab.shared.widgets import control

MODES = {"input": "One input", "forecast": "Forecast"}
HEADINGS = {
    "input": "An uncertain input, through a Gaussian process",
    "forecast": "A forecast that feeds on itself",
}

tighten_page()
state = st.session_state
link = links.Link()
if "bench" not in state:
    state["gp_mode"] = link.one_of("mode", MODES, "input")
    state["forecast"], state["bench"] = Settings.read(link), bench_link.read(link)
    state["bench"].notices = link.notices

with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
    st.subheader(HEADINGS[state["gp_mode"]], anchor=False, width="content")
    control(
        st.segmented_control,
        "Question",
        state["gp_mode"],
        lambda mode: state.update(gp_mode=mode),
        options=list(MODES),
        format_func=MODES.__getitem__,
        required=True,
        label_visibility="collapsed",
        key="mode",
        help="Pass one uncertain input through the model, or feed the output back to forecast a series.",
    )

with st.container():
    start_engine()

if state["gp_mode"] == "input":
    propagation(state["bench"])
    links.write(bench_link.parameters(state["bench"]), bench_link.defaults(state["bench"]))
else:
    show_notices(link.notices)
    with explained():
        forecast(state["forecast"])
    links.write({"mode": "forecast", **state["forecast"].parameters()}, Settings().parameters())
