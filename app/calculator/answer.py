"""The calculator's result: its headline, the tabs below it, and which input matters most."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator import results
from uncertainty_lab.calculator.controls import choose_output
from uncertainty_lab.calculator.problem import FormulaResult, Problem, calculation_of
from uncertainty_lab.calculator.report_tabs import show_budget, show_joint
from uncertainty_lab.calculator.state import CalculatorState
from uncertainty_lab.ui import charts, figures, result_tabs, theme
from uncertainty_lab.ui.result_tabs import show_threshold
from uncertainty_lab.ui.workbench import errors_shown, show_notices
from utpa_sim.formula import Ranking
from utpa_sim.studies import report

_MAX_BARS = 12
_MAX_NAMED = 4
_SOBOL_HELP = (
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
            f"**{listed if leaders <= _MAX_NAMED else f'{leaders} inputs'} matter about equally:** "
            f"knowing one of them exactly would remove {removed} of the variance."
        )
    return (
        f"**{names[0]} matters most:** knowing it exactly would remove {removed} of the variance. "
        f"Next is {names[1]}, with {_percent(ranking.first[1])}."
    )


def _unresolved(answer: FormulaResult) -> str:
    text = f"The inputs' shares of the variance are {theme.markdown_text(answer.ranking.method)}."
    group, share = max(answer.linear.shares.items(), key=lambda item: item[1])
    if share > 0 and math.isfinite(answer.linear.sd):
        text += f" In the first-order budget, {theme.markdown_text(_name(group))} contributes most."
    return text


def show_importance(answer: FormulaResult) -> None:
    ranking = answer.ranking
    if len(ranking.groups) < 2 or not answer.distribution.std():
        return
    if not ranking.is_resolved:
        st.markdown(_unresolved(answer), help=_SOBOL_HELP)
        return
    st.markdown(_sentence(ranking), help=_SOBOL_HELP)
    names = [theme.plotly_text(_name(group)) for group in ranking.groups[:_MAX_BARS]]
    places, hover = list(range(len(names))), "%{y:.1%}<extra></extra>"
    traces = [
        figures.bars(places, shares[:_MAX_BARS], colour, name=title, hovertemplate=hover)
        for title, shares, colour in (
            ("Removed by knowing it (first-order index)", ranking.first, theme.BLUE),
            ("Left by knowing all others (total index)", ranking.total, theme.GREY),
        )
    ]
    ticks = {"tickvals": places, "ticktext": names}
    figure = figures.figure(traces, "", "share of the variance", 240, xaxis=ticks, yaxis=figures.PERCENT)
    figures.show(figure, "importance")


def _headline(distribution: ut.Distribution, level: float, unit: str) -> None:
    written, percent = report.figures(distribution, level, missing="none"), f"{100 * level:g} %"
    with st.container(horizontal=True, gap="medium"):
        for label, value, help in (
            ("Mean", written["mean"], "The result's expected value."),
            ("Standard deviation", written["sd"], "The result's standard uncertainty."),
            (f"{percent} interval", written["interval"], "It leaves equal probability on either side."),
        ):
            st.metric(
                f"{label} ({theme.markdown_text(unit)})" if unit else label, value, help=help, width="content"
            )
    own_error = f" The engine puts its own error at about {distribution.error:.1g}."
    if math.isnan(distribution.mean()):  # Then no W1 distance exists either.
        own_error = ""
    st.caption(
        f"Shortest {percent} interval {written['shortest_interval']}; median {written['median']}.{own_error}",
        help=f"The error is a W1 distance, estimated by computing again at half the size. "
        f"Method: {theme.markdown_text(distribution.method)}.",
    )


def _converted(state: CalculatorState, problem: Problem) -> Problem:
    """In the units that the Budget tab asks for. One that does not suit leaves that tab there to mend it."""
    if calculation_of(problem).formula.has_units:
        with errors_shown():
            calculation_of(converted := problem._replace(units=tuple(state.units.items())))
            return converted
    return problem


def show_answer(state: CalculatorState, problem: Problem) -> None:
    with st.container():
        problem = _converted(state, problem)
    calculation, r, level = calculation_of(problem), state.r, state.level
    help = "The output that the figures describe. The Joint tab shows them together."
    name = choose_output("Output", state, "output", calculation.formula.outputs, help)
    answer = results.answer(problem, name, r)
    unit = calculation.formula.units[name]
    axis = f"{name} ({unit})" if unit else name
    result, linear = answer.distribution, answer.linear
    sampled, sampling_seconds = results.monte_carlo(problem, name, state.n, state.seed)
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
            caption, charts.histogram(distributions, axis, result.interval(level)), "histogram"
        )
        times = {"utpa": report.duration(answer.seconds), "monte_carlo": report.duration(sampling_seconds)}
        errors = {method: f"{ut.wasserstein(each, result):.2g}" for method, each in distributions.items()}
        errors["utpa"] = f"about {result.error:.1g}"
        columns = {"time": times} if math.isnan(result.mean()) else {"error (W1)": errors, "time": times}
        result_tabs.summary_table(distributions, level, columns)
        if not math.isfinite(result.std()):
            st.caption("Any finite sample has a mean and an sd, but Monte Carlo's sd never settles here.")

    _headline(result, level, unit)
    with st.container():
        show_notices([*calculation.notices, *report.cautions(result)])
    exceedance = partial(results.exceedance, problem, name)
    tabs: dict[str, Callable[[], object]] = {"Histogram": histogram}
    if len(calculation.formula.outputs) > 1:
        tabs["Joint"] = lambda: show_joint(state, problem, name)
    tabs |= {
        "Budget": lambda: show_budget(state, problem, name),
        **result_tabs.curve_tabs(distributions, axis),
        "Threshold": lambda: show_threshold(distributions, name, state, exceedance, state.n),
        "Export": lambda: result_tabs.exports(
            csv=lambda: report.curves_csv(distributions),
            ux=result.to_ux,
            figure=lambda plots: plots.distribution_figure(distributions, axis),
            script=lambda: calculation.script(r, level),
            link="The address bar holds this whole calculation: copy it to share it. "
            "A report for a calibration file is on the Budget tab.",
        ),
    }
    result_tabs.tabs(tabs)
    show_importance(answer)
