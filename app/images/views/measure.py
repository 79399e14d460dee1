"""An interval for a region's mean, or for a mask's area, and how often such intervals are right."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
import torch
from torch import Tensor
from torch.distributions import Normal

from lrd import exploring
from lrd.distributions.calibration import UNCALIBRATED
from lrd.distributions.labels import central_interval, dice, sample_areas
from uncertainty_lab.images import controls, panels
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme

_BINS = 40
_LINES: dict[str, dict[str, Any]] = {
    "With correlations": {"color": theme.BLUE},
    "Without": {"color": theme.ORANGE, "dash": "dash"},
}
Curve = tuple[list[float], list[float]]


def show(scene: Scene) -> str:
    if scene.task.likelihood.has_labels:
        return _show_area(scene)
    state, box = scene.state, _chosen_box(scene) or _middle(scene)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "How sure is the model of a region's mean? Independent errors cancel in an average and shared "
            "ones do not, so the interval without correlations is usually too narrow."
        )
        controls.channel(scene, "Which value to average over the box.")
        _level_control(scene)

    sources = (scene.gaussian, scene.gaussian.independent())
    weights, truth = _weights_and_truth(scene, box)
    means = [gaussian.linear(weights) for gaussian in sources]
    calibration = scene.uncertainty().calibration if state.part == "joint" else UNCALIBRATED
    width = float(calibration.half_width(state.level, int(weights.count_nonzero())))

    left, middle, right = st.columns([2.2, 1.7, 1.4] if scene.is_large else [1, 1.9, 1.7], gap="medium")
    with left:
        _box_board(scene, panels.prediction("Mean", scene.screen, scene.gaussian.mean), box)
    with middle:
        ends = [(float(m.mean - width * m.stddev), float(m.mean + width * m.stddev)) for m in means]
        theme.show(
            _intervals_figure("The region's mean", [*map(_curve, means)], ends, truth), "explorer_intervals"
        )
        st.markdown("  \n".join(_line(*pair, truth) for pair in zip(_LINES, ends, strict=True)))
        if calibration.region_sizes:
            st.caption(f"The widths are calibrated on {calibration.examples:,} held-out examples.")
    with right:
        _coverage(scene, "regions", "random boxes on")
    lines = [f"weights = exploring.region_weights(task, {box}, channel={scene.channel})"]
    if truth is not None and scene.target is not None and scene.target.isnan().any():
        lines.append("weights *= task.select(truth).isfinite()\nweights /= weights.sum()")
    if state.part == "joint":
        lines += [
            "for each in (u, u.independent()):",
            f"    print(each.region_interval(weights, {state.level}))",
        ]
    else:
        lines += [
            "for d in (g, g.independent()):",
            f"    print(exploring.interval(d.linear(weights), {state.level}))",
        ]
    return "\n".join(lines)


def _weights_and_truth(scene: Scene, box: exploring.Box) -> tuple[Tensor, float | None]:
    """Pixels whose truth is unknown are left out of the region, unless it has no others."""
    weights, target = exploring.region_weights(scene.task, box, scene.channel), scene.target
    known = None if target is None else weights * target.isfinite()
    if target is None or known is None or not known.any():
        return weights, None
    known /= known.sum()
    return known, float(known.to(target) @ target.nan_to_num())


def _middle(scene: Scene) -> exploring.Box:
    top, bottom, left, right = scene.task.box
    rows, columns = (bottom - top) // 3, (right - left) // 3
    middle = top + rows, bottom - rows, left + columns, right - columns
    return middle if _holds_a_pixel(scene, middle) else scene.task.box


def _curve(mean: Normal) -> Curve | None:
    if not mean.stddev > 0:
        return None
    positions, densities = exploring.density_curve(mean)
    return positions.tolist(), densities.tolist()


def _line(name: str, ends: tuple[float, float], truth: float | None) -> str:
    centre, half = (ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / 2
    decimals = max(0, 1 - math.floor(math.log10(half))) if half > 0 else 3  # two digits of the interval
    return f"{name}: {centre:.{decimals}f} ± {half:.{decimals}f}{_verdict(ends, truth)}".replace("-", "−")


def _region(scene: Scene, box: exploring.Box) -> Tensor:
    return exploring.region_weights(scene.task, box) > 0


def area_draws(scene: Scene, box: exploring.Box) -> list[Tensor]:
    """Draws of the area in a box, with correlations and without."""

    def draw() -> list[Tensor]:
        both = scene.gaussian, scene.gaussian.independent()
        return [sample_areas(gaussian, _region(scene, box)) for gaussian in both]

    load = Load.FILE if scene.subject.uploaded else Load.SMALL_PICTURE
    return compute(("areas", scene.key, box), draw, Cost(load))


def _true_area(scene: Scene, box: exploring.Box) -> float | None:
    target = None if scene.target is None else scene.target[_region(scene, box)]
    return None if target is None or target.isnan().any() else float(target.sum())


def _span(areas: Tensor, level: float) -> str:
    return "{:,.0f} to {:,.0f}".format(*map(float, central_interval(areas, level)))


def area_scores(scene: Scene) -> list[str]:
    box, target = scene.task.box, scene.target
    (joint, independent), truth = area_draws(scene, box), _true_area(scene, box)
    with st.container(horizontal=True, gap="medium"):
        st.metric(
            "Area, in pixels",
            _span(joint, 0.9),
            f"independent pixels: {_span(independent, 0.9)}",
            delta_color="off",
            delta_arrow="off",
            help="The 90 % interval for the foreground's area. Measure gives it for any box.",
            width="content",
        )
        if truth is not None and target is not None:
            help = "Twice the overlap with the true mask, over the sum of both areas. 1 is perfect."
            st.metric("Dice", f"{dice(scene.mean > 0, target > 0):.2f}", help=help, width="content")
    known = "" if truth is None else f"The true area is {truth:,.0f} pixels. "
    st.caption(f"{known}The Gaussian is over logits, and a pixel is foreground where its logit is positive.")
    return ["print(u.area_interval(0.9))"]


def _show_area(scene: Scene) -> str:
    state, task = scene.state, scene.task
    box = _chosen_box(scene) or task.box
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "How large is the segmented area? Outlines are too tight or too loose together, so independent "
            "pixels promise far too much. **Drag a box** to measure a part."
        )
        if box != task.box:
            st.button("Whole picture", help="Measure everything again.", on_click=lambda: state.set(box=()))
        _level_control(scene)

    areas, truth = area_draws(scene, box), _true_area(scene, box)
    left, middle, right = st.columns([1.7, 2, 1.5], gap="medium")
    with left:
        _box_board(scene, panels.prediction("Mask", scene.screen, scene.gaussian.mean), box)
    with middle:
        ends = [tuple(map(float, central_interval(drawn, state.level))) for drawn in areas]
        theme.show(_histograms(areas, ends, truth), "explorer_intervals")
        st.markdown(
            "  \n".join(
                f"{name}: {_span(drawn, state.level)} pixels{_verdict(own, truth)}"
                for name, drawn, own in zip(_LINES, areas, ends, strict=True)
            )
        )
    with right:
        _coverage(scene, "areas", "the whole area of")
    return (
        f"region = task.to_image(exploring.region_weights(task, {box})) > 0\n"
        f"masks = lrd.LabelUncertainty.of(g, u.shape)\nprint(masks.area_interval({state.level}, region))"
    )


def _histograms(areas: list[Tensor], ends: list[tuple[float, ...]], truth: float | None) -> go.Figure:
    curves = []
    for drawn in areas:
        low, high = drawn.quantile(torch.tensor([0.002, 0.998]).to(drawn)).round().tolist()
        step = max(1, round((high - low) / _BINS))  # whole pixels, or the bins would hold unequal counts
        density, edges = np.histogram(drawn, np.arange(low - step - 0.5, high + 2 * step, step), density=True)
        curves.append((((edges[1:] + edges[:-1]) / 2).tolist(), (density / density.max()).tolist()))
    return _intervals_figure("The area, in pixels", curves, ends, truth)


def _holds_a_pixel(scene: Scene, box: exploring.Box) -> bool:
    return bool(scene.task.mask[box[0] : box[1], box[2] : box[3]].any())


def _chosen_box(scene: Scene) -> exploring.Box | None:
    """The visitor's box within the predicted one, if it holds a pixel."""
    if not scene.state.box:
        return None
    (top, bottom, left, right), (first, last, start, end) = scene.task.box, map(int, scene.state.box)
    box = max(first, top), min(last, bottom), max(start, left), min(end, right)
    return box if box[0] < box[1] and box[2] < box[3] and _holds_a_pixel(scene, box) else None


def _level_control(scene: Scene) -> None:
    help = "The probability that the interval holds."
    controls.choice("Interval", scene.state, "level", help, "{:.0%}".format)


def _box_board(scene: Scene, panel: panels.Panel, box: exploring.Box) -> None:
    panels.board(
        "explorer_measurer",
        [panel],
        1,
        partial(scene.state.receive, "box"),
        action="box",
        featured=scene.is_large,
        bounds=scene.task.box,
        start=box[::2],
        marks=[("region", box)],
        help="Drag a box, or use the arrow keys and Enter.",
    )


def _verdict(ends: Sequence[float], truth: float | None) -> str:
    if truth is None:
        return ""
    return f", which {'holds' if ends[0] <= truth <= ends[1] else '**misses**'} the truth"


def _intervals_figure(
    title: str, curves: Sequence[Curve | None], ends: Sequence[Sequence[float]], truth: float | None
) -> go.Figure:
    """Each density over its interval, at one height, since one can be a hundred times narrower."""
    layout = theme.layout(
        235,
        xaxis={"title": title, "anchor": "y2"},
        yaxis={"domain": [0.24, 1], "visible": False, "rangemode": "tozero"},
        yaxis2={"domain": [0, 0.22], "visible": False, "range": [1.6, -0.6], "fixedrange": True},
    )
    figure = go.Figure(layout=layout)
    for row, ((name, line), curve, interval) in enumerate(zip(_LINES.items(), curves, ends, strict=True)):
        if curve:
            fill = {"fill": "tozeroy", "fillcolor": theme.translucent(line["color"], 0.15)}
            peak = max(curve[1]) or 1
            heights = [density / peak for density in curve[1]]
            figure.add_scatter(
                x=curve[0], y=heights, name=name, mode="lines", line=line, hoverinfo="skip", **fill
            )
        figure.add_scatter(
            x=interval,
            y=[row, row],
            yaxis="y2",
            name=f"{name}: interval",
            mode="lines",
            line={"color": line["color"], "width": 9},
            showlegend=False,
            hovertemplate="%{x:.5g}",
        )
    if truth is not None:
        line = {"color": theme.GREEN, "width": 3}
        figure.add_shape(type="line", x0=truth, x1=truth, y0=0, y1=1, yref="paper", line=line)
        figure.add_scatter(x=[truth, truth], y=[0, 0], mode="lines", name="Truth", line=line)
    return figure


def _coverage(scene: Scene, kind: str, subject: str) -> None:
    """Plot how often intervals of a `kind` held on held-out images. `subject` names them in the caption."""
    state = scene.state
    report = None if scene.subject.uploaded else evaluation(state.task, state.method)
    if report is None:
        st.caption("How often such intervals hold the truth is known only for a model with held-out results.")
        return
    levels, held = report["coverage"]["levels"], report["coverage"][kind]
    shares = [held[variant] for variant in ("joint", "independent")]
    percent = {"tickformat": ".0%", "fixedrange": True}
    layout = theme.layout(
        235,
        xaxis={"title": "Promised", **percent},
        yaxis={"title": "Held the truth", "range": [0, 1.02], **percent},
    )
    figure = go.Figure(layout=layout)
    for (name, line), share in zip(_LINES.items(), shares, strict=True):
        figure.add_scatter(x=levels, y=share, name=name, line=line, showlegend=False)
    ideal = {"color": theme.GREY, "width": 1}
    figure.add_scatter(x=levels, y=levels, name="As promised", mode="lines", line=ideal)
    theme.show(figure, "explorer_coverage")
    joint, independent = (share[levels.index(state.level)] for share in shares)
    st.caption(
        f"For {subject} {report['examples']:,} held-out images, the joint {state.level:.0%} interval "
        f"held the truth **{joint:.0%}** of the time with correlations and **{independent:.0%}** without."
    )
