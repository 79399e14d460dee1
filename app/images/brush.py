"""Painting the holes of a photograph."""

from typing import Any

import streamlit as st

from uncertainty_lab.images import catalogue
from uncertainty_lab.images.controls import control
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_SHAPE, State, write_strokes


def is_offered(scene: Scene) -> bool:
    return scene.subject.photograph is not None and scene.task.takes_hidden_box


def settings(state: State) -> dict[str, Any]:
    """For web/brush.js."""
    return {"radius": state.brush, "strokes": write_strokes(state.strokes)}


def receive(state: State, text: object) -> None:
    before = state.strokes
    state.receive("strokes", text)
    if state.strokes != before:
        state.set(**NEW_SHAPE)
    else:
        st.toast(
            f"That stroke is past the limit of {catalogue.MAX_STROKE_POINTS} points. Undo some, or clear."
        )


def controls(state: State) -> None:
    with st.container(width=150):
        help = "The brush's radius, in thousandths of the picture's longer side."
        control(st.select_slider, "Brush", state, "brush", options=catalogue.BRUSHES, help=help)
    for label, kept, help in (
        ("Undo", -1, "Take back the last stroke."),
        ("Clear", 0, "Go back to the holes that the picture came with."),
    ):
        changes = NEW_SHAPE | {"strokes": state.strokes[:kept]}
        st.button(label, help=help, disabled=not state.strokes, on_click=state.set, kwargs=changes)
