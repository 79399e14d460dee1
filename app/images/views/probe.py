"""One pixel's correlation with every other."""

from functools import partial

import streamlit as st
import torch

from lrd import exploring
from lrd.screen import thinned
from uncertainty_lab.images import catalogue, controls, panels
from uncertainty_lab.images.scene import Scene

_MAX_FACTOR_ENTRIES = 1 << 22  # what a browser multiplies well within one frame


def show(scene: Scene) -> str:
    renderer, task, count = scene.renderer, scene.task, len(scene.channels)
    lattice = thinned(scene.light_gaussian, task, catalogue.MAX_SMALL_PIXELS, panels.map_stride(renderer))
    gaussian = lattice.gaussian.truncate(_MAX_FACTOR_ENTRIES // lattice.gaussian.size)
    pixel = lattice.nearest(scene.pixel_in(scene.state.pixel) or scene.revealer.given({}).suggested or (0, 0))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "Point at a pixel. If the mean is too low there, it is probably too low at the red pixels and "
            "too high at the blue ones. Click to keep the pixel."
            + (f" The browser is sent {gaussian.rank} columns." if gaussian is not lattice.gaussian else "")
        )
        controls.channel(scene, "Which of the pixel's values to correlate with all the others.")

    around = panels.context(renderer, lattice.stride)
    blank = {
        "pixels": around,
        "height": around.shape[0],
        "width": around.shape[1],
        "grid": tuple(task.mask.shape),
    }
    data = {
        "scene": scene.key,
        "large": scene.is_large,
        "picture": panels.prediction("Mean", scene, scene.mean),
        "blank": blank | {"legend": panels.legend(panels.signed_colours(), -1, 1)},
        "maps": [f"Correlation with {name.lower()}" for name in scene.channels]
        if count > 1
        else ["Correlation"],
        "diagonal": "In a diagonal model" if count < 3 or scene.is_large else None,
        "stride": lattice.stride,
        "cells": lattice.cells.int().numpy(),
        "factor": (exploring.correlation_factor(gaussian) * 32767).round().to(torch.int16).numpy(),
        "stddev": (gaussian.stddev * scene.unit(scene.channel)).float().numpy(),
        "table": panels.lookup_table(panels.signed_colours()),
        "bounds": task.box,
        "channel": scene.channel,
        "pixel": pixel,
        "help": "Probe. The arrow keys move it, and Enter keeps its pixel.",
    }
    panels.mount("probe", "explorer_prober", data, partial(scene.state.receive, "pixel"))
    return (
        f"entry = exploring.pixel_entries(task, {pixel})[{scene.channel}]\n"
        "print(task.to_image(g.correlation_row(entry)))"
    )
