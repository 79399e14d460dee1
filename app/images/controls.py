"""The controls that every view shares."""

from collections.abc import Callable
from functools import cache
from typing import Any

import streamlit as st

import lrd
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_TASK, State
from uncertainty_lab.ui.widgets import bound


@cache
def offered_methods() -> dict[str, list[str]]:
    """The installed tasks, in the page's order, with their methods."""
    shipped = {
        name: [method for method in methods if method in catalogue.METHODS]
        for name, methods in lrd.shipped_models().items()
    }
    return {
        name: shipped.get(name, []) for name in catalogue.TASKS if shipped.get(name) or name == catalogue.OWN
    }


def control(widget: Callable[..., Any], label: str, state: State, name: str, **more: Any) -> None:
    bound(widget, label, state, name, key=f"explorer_{name}", **more)


def task(state: State) -> None:
    if state.task not in offered_methods():
        state.task = next(iter(offered_methods()))
    control(
        st.selectbox,
        "Task",
        state,
        "task",
        also=NEW_TASK,
        options=list(offered_methods()),
        format_func=lambda name: catalogue.TASKS[name].title,
        help="Each task has its own trained network, which runs as you choose.",
        filter_mode=None,
    )


def method(state: State) -> None:
    methods = offered_methods()[state.task]
    if state.method not in methods:
        state.method = methods[0]
    if len(methods) == 1:
        return
    control(
        st.selectbox,
        "Method",
        state,
        "method",
        options=methods,
        format_func=catalogue.METHODS.__getitem__,
        help="Where the weight samples come from: random dropout masks, a Gaussian over the weights (SVI), "
        "or separately trained networks. One network alone has no epistemic uncertainty. "
        "A mixture keeps rival digits apart, where the others give one Gaussian.",
        filter_mode=None,
        width=135,
    )


def settings(state: State) -> None:
    control(
        st.select_slider,
        "Rank",
        state,
        "rank",
        options=catalogue.RANKS,
        help="The columns of P that are kept. The others' variance moves to the diagonal, so at rank 0 no "
        "correlation is left.",
    )
    if state.task == catalogue.OWN:
        return
    control(
        st.select_slider,
        "Weight samples T",
        state,
        "samples",
        options=catalogue.SAMPLE_COUNTS,
        help="How many times the network runs, each time with other weights. An ensemble gives at most one "
        "sample for each member.",
    )
    control(
        st.number_input,
        "Seed",
        state,
        "seed",
        min_value=0,
        max_value=catalogue.MAX_SEED,
        help="Chooses the weight samples. The same seed gives everyone the same numbers.",
    )


def choice(
    label: str,
    options: Any,
    state: State,
    field: str,
    help: str,
    name: Any = str.capitalize,
    disabled: bool = False,
) -> None:
    control(
        st.segmented_control,
        label,
        state,
        field,
        options=list(options),
        required=True,
        format_func=name,
        help=help,
        disabled=disabled,
        wrap=True,
    )


def view(state: State, task: lrd.Task) -> None:
    # A mask's truth gives only the sign of a logit, and a Gaussian cannot be conditioned on that.
    offered = [view for view in catalogue.VIEWS if task.has_real_targets or view != "reveal"]
    if state.view not in offered:
        state.view = offered[0]
    choice("View", offered, state, "view", "Ways to look at one prediction. None reruns the network.")


def part(state: State) -> None:
    choice(
        "Uncertainty",
        catalogue.PARTS,
        state,
        "part",
        "**Aleatoric** is what the network itself says cannot be known from this input. **Epistemic** is "
        "the disagreement between weight samples, which more training data would shrink. **Joint** is their "
        "sum.",
        disabled=(state.view, state.compare) == ("compare", "parts"),
    )


def channel(scene: Scene, help: str) -> None:
    scene.state.channel = scene.channel
    if len(scene.channels) > 1:
        choice(
            "Channel", range(len(scene.channels)), scene.state, "channel", help, scene.channels.__getitem__
        )
