"""The pieces of the photo models, each against a dense or classical oracle."""

import numpy as np
import pytest
import torch
from skimage.restoration import inpaint_biharmonic

from lrd.data import fills, flow_estimates, masks
from lrd.data.masks import random_holes
from lrd.data.synthetic_flow import photo_scene
from lrd.distributions.upsampling import upsample_along_edges
from lrd.families.photo.affinity import Affinity, affinity_maps
from lrd.families.photo.loss import _DenseNll


def _affinity(pixels, channels):
    maps = 0.2 * torch.randn(pixels, affinity_maps(channels), generator=torch.Generator().manual_seed(0))
    return Affinity.from_maps(maps, channels, 0.5)


@pytest.mark.parametrize("channels", [2, 3])
def test_the_dense_covariance_follows_its_formula(channels):
    field = _affinity(5, channels)
    dense = field.dense().view(5, channels, 5, channels)
    for i, j in np.ndindex(5, 5):
        kernel = 1 / (1 + (field.embedding[i] - field.embedding[j]).square().sum())
        block = kernel * field.amplitude[i] @ field.amplitude[j].T + field.shared[i] @ field.shared[j].T
        torch.testing.assert_close(dense[i, :, j], block + (i == j) * field.noise[i].diag())


@pytest.mark.parametrize(("modes", "tolerance"), [(30, 1e-3), (5, 0.3)])
def test_the_low_rank_form_keeps_the_variances_and_nears_the_dense_covariance(modes, tolerance):
    field = _affinity(30, 2)
    factor, diag = field.low_rank(modes, torch.ones(30))
    covariance = factor.flatten(0, 1) @ factor.flatten(0, 1).T + diag.flatten().diag()
    torch.testing.assert_close(covariance.diagonal(), field.variance.flatten())
    assert (covariance - field.dense()).norm() < tolerance * field.dense().norm()


def test_the_dense_likelihood_and_its_gradient_are_torchs():
    root = torch.randn(
        2, 6, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    ).requires_grad_()
    residual, covariance = torch.linspace(-1, 1, 12).double().view(2, 6), root @ root.mT + torch.eye(6)
    ours = _DenseNll.apply(covariance, residual[..., None]) + 6 * np.log(2 * np.pi)
    theirs = -torch.distributions.MultivariateNormal(0 * residual, covariance).log_prob(residual).sum()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(v, root, retain_graph=True) for v in (ours, theirs)))


def test_upsampling_keeps_an_edge_sharp_and_a_constant_constant():
    guide = (torch.arange(64) >= 32).float().expand(1, 40, 64)
    large = upsample_along_edges(torch.cat([guide[:, ::8, ::8], torch.full((1, 5, 8), 0.3)]), guide)
    torch.testing.assert_close(large, torch.cat([guide, torch.full((1, 40, 64), 0.3)]), atol=1e-3, rtol=0)


def test_the_plate_fill_of_a_scratch_is_the_biharmonic_one(picture):
    image, hidden = picture(40, 50), torch.zeros(40, 50, dtype=torch.bool)
    hidden[18:21, 5:45] = True
    ours = fills.plate_fill(fills.smooth_fill(image, hidden), hidden)
    theirs = inpaint_biharmonic(image.numpy(), hidden.numpy(), channel_axis=0)
    assert np.abs(ours.numpy() - theirs).mean(where=hidden.numpy()) < 0.01


@pytest.mark.parametrize(("line", "step"), list(enumerate(fills.LINES)))
def test_a_line_fill_continues_stripes_that_run_its_way(line, step):
    rows, columns = torch.meshgrid(torch.arange(31), torch.arange(37), indexing="ij")
    stripes = ((rows * step[1] - columns * step[0]) % 5 < 2).float()[None]
    hidden = torch.zeros(31, 37, dtype=torch.bool)
    hidden[14:16, 17:19] = True
    colours, cues = fills.line_fills(stripes.masked_fill(hidden, 0.5), hidden)
    assert (colours[:, line, 0] - stripes[0, hidden]).abs().max() < 0.15
    assert cues[:, line, 0].max() < 0.15


@pytest.mark.parametrize("seed", range(12))
def test_random_holes_hide_5_to_25_percent_and_survive_as_runs(seed):
    hidden = random_holes(90, 130, np.random.default_rng(seed))
    assert 0.05 <= hidden.float().mean() <= 0.25
    assert torch.equal(masks.mask_from_runs(masks.runs_of(hidden), (90, 130)), hidden)


def test_a_reduced_mask_keeps_a_scratch_and_is_not_swamped_by_speckle():
    scratch = torch.zeros(400, 400, dtype=torch.bool)
    scratch[201] = True
    assert masks.stretched_mask(scratch, (100, 100))[50].all()
    speckle = torch.rand(400, 400, generator=torch.Generator().manual_seed(0)) < 0.3
    assert masks.stretched_mask(speckle, (100, 100)).float().mean() == 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_flow_carries_the_first_frame_to_the_second(picture, seed):
    frames, flow = photo_scene(lambda: picture(120, 160, seed), (96, 128), np.random.default_rng(seed))
    first, second, flow = (t.permute(1, 2, 0).contiguous().numpy() for t in (*frames.chunk(2), flow))
    moving = np.linalg.norm(flow, axis=-1) > 1
    along, against = (np.median(flow_estimates.mismatch(first, second, f)[moving]) for f in (flow, -flow))
    assert along < 0.02
    assert along < against


def test_the_layered_estimate_finds_a_small_fast_object(picture):
    ground, thing = picture(96, 128, 1), picture(28, 28, 2).flip(0)
    first, second = ground.clone(), ground.clone()
    first[:, 20:48, 12:40], second[:, 52:80, 68:96] = thing, thing
    found = flow_estimates.estimates(*(f.permute(1, 2, 0).contiguous().numpy() for f in (first, second)))
    np.testing.assert_allclose(np.median(found[0].flow[24:44, 16:36], (0, 1)), (56, 32), atol=0.5)
    assert np.median(np.abs(found[0].flow[:16])) < 0.1
