"""Figure 1a as a Matplotlib figure, for files."""

from typing import Any

from matplotlib.figure import Figure

from utpa_sim.studies.plots import LOOKS
from utpa_sim.studies.report import TITLES

__all__ = ["pareto_figure"]

_PANELS = {"w1": "By the paper's protocol", "w1_exact": "Against the exact truth"}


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
            for points, label, look in series:
                x, y, bars = zip(
                    *((p["milliseconds"]["mean"], p[key]["mean"], p[key]["sd"]) for p in points), strict=True
                )
                axes.errorbar(x, y, bars, label=label, color=LOOKS[method]["color"], markersize=4, **look)
        axes.set(xscale="log", yscale="log", xlabel="run time (ms)", ylabel="W1 distance", title=title)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=6
    )
    return figure
