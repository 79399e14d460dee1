"""Matplotlib figures of results, for files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.distributions import drawing
from utpa_sim.distributions.drawing import bin_edges, rows_to_draw, window
from utpa_sim.distributions.drawing import figure_bytes as figure_bytes
from utpa_sim.studies.forecast import Backtest, Fan
from utpa_sim.studies.report import TITLES
from utpa_sim.studies.study import InversePrediction, Study

_STYLES: dict[str, dict[str, Any]] = {
    "utpa": {"color": drawing.BLUE},
    "quadrature": {"color": "black"},
    "monte_carlo": {"color": "#E69F00"},
    "sobol": {"color": "#56B4E9"},
    "moment_matching": {"color": "#CC79A7", "linestyle": "--"},
    "first_order": {"color": "#CC79A7", "linestyle": "--"},
    "naive": {"color": "#009E73", "linestyle": ":"},
}
_SMOOTH = ("quadrature", "moment_matching", "first_order")

_PANELS = {"w1": "By the paper's protocol", "w1_exact": "Against the exact truth"}


def _densities(
    axes: Axes, distributions: Mapping[str, ut.Distribution], sideways: bool = False, by_decade: bool = False
) -> None:
    first = next(iter(distributions.values()))
    for method, distribution in distributions.items():
        style = {"label": TITLES[method], **_STYLES[method]}
        if method in _SMOOTH and not by_decade:
            density, edges = distribution.histogram(np.linspace(*window(first), 300))
            line = (edges[1:] + edges[:-1]) / 2, density
            axes.plot(*(line[::-1] if sideways else line), linewidth=1.3, **style)
        else:
            style |= drawing.FILLED if method == "utpa" else {}
            orientation: Any = "horizontal" if sideways else "vertical"
            axes.stairs(*drawing.bars(distribution, first, by_decade), orientation=orientation, **style)


def distribution_figure(distributions: Mapping[str, ut.Distribution], name: str = "result") -> Figure:
    """Densities by method. The first sets the range."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    by_decade = drawing.spans_decades(next(iter(distributions.values())))
    _densities(axes, distributions, by_decade=by_decade)
    drawing.label_density(axes, name, by_decade)
    axes.legend(frameon=False)
    return figure


def _curve(axes: Axes, study: Study, axis: int, reach: tuple[float, float]) -> None:
    """The model along one input, over the data and `reach`, with the rows and their error bars."""
    data, shown = study.data, rows_to_draw(len(study.data))
    places = np.append(data.inputs[:, axis], reach)
    grid = np.linspace(places.min(), places.max(), 600)
    mean, sd = study.band(axis, grid)
    axes.fill_between(grid, mean - 2 * sd, mean + 2 * sd, color="#8A8F98", alpha=0.25, linewidth=0)
    axes.plot(grid, mean, color="#555A63")
    x, y, faint = data.inputs[shown, axis], data.targets[shown], 1 if len(study.inputs) == 1 else 0.2
    axes.scatter(x, y, 20 if len(data) < 60 else 4, "black", alpha=faint, zorder=3)
    if data.sds is not None:
        bars = data.sds[shown, -1], data.sds[shown, axis]
        axes.errorbar(x, y, *bars, fmt="none", color="black", linewidth=0.7, alpha=0.6 * faint)
    axes.set_ylabel(data.names[-1], parse_math=False)


def inversion_figure(question: InversePrediction, answer: ut.Distribution) -> Figure:
    """The reading's 95 % interval across the curve, above the density of the input that gave it."""
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    model, found = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    _curve(model, question.study, question.axis, answer.interval(0.998))
    reading, colour = ut.evaluate(question.reading.uncertain()), _STYLES["sobol"]["color"]
    model.axhspan(*reading.interval(0.95), color=colour, alpha=0.3, linewidth=0)
    model.axhline(reading.median(), color=colour, label="the reading")
    model.legend(frameon=False)
    left, right = model.get_xlim()
    found.stairs(*answer.histogram(np.linspace(left, right, 800)), fill=True, color="#009E73")
    found.set_xlabel(question.study.data.names[question.axis], parse_math=False)
    found.set_ylabel("density")
    return figure


def check_figure(study: Study, check: gp.Validation) -> Figure:
    """Each row's miss when it is left out, and how often the intervals of each level hold."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    misses, coverage = figure.subplots(1, 2, width_ratios=(2, 1))
    shown, is_curve = rows_to_draw(len(study.data), check.outliers), len(study.inputs) == 1
    across = study.data.inputs[:, 0] if is_curve else check.mean
    misses.axhspan(-1.96, 1.96, color="#8A8F98", alpha=0.25, linewidth=0)
    misses.scatter(across[shown], check.residuals[shown], 20 if len(shown) < 60 else 4, "black")
    misses.set_xlabel(
        study.data.names[0] if is_curve else f"predicted {study.data.names[-1]}", parse_math=False
    )
    misses.set_ylabel("miss when left out (sd)")
    levels = np.linspace(0.01, 0.99, 50)
    coverage.plot([0, 1], [0, 1], ":", color="#555A63")
    coverage.plot(levels, [check.coverage(level) for level in levels], **_STYLES["utpa"])
    coverage.set(xlabel="the interval's probability", ylabel="share of rows inside")
    figure.suptitle(f"Leave-one-out check: {check.verdict}")
    return figure


def study_figure(study: Study, distributions: Mapping[str, ut.Distribution], axis: int = 0) -> Figure:
    """One input's density, the Gaussian process along it, and the output's densities, on shared axes."""
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    (model, output), (source, legend) = figure.subplots(
        2, 2, sharex="col", sharey="row", width_ratios=(3, 1), height_ratios=(4, 1)
    )
    marginal = study.marginal(axis)
    _curve(model, study, axis, window(marginal))
    source.stairs(*marginal.histogram(bin_edges(marginal, 100)), fill=True, color="#009E73", alpha=0.5)
    source.set_xlabel(study.data.names[axis], parse_math=False)
    source.set_yticks([])
    _densities(output, distributions, sideways=True)
    output.set_xticks([])
    legend.axis("off")
    legend.legend(*output.get_legend_handles_labels(), frameon=False, loc="upper left", fontsize="small")
    return figure


def fan_figure(backtest: Backtest, start: int, fans: Mapping[str, Fan]) -> Figure:
    """The first forecast as a fan, the others' 95 % intervals as lines, and the series over them."""
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    steps = len(next(iter(fans.values())).distributions)
    times = backtest.times(start, steps)
    for index, (method, fan) in enumerate(fans.items()):
        style = {"label": TITLES[method], **_STYLES[method]}
        if index:
            low, high = fan.quantiles([0.025, 0.975])
            axes.plot(times, low, **style)
            axes.plot(times, high, **_STYLES[method])
        else:
            drawing.draw_fan(axes, times, fan.quantiles, **style)
    first = max(0, start - steps)
    shown = backtest.series.targets[first : start + steps]
    axes.plot(backtest.times(first, len(shown)), shown, ".-", color="black", linewidth=0.6, label="Observed")
    if backtest.has_dates:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_xlabel(backtest.series.names[0], parse_math=False)
    axes.set_ylabel(backtest.series.names[-1], parse_math=False)
    figure.legend(frameon=False, loc="outside upper center", ncols=5)
    return figure


def pareto_figure(record: dict[str, Any]) -> Figure:
    """W1 against run time by both protocols, with bars of one standard deviation."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2, sharex=True), _PANELS.items(), strict=True):
        for method in dict.fromkeys(row["method"] for row in record["rows"]):
            rows = [row for row in record["rows"] if row["method"] == method]
            series: list[tuple[list[Any], str, dict[str, Any]]] = [(rows, TITLES[method], {"marker": "o"})]
            if key == "w1" and rows[0]["published"]:
                faint = {"marker": "s", "markerfacecolor": "none", "linestyle": ":", "alpha": 0.6}
                series.append(([row["published"] for row in rows], f"{TITLES[method]}, as published", faint))
            for points, label, style in series:
                x, y, bars = zip(
                    *((p["milliseconds"]["mean"], p[key]["mean"], p[key]["sd"]) for p in points), strict=True
                )
                axes.errorbar(x, y, bars, label=label, color=_STYLES[method]["color"], markersize=4, **style)
        axes.set(xscale="log", yscale="log", xlabel="run time (ms)", ylabel="W1 distance", title=title)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=6
    )
    return figure
