"""The Images page: choose a task and an input, then look at the prediction's covariance."""

from pathlib import Path
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import lrd
from uncertainty_lab.images import catalogue, controls, export, own_model, picker, scores, views
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject, Unpainted
from uncertainty_lab.images.views import alternatives
from uncertainty_lab.runtime.models import model
from uncertainty_lab.ui import theme, url


class _Places(NamedTuple):
    """They are made in every run, so that a message never moves, and so rebuilds, a component below it."""

    notices: DeltaGenerator
    view_controls: DeltaGenerator
    view: DeltaGenerator
    side: DeltaGenerator


def _lay_out(state: ImagesState, controls_place: DeltaGenerator, takes_any_size: bool) -> _Places:
    uploaders = controls_place.container(horizontal=True, key="explorer_uploaders")
    view_controls = controls_place.container(
        horizontal=True, horizontal_alignment="distribute", vertical_alignment="center", key="explorer_views"
    )
    main = st.container(key="explorer_main")
    side = uploaders
    if state.task == catalogue.OWN or (state.source != "gallery" and not takes_any_size):
        side, main = main.columns([1, 4.2], gap="medium")  # for the pad, the crop or the file's channels
    return _Places(main.container(key="explorer_notices"), view_controls, main.container(), side)


def choose_subject(state: ImagesState) -> tuple[Subject | Unpainted | None, _Places]:
    """The row of pickers and any side panel. Returns what was picked, and the places for the rest."""
    controls_place = st.container(key="explorer_controls")
    with controls_place.container(horizontal=True, vertical_alignment="center", key="explorer_pickers"):
        controls.task(state)
        if state.task != catalogue.OWN:
            controls.method(state)
            network = model(state.task, state.method)
            with st.container(key="explorer_thumbnails"):
                sample = picker.gallery(state, network.task)
    places = _lay_out(state, controls_place, state.task != catalogue.OWN and network.task.takes_any_size)
    with places.side:
        if state.task == catalogue.OWN:
            return own_model.upload(state, places.notices), places
        choose = {"draw": picker.drawing, "upload": picker.upload}.get(state.source)
        own = choose and choose(state, network, places.notices)
    # The gallery's picture does not stand in for a file, whose edits it would show and change.
    if own or (state.source == "upload" and state.file):
        return own, places
    return picker.sample(state, network, sample, places.notices), places


def _limits_of_size(scene: Scene) -> list[str]:
    state, (height, width), notes = scene.state, scene.task.mask.shape, []
    if scene.zoom != (1, 1) and (scene.task.style == "flow" or scene.task.likelihood.has_labels):
        own_size = "{1:,}×{0:,}".format(*scene.subject.own_size)
        notes.append(
            f"Lengths and areas count the {own_size} pixels given, not the model's {width}×{height}."
        )
    if state.rank != catalogue.ALL_COLUMNS and scene.columns(state.rank) != state.rank:
        notes.append(f"At this size the page keeps at most {scene.columns(state.rank)} columns.")
    if scene.samples != state.samples:
        notes.append(f"At this size the page draws at most {scene.samples} weight samples.")
    return notes


def _view_controls(state: ImagesState, task: lrd.Task, places: _Places) -> DeltaGenerator:
    """Returns the place for badges between them."""
    with places.view_controls:
        controls.view(state, task)
        badge_place = st.container(horizontal=True, width="content")
        controls.part(state)
    return badge_place


def show_view(scene: Scene, places: _Places, take_away: DeltaGenerator) -> None:
    state = scene.state
    badge_place = _view_controls(state, scene.task, places)
    if state.view not in views.PRIOR:
        scene = scene.given_revealed()
    if scene.told:
        help = "Every view but Compare is given these pixels. Reveal changes them."
        badge_place.badge(f"Given {len(scene.told)} revealed", icon=":material/my_location:", help=help)
    with places.view.container(key=f"explorer_view_{state.view}"), st.spinner("Predicting…", show_time=True):
        lines = [views.SHOW[state.view](scene)]
    with st.container(key="explorer_details"):
        if details := views.DETAILS.get(state.view):
            lines.append(details(scene))
        if notes := _limits_of_size(scene):
            st.caption(" ".join(notes))
        scores.warn_if_novel(scene, badge_place)
        if state.task != catalogue.OWN and (limits := model(state.task, state.method).card.get("limits")):
            st.caption(f"**This model's limits.** {theme.markdown_text(limits)}")
    with take_away:
        export.show(scene, "\n".join(lines), views.PICTURE.get(state.view))


def show(state: ImagesState) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key="explorer_header"):
        with st.container(gap=None, key="explorer_title"):
            st.subheader(catalogue.QUESTION, anchor=False)
            st.markdown(catalogue.introduction(state.task))
        with st.container(horizontal=True, width="content", key="explorer_menus"):
            with st.popover("Settings", icon=":material/tune:", help="The rank, T and the seed."):
                controls.settings(state)
            take_away = st.popover(
                "Take it away", icon=":material/download:", help="Figure, file, code and link."
            )

    subject, places = choose_subject(state)
    if isinstance(subject, Subject):
        show_view(Scene(subject, state), places, take_away)
        return
    take_away.caption("There is no prediction yet.")
    if subject:
        state.view = "overview"
        _view_controls(state, model(state.task, state.method).task, places)
        with places.view.container(key="explorer_view_overview"):
            alternatives.show_unpainted(state, subject.picture)
    elif state.task == catalogue.OWN:
        places.view.markdown(own_model.FORMAT_HELP)


with url.page("images", landing={"task": catalogue.LANDING}):
    style = (Path(__file__).with_name("web") / "page.css").read_text("utf-8")
    st.html(f"<style>{style}{controls.group_headings()}</style>")
    try:
        show(url.state(ImagesState))
    except lrd.LrdError as error:
        st.error(theme.markdown_text(error))
