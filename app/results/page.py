"""The Results page: both papers' claims, measured here, with every verdict on its first screen."""

import streamlit as st

from uncertainty_lab.results import sections, verdicts
from uncertainty_lab.results.sections import SECTIONS, claims_of
from uncertainty_lab.ui import url, widgets

INTRODUCTION = (
    "We repeated both papers' experiments. A gain must pass two standard errors, an order goes by the means, "
    "and a published figure must be reached."
)
TERMS = (
    "**D** is a diagonal covariance, and **LR+D** one with correlations. **SVD** keeps the 64 strongest "
    "directions of all weight samples, and **E[W]** takes the aleatoric part from the expected weights. The "
    "**NLL** is the negative log-likelihood of the truth, in nats: lower is better."
)


def overview() -> None:
    of_gp = claims_of("Gaussian process")
    others = [claim for label in SECTIONS for claim in claims_of(label) if claim not in of_gp]
    tables = [
        verdicts.table(
            "Structured Joint Aleatoric and Epistemic Uncertainty",
            "on images; anonymous",
            [claim for claim in others if not claim.is_ours],
        ),
        verdicts.table(
            "Gaussian Process Predictions with Uncertain Inputs",
            "Petangoda, Samarakoon and Stanley-Marbell, 2024",
            of_gp,
        ),
        verdicts.table(
            "Our own claims", "which neither paper makes", [claim for claim in others if claim.is_ours]
        ),
    ]
    st.html(f'<div class="verdicts">{verdicts.STYLE}{verdicts.COLUMNS}{"".join(tables)}</div>')


with url.page("results"):
    st.html("<style>table :is(th, td) {font-size: 0.9rem}</style>")
    st.subheader("Do the papers' claims hold?", anchor=False)
    st.markdown(INTRODUCTION, help=TERMS)
    label, tab = widgets.tabs(["Overview", *SECTIONS])
    with tab:
        if label in SECTIONS:
            sections.show(label)
        else:
            overview()
