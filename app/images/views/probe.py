"""One pixel's correlation with every other."""

import streamlit as st
import torch

from lrd import exploring
from uncertainty_lab.images import browser, controls, panels
from uncertainty_lab.images.scene import Scene

_MAX_FACTOR_ENTRIES = 256 * 256 * 3 * 64  # what a browser multiplies between two frames, or nearly


def show(scene: Scene) -> str:
    renderer, task, count = scene.renderer, scene.task, len(scene.channels)
    gaussian = scene.gaussian.truncate(_MAX_FACTOR_ENTRIES // task.size)
    pixel = scene.pixel_in(scene.state.pixel) or exploring.most_informative_pixel(gaussian, task)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "Point at a pixel. If the mean is too low there, it is probably too low at the red pixels and "
            "too high at the blue ones. Click to keep the pixel."
            + (f" The browser is sent {gaussian.rank} columns." if gaussian is not scene.gaussian else "")
        )
        controls.channel(scene, "Which of the pixel's values to correlate with all the others.")

    def blank(title: str) -> panels.Panel:
        return panels.picture(title, panels.context(renderer), panels.legend(panels.signed_colours(), -1, 1))

    titles = [f"Correlation with {name.lower()}" for name in scene.channels] if count > 1 else ["Correlation"]
    data = {
        "scene": scene.key,
        "picture": panels.prediction("Mean", renderer, gaussian.mean),
        "maps": [blank(title) for title in titles],
        "diagonal": blank("In a diagonal model") if count < 3 else None,
        "factor": (exploring.correlation_factor(gaussian) * 32767).round().to(torch.int16).numpy(),
        "stddev": gaussian.stddev.float().numpy(),
        "table": panels.lookup_table(panels.signed_colours()),
        "bounds": task.box,
        "channel": scene.channel,
        "pixel": pixel,
        "help": "Probe. The arrow keys move it, and Enter keeps its pixel.",
    }
    browser.mount("probe", "explorer_prober", data, lambda text: scene.state.receive("pixel", text))
    return (
        f"entry = exploring.pixel_entries(task, {pixel})[{scene.channel}]\n"
        "print(task.to_image(g.correlation_row(entry)))"
    )
