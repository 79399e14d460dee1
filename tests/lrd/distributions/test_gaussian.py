"""LowRankGaussian against dense float64 algebra, unbatched, batched and broadcast."""

import math

import numpy as np
import pytest
import torch
from devices import CPU, assert_allclose, assert_close, current, placed
from scipy import stats
from torch.distributions import LowRankMultivariateNormal, MultivariateNormal, kl_divergence

from lrd import LowRankGaussian, LrdError, SingularCovarianceError

SIZE = 9
BATCHES = {
    "unbatched": ((), (), ()),
    "batched": ((3,), (3,), (3,)),
    "shared covariance": ((3,), (), ()),
    "broadcast": ((2, 1), (3,), (2, 3)),
}


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def random_gaussian(batches=((), (), ()), rank=4, seed=0, size=SIZE):
    loc, factor, diag = batches
    return LowRankGaussian(
        draw(*loc, size, seed=seed),
        draw(*factor, size, rank, seed=seed + 1),
        draw(*diag, size, seed=seed + 2).exp() / 4,
    ).to(current())


def covariance(g):
    g = g.to(CPU)
    return g.cov_factor.double() @ g.cov_factor.double().mT + torch.diag_embed(g.cov_diag.double())


def dense(g):
    return MultivariateNormal(g.loc.cpu().double(), covariance(g))


def dense_condition(g, seen, values, noise):
    g, sigma = g.to(CPU), covariance(g)
    cross = sigma[..., :, seen]
    gain = cross @ torch.linalg.inv(cross[..., seen, :] + torch.diag(noise))
    return g.loc + (gain @ (values - g.loc[..., seen])[..., None])[..., 0], sigma - gain @ cross.mT


@pytest.fixture(params=[(name, rank) for name in BATCHES for rank in (0, 4, 12)], ids=str)
def g(request):
    return random_gaussian(BATCHES[request.param[0]], request.param[1])


def test_density_entropy_and_distance(g):
    values = draw(5, *g.batch_shape, SIZE, seed=9)
    assert_close(g.log_prob(values), dense(g).log_prob(values))
    assert_close(g.entropy(), dense(g).entropy())
    assert_close(g.variance, dense(g).variance)
    assert_close(g.mahalanobis(values) ** 2, 2 * (dense(g).log_prob(g.loc.cpu()) - dense(g).log_prob(values)))


def test_density_matches_scipy_across_row_blocks_and_gram_tiles():
    g = random_gaussian(rank=200, size=1100)
    value = g.sample(generator=torch.Generator().manual_seed(0))
    assert_allclose(
        g.log_prob(value), stats.multivariate_normal(g.loc.cpu(), covariance(g)).logpdf(value.cpu())
    )


@pytest.mark.parametrize("rank", [20, 200])
def test_a_large_factor_with_more_columns_than_rows_truncates_as_its_svd(rank):
    g = random_gaussian(rank=900, size=200)
    left, values, _ = torch.linalg.svd(g.cov_factor, full_matrices=False)
    best, cut = left[:, :rank] * values[:rank], g.truncate(rank)
    assert_close(cut.cov_factor @ cut.cov_factor.T, best @ best.T)
    assert_close(cut.variance, g.variance)
    assert_close(g.log_prob(g.loc + 1), dense(g).log_prob(g.loc.cpu() + 1))


def test_marginal_keeps_the_order_asked_for(g):
    marginal = g.marginal([7, 0, -1])
    assert_close(marginal.mean, g.mean[..., [7, 0, 8]])
    assert_close(covariance(marginal), covariance(g)[..., [7, 0, 8], :][..., [7, 0, 8]])


@pytest.mark.parametrize(
    "index", [slice(2, 5), np.arange(2, 5), torch.isin(torch.arange(9), torch.arange(2, 5)).view(3, 3)]
)
def test_an_index_may_be_a_slice_an_array_or_a_mask(index):
    g = random_gaussian()
    assert_close(g.marginal(index).mean, g.mean[2:5])


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.0, 0.3, torch.tensor([0.0, 2.0, 0.1], dtype=torch.float64)])
def test_condition(g, noise):
    seen, others, values = [6, 1, 4], [0, 2, 3, 5, 7, 8], draw(3, seed=5)
    mean, sigma = dense_condition(g, seen, values, noise * torch.ones(3, dtype=torch.float64))
    whole = g.condition(seen, values, noise, keep_observed=True)
    assert_close(whole.mean, mean)
    assert_close(covariance(whole), sigma)
    rest = g.condition(seen, values, noise)
    assert_close(rest.mean, mean[..., others])
    assert_close(covariance(rest), sigma[..., others, :][..., others])


def test_condition_on_a_batch_of_values_on_one_value_and_on_nothing():
    g = random_gaussian()
    values = draw(7, 2, seed=3)
    assert_close(g.condition([0, 1], values).mean[4], g.condition([0, 1], values[4]).mean)
    assert_close(g.condition([0, 1], values, keep_observed=True).mean[:, :2], values)
    assert_close(g.condition(3, 0.5).mean, g.condition([3], [0.5]).mean)
    assert_close(covariance(g.condition([], [])), covariance(g))


def test_rows_and_linear_functionals(g):
    sigma = covariance(g)
    assert_close(g.covariance_row(2), sigma[..., 2, :])
    assert_close(g.correlation_row(-1), sigma[..., -1, :] / (g.stddev * g.stddev[..., -1:]).cpu())
    weights = draw(SIZE, seed=4)
    assert_close(g.linear(weights).mean, g.mean.cpu() @ weights)
    assert_close(g.linear(weights).variance, sigma @ weights @ weights)
    assert_close(g.linear(torch.arange(SIZE) < 3).variance, sigma[..., :3, :3].sum((-1, -2)))


def test_kl(g):
    other = random_gaussian(rank=2, seed=7)
    assert_close(kl_divergence(g, other), kl_divergence(dense(g), dense(other)))
    assert_close(kl_divergence(other, g), kl_divergence(dense(other), dense(g)))
    theirs = LowRankMultivariateNormal(other.loc, other.cov_factor, other.cov_diag)
    assert_close(kl_divergence(g, theirs), kl_divergence(g, other))
    assert_close(kl_divergence(theirs, g), kl_divergence(other, g))


def test_truncation_is_the_svd_and_keeps_every_variance(g):
    short = g.truncate(2)
    left, values, _ = torch.linalg.svd(g.cov_factor, full_matrices=False)
    best = left[..., :2] * values[..., None, :2]
    assert short.rank == min(2, g.rank)
    assert_close(short.cov_factor @ short.cov_factor.mT, best @ best.mT)
    assert_close(short.variance, g.variance)
    assert_close(g.truncate(2, update_diagonal=False).cov_diag, g.cov_diag)
    assert_close(covariance(g.truncate(0)), torch.diag_embed(g.variance))


def test_directions_are_signed_singular_vectors(g):
    vectors, values = g.directions(3)
    left, expected, _ = torch.linalg.svd(g.cov_factor, full_matrices=False)
    assert_close(values, expected[..., :3])
    assert_close(vectors.abs(), left[..., :3].abs())
    assert (vectors.amax(-2) >= -vectors.amin(-2)).all()
    assert_close(LowRankGaussian(g.loc, -g.cov_factor.flip(-1), g.cov_diag).directions(3).vectors, vectors)


def test_directions_past_the_true_rank_are_zero():
    g = LowRankGaussian(*placed(torch.zeros(6), draw(6, 1).repeat(1, 3), torch.ones(6)))
    vectors, values = g.directions(10)
    assert values.tolist() == pytest.approx([math.sqrt(3) * float(draw(6).norm()), 0, 0])
    assert not vectors[:, 1:].any()


def test_condition_number(g):
    assert_close(g.condition_number(), torch.linalg.cond(covariance(g)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("seed", range(12))
def test_angle_bounds_hold_and_are_informative(seed):
    factor = draw(40, 4, seed=seed) * torch.tensor([8.0, 3.0, 1.0, 0.1])
    g = LowRankGaussian(*placed(torch.zeros(40), factor, draw(40, seed=seed + 50).exp()))
    exact = placed(torch.linalg.eigh(covariance(g)).eigenvectors).flip(-1)[:, :4]
    angles = (exact * g.directions(4).vectors).sum(0).abs().clamp_max(1).acos()
    assert (angles <= g.angle_bounds(4) + 1e-7).all()
    assert g.angle_bounds(4)[0] < 0.01


def test_samples_have_the_covariance_and_leave_the_global_seed_alone():
    g, before = random_gaussian(), torch.get_rng_state()
    samples = g.sample((200_000,), torch.Generator().manual_seed(1))
    assert_close(samples.mean(0), g.mean, atol=0.03, rtol=0)
    assert_close(samples.T.cov(), covariance(g), atol=0.1, rtol=0)
    assert torch.equal(before, torch.get_rng_state())
    assert g.expand((2, 3)).rsample((4,)).shape == (4, 2, 3, SIZE)


OPERATIONS = {
    "log_prob": lambda g: g.log_prob(draw(2, 5, seed=3)),
    "entropy": lambda g: g.entropy(),
    "truncate": lambda g: g.truncate(2).log_prob(draw(5, seed=3)),
    "directions": lambda g: g.directions(2),
    "condition": lambda g: g.condition([1], [0.3], 0.1, keep_observed=True).log_prob(draw(5, seed=3)),
    "kl": lambda g: kl_divergence(g, random_gaussian(size=5)) + kl_divergence(random_gaussian(size=5), g),
    "rsample": lambda g: g.rsample(generator=torch.Generator().manual_seed(0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_match_finite_differences(name):
    g = random_gaussian(rank=3, size=5, seed=20)
    parameters = [t.clone().requires_grad_() for t in (g.loc, g.cov_factor, g.cov_diag)]
    assert torch.autograd.gradcheck(
        lambda *p: OPERATIONS[name](LowRankGaussian(*p)), parameters, check_undefined_grad=current() == CPU
    )


def test_a_call_without_gradients_does_not_spoil_the_next():
    factor = draw(5, 2).requires_grad_()
    g = LowRankGaussian(torch.zeros(5), factor, torch.ones(5))
    with torch.no_grad():
        g.entropy()
    expected = torch.autograd.grad(dense(g).entropy(), factor)
    assert_close(torch.autograd.grad(g.entropy(), factor), expected)


def test_truncating_repeated_columns_has_finite_gradients():
    factor = torch.cat([draw(8, 2).repeat(1, 3), torch.zeros(8, 2)], 1).requires_grad_()
    LowRankGaussian(torch.zeros(8), factor, torch.ones(8)).truncate(4).log_prob(draw(8)).backward()
    assert factor.grad.isfinite().all()


def test_a_zero_diagonal_samples_but_has_no_density():
    g = LowRankGaussian(*placed(torch.zeros(10), draw(10, 3), torch.zeros(10)))
    assert torch.linalg.matrix_rank(g.sample((20,))) == 3
    assert g.directions(3).singular_values.min() > 0
    assert g.condition_number() == math.inf
    for call in (lambda: g.log_prob(torch.zeros(10)), g.entropy):
        with pytest.raises(SingularCovarianceError, match="singular"):
            call()
    repeated_rows = LowRankGaussian(torch.zeros(2), draw(1, 3).repeat(2, 1), torch.zeros(2))
    with pytest.raises(SingularCovarianceError):
        repeated_rows.entropy()


@pytest.mark.parametrize("zeros", [[0], [1, 5, 6], list(range(SIZE))])
@pytest.mark.parametrize("batches", BATCHES)
def test_zeros_that_the_factor_spans_are_not_singular(zeros, batches):
    g = random_gaussian(BATCHES[batches], rank=12)
    g = LowRankGaussian(g.loc, g.cov_factor, g.cov_diag.index_fill(-1, placed(torch.tensor(zeros)), 0))
    value = draw(4, *g.batch_shape, SIZE, seed=8)
    assert_close(g.log_prob(value), dense(g).log_prob(value))
    assert_close(g.condition_number(), torch.linalg.cond(covariance(g)), rtol=1e-6, atol=0)
    mean, sigma = dense_condition(g, [0, 1, 2], draw(3), torch.zeros(3))
    given = g.condition([0, 1, 2], draw(3), keep_observed=True)
    assert_close(given.mean, mean)
    assert_close(covariance(given), sigma)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_higher(dtype):
    g = random_gaussian(size=300)
    half = LowRankGaussian(g.loc.to(dtype), g.cov_factor.to(dtype), g.cov_diag.to(dtype))
    value = draw(300, seed=6).to(dtype)
    assert_close(half.log_prob(value), dense(half).log_prob(value.double()).float())


def test_nan_in_the_value_is_an_error_or_a_marginal():
    g, values = random_gaussian(), draw(3, SIZE, seed=2)
    values[0, :2] = values[1, 5] = math.nan
    with pytest.raises(LrdError, match=r"3 NaN.*marginalize"):
        g.log_prob(values)
    expected = [dense(g.marginal(~v.isnan())).log_prob(v[~v.isnan()]) for v in values]
    assert_close(g.log_prob(values, missing="marginalize"), torch.stack(expected))
    assert_close(g.log_prob(values[:1].expand(2, -1), missing="marginalize"), expected[0].expand(2))
    with pytest.raises(LrdError, match="infinite"):
        g.log_prob(values.index_fill(1, torch.tensor([8]), math.inf), missing="marginalize")


def test_a_thousand_values_share_one_factorisation_and_no_copy():
    size, rank = 2000, 50
    g = random_gaussian(((1000,), (), ()), rank, size=size).to(CPU)
    with torch.profiler.profile(profile_memory=True) as profile:
        g.log_prob(draw(1000, size))
    assert sum(event.name == "aten::linalg_cholesky_ex" for event in profile.events()) == 1
    assert max(event.self_cpu_memory_usage for event in profile.events()) <= 1000 * size * 8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: LowRankGaussian(torch.zeros(5), torch.ones(5, 2), torch.eye(5)),
            r"diagonal, of shape \(5,\)",
        ),
        (lambda: LowRankGaussian(torch.zeros(5), torch.ones(2, 5), torch.ones(5)), r"cov_factor \(2, 5\)"),
        (lambda: LowRankGaussian(torch.zeros(2, 5), torch.ones(3, 5, 1), torch.ones(5)), "broadcast"),
        (lambda: LowRankGaussian(torch.zeros(2), torch.ones(2, 1), -torch.ones(2)), "smallest entry is -1"),
        (
            lambda: LowRankGaussian(torch.zeros(2), torch.ones(2, 1) * math.nan, torch.ones(2)),
            "cov_factor has 2 NaN",
        ),
        (lambda: LowRankGaussian("abc", torch.ones(2, 1), torch.ones(2)), "loc must be an array"),
        (lambda: random_gaussian().log_prob(torch.zeros(1)), r"wanted \(..., 9\)"),
        (lambda: random_gaussian().truncate(-1), "rank must be"),
        (lambda: random_gaussian().marginal([9]), "index 9 is out of range"),
        (lambda: random_gaussian().marginal([0.5]), "whole numbers"),
        (lambda: random_gaussian().condition([1, 1], [0, 0]), "more than once"),
        (lambda: random_gaussian().condition([1, 2], [0]), "values has shape"),
        (lambda: random_gaussian().condition([1], [0], -1), "noise_variance"),
        (lambda: random_gaussian().condition(slice(None), torch.zeros(SIZE)), "none remains"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(LrdError, match=message):
        call()
