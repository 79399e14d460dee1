"""The Results page: both papers' claims, measured here."""

import streamlit as st

from uncertainty_lab.results.overview import overview
from uncertainty_lab.results.sections import SECTIONS
from uncertainty_lab.ui import url, widgets

INTRODUCTION = (
    "Each tab repeats a paper's experiment. Our networks are small, so compare gaps and orders rather than "
    "the NLLs themselves. Verdicts go by the mean."
)
TERMS = (
    "**D** is a diagonal covariance, and **LR+D** one with correlations. **SVD** keeps the 64 strongest "
    "directions of all weight samples, and **E[W]** takes the aleatoric part from the expected weights. The "
    "**NLL** is the negative log-likelihood of the truth, in nats: lower is better."
)

with url.page("results"):
    st.html("<style>table :is(th, td) {font-size: 0.9rem}</style>")
    st.subheader("Do the papers' claims hold?", anchor=False)
    st.markdown(INTRODUCTION, help=TERMS)
    label, tab = widgets.tabs(["Overview", *SECTIONS])
    with tab:
        if label in SECTIONS:
            SECTIONS[label].draw()
        else:
            overview()
