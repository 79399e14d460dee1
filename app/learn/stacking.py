"""The LR+D paper's Figure 2, on one row of pixels of a real prediction."""

from dataclasses import dataclass

import plotly.graph_objects as go
import streamlit as st
from plotly.subplots import make_subplots
from torch import Tensor

import lrd
from lrd import exploring
from lrd.rendering import scale_limit
from uncertainty_lab.learn import lesson
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.runtime.models import model
from uncertainty_lab.ui import figures, theme, url
from uncertainty_lab.ui.widgets import bound

_TASK = "flower-colorization"  # its head has the paper's eight columns
_PIXELS = [(32, column) for column in range(2, 64, 4)]


@dataclass
class Stacking(url.State):
    samples: int = url.integer(3, 2, 6)
    rank: int = url.integer(3, 0, 12)


def _row_of_pixels(samples: int) -> lrd.LowRankGaussian:
    network, flower = model(_TASK, "dropout"), next(iter(lrd.shipped_examples(_TASK).values()))
    entries = [exploring.pixel_entries(network.task, pixel)[0] for pixel in _PIXELS]
    return network.predict(flower.input, samples, rank=None).joint.marginal(entries)


@url.fragment
def show() -> None:
    controls, figure = lesson(
        "Stack, then truncate",
        f"Each row is the redness of one of {len(_PIXELS)} pixels across a flower; red is positive and blue "
        "negative. Each weight sample adds its own columns to **P**, and one more for how its mean differs. "
        "An SVD keeps the strongest few, and the variance of the rest moves to the diagonal **D**.",
        "which entries of Σ stay the same all the way down to rank 0?",
        "Those on the diagonal: D grows by exactly what the dropped columns held, so no pixel's variance "
        "changes. Only correlations are lost. The weight samples' columns nearly repeat, which is why a few "
        "directions are enough.",
    )
    state = url.state(Stacking)
    with controls:
        bound(st.slider, "Weight samples T", state, "samples", help="How many dropout passes are stacked.")
        bound(st.slider, "Columns kept", state, "rank", help="The rank of P after truncation.")
    samples, rank = state.samples, state.rank

    with st.spinner("Running the network…"):
        stacked = compute(
            ("lesson's pixels", samples), lambda: _row_of_pixels(samples), Cost(Load.SMALL_PICTURE)
        )
    both = {"Stacked": stacked, "Truncated": stacked.truncate(rank)}
    with figure:
        figures.show(_matrices(both, samples), "learn_stacking")
    shares = exploring.variance_shares(stacked, stacked.directions(stacked.rank).singular_values)
    kept = shares[:rank].sum() / shares.sum()
    controls.markdown(f"**{rank}** of {stacked.rank} columns hold **{kept:.1%}** of P's variance.")


def _matrices(both: dict[str, lrd.LowRankGaussian], samples: int) -> go.Figure:
    stacked, entries = both["Stacked"], range(len(_PIXELS))
    titles = [text for name in both for text in (f"{name} P", "D", "Σ = D + PPᵀ")]
    titles[0] += ", by sample"
    figure = make_subplots(
        2,
        3,
        column_widths=[6, 0.35, 3],
        subplot_titles=titles,
        horizontal_spacing=0.04,
        vertical_spacing=0.2,
    )
    limits = scale_limit(stacked.cov_factor), float(stacked.variance.max())

    def draw(matrix: Tensor, limit: float, row: int, column: int) -> None:
        style = {"colorscale": theme.diverging_scale(), "zmin": -limit, "zmax": limit, "showscale": False}
        hover = "%{z:.3g}<extra></extra>"
        figure.add_heatmap(z=matrix.tolist(), hovertemplate=hover, row=row, col=column, **style)

    for row, gaussian in enumerate(both.values(), 1):
        draw(gaussian.cov_factor, limits[0], row, 1)
        draw(gaussian.cov_diag[:, None], limits[1], row, 2)
        draw(exploring.covariance_of(gaussian, entries), limits[1], row, 3)
    own = stacked.rank // samples - 1
    for sample in range(1, samples + 1):
        figure.add_vline(sample * own - 0.5, line={"color": theme.GREY, "width": 2}, row=1, col=1)
    figure.update_layout(figures.layout(360)).update_annotations(font_size=14)
    figure.update_xaxes(visible=False, fixedrange=True)
    figure.update_yaxes(visible=False, fixedrange=True, autorange="reversed")
    figure.update_xaxes(range=[-0.5, stacked.rank - 0.5], col=1)
    blocks = [(sample + 0.5) * own - 0.5 for sample in range(samples)] + [stacked.rank - (samples + 1) / 2]
    names = [str(sample + 1) for sample in range(samples)] + ["means"]
    figure.update_xaxes(visible=True, tickvals=blocks, ticktext=names, tickangle=0, row=1, col=1)
    return figure
