"""The app's entry point: the pages, the style that they share, and the live channel beside them."""

import streamlit as st

from uncertainty_lab import startup
from uncertainty_lab.runtime import live, scheduler
from uncertainty_lab.ui import theme

_FOLDERS = {"": "images", "gaussian_process": "gp"}  # Where a page's folder is not named as its path.


def show_page() -> None:
    st.set_page_config(page_title="Uncertainty Lab", page_icon="🎲", layout="wide")
    st.html(theme.WEB / "style.css")
    pages = [
        st.Page("images/page.py", title="Images", url_path="images", default=True),
        st.Page("gp/page.py", title="Gaussian process", url_path="gaussian_process"),
        st.Page("calculator/page.py", title="Calculator", url_path="calculator"),
        st.Page("learn/page.py", title="Learn", url_path="learn"),
        st.Page("results/page.py", title="Results", url_path="results"),
    ]
    page = st.navigation(pages, position="top")
    startup.wait_for(_FOLDERS.get(page.url_path, page.url_path))
    with scheduler.turn():
        page.run()
    startup.first_page_drawn.set()


app = st.App(show_page, routes=[live.route()], lifespan=startup.lifespan)
