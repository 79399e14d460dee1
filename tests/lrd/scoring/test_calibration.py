"""Scaling, tails and split conformal intervals, on errors whose law is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch

import lrd
from lrd.distributions.calibration import TABLE_LEVELS, UNCALIBRATED, Calibration
from lrd.posterior.combining import Parts
from lrd.scoring.calibration import calibrate, conformal_widths

SHAPE, LEVELS = (8, 8), (0.5, 0.8, 0.9, 0.99)
ROWS = torch.linspace(-1, 1, 8).repeat_interleave(8)
STATED = lrd.LowRankGaussian(torch.zeros(64), torch.stack([torch.ones(64), ROWS], 1), torch.ones(64))
PREDICTION = lrd.Uncertainty(
    Parts.of(STATED), task=lrd.Task("regression", (1, *SHAPE), 1), output_shape=SHAPE
)


def calibration_on(truths):
    return calibrate((PREDICTION, PREDICTION.with_rank(0), truth) for truth in truths)[0]


def errors(count, seed, factor_scale, diagonal_scale, degrees=None):
    rng = np.random.default_rng(seed)
    draw = rng.standard_normal if degrees is None else lambda size: rng.standard_t(degrees, size)
    shared, own = draw((count, 2)) @ STATED.cov_factor.numpy().T, draw((count, 64))
    return torch.from_numpy(factor_scale * shared + diagonal_scale * own).view(count, *SHAPE)


@pytest.mark.slow
def test_the_two_scales_are_recovered():
    found = calibration_on(errors(400, 0, 3.0, 0.5))
    assert (found.factor_scale, found.diagonal_scale) == pytest.approx((3.0, 0.5), rel=0.08)
    assert found.df > 100 and found.tail_scale == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_both_heads_get_the_tails_of_errors_that_are_easy_or_hard_as_a_whole():
    law = scipy.stats.multivariate_t(shape=4 * np.eye(64), df=5, seed=0)
    truths = torch.from_numpy(law.rvs(300)).view(-1, *SHAPE)
    alone = replace(PREDICTION, parts=Parts.of(STATED.truncate(0, update_diagonal=False)))
    for found in calibrate((alone, alone, truth) for truth in truths):
        assert found.df == pytest.approx(5, rel=0.25)
        assert found.tail_scale * found.diagonal_scale == pytest.approx(2, rel=0.06)
        nll = -replace(alone, calibration=found).distribution.log_prob(truths.flatten(1)).mean()
        assert -law.logpdf(truths.flatten(1)).mean() - 0.05 < nll <= -law.logpdf(truths.flatten(1)).mean()


WIDTHS = tuple(scipy.stats.laplace.interval(level)[1] for level in TABLE_LEVELS)


@pytest.mark.parametrize(
    ("calibration", "law"),
    [
        (UNCALIBRATED, scipy.stats.norm()),
        (Calibration(df=4, tail_scale=0.5), scipy.stats.t(4, scale=0.5)),
        (Calibration(2, 3, (1,), (WIDTHS,), df=4), scipy.stats.laplace()),
    ],
)
def test_an_entrys_quantiles_probabilities_and_intervals_agree(calibration, law):
    u, levels = replace(PREDICTION, calibration=calibration), np.array([0, 0.05, 0.25, 0.5, 0.95, 0.995, 1])
    quantiles = u.shaped.quantile(levels)
    np.testing.assert_allclose((quantiles / u.shaped.stddev)[:, 2, 3], law.ppf(levels), rtol=1e-5)
    np.testing.assert_allclose(u.shaped.cdf(quantiles)[:, 2, 3], levels, atol=1e-4)
    torch.testing.assert_close(u.interval(0.9), (quantiles[1], quantiles[4]))
    drawn = u.distribution.sample((2,), torch.Generator().manual_seed(0))
    assert torch.equal(u.shaped.sample(2).flatten(1), drawn)
    assert torch.equal(u.shaped.log_prob(drawn.view(2, *SHAPE)), u.distribution.log_prob(drawn))


@pytest.mark.slow
def test_conformal_intervals_hold_at_every_level_under_heavy_tails():
    found = calibration_on(errors(600, 0, 0.4, 2.0, degrees=3))
    shaped, fresh = replace(PREDICTION, calibration=found), errors(20_000, 1, 0.4, 2.0, degrees=3)
    region = torch.zeros(SHAPE, dtype=torch.bool)
    region[2:6, 1:5] = True
    means = fresh[:, region].mean(1)
    for level in LEVELS:
        low, high = shaped.interval(level)
        assert float(((low <= fresh) & (fresh <= high)).double().mean()) == pytest.approx(level, abs=0.01)
        low, high = shaped.region_interval(region, level)
        assert float(((low <= means) & (means <= high)).double().mean()) == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize("count", [19, 50, 99])
def test_one_score_an_example_gives_the_textbook_order_statistic(count):
    scores = np.random.default_rng(count).exponential(size=count)
    for level in (0.5, 0.8, 0.9):
        wanted = np.sort(scores)[math.ceil((count + 1) * level - 1e-9) - 1]
        assert conformal_widths(list(scores[:, None]), [level]) == pytest.approx([wanted])


def test_a_shipped_model_calibrates_saves_and_keeps_its_mean(tmp_path):
    model = lrd.load("mnist-inpainting").with_calibration(UNCALIBRATED)
    examples = list(lrd.shipped_examples("mnist-inpainting").values())
    inputs, truths = (torch.stack([getattr(e, part) for e in examples[:6]]) for part in ("input", "truth"))
    before = model.predict(inputs[0], 4)
    model.calibrated(inputs, truths, samples=4).save(tmp_path)
    after = lrd.load(tmp_path).predict(inputs[0], 4)
    assert after.calibration.examples == 6
    assert torch.equal(after.mean, before.mean)
    assert not torch.equal(after.joint.variance, before.joint.variance)
    assert torch.equal(model.predict(inputs[0], 4).joint.variance, before.joint.variance)
    assert after.interval(0.5)[0].shape == (1, 20, 28)
    assert isinstance(after.distribution, lrd.LowRankStudentT)
    assert lrd.load(tmp_path).card["format_version"] == 2
    saved, target = lrd.load_prediction(lrd.Prediction.of(after).to_bytes()), model.task.select(truths[0])
    assert saved.uncertainty.distribution.log_prob(target) == after.distribution.log_prob(target)


@pytest.mark.parametrize(
    ("truths", "message"),
    [
        (torch.ones(1, 8, 8), "2 or more"),
        (torch.zeros(5, 8, 8), "no error"),
        (torch.ones(5, 8, 8) / 0, "inf"),
    ],
)
def test_useless_examples_are_named(truths, message):
    with pytest.raises(lrd.LrdError, match=message):
        calibration_on(truths)


@pytest.mark.slow
@pytest.mark.parametrize("noises", [(0.1, 1, 10), (0.1, 10), (0.1, 10, 10)])
def test_region_intervals_follow_the_input(noises):
    """The network states its variances, but not that large errors are shared and small ones cancel."""
    torch.manual_seed(0)

    def examples(noise, count):
        own, shared = torch.randn(count, 65), torch.randn(count, 1)
        errors = {0.1: own.diff() / 2**0.5, 1: own[:, 1:], 10: 0.8 * own[:, 1:] + 0.6 * shared}[noise]
        return torch.full((count, 64), float(noise)), noise * errors

    plain = lrd.from_ensemble([lambda x: (0 * x, x.square())])
    model = plain.calibrated(*map(torch.cat, zip(*(examples(noise, 60) for noise in noises), strict=True)))
    for noise in set(noises):
        x, y = examples(noise, 300)
        u = model.predict(x[0])
        (low, high), means = (
            u.region_interval(torch.eye(4).repeat_interleave(16, 1)),
            y.view(-1, 4, 16).mean(2),
        )
        assert 0.84 < ((low < means) & (means < high)).double().mean() < 0.96
        assert 0.84 < lrd.score(u, y[:60])["region_coverage"][16][0.9] < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_fits_region_intervals_follow_the_input_in_any_unit(unit):
    generator = torch.Generator().manual_seed(0)

    def examples(noises):
        own, shared = (torch.randn(len(noises), size, generator=generator) for size in (65, 1))
        noises = noises[:, None]
        errors = torch.where(noises < 1, own.diff() / 2**0.5, 0.8 * own[:, 1:] + 0.6 * shared)
        return noises.expand(-1, 64), unit * noises * errors

    levels = torch.tensor([0.5, 1, 2])
    model = lrd.fit(torch.zeros_like, *examples(levels.repeat(400)), rank=0, steps=80, progress=False)
    for noise in levels:
        x, y = examples(noise.repeat(500))
        low, high = model.predict(x[0]).region_interval(torch.eye(4).repeat_interleave(16, 1))
        means = y.view(-1, 4, 16).mean(2)
        assert 0.8 < ((low < means) & (means < high)).double().mean() < 0.97
