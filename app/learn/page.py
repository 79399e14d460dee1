"""The Learn page: four ideas behind the other pages, each with a live figure and a question."""

import streamlit as st

from uncertainty_lab.learn import atoms, cancelling, stacking, two_pixels
from uncertainty_lab.ui import url

with url.page("learn"):
    st.markdown("Four ideas behind the other pages. Each ends in a question: guess first, then try it.")
    for index, lesson in enumerate((two_pixels, stacking, atoms, cancelling)):
        if index:
            st.divider()
        lesson.show()
