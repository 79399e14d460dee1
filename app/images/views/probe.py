"""One pixel's correlation with every other."""

from functools import partial
from typing import Any

import streamlit as st
import torch

from lrd import exploring
from lrd.screen import nearest_on_lattice, thinned
from uncertainty_lab.images import catalogue, controls, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui import theme

_MAX_FACTOR_ENTRIES = 1 << 22  # what a browser multiplies well within one frame


def _content(scene: Scene) -> dict[str, Any]:
    renderer, task, count = scene.renderer, scene.task, len(scene.channels)
    lattice = thinned(scene.light_gaussian, task, catalogue.MAX_SMALL_PIXELS, panels.map_stride(renderer))
    gaussian = lattice.gaussian.truncate(_MAX_FACTOR_ENTRIES // lattice.gaussian.size)
    around = panels.context(renderer, lattice.stride)
    blank = {
        "pixels": around,
        "height": around.shape[0],
        "width": around.shape[1],
        "grid": tuple(task.mask.shape),
    }
    return {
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
        "stddev": (gaussian.stddev * scene.unit()).float().numpy(),
        "table": panels.lookup_table(panels.signed_colours()),
        "bounds": task.box,
        "note": f" The browser is sent {gaussian.rank} columns." if gaussian is not lattice.gaussian else "",
        "help": "Probe. The arrow keys move it, and Enter keeps its pixel.",
    }


def show(scene: Scene) -> str:
    data = scene.cached("probe", lambda: _content(scene), theme.is_dark())
    wanted = scene.pixel_in(scene.state.pixel) or scene.cached(
        "best pixel", lambda: scene.revealer.given({}).suggested
    )
    pixel = nearest_on_lattice(scene.task, data["stride"], wanted or (0, 0))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container(key="explorer_lead").caption(
            "Point at a pixel. If the mean is too low there, it is probably too low at the red pixels and "
            f"too high at the blue ones. Click to keep the pixel.{data['note']}"
        )
        controls.channel(scene, "Which of the pixel's values to correlate with all the others.")
    data = data | {"channel": scene.channel, "pixel": pixel}
    panels.mount("probe", "explorer_prober", data, partial(scene.state.receive, "pixel"))
    return (
        f"entry = exploring.pixel_entries(task, {pixel})[{scene.channel}]\n"
        "print(task.to_image(g.correlation_row(entry)))"
    )
