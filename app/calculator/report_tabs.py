"""The Budget tab, with the report to keep, and the Joint tab, with two outputs' coverage regions."""

from dataclasses import replace
from functools import partial

import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator import results
from uncertainty_lab.calculator.controls import choose_output
from uncertainty_lab.calculator.problem import Problem, calculation_of
from uncertainty_lab.calculator.state import LONGEST_UNIT, CalculatorState
from uncertainty_lab.ui import figures, theme
from uncertainty_lab.ui.reports import report_downloads, show_section
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import button, control
from utpa_sim.distributions.drawing import window
from utpa_sim.metrology.report import budget_section, correlations_section, joint_sections, summary_section

# The column is too narrow for the report's headings.
_SHORT_HEADER = ("Input", "Value", "u", "ν", "c", "|c|·u", "S first", "S total")
_LEGEND = (
    "u is the standard uncertainty, ν its degrees of freedom, c the sensitivity coefficient, |c|·u the "
    "contribution, and S stands for Sobol."
)
_POINTS_SHOWN = 2048


def _downloads(state: CalculatorState, report: ut.Report, output: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        control(
            st.text_input,
            f"Unit of {markdown_text(output)}",
            state.units.get(output, ""),
            partial(state.set_unit, output),
            key=f"unit.{output}",
            max_chars=LONGEST_UNIT,
            width=130,
            placeholder=report[output].unit,
            help="The result is converted to it. If no input has a unit, it is only a label.",
        )
        report_downloads(state, report)


def show_budget(state: CalculatorState, problem: Problem, output: str) -> None:
    report = results.report(problem, state.level, state.r, state.digits)
    formula = calculation_of(problem).formula
    if not formula.has_units:
        report = replace(report, unit={name: state.units.get(name, "") for name in formula.outputs})
    budget, unit = report[output], report.unit_of(report[output])
    inputs, summary = budget_section(budget), summary_section(budget, unit)
    verdict, *remarks = summary.lines

    st.markdown(f"**{markdown_text(budget.statement(unit))}**")
    st.markdown(
        markdown_text(verdict),
        help="JCGM 101's test: both ends of first order's interval must be right to half a unit in the last "
        "stated digit of the standard uncertainty. Set the digits under Coverage and accuracy.",
    )
    _downloads(state, report, output)
    if inputs.rows:
        show_section(inputs._replace(header=_SHORT_HEADER, lines=[_LEGEND, *inputs.lines]))
    show_section(summary._replace(lines=remarks))
    show_section(correlations_section(budget))


def _joint_figure(joint: ut.Joint, names: tuple[str, str], level: float) -> go.Figure:
    region, percent = joint.region(level, names), f"{100 * level:g} %"
    x, y = (joint.points[joint.names.index(name), :_POINTS_SHOWN] for name in names)
    (left, right), (bottom, top) = region.box
    corners = [left, right, right, left, left], [bottom, bottom, top, top, bottom]

    marker = {"size": 3.5, "color": theme.translucent(theme.BLUE, 0.5)}
    solid = {"color": theme.VERMILION, "width": 2.5}
    dashed = {"color": theme.GREY, "width": 1.5, "dash": "dash"}
    traces = [
        figures.scatter(x, y, "markers", name="Possible results", marker=marker),
        figures.scatter(*region.outline(), name=f"{percent} ellipse", line=solid),
        figures.scatter(*corners, name=f"{percent} box", line=dashed),
    ]
    x_axis, y_axis = (
        {"range": window(joint.distributions[name], min(0.001, (1 - level) / 20))} for name in names
    )
    return figures.figure(traces, *names, 380, xaxis=x_axis, yaxis=y_axis)


def show_joint(state: CalculatorState, problem: Problem, output: str) -> None:
    joint = results.joint(problem, state.r)
    others = [name for name in joint.names if name != output]
    against = choose_output("Second output", state, "against", others, "The output on the vertical axis.")
    st.caption("Outputs that share inputs err together. Each region holds both with the chosen probability.")
    figures.show(_joint_figure(joint, (output, against), state.level), "joint")
    for section in joint_sections(joint, state.level):
        st.markdown(f"**{section.heading}**")
        show_section(section)
    button(
        "Compute on with these outputs",
        partial(state.compute_on, output, against),
        icon=":material/arrow_forward:",
        help="Add a line that uses them, for you to edit. They keep their correlations.",
    )
