"""The quick answers against whole conditioned distributions, which test_exploring holds to dense oracles."""

import pytest
import torch
from torch.testing import assert_close

import lrd
from lrd import exploring
from lrd.distributions.calibration import Calibration
from lrd.revealing import Revealer, on_grid
from lrd.screen import thinned

TASK = lrd.Task("inpainting", (3, 9, 8), 3, (1, 7, 2, 7))


def gaussian_for(task, rank, noise):
    generator = torch.Generator().manual_seed(rank)
    factor = torch.randn(task.size, rank, generator=generator)
    loc, diag = torch.rand(2, task.size, generator=generator)
    return lrd.LowRankGaussian(loc, factor, noise * diag)


@pytest.mark.parametrize(("rank", "noise"), [(0, 1), (4, 1), (20, 0.01), (20, 0)])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_the_moments_and_the_suggestion_are_those_of_conditioning(rank, noise, count):
    gaussian = gaussian_for(TASK, rank, noise)
    told = {(1 + i, 2 + i % 3): [0.1 * i, 1, -2] for i in range(count)}
    found = Revealer(gaussian, TASK).given(told)
    for moments, prior in ((found.correlated, gaussian), (found.independent, gaussian.independent())):
        after = exploring.reveal(prior, TASK, told)
        assert_close(tuple(moments), (after.mean, after.variance), atol=1e-4, rtol=1e-4)
    after = exploring.reveal(gaussian, TASK, told)
    assert found.suggested == exploring.most_informative_pixel(after, TASK, list(told))


def test_in_a_large_picture_the_suggestion_is_nearly_the_best():
    task = lrd.Task("regression", (1, 150, 200), 1)
    coarse = torch.randn(1, 6, 5, 7, generator=torch.Generator().manual_seed(0))
    factor = torch.nn.functional.interpolate(coarse, (150, 200), mode="bicubic")[0].flatten(1).T
    gaussian = lrd.LowRankGaussian(torch.zeros(task.size), factor, torch.full((task.size,), 0.05))
    removed = exploring.PixelChooser(gaussian, task, task.size).variance_removed().view(150, 200)
    assert removed[Revealer(gaussian, task).given({}).suggested] > 0.98 * removed.max()


def test_nothing_is_suggested_when_all_is_revealed():
    task = lrd.Task("inpainting", (1, 4, 4), 1, (0, 1, 0, 2))
    assert Revealer(gaussian_for(task, 1, 1), task).given({(0, 0): [1], (0, 1): [0]}).suggested is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["photo-colorization", "photo-inpainting", "photo-flow"])
def test_on_the_grid_reveal_and_probe_give_what_the_full_size_does(name):
    example = next(iter(lrd.shipped_examples(name).values()))
    model = lrd.load(name).with_calibration(Calibration(factor_scale=1.3, diagonal_scale=0.6))
    u = model.predict(example.input, samples=3, rank=12, max_pixels=96 * 96)
    task, whole, coarse = u.task, u.joint, on_grid(u)
    pixels = task.mask.nonzero()
    told = {tuple(pixel): [0.4] * task.output_channels for pixel in pixels[:: len(pixels) // 3].tolist()}

    found, after = Revealer(coarse, task).given(told), exploring.reveal(whole, task, told)
    assert_close(tuple(found.correlated), (after.mean, after.variance), atol=1e-4, rtol=1e-3)
    seen = exploring.entries_of(task, told)
    assert_close(
        *(exploring.PixelChooser(g, task).variance_removed(seen) for g in (coarse, whole)), rtol=1e-3, atol=0
    )
    probed = (exploring.correlation_factor(thinned(g, task, 500).gaussian) for g in (coarse, whole))
    assert_close(*probed)
    assert_close(*(tuple(g.directions(3)) for g in (coarse, whole)), atol=1e-5, rtol=1e-4)
    assert_close(
        *(g.sample((2,), torch.Generator().manual_seed(1)) for g in (coarse, whole)), atol=1e-4, rtol=1e-4
    )


def test_only_a_photo_models_prediction_lies_on_a_grid():
    with pytest.raises(lrd.LrdError, match="photo model"):
        on_grid(lrd.combine(torch.zeros(2, 5)))
