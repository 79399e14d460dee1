"""The Learn page: four ideas behind the other pages, each with a live figure and a question."""

import streamlit as st

from uncertainty_lab.learn import atoms, cancelling, stacking, two_pixels

st.html("<style>[data-testid=stMainBlockContainer] {padding: 4.2rem clamp(1rem, 3vw, 3rem) 3rem}</style>")
st.markdown("Four ideas behind the other pages. Each ends in a question: guess first, then try it.")
for index, lesson in enumerate((two_pixels, stacking, atoms, cancelling)):
    if index:
        st.divider()
    lesson.show()
