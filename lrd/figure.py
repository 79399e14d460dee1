"""The paper's Figure 3 for one prediction, with Matplotlib's object API so that threads can share it."""

import io
import threading

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.exploring import variance_shares
from lrd.posterior.combining import PARTS
from lrd.rendering import (
    Renderer,
    angle_text,
    drawable,
    drawn_directions,
    drawn_noise,
    drawn_spectrum,
    flow_key,
    one_channel,
    scale_limit,
)
from lrd.scoring.reliability import NotebookFigure
from lrd.storage.predictions import Prediction

__all__ = ["overview"]

FORMATS = ("png", "pdf")
_DIRECTIONS, _SPECTRUM = 10, 64
_DRAWING = threading.Lock()  # Matplotlib's fonts and its parser of tick labels are shared


def overview(prediction: Prediction, part: str = "joint") -> Figure:
    """The input, truth, mean and diagonal; the ten leading directions; and the singular values."""
    if part not in PARTS:
        raise LrdError(f"unknown part {part!r}; choose from {', '.join(PARTS)}")
    channels, height, _ = prediction.task.output_shape
    is_series = height == 1
    shown = one_channel(prediction, 0) if is_series and channels > 1 else drawable(prediction)
    gaussian, renderer = getattr(shown.uncertainty, part), Renderer.of(shown)
    figure = NotebookFigure(figsize=(14, 4.4), layout="constrained")
    left, middle, right = figure.subfigures(1, 3, width_ratios=(2.5, 5.4, 1.9), squeeze=False)[0]
    if is_series:
        _draw_series(left, shown, gaussian)
    else:
        _draw_prediction(left, shown, gaussian, renderer)
    left.suptitle("Prediction" if shown is prediction else "Prediction (first channel)")
    if is_series:
        _draw_series_directions(middle, gaussian)
    else:
        _draw_directions(middle, gaussian, renderer)
    middle.suptitle(f"Leading directions of the {part} covariance (rank {gaussian.rank})")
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


def _panels(figure: SubFigure, columns: int) -> list[Axes]:
    panels = list(figure.subplots(2, columns, squeeze=False).flat)
    for panel in panels:
        panel.set_axis_off()
    return panels


def _draw_prediction(
    figure: SubFigure, prediction: Prediction, gaussian: LowRankGaussian, renderer: Renderer
) -> None:
    frames = renderer.inputs()
    pictures = {
        "Input": np.hstack(frames) if frames else None,
        "Truth": None if prediction.truth is None else renderer.partly_known(prediction.truth),
        "Mean": renderer.prediction(gaussian.mean),
    }
    *panels, last = _panels(figure, 2)
    for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
        if picture is not None:
            panel.imshow(picture, interpolation="nearest")
            panel.set_title(title, fontsize=10)
    title, variances = drawn_noise(gaussian)
    spread = renderer.spread(variances)
    drawn = last.imshow(spread, cmap="viridis", vmin=0, vmax=scale_limit(spread), interpolation="nearest")
    last.set_title(title, fontsize=10)
    figure.colorbar(drawn, cax=last.inset_axes((1.04, 0, 0.06, 1))).ax.tick_params(labelsize=8)


def _draw_directions(figure: SubFigure, gaussian: LowRankGaussian, renderer: Renderer) -> None:
    vectors, values = drawn_directions(gaussian, _DIRECTIONS)
    shares, angles = variance_shares(gaussian, values), gaussian.angle_bounds(_DIRECTIONS).tolist()
    limit, panels = scale_limit(vectors.cpu()), _panels(figure, _DIRECTIONS // 2)
    if not len(values):
        figure.text(0.5, 0.5, "None: the covariance is diagonal", ha="center")
    for number, (panel, vector) in enumerate(zip(panels, vectors, strict=False)):
        if renderer.kind == "grey":
            drawn = panel.imshow(
                renderer.maps(vector)[0], cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest"
            )
            if number == 0:
                figure.colorbar(drawn, ax=panels, shrink=0.7, aspect=30, pad=0.01).ax.tick_params(labelsize=8)
        else:
            panel.imshow(renderer.change(vector, limit), interpolation="nearest")
        title = f"Ψ = {values[number]:.3g} ({shares[number]:.1%})\nangle: {angle_text(angles[number])}"
        panel.set_title(title, fontsize=9)


def _draw_series(figure: SubFigure, prediction: Prediction, gaussian: LowRankGaussian) -> None:
    axes = figure.subplots()
    low, high = gaussian.quantile([0.05, 0.95]).numpy(force=True)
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
    for number, (panel, vector) in enumerate(zip(_panels(figure, _DIRECTIONS // 2), vectors, strict=False)):
        panel.axhline(0, color="0.8", linewidth=1)
        panel.plot(vector.numpy(force=True), color="#1A85C7", clip_on=False)
        panel.set_ylim(-limit, limit)
        panel.set_title(f"Ψ = {values[number]:.3g} ({shares[number]:.1%})", fontsize=9)


def _draw_spectrum(figure: SubFigure, gaussian: LowRankGaussian, renderer: Renderer) -> None:
    spectrum, *key = figure.subplots(2 if renderer.kind == "flow" else 1, squeeze=False).flat
    values = drawn_spectrum(gaussian, _SPECTRUM).tolist()
    spectrum.bar(range(1, len(values) + 1), values, width=1, color="#1A85C7")
    spectrum.set(xlabel="Direction", ylabel="Singular value Ψ")
    spectrum.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    spectrum.spines[["top", "right"]].set_visible(False)
    for wheel in key:
        wheel.imshow(flow_key())
        wheel.set_title(f"Motion; the mean's rim is {renderer.high:.2g} px", fontsize=9)
        wheel.set_axis_off()
