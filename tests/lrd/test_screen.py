import numpy as np
import torch
from torch.testing import assert_close

import lrd
from lrd.rendering import Renderer
from lrd.screen import Screen, nearest_on_lattice, size_within, thinned

TASK = lrd.Task("inpainting", (3, 20, 30), 3, (3, 17, 5, 26))


def test_at_the_tasks_own_size_the_screen_shows_what_the_renderer_does():
    generator = torch.Generator().manual_seed(0)
    mean, values = torch.rand(2, TASK.size, generator=generator)
    renderer = Renderer.around(TASK, mean, torch.rand(3, 20, 30, generator=generator), None)
    shown = Screen.of(renderer, mean, 600).prediction(values)
    np.testing.assert_allclose(shown.astype(int), renderer.prediction(values), atol=1)
    assert Screen.of(renderer, mean, 150).prediction(values).shape == (10, 15, 3)


def test_a_sharp_mean_keeps_its_detail_under_a_smooth_change():
    task = lrd.Task("colorization", (1, 8, 8), 3)
    stripes, mean = (torch.arange(32) % 2 * 0.4).expand(3, 32, 32), torch.full((task.size,), 0.2)
    screen = Screen.of(Renderer.around(task, mean, None, None), mean, 10_000, stripes)
    assert screen.prediction(mean + 0.2)[5, :4, 0].tolist() == [51, 153, 51, 153]


def test_thinning_keeps_a_lattice_of_the_predicted_pixels():
    whole = torch.arange(3 * 20 * 30.0).view(3, 20, 30)
    gaussian = lrd.LowRankGaussian(TASK.select(whole), torch.ones(TASK.size, 1), torch.ones(TASK.size))
    stride, few, cells = thinned(gaussian, TASK, 100)
    assert [nearest_on_lattice(TASK, stride, at) for at in ((0, 0), (10, 12))] == [(4, 6), (10, 12)]
    assert stride == 2 and torch.equal(cells, TASK.mask[::2, ::2].flatten().nonzero()[:, 0])
    assert_close(few.mean.view(3, -1), whole[:, ::2, ::2].flatten(1)[:, cells])
    assert thinned(gaussian, TASK, 1000).gaussian is gaussian


def test_a_thin_stroke_keeps_its_strength_in_a_coarse_picture():
    task = lrd.Task("inpainting", (1, 40, 40), 1, (20, 21, 0, 40))
    mean = torch.zeros(task.size)
    coarse = Screen.of(Renderer.around(task, mean, None, None), mean, 1600).coarse(mean + 0.5, 100)
    assert_close(coarse[0, 4:6], torch.full((2, 10), 0.5))


def test_a_size_keeps_its_proportions_and_never_grows():
    assert size_within((3000, 4000), 300 * 400) == (300, 400)
    assert size_within((28, 28), 10**6) == (28, 28)
