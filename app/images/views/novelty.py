"""Where a digit's entropy lies among those of familiar and unfamiliar images."""

import math

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from lrd.scoring.evaluation import Settings
from uncertainty_lab.images import scores
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.ui import theme

_SETS = {
    "": ("Familiar digits", theme.BLUE, "solid"),
    "-digit-2": ("Unseen 2s", theme.ORANGE, "dash"),
    "-fashion": ("Clothes", theme.PURPLE, "dot"),
}


def show(scene: Scene) -> None:
    state, measured = scene.state, Settings()
    reports = {ending: evaluation(state.task, state.method + ending) for ending in _SETS}
    entropies = {ending: np.array(report["entropies"]) for ending, report in reports.items() if report}
    entropy = scores.entropy(scene.distribution("joint", rank=64))
    if "" not in entropies or entropy is None:
        st.caption("This model has no held-out entropies to compare the image with.")
        return

    pooled = np.concatenate(list(entropies.values()))
    edges = np.histogram_bin_edges(pooled, min(40, math.isqrt(len(pooled))))
    axes = {"xaxis": {"title": "Joint entropy (nats)"}, "yaxis": {"visible": False}}
    figure = go.Figure(layout=theme.layout(320, **axes))
    for ending, values in entropies.items():
        name, colour, dash = _SETS[ending]
        figure.add_scatter(
            x=[edges[0], *edges],
            y=[0, *np.histogram(values, edges)[0] / len(values), 0],
            name=name,
            mode="lines",
            line={"color": colour, "dash": dash, "shape": "hv"},
            fill="tozeroy",
            fillcolor=theme.translucent(colour, 0.18),
            hovertemplate="%{y:.1%} of the images",
        )
    figure.add_vline(entropy, line={"color": theme.GREEN, "width": 3}, name="This image", showlegend=True)
    theme.show(figure, "explorer_novelty")

    notes = [f"Its entropy is above that of **{np.mean(entropies[''] < entropy):.0%}** of familiar digits."]
    if "-digit-2" in entropies:
        notes.append("Try a 2, a shoe or a scribble.")
    else:
        notes.append("Try a shoe or a scribble, or a 2 on the model that was never shown one.")
    if state.samples != measured.samples:
        notes.append(f"The histograms were measured at T = {measured.samples}, and entropy grows with T.")
    st.caption(" ".join(notes))
