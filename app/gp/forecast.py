"""The Gaussian process page's second view: a forecast that feeds on its own uncertain output."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp.examples import SERIES
from uncertainty_lab.gp.state import UPLOADED
from uncertainty_lab.runtime.cache import DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.runtime.workers import report_progress
from uncertainty_lab.ui import charts, figures, result_tabs, table_upload, theme, url
from uncertainty_lab.ui.widgets import bound, choice, segmented
from uncertainty_lab.ui.workbench import show_notices
from utpa_sim.studies import Observations, report
from utpa_sim.studies.forecast import MOST_EXACT_ROWS, Backtest, Fan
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
}
_TITLES = {"sunspots": "Sunspots", "mackey-glass": "Mackey–Glass", UPLOADED: "Your own series"}
_AIMS = {"future": "Past the end", "check": "Check on held-out values"}


@dataclass
class ForecastState(url.State):
    series: str = url.choice("sunspots", _TITLES)
    lags: int = url.integer(3, 1, 10)
    steps: int = url.integer(25, 2, 50)
    start: int = url.integer(0, 0, 100)
    aim: str = url.choice("check", _AIMS)

    def default(self, name: str) -> Any:
        is_own = self.series == UPLOADED and not self.start
        return "future" if name == "aim" and is_own else super().default(name)

    def choose_series(self, series: str) -> None:
        self.series, self.start = series, 0
        self.aim = self.default("aim")


class _Series(NamedTuple):
    rows: Observations
    notices: tuple[str, ...] = ()
    has_dates: bool = False


def _backtest(series: _Series, lags: int, hold_out: bool) -> Backtest:
    rows, options = series.rows, {"hold_out": hold_out, "has_dates": series.has_dates}
    load = Load.BRIEF if hold_out or len(rows) <= MOST_EXACT_ROWS else Load.LONG
    cost = Cost(load, (lags + 3) * rows.values.nbytes, f"Fitting the model to {len(rows):,} values…")
    fit = partial(Backtest.fit, rows, lags, report_progress, **options)
    return compute(("backtest", rows, lags, *options.values()), fit, cost)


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
    return _Series(Observations(columns, values), tuple(notices), has_dates)


def _fan_chart(backtest: Backtest, start: int, fans: dict[str, Fan]) -> go.Figure:
    steps = len(fans["utpa"].distributions)
    times = backtest.times(start, steps)
    traces: list[dict[str, Any]] = []
    for tail in (0.025, 0.1, 0.25):
        low, high = fans["utpa"].quantiles([tail, 1 - tail])
        named = {"name": "UTPA: 50, 80, 95 %"} if tail == 0.25 else {}
        traces.append(figures.band(times, low, high, theme.BLUE, 0.25, legendgroup="utpa", **named))
    for method in list(fans)[1:]:
        low, high = fans[method].quantiles([0.025, 0.975])
        traces.append(charts.line(method, np.r_[times, times[-1], times], np.r_[low, np.nan, high]))
    for name, first, end, symbol in (
        ("Known", max(0, start - max(steps, 12)), start, "circle"),
        ("Held-out truth", start - 1, start + steps, "circle-open"),
    )[: 1 + (start < len(backtest.series))]:
        values, marker = backtest.series.targets[first:end], {"symbol": symbol, "size": 6}
        x = backtest.times(first, len(values))
        traces.append(charts.line("quadrature", x, values, name=name, mode="lines+markers", marker=marker))
        traces[-1]["line"]["width"] = 1
    axis = {"type": "date"} if backtest.has_dates else {"tickformat": ".12~g"}  # No separator in a year.
    return figures.figure(traces, backtest.series.names[0], backtest.series.names[1], height=380, xaxis=axis)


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


def _values(backtest: Backtest, fan: Fan) -> None:
    time, value = map(theme.markdown_text, backtest.series.names)
    times, rows = backtest.times(backtest.held_out, len(fan.distributions)), []
    for moment, quantiles in zip(times, fan.quantiles([0.025, 0.5, 0.975]).T, strict=True):
        low, median, high = (report.number(each, np.ptp(quantiles), 3) for each in quantiles)
        when = str(moment).replace("T", " ") if backtest.has_dates else f"{moment:.12g}"
        rows.append({time: when, f"{value}, median": median, "95 % interval": f"[{low}, {high}]"})
    st.caption(
        f"The model has seen all {len(backtest.series):,} values. **{_AIMS['check']}** tests its band."
    )
    st.markdown(theme.markdown_table(rows))


def _exports(backtest: Backtest, start: int, steps: int, fans: dict[str, Fan], own: bool) -> None:
    def csv() -> str:
        levels = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
        columns = {backtest.series.names[0]: backtest.times(start, steps)}
        for method, fan in fans.items():
            columns |= {f"{method}_q{q}": row for q, row in zip(levels, fan.quantiles(levels), strict=True)}
        return csv_text(columns)

    result_tabs.exports(
        csv=csv,
        ux=lambda: "\n".join(each.to_ux() for each in fans["utpa"].distributions),
        figure=lambda plots: plots.fan_figure(backtest, start, fans),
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
        help = "Sunspots are real and noisy. Mackey–Glass is simulated and chaotic."
        choice("Series", settings.series, _TITLES, settings.choose_series, key="series", help=help)
        own = settings.series == UPLOADED
        chosen = None
        with table_upload.file_errors_in(messages, "series"):
            chosen = _own_series(messages) if own else _Series(SERIES[settings.series]())
        for name, (label, help) in _SLIDERS.items():
            bound(st.slider, label, settings, name, help=help)
        if hold_out := settings.aim == "check":
            help = "The model has seen only the first 70 % of the series."
            bound(st.slider, "Start, % into the held-out part", settings, "start", help=help)
    if chosen is None:
        st.info("Upload a series of at least 30 values in the sidebar.", icon=":material/upload:")
        return
    help = "Forecast from all of the series, or from its first 70 % to see how well that would have done."
    segmented(
        "What to forecast", settings, "aim", format_func=_AIMS.get, label_visibility="collapsed", help=help
    )
    with st.container(), st.spinner("Fitting the model and forecasting…"):
        backtest = _backtest(chosen, settings.lags, hold_out)
        start = backtest.held_out + max(len(chosen.rows) - 1 - backtest.held_out, 0) * settings.start // 100
        fans = _fans(backtest, start, settings.steps)
        show_notices([*chosen.notices, *_hints(backtest, start)])
    figures.show(_fan_chart(backtest, start, fans), "fan")
    first = (
        {"Scores": partial(_scores, fans)}
        if hold_out
        else {"Values": partial(_values, backtest, fans["utpa"])}
    )
    result_tabs.tabs(first | {"Export": partial(_exports, backtest, start, settings.steps, fans, own)})
