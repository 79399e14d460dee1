"""A distribution's leading directions and scores, as several views show them."""

from torch import Tensor

import lrd
from uncertainty_lab.images.panels import number

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
NO_DIRECTIONS = (
    "This covariance has no directions: its rank is 0, or it is the epistemic part of a single network, or "
    "the aleatoric part of a model that gives no factor."
)


def direction_label(index: int, value: float | Tensor) -> str:
    return f"Ψ{str(index + 1).translate(_SUBSCRIPTS)} {number(float(value))}"


def nll(gaussian: lrd.LowRankGaussian, target: Tensor | None) -> float | None:
    """Of the entries whose truth is known. None without a truth or a density."""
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
