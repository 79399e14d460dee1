"""The app's entry point: the page list and the style that all pages share."""

from pathlib import Path

import streamlit as st

from uncertainty_lab.shared import process

process.prepare()
st.set_page_config(page_title="Uncertainty Lab", page_icon="🎲", layout="wide")
st.html(Path(__file__).parent / "shared" / "style.css")

PAGES = [
    st.Page("images/page.py", title="Images", url_path="images", default=True),
    st.Page("gp/page.py", title="Gaussian process", url_path="gaussian_process"),
    st.Page("calculator/page.py", title="Calculator", url_path="calculator"),
    st.Page("learn/page.py", title="Learn", url_path="learn"),
    st.Page("results/page.py", title="Results", url_path="results"),
]

st.navigation(PAGES, position="top").run()
