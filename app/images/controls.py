"""The controls that every view shares."""

from typing import Any

import streamlit as st

import lrd
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_TASK, State, bound


@st.cache_resource(max_entries=1, show_spinner=False)
def offered_methods() -> dict[str, list[str]]:
    """The installed tasks, in the page's order, with their methods."""
    shipped = lrd.shipped_models()
    return {
        name: shipped.get(name, []) for name in catalogue.TASKS if shipped.get(name) or name == catalogue.OWN
    }


def task(state: State) -> None:
    if state.task not in offered_methods():
        state.task = next(iter(offered_methods()))
    st.selectbox(
        "Task",
        offered_methods(),
        format_func=lambda name: catalogue.TASKS[name].title,
        help="Each task has its own trained network, which runs as you choose.",
        filter_mode=None,
        **bound("task", **NEW_TASK),
    )


def method(state: State) -> None:
    methods = offered_methods()[state.task]
    if state.method not in methods:
        state.method = methods[0]
    st.selectbox(
        "Method",
        methods,
        format_func=catalogue.METHODS.__getitem__,
        help="Where the weight samples come from: random dropout masks, a Gaussian over the weights (SVI), "
        "or separately trained networks. One network alone has no epistemic uncertainty. "
        "The first digit task has them all.",
        filter_mode=None,
        **bound("method"),
    )


def rank(label: str, field: str, help: str) -> None:
    st.select_slider(label, catalogue.RANKS, help=help, **bound(field))


def settings(state: State) -> None:
    rank(
        "Rank",
        "rank",
        "The columns of P that are kept. The others' variance moves to the diagonal, so at rank 0 no "
        "correlation is left.",
    )
    if state.task == catalogue.OWN:
        return
    st.select_slider(
        "Weight samples T",
        catalogue.SAMPLE_COUNTS,
        help="How many times the network runs, each time with other weights. An ensemble gives at most one "
        "sample for each member.",
        **bound("samples"),
    )
    st.number_input(
        "Seed",
        0,
        catalogue.MAX_SEED,
        help="Chooses the weight samples. The same seed gives everyone the same numbers.",
        **bound("seed"),
    )


def choice(
    label: str, options: Any, field: str, help: str, name: Any = str.capitalize, disabled: bool = False
) -> None:
    st.segmented_control(
        label,
        options,
        required=True,
        format_func=name,
        help=help,
        disabled=disabled,
        wrap=True,
        **bound(field),
    )


def view() -> None:
    choice("View", catalogue.VIEWS, "view", "Seven ways to look at one prediction. None reruns the network.")


def part(state: State) -> None:
    choice(
        "Uncertainty",
        catalogue.PARTS,
        "part",
        "**Aleatoric** is what the network itself says cannot be known from this input. **Epistemic** is "
        "the disagreement between weight samples, which more training data would shrink. **Joint** is their "
        "sum.",
        disabled=(state.view, state.compare) == ("compare", "parts"),
    )


def channel(scene: Scene, help: str) -> None:
    scene.state.channel = scene.channel
    if len(scene.channels) > 1:
        choice("Channel", range(len(scene.channels)), "channel", help, scene.channels.__getitem__)
