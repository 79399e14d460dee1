"""One tab for each experiment: its charts, its verdicts, its tables, and how to run it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import plotly.graph_objects as go
import streamlit as st

from lrd import reproduction
from lrd.reproduction.text import Record, TextTable
from lrd.storage.shipped import ASSETS
from uncertainty_lab.results import charts
from uncertainty_lab.results.verdicts import VERDICTS, Claim
from uncertainty_lab.ui import theme, url
from uncertainty_lab.ui.widgets import control
from utpa_sim import reproduction as gp_reproduction

GP_RECORD = ASSETS / "reproductions" / "utpa.json"


def _charts(**captioned: tuple[str, go.Figure]) -> None:
    columns = st.columns(len(captioned), gap="large")
    for column, (key, (caption, figure)) in zip(columns, captioned.items(), strict=True):
        with column:
            theme.show(figure, f"results_{key}")
            st.caption(caption)


def _verdicts(claims: Sequence[Claim]) -> None:
    for heading, ours in (("The paper's claims", False), ("Our own claims", True)):
        if listed := [claim for claim in claims if claim.is_ours == ours]:
            st.markdown(f"##### {heading}")
        for claim in listed:
            why = "" if claim.holds else claim.why
            badge = f":{VERDICTS[claim.verdict].badge}-badge[{VERDICTS[claim.verdict].mark} {claim.verdict}]"
            st.markdown(f"{badge} **{claim.claim}** :gray[Measured here:] {claim.evidence} {why}")


def _table(table: TextTable) -> None:
    st.markdown(f"##### {table.title}")
    st.caption(table.note)
    st.markdown(theme.markdown_table(table.rows))


def _rerun(command: str, record: Record) -> None:
    st.caption(f"Measured on {record['hardware']}, with seed {record['seed']}. To run it again:")
    st.code(command, "sh", wrap_lines=True)


def digits(record: Record) -> None:
    _charts(
        gains=(
            "How much likelier the true digits become with correlations. Bars are ± one standard error.",
            charts.gains(record),
        ),
        calibration=(
            "Without correlations, an interval for a region's sum is far too narrow. Single pixels are "
            "over-covered, since most are exactly black.",
            charts.digit_calibration(record),
        ),
    )


def other_tasks(record: Record) -> None:
    _charts(
        correlated=(
            "Intervals for a region's sum, with correlations…",
            charts.task_calibration(record, "joint"),
        ),
        independent=(
            "…and the same predictions without them.",
            charts.task_calibration(record, "independent"),
        ),
    )


@dataclass
class Novelty(url.State):
    score: str = url.text("MC dropout, LR+D, SVD: entropy")


def novelty(record: Record) -> None:
    rows = {charts.score_title(row): row for row in record["rows"]}
    left, right = st.columns([1, 2], gap="large")
    help = "The weight uncertainty, the covariance, and the figure that an image is judged by."
    choice = url.state(Novelty)
    chosen = choice.score if choice.score in rows else choice.default("score")
    control(left.radio, "Score", chosen, choice.setter("score"), options=list(rows), key="score", help=help)
    with right:
        caption = (
            "Figure 4. The further right of the blue curve another lies, the better those images stand out."
        )
        _charts(novelty=(caption, charts.novelty(rows[chosen])))


def ablations(truncation: Record, heads: Record) -> None:
    _charts(
        truncation=(
            "What each doubling of the columns kept buys. Lower is better.",
            charts.truncation(truncation),
        ),
        heads=("What a wider head buys, for the same training.", charts.heads(heads)),
    )


def precision(record: Record) -> None:
    caption = (
        "Each point is one row of the table. PyTorch's class loses digits as the condition number grows."
    )
    _charts(precision=(caption, charts.precision(record)))


def cost(record: Record) -> None:
    _charts(
        time=("Figure 5: the time of one log-likelihood…", charts.scaling(record, "seconds")),
        memory=("…and its memory. A full covariance stops early.", charts.scaling(record, "bytes")),
    )


def two_kinds(record: Record) -> None:
    _charts(
        data=("Epistemic uncertainty is what more data should remove…", charts.less_data(record)),
        noise=("…and aleatoric uncertainty is the data's own noise.", charts.more_noise(record)),
    )


def additions(mixtures: Record, detection: Record, _unfamiliar: Record) -> None:
    st.caption("Nothing on this tab is the paper's method. It shows what else its digits allow.")
    _charts(
        columns=("What more columns buy. Bars are ± one standard error.", charts.gain_by_columns(mixtures)),
        steps=("Training helps the diagonal too. Lower is better.", charts.nll_by_steps(mixtures)),
        detection=(
            "Our novelty score, from a network that never saw a 2.",
            charts.score_distributions(detection["percentiles"], "Novelty"),
        ),
    )


def gaussian_process() -> None:
    record = gp_reproduction.read(GP_RECORD)
    _charts(
        protocol=(
            "Figure 1 by the paper's protocol, whose truth is a million samples. Lower left is better.",
            charts.pareto(record, "w1"),
        ),
        exact=(
            "The same runs against the exact truth. Bars are ± one sd.",
            charts.pareto(record, "w1_exact"),
        ),
    )
    _verdicts(gp_reproduction.claims(record))
    _table(TextTable(*gp_reproduction.caption(record), gp_reproduction.table(record)))
    _rerun("utpa-sim reproduce", record)


@dataclass(frozen=True)
class ExperimentTab:
    """A tab, and the records whose verdicts it shows: parts of `lrd reproduce`, or "utpa"."""

    draw_charts: Callable[..., None]
    parts: tuple[str, ...]

    def draw(self) -> None:
        if self.parts == ("utpa",):
            return self.draw_charts()
        records = [reproduction.read(part) for part in self.parts]
        self.draw_charts(*records)
        _verdicts(self.claims())
        for record in records:
            for table in reproduction.tables(record):
                _table(table)
            _rerun(record["command"], record)

    def claims(self) -> list[Claim]:
        return [claim for part in self.parts for claim in _claims(part)]


@cache
def _claims(part: str) -> Sequence[Claim]:
    if part == "utpa":
        return gp_reproduction.claims(gp_reproduction.read(GP_RECORD))
    return reproduction.claims(reproduction.read(part))


SECTIONS = {
    "Digits": ExperimentTab(digits, ("methods",)),
    "Other tasks": ExperimentTab(other_tasks, ("tasks",)),
    "Photographs": ExperimentTab(other_tasks, ("photos",)),
    "Unfamiliar images": ExperimentTab(novelty, ("novelty",)),
    "Ablations": ExperimentTab(ablations, ("truncation", "heads")),
    "Precision": ExperimentTab(precision, ("precision",)),
    "Cost": ExperimentTab(cost, ("scaling",)),
    "Data and noise": ExperimentTab(two_kinds, ("sources",)),
    "Gaussian process": ExperimentTab(gaussian_process, ("utpa",)),
    "Our additions": ExperimentTab(additions, ("mixtures", "detection", "unfamiliar")),
}
