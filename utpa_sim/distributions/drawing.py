"""How a distribution is drawn, for notebooks, reports and the command alike.

Matplotlib takes half a second to import, so it is left until a plot is asked for. The small picture that a
value shows unasked is plain SVG over the same bars.
"""

import io
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from utpa_sim.distributions.rounding import at_place_of
from utpa_sim.support import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from utpa_sim.distributions.distribution import Distribution

BLUE, PURPLE = "#0072B2", "#B0568A"
FILLED: dict[str, Any] = {"fill": True, "alpha": 0.5}
MOST_DRAWN = 3_000
_drawing = threading.Lock()  # Matplotlib's font cache is shared.


def spans_decades(distribution: "Distribution") -> bool:
    """Whether it is positive, with a tail so long that only ratios can describe it."""
    lowest, median, high = distribution.ppf([0.001, 0.5, 0.975], warn=False)
    return bool(lowest > 0 and high > 12 * median and not distribution.is_discrete)


def window(distribution: "Distribution", tail: float = 0.001) -> tuple[float, float]:
    """A range for a plot: all but the far tails, and never so wide that the bulk is hard to see."""
    low, inner_low, inner_high, high = distribution.ppf([tail, 0.05, 0.95, 1 - tail], warn=False)
    if bulk := inner_high - inner_low:
        widest = bulk * (1.5 if tail >= 0.001 else 6)
        low, high = max(low, inner_low - widest), min(high, inner_high + widest)
    margin = max(0.06 * (high - low), 1e-11 * abs(high)) if high > low else (abs(high) or 1.0) / 10
    return float(low - margin), float(high + margin)


def bin_edges(distribution: "Distribution", bins: int) -> NDArray[np.float64]:
    """Edges over the `window`. Whole-numbered results get whole bins, which would otherwise alternate."""
    low, high = window(distribution)
    if distribution.is_discrete and (distribution.positions % 1 == 0).all() and abs(high) < 1e12:
        width = math.ceil((high - low) / bins)
        return np.arange(math.floor(low) - 0.5, math.ceil(high) + width + 0.5, width)
    if low < 0 <= distribution.support()[0] and not distribution.is_discrete:
        low = 0.0  # a bin across zero would show mass below it
    return np.linspace(low, high, bins + 1)


def rows_to_draw(count: int, notable: Sequence[int] = ()) -> NDArray[np.intp]:
    """Every row, or of a long table 3,000 at random and the first of the `notable` ones."""
    if count <= MOST_DRAWN:
        return np.arange(count)
    drawn = np.random.default_rng(0).choice(count, MOST_DRAWN, replace=False)
    return np.union1d(drawn, np.array(notable[:100], np.intp))


def bars(distribution: "Distribution", frame: "Distribution", by_decade: bool) -> tuple[Floats, Floats]:
    """Heights and edges over the range of `frame`: a density, or the probability per decade."""
    if not by_decade:
        return distribution.histogram(bin_edges(frame, 70))
    edges = np.geomspace(*frame.interval(0.998), 71)
    return distribution.histogram(edges)[0] * np.diff(edges) / np.diff(np.log10(edges)), edges


def small_picture(distribution: "Distribution", *intervals: tuple[str, tuple[float, float]]) -> str:
    """The density as SVG, with one or two named intervals under it. Nothing for a constant."""
    ends, by_decade = intervals[0][1], spans_decades(distribution)
    if not (width := ends[1] - ends[0]) > 1e-12 * abs(ends[0]):
        return ""
    density, edges = bars(distribution, distribution, by_decade)
    places = np.linspace(10, 230, len(edges)).round(1)
    heights = np.r_[84, np.repeat(84 - 80 * density / density.max(), 2), 84].round(1)
    outline = " ".join(f"{x},{y}" for x, y in zip(np.repeat(places, 2), heights, strict=True))
    parts = [f'<polygon points="{outline}" fill="{BLUE}" opacity=".45"/>']
    for x, end in zip(np.interp(ends, edges, places).clip(25, 215), ends, strict=True):
        parts.append(f'<text x="{x:.1f}" y="96">{at_place_of(end, end if by_decade else width, 3)}</text>')
    for (name, interval), colour, y in zip(intervals, (BLUE, PURPLE), (104, 125), strict=False):
        if all(map(math.isfinite, interval)):
            left, right = np.interp(interval, edges, places).round(1)
            name += " (log axis)" if by_decade and colour == BLUE else ""
            parts.append(f'<path d="M{left} {y - 3}v6v-3H{right}v-3v6" stroke="{colour}" fill="none"/>')
            parts.append(f'<text x="120" y="{y + 12}" fill="{colour}">{name}</text>')
    look = f'viewBox="0 0 240 {100 + 21 * len(intervals)}" width="240" font-size="10" text-anchor="middle"'
    label = 'fill="currentColor" role="img" aria-label="The density, with intervals under it"'
    return f"<svg {look} {label}>{''.join(parts)}</svg>"


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(each)}</{tag}>' for each in texts)}</tr>"

    return "\n".join(["<table>", row("th", header), *(row("td", texts) for texts in rows), "</table>"])


def axes_or_new(axes: "Axes | None", height: float = 3.6) -> "Axes":
    """New axes come from pyplot, so that a notebook or `plt.show()` shows them."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
        axes.spines[["top", "right"]].set_visible(False)
    return axes


def label_density(axes: "Axes", name: str, by_decade: bool) -> None:
    axes.set_xlabel(name, parse_math=False)
    axes.set_ylabel("probability per decade" if by_decade else "density")
    if by_decade:
        axes.set_xscale("log")


def draw_fan(axes: "Axes", times: Any, quantiles: Callable[[list[float]], Any], **style: Any) -> None:
    """The 95, 80 and 50 % intervals. `quantiles` gives a row over the times for each probability."""
    for tail in (0.025, 0.1, 0.25):
        low, high = quantiles([tail, 1 - tail])
        axes.fill_between(times, low, high, alpha=0.22, linewidth=0, **style)
        style["label"] = None


def needs_log_axis(values: Any) -> bool:
    """Whether they are positive, and so spread over decades that a third would crowd the axis's first 2 %."""
    known = np.asarray(values, float)[np.isfinite(values)]
    return bool(known.size and known.min() > 0 and np.quantile(known, 1 / 3) < known.max() / 50)


def figure_bytes(figure: "Figure", file_format: str) -> bytes:
    """`file_format` is "png", "pdf" or "svg"."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    output = io.BytesIO()
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A column's name in a script the font lacks.
        figure.savefig(output, format=file_format, dpi=150)
    return output.getvalue()
