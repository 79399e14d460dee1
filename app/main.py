"""The app's entry point: the page list and the style that all pages share."""

from pathlib import Path

import streamlit as st

from uncertainty_lab import process

process.prepare()
st.set_page_config(page_title="Uncertainty Lab", page_icon="🎲", layout="wide")
st.html(Path(__file__).with_name("style.css"))

PAGES = [
    st.Page("views/images.py", title="Images", default=True),
    st.Page("views/gaussian_process.py", title="Gaussian process"),
    st.Page("views/calculator.py", title="Calculator"),
    st.Page("views/learn.py", title="Learn"),
    st.Page("views/results.py", title="Results"),
]

st.navigation(PAGES, position="top").run()
