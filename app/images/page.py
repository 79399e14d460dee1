"""The Images page: choose a task and an input, then look at the prediction's covariance."""

from pathlib import Path

import streamlit as st

import lrd
from uncertainty_lab.images import catalogue, controls, export, own_model, picker, scores, views
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.models import model
from uncertainty_lab.ui import theme, url


def choose_subject(state: ImagesState) -> tuple[Subject | None, st.delta_generator.DeltaGenerator]:
    """The row of pickers and any side panel. Returns what was picked, and the space for the view."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=205):
            controls.task(state)
        if state.task != catalogue.OWN:
            controls.method(state)
            network = model(state.task, state.method)
            with st.container(key="explorer_thumbnails"):
                sample = picker.gallery(state, network.task)
    if state.task == catalogue.OWN:
        side, main = st.columns([1, 4.2], gap="medium")
        with side:
            return own_model.upload(state, main.container()), main
    if state.source == "gallery":
        main = st.container()
        return picker.sample(state, network, sample, main), main
    if network.task.has_working_size:  # it has no crop, and its picture needs the whole width
        side, main = st.container(horizontal=True, key="explorer_uploaders"), st.container()
    else:
        side, main = st.columns([1, 4.2], gap="medium")
    notices = main.container()
    with side:
        own = (picker.drawing if state.source == "draw" else picker.upload)(state, network, notices)
    return own or picker.sample(state, network, sample, notices), main


def show(state: ImagesState) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None, key="explorer_title"):
            st.subheader(catalogue.QUESTION, anchor=False)
            st.markdown(catalogue.introduction(state.task))
        with st.popover("Settings", icon=":material/tune:", help="The rank, T and the seed."):
            controls.settings(state)
        take_away = st.popover(
            "Take it away", icon=":material/download:", help="Figure, file, code and link."
        )

    subject, main = choose_subject(state)
    if subject is None:
        main.markdown(own_model.FORMAT_HELP)
        take_away.caption("Upload predictions first.")
        return
    scene = Scene(subject, state)
    with main:
        if state.rank != catalogue.ALL_COLUMNS and scene.columns(state.rank) != state.rank:
            st.caption(f"At this size the page keeps at most {scene.columns(state.rank)} columns.")
        with st.container(horizontal=True, horizontal_alignment="distribute"):
            controls.view(state, scene.task)
            badge_place = st.container(width="content")
            controls.part(state)
        with st.container(key=f"explorer_view_{state.view}"), st.spinner("Predicting…", show_time=True):
            lines = views.SHOW[state.view](scene)
        scores.warn_if_novel(scene, badge_place)
    if state.task != catalogue.OWN and (limits := model(state.task, state.method).card.get("limits")):
        st.caption(f"**This model's limits.** {theme.markdown_text(limits)}")
    with take_away:
        export.show(scene, lines, views.PICTURE.get(state.view))


with url.page("images", landing={"task": catalogue.LANDING}):
    st.html(Path(__file__).with_name("web") / "page.css")
    try:
        show(url.state(ImagesState))
    except lrd.LrdError as error:
        st.error(theme.markdown_text(error))
