"""The head, the loss and the stochastic layers."""

import pytest
import torch
from torch.distributions import MultivariateNormal, Normal, kl_divergence
from torch.testing import assert_close

import lrd
from lrd.nn.loss import loss_weights
from lrd.nn.muon import Muon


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
