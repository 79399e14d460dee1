"""What Streamlit leaves undone in the browser: redrawing for a new theme, and closing a phone's menu."""

from pathlib import Path

import streamlit as st

from uncertainty_lab.shared import theme

_SCRIPT = Path(__file__).with_name("device.js").read_text("utf-8")


def follow() -> None:
    mount = st.components.v2.component("device", js=_SCRIPT)
    mount(key="device", data={"scheme": "dark" if theme.is_dark() else "light"}, on_theme_change=lambda: None)
