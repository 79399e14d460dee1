"""Folding samples as they come, against the dense float64 covariance of Eqs. 2 to 9."""

import weakref

import pytest
import torch
from torch.testing import assert_close

import lrd
from lrd.posterior import folding
from lrd.posterior.combining import Draw
from lrd.posterior.folding import fold

SIZE, HEAD_RANK, COUNT = 300, 3, 80


def dense(gaussian):
    factor = gaussian.cov_factor.double()
    return factor @ factor.T + gaussian.cov_diag.double().diag()


def samples(directions):
    """Weight samples whose means and factors lie in a few shared directions of falling strength."""
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(SIZE, directions, generator=generator) / torch.arange(1, directions + 1)
    means = 5 + torch.randn(COUNT, directions, generator=generator) @ basis.T
    factors = basis @ torch.randn(COUNT, directions, HEAD_RANK, generator=generator)
    return means, factors, torch.rand(COUNT, SIZE, generator=generator)


def oracle(means, factors, diags):
    aleatoric = (factors.double() @ factors.double().mT).mean(0) + diags.double().mean(0).diag()
    return aleatoric, means.double().T.cov()


def folded(parts, rank, **options):
    """Both heads' predictions, by a model whose weight samples are `parts`."""

    class Given(lrd.Posterior):
        def draws(self, x, count, generator):
            return zip(*parts, strict=True)

    task = lrd.Task("regression", (1, 1, SIZE), 1)
    model = lrd.Model.from_parts(task, torch.nn.Identity(), torch.nn.Identity(), Given)
    return model.predict_both(torch.zeros(1, 1, SIZE), samples=COUNT, rank=rank, exact=False, **options)


def test_nothing_is_lost_when_the_samples_span_few_directions():
    parts = samples(directions=6)
    u = folded(parts, 6)[0]
    aleatoric, epistemic = oracle(*parts)
    assert_close(u.mean, parts[0].mean(0))
    assert_close((dense(u.aleatoric), dense(u.epistemic)), (aleatoric, epistemic), atol=2e-4, rtol=1e-4)
    assert_close(dense(u.joint), aleatoric + epistemic, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("rank", [0, 1, 8, (8, 2)])
def test_variances_stay_exact_and_the_covariance_is_as_near_as_the_exact_truncation(rank):
    parts = samples(directions=200)
    (u, diagonal), exact = folded(parts, rank), lrd.combine(*parts, rank)
    aleatoric, epistemic = oracle(*parts)
    whole = aleatoric + epistemic
    assert u.joint.rank == exact.joint.rank
    assert_close(u.joint.variance, whole.diag().float())
    assert_close(u.epistemic.variance, epistemic.diag().float())
    assert_close(dense(diagonal.joint), whole.diag().diag(), atol=1e-4, rtol=1e-5)
    assert (dense(u.joint) - whole).norm() <= 1.02 * (dense(exact.joint) - whole).norm()


def test_without_the_diagonal_update_the_dropped_variance_is_gone():
    parts = samples(directions=200)
    u = folded(parts, 8, update_diagonal=False)[0]
    assert_close(u.joint.cov_diag, parts[2].mean(0))
    assert_close(u.with_rank(4).joint.cov_diag, parts[2].mean(0))
    assert_close(u.with_rank(4, update_diagonal=True).joint.variance, lrd.combine(*parts).joint.variance)


def test_a_higher_rank_draws_the_same_samples_again():
    parts = samples(directions=200)
    u = folded(parts, 2)[0]
    assert_close(dense(u.with_rank(None).joint), sum(oracle(*parts)), atol=2e-4, rtol=1e-4)
    assert u.with_rank(40).joint.rank == 40
    other = lrd.LowRankGaussian(u.mean, torch.ones(SIZE, 1), torch.ones(SIZE))
    swapped = u.with_aleatoric(other).with_rank(None).joint
    assert_close(dense(swapped), dense(other) + oracle(*parts)[1], atol=2e-4, rtol=1e-4)

    parts[0].mul_(2)
    assert u.with_rank(1).joint.rank == 1
    with pytest.raises(lrd.LrdError, match="has changed"):
        u.with_rank(40)


def test_large_samples_are_let_go_as_they_come(monkeypatch):
    monkeypatch.setattr(folding, "ENTRIES_HELD_WHOLE", 1000)
    alive, most = weakref.WeakSet(), []

    def draws():
        for mean, factor, diag in zip(*samples(directions=6), strict=True):
            draw = Draw(mean[None], factor[None].clone(), diag[None])
            alive.add(draw.cov_factor)
            most.append(len(alive))
            yield draw

    fold(draws(), COUNT, 4)
    assert max(most) <= 3
    fold(draws(), COUNT, 4, exact=True)
    assert max(most) == COUNT


def test_a_shipped_model_gives_nearly_the_same_density_either_way():
    model = lrd.load("face-colorization")
    example = next(iter(lrd.shipped_examples("face-colorization").values()))
    exact, streamed = (model.predict(example.input, 32, 16, exact=e).joint for e in (True, False))
    target = model.task.select(example.truth)
    assert_close(streamed.variance, exact.variance, rtol=1e-4, atol=1e-7)
    assert float(streamed.log_prob(target)) == pytest.approx(float(exact.log_prob(target)), rel=2e-3)


def test_samples_of_two_shapes_are_refused():
    draws = [(torch.zeros(5), torch.zeros(5, rank), torch.ones(5)) for rank in (1, 2)]
    with pytest.raises(lrd.LrdError, match=r"\(5, 1\) and \(5, 2\)"):
        fold(draws, 2, 4)
