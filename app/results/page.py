"""The Results page: both papers' claims, measured here, with every verdict on its first screen."""

from html import escape

import streamlit as st

from uncertainty_lab.results.sections import SECTIONS
from uncertainty_lab.ui import theme, url, widgets

_STYLE = f"""<style>
.verdicts {{ columns: 17rem; column-gap: 1.4rem; font-size: 0.875rem; line-height: 1.22; }}
.verdicts h6 {{ margin: 0; padding: 0 0 0.15rem; font-size: 1rem; break-after: avoid; }}
.verdicts ul {{ margin: 0 0 0.55rem; padding: 0; list-style: none; }}
.verdicts li {{
  margin: 0; padding: 0.1rem 0 0.1rem 1.1rem; text-indent: -1.1rem; font-size: inherit; break-inside: avoid;
}}
.verdicts b {{ display: inline-block; width: 1.1rem; text-indent: 0; }}
.verdicts .holds b {{ color: {theme.GREEN}; }}
.verdicts .fails b {{ color: {theme.VERMILION}; }}
</style>"""
INTRODUCTION = (
    "Each tab repeats a paper's experiment. Our networks are small, so compare gaps and orders rather than "
    "the NLLs themselves. Verdicts go by the mean."
)
TERMS = (
    "**D** is a diagonal covariance, and **LR+D** one with correlations. **SVD** keeps the 64 strongest "
    "directions of all weight samples, and **E[W]** takes the aleatoric part from the expected weights. The "
    "**NLL** is the negative log-likelihood of the truth, in nats: lower is better."
)


def _item(claim: str, holds: bool, evidence: str) -> str:
    kind, mark, words = ("holds", "✓", "Holds") if holds else ("fails", "✗", "Does not hold")
    sign = f'<b role="img" aria-label="{words}:">{mark}</b>'
    unbroken = escape(claim).replace(" %", "&nbsp;%")
    return f'<li class="{kind}" title="Measured here: {escape(evidence)}">{sign}{unbroken}</li>'


def overview() -> None:
    claims = {title: section.claims() for title, section in SECTIONS.items() if section.repeats_a_paper}
    verdicts = [holds for each in claims.values() for _, holds, _ in each]
    st.caption(
        f"✓ {sum(verdicts)} claims hold here, and ✗ {len(verdicts) - sum(verdicts)} do not. Their figures "
        "are the papers', unless they go beyond them. Point at one for our figures, or open its tab. "
        "Our additions have their own."
    )
    lists = (
        f"<h6>{escape(title)}</h6><ul>{''.join(_item(*claim) for claim in each)}</ul>"
        for title, each in claims.items()
    )
    st.html(f'<div class="verdicts">{_STYLE}{"".join(lists)}</div>')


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
