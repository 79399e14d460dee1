from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lrd
from lrd.distributions.calibration import Calibration

T, S, RANK = 6, 30, 3


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return [
        torch.tensor(a) for a in (rng.normal(size=(T, S)), rng.normal(size=(T, S, RANK)), rng.random((T, S)))
    ]


def covariance(g):
    return g.cov_factor @ g.cov_factor.mT + torch.diag_embed(g.cov_diag)


def best(matrix, rank):
    values, vectors = torch.linalg.eigh(matrix)
    return vectors[:, -rank:] * values[-rank:] @ vectors[:, -rank:].T


def test_all_columns_give_the_law_of_total_variance(samples):
    means, factors, diags = samples
    u = lrd.combine(*samples, rank=None)
    aleatoric = (factors @ factors.mT + torch.diag_embed(diags)).mean(0)
    assert u.joint.rank == T * (RANK + 1)
    assert_close(u.joint.mean, means.mean(0))
    assert_close(covariance(u.epistemic), torch.tensor(np.cov(means.T)))
    assert_close(covariance(u.aleatoric), aleatoric)
    assert_close(covariance(u.joint), aleatoric + means.T.cov())


@pytest.mark.parametrize("update", [True, False])
@pytest.mark.parametrize("rank", [4, (3, 2)])
def test_joint_and_separate_svds(samples, rank, update):
    means, factors, diags = samples
    shared, spread = (factors @ factors.mT).mean(0), means.T.cov()
    kept = best(shared + spread, 4) if rank == 4 else best(shared, 3) + best(spread, 2)
    joint = lrd.combine(*samples, rank=rank, update_diagonal=update).joint
    assert_close(joint.cov_factor @ joint.cov_factor.T, kept)
    assert_close(joint.cov_diag, diags.mean(0) + update * (shared + spread - kept).diagonal())


def test_truncated_parts_still_add_up_on_the_diagonal(samples):
    u = lrd.combine(*samples, rank=2)
    assert u.joint.rank == u.aleatoric.rank == u.epistemic.rank == 2
    assert_close(u.joint.variance, u.aleatoric.variance + u.epistemic.variance)
    assert u.with_rank(None).joint.rank == T * (RANK + 1)


def test_expected_weights_replace_the_aleatoric_samples(samples):
    expected = lrd.LowRankGaussian(*(t[0] for t in samples))
    joint = lrd.combine(samples[0], expected=expected, rank=None).joint
    assert joint.rank == T + RANK
    assert_close(covariance(joint), covariance(expected) + samples[0].T.cov())


def test_one_sample_has_no_epistemic_part(samples):
    u = lrd.combine(*(t[:1] for t in samples))
    assert not u.epistemic.variance.any()
    assert u.epistemic.directions(10).vectors.shape == (S, 0)
    assert_close(covariance(u.joint), covariance(lrd.LowRankGaussian(*(t[0] for t in samples))))


def test_a_diagonal_head_at_rank_zero_is_kendall_and_gal(samples):
    means, _, diags = samples
    assert_close(
        covariance(lrd.combine(means, None, diags, rank=0).joint), torch.diag(diags.mean(0) + means.var(0))
    )


def test_a_batch_is_combined_member_by_member(samples):
    batch = lrd.combine(*(torch.stack([t, 2 * t], 1) for t in samples), rank=5).joint
    assert_close(covariance(batch)[0], covariance(lrd.combine(*samples, rank=5).joint))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, p, d: (m[0], p, d), "means has shape"),
        (lambda m, p, d: (m, p.mT, d), r"wanted \(6, 30, Rw\)"),
        (lambda m, p, d: (m, p, d[0]), "cov_diags has shape"),
        (lambda m, p, d: (m, p, d.log()), "cov_diags holds variances"),
        (lambda m, p, d: (m.log(), p, d), "means has .* NaN"),
        (lambda m, p, d: (m, p, d, 2.5), "rank must be"),
        (lambda m, p, d: (m, p, d, (1, 2, 3)), "a pair"),
    ],
)
def test_bad_input_is_named(samples, change, message):
    with pytest.raises(lrd.LrdError, match=message):
        lrd.combine(*change(*samples))


@pytest.mark.parametrize("part", ["joint", "aleatoric", "epistemic"])
@pytest.mark.parametrize("samples", [1, 2, 8, 12], ids=lambda count: f"T={count}")
def test_one_part_alone_gives_every_lower_rank(samples, part):
    """With these T a part has fewer columns than are kept, just as many, or more."""
    drawn = torch.randn(samples, 200, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    plain = lrd.combine(drawn[..., 0], drawn[..., 1:4], drawn[..., 4].exp(), rank=None)
    u = replace(plain, calibration=Calibration(factor_scale=2.0, diagonal_scale=0.5))
    alone = u.with_rank(8).only(part)
    assert alone.parts.joint.rank <= 8
    for rank in (0, 1, 4, 8):
        found, wanted = alone.with_rank(rank).joint, getattr(u.with_rank(rank), part)
        assert_close(found.cov_factor @ found.cov_factor.T, wanted.cov_factor @ wanted.cov_factor.T)
        assert_close(found.cov_diag, wanted.cov_diag)
