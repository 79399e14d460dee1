"""`lrd.score` against scoringrules, SciPy and counting."""

import numpy as np
import pytest
import scipy.stats
import scoringrules
import torch
from torch import distributions

import lrd


def gaussian(size=12, rank=3, seed=0):
    rng = np.random.default_rng(seed)
    return lrd.LowRankGaussian(rng.normal(size=size), rng.normal(size=(size, rank)), 0.1 + rng.random(size))


def dense(g):
    return g.cov_factor @ g.cov_factor.T + g.cov_diag.diag()


def draws(g, count, seed=1):
    return g.sample((count,), torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(3))
def test_samples_score_as_in_scoringrules(seed):
    samples, truth = draws(gaussian(seed=seed), 40).numpy(), draws(gaussian(seed=seed), 1, 9)[0].numpy()
    scores, fair = lrd.score(samples, truth), lrd.score(samples, truth, fair=True)
    for found, estimator in ((scores, "nrg"), (fair, "fair")):
        crps = scoringrules.crps_ensemble(truth, samples.T, estimator=estimator, backend="numpy")
        assert found["crps"] == pytest.approx(crps.mean())
    assert scores["energy"] == pytest.approx(scoringrules.es_ensemble(truth, samples, backend="numpy"))
    variogram = scoringrules.vs_ensemble(truth, samples, p=0.5, backend="numpy")
    assert scores["variogram"] == pytest.approx(variogram)
    with pytest.raises(KeyError, match="no density"):
        scores["nll"]


def test_a_gaussian_scores_as_its_closed_forms_and_many_samples_do():
    g = gaussian()
    truth, samples = draws(g, 1, 9)[0].numpy(), draws(g, 3000).numpy()
    scores = lrd.score(g, truth)
    assert scores["nll"] == pytest.approx(-scipy.stats.multivariate_normal(g.mean, dense(g)).logpdf(truth))
    crps = scoringrules.crps_normal(truth, g.mean.numpy(), g.stddev.numpy(), backend="numpy")
    assert scores["crps"] == pytest.approx(crps.mean())
    sampled = lrd.score(samples, truth)
    assert scores["energy"] == pytest.approx(sampled["energy"], rel=0.05)
    assert scores["variogram"] == pytest.approx(sampled["variogram"], rel=0.1)


def test_a_students_t_scores_as_its_closed_forms():
    t = lrd.LowRankStudentT(gaussian(), 4, 0.7)
    truths, loc, scale = draws(t, 3, 9).numpy(), t.mean.numpy(), 0.7 * t.gaussian.stddev.numpy()
    scores, law = lrd.score(t, truths), scipy.stats.multivariate_t(loc, 0.49 * dense(t.gaussian), 4)
    assert scores["nll"] == pytest.approx(-law.logpdf(truths).mean())
    assert scores["crps"] == pytest.approx(scoringrules.crps_t(truths, 4, loc, scale, backend="numpy").mean())
    low, high = scipy.stats.t(4, loc, scale).interval(0.5)
    assert scores["coverage"][0.5] == pytest.approx(np.mean((low < truths) & (truths < high)))


@pytest.mark.slow
def test_a_large_output_is_scored_through_subsets_of_its_entries():
    """Between two independent standard normals, ‖X − y‖² is 2S, and |Xᵢ − Xⱼ| is half normal."""
    size = 40_000
    g = lrd.LowRankGaussian(torch.zeros(size), torch.zeros(size, 0), torch.ones(size))
    scores, gaps = lrd.score(g, draws(g, 1)[0]), scipy.stats.halfnorm(scale=2**0.5)
    assert scores["energy"] == pytest.approx((2 * size) ** 0.5 / 2, rel=0.02)
    assert scores["variogram"] == pytest.approx(size**2 * (gaps.mean() - gaps.expect(np.sqrt) ** 2), rel=0.03)


def test_torchs_own_distributions_score_alike():
    g = gaussian()
    truth = draws(g, 3, 9)
    same = [
        distributions.MultivariateNormal(g.mean, dense(g)),
        distributions.LowRankMultivariateNormal(g.loc, g.cov_factor, g.cov_diag),
    ]
    for name in ("nll", "crps", "rmse"):
        for other in same:
            assert lrd.score(other, truth)[name] == pytest.approx(lrd.score(g, truth)[name])
        normal = lrd.score(distributions.Normal(g.mean, g.stddev), truth)
        assert normal[name] == pytest.approx(lrd.score(g.independent(), truth)[name])
    laplace = lrd.score(distributions.Laplace(g.mean, g.stddev), truth[0])
    crps = scoringrules.crps_laplace(truth[0].numpy(), g.mean.numpy(), g.stddev.numpy(), backend="numpy")
    assert laplace["crps"] == pytest.approx(crps.mean(), rel=0.05)
    assert laplace["nll"] == pytest.approx(-scipy.stats.laplace(g.mean, g.stddev).logpdf(truth[0]).sum())


@pytest.mark.slow
def test_coverage_is_right_for_the_true_law_and_too_low_for_regions_without_correlations():
    g = lrd.LowRankGaussian(torch.zeros(64), torch.ones(64, 1), torch.full((64,), 0.5))
    truths = draws(g, 120).view(-1, 8, 8)
    right = lrd.score(draws(g, 100, 2).view(-1, 1, 8, 8).expand(-1, 120, -1, -1), truths, shape=(8, 8))
    for held in (right["coverage"], *right["region_coverage"].values()):
        assert held[0.9] == pytest.approx(0.9, abs=0.08)
    wrong = lrd.score(g.independent(), truths[:15])
    assert wrong["region_coverage"][64][0.9] < 0.5 < wrong["coverage"][0.9]
    assert len(right.plot().axes[0].lines) == 2 + len(right["region_coverage"])


def test_sparsification_is_zero_for_the_oracle_and_largest_for_its_reverse():
    errors = torch.linspace(0.1, 2, 100)

    def area(stddev):
        return lrd.score(distributions.Normal(torch.zeros(100), stddev), errors)["sparsification"]

    assert area(errors) == pytest.approx(0, abs=1e-9)
    kept = [(errors[k:].mean() - errors[: 100 - k].mean()) / errors.mean() for k in range(100)]
    assert area(errors.flip(0)) == pytest.approx(float(np.mean(kept)), rel=1e-5)
    assert 0 < area(torch.ones(100)) < area(errors.flip(0))


def test_missing_entries_are_left_out():
    g, hidden = gaussian(), np.arange(12) % 3 == 0
    truth = draws(g, 1)[0].numpy()
    wanted = lrd.score(g.marginal(torch.from_numpy(~hidden)), truth[~hidden])
    for target in (np.where(hidden, np.nan, truth), np.ma.masked_array(truth, hidden)):
        for name in ("nll", "crps", "rmse", "sparsification", "coverage"):
            assert lrd.score(g, target)[name] == pytest.approx(wanted[name])


@pytest.mark.parametrize(
    ("prediction", "target", "options", "message"),
    [
        (gaussian(), np.zeros(11), {}, "12 entries"),
        (gaussian(), np.full(12, np.nan), {}, "no entry"),
        (gaussian(), np.full(12, np.inf), {}, "infinite"),
        (gaussian(), np.zeros(12), {"levels": [90]}, "between 0 and 1"),
        (np.zeros((5, 3, 4)), np.zeros((4, 3)), {}, "one sample a row"),
        (np.full((5, 3), np.nan), np.zeros(3), {}, "NaN"),
        ([gaussian()] * 2, np.zeros((3, 12)), {}, "2 predictions"),
    ],
)
def test_bad_input_is_named(prediction, target, options, message):
    with pytest.raises(lrd.LrdError, match=message):
        lrd.score(prediction, target, **options)


def test_a_few_samples_of_the_right_distribution_have_the_right_fair_coverage():
    truth, *members = torch.randn(11, 64, 64, generator=torch.Generator().manual_seed(0))
    for samples in (torch.stack(members), [member.numpy() for member in members]):
        coverage = lrd.score(samples, truth, fair=True)["coverage"]
        assert coverage == pytest.approx({0.5: 0.5, 0.8: 0.8}, abs=0.025)


@pytest.mark.parametrize("hidden", [None, (1, 4, 2, 6)])
def test_a_true_picture_may_be_bytes_with_its_channels_last(hidden):
    task = lrd.Task("inpainting", (3, 6, 8), 3, hidden) if hidden else lrd.Task("colorization", (1, 6, 8), 3)
    head = lrd.LowRankHead(task.feature_channels, 3, rank=2)
    model = lrd.Model.from_parts(task, torch.nn.Dropout(0.1), head)
    pictures = torch.randint(256, (2, 3, 6, 8), generator=torch.Generator().manual_seed(0)).byte()
    u = model.predict(task.input_from(pictures / 255), samples=2)
    wanted = -u.joint.log_prob(task.select(pictures / 255))
    assert lrd.score(u, pictures.movedim(1, -1).numpy())["nll"] == pytest.approx(float(wanted.mean()))
    assert lrd.score(u[1], pictures[1])["nll"] == pytest.approx(float(wanted[1]))
