"""A formula whose inputs are distributions."""

import streamlit as st

from uncertainty_lab.calculator import controls, rows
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
        boxes = st.container()
        with st.expander("What you can type"):
            st.markdown(controls.SYNTAX)
        with st.expander("Coverage and accuracy"):
            controls.method_boxes(state)
        with st.expander("Apply to each row of a table"):
            uploaded = rows.upload(state, right.container())
        tabled = uploaded.columns if uploaded else {}
        with boxes:
            if controls.input_boxes(state, tabled) and formula_is_valid:
                with errors_shown():
                    problem = controls.correlation_boxes(state, tabled)

    with lesson:
        st.markdown(
            state.example.lesson
            if state.is_preset() and not uploaded
            else "Type a formula and give each name a distribution. "
            "A name used twice is the same value twice."
        )

    with right, errors_shown():
        missing = state.missing_inputs() if formula_is_valid else {}
        if missing := {name: near for name, near in missing.items() if name not in tabled}:
            controls.show_missing(missing)
        elif problem is None:
            st.info("The result appears here once the marked mistake is mended.", icon=":material/edit:")
        else:
            with st.container():
                start_engine()
            if uploaded:
                rows.show_rows(state, problem, uploaded)
            else:
                show_answer(state, problem)
