"""One tab for each experiment: its charts, its verdicts, its tables, and how to run it again."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import streamlit as st

from lrd import reproduction
from lrd.reproduction.text import Record, TextTable
from lrd.storage.shipped import ASSETS
from uncertainty_lab.results import charts
from uncertainty_lab.results.verdicts import VERDICTS, Claim
from uncertainty_lab.ui import theme
from utpa_sim import reproduction as gp_reproduction

GP_RECORD = ASSETS / "reproductions" / "utpa.json"

# Each tab's charts, and the records that they take: parts of `lrd reproduce`, or "utpa".
SECTIONS: dict[str, tuple[Callable[..., None], list[str]]] = {
    "Digits": (charts.digits, ["methods"]),
    "Other tasks": (charts.other_tasks, ["tasks"]),
    "Photographs": (charts.other_tasks, ["photos"]),
    "Unfamiliar images": (charts.novelty, ["novelty"]),
    "Ablations": (charts.ablations, ["truncation", "heads"]),
    "Precision": (charts.precision, ["precision"]),
    "Cost": (charts.cost, ["scaling"]),
    "Data and noise": (charts.two_kinds, ["sources"]),
    "Gaussian process": (charts.gaussian_process, ["utpa"]),
    "Our additions": (charts.additions, ["mixtures", "detection", "unfamiliar"]),
}


class Experiment(NamedTuple):
    record: Record
    claims: Sequence[Claim]
    tables: Sequence[TextTable]
    command: str


@cache
def experiment(part: str) -> Experiment:
    if part == "utpa":
        record = gp_reproduction.read(GP_RECORD)
        table = TextTable(*gp_reproduction.caption(record), gp_reproduction.table(record))
        return Experiment(record, gp_reproduction.claims(record), [table], "utpa-sim reproduce")
    record = reproduction.read(part)
    return Experiment(record, reproduction.claims(record), reproduction.tables(record), record["command"])


def claims_of(label: str) -> list[Claim]:
    _, parts = SECTIONS[label]
    return [claim for part in parts for claim in experiment(part).claims]


def _verdicts(claims: Sequence[Claim]) -> None:
    for heading, ours in (("The paper's claims", False), ("Our own claims", True)):
        if listed := [claim for claim in claims if claim.is_ours == ours]:
            st.markdown(f"##### {heading}")
        for claim in listed:
            why = "" if claim.holds else claim.why
            badge = f":{VERDICTS[claim.verdict].badge}-badge[{VERDICTS[claim.verdict].mark} {claim.verdict}]"
            st.markdown(f"{badge} **{claim.claim}** :gray[Measured here:] {claim.evidence} {why}")


def show(label: str) -> None:
    draw_charts, parts = SECTIONS[label]
    experiments = [experiment(part) for part in parts]
    draw_charts(*(each.record for each in experiments))
    _verdicts(claims_of(label))
    for record, _, tables, command in experiments:
        for table in tables:
            st.markdown(f"##### {table.title}")
            st.caption(table.note)
            st.markdown(theme.markdown_table(table.rows))
        st.caption(f"Measured on {record['hardware']}, with seed {record['seed']}. To run it again:")
        st.code(command, "sh", wrap_lines=True)
