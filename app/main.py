"""The app's entry point: the page list and nothing else."""

import streamlit as st

st.set_page_config(page_title="Uncertainty Lab", page_icon="🎲", layout="wide")

PAGES = [
    st.Page("views/images.py", title="Images", default=True),
    st.Page("views/gaussian_process.py", title="Gaussian process"),
    st.Page("views/calculator.py", title="Calculator"),
    st.Page("views/learn.py", title="Learn"),
]

st.navigation(PAGES, position="top").run()
