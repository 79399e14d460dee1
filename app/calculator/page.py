"""A formula whose inputs are distributions."""

import streamlit as st

from uncertainty_lab.calculator.answer import show_answer
from uncertainty_lab.calculator.sheet import (
    SYNTAX,
    Sheet,
    correlation_boxes,
    formula_box,
    input_boxes,
    method_boxes,
    show_missing,
)
from uncertainty_lab.ui import url
from uncertainty_lab.ui.workbench import errors_shown, start_engine, tighten_page
from utpa_sim.studies.presets import MODELS

with url.page("calculator"):
    tighten_page()
    sheet = url.state(Sheet)

    st.subheader("A calculator for uncertain numbers", anchor=False)
    lesson = st.container()
    left, right = st.columns([2, 3], gap="large")

    with left:
        problem = None
        formula_is_sound = formula_box(sheet)
        if input_boxes(sheet) and formula_is_sound:
            with errors_shown():
                problem = correlation_boxes(sheet)
        with st.expander("What you can type"):
            st.markdown(SYNTAX)
        with st.expander("Coverage and accuracy"):
            method_boxes(sheet)

    with lesson:
        st.markdown(
            MODELS[sheet.preset].lesson
            if sheet.is_preset()
            else "Type a formula and give each name a distribution. "
            "A name used twice is the same value twice."
        )

    with right, errors_shown():
        if formula_is_sound and (missing := sheet.missing_inputs()):
            show_missing(missing)
        elif problem is None:
            st.info("The result appears here once the marked mistake is mended.", icon=":material/edit:")
        else:
            with st.container():
                start_engine()
            show_answer(sheet, problem)
