"""A formula whose inputs are distributions."""

import streamlit as st

from uncertainty_lab.calculator import controls
from uncertainty_lab.calculator.answer import show_answer
from uncertainty_lab.calculator.state import CalculatorState
from uncertainty_lab.ui import url
from uncertainty_lab.ui.workbench import errors_shown, start_engine, tighten_page

with url.page("calculator"):
    tighten_page()
    state = url.state(CalculatorState)

    st.subheader("A calculator for uncertain numbers", anchor=False)
    lesson = st.container()
    left, right = st.columns([2, 3], gap="large")

    with left:
        problem = None
        formula_is_valid = controls.formula_box(state)
        if controls.input_boxes(state) and formula_is_valid:
            with errors_shown():
                problem = controls.correlation_boxes(state)
        with st.expander("What you can type"):
            st.markdown(controls.SYNTAX)
        with st.expander("Coverage and accuracy"):
            controls.method_boxes(state)

    with lesson:
        st.markdown(
            state.example.lesson
            if state.is_preset()
            else "Type a formula and give each name a distribution. "
            "A name used twice is the same value twice."
        )

    with right, errors_shown():
        if formula_is_valid and (missing := state.missing_inputs()):
            controls.show_missing(missing)
        elif problem is None:
            st.info("The result appears here once the marked mistake is mended.", icon=":material/edit:")
        else:
            with st.container():
                start_engine()
            show_answer(state, problem)
