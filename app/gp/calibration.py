"""The Fit a formula tab: a line or the visitor's formula through their table, a reading, and its report."""

from dataclasses import replace
from typing import Any

import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.gp.state import GpState
from uncertainty_lab.runtime.cache import DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import charts, figures, theme
from uncertainty_lab.ui.figures import scatter
from uncertainty_lab.ui.reports import report_downloads, show_section
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import bound
from uncertainty_lab.ui.workbench import errors_shown, show_notices
from utpa_sim.distributions.drawing import needs_log_axis, rows_to_draw
from utpa_sim.metrology.report import fit_section
from utpa_sim.studies.calibration import LINE, Calibration, starting_values

TAB = "Fit a formula"
_R = 256


def _solved(state: GpState) -> Calibration:
    """The search for a curved model's fit can take seconds, so it may run in a worker."""
    data = state.study.data
    asked = Calibration(
        data,
        state.curve.strip() or LINE,
        starting_values(state.guess),
        state.absolute and data.sds is not None,
    )
    size = 8 * data.values.nbytes + DISTRIBUTION_BYTES
    load = Load.BRIEF if asked.formula == LINE else Load.LONG
    return compute(("calibration", asked), asked.solved, Cost(load, size, "Fitting the formula…"))


def _chart(fit: ut.Fit, found: ut.Budget | None) -> go.Figure:
    """The curve with its band over the residuals, and the way from the reading to the answer."""
    data, shown = fit.data, rows_to_draw(len(fit.residuals))
    grid = fit.grid(*([found.value] if found else []))
    centre, (low, high) = fit.curve(grid), fit.band(grid)
    dots = charts.dots(len(shown), theme.ink())
    if data.sigma is not None:
        dots["error_y"] = {"array": data.sigma[shown], "thickness": 1, "width": 0}
    traces = []
    for axis, level, y in ("y", 0, data.y), ("y2", centre, fit.residuals):
        traces += [
            figures.band(grid, low - level, high - level, theme.BLUE, yaxis=axis),
            scatter(grid, centre - level, yaxis=axis, line={"color": theme.BLUE}, hoverinfo="x+y"),
            scatter(data.x[shown], y[shown], yaxis=axis, **dots),
        ]
    if found:
        ends, marker = found.distribution.interval(found.level), {"color": theme.VERMILION, "size": 10}
        reach = {"array": [ends[1] - found.value], "arrayminus": [found.value - ends[0]], "symmetric": False}
        point = [found.value], [fit.curve(found.value)]
        traces.append(scatter(*point, "markers", name="your reading", marker=marker, error_x=reach))
    axes: dict[str, Any] = {
        "xaxis": {"anchor": "y2", "type": "log" if needs_log_axis(grid) else "linear"},
        "yaxis": {"domain": [0.33, 1], "type": "log" if needs_log_axis(data.y) else "linear"},
        "yaxis2": {"domain": [0, 0.26], "title": {"text": "residual"}},
    }
    return figures.figure(traces, data.labels[0], data.labels[1], 420, **axes)


def _more_settings(state: GpState) -> None:
    with st.expander("Starting values and error bars"):
        help = "Only needed if the curve misses the points."
        bound(st.text_input, "Starting values", state, "guess", placeholder="such as a=1, k=0.5", help=help)
        help = "Only needed if the curve passes your reading more than once."
        bound(
            st.text_input,
            "Look for the answer between",
            state,
            "within",
            placeholder="such as 0, 5",
            help=help,
        )
        if state.study.data.sds is not None:
            help = "Off: they only weigh the rows, and the scatter about the curve sets their size."
            bound(st.toggle, "Take the error bars as known", state, "absolute", help=help)


def calibration(state: GpState) -> None:
    x, y = map(markdown_text, state.study.data.names)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        help = f"x stands for {x}, and any other name is a parameter: `a + b*x + c*x^2`, `a*exp(-k*x)`."
        bound(st.text_input, f"Formula for {y}", state, "curve", help=help)
        help = "Replicates of one sample, which scatter as the standards do; or a value such as 3.02 ± 0.05."
        bound(st.text_input, f"Readings of {y}", state, "sample", placeholder="such as 3.0, 3.04", help=help)
        answer = st.container()
        _more_settings(state)
    with answer, errors_shown():
        solved = _solved(state)
        report, text, within = solved.report(), state.sample, state.within
        with errors_shown():
            key, cost = ("calibration report", solved, text, within), Cost(size=8 * DISTRIBUTION_BYTES)
            report = compute(key, lambda: solved.report(text, within=within, r=_R), cost)
        found = next(iter(report.all_budgets), None)
        if found:
            st.markdown(f"**{markdown_text(found.statement(report.unit_of(found)))}**")
            if not found.verdict.adequate:
                first_order = found.first_order_statement(report.unit_of(found))
                st.caption(f"The textbook's first-order formula gives {markdown_text(first_order)}.")
        edits = ["The table was edited on this page."] if solved.data != state.original else []
        report = replace(report, notes=[*report.notes, *edits])
        show_notices(report.notes)
        with left:
            show_section(fit_section(solved.fit, correlations=False))
        with right:
            figures.show(_chart(solved.fit, found), "calibration")
            with st.container(horizontal=True, vertical_alignment="bottom"):
                report_downloads(state, report)
