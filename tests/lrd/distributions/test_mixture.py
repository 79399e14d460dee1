"""LowRankMixture against dense float64 Gaussians from SciPy and torch."""

import numpy as np
import pytest
import torch
from devices import CPU, assert_close, current, placed
from scipy import special, stats
from torch.distributions import Categorical, LowRankMultivariateNormal, MixtureSameFamily

from lrd import LowRankGaussian, LowRankMixture, LrdError

COUNT, SIZE = 3, 7


def random_mixture(batch=(), rank=2, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*batch, COUNT, *shape, generator=generator, dtype=torch.float64)

    components = LowRankGaussian(2 * normal(SIZE), normal(SIZE, rank), normal(SIZE).exp())
    return LowRankMixture(components.to(current()), logits=normal(), **options)


def dense(mixture):
    mixture = mixture.to(CPU)
    parts = mixture.components
    covariances = parts.cov_factor @ parts.cov_factor.mT + torch.diag_embed(parts.cov_diag)
    return mixture.weights.numpy(), parts.loc.numpy(), covariances.numpy()


def dense_log_prob(mixture, value, entries=slice(None), noise=0.0):
    terms, value = [], value.cpu()
    for weight, mean, covariance in zip(*dense(mixture), strict=True):
        covariance = (covariance + np.diag(np.zeros(SIZE) + noise))[entries][:, entries]
        terms.append(np.log(weight) + stats.multivariate_normal(mean[entries], covariance).logpdf(value))
    return special.logsumexp(terms, axis=0)


@pytest.mark.parametrize("rank", [0, 2, 9])
def test_the_density_is_the_weighted_sum_of_dense_ones(rank):
    mixture = random_mixture(rank=rank)
    values = 3 * mixture.sample((COUNT,), torch.Generator().manual_seed(1))
    assert mixture.log_prob(values).cpu().numpy() == pytest.approx(dense_log_prob(mixture, values))


@pytest.mark.parametrize("batch", [(), (COUNT,), (2, 4)])
def test_batches_and_gradients_agree_with_torch(batch):
    start = random_mixture(batch)
    parts = start.components
    leaves = [
        t.clone().requires_grad_() for t in (parts.loc, parts.cov_factor, parts.cov_diag, start.log_weights)
    ]
    ours = LowRankMixture(LowRankGaussian(*leaves[:3]), logits=leaves[3])
    theirs = MixtureSameFamily(Categorical(logits=leaves[3]), LowRankMultivariateNormal(*leaves[:3]))
    values = ours.sample((5,))
    assert values.shape == (5, *batch, SIZE) and ours.sample((0,)).shape == (0, *batch, SIZE)
    assert_close((ours.mean, ours.variance), (theirs.mean, theirs.variance))
    assert_close(ours.log_prob(values), theirs.log_prob(values))
    assert_close(*(torch.autograd.grad(d.log_prob(values).sum(), leaves) for d in (ours, theirs)))
    assert ours.expand((6, *batch)).log_prob(values[0]).shape == (6, *batch)


def test_the_moment_match_and_the_samples_have_the_law_of_total_covariance():
    mixture = random_mixture()
    weights, means, covariances = dense(mixture)
    wanted = np.tensordot(weights, covariances, 1) + np.cov(means.T, aweights=weights, bias=True)
    matched = mixture.moment_matched().to(CPU)
    assert (matched.cov_factor @ matched.cov_factor.T + matched.cov_diag.diag()).numpy() == pytest.approx(
        wanted
    )
    assert_close(mixture.moment_matched(2).variance, mixture.variance)
    samples = mixture.sample((100_000,), torch.Generator().manual_seed(0)).cpu().numpy()
    assert samples.mean(0) == pytest.approx(weights @ means, abs=0.05)
    assert np.cov(samples.T) == pytest.approx(wanted, abs=0.2)


def test_each_member_of_a_batch_is_sampled_from_its_own_components():
    mixture = random_mixture((2, 2))
    samples = mixture.sample((20_000,), torch.Generator().manual_seed(0))
    assert_close(samples.mean(0), mixture.mean, atol=0.15, rtol=0)


def test_a_generator_repeats_samples_and_leaves_the_global_seed_alone():
    mixture, before = random_mixture(), torch.get_rng_state()
    first, second = (mixture.sample((4,), torch.Generator().manual_seed(3)) for _ in range(2))
    assert torch.equal(first, second) and torch.equal(before, torch.get_rng_state())


def test_marginals_and_missing_entries():
    mixture, kept = random_mixture(), [5, 0, 2]
    value = torch.linspace(-2, 2, SIZE, dtype=torch.float64)
    wanted = pytest.approx(dense_log_prob(mixture, value[kept], kept))
    holed = torch.full_like(value, torch.nan).index_copy(0, torch.tensor(kept), value[kept])
    assert float(mixture.marginal(kept).log_prob(value[kept])) == wanted
    assert float(mixture.log_prob(holed, missing="marginalize")) == wanted
    assert float(mixture.log_prob(np.ma.masked_invalid(holed.numpy()))) == wanted
    with pytest.raises(LrdError, match="NaN"):
        mixture.log_prob(holed)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_conditioning_is_bayes_rule(noise):
    mixture, seen, rest = random_mixture(), [1, 4], [0, 2, 3, 5, 6]
    value = torch.linspace(-2, 2, SIZE, dtype=torch.float64)
    added = noise * np.isin(range(SIZE), seen)
    wanted = dense_log_prob(mixture, value, noise=added) - dense_log_prob(mixture, value[seen], seen, added)
    given = mixture.condition(seen, value[seen], noise)
    assert float(given.log_prob(value[rest])) == pytest.approx(wanted)
    whole = mixture.condition(seen, value[seen], noise, keep_observed=True)
    assert_close(whole.mean[rest], given.mean)
    masked = np.ma.masked_array([*value[seen], 9.0], [False, False, True])
    assert_close(mixture.condition([*seen, 6], masked, noise).weights, given.weights)


def test_as_many_measurements_as_components_are_a_batch_and_not_one_for_each():
    mixture = random_mixture()
    values = torch.linspace(-3, 3, 2 * COUNT, dtype=torch.float64).reshape(COUNT, 2)
    each = torch.stack([mixture.condition([1, 4], row).mean for row in values])
    assert_close(mixture.condition([1, 4], values).mean, each)


def test_a_far_measurement_can_revive_a_component_whose_weight_underflows():
    components = LowRankGaussian(
        torch.tensor([[0.0, 0], [1, 1]]), torch.zeros(2, 2, 0), torch.full((2,), 1e-4)
    )
    mixture = LowRankMixture(components, logits=torch.tensor([0.0, -500]))
    assert mixture.condition([0], [1.0]).weights.tolist() == [0, 1]


def test_region_sums_and_quantiles():
    mixture, region = random_mixture(), torch.arange(SIZE) < 4
    weights, means, covariances = dense(mixture)
    wanted = weights @ stats.norm.cdf(1.5, means[:, :4].sum(1), covariances[:, :4, :4].sum((1, 2)) ** 0.5)
    assert float(mixture.linear(region).cdf(placed(torch.tensor(1.5)))) == pytest.approx(wanted)
    assert mixture.linear(region.expand(COUNT, -1)).mean.shape == (COUNT,)

    quantiles = mixture.quantile([0.05, 0.9]).cpu().numpy()
    stddevs = np.einsum("kii->ki", covariances) ** 0.5
    for level, quantile in zip([0.05, 0.9], quantiles, strict=True):
        assert weights @ stats.norm.cdf(quantile, means, stddevs) == pytest.approx(np.full(SIZE, level))
    assert mixture.quantile([0, 1])[:, 0].tolist() == [-np.inf, np.inf]


def test_alternatives_group_the_components_by_label():
    parts = random_mixture().components
    mixture = LowRankMixture(parts, [3, 4, 3], labels=["4", "9", "4"])
    four, nine = mixture.alternatives()
    assert (four.label, four.weight, nine.label) == ("4", pytest.approx(0.6), "9")
    assert_close(four.mixture.mean, parts.loc[[0, 2]].mean(0))
    assert mixture.heaviest(1).labels == ("9",)
    assert [found.label for found in LowRankMixture(parts, [0, 1, 2]).alternatives()] == ["2", "1"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [0, 0, 0]}, "positive"),
        ({"weights": [1, np.nan, 1]}, "finite"),
        ({"weights": [1, 1]}, "shape"),
        ({"weights": [1, 1, 1], "logits": [0, 0, 0]}, "not both"),
        ({"labels": ["a"]}, "1 labels for 3"),
    ],
)
def test_bad_weights_are_refused_by_cause(options, cause):
    with pytest.raises(LrdError, match=cause):
        LowRankMixture(random_mixture().components, **options)


def test_one_gaussian_is_not_a_batch_of_components():
    with pytest.raises(LrdError, match="batch axis"):
        LowRankMixture(random_mixture().components[0])
