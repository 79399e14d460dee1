"""An interval for a region's mean, or for a mask's area, and how often such intervals are right."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import plotly.graph_objects as go
import streamlit as st
from torch import Tensor

import lrd
from lrd import exploring
from lrd.distributions.labels import central_interval
from lrd.posterior.combining import Parts
from uncertainty_lab.images import controls, panels, units
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.images.views import area
from uncertainty_lab.ui import figures, theme
from uncertainty_lab.ui.widgets import button

_LINES: dict[str, dict[str, Any]] = {
    "With correlations": {"color": theme.BLUE},
    "Without": {"color": theme.ORANGE, "dash": "dash"},
}
_HEIGHT = 235
_UNDRAWN_TAIL = 0.004
_OF_A_MEAN = (
    "How sure is the model of a region's mean? Independent errors cancel in an average and shared ones do "
    "not. **Drag a box** to choose the region."
)
_OF_AN_AREA = (
    "How large is the segmented area? Outlines are too tight or too loose together, so independent pixels "
    "promise far too much. **Drag a box** to measure a part."
)
_EMPTY_BOX = (
    "This box holds no predicted pixel, so there is nothing to measure. Drag one over the predicted part."
)

Central = Callable[[float], Sequence[Any]]
"""Gives the ends of the central interval at a level."""


class _Estimate(NamedTuple):
    ends: tuple[float, ...]
    values: list[float]
    probabilities: list[float]


def show(scene: Scene) -> str:
    state, task, is_area = scene.state, scene.task, scene.task.likelihood.has_labels
    box = _chosen_box(scene) if state.box else task.box if is_area else _middle(scene)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(_OF_AN_AREA if is_area else _OF_A_MEAN)
        controls.channel(scene, "Which value to average over the box.")
        if is_area or task.style == "flow":
            units.size_controls(state)
        controls.choice(
            "Interval", state, "level", "The probability that the interval holds.", "{:.0%}".format
        )

    widths = [1.7, 2, 1.5] if is_area else [2.2, 1.7, 1.4] if scene.is_large else [1, 1.9, 1.7]
    left, middle, right = st.columns(widths, gap="medium")
    with left:
        _box_board(scene, "Mask" if is_area else "Mean", box)
        if is_area and box != task.box:
            button("Whole picture", lambda: state.set(box=()), help="Measure everything again.")
    with right:
        _coverage(scene, *(("areas", "the whole area of") if is_area else ("regions", "random boxes on")))
    if box is None:
        middle.info(_EMPTY_BOX)
        return "print(task.box)"
    with middle:
        return _show_area(scene, box) if is_area else _show_mean(scene, box)


def _estimates(scene: Scene, box: exploring.Box, intervals: Callable[[], list[Central]]) -> list[_Estimate]:
    def estimate() -> list[_Estimate]:
        return [
            _Estimate(tuple(map(float, central(scene.state.level))), *exploring.quantile_table(central))
            for central in intervals()
        ]

    return scene.cached("measured", estimate, box, scene.channel, scene.state.level)


def _show_area(scene: Scene, box: exploring.Box) -> str:
    truth = area.truth(scene, box)
    joint, _ = estimates = _estimates(
        scene, box, lambda: [partial(central_interval, areas) for areas in area.draws(scene, box)]
    )
    _show_intervals(estimates, truth, lambda ends: f"{area.span(ends)} pixels")
    units.show(scene.state, "area", 2, joint.values, joint.probabilities)
    figures.show(_intervals_figure("The area, in pixels", estimates, truth), "explorer_intervals")
    printed = area.printed(f"masks.area_interval({scene.state.level}, region)", math.prod(scene.zoom))
    return f"region = task.to_image(exploring.region_weights(task, {box})) > 0\n{printed}"


def _show_mean(scene: Scene, box: exploring.Box) -> str:
    weights, truth = _weights_and_truth(scene, box)
    joint, _ = estimates = _estimates(scene, box, lambda: _mean_intervals(scene, weights))
    _show_intervals(estimates, truth, _plus_minus)
    name, power, title = "average", 0, "The region's mean" + (f", in {scene.units}" if scene.units else "")
    if scene.task.style == "flow":
        name, power, title = "motion", 1, "The region's mean motion, in pixels"
    units.show(scene.state, name, power, joint.values, joint.probabilities)
    figures.show(_intervals_figure(title, estimates, truth), "explorer_intervals")
    if scene.calibration.region_sizes:
        st.caption(f"The widths are calibrated on {scene.calibration.examples:,} held-out examples.")
    return _mean_script(scene, box, has_truth=truth is not None)


def _mean_intervals(scene: Scene, weights: Tensor) -> list[Central]:
    """With correlations and without, from the region's own entries, as a photograph has many more."""
    entries, unit = weights.nonzero()[:, 0], scene.unit(scene.channel)
    u = lrd.Uncertainty(Parts.of(scene.light_gaussian.marginal(entries)), calibration=scene.calibration)

    def central(each: lrd.Uncertainty, level: float) -> list[float]:
        return [unit * float(end) for end in each.region_interval(weights[entries], level)]

    return [partial(central, each) for each in (u, u.independent())]


def _mean_script(scene: Scene, box: exploring.Box, has_truth: bool) -> str:
    level = scene.state.level
    lines = [f"weights = exploring.region_weights(task, {box}, channel={scene.channel})"]
    if has_truth and scene.target is not None and scene.target.isnan().any():
        lines.append("weights *= task.select(truth).isfinite()\nweights /= weights.sum()")
    source, interval = "u", f"each.region_interval(weights, {level})"
    if scene.state.part != "joint" or scene.told:
        source, interval = "g", f"exploring.interval(each.linear(weights), {level})"
    printed = area.printed(interval, scene.unit(scene.channel))
    return "\n".join([*lines, f"for each in ({source}, {source}.independent()):", f"    {printed}"])


def _weights_and_truth(scene: Scene, box: exploring.Box) -> tuple[Tensor, float | None]:
    """Pixels whose truth is unknown are left out of the region, unless it has no others."""
    weights, target = exploring.region_weights(scene.task, box, scene.channel), scene.target
    known = None if target is None else weights * target.isfinite()
    if target is None or known is None or not known.any():
        return weights, None
    known /= known.sum()
    return known, float(known.to(target) @ target.nan_to_num()) * scene.unit(scene.channel)


def _middle(scene: Scene) -> exploring.Box:
    top, bottom, left, right = scene.task.box
    rows, columns = (bottom - top) // 3, (right - left) // 3
    middle = top + rows, bottom - rows, left + columns, right - columns
    return middle if _holds_a_pixel(scene, middle) else scene.task.box


def _plus_minus(ends: tuple[float, ...]) -> str:
    (low, high), decimals = ends, units.decimals(*ends)
    return f"{(low + high) / 2:.{decimals}f} ± {(high - low) / 2:.{decimals}f}".replace("-", "−")


def _holds_a_pixel(scene: Scene, box: exploring.Box) -> bool:
    predicted = scene.task.mask if scene.renderer.gaps is None else ~scene.renderer.gaps
    return bool(predicted[box[0] : box[1], box[2] : box[3]].any())


def _chosen_box(scene: Scene) -> exploring.Box | None:
    """The visitor's box within the predicted one, if it holds a pixel."""
    (top, bottom, left, right), (first, last, start, end) = scene.task.box, map(int, scene.state.box)
    box = max(first, top), min(last, bottom), max(start, left), min(end, right)
    return box if box[0] < box[1] and box[2] < box[3] and _holds_a_pixel(scene, box) else None


def _box_board(scene: Scene, title: str, box: exploring.Box | None) -> None:
    height, width = scene.task.mask.shape
    panel = scene.cached("outlined", lambda: panels.prediction(title, scene, scene.mean, outlined=True))
    panels.board(
        "explorer_measurer",
        [panel],
        1,
        partial(scene.state.receive, "box"),
        action="box",
        featured=scene.is_large,
        bounds=(0, height, 0, width),
        start=(box or scene.task.box)[::2],
        marks=[("region", box or scene.state.box)],
        help=f"{'The blue line marks where the predicted pixels end. ' if scene.task.hidden else ''}"
        "Drag a box, or use the arrow keys and Enter.",
    )


def _show_intervals(
    estimates: list[_Estimate], truth: float | None, written: Callable[[tuple[float, ...]], str]
) -> None:
    lines = []
    for name, (ends, *_) in zip(_LINES, estimates, strict=True):
        verdict = "holds" if truth is not None and ends[0] <= truth <= ends[1] else "**misses**"
        lines.append(f"{name}: {written(ends)}{'' if truth is None else f', which {verdict} the truth'}")
    st.markdown("  \n".join(lines))


def _density(estimate: _Estimate) -> list[tuple[float, float]]:
    """The middle and the height of each span of two steps between quantiles. One alone would be jagged."""
    knots = list(zip(estimate.values, estimate.probabilities, strict=True))
    return [
        ((low + high) / 2, (above - below) / (high - low))
        for (low, below), (high, above) in zip(knots, knots[2:], strict=False)
        if high > low and above > _UNDRAWN_TAIL and below < 1 - _UNDRAWN_TAIL
    ]


def _intervals_figure(title: str, estimates: list[_Estimate], truth: float | None) -> go.Figure:
    """Each density over its interval, at one height, since one can be a hundred times narrower."""
    traces, shapes = [], []
    for row, ((name, line), estimate) in enumerate(zip(_LINES.items(), estimates, strict=True)):
        if points := _density(estimate):
            positions, densities = zip(*points, strict=True)
            heights, smooth = [density / max(densities) for density in densities], line | {"shape": "spline"}
            traces.append(figures.area(positions, heights, smooth, 0.15, name=name, hoverinfo="skip"))
        thick = {"color": line["color"], "width": 9}
        traces.append(figures.scatter(estimate.ends, [row, row], yaxis="y2", line=thick, hoverinfo="x"))
    if truth is not None:
        line = {"color": theme.GREEN, "width": 3}
        shapes.append(figures.upright(truth, line))
        traces.append(figures.scatter([truth, truth], [0, 0], name="Truth", line=line))  # for the axis' range
    axes: dict[str, Any] = {
        "xaxis": {"anchor": "y2", "hoverformat": ".5g"},
        "yaxis": {"domain": [0.24, 1], "visible": False, **figures.FROM_ZERO},
        "yaxis2": {"domain": [0, 0.22], "visible": False, "range": [1.6, -0.6], "fixedrange": True},
    }
    return figures.figure(traces, title, "", _HEIGHT, shapes=shapes, **axes)


def _coverage(scene: Scene, kind: str, subject: str) -> None:
    """Plot how often intervals of a `kind` held on held-out images. `subject` names them in the caption."""
    state = scene.state
    report = None if scene.subject.uploaded else evaluation(state.task, state.method)
    if report is None:
        st.caption("How often such intervals hold the truth is known only for a model with held-out results.")
        return
    levels, held = report["coverage"]["levels"], report["coverage"][kind]
    shares = [held[variant] for variant in ("joint", "independent")]
    traces = [
        figures.scatter(levels, share, "lines+markers", line=line, hoverinfo="x+y")
        for line, share in zip(_LINES.values(), shares, strict=True)
    ]
    figures.show(figures.coverage(levels, traces, _HEIGHT), "explorer_coverage")
    joint, independent = (share[levels.index(state.level)] for share in shares)
    st.caption(
        f"For {subject} {report['examples']:,} held-out images, the joint {state.level:.0%} interval "
        f"held the truth **{joint:.0%}** of the time with correlations and **{independent:.0%}** without."
    )
