"""Each leading direction as the two pictures at −2 and +2 standard deviations."""

from functools import partial
from typing import Any

import streamlit as st

from lrd import exploring
from lrd.rendering import to_bytes
from lrd.screen import reduced
from uncertainty_lab.images import browser, brush, catalogue, mixing, panels
from uncertainty_lab.images.scene import Scene

_DISTANCE = 2
_NARROWEST_PAIR, _NARROWEST_SMALL_PAIR = 230, 190  # in CSS pixels
_MEAN_TITLES = {
    "photo-colorization": "The model's colours",
    "photo-inpainting": "The model's repair",
    "photo-flow": "The model's motion",
    "nuclei-segmentation": "The model's outlines",
}


def _stills(scene: Scene) -> list[panels.Panel]:
    """What the model saw, and the truth."""
    photograph, x = scene.subject.photograph, scene.subject.input
    if photograph:
        x = photograph.input.nan_to_num(0.5)
        frames = list(x.split(len(x) // len(scene.task.frames)))
    else:
        frames = [] if x is None else scene.task.input_pictures(x)[:2]
    stills = [
        panels.picture(
            f"Frame {index + 1}" if len(frames) > 1 else "Input",
            to_bytes(reduced(frame, catalogue.SCREEN_PIXELS)),
        )
        for index, frame in enumerate(frames)
    ]
    return stills if scene.target is None else [*stills, panels.truth(scene)]


def _content(scene: Scene) -> dict[str, Any]:
    shares = exploring.variance_shares(scene.gaussian, scene.directions[1]).tolist()
    unit = " of the variance" if scene.is_large else ""
    content = {
        "labels": [f"Direction {index + 1}: {share:.0%}{unit}" for index, share in enumerate(shares)],
        "distance": _DISTANCE,
        "mix": mixing.cached_mix(scene),
    }
    if not scene.is_large:
        return content | {"stills": [], "narrowest": _NARROWEST_SMALL_PAIR}
    height, width = scene.screen.size
    return content | {
        "stage": panels.prediction(_MEAN_TITLES.get(scene.state.task, "Mean"), scene.screen, scene.mean),
        "stills": _stills(scene),
        "narrowest": round(_NARROWEST_PAIR * min(1, 0.75 * width / height)),
    }


def content(scene: Scene) -> dict[str, Any]:
    return scene.cached("alternatives", lambda: _content(scene))


def _lead(scene: Scene) -> None:
    state = scene.state
    with st.container(horizontal=True, vertical_alignment="center"):
        lead = st.container(key="explorer_lead")
        pairs = "Each pair is one way to be wrong together, from −2 to +2 sd."
        if brush.is_offered(scene):
            lead.caption(f"**Paint over the picture** to hide a part of your choice. {pairs}")
            brush.controls(state)
            return
        lead.caption(f"{pairs} **Point at a picture** to see it large.")
        if scene.subject.photograph and scene.task.style == "colour":
            st.button(
                "Give a colour hint",
                type="primary",
                icon=":material/palette:",
                help="Tell the model one pixel's colour, and see it spread over the object.",
                on_click=lambda: state.set(view="reveal", choose=True),
            )


def show(scene: Scene) -> None:
    if scene.is_large:
        _lead(scene)
    else:
        st.caption("The same directions as pictures: each pair is the mean at −2 and at +2 sd.")
    painting = {"brush": brush.settings(scene.state)} if brush.is_offered(scene) else {}
    browser.mount(
        "alternatives",
        "explorer_alternatives",
        content(scene) | painting | {"scene": scene.key},
        partial(brush.receive, scene.state),
    )
