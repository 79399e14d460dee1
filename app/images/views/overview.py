"""The first look: the prediction, the ways in which it could be wrong, and its scores."""

from typing import Any, NamedTuple

import plotly.graph_objects as go
import streamlit as st

from lrd import exploring
from lrd.rendering import angle_text, drawn_spectrum
from uncertainty_lab.images import scores
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.views import alternatives, measure, paper_figure, rivals
from uncertainty_lab.ui import theme

_SPECTRUM = 64


class _Statistics(NamedTuple):
    nll: list[float | None]
    """With correlations and without, as is `entropy`."""
    entropy: list[float | None]
    singular_values: list[float]
    shares: list[float]
    angles: list[float]
    """Of the directions that are drawn."""


def _new_statistics(scene: Scene) -> _Statistics:
    gaussian = scene.gaussian
    both, values = (gaussian, gaussian.independent()), drawn_spectrum(gaussian, _SPECTRUM)
    return _Statistics(
        [scores.nll(g, scene.target) for g in both],
        [scores.entropy(g) for g in both],
        values.tolist(),
        exploring.variance_shares(gaussian, values).tolist(),
        gaussian.angle_bounds(scene.direction_count).tolist() if len(values) else [],
    )


def _statistics(scene: Scene) -> _Statistics:
    return scene.cached("statistics", lambda: _new_statistics(scene))


def prepare(scene: Scene) -> None:
    """Put the slow parts of `show` in the cache."""
    alternatives.content(scene)
    paper_figure.prepare(scene)
    _statistics(scene)
    if scene.task.likelihood.has_labels:
        measure.area_draws(scene, scene.task.box)


def show(scene: Scene) -> str:
    mixture_lines = rivals.show(scene)
    if scene.is_large:
        alternatives.show(scene)
        paper_figure.show_maps(scene)
    else:
        paper_figure.show(scene)
        if scene.direction_count:
            alternatives.show(scene)
        rivals.invite(scene)

    stats = _statistics(scene)
    left, right = paper_figure.columns(scene)
    with left:
        has_labels = scene.task.likelihood.has_labels
        lines = measure.area_scores(scene) if has_labels else _scores(stats.nll, stats.entropy)
    if stats.angles:
        with right:
            _spectrum(scene, stats)
    spectrum = ["vectors, singular_values = g.directions(10)", "print(singular_values)"]
    return "\n".join([*mixture_lines, *spectrum, *lines])


def _scores(nll: list[float | None], entropy: list[float | None]) -> list[str]:
    with st.container(horizontal=True, gap="medium"):
        for label, (value, alone), help in (
            ("NLL", nll, "The negative log-likelihood of the true image: lower is better."),
            ("Entropy", entropy, "How wide the distribution is, whatever the truth."),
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
    if nll[0] is None or nll[1] is None:
        st.caption("There is no NLL, because the truth is not known.")
        return ["print(g.entropy(), g.independent().entropy())"]
    gain = nll[1] - nll[0]
    st.caption(
        f"On this image, correlations {'gain' if gain >= 0 else 'lose'} {scores.nats(abs(gain))}. "
        "A negative NLL is normal: this is a density, which exceeds 1 where the model is sure."
    )
    return [
        "for d in (g, g.independent()):",
        '    print(-d.log_prob(task.select(truth), missing="marginalize"), d.entropy())',
    ]


def _spectrum(scene: Scene, stats: _Statistics) -> None:
    shares, leading = stats.shares, stats.angles
    st.caption(
        f"The singular value Ψ is the sd along a direction. These {len(leading)} explain "
        f"{sum(shares[: len(leading)]):.0%} of the variance. They are the eigenvectors of PPᵀ, and the "
        "angle bounds how far each can be from that of the whole covariance."
    )
    paper_figure.plot(scene.cached("spectrum", lambda: _bars(stats)), "explorer_spectrum")
    rows = {
        "Direction": map(str, range(1, len(leading) + 1)),
        "---": ["---:"] * len(leading),
        "Variance": (f"{share:.1%}" for share in shares[: len(leading)]),
        "Angle": map(angle_text, stats.angles),
    }
    with st.container(key="explorer_table"):
        st.markdown("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()))


def _bars(stats: _Statistics) -> go.Figure:
    values, shares, leading = stats.singular_values, stats.shares, stats.angles
    bars = go.Bar(
        x=list(range(1, len(values) + 1)),
        y=values,
        customdata=shares,
        marker_color=[theme.BLUE if i < len(leading) else theme.GREY for i in range(len(values))],
        hovertemplate="Direction %{x}: Ψ = %{y:.3g}, %{customdata:.1%} of the variance<extra></extra>",
    )
    axes: dict[str, Any] = {
        "xaxis": {"title": "Direction", "fixedrange": True},
        "yaxis": {"title": "Ψ", "fixedrange": True},
    }
    return go.Figure(bars, theme.layout(margin={"l": 0, "r": 0, "t": 0, "b": 0}, **axes))
