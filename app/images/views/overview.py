"""The first look: the prediction, the ways in which it could be wrong, and its scores."""

from typing import NamedTuple

import streamlit as st

from lrd import exploring
from lrd.rendering import angle_text, drawn_spectrum
from uncertainty_lab.images import catalogue, own_model, scores
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import alternatives, area, rivals
from uncertainty_lab.ui import figures, theme

_SPECTRUM = 64


class _Scores(NamedTuple):
    nll: list[float | None]
    """With correlations and without, as is `entropy`."""
    entropy: list[float | None]


def _scores(scene: Scene) -> _Scores:
    def measure() -> _Scores:
        gaussian, alone = scene.gaussian, scene.gaussian.independent()
        best = map(scene.calibration.with_tails, (scene.mixture or gaussian, alone))
        return _Scores([scores.nll(d, scene.target) for d in best], [*map(scores.entropy, (gaussian, alone))])

    return scene.cached("scores", measure)


def prepare(scene: Scene) -> None:
    """Put the slow parts of `show` and `show_details` in the cache."""
    alternatives.content(scene)
    if scene.task.likelihood.has_labels:
        area.draws(scene, scene.task.box)
    else:
        _scores(scene)


def show(scene: Scene) -> str:
    mixture_lines = rivals.show(scene)
    alternatives.show(scene)
    return "\n".join(
        [*mixture_lines, "vectors, singular_values = g.directions(10)", "print(singular_values)"]
    )


def show_details(scene: Scene) -> str:
    """What follows the figure. On a phone the page's controls lie between them."""
    rivals.invite(scene)
    if scene.subject.uploaded or scene.task.field:
        own_model.show_maps(scene.prior)
    left, right = st.columns([1, 1.5], gap="medium")
    with left:
        lines = area.scores(scene) if scene.task.likelihood.has_labels else _show_scores(scene)
    if scene.state.more and len(scene.directions[1]):
        with right:
            _show_spectrum(scene)
    return "\n".join(lines)


def _show_scores(scene: Scene) -> list[str]:
    nll, entropy = _scores(scene.prior)
    with st.container(horizontal=True, gap="medium"):
        for label, (value, alone), help in (
            (
                "NLL",
                nll,
                "The negative log-likelihood of the true image, with the model's tails: lower is better.",
            ),
            ("Entropy", entropy, "How wide the Gaussian is, whatever the truth."),
        ):
            st.metric(
                label,
                scores.nats(value),
                None if alone is None or value is None else f"diagonal only: {scores.nats(alone)}",
                delta_color="off",
                delta_arrow="off",
                help=f"{help} Below it is the figure for the same variances with every correlation dropped.",
                width="content",
            )
    if entropy[0] is None:
        st.caption(
            "This covariance is singular: it allows no error at all outside a few directions, so it has no "
            "density, NLL or entropy. That is usual for the epistemic part, and for means that come "
            "without variances."
        )
        return []
    part = scene.state.part
    lines = [f"print(u.{part}.entropy(), u.{part}.independent().entropy())"]
    if nll[0] is None or nll[1] is None:
        st.caption("There is no NLL, because the truth is not known.")
        return lines
    gain = nll[1] - nll[0]
    st.caption(
        f"On this image{', with nothing revealed' if scene.told else ''}, correlations "
        f"{'gain' if gain >= 0 else 'lose'} {scores.nats(abs(gain))}. "
        "A negative NLL is normal: this is a density, which exceeds 1 where the model is sure."
    )
    both = (
        "u.distribution, u.independent().distribution"
        if part == "joint"
        else f"u.{part}, u.{part}.independent()"
    )
    return [
        *lines,
        f"for d in ({both}):",
        '    print(-d.log_prob(task.select(truth), missing="marginalize"))',
    ]


def _spectrum(scene: Scene) -> tuple[list[float], list[float], list[float]]:
    """The singular values, their shares of the variance, and the angles of the directions that are drawn."""
    gaussian = scene.gaussian
    values = drawn_spectrum(gaussian, _SPECTRUM)
    shares = exploring.variance_shares(gaussian, values)
    angles = gaussian.angle_bounds(min(len(values), catalogue.DIRECTIONS))
    return (values * scene.unit()).tolist(), shares.tolist(), angles.tolist()


def _show_spectrum(scene: Scene) -> None:
    values, shares, angles = scene.cached("spectrum", lambda: _spectrum(scene))
    count = len(angles)
    st.caption(
        f"The singular value Ψ is the sd along a direction. The first {count} explain "
        f"{sum(shares[:count]):.0%} of the variance. They are the eigenvectors of PPᵀ, and the "
        "angle bounds how far each can be from that of the whole covariance."
    )
    colours = [theme.BLUE if index < count else theme.GREY for index in range(len(values))]
    hover = "Direction %{x}: Ψ = %{y:.3g}, %{customdata:.1%} of the variance<extra></extra>"
    bars = figures.bars([*range(1, len(values) + 1)], values, colours, customdata=shares, hovertemplate=hover)
    figures.show(figures.figure([bars], "Direction", "Ψ", 200, dragmode=False), "explorer_spectrum")
    rows = {
        "Direction": map(str, range(1, count + 1)),
        "---": ["---:"] * count,
        "Variance": (f"{share:.1%}" for share in shares[:count]),
        "Angle": map(angle_text, angles),
    }
    with st.container(key="explorer_table"):
        st.markdown("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()))
