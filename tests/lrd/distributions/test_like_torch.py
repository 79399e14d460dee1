"""`LowRankGaussian` under torch's transforms, indexing and conversions."""

import numpy as np
import pytest
import scipy.stats
import torch
from devices import assert_allclose, assert_close, placed
from threadpoolctl import threadpool_info
from torch.autograd import forward_ad
from torch.distributions import LowRankMultivariateNormal, MultivariateNormal, kl_divergence

from lrd import LowRankGaussian, LrdError
from lrd.distributions.blocks import gram
from lrd.distributions.stacks import Blocks
from lrd.nn.likelihood import diagonal_nll, low_rank_nll


def parameters(*batch, size=7, rank=3, seed=0):
    options = {"generator": torch.Generator().manual_seed(seed), "dtype": torch.float64}
    loc, factor = torch.randn(*batch, size, **options), torch.randn(*batch, size, rank, **options)
    return placed(loc, factor, torch.rand(*batch, size, **options) + 0.1)


def dense(loc, factor, diag):
    return MultivariateNormal(loc, factor @ factor.mT + diag.diag_embed())


QUESTIONS = {
    "log_prob": lambda g: g.log_prob(torch.ones(g.size, dtype=torch.float64)),
    "entropy": lambda g: g.entropy(),
    "truncate": lambda g: g.truncate(2).cov_diag.square().sum(),
    "directions": lambda g: g.directions(2).vectors[0].sum(),
    "condition": lambda g: g.condition([0, 2], [0.5, 1.0]).variance.sum(),
    "linear": lambda g: g.linear(torch.ones(g.size)).stddev,
    "kl": lambda g: kl_divergence(g, g.independent()),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("moved", range(3))
def test_forward_mode_agrees_with_reverse_mode_on_a_large_factor(question, moved):
    given = parameters(size=20_000, rank=8)
    tangent = parameters(size=20_000, rank=8, seed=1)[moved]

    def answer(tensor):
        g = LowRankGaussian(*given[:moved], tensor, *given[moved + 1 :])
        return QUESTIONS[question](g) + 0 * tensor.sum()

    leaf = given[moved].clone().requires_grad_()
    expected = (torch.autograd.grad(answer(leaf), leaf)[0] * tangent).sum()
    assert_close(torch.func.jvp(answer, (given[moved],), (tangent,))[1], expected)
    with torch.no_grad(), forward_ad.dual_level():
        assert_close(
            forward_ad.unpack_dual(answer(forward_ad.make_dual(given[moved], tangent))).tangent, expected
        )


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(("size", "rank"), [(7, 3), (4, 6), (20_000, 8)])
def test_vmap_gives_each_members_answer(question, size, rank):
    def answer(*given):
        return QUESTIONS[question](LowRankGaussian(*given))

    given = parameters(2, size=size, rank=rank)
    assert_close(
        torch.vmap(answer)(*given), torch.stack([answer(*member) for member in zip(*given, strict=True)])
    )


def test_vmap_over_values_and_of_gradients_and_its_errors():
    given, values = parameters(), parameters(4, seed=1)[0]
    ours, theirs = LowRankGaussian(*given), LowRankMultivariateNormal(*given)
    assert_close(torch.vmap(ours.log_prob)(values), theirs.log_prob(values))
    assert_close(*(torch.vmap(torch.func.grad(g.log_prob))(values) for g in (ours, theirs)))
    values[2, 1] = torch.nan
    with pytest.raises(LrdError, match="1 NaN"):
        torch.vmap(ours.log_prob)(values)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("learned", [False, True])
def test_a_call_without_gradients_does_not_spoil_the_next(mode, learned):
    loc, factor, diag = parameters()
    ours, value = LowRankGaussian(loc, factor.requires_grad_(learned), diag), (loc + 1).requires_grad_()
    with mode():
        ours.log_prob(value)
    inputs = [value, factor] if learned else [value]
    assert_close(*(torch.autograd.grad(g.log_prob(value), inputs) for g in (ours, dense(loc, factor, diag))))


def test_kl_against_a_dense_gaussian_both_ways():
    first, second = parameters(2, 1), parameters(3, seed=1)
    assert_close(
        kl_divergence(LowRankGaussian(*first), dense(*second)), kl_divergence(dense(*first), dense(*second))
    )
    assert_close(
        kl_divergence(dense(*first), LowRankGaussian(*second)), kl_divergence(dense(*first), dense(*second))
    )
    with pytest.raises(LrdError, match="equal sizes"):
        kl_divergence(LowRankGaussian(*first), dense(*parameters(size=4)))


MEMBERS = torch.tensor([[True, False, True], [False, False, True]])


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        0,
        -1,
        (1, 2),
        np.s_[:, 1:],
        np.s_[..., 2:5],
        np.s_[0, ..., [4, 1]],
        np.s_[None],
        np.s_[...],
        [1, 0],
        MEMBERS,
    ],
)
def test_indexing_follows_the_mean(index, shared):
    loc = parameters(2, 3)[0]
    g = LowRankGaussian(loc, *(parameters() if shared else parameters(2, 3))[1:])
    assert_close((g[index].mean, g[index].variance), (g.mean[index], g.variance[index]))


def test_members_iterate_convert_and_expand():
    g, value = LowRankGaussian(*parameters(3)), parameters(seed=1)[0]
    assert_close(torch.stack([member.log_prob(value) for member in g]), g.log_prob(value))
    assert_close(g.expand((2, 3)).log_prob(value), g.log_prob(value).expand(2, 3))
    assert_close(g.to(torch.float32).log_prob(value.float()), g.log_prob(value).float())
    assert g[0][2:4].size == 2
    with pytest.raises(LrdError, match="too many axes"):
        g[0, 0, 0]


def test_marginal_probabilities_and_quantiles_are_scipys():
    g = LowRankGaussian(*parameters(2))
    peer, value = scipy.stats.norm(g.mean.cpu(), g.stddev.cpu()), (g.mean - 20 * g.stddev).cpu()
    assert_allclose(g.cdf(value), peer.cdf(value))
    assert_allclose(g.cdf(0.3), peer.cdf(0.3))
    assert_allclose(g.quantile([0.05, 0.9]), [peer.ppf(0.05), peer.ppf(0.9)])
    assert_close(g.icdf(g.cdf(g.mean + 1)), g.mean + 1)
    with pytest.raises(LrdError, match="between 0 and 1, not 95"):
        g.quantile(95)


def test_an_entry_without_variance_is_a_step():
    g = LowRankGaussian(torch.ones(2), torch.zeros(2, 1), torch.zeros(2))
    assert g.cdf(torch.tensor([0.9, 1.0])).tolist() == [0, 1]
    assert g.quantile([0, 0.3, 1]).eq(1).all()


@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2"])
def test_masked_entries_are_missing(dtype):
    g, known = LowRankGaussian(*parameters()), [0, 1, 3, 4, 6]
    value = np.ma.masked_equal(np.array([1, 0, -999, 2, 1, -999, 0], dtype), -999)
    expected = g.marginal(known).log_prob(value.compressed())
    assert_close(g.log_prob(value), expected)
    assert_close(g.log_prob([value, value]), expected.expand(2))
    assert_close(g.condition(slice(None), value).mean, g.condition(known, value.compressed()).mean)


def test_a_large_factor_changes_no_thread_setting(monkeypatch):
    def settings():
        return torch.get_num_threads(), [pool["num_threads"] for pool in threadpool_info()]

    during, blocks = [], Blocks.__iter__
    monkeypatch.setattr(Blocks, "__iter__", lambda self: during.append(settings()) or blocks(self))
    before, g = settings(), LowRankGaussian(*parameters(size=20_001, rank=40))
    g.truncate(8).log_prob(g.mean)
    assert during and all(seen == before for seen in during)


@pytest.mark.parametrize("rank", [8, 33, 200])
def test_the_gram_matrix_in_panels_is_the_plain_product(rank):
    _, factor, scale = parameters(size=1 + 2**17 // rank, rank=rank)
    scaled = factor * scale[:, None]
    assert_close(gram(factor, scale), scaled.T @ scaled)


@pytest.mark.parametrize("scale", [1, 300])
def test_training_leaves_out_unknown_entries_as_log_prob_does(scale):
    residual, factor, diag = (t.requires_grad_() for t in parameters(2, size=3000, rank=40))
    known = parameters(2, size=3000, seed=1)[0] > -0.5
    g = LowRankGaussian(torch.zeros_like(residual), scale * factor, diag)
    gaps = residual.where(known, torch.nan)
    expected = -g.log_prob(gaps, missing="marginalize").sum() / known.sum()
    found = low_rank_nll(gaps, scale * factor, diag, known)
    assert_close(found, expected)
    assert_close(
        *(
            torch.autograd.grad(loss, (residual, factor, diag), retain_graph=True)
            for loss in (found, expected)
        )
    )
    assert_close(diagonal_nll(gaps, diag, known), low_rank_nll(gaps, factor[..., :0], diag, known))
