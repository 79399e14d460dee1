"""Each leading direction as the two pictures at −2 and +2 sd, and the brush that paints holes on the mean."""

from functools import partial
from typing import Any

import streamlit as st

from lrd import exploring
from lrd.rendering import to_bytes
from lrd.screen import reduced
from uncertainty_lab.images import catalogue, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_SHAPE, ImagesState, write_strokes
from uncertainty_lab.images.views import walk
from uncertainty_lab.ui.widgets import bound

_DISTANCE = 2
_NARROWEST_PAIR, _NARROWEST_SMALL_PAIR = 230, 190  # in CSS pixels
_MEAN_TITLES = {
    "photo-colorization": "The model's colours",
    "photo-inpainting": "The model's repair",
    "photo-flow": "The model's motion",
    "nuclei-segmentation": "The model's outlines",
}


def _can_paint(scene: Scene) -> bool:
    return scene.subject.photograph is not None and scene.task.takes_hidden_box


def _receive_strokes(state: ImagesState, text: object) -> None:
    before = state.strokes
    state.receive("strokes", text)
    if state.strokes != before:
        state.set(**NEW_SHAPE)
    else:
        st.toast(
            f"That stroke is past the limit of {catalogue.MAX_STROKE_POINTS} points. Undo some, or clear."
        )


def _brush_controls(state: ImagesState) -> None:
    with st.container(width=150):
        help = "The brush's radius, in thousandths of the picture's longer side."
        bound(st.select_slider, "Brush", state, "brush", help=help)
    for label, end, help in (
        ("Undo", -1, "Take back the last stroke."),
        ("Clear", 0, "Go back to the holes that the picture came with."),
    ):
        changes = NEW_SHAPE | {"strokes": state.strokes[:end]}
        st.button(label, help=help, disabled=not state.strokes, on_click=state.set, kwargs=changes)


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
        "mix": walk.mixer_data(scene),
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
        if _can_paint(scene):
            lead.caption(f"**Paint over the picture** to hide a part of your choice. {pairs}")
            _brush_controls(state)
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
    brush = {"radius": scene.state.brush, "strokes": write_strokes(scene.state.strokes)}
    painting = {"brush": brush} if _can_paint(scene) else {}
    panels.mount(
        "alternatives",
        "explorer_alternatives",
        content(scene) | painting | {"scene": scene.key},
        partial(_receive_strokes, scene.state),
    )
