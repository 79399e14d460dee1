"""Claims as a table: what was said, what we measured, and why the two differ."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from lrd.reproduction import text
from uncertainty_lab.ui import theme
from utpa_sim.reproduction import record

Claim = text.Claim | record.Claim


class Look(NamedTuple):
    mark: str
    colour: str
    badge: str
    counted: str


VERDICTS = {
    "Holds": Look("✓", theme.GREEN, "green", "held"),
    "Does not hold": Look("✗", theme.VERMILION, "orange", "did not"),
    "Not testable here": Look("○", theme.GREY, "gray", "cannot be tested with our smaller training"),
}
STYLE = """<style>
.verdicts { font-size: 0.88rem; line-height: 1.28; }
.verdicts header { display: flex; flex-wrap: wrap; gap: 0 0.8rem; align-items: baseline; margin-top: 0.5rem; }
.verdicts h6 { margin: 0; padding: 0; font-size: 0.95rem; }
.verdicts header span:last-child { margin-left: auto; }
.verdicts ul { margin: 0; padding: 0; list-style: none; font-size: inherit; border-top: 1px solid #8886; }
.verdicts :is(li, .columns) {
  display: grid; grid-template-columns: 1.1rem 39fr 23fr 38fr; column-gap: 0.4rem; margin: 0; padding: 0;
  font-size: inherit;
}
.verdicts li:nth-child(even) { background: #88888814; }
.verdicts section:last-child { margin-top: 2rem; }
.verdicts .columns { opacity: 0.7; }
.verdicts .wide { grid-column-end: span 2; }
@media (max-width: 900px) {
  .verdicts :is(li, .columns) { grid-template-columns: 1.1rem 1fr; padding: 0.3rem 0; }
  .verdicts ul li span + span { grid-column: 2; opacity: 0.75; }
  .verdicts .columns { display: none; }
  .verdicts header span:last-child { margin-left: 0; }
}
</style>"""
COLUMNS = (
    '<div class="columns"><i></i><span>The paper says</span><span>We measured</span>'
    "<span>Why they differ</span></div>"
)


def _mark(verdict: str) -> str:
    look = VERDICTS[verdict]
    return f'<b role="img" aria-label="{verdict}:" style="color: {look.colour}">{look.mark}</b>'


def _row(claim: Claim) -> str:
    why, measured = "" if claim.holds else claim.why, escape(claim.brief or claim.evidence)
    cells = (
        f"<span>{measured}</span><span>{escape(why)}</span>"
        if why
        else f'<span class="wide">{measured}</span>'
    )
    return f"<li>{_mark(claim.verdict)}<span>{escape(claim.claim)}</span>{cells}</li>"


def table(title: str, source: str, claims: Sequence[Claim]) -> str:
    """As HTML, under a tally of its own, and in the order of the verdicts."""
    counts = Counter(claim.verdict for claim in claims)
    tally = ", ".join(
        f"{_mark(name)} {counts[name]} {look.counted}" for name, look in VERDICTS.items() if counts[name]
    )
    rows = "".join(_row(claim) for name in VERDICTS for claim in claims if claim.verdict == name)
    header = f"<header><h6>{title}</h6><span>{source}</span><span>{tally}</span></header>"
    return f"<section>{header}<ul>{rows}</ul></section>"
