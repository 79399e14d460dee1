"""The Threshold tab: how likely the result is to pass a limit, and how it most likely does."""

from collections.abc import Callable
from typing import Any

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.shared import charts, panels, theme, widgets
from uncertainty_lab.shared.charts import Distributions
from utpa_sim.studies import Passing, report
from utpa_sim.studies.threshold import chance, is_upper_tail, stated, tail_of

_MOST_INPUTS, _MOST_WAYS = 8, 3


def show_threshold(
    distributions: Distributions,
    name: str,
    value: float | None,
    change: Callable[[Any], object],
    passing_at: Callable[[float, bool], Passing],
    samples: int,
) -> None:
    """`passing_at(threshold, is_above)` computes the rarer side. `samples` is Monte Carlo's n."""
    first = next(iter(distributions.values()))
    low, high = report.window(first)
    if value is None:
        value = float(report.number(float(first.ppf(0.9)), high - low, 3))
    left, right = st.columns(2, gap="medium")
    with left:
        widgets.control(
            st.number_input,
            "Threshold",
            value,
            change,
            step=float(f"{(high - low) / 50:.0e}"),
            format="%g",
            key="threshold",
            help="A limit that matters to you, in the result's units. It may lie far out in either tail.",
        )
    with right:
        caption = "A decision often hangs on one such number, and a normal curve can get it badly wrong."
        panels.captioned(caption, charts.exceedance(distributions, name, value), "exceedance")
    with left:
        passing = passing_at(value, is_upper_tail(first, value))
        _probabilities(distributions, passing, samples)
    if passing.ways:
        _ways(passing, name)


def _probabilities(distributions: Distributions, passing: Passing, samples: int) -> None:
    found, rows = passing.probability, {}
    for method, distribution in distributions.items():
        drawn = samples if method == "monte_carlo" else None
        tail = (
            found if method == "utpa" else tail_of(distribution, passing.threshold, passing.is_above, drawn)
        )
        sides = [stated(tail), stated(tail, opposite=True)][:: 1 if passing.is_above else -1]
        rows[method] = dict(zip(("probability above it", "at or below it"), sides, strict=True))
    panels.table(rows)
    st.caption(_trust(found), help=f"Method: {theme.markdown_text(found.method)}.")


def _trust(found: ut.Probability) -> str:
    if found.is_bound:
        return "The UTPA's search could not measure so rare a case, so it gives only an upper limit."
    if found.error <= 1e-6 * found.value:
        return "The UTPA's figure is exact."
    error = chance(found.error, 1)
    return f"The UTPA's figure is good to ± {error}. It seeks out the rare cases that sampling waits for."


def _ways(passing: Passing, name: str) -> None:
    side, ways = "above" if passing.is_above else "at or below", passing.ways[:_MOST_WAYS]
    outcome = f"{theme.markdown_text(name)} to end up {side} {passing.threshold:g}"
    st.markdown(f"**The most likely way for {outcome}**")
    lines = [
        [
            theme.markdown_text(label),
            passing.median_text(label),
            *(passing.value_text(w, label) for w in ways),
        ]
        for label in passing.by_importance()[:_MOST_INPUTS]
    ]
    if ways[0].unnamed:
        lines.append(["the model's own uncertainty", "0 sd", *(f"{way.unnamed:.1f} sd" for way in ways)])
    titles = ["input", "usually", "most likely way", "second way", "third way"]
    st.markdown(theme.markdown_table([dict(zip(titles, line, strict=False)) for line in lines]))
    st.caption(
        "Beside each value is how unusual it is, in standard deviations of a normal. The most unusual is the "
        "one to guard against. Engineers call this the design point."
    )
