"""The LR+D paper's Figure 1: three weight samples of two pixels, diagonal against full."""

from dataclasses import dataclass

import plotly.graph_objects as go
import streamlit as st
import torch

import lrd
from lrd import exploring
from uncertainty_lab.learn import lesson
from uncertainty_lab.ui import figures, theme, url
from uncertainty_lab.ui.widgets import bound

_OFFSETS = torch.tensor([[-1.0, -0.6], [0.15, -0.3], [0.85, 0.9]])
_OWN_VARIANCE = 0.12
_LINES = {
    "aleatoric": {"color": theme.GREEN, "dash": "dash"},
    "epistemic": {"color": theme.BLUE, "dash": "dot"},
    "joint": {"color": theme.VERMILION},
}


@dataclass
class TwoPixels(url.State):
    share: float = url.number(-0.5, -1, 1)
    disagreement: float = url.number(1.7, 0, 2)


@url.fragment
def show() -> None:
    controls, figure = lesson(
        "Two pixels, three networks",
        "Each of three weight samples predicts a mean and a covariance (grey). The average covariance is "
        "**aleatoric**, the spread of the means is **epistemic**, and the **joint** is their sum. Only a "
        "full covariance can tilt.",
        "can the joint's correlation be zero while both of its parts are strongly correlated?",
        "Yes. Set pixel 2's share to −1 and the disagreement near 1.2: the two parts tilt opposite ways and "
        "their covariances cancel. A diagonal model looks the same for a share of −1 and +1.",
    )
    state = url.state(TwoPixels)
    with controls:
        help = (
            "Each network's factor P is the column (1, share). Below zero, the pixels err in opposite ways."
        )
        bound(st.slider, "Pixel 2's share of the common error", state, "share", step=0.05, help=help)
        help = "How far apart the three means lie."
        bound(st.slider, "Disagreement", state, "disagreement", step=0.05, help=help)
    share, spread = state.share, state.disagreement

    means, factors = spread * _OFFSETS, torch.tensor([[1.0], [share]]).expand(3, 2, 1)
    diags = torch.full((3, 2), _OWN_VARIANCE)
    samples = [lrd.LowRankGaussian(*sample) for sample in zip(means, factors, diags, strict=True)]
    uncertainty = lrd.combine(means, factors, diags, rank=None)
    for column, full in zip(figure.columns(2), (False, True), strict=True):
        with column:
            figures.show(_ellipses(samples, uncertainty, full), f"learn_ellipses_{full}")
    correlations = [f"{name} **{getattr(uncertainty, name).correlation_row(0)[1]:.2f}**" for name in _LINES]
    controls.markdown(f"Correlation: {', '.join(correlations)}".replace("-", "−"))


def _ellipses(samples: list[lrd.LowRankGaussian], uncertainty: lrd.Uncertainty, full: bool) -> go.Figure:
    def outline(gaussian: lrd.LowRankGaussian) -> list[list[float]]:
        return exploring.ellipse(gaussian if full else gaussian.independent()).tolist()

    faint, traces = {"color": theme.GREY, "width": 1}, []
    for sample in samples:
        x, y = outline(sample)
        traces.append(figures.area(x, y, faint, 0.12, fill="toself", hoverinfo="skip"))
    x, y = torch.stack([sample.mean for sample in samples], 1).tolist()
    traces.append(figures.scatter(x, y, "markers", marker={"color": theme.GREY}, hoverinfo="x+y"))
    for name, line in _LINES.items():
        x, y = outline(getattr(uncertainty, name))
        traces.append(figures.scatter(x, y, name=name, line=line | {"width": 3}, hoverinfo="name"))
    axis = {"range": [-3.2, 3.2], "constrain": "domain", "fixedrange": True, "zeroline": False}
    title = f"Pixel 1, {'full' if full else 'diagonal'} covariances"
    return figures.figure(traces, title, "Pixel 2", xaxis=axis, yaxis=axis | {"scaleanchor": "x"})
