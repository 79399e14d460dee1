"""Saying so when a picture is unlike those that its model was trained on."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.images.scene import Scene
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.runtime.models import model

_UNUSUAL_SHARE = 0.95


def share_below(scene: Scene) -> float | None:
    """The share of held-out inputs that are more familiar, if the model can tell."""
    state, subject, photograph = scene.state, scene.subject, scene.subject.photograph
    x = photograph.input if photograph else subject.input
    if subject.uploaded or x is None or (photograph and not photograph.with_trunk):
        return None
    network = model(state.task, state.method)
    if (familiarity := network.familiarity) is None:
        return None

    def measure() -> float:  # one forward pass, too brief to queue for
        return familiarity.share_below(network.novelty(x))

    return compute(("novelty", state.task, state.method, subject.key), measure)


def notice(scene: Scene, badge_place: DeltaGenerator) -> None:
    """A badge in `badge_place`, which moves nothing when it comes, and the reason below the view."""
    share = share_below(scene)
    if share is None or share < _UNUSUAL_SHARE:
        return
    others = "any" if share == 1 else f"{int(100 * share)} %"
    reason = (
        f"What the model sees here is more unusual than {others} of the held-out pictures from its own data. "
        "Its prediction may be wrong in ways that its uncertainty does not show."
    )
    badge_place.badge("Unlike its training data", icon=":material/warning:", color="orange", help=reason)
    st.caption(f"**Unlike its training data.** {reason}")
