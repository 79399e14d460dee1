"""The reliability plot, and a figure that a notebook shows without pyplot."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lrd.data.field import stacked


class NotebookFigure(Figure):
    """A Matplotlib figure that Jupyter displays, whether or not pyplot was imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def _pooled(shares: Any, *kept: int) -> np.ndarray:
    """Shares have no unit, so those of all variables and lead times can be averaged."""
    return np.nanmean(np.reshape(np.asarray(stacked(shares)), (-1, *kept)), 0)


def reliability_plot(
    entries: Mapping[float, Any], regions: Mapping[int, Mapping[float, Any]], ranks: Any
) -> Figure:
    """Coverage against level, for single entries and for each size of region, and the rank histogram."""
    figure = NotebookFigure(figsize=(9.4, 4.6), layout="constrained")
    axes, histogram = figure.subplots(1, 2, width_ratios=(5, 4))
    bins = np.shape(stacked(ranks))[-1]
    histogram.bar(range(1, bins + 1), _pooled(ranks, bins), color="#1A85C7")
    histogram.axhline(1 / bins, color="0.6", linestyle="--", linewidth=1)
    histogram.set(xlabel="The truth's rank, from lowest to highest", ylabel="Share of the entries")
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="calibrated")
    curves = {"single entries": entries} | {f"means of {size:,}": held for size, held in regions.items()}
    for number, (label, held) in enumerate(curves.items()):
        colour = colormaps["viridis"](number / len(curves))
        shares = [_pooled(held[level]) for level in sorted(held)]
        axes.plot(sorted(held), shares, marker="o", markersize=4, color=colour, label=label)
    axes.set(xlabel="The interval's level", ylabel="How often it held the truth", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis, histogram.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    for panel in (axes, histogram):
        panel.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return figure
