"""`LowRankStudentT` and mixtures of it, against SciPy's dense float64 distributions."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from devices import CPU, assert_allclose, current, placed

import lrd
from lrd import exploring

SIZE, DF, SCALE = 7, 3.5, 0.6
SEEN, REST = [5, 0, 2], [1, 3, 4, 6]


def student(batch=(), rank=3, df=DF, scale=SCALE):
    rng = np.random.default_rng(0)
    loc, factor = rng.normal(size=(*batch, SIZE)), rng.normal(size=(*batch, SIZE, rank))
    gaussian = lrd.LowRankGaussian(loc, factor, 0.1 + rng.random((*batch, SIZE)))
    return lrd.LowRankStudentT(gaussian.to(current()), df, scale)


def dense(t, kept=slice(None), noise=0.0):
    t = t.to(CPU)
    g = t.gaussian
    shape = (t.scale**2 * (g.cov_factor @ g.cov_factor.T + g.cov_diag.diag())).numpy()
    shape[SEEN, SEEN] += noise
    return scipy.stats.multivariate_t(g.loc.numpy()[kept], shape[kept][:, kept], t.df)


def values(*batch):
    return torch.from_numpy(3 * np.random.default_rng(1).normal(size=(*batch, SIZE)))


@pytest.mark.parametrize("rank", [0, 3, 12])
@pytest.mark.parametrize("df", [2.5, 1000])
def test_the_density_is_scipys(rank, df):
    t = student(rank=rank, df=df)
    assert_allclose(t.log_prob(values(4)), dense(t).logpdf(values(4)), rtol=1e-10)
    assert_allclose(t.to(torch.float32).log_prob(values(4).float()), dense(t).logpdf(values(4)), rtol=1e-5)


def test_each_member_of_a_batch_has_its_own_scale_and_missing_entries():
    t, y = student((2,), scale=[0.5, 2.0]), values(2)
    y[0, SEEN], y[1, REST] = torch.nan, torch.nan
    wanted = [dense(t[0], REST).logpdf(y[0, REST]), dense(t[1], SEEN).logpdf(y[1, SEEN])]
    assert_allclose(t.log_prob(y, missing="marginalize"), wanted)
    assert_allclose(t.log_prob(np.ma.masked_invalid(y.numpy())), wanted)
    assert_allclose(t[1, SEEN].log_prob(y[1, SEEN]), wanted[1])
    with pytest.raises(lrd.LrdError, match="marginalize"):
        t.log_prob(y)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_conditioning_divides_the_joint_density_by_the_marginal(noise):
    t, y = student(), values()
    given = t.condition(SEEN, y[SEEN], noise)
    wanted = dense(t, noise=noise).logpdf(y) - dense(t, SEEN, noise).logpdf(y[SEEN])
    assert given.df == DF + len(SEEN)
    assert_allclose(given.log_prob(y[REST]), wanted)
    masked = np.ma.masked_array(y[[*SEEN, 1]], [False, False, False, True])
    kept = t.condition([*SEEN, 1], masked, noise, keep_observed=True)
    assert_allclose(kept.marginal(REST).log_prob(y[REST]), wanted)


def test_a_revealed_pixel_conditions_it():
    t, y = student(), values()
    after = exploring.reveal(t, lrd.Task("regression", (1, 1, SIZE), 1), {(0, at): y[[at]] for at in SEEN})
    assert_allclose(
        after.marginal(REST).log_prob(y[REST]), dense(t).logpdf(y) - dense(t, SEEN).logpdf(y[SEEN])
    )


def test_entries_and_sums_are_scalar_ts():
    t, weights, y = student(), values(2), values()
    shape, loc = dense(t).shape, t.mean.cpu().numpy()
    entries = scipy.stats.t(DF, loc, np.sqrt(shape.diagonal()))
    assert_allclose(t.variance, entries.var())
    assert_allclose(t.moment_matched().variance, entries.var())
    assert_allclose(t.cdf(y), entries.cdf(y))
    levels = np.array([0, 1e-9, 0.3, 0.5, 0.99, 1])
    assert_allclose(t.quantile(levels), entries.ppf(levels[:, None]))
    sums = scipy.stats.t(
        DF, weights.numpy() @ loc, np.sqrt((weights.numpy() @ shape @ weights.numpy().T).diagonal())
    )
    assert_allclose(t.linear(weights).log_prob(placed(y[:2])), sums.logpdf(y[:2]))
    assert_allclose(exploring.interval(t.linear(weights), 0.9), sums.interval(0.9))


def test_samples_share_one_scale_and_follow_the_seed():
    t = student()
    drawn, again = (t.sample((4000,), torch.Generator().manual_seed(0)) for _ in range(2))
    assert torch.equal(drawn, again)
    ratios = t.gaussian.mahalanobis(drawn).square() / SCALE**2 / SIZE
    assert scipy.stats.kstest(ratios.cpu(), scipy.stats.f(SIZE, DF).cdf).pvalue > 1e-3


def test_a_mixture_of_ts_has_their_density_and_conditions_by_their_evidence():
    parts, weights, y = student((3,)), np.array([0.2, 0.5, 0.3]), values()
    mixture = lrd.LowRankMixture(parts, weights)

    def log_density(kept):
        return scipy.special.logsumexp([dense(parts[k], kept).logpdf(y[kept]) for k in range(3)], b=weights)

    assert_allclose(mixture.log_prob(y), log_density(slice(None)))
    given = mixture.condition(SEEN, y[SEEN])
    assert_allclose(given.log_prob(y[REST]), log_density(slice(None)) - log_density(SEEN))
    assert_allclose(given.moment_matched().variance, given.variance)
    assert_allclose(given.cdf(given.quantile(0.2)), 0.2)
    low, high = exploring.interval(given.linear(torch.ones(4)), 0.8)
    sums = given.sample((4000,), torch.Generator().manual_seed(0)).sum(1)
    assert [float((sums < end).double().mean()) for end in (low, high)] == pytest.approx([0.1, 0.9], abs=0.02)


@pytest.mark.parametrize("bad", [{"df": 2}, {"df": np.nan}, {"scale": 0}, {"scale": [1, 2, 3]}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(lrd.LrdError, match=next(iter(bad))):
        student((2,), **bad)
