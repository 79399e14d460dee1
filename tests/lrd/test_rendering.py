"""Pictures of predictions, and the figure made of them."""

import io
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import lrd
from lrd import layers, rendering
from lrd.figure import overview, overview_bytes

TASKS = {
    "digit": lrd.Task("inpainting", (1, 8, 8), 1, (0, 5, 0, 8)),
    "colour": lrd.Task("colorization", (1, 8, 8), 3),
    "flow": lrd.Task("flow", (6, 8, 8), 2),
    "five channels": lrd.Task("regression", (5, 8, 8), 5),
}


def prediction(name, rank=12, scale=1.0):
    task, generator = TASKS[name], torch.Generator().manual_seed(0)
    shapes = [(16, task.size), (16, task.size), task.input_shape, task.output_shape]
    means, diags, x, truth = (torch.rand(shape, generator=generator) for shape in shapes)
    return lrd.Prediction(lrd.combine(scale * means, None, diags, rank), task, x, scale * truth)


def test_flow_has_the_middlebury_colours():
    right, down, left, up, still, slow = rendering.flow_colours(
        torch.tensor([[[2.0, 0, -2, 0, 0, 1]], [[0.0, 2, 0, -2, 0, 0]]]), 2
    )[0].tolist()
    assert (right, still, slow) == ([255, 0, 0], [255, 255, 255], [255, 128, 128])
    np.testing.assert_allclose([down, left, up], [[255, 229, 0], [0, 209, 255], [88, 0, 255]], atol=1)
    key = rendering.flow_key(33)
    assert (key[16, 16].tolist(), key[16, -1, :3].tolist(), key[0, 0, 3]) == ([255] * 4, right, 0)


def test_a_prediction_lies_within_what_the_model_saw_and_the_input_hides_the_rest():
    p = prediction("digit")
    renderer, mean = rendering.Renderer.of(p), p.uncertainty.joint.mean
    expected = torch.cat([mean.view(5, 8), p.input[0, 5:]]).mul(255).round()
    assert np.array_equal(renderer.prediction(mean)[..., 1], expected)
    assert (renderer.inputs()[0][:5] == 128).all()
    spread = renderer.spread(torch.full((40,), 4.0))
    assert (spread[:5] == 2).all() and np.isnan(spread[5:]).all()


def test_opposite_colour_directions_have_complementary_colours():
    renderer = rendering.Renderer.of(prediction("colour"))
    step = torch.tensor([0.2, 0.0, -0.1]).repeat_interleave(64)
    assert renderer.change(step, 0.2)[0, 0].tolist() == [255, 128, 64]
    assert renderer.change(-step, 0.2)[0, 0].tolist() == [0, 128, 191]


@pytest.mark.parametrize(("scale", "high"), [(1, 1), (255, 255), (5000, 5000), (0.01, 0.01)])
def test_anyones_values_get_a_scale_that_they_fill(scale, high):
    p = layers.one_layer(prediction("five channels", scale=scale), 3)
    assert rendering.Renderer.of(p).high == pytest.approx(high, rel=0.1)


def test_one_channel_is_the_marginal():
    p = prediction("five channels")
    alone = layers.one_layer(p, 3)
    assert torch.equal(alone.truth[0], p.truth[3])
    torch.testing.assert_close(
        alone.uncertainty.joint.covariance_row(5), p.uncertainty.joint.covariance_row(197)[192:256]
    )


def test_an_angle_bound_is_never_rounded_down():
    texts = [rendering.angle_text(math.radians(degrees)) for degrees in (0.01, 7.2, 90)]
    assert texts == ["≤ 1°", "≤ 8°", "no bound"]


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_the_figure_labels_ten_directions_with_their_singular_values(name):
    p = prediction(name)
    values = np.linalg.svd(
        (p if layers.is_one_picture(p) else layers.one_layer(p, 0)).uncertainty.joint.cov_factor,
        compute_uv=False,
    )[:10]
    titles = [axes.get_title() for axes in overview(p).axes]
    assert [title.split()[2] for title in titles if title.startswith("Ψ")] == [f"{v:.3g}" for v in values]
    assert {"Truth", "Mean", "Diagonal's sd"} <= set(titles)


@pytest.mark.slow
def test_threads_write_the_same_figure_files():
    p = prediction("digit", rank=0)
    with ThreadPoolExecutor(3) as pool:
        first, second, pdf = pool.map(
            lambda kind: overview_bytes(p, kind, "epistemic"), ["png", "png", "pdf"]
        )
    assert first == second and Image.open(io.BytesIO(first)).format == "PNG"
    assert pdf.startswith(b"%PDF")
    for arguments in (("svg",), ("png", "total")):
        with pytest.raises(lrd.LrdError, match="unknown"):
            overview_bytes(p, *arguments)
