"""The Joint tab: two outputs against each other, with their coverage regions."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator import results
from uncertainty_lab.calculator.budget import show_section
from uncertainty_lab.calculator.problem import Problem
from uncertainty_lab.calculator.sheet import Sheet
from uncertainty_lab.ui import charts, theme
from uncertainty_lab.ui.widgets import control
from utpa_sim.analysis.report import joint_sections
from utpa_sim.studies.report import window

_POINTS_SHOWN = 2048


def _figure(joint: ut.Joint, names: tuple[str, str], level: float) -> go.Figure:
    region, percent = joint.region(level, names), f"{100 * level:g} %"
    x, y = (joint.points[joint.names.index(name), :_POINTS_SHOWN] for name in names)
    (left, right), (bottom, top) = region.box
    corners = [left, right, right, left, left], [bottom, bottom, top, top, bottom]

    def outline(name: str, points: Any, **line: Any) -> dict[str, Any]:
        return {
            "type": "scatter",
            "mode": "lines",
            "name": name,
            "x": points[0],
            "y": points[1],
            "line": line,
        }

    marker = {"size": 3.5, "color": theme.translucent(theme.BLUE, 0.5)}
    traces = [
        {"type": "scatter", "mode": "markers", "name": "Possible results", "x": x, "y": y, "marker": marker},
        outline(f"{percent} ellipse", region.outline(), color=theme.VERMILION, width=2.5),
        outline(f"{percent} box", corners, color=theme.GREY, width=1.5, dash="dash"),
    ]
    x_axis, y_axis = (
        {"range": window(joint.distributions[name], min(0.001, (1 - level) / 20))} for name in names
    )
    return charts.figure(traces, *names, 380, xaxis=x_axis, yaxis=y_axis)


def show_joint(sheet: Sheet, problem: Problem, output: str) -> None:
    joint = results.joint(problem, sheet.r)
    others = [name for name in joint.names if name != output]
    against = sheet.against if sheet.against in others else others[0]
    if len(others) > 1:
        control(
            st.radio,
            "Second output",
            against,
            sheet.setter("against"),
            options=others,
            format_func=theme.markdown_text,
            horizontal=True,
            key="against",
            help="The output on the vertical axis.",
        )
    st.caption("Outputs that share inputs err together. Each region holds both with the chosen probability.")
    theme.show(_figure(joint, (output, against), sheet.level), "joint")
    for section in joint_sections(joint, sheet.level):
        st.markdown(f"**{section.heading}**")
        show_section(section)
    st.button(
        "Compute on with these outputs",
        icon=":material/arrow_forward:",
        on_click=sheet.compute_on,
        args=(output, against),
        help="Add a line that uses them, for you to edit. They keep their correlations.",
    )
