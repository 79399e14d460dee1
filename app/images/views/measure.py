"""A region's mean value, with an interval, and how often such intervals are right."""

import math

import streamlit as st
from torch import Tensor
from torch.distributions import Normal

from lrd import exploring
from lrd.scoring.evaluation import LEVELS
from uncertainty_lab.images import controls, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import areas, intervals
from uncertainty_lab.ui import theme


def show(scene: Scene) -> str:
    if not scene.task.has_real_targets:
        return areas.show(scene)
    state, box = scene.state, intervals.chosen_box(scene) or _middle(scene)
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
        intervals.box_board(scene, panels.prediction("Mean", scene.screen, scene.gaussian.mean), box)
    with middle:
        ends = [exploring.interval(mean, state.level) for mean in means]
        theme.show(
            intervals.figure("The region's mean", [*map(_curve, means)], ends, truth), "explorer_intervals"
        )
        st.markdown("  \n".join(_line(*pair, truth) for pair in zip(intervals.STYLES, ends, strict=True)))
    with right:
        if not _calibrated(scene, weights, means[0], truth):
            intervals.coverage(scene, "regions", "random boxes on")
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


def _middle(scene: Scene) -> exploring.Box:
    top, bottom, left, right = scene.task.box
    rows, columns = (bottom - top) // 3, (right - left) // 3
    middle = top + rows, bottom - rows, left + columns, right - columns
    return middle if intervals.holds_a_pixel(scene, middle) else scene.task.box


def _curve(mean: Normal) -> intervals.Curve | None:
    if not mean.stddev > 0:
        return None
    positions, densities = exploring.density_curve(mean)
    return positions.tolist(), densities.tolist()


def _line(name: str, ends: tuple[float, float], truth: float | None) -> str:
    centre, half = (ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / 2
    decimals = max(0, 1 - math.floor(math.log10(half))) if half > 0 else 3  # two digits of the interval
    return f"{name}: {centre:.{decimals}f} ± {half:.{decimals}f}{intervals.verdict(ends, truth)}".replace(
        "-", "−"
    )


def _calibrated(scene: Scene, weights: Tensor, mean: Normal, truth: float | None) -> bool:
    """The conformal interval of an upload that carries a calibration. Returns whether there is one."""
    if not scene.subject.uploaded or scene.state.part != "joint":
        return False
    calibration = scene.subject.uploaded.with_rank(0).calibration
    if not calibration.region_sizes:
        return False
    half = calibration.half_width(scene.state.level, int(weights.count_nonzero())) * float(mean.stddev)
    st.markdown(_line("**Calibrated**", (float(mean.mean) - half, float(mean.mean) + half), truth))
    st.caption(
        f"This is the file's conformal interval, from {calibration.examples:,} held-out examples. Unlike the "
        "other two, it does not assume that errors are Gaussian."
    )
    return True
