"""The Gaussian process page's second view: a forecast that feeds on its own uncertain output."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp.bench import UPLOADED
from uncertainty_lab.gp.uploads import column_box, column_choices, refusal_in, selection, upload_table
from uncertainty_lab.shared import charts, panels, theme, url
from uncertainty_lab.shared.caching import DISTRIBUTION_BYTES, shared
from uncertainty_lab.shared.frame import show_notices
from uncertainty_lab.shared.widgets import bound, choice
from utpa_sim.studies import Backtest, Fan, Observations, report
from utpa_sim.studies.presets import SERIES
from utpa_sim.tables import csv_text

_METHODS: dict[str, dict[str, int]] = {
    "utpa": {"r": 64},
    "naive": {},
    "moment_matching": {},
    "monte_carlo": {"n": 2_000},
}
_RANGES = {"lags": (1, 10), "steps": (2, 50), "start": (0, 100)}
_HELP = {
    "lags": ("Past values used", "The model predicts each value from this many before it."),
    "steps": ("Steps ahead", "Each step's prediction becomes an uncertain input of the next."),
    "start": ("Start, % into the held-out part", "The model has seen only the first 70 % of the series."),
}


@dataclass
class Settings(url.State):
    series: str = url.choice("sunspots", [*SERIES, UPLOADED])
    lags: int = url.integer(3, *_RANGES["lags"])
    steps: int = url.integer(25, *_RANGES["steps"])
    start: int = url.integer(0, *_RANGES["start"])


_backtest = shared(lambda found, series, lags: 2 * series.values.nbytes)(Backtest.fit)


@shared(lambda fans, backtest, start, steps: DISTRIBUTION_BYTES * steps + backtest.series.values.nbytes)
def _fans(backtest: Backtest, start: int, steps: int) -> dict[str, Fan]:
    return {method: backtest.forecast(start, steps, method, **sizes) for method, sizes in _METHODS.items()}


def _own_series(messages: DeltaGenerator) -> tuple[Observations, tuple[str, ...]] | None:
    table = upload_table("Your series", "series", messages)
    if table is None:
        return None
    names = column_choices(table)
    value = column_box("Value column", "series", names, names[-1], "What to forecast.")
    times = [*(name for name in names if name != value), None]
    time = column_box("Time column", "series", times, times[0], "Numbers or dates, evenly spaced.", "time")
    columns, values, notices = selection(table, value) if time is None else selection(table, time, value)
    if time is None:
        columns, values = (f"index of {value}", value), np.column_stack([np.arange(len(values)), values])
    return Observations(columns, values), notices


def _fan_chart(backtest: Backtest, start: int, fans: dict[str, Fan]) -> go.Figure:
    steps = len(fans["utpa"].distributions)
    times = backtest.times(start, steps)
    traces: list[dict[str, Any]] = []
    for tail in (0.025, 0.1, 0.25):
        low, high = fans["utpa"].quantiles([tail, 1 - tail])
        band = charts.line("utpa", np.r_[times, times[::-1]], np.r_[high, low[::-1]], legendgroup="utpa")
        band |= {"fill": "toself", "fillcolor": theme.translucent(theme.BLUE, 0.25), "line": {"width": 0}}
        traces.append(band | {"name": "UTPA: 50, 80, 95 %", "showlegend": tail == 0.25, "hoverinfo": "skip"})
    for method in list(fans)[1:]:
        low, high = fans[method].quantiles([0.025, 0.975])
        traces.append(charts.line(method, np.r_[times, np.nan, times], np.r_[low, np.nan, high]))
    values = backtest.series.values
    for name, rows, symbol in (
        ("Known", values[max(0, start - max(steps // 2, 12)) : start], "circle"),
        ("Held-out truth", values[start - 1 : start + steps], "circle-open"),
    ):
        marker = {"symbol": symbol, "size": 6}
        traces.append(charts.line("quadrature", *rows.T, name=name, mode="lines+markers", marker=marker))
        traces[-1]["line"]["width"] = 1
    return charts.figure(traces, backtest.series.names[0], backtest.series.names[1], height=380)


def _scores(fans: dict[str, Fan]) -> None:
    rows = {
        method: {
            "in the 95 % band": f"{100 * fan.coverage():.0f} %",
            "CRPS": f"{fan.score():.3g}",
            "last sd": f"{fan.distributions[-1].std():.3g}",
            "time": report.duration(fan.seconds),
        }
        for method, fan in fans.items()
    }
    panels.table(rows)
    st.caption(
        "An honest band holds about 95 % of the true values. The CRPS scores aim and width; lower is better. "
        "This is one forecast, and a narrow band can be lucky: move the start to try others. "
        f"The fan was computed by: {fans['utpa'].distributions[-1].method}."
    )


def _exports(backtest: Backtest, start: int, steps: int, fans: dict[str, Fan], own: bool) -> None:
    def csv() -> str:
        levels = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
        columns = {backtest.series.names[0]: backtest.times(start, steps)}
        for method, fan in fans.items():
            columns |= {f"{method}_q{q}": row for q, row in zip(levels, fan.quantiles(levels), strict=True)}
        return csv_text(columns)

    panels.exports(
        csv=csv,
        ux=lambda: "\n".join(each.to_ux() for each in fans["utpa"].distributions),
        figure=lambda plots: plots.fan_figure(backtest, start, fans),
        script=lambda: backtest.script(start, steps, **_METHODS["utpa"]),
        link="Your series is not in the address bar." if own else "The address bar holds this forecast.",
    )


def forecast(settings: Settings) -> None:
    st.markdown(
        "Each prediction becomes the next step's input, so its uncertainty must be fed back too. "
        "Ignore that (green) and the band stays too narrow. The lines are 95 % intervals."
    )
    messages = st.container()
    with st.sidebar:
        titles = {name: preset.title for name, preset in SERIES.items()} | {UPLOADED: "Your own series"}
        choice(
            "Series",
            settings.series,
            titles,
            lambda name: setattr(settings, "series", name),
            key="series",
            help="Sunspots are real and noisy. Mackey–Glass is simulated and chaotic.",
        )
        own = settings.series == UPLOADED
        chosen = None
        with refusal_in(messages, "series", lambda: None):
            chosen = _own_series(messages) if own else (SERIES[settings.series].load(), ())
        for name, (low, high) in _RANGES.items():
            label, help = _HELP[name]
            bound(st.slider, label, settings, name, min_value=low, max_value=high, help=help)
    if chosen is None:
        st.info("Upload a series of at least 30 values in the sidebar.", icon=":material/upload:")
        return
    series, notices = chosen
    with st.spinner("Fitting the model and forecasting…"):
        backtest = _backtest(series, settings.lags)
        start = backtest.held_out + (len(series) - 1 - backtest.held_out) * settings.start // 100
        fans = _fans(backtest, start, settings.steps)
    if uneven := backtest.uneven_steps():
        notices += (f"Time steps of an unusual length: {uneven}. The model takes all steps as equal.",)
    show_notices(notices)
    theme.show(_fan_chart(backtest, start, fans), "fan")
    panels.tabs(
        {
            "Scores": lambda: _scores(fans),
            "Export": lambda: _exports(backtest, start, settings.steps, fans, own),
        }
    )
