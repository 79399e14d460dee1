"""The rival digits that a mixture's components stand for."""

import streamlit as st

import lrd
from uncertainty_lab.images import controls, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui.widgets import button

_SHOWN = 6
_LINES = "for label, weight, _ in u.mixture.alternatives():\n    print(label, weight)"


def _percent(weight: float) -> str:
    return "under 1 %" if weight < 0.005 else "over 99 %" if weight > 0.995 else f"{100 * weight:.0f} %"


def _named(label: str) -> str:
    return f"{'an' if label == '8' else 'a'} {label}"


def pictures(scene: Scene, mixture: lrd.LowRankMixture, count: int) -> list[panels.Panel]:
    """The likeliest digits, each drawn by its heaviest component."""
    return [
        panels.prediction(f"{_named(label).capitalize()}: {_percent(weight)}", scene, own.heaviest(1).mean)
        for label, weight, own in mixture.alternatives()[:count]
    ]


def show(scene: Scene) -> list[str]:
    """Returns the Python lines that compute it."""
    if scene.mixture is None:
        return []
    likely = [_named(label) for label, weight, _ in scene.mixture.alternatives()[:3] if weight >= 0.01]
    listed = " or ".join(filter(None, [", ".join(likely[:-1]), likely[-1]]))
    st.markdown(
        f"**It {'could be' if len(likely) > 1 else 'looks like'} {listed}.** "
        "The mixture keeps rival readings apart, and Reveal shifts their weights. "
        "The figure below merges them into one Gaussian."
    )
    with st.container(width=720):
        panels.board("explorer_readings", pictures(scene, scene.mixture, _SHOWN), _SHOWN)
    return [_LINES]


def invite(scene: Scene) -> None:
    state = scene.state
    if state.method != "mixture" and "mixture" in controls.offered_methods()[state.task]:
        button(
            "One Gaussian blurs rival digits together. See them apart",
            lambda: state.set(method="mixture", part="joint"),
            type="tertiary",
            icon=":material/call_split:",
            help="Switches the method to a mixture of Gaussians.",
        )
