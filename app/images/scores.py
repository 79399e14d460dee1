"""A prediction's scores as the views show them: its NLL, its entropy, and its input's novelty."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from uncertainty_lab.images.panels import number
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.runtime.models import model

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
NO_DIRECTIONS = (
    "This covariance has no directions: its rank is 0, or it is the epistemic part of a single network, or "
    "the aleatoric part of a model that gives no factor."
)
_UNUSUAL_SHARE = 0.95


def direction_label(index: int, value: float | Tensor) -> str:
    return f"Ψ{str(index + 1).translate(_SUBSCRIPTS)} {number(float(value))}"


def nll(gaussian: lrd.LowRankGaussian, target: Tensor | None) -> float | None:
    """The NLL of the entries whose truth is known. None without a truth or a density."""
    try:
        return None if target is None else -float(gaussian.log_prob(target, missing="marginalize"))
    except lrd.SingularCovarianceError:
        return None


def entropy(gaussian: lrd.LowRankGaussian) -> float | None:
    try:
        return float(gaussian.entropy())
    except lrd.SingularCovarianceError:
        return None


def nats(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f} nats".replace("-", "−")


def novelty_percentile(scene: Scene) -> float | None:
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


def warn_if_novel(scene: Scene, badge_place: DeltaGenerator) -> None:
    """If the input is unusual, show a badge in `badge_place` and the reason below the view."""
    share = novelty_percentile(scene)
    if share is None or share < _UNUSUAL_SHARE:
        return
    others = "any" if share == 1 else f"{int(100 * share)} %"
    reason = (
        f"What the model sees here is more unusual than {others} of the held-out pictures from its own data. "
        "Its prediction may be wrong in ways that its uncertainty does not show."
    )
    badge_place.badge("Unlike its training data", icon=":material/warning:", color="orange", help=reason)
    st.caption(f"**Unlike its training data.** {reason}")
