"""Draws with and without the correlations."""

import streamlit as st
import torch

import lrd
from uncertainty_lab.images import catalogue, controls, panels
from uncertainty_lab.images.scene import Scene

_COUNT = 8


def show(scene: Scene) -> str:
    state, gaussian = scene.state, scene.gaussian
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
    smooth = lrd.LowRankGaussian(gaussian.loc, gaussian.cov_factor, torch.zeros_like(gaussian.loc))
    sides = {"LR+D": gaussian if state.noise else smooth, "Diagonal": gaussian.independent()}
    for column, (name, source) in zip(st.columns(2, gap="large"), sides.items(), strict=True):
        draws = source.sample((_COUNT,), torch.Generator().manual_seed(state.draw))
        shown = [
            panels.prediction(f"{name} {index + 1}", scene.renderer, draw, keyed=index == _COUNT // 2)
            for index, draw in enumerate(draws)
        ]
        with column:
            panels.board(f"explorer_draws_{name}", shown, _COUNT // 2)
    left = "g" if state.noise else "lrd.LowRankGaussian(g.loc, g.cov_factor, 0 * g.cov_diag)"
    return (
        f"for d in ({left}, g.independent()):\n"
        f"    print(task.to_image(d.sample(({_COUNT},), torch.Generator().manual_seed({state.draw}))))"
    )
