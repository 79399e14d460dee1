"""The reliability plot, and a figure that a notebook shows without pyplot."""

import io
from collections.abc import Mapping

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter


class NotebookFigure(Figure):
    """A Matplotlib figure that Jupyter displays, whether or not pyplot was imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def reliability_plot(entries: Mapping[float, float], regions: Mapping[int, Mapping[float, float]]) -> Figure:
    """Coverage against level, for single entries and for each size of region. The diagonal is right."""
    figure = NotebookFigure(figsize=(5.4, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="calibrated")
    curves = {"single entries": entries} | {f"means of {size:,}": held for size, held in regions.items()}
    for number, (label, held) in enumerate(curves.items()):
        colour = colormaps["viridis"](number / len(curves))
        axes.plot(
            *zip(*sorted(held.items()), strict=True), marker="o", markersize=4, color=colour, label=label
        )
    axes.set(xlabel="The interval's level", ylabel="How often it held the truth", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return figure
