"""Which input to measure better: a sentence, and both of Sobol's indices."""

import math
from collections.abc import Sequence

import streamlit as st

from uncertainty_lab.calculator.problem import Answer
from uncertainty_lab.ui import charts, theme
from utpa_sim.formula import Ranking

_MOST_BARS = 12
_MOST_NAMED = 4
_HELP = (
    "Sobol's indices. The first-order one is the share of the variance that knowing an input would remove, "
    "on average. The total one is the share that would be left if all the other inputs were known; it is "
    "larger where inputs act together. Paired readings count as one input."
)


def _name(group: Sequence[str]) -> str:
    return " & ".join(group)[:40]


def _percent(share: float) -> str:
    return f"{100 * share:.0f}\u00a0%"


def _sentence(ranking: Ranking) -> str:
    names = [theme.markdown_text(_name(group)) for group in ranking.groups]
    removed, leaders = _percent(ranking.first[0]), ranking.leaders
    if not leaders:
        return (
            f"**No input matters much on its own:** knowing any one exactly would remove about {removed} of "
            f"the variance. With all the others known, {names[int(ranking.total.argmax())]} would still "
            f"leave {_percent(ranking.total.max())}."
        )
    if leaders > 1:
        listed = f"{', '.join(names[: leaders - 1])} and {names[leaders - 1]}"
        return (
            f"**{listed if leaders <= _MOST_NAMED else f'{leaders} inputs'} matter about equally:** "
            f"knowing one of them exactly would remove {removed} of the variance."
        )
    return (
        f"**{names[0]} matters most:** knowing it exactly would remove {removed} of the variance. "
        f"Next is {names[1]}, with {_percent(ranking.first[1])}."
    )


def _unresolved(answer: Answer) -> str:
    text = f"The inputs' shares of the variance are {theme.markdown_text(answer.ranking.method)}."
    group, share = max(answer.linear.shares.items(), key=lambda item: item[1])
    if share > 0 and math.isfinite(answer.linear.sd):
        text += f" In the first-order budget, {theme.markdown_text(_name(group))} contributes most."
    return text


def show_importance(answer: Answer) -> None:
    ranking = answer.ranking
    if len(ranking.groups) < 2 or not answer.distribution.std():
        return
    if not ranking.is_resolved:
        st.markdown(_unresolved(answer), help=_HELP)
        return
    st.markdown(_sentence(ranking), help=_HELP)
    names = [theme.plotly_text(_name(group)) for group in ranking.groups[:_MOST_BARS]]
    traces = [
        {
            "type": "bar",
            "name": title,
            "x": list(range(len(names))),
            "y": shares[:_MOST_BARS],
            "marker": {"color": colour},
            "hovertemplate": "%{y:.1%}<extra></extra>",
        }
        for title, shares, colour in (
            ("Removed by knowing it (first-order index)", ranking.first, theme.BLUE),
            ("Left by knowing all others (total index)", ranking.total, theme.GREY),
        )
    ]
    ticks = {"tickvals": list(range(len(names))), "ticktext": names}
    figure = charts.figure(traces, "", "share of the variance", 240, xaxis=ticks, yaxis={"tickformat": ".0%"})
    theme.show(figure, "importance")
