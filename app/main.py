"""The app's entry point: the page list and the margins that all pages share."""

import streamlit as st

st.set_page_config(page_title="Uncertainty Lab", page_icon="🎲", layout="wide")
# Streamlit's own margins would push each page's main figure off a projector's screen.
st.html("<style>[data-testid=stMainBlockContainer] {padding: 3.9rem clamp(1rem, 3vw, 3rem) 3rem}</style>")

PAGES = [
    st.Page("views/images.py", title="Images", default=True),
    st.Page("views/gaussian_process.py", title="Gaussian process"),
    st.Page("views/calculator.py", title="Calculator"),
    st.Page("views/learn.py", title="Learn"),
]

st.navigation(PAGES, position="top").run()
