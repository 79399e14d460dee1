"""Draws with and without the correlations."""

import streamlit as st
import torch
from torch import Tensor

import lrd
from uncertainty_lab.images import catalogue, controls, panels
from uncertainty_lab.images.scene import Scene

_LARGE_DRAW_PIXELS = 400 * 300


def _count(scene: Scene) -> int:
    return 4 if scene.is_large else 8


def _draws(scene: Scene, name: str) -> Tensor:
    gaussian, state = scene.gaussian, scene.state
    if name == "Diagonal":
        gaussian = gaussian.independent()
    elif not state.noise:
        no_noise = torch.zeros_like(gaussian.loc)
        gaussian = lrd.LowRankGaussian(gaussian.loc, gaussian.cov_factor, no_noise, validate_args=False)
    return gaussian.sample((_count(scene),), torch.Generator().manual_seed(state.draw))


def picture(scene: Scene) -> Tensor:
    return _draws(scene, "LR+D")[0]


def show(scene: Scene) -> str:
    state, count = scene.state, _count(scene)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.container(key="explorer_lead").caption(
            "Every pixel has the same mean and variance on both sides. Correlations turn static into "
            "alternatives."
        )
        controls.control(
            st.toggle,
            "With the diagonal's noise",
            state,
            "noise",
            help="A draw from LR+D is a mix of directions plus independent noise. Turn the noise off to see "
            "the mix alone.",
        )
        st.button(
            "Draw again",
            type="primary",
            help="Other random draws from the same two distributions.",
            on_click=lambda: state.set(draw=(state.draw + 1) % (catalogue.MAX_SEED + 1)),
        )
    screen = scene.screen.within(_LARGE_DRAW_PIXELS)
    for column, name in zip(st.columns(2, gap="large"), ("LR+D", "Diagonal"), strict=True):
        shown = [
            panels.prediction(f"{name} {index + 1}", screen, draw, keyed=index == count // 2)
            for index, draw in enumerate(_draws(scene, name))
        ]
        with column:
            panels.board(f"explorer_draws_{name}", shown, count // 2)
    left = "g" if state.noise else "lrd.LowRankGaussian(g.loc, g.cov_factor, 0 * g.cov_diag)"
    return (
        f"for d in ({left}, g.independent()):\n"
        f"    print(task.to_image(d.sample(({count},), torch.Generator().manual_seed({state.draw}))))"
    )
