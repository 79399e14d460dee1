"""Two distributions for one image, on shared scales."""

import math
from typing import Any

import numpy as np
import streamlit as st
import torch

import lrd
from lrd.posterior.methods import PredictOptions
from lrd.rendering import drawn_directions, scale_limit
from uncertainty_lab.images import catalogue, controls, export, panels, scores
from uncertainty_lab.images.scene import Scene, evaluation
from uncertainty_lab.ui import figures, theme
from uncertainty_lab.ui.widgets import bound

_ADVICE = {
    "parts": "Aleatoric is what the input leaves open; epistemic is where the weight samples disagree.",
    "methods": "Do two ways of sampling weights agree on how the image could differ?",
    "ranks": "Truncation keeps every pixel's variance and gives up the weakest correlations.",
}
_SETS = {
    "": ("Familiar digits", theme.BLUE, "solid"),
    "-digit-2": ("Unseen 2s", theme.ORANGE, "dash"),
    "-fashion": ("Clothes", theme.PURPLE, "dot"),
}


def show(scene: Scene) -> str:
    state = scene.state
    others = [m for m in controls.offered_methods()[state.task] if m != state.method]
    kinds = [kind for kind in catalogue.COMPARISONS if others or kind != "methods"]
    is_digit = state.task in catalogue.DIGIT_TASKS
    areas = st.columns([1.8, 1], gap="medium") if is_digit else [st.container()]
    with areas[0]:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            help = " ".join(_ADVICE[kind] for kind in kinds)
            controls.choice("Compare", state, "compare", help, catalogue.COMPARISONS.get, options=kinds)
            variants, pair = _variants(scene, others)
        with st.spinner("Running the other network…"):
            gaussians = {name: scene.distribution(**variant) for name, variant in variants.items()}
        _rows(scene, gaussians, 5 if scene.is_large else 6 if is_digit else 9)
        st.caption(f"{_ADVICE[state.compare]} The directions share a scale, and each sd has its own key.")
    if is_digit:
        with areas[1]:
            _entropy_histograms(scene)
    return f"for d in ({pair}):\n    print(d.variance.sum(), d.directions(10).singular_values)"


def _variants(scene: Scene, others: list[str]) -> tuple[dict[str, dict[str, Any]], str]:
    """The arguments of `Scene.distribution` for each row, and the same two in Python."""
    state = scene.state
    variants: dict[str, dict[str, Any]]
    if state.compare == "parts":
        return {part.capitalize(): {"part": part} for part in catalogue.PARTS[1:]}, "u.aleatoric, u.epistemic"
    if state.compare == "methods":
        name = catalogue.METHODS.__getitem__
        help = "The second row's method. Choosing one runs its network."
        bound(
            st.selectbox,
            "Against",
            state,
            "other_method",
            options=others,
            format_func=name,
            help=help,
            width=170,
        )
        other = export.predict_call(scene, f'lrd.load("{state.task}", method="{state.other_method}")')
        variants = {name(method): {"method": method} for method in (state.method, state.other_method)}
        return variants, f"g, {other}.{state.part}"
    with st.container(width=240):
        help = "The second row's rank. The first's is under Settings."
        bound(st.select_slider, "Against rank", state, "other_rank", help=help)
    variants = {f"Rank {state.rank}": {}, f"Against rank {state.other_rank}": {"rank": state.other_rank}}
    call = f"u.with_rank({scene.columns(state.other_rank)})"
    return variants, f"g, {call}.{state.part}"


def _rows(scene: Scene, gaussians: dict[str, lrd.LowRankGaussian], count: int) -> None:
    leading = [drawn_directions(gaussian, count) for gaussian in gaussians.values()]
    limit = scale_limit(torch.cat([vectors for vectors, _ in leading]))
    for row, ((name, gaussian), found) in enumerate(zip(gaussians.items(), leading, strict=True)):
        measures = {
            "total variance": panels.number(float(gaussian.variance.sum()) * scene.unit() ** 2),
            "NLL": scores.nats(
                scores.nll(gaussian, None if scene.task.likelihood.has_labels else scene.target)
            ),
            "entropy": scores.nats(scores.entropy(gaussian)),
        }
        known = [f"{label} {text}" for label, text in measures.items() if text != scores.nats(None)]
        st.markdown(f"**{name}**: {', '.join(known)}")
        shown = [panels.spread("sd", scene, gaussian.variance)]
        for index, (vector, value) in enumerate(zip(*found, strict=True)):
            shown.append(panels.direction(scores.direction_label(scene, index, value), scene, vector, limit))
        panels.board(f"explorer_row_{row}", shown, count + 1)


def _entropy_histograms(scene: Scene) -> None:
    """Where a digit's entropy lies among those of familiar and unfamiliar images."""
    state, measured = scene.state, PredictOptions()
    reports = {ending: evaluation(state.task, state.method + ending) for ending in _SETS}
    entropies = {ending: np.array(report["entropies"]) for ending, report in reports.items() if report}
    entropy = scores.entropy(scene.distribution("joint", rank=64))
    if "" not in entropies or entropy is None:
        st.caption("This model has no held-out entropies to compare the image with.")
        return

    pooled = np.concatenate(list(entropies.values()))
    edges = np.histogram_bin_edges(pooled, min(40, math.isqrt(len(pooled))))
    traces = []
    for ending, values in entropies.items():
        name, colour, dash = _SETS[ending]
        shares = [0, *np.histogram(values, edges)[0] / len(values), 0]
        line, hover = {"color": colour, "dash": dash, "shape": "hv"}, "%{y:.1%} of the images"
        traces.append(figures.area([edges[0], *edges], shares, line, name=name, hovertemplate=hover))
    mark = figures.upright(entropy, {"color": theme.GREEN, "width": 3}, name="This image")
    layout: dict[str, Any] = {"yaxis": {"visible": False}, "shapes": [mark], "showlegend": True}
    figures.show(figures.figure(traces, "Joint entropy (nats)", "", **layout), "explorer_novelty")

    notes = [f"Its entropy is above that of **{np.mean(entropies[''] < entropy):.0%}** of familiar digits."]
    if "-digit-2" in entropies:
        notes.append("Try a 2, a shoe or a scribble.")
    else:
        notes.append("Try a shoe or a scribble, or a 2 on the model that was never shown one.")
    if state.samples != measured.samples:
        notes.append(f"The histograms were measured at T = {measured.samples}, and entropy grows with T.")
    st.caption(" ".join(notes))
