"""The Gaussian process page's second view: a forecast that feeds on its own uncertain output."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp.examples import SERIES
from uncertainty_lab.gp.state import SERIES_TITLES, UPLOADED
from uncertainty_lab.runtime.cache import DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, compute
from uncertainty_lab.ui import charts, result_tabs, table_upload, theme, url
from uncertainty_lab.ui.table_reading import without_flags
from uncertainty_lab.ui.widgets import bound
from uncertainty_lab.ui.workbench import show_notices
from utpa_sim.studies import Observations, report
from utpa_sim.studies.forecast import Backtest, Fan
from utpa_sim.tables.dates import moments_of
from utpa_sim.tables.series import series_in, time_column
from utpa_sim.tables.table import error_bar_columns
from utpa_sim.tables.text import csv_text

_METHODS: dict[str, dict[str, int]] = {
    "utpa": {"r": 64},
    "naive": {},
    "moment_matching": {},
    "monte_carlo": {"n": 2_000},
}
_SLIDERS = {
    "lags": ("Past values used", "The model predicts each value from this many before it."),
    "steps": ("Steps ahead", "Each step's prediction becomes an uncertain input of the next."),
    "start": ("Start, % into the held-out part", "The model has seen only the first 70 % of the series."),
}


@dataclass
class ForecastState(url.State):
    series: str = url.choice("sunspots", [*SERIES, UPLOADED])
    lags: int = url.integer(3, 1, 10)
    steps: int = url.integer(25, 2, 50)
    start: int = url.integer(0, 0, 100)


class _Series(NamedTuple):
    rows: Observations
    notices: tuple[str, ...] = ()
    has_dates: bool = False


def _backtest(series: Observations, lags: int) -> Backtest:
    cost = Cost(size=2 * series.values.nbytes)
    return compute(("backtest", series, lags), lambda: Backtest.fit(series, lags), cost)


def _fans(backtest: Backtest, start: int, steps: int) -> dict[str, Fan]:
    def forecast_all() -> dict[str, Fan]:
        return {name: backtest.forecast(start, steps, name, **sizes) for name, sizes in _METHODS.items()}

    cost = Cost(size=DISTRIBUTION_BYTES * steps + backtest.series.values.nbytes)
    return compute(("fans", backtest, start, steps), forecast_all, cost)


def _own_series(messages: DeltaGenerator) -> _Series | None:
    table = table_upload.upload_table("Your series", "series", messages)
    if table is None:
        return None
    names, bars = table_upload.column_choices(table), error_bar_columns(table).values()
    likely = [name for name in names if name not in bars and not name.startswith("column ")] or names
    value = table_upload.column_box("Value column", "series", names, likely[-1], "What to forecast.")
    times = [*(name for name in names if name != value), None]
    help = "Numbers or dates, evenly spaced. A year is joined with its month and day."
    time = table_upload.column_box("Time column", "series", times, time_column(table, value), help, "time")
    (columns, values, notices), has_dates = series_in(table, value, time)
    return _Series(Observations(columns, values), tuple(map(without_flags, notices)), has_dates)


def _fan_chart(backtest: Backtest, start: int, fans: dict[str, Fan], dates: bool) -> go.Figure:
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
        traces.append(charts.line(method, np.r_[times, times[-1], times], np.r_[low, np.nan, high]))
    values = backtest.series.values
    for name, rows, symbol in (
        ("Known", values[max(0, start - max(steps // 2, 12)) : start], "circle"),
        ("Held-out truth", values[start - 1 : start + steps], "circle-open"),
    ):
        marker = {"symbol": symbol, "size": 6}
        traces.append(charts.line("quadrature", *rows.T, name=name, mode="lines+markers", marker=marker))
        traces[-1]["line"]["width"] = 1
    if dates:
        for trace in traces:
            trace["x"] = np.datetime_as_string(moments_of(trace["x"])).tolist()
    axis = {"type": "date"} if dates else {"tickformat": ".12~g"}  # A year has no thousands separator.
    return charts.figure(traces, backtest.series.names[0], backtest.series.names[1], height=380, xaxis=axis)


def _hints(backtest: Backtest, start: int) -> list[str]:
    hints = []
    if uneven := backtest.uneven_steps():
        hints.append(f"Time steps of an unusual length: {uneven}. The model takes all steps as equal.")
    if backtest.follows_trend:
        hints.append(
            "This series has a trend, so the model has a linear term to carry it on. If it has seasons too, "
            "use more past values."
        )
    elif backtest.starts_outside_data(start):
        hints.append(
            "The forecast starts beyond all values that the model was fitted to, so it falls back to their "
            "mean. If the series goes on rising or falling, forecast its differences instead."
        )
    return hints


def _scores(fans: dict[str, Fan]) -> None:
    known = len(fans["utpa"].truth)
    rows = {
        method: {
            "in the 95 % band": f"{fan.hits()} of {known}",
            "CRPS": f"{fan.score():.3g}",
            "last sd": f"{fan.distributions[-1].std():.3g}",
            "time": report.duration(fan.seconds),
        }
        for method, fan in fans.items()
    }
    result_tabs.table(rows)
    if known < len(fans["utpa"].distributions):
        st.caption(f"The series ends first, so the scores rest on {known} true value{'s' * (known != 1)}.")
    st.caption(
        "An honest band holds about 95 % of the true values. The CRPS scores aim and width; lower is better. "
        "This is one forecast, and a narrow band can be lucky: move the start to try others. "
        f"The fan was computed by: {fans['utpa'].distributions[-1].method}."
    )


def _exports(
    backtest: Backtest, start: int, steps: int, fans: dict[str, Fan], own: bool, dates: bool
) -> None:
    def csv() -> str:
        levels = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
        columns = {backtest.series.names[0]: backtest.times(start, steps)}
        for method, fan in fans.items():
            columns |= {f"{method}_q{q}": row for q, row in zip(levels, fan.quantiles(levels), strict=True)}
        return csv_text(columns)

    result_tabs.exports(
        csv=csv,
        ux=lambda: "\n".join(each.to_ux() for each in fans["utpa"].distributions),
        figure=lambda plots: plots.fan_figure(backtest, start, fans, dates),
        script=lambda: backtest.script(start, steps, **_METHODS["utpa"]),
        link="Your series is not in the address bar." if own else "The address bar holds this forecast.",
    )


def forecast(settings: ForecastState) -> None:
    st.markdown(
        "Each prediction becomes the next step's input, so its uncertainty must be fed back too. "
        "Ignore that (green) and the band stays too narrow. The lines are 95 % intervals."
    )
    messages = st.container()
    with st.sidebar:
        titles = SERIES_TITLES | {UPLOADED: "Your own series"}
        help = "Sunspots are real and noisy. Mackey–Glass is simulated and chaotic."
        bound(st.selectbox, "Series", settings, "series", format_func=titles.get, help=help)
        own = settings.series == UPLOADED
        chosen = None
        with table_upload.file_errors_in(messages, "series", lambda: None):
            chosen = _own_series(messages) if own else _Series(SERIES[settings.series]())
        for name, (label, help) in _SLIDERS.items():
            bound(st.slider, label, settings, name, help=help)
    if chosen is None:
        st.info("Upload a series of at least 30 values in the sidebar.", icon=":material/upload:")
        return
    series, notices, dates = chosen
    with st.spinner("Fitting the model and forecasting…"):
        backtest = _backtest(series, settings.lags)
        start = backtest.held_out + (len(series) - 1 - backtest.held_out) * settings.start // 100
        fans = _fans(backtest, start, settings.steps)
    show_notices([*notices, *_hints(backtest, start)])
    theme.show(_fan_chart(backtest, start, fans, dates), "fan")
    result_tabs.tabs(
        {
            "Scores": lambda: _scores(fans),
            "Export": lambda: _exports(backtest, start, settings.steps, fans, own, dates),
        }
    )
