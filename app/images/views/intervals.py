"""What measuring a mean and measuring an area share: the box, the intervals' figure and their record."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from lrd import exploring
from uncertainty_lab.images import panels
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.ui import theme

STYLES: dict[str, dict[str, Any]] = {
    "With correlations": {"color": theme.BLUE},
    "Without": {"color": theme.ORANGE, "dash": "dash"},
}
Curve = tuple[list[float], list[float]]


def holds_a_pixel(scene: Scene, box: exploring.Box) -> bool:
    return bool(scene.task.mask[box[0] : box[1], box[2] : box[3]].any())


def chosen_box(scene: Scene) -> exploring.Box | None:
    """The visitor's box within the predicted one, if it holds a pixel."""
    if not scene.state.box:
        return None
    (top, bottom, left, right), (first, last, start, end) = scene.task.box, map(int, scene.state.box)
    box = max(first, top), min(last, bottom), max(start, left), min(end, right)
    return box if box[0] < box[1] and box[2] < box[3] and holds_a_pixel(scene, box) else None


def box_board(scene: Scene, panel: panels.Panel, box: exploring.Box) -> None:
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


def verdict(ends: Sequence[float], truth: float | None) -> str:
    if truth is None:
        return ""
    return f", which {'holds' if ends[0] <= truth <= ends[1] else '**misses**'} the truth"


def figure(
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
    for row, ((name, line), curve, interval) in enumerate(zip(STYLES.items(), curves, ends, strict=True)):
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


def coverage(scene: Scene, kind: str, subject: str) -> None:
    """How often the intervals of a `kind` held. `subject` says of what, before "so many images"."""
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
    for (name, line), share in zip(STYLES.items(), shares, strict=True):
        figure.add_scatter(x=levels, y=share, name=name, line=line, showlegend=False)
    ideal = {"color": theme.GREY, "width": 1}
    figure.add_scatter(x=levels, y=levels, name="As promised", mode="lines", line=ideal)
    theme.show(figure, "explorer_coverage")
    joint, independent = (share[levels.index(state.level)] for share in shares)
    st.caption(
        f"For {subject} {report['examples']:,} held-out images, the joint {state.level:.0%} interval "
        f"held the truth **{joint:.0%}** of the time with correlations and **{independent:.0%}** without."
    )
