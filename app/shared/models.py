"""The shipped networks, loaded once for all pages and visitors."""

import streamlit as st

import lrd
from uncertainty_lab.shared import process

process.limit_torch_threads()


@st.cache_resource(max_entries=16, show_spinner="Loading the model…")
def model(name: str, method: str) -> lrd.Model:
    return lrd.load(name, method)
