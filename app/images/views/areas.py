"""What Measure and the overview's scores show for a mask: the segmented area, with its interval."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st
import torch
from torch import Tensor

from lrd import exploring
from lrd.posterior.labels import central_interval, sample_areas
from lrd.scoring.evaluation import LEVELS
from lrd.scoring.masks import dice
from uncertainty_lab.images import controls, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import intervals
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme

_BINS = 40


def _region(scene: Scene, box: exploring.Box) -> Tensor:
    return exploring.region_weights(scene.task, box) > 0


def draws(scene: Scene, box: exploring.Box) -> list[Tensor]:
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


def scores(scene: Scene) -> list[str]:
    box, target = scene.task.box, scene.target
    (joint, independent), truth = draws(scene, box), _true_area(scene, box)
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


def show(scene: Scene) -> str:
    state, task = scene.state, scene.task
    box = intervals.chosen_box(scene) or task.box
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "How large is the segmented area? Outlines are too tight or too loose together, so independent "
            "pixels promise far too much. **Drag a box** to measure a part."
        )
        if box != task.box:
            st.button("Whole picture", help="Measure everything again.", on_click=lambda: state.set(box=()))
        help = "The probability that the interval holds."
        controls.choice("Interval", LEVELS, state, "level", help, "{:.0%}".format)

    areas, truth = draws(scene, box), _true_area(scene, box)
    left, middle, right = st.columns([1.7, 2, 1.5], gap="medium")
    with left:
        intervals.box_board(scene, panels.prediction("Mask", scene.screen, scene.gaussian.mean), box)
    with middle:
        ends = [tuple(map(float, central_interval(drawn, state.level))) for drawn in areas]
        theme.show(_histograms(areas, ends, truth), "explorer_intervals")
        st.markdown(
            "  \n".join(
                f"{name}: {_span(drawn, state.level)} pixels{intervals.verdict(own, truth)}"
                for name, drawn, own in zip(intervals.STYLES, areas, ends, strict=True)
            )
        )
    with right:
        intervals.coverage(scene, "areas", "the whole area of")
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
    return intervals.figure("The area, in pixels", curves, ends, truth)
