"""The Learn page's lessons, and the layout that they share."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator


def lesson(title: str, idea: str, question: str, answer: str) -> tuple[DeltaGenerator, DeltaGenerator]:
    """Write a lesson's text, and return the spaces for its controls and its figure."""
    st.subheader(title)
    text, figure = st.columns([1, 2], gap="large")
    text.markdown(idea)
    controls = text.container(gap="xsmall")
    drawing = figure.container()
    figure.expander(f"**Try it:** {question}", icon=":material/school:").markdown(answer)
    return controls, drawing
