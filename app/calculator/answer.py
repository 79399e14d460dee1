"""The calculator's result: computed once for given settings, and shown."""

from typing import NamedTuple

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator.sheet import Sheet
from uncertainty_lab.shared import charts, panels, theme
from uncertainty_lab.shared.caching import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES, shared
from uncertainty_lab.shared.frame import show_notices
from utpa_sim.formula import Calculation, FirstOrder, first_order, variance_shares
from utpa_sim.studies import report, timed

Problem = tuple[str, tuple[tuple[str, str], ...], tuple[tuple[tuple[str, str], float], ...]]


class Answer(NamedTuple):
    calculation: Calculation
    distribution: ut.Distribution
    seconds: float
    linear: FirstOrder
    shares: dict[tuple[str, ...], float]


@shared(lambda *_: 4 * DISTRIBUTION_BYTES)
def _answer(problem: Problem, r: int) -> Answer:
    calculation = Calculation(problem[0], dict(problem[1]), dict(problem[2]))
    distribution, seconds = timed(lambda: ut.evaluate(calculation.uncertain(), r, warn=False))
    return Answer(calculation, distribution, seconds, first_order(calculation), variance_shares(calculation))


@shared(lambda found, calculation, n, seed: BYTES_PER_SAMPLE * n)
def _monte_carlo(calculation: Calculation, n: int, seed: int) -> tuple[ut.Distribution, float]:
    return timed(lambda: ut.monte_carlo(calculation.uncertain(), n, seed, warn=False))


def _headline(distribution: ut.Distribution, level: float) -> None:
    sd, percent = report.spread(distribution), f"{100 * level:g} %"
    with st.container(horizontal=True, gap="medium"):
        for label, value, help in (
            ("Mean", report.number(distribution.mean(), sd), "The result's expected value."),
            (
                "Standard deviation",
                report.number(distribution.std(), sd),
                "The result's standard uncertainty.",
            ),
            (
                f"{percent} interval",
                report.interval_text(distribution.interval(level), sd),
                "It leaves equal probability on either side.",
            ),
        ):
            st.metric(label, value, help=help, width="content")
    st.caption(
        f"Shortest {percent} interval {report.interval_text(distribution.shortest_interval(level), sd)}; "
        f"median {report.number(distribution.median(), sd)}. "
        f"The engine puts its own error at about {distribution.error:.1g}.",
        help=f"The error is a W1 distance, estimated by computing again at half the size. "
        f"Method: {theme.markdown_text(distribution.method)}.",
    )


def _importance(answer: Answer) -> None:
    groups = list(answer.shares)[:12]
    if len(groups) < 2 or not answer.shares[groups[0]]:
        return
    names = [" & ".join(group)[:40] for group in groups]
    st.markdown(
        f"**{theme.markdown_text(names[0])} matters most:** knowing it exactly would remove "
        f"{100 * answer.shares[groups[0]]:.0f}\u00a0% of the variance.",
        help="Sobol's total effects. They add up to more than 100 % where inputs act together, which "
        "first-order propagation cannot see. Correlated inputs count as one.",
    )
    traces = [
        {
            "type": "bar",
            "name": title,
            "x": list(range(len(groups))),
            "y": [shares[group] for group in groups],
            "marker": {"color": colour},
            "hovertemplate": "%{y:.1%}",
        }
        for title, shares, colour in (
            ("Whole formula", answer.shares, theme.BLUE),
            ("As first order sees it", answer.linear.shares, theme.PURPLE),
        )
    ]
    ticks = {"tickvals": list(range(len(groups))), "ticktext": [theme.plotly_text(name) for name in names]}
    figure = charts.figure(traces, "", "share of the variance", 240, xaxis=ticks, yaxis={"tickformat": ".0%"})
    theme.show(figure, "importance")


def show_answer(sheet: Sheet, correlations: dict[tuple[str, str], float]) -> None:
    answer = _answer(
        (sheet.formula, tuple(sheet.used_inputs().items()), tuple(correlations.items())), sheet.r
    )
    calculation, result, linear = answer.calculation, answer.distribution, answer.linear
    sampled, sampling_seconds = _monte_carlo(calculation, sheet.n, sheet.seed)
    distributions = {"utpa": result, "monte_carlo": sampled, **linear.drawable(report.spread(result))}
    name, r, level = calculation.formula.output, sheet.r, sheet.level

    def histogram() -> None:
        caption = f"The dotted lines bound the {100 * level:g} % interval. "
        if "first_order" in distributions:
            caption += "First order takes the formula for a straight line and the result for a normal."
        else:
            value, sd = (report.number(each, report.spread(result)) for each in linear[:2])
            caption += f"First order has no curve to draw: it gives {value}, with an sd of {sd}."
        panels.captioned(caption, charts.histogram(distributions, name, result.interval(level)), "histogram")
        times = {"utpa": report.duration(answer.seconds), "monte_carlo": report.duration(sampling_seconds)}
        errors = {method: f"{ut.wasserstein(each, result):.2g}" for method, each in distributions.items()}
        errors["utpa"] = f"about {result.error:.1g}"
        panels.summary_table(distributions, level, {"error (W1)": errors, "time": times})

    _headline(result, level)
    with st.container():
        show_notices([*calculation.notices, *report.cautions(result)])
    panels.tabs(
        {
            "Histogram": histogram,
            "CDF": lambda: panels.cdf(distributions, name),
            "Tails": lambda: panels.tails(distributions, name),
            "Atoms": lambda: panels.atoms(result, name),
            "Threshold": lambda: panels.threshold(
                distributions, name, sheet.threshold, sheet.setter("threshold")
            ),
            "Export": lambda: panels.exports(
                csv=lambda: report.curves_csv(distributions),
                ux=result.to_ux,
                figure=lambda plots: plots.distribution_figure(distributions, name),
                script=lambda: calculation.script(r, level),
                link="The address bar holds this whole calculation: copy it to share it.",
            ),
        }
    )
    _importance(answer)
