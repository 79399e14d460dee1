"""A region's mean value, with an interval, and how often such intervals are right."""

import math
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from torch import Tensor
from torch.distributions import Normal

from lrd import exploring
from lrd.scoring.evaluation import LEVELS
from uncertainty_lab.images import controls, panels
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.shared import theme

_STYLES: dict[str, dict[str, Any]] = {
    "With correlations": {"color": theme.BLUE},
    "Without": {"color": theme.ORANGE, "dash": "dash"},
}
_HELP = "Drag a box, or use the arrow keys and Enter."


def show(scene: Scene) -> str:
    state, task, box = scene.state, scene.task, _box(scene)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "How sure is the model of a region's mean? Independent errors cancel in an average and shared "
            "ones do not, so the interval without correlations is usually too narrow."
        )
        controls.channel(scene, "Which value to average over the box.")
        help = "The probability that the interval holds."
        controls.choice("Interval", LEVELS, state, "level", help, "{:.0%}".format)

    sources = (scene.gaussian, scene.gaussian.independent())
    weights, truth = _weights_and_truth(scene, box)
    means = [gaussian.linear(weights) for gaussian in sources]

    left, middle, right = st.columns([2.2, 1.7, 1.4] if scene.is_large else [1, 1.9, 1.7], gap="medium")
    with left:
        panels.board(
            "explorer_measurer",
            [panels.prediction("Mean", scene.screen, scene.gaussian.mean)],
            1,
            lambda text: scene.state.receive("box", text),
            action="box",
            bounds=task.box,
            start=box[::2],
            marks=[("region", box)],
            help=_HELP,
        )
    with middle:
        theme.show(_intervals(means, state.level, truth), "explorer_intervals")
        st.markdown(
            "  \n".join(_verdict(*pair, state.level, truth) for pair in zip(_STYLES, means, strict=True))
        )
    with right:
        _coverage(scene)
    lines = [f"weights = exploring.region_weights(task, {box}, channel={scene.channel})"]
    if truth is not None and scene.target is not None and scene.target.isnan().any():
        lines.append("weights *= task.select(truth).isfinite()\nweights /= weights.sum()")
    lines.append(
        f"for d in (g, g.independent()):\n    print(exploring.interval(d.linear(weights), {state.level}))"
    )
    return "\n".join(lines)


def _weights_and_truth(scene: Scene, box: exploring.Box) -> tuple[Tensor, float | None]:
    """Pixels whose truth is unknown are left out of the region, unless it has no others."""
    weights, target = exploring.region_weights(scene.task, box, scene.channel), scene.target
    known = None if target is None else weights * target.isfinite()
    if target is None or known is None or not known.any():
        return weights, None
    known /= known.sum()
    return known, float(known.to(target) @ target.nan_to_num())


def _box(scene: Scene) -> exploring.Box:
    """The visitor's box within the predicted one, or else the middle of that."""
    top, bottom, left, right = scene.task.box
    if scene.state.box:
        first, last, start, end = map(int, scene.state.box)
        box = max(first, top), min(last, bottom), max(start, left), min(end, right)
        if box[0] < box[1] and box[2] < box[3] and _holds_a_pixel(scene, box):
            return box
    rows, columns = (bottom - top) // 3, (right - left) // 3
    middle = top + rows, bottom - rows, left + columns, right - columns
    return middle if _holds_a_pixel(scene, middle) else scene.task.box


def _holds_a_pixel(scene: Scene, box: exploring.Box) -> bool:
    return bool(scene.task.mask[box[0] : box[1], box[2] : box[3]].any())


def _verdict(name: str, mean: Normal, level: float, truth: float | None) -> str:
    low, high = exploring.interval(mean, level)
    verdict = (
        "" if truth is None else f", which {'holds' if low <= truth <= high else '**misses**'} the truth"
    )
    half = (high - low) / 2
    decimals = max(0, 1 - math.floor(math.log10(half))) if half > 0 else 3  # two digits of the interval
    return f"{name}: {mean.mean:.{decimals}f} ± {half:.{decimals}f}{verdict}".replace("-", "−")


def _intervals(means: list[Normal], level: float, truth: float | None) -> go.Figure:
    """Each density over its interval."""
    layout = theme.layout(
        235,
        xaxis={"title": "The region's mean", "anchor": "y2"},
        yaxis={"domain": [0.24, 1], "visible": False, "rangemode": "tozero"},
        yaxis2={"domain": [0, 0.22], "visible": False, "range": [1.6, -0.6], "fixedrange": True},
    )
    figure = go.Figure(layout=layout)
    for row, ((name, line), mean) in enumerate(zip(_STYLES.items(), means, strict=True)):
        if mean.stddev > 0:
            x, y = (values.tolist() for values in exploring.density_curve(mean))
            fill = {"fill": "tozeroy", "fillcolor": theme.translucent(line["color"], 0.15)}
            figure.add_scatter(x=x, y=y, name=name, line=line, hoverinfo="skip", **fill)
        figure.add_scatter(
            x=exploring.interval(mean, level),
            y=[row, row],
            yaxis="y2",
            name=f"{name}: interval",
            mode="lines",
            line={"color": line["color"], "width": 9},
            showlegend=False,
            hovertemplate="%{x:.4g}",
        )
    if truth is not None:
        line = {"color": theme.GREEN, "width": 3}
        figure.add_shape(type="line", x0=truth, x1=truth, y0=0, y1=1, yref="paper", line=line)
        figure.add_scatter(x=[truth, truth], y=[0, 0], mode="lines", name="Truth", line=line)
    return figure


def _coverage(scene: Scene) -> None:
    state = scene.state
    report = None if scene.subject.at_rank else evaluation(state.task, state.method)
    if report is None:
        st.caption("How often such intervals hold the truth is known only for a model with held-out results.")
        return
    levels, regions = report["coverage"]["levels"], report["coverage"]["regions"]
    shares = [regions[variant] for variant in ("joint", "independent")]
    percent = {"tickformat": ".0%", "fixedrange": True}
    layout = theme.layout(
        235,
        xaxis={"title": "Promised", **percent},
        yaxis={"title": "Held the truth", "range": [0, 1.02], **percent},
    )
    figure = go.Figure(layout=layout)
    for (name, line), share in zip(_STYLES.items(), shares, strict=True):
        figure.add_scatter(x=levels, y=share, name=name, line=line, showlegend=False)
    ideal = {"color": theme.GREY, "width": 1}
    figure.add_scatter(x=levels, y=levels, name="As promised", mode="lines", line=ideal)
    theme.show(figure, "explorer_coverage")
    joint, independent = (share[levels.index(state.level)] for share in shares)
    st.caption(
        f"For random boxes on {report['examples']:,} held-out images, the joint {state.level:.0%} interval "
        f"held the truth **{joint:.0%}** of the time with correlations and **{independent:.0%}** without."
    )
