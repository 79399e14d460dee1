"""The paper's Figure 3: the prediction, its diagonal, and the leading directions."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st
from torch import Tensor

from lrd import exploring
from lrd.rendering import angle_text, flow_key, scale_limit
from uncertainty_lab.images import catalogue, panels, scores
from uncertainty_lab.images.mosaic import Scale, Tile, mosaic
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.shared import theme

_SPECTRUM = 64
_READING = {
    "grey": "red pixels rise as blue ones fall",
    "colour": "it adds the colour shown, or its opposite; grey is no change",
    "flow": "it adds the motion shown; white is none",
}


def show(scene: Scene) -> str:
    vectors, values = scores.directions(scene.gaussian, catalogue.DIRECTIONS)
    left, right = st.columns([2, 3] if len(scene.task.frames) > 1 else [1, 2.05], gap="medium")
    with left:
        st.caption("The **mean** is the guess; the **diagonal**, each pixel's own noise.")
        _plot(_prediction(scene), "explorer_prediction")
    with right:
        if len(values):
            st.caption(f"Each **direction** is a way to be wrong together: {_READING[scene.renderer.kind]}.")
            _plot(_directions(scene, vectors, values), "explorer_directions")
        else:
            st.info(scores.NO_DIRECTIONS)

    left, right = st.columns([2, 3] if len(scene.task.frames) > 1 else [1, 2.05], gap="medium")
    with left:
        lines = _scores(scene)
    if len(values):
        with right:
            _spectrum(scene, values)
    return "\n".join(["vectors, singular_values = g.directions(10)", "print(singular_values)", *lines])


def _plot(figure: go.Figure, key: str) -> None:
    """page.css gives the frame its height, so that the pictures grow and shrink with the window."""
    with st.container(height=300, border=False, key=f"{key}_frame"):
        st.plotly_chart(figure, key=key, height="stretch", config={"displayModeBar": False})


def _prediction(scene: Scene) -> go.Figure:
    renderer, truth, frames = scene.renderer, scene.subject.truth, scene.renderer.inputs()
    tiles = [Tile(f"Frame {i + 1}" if len(frames) > 1 else "Input", frame) for i, frame in enumerate(frames)]
    if renderer.kind == "flow":
        tiles.append(
            Tile(f"Key: rim {panels.number(renderer.high)} px", flow_key(min(scene.task.mask.shape)))
        )
    if truth is not None:
        tiles.append(Tile("Truth", renderer.picture(truth)))
    has_diagonal = bool(scene.gaussian.cov_diag.any())
    spread = renderer.spread(scene.gaussian.cov_diag if has_diagonal else scene.gaussian.variance)
    tiles.append(Tile("Mean", renderer.prediction(scene.gaussian.mean)))
    tiles.append(
        Tile("Diagonal's sd" if has_diagonal else "Total sd (D = 0)", panels.context(renderer), spread)
    )
    scale = Scale(panels.SPREAD_COLOURS, 0, scale_limit(spread))
    return mosaic(tiles, spread.shape, max(2, (len(tiles) + 1) // 2), scale)


def _directions(scene: Scene, vectors: Tensor, values: Tensor) -> go.Figure:
    renderer, limit = scene.renderer, scale_limit(vectors)
    around = panels.context(renderer) if scene.task.hidden else None
    tiles = [
        Tile(scores.direction_label(index, value), around, renderer.maps(vector)[0])
        if renderer.kind == "grey"
        else Tile(
            scores.direction_label(index, value), panels.in_context(renderer, renderer.change(vector, limit))
        )
        for index, (vector, value) in enumerate(zip(vectors, values, strict=True))
    ]
    scale = {
        "grey": Scale(panels.signed_colours(), -limit, limit),
        "colour": Scale(["#000000", "#FFFFFF"], -limit, limit),
    }.get(renderer.kind)
    return mosaic(tiles, scene.task.mask.shape, catalogue.DIRECTIONS // 2, scale)


def _scores(scene: Scene) -> list[str]:
    both = (scene.gaussian, scene.gaussian.independent())
    nll, entropy = [scores.nll(g, scene.target) for g in both], [scores.entropy(g) for g in both]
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
        "    print(-d.log_prob(task.select(truth)), d.entropy())",
    ]


def _spectrum(scene: Scene, leading: Tensor) -> None:
    gaussian = scene.gaussian
    values = scores.directions(gaussian, _SPECTRUM)[1]
    shares = exploring.variance_shares(gaussian, values)
    st.caption(
        f"The singular value Ψ is the sd along a direction. These {len(leading)} explain "
        f"{shares[: len(leading)].sum():.0%} of the variance. They are the eigenvectors of PPᵀ, and the "
        "angle bounds how far each can be from that of the whole covariance."
    )
    bars = go.Bar(
        x=list(range(1, len(values) + 1)),
        y=values.tolist(),
        customdata=shares.tolist(),
        marker_color=[theme.BLUE if i < len(leading) else theme.GREY for i in range(len(values))],
        hovertemplate="Direction %{x}: Ψ = %{y:.3g}, %{customdata:.1%} of the variance<extra></extra>",
    )
    axes: dict[str, Any] = {
        "xaxis": {"title": "Direction", "fixedrange": True},
        "yaxis": {"title": "Ψ", "fixedrange": True},
    }
    _plot(
        go.Figure(bars, theme.layout(margin={"l": 0, "r": 0, "t": 0, "b": 0}, **axes)),
        "explorer_spectrum",
    )
    rows = {
        "Direction": map(str, range(1, len(leading) + 1)),
        "---": ["---:"] * len(leading),
        "Variance": (f"{share:.1%}" for share in shares[: len(leading)]),
        "Angle": map(angle_text, gaussian.angle_bounds(len(leading)).tolist()),
    }
    with st.container(key="explorer_table"):
        st.markdown("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()))
