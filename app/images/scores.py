"""A prediction's scores as the views show them: its NLL, its entropy, and its input's novelty."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import lrd
from lrd.distributions.calibration import LowRankDistribution
from uncertainty_lab.images.panels import number
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.runtime.models import model

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
NO_DIRECTIONS = (
    "This covariance has no directions: its rank is 0, or it is the epistemic part of a single network, or "
    "the aleatoric part of a model that gives no factor."
)


def direction_label(scene: Scene, index: int, value: float | Tensor) -> str:
    return f"Ψ{str(index + 1).translate(_SUBSCRIPTS)} {number(float(value) * scene.unit())}"


def nll(distribution: LowRankDistribution, target: Tensor | None) -> float | None:
    """The NLL of the entries whose truth is known. None without a truth or a density."""
    if target is None:
        return None
    try:  # Without gaps, the entropy can reuse this pass.
        return -float(distribution.log_prob(target, "marginalize" if target.isnan().any() else "error"))
    except lrd.SingularCovarianceError:
        return None


def entropy(gaussian: lrd.LowRankGaussian) -> float | None:
    try:
        return float(gaussian.entropy())
    except lrd.SingularCovarianceError:
        return None


def nats(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f} nats".replace("-", "−")


def is_unfamiliar(scene: Scene) -> bool:
    """False also where the model cannot tell."""
    state, subject, photograph = scene.state, scene.subject, scene.subject.photograph
    x = photograph.input if photograph else subject.input
    if subject.uploaded or x is None or (photograph and not photograph.with_trunk):
        return False

    def judge() -> bool:  # too brief to queue for
        try:
            return model(state.task, state.method).is_unfamiliar(x)
        except lrd.NoVerdict:
            return False

    return compute(("novelty", state.task, state.method, subject.key), judge)


def warn_if_novel(scene: Scene, badge_place: DeltaGenerator) -> None:
    """If the input is unusual, show a badge in `badge_place` and the reason below the view."""
    if not is_unfamiliar(scene):
        return
    reason = (
        "This picture is more unusual than 95 % of the held-out pictures from the model's own data. "
        "Its prediction may be wrong in ways that its uncertainty does not show."
    )
    badge_place.badge("Unlike its training data", icon=":material/warning:", color="orange", help=reason)
    st.caption(f"**Unlike its training data.** {reason}")
