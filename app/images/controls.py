"""The controls that every view shares."""

from functools import cache
from typing import Any

import streamlit as st

import lrd
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_TASK, ImagesState
from uncertainty_lab.ui.widgets import bound, control, segmented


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


def task(state: ImagesState) -> None:
    if state.task not in offered_methods():
        state.task = next(iter(offered_methods()))
    control(
        st.selectbox,
        "Task",
        state.task,
        lambda name: state.turn_to(task=name, **NEW_TASK),
        key="explorer_task",
        options=list(offered_methods()),
        format_func=lambda name: catalogue.TASKS[name].title,
        help="Each task has its own trained network, which runs as you choose.",
        filter_mode=None,
        width=290,
    )


def group_headings() -> str:
    """CSS that names each group of tasks in their list, as Streamlit's lists have no groups."""
    offered, rules = list(offered_methods()), []
    for title, group in catalogue.GROUPS.items():
        if places := [offered.index(name) for name in group if name in offered]:
            rules.append(
                f'[aria-label="Task"] [data-key="{places[0]}"] {{ --group: "{title}"; --rule: 1px; }}'
            )
    return "\n".join(rules)


def method(state: ImagesState) -> None:
    methods = offered_methods()[state.task]
    if state.method not in methods:
        state.method = methods[0]
    if len(methods) == 1:
        return
    bound(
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
        width=215,
    )


def settings(state: ImagesState) -> None:
    help = (
        "The columns of P that are kept. The others' variance moves to the diagonal, so at rank 0 no "
        "correlation is left."
    )
    bound(st.select_slider, "Rank", state, "rank", help=help)
    if state.task == catalogue.OWN:
        return
    help = (
        "How many times the network runs, each time with other weights. An ensemble gives at most one "
        "sample for each member."
    )
    bound(st.select_slider, "Weight samples T", state, "samples", help=help)
    help = "Chooses the weight samples. The same seed gives everyone the same numbers."
    bound(st.number_input, "Seed", state, "seed", help=help)


def choice(
    label: str, state: ImagesState, field: str, help: str, title: Any = str.capitalize, **more: Any
) -> None:
    segmented(label, state, field, format_func=title, help=help, wrap=True, **more)


def view(state: ImagesState, task: lrd.Task) -> None:
    # A mask's truth gives only the sign of a logit, and a Gaussian cannot be conditioned on that.
    offered = [view for view in catalogue.VIEWS if not (view == "reveal" and task.likelihood.has_labels)]
    choice("View", state, "view", "Ways to look at one prediction. None reruns the network.", options=offered)


def part(state: ImagesState) -> None:
    choice(
        "Uncertainty",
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
        options = list(range(len(scene.channels)))
        choice("Channel", scene.state, "channel", help, scene.channels.__getitem__, options=options)
