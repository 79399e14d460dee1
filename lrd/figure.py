"""One prediction's figure, after the paper's Figure 3. Threads can share Matplotlib's object API."""

import io
import math
import threading
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.labels import LabelUncertainty
from lrd.errors import LrdError
from lrd.exploring import variance_shares
from lrd.layers import has_slices, is_one_picture, layers_of, one_layer, telling_layers
from lrd.maps import Map, maps_of, masks_of
from lrd.posterior.combining import PARTS
from lrd.rendering import (
    FIELD_COLOURS,
    GAP_COLOUR,
    Renderer,
    angle_text,
    class_colours,
    drawn_directions,
    drawn_spectrum,
    flow_key,
    scale_limit,
    to_bytes,
)
from lrd.scoring.reliability import NotebookFigure
from lrd.storage.predictions import Prediction

__all__ = ["overview"]

FORMATS = ("png", "pdf")
_DIRECTIONS, _SPECTRUM = 10, 64
_DRAWING = threading.Lock()  # Matplotlib's fonts and its parser of tick labels are shared
_WIDTH, _TITLE_HEIGHT = 14, 0.45  # in inches
_COLOURS = {
    "value": LinearSegmentedColormap.from_list("field", FIELD_COLOURS),
    "signed": colormaps["RdBu_r"],
    "size": colormaps["viridis"],
}


def overview(prediction: Prediction, part: str = "joint", layers: Sequence[int] | None = None) -> Figure:
    """A Matplotlib figure of a `prediction`: its maps, and then its leading directions and their sizes.

    `part` and `layers` are as for `lrd.plot`.
    """
    if part not in PARTS:
        raise LrdError(f"unknown part {part!r}; choose from {', '.join(PARTS)}")
    if layers is None and is_one_picture(prediction):
        shown, titles = [prediction], [""]
    else:
        if not (layers := telling_layers(prediction) if layers is None else list(layers)):
            raise LrdError("layers names no layer to draw")
        shown = [one_layer(prediction, number) for number in layers]
        titles = [layers_of(prediction)[number].title for number in layers]
    _, height, width = shown[0].task.output_shape
    maps = [[] if height == 1 else maps_of(own, part) for own in shown]
    columns = 8 if width < 1.2 * height else 4 if width < 6 * height else 2
    map_height = min(max(height / width, 0.05), 1.5) * 0.75 * _WIDTH / columns + _TITLE_HEIGHT
    heights = [0.3 + math.ceil(len(own) / columns) * map_height if own else 2.6 for own in maps]
    figure = NotebookFigure(figsize=(_WIDTH, sum(heights) + 3.8), layout="constrained")
    grid = figure.add_gridspec(len(shown) + 1, 2, height_ratios=[*heights, 3.8], width_ratios=(4, 1))
    for row, (own, title) in enumerate(zip(shown, titles, strict=True)):
        strip = figure.add_subfigure(grid[row, :])
        strip.suptitle(title or "Prediction", x=0.005, ha="left", weight="bold")
        if height == 1:
            _draw_series(strip, own, part)
        else:
            _draw_maps(strip, own, maps[row], columns)

    # Directions are those of one layer, since several may be in different units.
    chosen = len(shown) // 2 if has_slices(prediction) else 0
    u, renderer = shown[chosen].uncertainty, Renderer.of(shown[chosen])
    gaussian, (left, right) = getattr(u, part), (figure.add_subfigure(grid[-1, n]) for n in range(2))
    of = f", for {titles[chosen]}" if len(shown) > 1 else ""
    if u.has_labels:
        _draw_label_directions(left, right, masks_of(shown[chosen], part), renderer)
        left.suptitle(
            f"The directions that change most labels{of}: where those at +2 sd differ from those at −2 sd"
        )
        return figure
    if height == 1:
        _draw_series_directions(left, gaussian)
    else:
        _draw_directions(left, gaussian, renderer)
    left.suptitle(f"Leading directions of the {part} covariance (rank {gaussian.rank}){of}")
    _draw_spectrum(right, gaussian, renderer)
    return figure


def overview_bytes(prediction: Prediction, format: str, part: str = "joint") -> bytes:
    """The content of a PNG or PDF file of `overview`."""
    if format not in FORMATS:
        raise LrdError(f"unknown figure format {format!r}; choose from {', '.join(FORMATS)}")
    content = io.BytesIO()
    with _DRAWING:
        undated = {"CreationDate": None} if format == "pdf" else None
        overview(prediction, part).savefig(content, format=format, dpi=130, metadata=undated)
    return content.getvalue()


def _panels(figure: SubFigure, count: int, columns: int) -> list[Axes]:
    panels = list(figure.subplots(math.ceil(count / columns), columns, squeeze=False).flat)
    for panel in panels:
        panel.set_axis_off()
    return panels


def _direction_panels(figure: SubFigure, renderer: Renderer) -> list[Axes]:
    _, height, width = renderer.task.output_shape
    return _panels(figure, _DIRECTIONS, 5 if width < 3 * height else 4 if width < 6 * height else 2)


def _draw_maps(figure: SubFigure, prediction: Prediction, maps: list[Map], columns: int) -> None:
    field, (layer,) = prediction.uncertainty.field, layers_of(prediction)[:1]
    panels = _panels(figure, len(maps), columns)
    for panel, (title, values, scale, low, high) in zip(panels, maps, strict=False):
        panel.set_title(title, fontsize=10)
        if scale is None:
            panel.imshow(values, interpolation="nearest")
            continue
        colours = _COLOURS[scale].with_extremes(bad=str(GAP_COLOUR))
        drawn = panel.imshow(values, colours, vmin=low, vmax=high, interpolation="nearest")
        bar = figure.colorbar(
            drawn, cax=panel.inset_axes((1.03, 0, 0.3 / _WIDTH * columns / 3, 1)), ticks=MaxNLocator(3)
        )
        bar.ax.tick_params(labelsize=8)
        bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
        # An input may be of another quantity, unless it shares the output's scale.
        if title != "Input" or (low, high) == maps[1][3:]:
            bar.ax.set_title(layer.units, fontsize=8, loc="left", pad=3)
    for axis, dim in zip((panels[0].yaxis, panels[0].xaxis), field.dims[-2:] if field else (), strict=False):
        if field and (ticks := field.along(dim)) is not None and ticks.dtype.kind in "fiu":
            panels[0].set_axis_on()
            axis.set_ticks([0, len(ticks) - 1], [f"{ticks[0]:.4g}", f"{ticks[-1]:.4g}"], fontsize=8)
            axis.set_label_text(dim, fontsize=8)
            axis.labelpad = -8


def _draw_label_directions(
    left: SubFigure, right: SubFigure, masks: LabelUncertainty, renderer: Renderer
) -> None:
    steps, changed = masks.directions(_DIRECTIONS)
    steps, changed = steps[changed > 0], changed[changed > 0]
    grey = to_bytes(renderer.under_mask((masks.shape[0], masks.shape[1])).mean(0, keepdim=True) / 2)
    colours = to_bytes(class_colours(max(masks.classes, 2)).T[:, None])[0]
    for panel, step, count in zip(_direction_panels(left, renderer), steps, changed.tolist(), strict=False):
        below, above = (
            masks.labels_of(masks.logits.mean + d * step).long().numpy(force=True) for d in (-2, 2)
        )
        panel.imshow(np.where((below != above)[..., None], colours[above], grey), interpolation="nearest")
        panel.set_title(f"{count:,.0f} pixels at 1 sd", fontsize=9)
    _draw_bars(right.subplots(), changed.tolist(), "Pixels changed at 1 sd")


def _draw_directions(figure: SubFigure, gaussian: LowRankGaussian, renderer: Renderer) -> None:
    vectors, values = drawn_directions(gaussian, _DIRECTIONS)
    shares, angles = variance_shares(gaussian, values), gaussian.angle_bounds(_DIRECTIONS).tolist()
    limit, panels = scale_limit(vectors.cpu()), _direction_panels(figure, renderer)
    if not len(values):
        figure.text(0.5, 0.5, "None: the covariance is diagonal", ha="center")
    for number, (panel, vector) in enumerate(zip(panels, vectors, strict=False)):
        if renderer.kind == "grey":
            colours = _COLOURS["signed"].with_extremes(bad=str(GAP_COLOUR))
            drawn = panel.imshow(
                renderer.maps(vector)[0], colours, vmin=-limit, vmax=limit, interpolation="nearest"
            )
            if number == 0:
                figure.colorbar(drawn, ax=panels, shrink=0.7, aspect=30, pad=0.01).ax.tick_params(labelsize=8)
        else:
            panel.imshow(renderer.change(vector, limit), interpolation="nearest")
        title = f"Ψ = {values[number]:.3g} ({shares[number]:.1%})\nangle: {angle_text(angles[number])}"
        panel.set_title(title, fontsize=9)


def _draw_series(figure: SubFigure, prediction: Prediction, part: str) -> None:
    axes, u = figure.subplots(), prediction.uncertainty
    gaussian = getattr(u, part)
    ends = torch.stack(u.interval(0.9)).view(2, -1) if part == "joint" else gaussian.quantile([0.05, 0.95])
    low, high = ends.numpy(force=True)
    samples = (u.distribution if part == "joint" else gaussian).sample((3,), torch.Generator().manual_seed(0))
    axes.plot(samples.T.numpy(force=True), color="0.6", linewidth=0.7)[0].set_label("Samples")
    axes.set_ylabel(layers_of(prediction)[0].units)
    axes.fill_between(
        range(gaussian.size), low, high, color="#1A85C7", alpha=0.2, lw=0, label="90 % interval"
    )
    axes.plot(gaussian.mean.numpy(force=True), color="#1A85C7", label="Mean")
    if prediction.truth is not None:
        axes.plot(prediction.truth.flatten().numpy(force=True), ".", color="black", label="Truth")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)


def _draw_series_directions(figure: SubFigure, gaussian: LowRankGaussian) -> None:
    vectors, values = drawn_directions(gaussian, _DIRECTIONS)
    shares, limit = variance_shares(gaussian, values), 1.05 * scale_limit(vectors.cpu())
    for number, (panel, vector) in enumerate(zip(_panels(figure, _DIRECTIONS, 5), vectors, strict=False)):
        panel.axhline(0, color="0.8", linewidth=1)
        panel.plot(vector.numpy(force=True), color="#1A85C7", clip_on=False)
        panel.set_ylim(-limit, limit)
        panel.set_title(f"Ψ = {values[number]:.3g} ({shares[number]:.1%})", fontsize=9)


def _draw_bars(axes: Axes, values: list[float], label: str) -> None:
    axes.bar(range(1, len(values) + 1), values, width=1, color="#1A85C7")
    axes.set(xlabel="Direction", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_spectrum(figure: SubFigure, gaussian: LowRankGaussian, renderer: Renderer) -> None:
    spectrum, *key = figure.subplots(2 if renderer.kind == "flow" else 1, squeeze=False).flat
    _draw_bars(spectrum, drawn_spectrum(gaussian, _SPECTRUM).tolist(), "Singular value Ψ")
    for wheel in key:
        wheel.imshow(flow_key())
        wheel.set_title(f"Motion; the mean's rim is {renderer.high:.2g} px", fontsize=9)
        wheel.set_axis_off()
