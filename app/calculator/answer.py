"""The calculator's result: its headline, and the tabs below it."""

import math
from collections.abc import Callable
from functools import partial

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator import results
from uncertainty_lab.calculator.budget import show_budget
from uncertainty_lab.calculator.importance import show_importance
from uncertainty_lab.calculator.joint import show_joint
from uncertainty_lab.calculator.problem import Problem, calculation_of
from uncertainty_lab.calculator.sheet import Sheet
from uncertainty_lab.ui import charts, result_tabs, theme
from uncertainty_lab.ui.result_tabs import show_threshold
from uncertainty_lab.ui.widgets import control
from uncertainty_lab.ui.workbench import show_notices
from utpa_sim.studies import report


def _headline(distribution: ut.Distribution, level: float) -> None:
    sd, percent = report.spread(distribution), f"{100 * level:g} %"

    def moment(value: float) -> str:
        return report.number(value, sd) if math.isfinite(value) else "none"

    with st.container(horizontal=True, gap="medium"):
        for label, value, help in (
            ("Mean", moment(distribution.mean()), "The result's expected value."),
            ("Standard deviation", moment(distribution.std()), "The result's standard uncertainty."),
            (
                f"{percent} interval",
                report.interval_text(distribution.interval(level), sd),
                "It leaves equal probability on either side.",
            ),
        ):
            st.metric(label, value, help=help, width="content")
    own_error = f" The engine puts its own error at about {distribution.error:.1g}."
    if math.isnan(distribution.mean()):  # Then no W1 distance exists either.
        own_error = ""
    st.caption(
        f"Shortest {percent} interval {report.interval_text(distribution.shortest_interval(level), sd)}; "
        f"median {report.number(distribution.median(), sd)}.{own_error}",
        help=f"The error is a W1 distance, estimated by computing again at half the size. "
        f"Method: {theme.markdown_text(distribution.method)}.",
    )


def _chosen_output(sheet: Sheet, outputs: tuple[str, ...]) -> str:
    output = sheet.output if sheet.output in outputs else outputs[0]
    if len(outputs) > 1:
        control(
            st.radio,
            "Output",
            output,
            sheet.setter("output"),
            options=outputs,
            format_func=theme.markdown_text,
            horizontal=True,
            key="output",
            help="The output that the figures describe. The Joint tab shows them together.",
        )
    return output


def show_answer(sheet: Sheet, problem: Problem) -> None:
    calculation, r, level = calculation_of(problem), sheet.r, sheet.level
    name = _chosen_output(sheet, calculation.formula.outputs)
    answer = results.answer(problem, name, r)
    result, linear = answer.distribution, answer.linear
    sampled, sampling_seconds = results.monte_carlo(problem, name, sheet.n, sheet.seed)
    distributions = {"utpa": result, "monte_carlo": sampled, **linear.drawable(report.spread(result))}

    def histogram() -> None:
        caption = f"The dotted lines bound the {100 * level:g} % interval. "
        if "first_order" in distributions:
            caption += "First order takes the formula for a straight line and the result for a normal."
        elif not math.isfinite(linear.sd):
            caption += "First order has no curve to draw: the formula has no slope at the inputs' means."
        else:
            value, sd = (report.number(each, report.spread(result)) for each in linear[:2])
            caption += f"First order has no curve to draw: it gives {value}, with an sd of {sd}."
        result_tabs.captioned(
            caption, charts.histogram(distributions, name, result.interval(level)), "histogram"
        )
        times = {"utpa": report.duration(answer.seconds), "monte_carlo": report.duration(sampling_seconds)}
        errors = {method: f"{ut.wasserstein(each, result):.2g}" for method, each in distributions.items()}
        errors["utpa"] = f"about {result.error:.1g}"
        columns = {"time": times} if math.isnan(result.mean()) else {"error (W1)": errors, "time": times}
        result_tabs.summary_table(distributions, level, columns)
        if not math.isfinite(result.std()):
            st.caption("Any finite sample has a mean and an sd, but Monte Carlo's sd never settles here.")

    _headline(result, level)
    with st.container():
        show_notices([*calculation.notices, *report.cautions(result)])
    tabs: dict[str, Callable[[], object]] = {"Histogram": histogram}
    if len(calculation.formula.outputs) > 1:
        tabs["Joint"] = lambda: show_joint(sheet, problem, name)
    tabs |= {
        "Budget": lambda: show_budget(sheet, problem, name),
        "CDF": lambda: result_tabs.cdf(distributions, name),
        "Tails": lambda: result_tabs.tails(distributions, name),
        "Atoms": lambda: result_tabs.atoms(result, name),
        "Threshold": lambda: show_threshold(
            distributions,
            name,
            sheet.threshold,
            sheet.setter("threshold"),
            partial(results.passing, problem, name),
            sheet.n,
        ),
        "Export": lambda: result_tabs.exports(
            csv=lambda: report.curves_csv(distributions),
            ux=result.to_ux,
            figure=lambda plots: plots.distribution_figure(distributions, name),
            script=lambda: calculation.script(r, level),
            link="The address bar holds this whole calculation: copy it to share it. "
            "A report for a calibration file is on the Budget tab.",
        ),
    }
    result_tabs.tabs(tabs)
    show_importance(answer)
