"""The Ask the model tab: whether to trust the fit, what would narrow the output, and the curve backwards."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

import utpa_sim as ut
from uncertainty_lab.gp import results
from uncertainty_lab.gp.state import QUESTIONS, UPLOADED, GpState
from uncertainty_lab.runtime.cache import DISTRIBUTION_BYTES
from uncertainty_lab.ui import charts, figures, result_tabs, theme
from uncertainty_lab.ui.figures import Trace, scatter
from uncertainty_lab.ui.theme import markdown_lines, markdown_text
from uncertainty_lab.ui.widgets import bound, control, download, segmented
from utpa_sim import gp
from utpa_sim.distributions import drawing
from utpa_sim.formula import Quantity
from utpa_sim.studies import Study, findings, report
from utpa_sim.studies.study import InversePrediction

_UPPER, _LOWER = [0.4, 1.0], [0.0, 0.33]
TAB = "Ask the model"
_MAX_PEAKS = 12
_INVERSION_BYTES = 10 * DISTRIBUTION_BYTES
_MISS = "%{x:.6g}: observed %{customdata[0]:.4g}, predicted %{customdata[1]:.4g}<extra></extra>"


def _area(x: Any, y: Any, colour: str) -> Trace:
    """In the lower panel."""
    return figures.area(x, y, {"color": colour, "width": 1.5}, 0.35, yaxis="y2", hoverinfo="x")


def _level_band(low: float, high: float, colour: str) -> Trace:
    place = {"xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high, "layer": "below"}
    return {"type": "rect", "fillcolor": colour, "opacity": 0.2, "line": {"width": 0}, **place}


def _curve(study: Study, axis: int, grid: np.ndarray) -> list[Trace]:
    mean, sd = study.band(axis, grid)
    shown = study.data.values[drawing.rows_to_draw(len(study.data))]
    opacity = 0.8 if len(study.inputs) == 1 else 0.2
    return [
        figures.band(grid, mean - 2 * sd, mean + 2 * sd, theme.GREY),
        scatter(shown[:, axis], shown[:, -1], opacity=opacity, **charts.dots(len(shown), theme.ink())),
        scatter(grid, mean, line={"color": theme.GREY}, hoverinfo="x+y"),
    ]


def _stacked(study: Study, axis: int, traces: list[Trace], lower: str, **layout: Any) -> go.Figure:
    """The curve above, and something else along the same input below."""
    below = {"domain": _LOWER, "title": {"text": lower}, "showticklabels": False, "showgrid": False}
    axes = {"xaxis": {"anchor": "y2"}, "yaxis": {"domain": _UPPER}, "yaxis2": below}
    return figures.figure(traces, study.data.names[axis], study.data.names[-1], 380, **axes, **layout)


def _misses_chart(study: Study, check: gp.Validation, axis: int) -> go.Figure:
    shown = drawing.rows_to_draw(len(study.data), check.outliers)
    x, z = study.data.inputs[shown, axis], check.residuals[shown]
    hover = {"hovertemplate": _MISS}
    values, is_inside = np.column_stack([check.targets[shown], check.mean[shown]]), np.abs(z) <= 1.96
    traces = [
        scatter(x[rows], z[rows], name=name, customdata=values[rows], **charts.dots(len(x), colour) | hover)
        for name, rows, colour in (
            ("inside its 95 % interval", is_inside, theme.BLUE),
            ("outside", ~is_inside, theme.VERMILION),
        )
    ]
    reach = max(3.0, 1.1 * np.abs(z).max())
    titles, band = (study.data.names[axis], "miss when left out (sd)"), _level_band(-1.96, 1.96, theme.GREY)
    return figures.figure(traces, *titles, shapes=[band], yaxis={"range": [-reach, reach]})


def _coverage_chart(check: gp.Validation) -> go.Figure:
    levels = np.arange(1, 100) / 100
    held = [check.coverage(level) for level in levels]
    return figures.coverage(levels, [scatter(levels, held, name="This fit", line={"color": theme.BLUE})])


def _parts_chart(study: Study, split: gp.VarianceSplit) -> go.Figure:
    axes, bars = study.uncertain_axes(), [("the input", split.input, theme.GREEN)]
    if len(axes) > 1 and np.isfinite(split.by_input).all():
        bars = [("all inputs", split.input, theme.GREEN)]
        for k in sorted(axes, key=lambda k: -split.by_input[k]):
            label = f"{theme.plotly_text(study.data.names[k][:24])} alone"
            bars.append((label, split.by_input[k], theme.translucent(theme.GREEN, 0.45)))
    bars += [("the model's ignorance", split.model, theme.VERMILION), ("noise", split.noise, theme.GREY)]
    labels, variances, colours = zip(*bars, strict=True)
    shares, places = np.array(variances) / (split.total or 1.0), list(range(len(bars)))
    text = {"text": list(map(findings.percent, shares)), "textposition": "auto", "hoverinfo": "skip"}
    bar = figures.bars(100 * shares, places, colours, orientation="h", **text)
    rows = {"autorange": "reversed", "tickvals": places, "ticktext": labels}
    title, height = "share of the variance (%)", 110 + 42 * len(bars)
    return figures.figure([bar], title, "", height, xaxis={"range": [0, 100]}, yaxis=rows)


def _gains_chart(study: Study, axis: int, best: gp.NextObservation, ends: tuple[float, float]) -> go.Figure:
    """On the line along `axis` through the `best` next observation."""
    grid, x = np.linspace(*ends, 300), best.point[axis]
    line = np.tile(best.point, (len(grid), 1))
    line[:, axis] = grid
    gains = results.about("gains", lambda: study.next_observation(line).gains, study, axis, ends)
    star = {"symbol": "star", "size": 17, "color": theme.VERMILION}
    traces = [
        *_curve(study, axis, grid),
        _area(grid, gains, theme.VERMILION),
        scatter([x], study.band(axis, [x])[0], "markers", name="observe here next", marker=star),
    ]
    return _stacked(study, axis, traces, "gain")


def _inversion_chart(question: InversePrediction, answer: gp.Inversion) -> go.Figure:
    study, axis = question.study, question.axis
    column = study.data.inputs[:, axis]
    low, high = answer.interval(0.998)
    grid = np.linspace(min(low, column.min()), max(high, column.max()), 400)
    # A peak may be far narrower than the grid's steps, so its own quantiles are added.
    edges = np.union1d(grid, answer.ppf(np.linspace(0.001, 0.999, 400), warn=False))
    edges = edges[np.append(True, np.diff(edges) > 1e-9 * np.ptp(edges))]
    density = answer.histogram(edges)[0]
    reading = ut.evaluate(question.reading.uncertain(), r=64)
    level, peaks = float(reading.median()), [peak.position for peak in answer.peaks]
    traces = [
        *_curve(study, axis, grid),
        _area((edges[1:] + edges[:-1]) / 2, density, theme.GREEN),
        scatter(grid[[0, -1]], [level, level], name="your reading", line={"color": theme.BLUE}),
        scatter(
            peaks, [level] * len(peaks), "markers", name="answers", marker={"color": theme.GREEN, "size": 11}
        ),
    ]
    band = _level_band(*reading.interval(0.95), theme.BLUE)
    return _stacked(study, axis, traces, "density", shapes=[band])


def _verdict(study: Study, check: gp.Validation, more: str = "") -> None:
    text = markdown_text(findings.verdict(study, check)) + more
    if findings.is_doubtful(check):
        st.warning(text, icon=":material/warning:")
    elif check.verdict == "calibrated":
        st.success(text, icon=":material/check_circle:")
    else:
        st.info(text, icon=":material/info:")


def show_warnings(state: GpState) -> None:
    """Below the figure: any extrapolation, and how well the model fits a visitor's own data."""
    if outside := findings.extrapolation(state.study):
        st.warning(markdown_lines(outside), icon=":material/warning:")
    if state.preset == UPLOADED:
        notes = "".join(f" {markdown_text(note)}" for note in findings.of_model(state.study))
        _verdict(state.study, results.validation(state.study), f"{notes} See **{TAB}**.")


def _trust(state: GpState) -> None:
    study, check = state.study, results.validation(state.study)
    if state.preset != UPLOADED:  # For an upload, `show_warnings` has shown it.
        _verdict(study, check)
    left, right = st.columns([2, 1], gap="medium")
    with left:
        caption = (
            "Each row is predicted from all the others. About 19 in 20 should lie in the band, in no pattern."
        )
        result_tabs.captioned(caption, _misses_chart(study, check, state.axis), "misses")
    with right:
        result_tabs.captioned("Below the grey line is overconfident.", _coverage_chart(check), "coverage")


def _spread(state: GpState) -> None:
    study, axis = state.study, state.axis
    split = results.about("split", study.split, study)
    best = results.about("next observation", study.next_observation, study)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown(markdown_text(findings.remedy(study, split)))
        figures.show(_parts_chart(study, split), "parts")
        if not study.noisy:
            st.caption("This is a new observation's variance. The figure above leaves its noise out.")
    with right:
        st.markdown(markdown_text(findings.next_step(study, best)))
        figures.show(_gains_chart(study, axis, best, state.view_range()), "gains")


def _usual_reading(study: Study) -> str:
    low, high = study.data.targets.min(), study.data.targets.max()
    scale = float(high - low) or 1.0
    return f"{report.number(study.data.targets.mean(), scale, 2)} ± {scale / 50:.1g}"


def _inversion(state: GpState) -> None:
    study, axis, text = state.study, state.axis, state.reading or _usual_reading(state.study)
    name, is_known = markdown_text(study.data.names[axis]), study.inputs[axis].family == "fixed"
    left, right = st.columns([2, 3], gap="medium")
    with left:
        control(
            st.text_input,
            f"Your reading of {markdown_text(study.data.names[-1])}",
            text,
            state.setter("reading"),
            key="reading",
            help="A number, 10 ± 0.5, uniform(9, 11), readings(9.8, 10.1, 10.3), or anything else that the "
            "calculator takes.",
        )
        bound(
            st.toggle,
            "Add the data's scatter",
            state,
            "scatter",
            help="A reading scatters about the curve as the observations do. Turn this off if your ± "
            "includes that.",
        )
        bound(
            st.toggle,
            "Start from the input above",
            state,
            "prior",
            disabled=is_known,
            help="On: the input's distribution in the figure is what you knew before the reading. Off: every "
            "value within the data was equally likely.",
        )
    options = state.prior and not is_known, state.scatter
    question = InversePrediction(study, axis, Quantity(text).plain(), *options)
    answer = results.about("inversion", question.answer, study, axis, text, *options, size=_INVERSION_BYTES)
    peaks = findings.peak_rows(answer)
    with left:
        if len(peaks) == 1:
            st.markdown(f"**{name} is about {peaks[0][0]}**, and 95 % of it lies in {peaks[0][2]}.")
        elif peaks:
            st.markdown(f"**The reading fits {len(peaks)} separate values of {name}.**")
            titles = ("near", "probability", "95 % of that within")
            st.markdown(
                theme.markdown_table([dict(zip(titles, row, strict=True)) for row in peaks[:_MAX_PEAKS]])
            )
        if len(peaks) > _MAX_PEAKS:
            st.caption(f"These are the likeliest {_MAX_PEAKS}.")
        if len(study.inputs) > 1:
            st.caption("The other inputs are held at their means.")
        for warning in findings.diagnostics(answer):
            st.warning(markdown_text(warning), icon=":material/warning:")
    with right:
        figures.show(_inversion_chart(question, answer), "backwards")
        with st.container(horizontal=True):
            download("CSV", lambda: report.curves_csv({"utpa": answer}), "input.csv", "This answer.")
            download("Python script", question.script, "backwards.py", "This answer.")


def questions(state: GpState) -> None:
    segmented("Question for the model", state, "ask", format_func=QUESTIONS.get, label_visibility="collapsed")
    {"trust": _trust, "spread": _spread, "backwards": _inversion}[state.ask](state)
