"""The head, the loss and the stochastic layers."""

from functools import partial

import pytest
import torch
from torch.distributions import MultivariateNormal, Normal, kl_divergence
from torch.testing import assert_close

import lrd
from lrd.families.unet import TemplateHead
from lrd.nn.head import Window
from lrd.nn.likelihood import low_rank_nll
from lrd.nn.loss import loss_weights
from lrd.training.optimisers import Muon


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_the_head_gives_a_gaussian_for_each_image_with_a_floor(rank):
    loc, factor, diag = lrd.LowRankHead(4, 3, rank, upscale=2)(1e3 * torch.randn(2, 4, 3, 5))
    assert (loc.shape, factor.shape, diag.shape) == ((2, 180), (2, 180, rank), (2, 180))
    assert diag.min().item() == pytest.approx(1e-4)
    assert diag.isfinite().all()


def test_the_head_keeps_row_major_order():
    features = torch.zeros(1, 4, 3, 5)
    features[0, :, 1, 2] = 1
    loc, factor, _ = lrd.LowRankHead(4, 2, 3)(features)
    assert loc[0].nonzero().flatten().tolist() == factor[0, :, 2].nonzero().flatten().tolist() == [7, 22]


def test_each_term_is_its_equation_and_only_the_first_moves_the_mean():
    loc, factor, diag = (
        t.requires_grad_() for t in (torch.randn(3, 6), torch.randn(3, 6, 2), torch.rand(3, 6) + 0.1)
    )
    target, reference, shared = torch.randn(3, 1, 2, 3), 0.5 * torch.eye(6), factor @ factor.mT
    covariances = [reference, diag.diag_embed(), reference + shared, diag.diag_embed() + shared]
    trained = [(True, False, False), (False, False, True), (False, True, False), (False, True, True)]
    for weights, covariance, expected in zip(torch.eye(4).tolist(), covariances, trained, strict=True):
        loss = lrd.scheduled_loss((loc, factor, diag), target, lrd.LossWeights(*weights), 0.5)
        assert_close(loss, -MultivariateNormal(loc, covariance).log_prob(target.flatten(1)).mean() / 6)
        gradients = torch.autograd.grad(loss, (loc, factor, diag), allow_unused=True)
        assert tuple(g is not None and bool(g.any()) for g in gradients) == expected


def test_the_schedule_hands_over_from_the_separate_terms_to_the_joint():
    assert loss_weights(0).joint == 0 < loss_weights(0).diagonal < loss_weights(0).low_rank
    assert loss_weights(1) == (1, 0, 0, 1)
    with pytest.raises(lrd.LrdError, match="progress"):
        loss_weights(300)


def test_a_variational_layers_kl_is_torchs_summed_over_weights():
    layer = lrd.VariationalConv2d(3, 4, 3, prior_std=0.3)
    with torch.no_grad():
        layer.log_std.normal_(-2, 1)
    assert_close(layer.kl(), kl_divergence(Normal(layer.weight, layer.log_std.exp()), Normal(0.0, 0.3)).sum())


def test_a_variational_layer_has_the_closed_form_mean_and_variance():
    layer, x = lrd.VariationalConv2d(2, 1, 3, initial_std=0.2), torch.randn(1, 2, 3, 3)
    with torch.no_grad():
        draws = torch.stack([layer(x) for _ in range(3000)])
        assert float(draws.mean()) == pytest.approx(float(layer(x, sample=False)), abs=0.06)
    assert float(draws.std()) == pytest.approx(0.2 * float(x.norm()), rel=0.05)


def test_muon_takes_the_step_of_torchs_own():
    ours, theirs = (torch.zeros(shape, requires_grad=True) for shape in ((8, 2, 3, 3), (8, 18)))
    peer = torch.optim.Muon([theirs], 0.1, weight_decay=0.2, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    optimiser = Muon([ours], 0.1, weight_decay=0.2)
    for _ in range(3):
        theirs.grad = torch.randn(8, 18)
        ours.grad = theirs.grad.view_as(ours).clone()
        peer.step()
        optimiser.step()
    assert (ours.flatten(1) - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float64, 1), (torch.float32, 1), (torch.float32, 300)])
@pytest.mark.parametrize("rank", [0, 3, 12])
def test_the_training_likelihood_has_the_dense_value_and_gradient(dtype, scale, rank):
    given = torch.randn(2, 9), scale * torch.randn(2, 9, rank), torch.rand(2, 9) + 0.1
    ours = [tensor.to(dtype).requires_grad_() for tensor in given]
    residual, factor, diag = exact = [tensor.detach().double().requires_grad_() for tensor in given]
    dense = (
        -MultivariateNormal(0 * residual, factor @ factor.mT + diag.diag_embed()).log_prob(residual).mean()
        / 9
    )
    found = low_rank_nll(*ours)
    assert_close(
        (found, *torch.autograd.grad(found, ours)),
        (dense, *torch.autograd.grad(dense, exact)),
        rtol=1e-3,
        atol=1e-5,
        check_dtype=False,
    )


def test_templates_are_scaled_pixel_by_pixel_and_mixed_image_by_image():
    head = TemplateHead(lrd.LowRankHead(4, 2, 1), (2, 3, 5), rank=6, context_width=7, variants=2)
    features, context = torch.randn(2, 4, 3, 5), torch.randn(2, 7, 1, 1)
    window = partial(Window.around, (0, 3, 0, 5), 2, coarsest=context, stride=1, margin=0)
    gates = head.predict(window(features)).cov_factor / head.templates.T
    assert gates.min() > 0
    assert_close(gates, gates[..., :1].expand(2, 30, 6))
    with torch.no_grad():
        head.variants.normal_()
    first, second = head.predict(window(features[[0, 0]])).cov_factor
    assert not torch.allclose(first, second)
