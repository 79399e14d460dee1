"""The Plotly figures of the questions that a visitor asks of the model."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

import utpa_sim as ut
from uncertainty_lab.ui import charts, theme
from utpa_sim import gp
from utpa_sim.studies import Backwards, Study, findings

_UPPER, _LOWER = [0.4, 1.0], [0.0, 0.33]
_BAND = theme.translucent(theme.GREY, 0.22)


def _trace(x: Any, y: Any, mode: str = "lines", **more: Any) -> dict[str, Any]:
    return {"type": "scatter", "x": x, "y": y, "mode": mode, "showlegend": "name" in more, **more}


def _area(x: Any, y: Any, colour: str) -> dict[str, Any]:
    """In the lower panel."""
    fill = {"fill": "tozeroy", "fillcolor": theme.translucent(colour, 0.35)}
    return _trace(x, y, yaxis="y2", line={"color": colour, "width": 1.5}, hoverinfo="x", **fill)


def _level_band(low: float, high: float, colour: str) -> dict[str, Any]:
    place = {"xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high}
    return {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "layer": "below", **place}


def _dots(count: int, colour: str) -> dict[str, Any]:
    return {"color": colour, "size": 7 if count < 100 else 3}


def _curve(study: Study, axis: int, grid: np.ndarray) -> list[dict[str, Any]]:
    mean, sd = study.band(axis, grid)
    shown = study.data.values[study.data.rows_to_draw()]
    outline = np.r_[grid, grid[::-1]], np.r_[mean + 2 * sd, (mean - 2 * sd)[::-1]]
    dots = {"marker": _dots(len(shown), charts.ink()), "opacity": 0.8 if len(study.inputs) == 1 else 0.2}
    return [
        _trace(*outline, fill="toself", fillcolor=_BAND, line={"width": 0}, hoverinfo="skip"),
        _trace(shown[:, axis], shown[:, -1], "markers", hoverinfo="x+y", **dots),
        _trace(grid, mean, line={"color": theme.GREY}, hoverinfo="x+y"),
    ]


def _stacked(study: Study, axis: int, traces: list[dict[str, Any]], lower: str, **layout: Any) -> go.Figure:
    """The curve above, and something else along the same input below."""
    below = {"domain": _LOWER, "title": {"text": lower}, "showticklabels": False, "showgrid": False}
    axes = {"xaxis": {"anchor": "y2"}, "yaxis": {"domain": _UPPER}, "yaxis2": below}
    return charts.figure(traces, study.data.names[axis], study.data.names[-1], 380, **axes, **layout)


def misses(study: Study, check: gp.Validation, axis: int) -> go.Figure:
    shown = study.data.rows_to_draw(check.outliers)
    x, z = study.data.inputs[shown, axis], check.residuals[shown]
    hover = "%{x:.6g}: observed %{customdata[0]:.4g}, predicted %{customdata[1]:.4g}<extra></extra>"
    values, is_inside = np.column_stack([check.targets[shown], check.mean[shown]]), np.abs(z) <= 1.96
    traces = [
        _trace(
            x[rows],
            z[rows],
            "markers",
            name=name,
            marker=_dots(len(x), colour),
            customdata=values[rows],
            hovertemplate=hover,
        )
        for name, rows, colour in (
            ("inside its 95 % interval", is_inside, theme.BLUE),
            ("outside", ~is_inside, theme.VERMILION),
        )
    ]
    band, reach = [_level_band(-1.96, 1.96, _BAND)], max(3.0, 1.1 * np.abs(z).max())
    return charts.figure(
        traces,
        study.data.names[axis],
        "miss when left out (sd)",
        shapes=band,
        yaxis={"range": [-reach, reach]},
    )


def coverage(check: gp.Validation) -> go.Figure:
    levels = np.arange(1, 100)
    held = [100 * check.coverage(level / 100) for level in levels]
    traces = [
        _trace([0, 100], [0, 100], name="honest", line={"color": theme.GREY, "dash": "dot"}),
        _trace(levels, held, name="this fit", line={"color": theme.BLUE}),
    ]
    return charts.figure(traces, "the interval's probability (%)", "rows inside it (%)")


def parts(study: Study, split: gp.VarianceSplit) -> go.Figure:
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
    bar = {"type": "bar", "orientation": "h", "x": 100 * shares, "y": places, "marker": {"color": colours}}
    rows = {"autorange": "reversed", "tickvals": places, "ticktext": labels}
    title, height = "share of the variance (%)", 110 + 42 * len(bars)
    return charts.figure([bar | text], title, "", height, xaxis={"range": [0, 100]}, yaxis=rows)


def gains(study: Study, axis: int, best: gp.NextObservation, line: gp.NextObservation) -> go.Figure:
    """`line` holds the gains along `axis`."""
    grid, x = line.candidates[:, axis], best.point[axis]
    star = {"symbol": "star", "size": 17, "color": theme.VERMILION}
    traces = [
        *_curve(study, axis, grid),
        _area(grid, line.gains, theme.VERMILION),
        _trace([x], study.band(axis, [x])[0], "markers", name="observe here next", marker=star),
    ]
    return _stacked(study, axis, traces, "gain")


def backwards(question: Backwards, answer: gp.Inversion) -> go.Figure:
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
        _trace(grid[[0, -1]], [level, level], name="your reading", line={"color": theme.BLUE}),
        _trace(
            peaks, [level] * len(peaks), "markers", name="answers", marker={"color": theme.GREEN, "size": 11}
        ),
    ]
    band = _level_band(*reading.interval(0.95), theme.translucent(theme.BLUE, 0.18))
    return _stacked(study, axis, traces, "density", shapes=[band])
