"""The area of a mask, in the pixels of the visitor's own picture."""

import math

import streamlit as st
from torch import Tensor

from lrd import exploring
from lrd.distributions.labels import central_interval, dice
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.runtime.compute import Cost, Load, compute


def _region(scene: Scene, box: exploring.Box) -> Tensor:
    return exploring.region_weights(scene.task, box) > 0


def draws(scene: Scene, box: exploring.Box) -> list[Tensor]:
    """Draws of the area in a box, with correlations and without."""

    def draw() -> list[Tensor]:
        region = _region(scene, box).view(scene.task.mask.shape)
        both = scene.gaussian, scene.gaussian.independent()
        return [scene.masks(logits).sample_areas(region) for logits in both]

    load = Load.FILE if scene.subject.uploaded else Load.SMALL_PICTURE
    return [areas * math.prod(scene.zoom) for areas in compute(("areas", scene.key, box), draw, Cost(load))]


def truth(scene: Scene, box: exploring.Box) -> float | None:
    target = None if scene.target is None else scene.target[_region(scene, box)]
    return None if target is None or target.isnan().any() else float(target.sum()) * math.prod(scene.zoom)


def span(ends: tuple[float | Tensor, ...]) -> str:
    return "{:,.0f} to {:,.0f}".format(*map(float, ends))


def scores(scene: Scene) -> list[str]:
    """Shows the whole picture's area. Returns the Python lines that compute it."""
    box, target, level = scene.task.box, scene.target, scene.state.level
    joint, independent = (span(central_interval(areas, level)) for areas in draws(scene, box))
    true_area = truth(scene, box)
    with st.container(horizontal=True, gap="medium"):
        st.metric(
            f"Area in pixels, {level:.0%} interval",
            joint,
            f"independent pixels: {independent}",
            delta_color="off",
            delta_arrow="off",
            help="The foreground's area. Measure gives it for any box and level, and in µm².",
            width="content",
        )
        if true_area is not None and target is not None:
            help = "Twice the overlap with the true mask, over the sum of both areas. 1 is perfect."
            st.metric("Dice", f"{dice(scene.mean > 0, target > 0):.2f}", help=help, width="content")
    known = "" if true_area is None else f"The true area is {true_area:,.0f} pixels. "
    st.caption(
        f"{known}The Gaussian is over logits, and a pixel is foreground where its logit is positive. "
        "The first map is the chance of a wrong label, and the second is the diagonal's sd in logits."
    )
    return [printed(f"masks.area_interval({level})", math.prod(scene.zoom))]


def printed(interval: str, scale: float) -> str:
    """The Python that prints an interval in the picture's own pixels."""
    return f"print({interval})" if scale == 1 else f"print([{scale:.7g} * end for end in {interval}])"
