"""Draws with and without the correlations."""

from typing import Any

import streamlit as st
import torch
from torch import Tensor

import lrd
from lrd.exploring import AnyGaussian
from uncertainty_lab.images import catalogue, panels
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.ui.widgets import bound, button

_LARGE_DRAW_PIXELS = 400 * 300
_Drawable = AnyGaussian | lrd.LowRankMixture


def _count(scene: Scene) -> int:
    return 4 if scene.is_large else 8


def _sides(scene: Scene) -> dict[str, _Drawable]:
    """The two distributions that are compared, the richer one first."""
    gaussian, mixture = scene.light_gaussian if scene.state.noise else scene.gaussian, scene.mixture

    def as_chosen(g: Any) -> Any:
        if scene.state.noise:
            return g
        return lrd.LowRankGaussian(g.loc, g.cov_factor, torch.zeros_like(g.loc), validate_args=False)

    if mixture is None:
        return {"LR+D": as_chosen(gaussian), "Diagonal": gaussian.independent()}
    return {
        "Mixture": lrd.LowRankMixture(as_chosen(mixture.gaussians), mixture.weights),
        "Gaussian": as_chosen(gaussian),
    }


def _draws(scene: Scene, distribution: _Drawable) -> Tensor:
    return distribution.sample((_count(scene),), torch.Generator().manual_seed(scene.state.draw))


def _pictures(scene: Scene) -> dict[str, list[panels.Panel]]:
    return {
        name: [
            panels.prediction(
                f"{name} {index + 1}", scene, draw, _LARGE_DRAW_PIXELS, keyed=index == _count(scene) // 2
            )
            for index, draw in enumerate(_draws(scene, distribution))
        ]
        for name, distribution in _sides(scene).items()
    }


def picture(scene: Scene) -> Tensor:
    richer, _ = _sides(scene).values()
    return _draws(scene, richer)[0]


def show(scene: Scene) -> str:
    state, count = scene.state, _count(scene)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.container(key="explorer_lead").caption(
            "Every pixel has the same mean and variance on both sides. "
            + (
                "Correlations turn static into alternatives."
                if scene.mixture is None
                else "A mixture commits to one digit, where one Gaussian blends them. The grain is the "
                "diagonal's noise."
            )
        )
        help = (
            "A draw from LR+D is a mix of directions plus independent noise. Turn the noise off to see "
            "the mix alone."
        )
        bound(st.toggle, "With the diagonal's noise", state, "noise", help=help)
        button(
            "Draw again",
            lambda: state.set(draw=(state.draw + 1) % (catalogue.MAX_SEED + 1)),
            type="primary",
            help="Other random draws from the same two distributions.",
        )
    sides = scene.cached("draws", lambda: _pictures(scene), state.draw, state.noise)
    for column, (name, shown) in zip(st.columns(2, gap="large"), sides.items(), strict=True):
        with column:
            panels.board(f"explorer_draws_{name}", shown, count // 2)
    return _script(scene)


def _script(scene: Scene) -> str:
    def as_chosen(g: str) -> str:
        return g if scene.state.noise else f"lrd.LowRankGaussian({g}.loc, {g}.cov_factor, 0 * {g}.cov_diag)"

    lines, sides = [], f"{as_chosen('g')}, g.independent()"
    if scene.mixture is not None:
        lines = ["parts = u.mixture.components"]
        sides = f"lrd.LowRankMixture({as_chosen('parts')}, u.mixture.weights), {as_chosen('g')}"
    generator = f"torch.Generator().manual_seed({scene.state.draw})"
    lines += [f"for d in ({sides}):", f"    print(task.to_image(d.sample(({_count(scene)},), {generator})))"]
    return "\n".join(lines)
