"""Training a mixture on pictures with a known truth, and what its predictions and the shipped one's hold."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.distributions.calibration import Calibration
from lrd.families.mixture.wide import low_rank_forms
from lrd.revealing import MixtureRevealer

TASK = lrd.Task("inpainting", (1, 8, 8), 1, (0, 4, 0, 8))
RECIPE = lrd.Recipe(
    TASK,
    lrd.MixtureArchitecture(components=2, rank=1, width=16),
    steps=150,
    batch_size=32,
    learning_rate=0.01,
)
FOUR, SEVEN = (lrd.shipped_examples("mnist-inpainting")[name].input for name in ("test-4", "test-0"))


def bars(count):
    """A bar of varying brightness at the top left or, a quarter of the time, the top right."""
    rng, images = np.random.default_rng(0), np.zeros((count, 8, 8), np.uint8)
    for image in images:
        start = 5 if rng.random() < 0.25 else 1
        image[:4, start : start + 2] = rng.integers(150, 250)
        image[4:] = rng.integers(0, 20, (4, 8))
    return images


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixture")
    np.savez(folder / "bars.npz", images=bars(200))
    lrd.train(RECIPE, folder / "bars.npz", folder / "model")
    return folder


@pytest.fixture(scope="module")
def shipped():
    return lrd.load("mnist-inpainting", method="mixture")


def dense(gaussian):
    return gaussian.cov_factor @ gaussian.cov_factor.T + gaussian.cov_diag.diag()


@pytest.mark.slow
def test_training_finds_both_modes_and_their_weights(folder):
    picture = torch.from_numpy(bars(1)) / 255
    u = lrd.load(folder / "model").predict(picture)
    mixture, target = u.mixture.heaviest(2), TASK.select(picture)
    assert float(mixture.weights[0]) == pytest.approx(0.75, abs=0.12)
    assert mixture.components.loc[:, [1, 5]].round().tolist() == [[1, 0], [0, 1]]
    assert mixture.log_prob(target) > u.joint.log_prob(target)


@pytest.mark.slow
def test_a_trained_model_has_a_novelty_and_a_wide_gaussian_and_is_not_trained_twice(folder):
    model, picture = lrd.train(RECIPE, folder / "bars.npz", folder / "model"), torch.from_numpy(bars(1)) / 255
    assert model.familiarity.share_below(model.novelty(1 - picture)) == 1
    assert model.novelty(picture) < model.novelty(1 - picture)
    assert lrd.load(folder / "model", method="wide").predict(picture).joint.size == 32
    with pytest.raises(lrd.LrdError, match="steps = 150"):
        lrd.train(replace(RECIPE, steps=5), folder / "bars.npz", folder / "model")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: replace(RECIPE, architecture=replace(RECIPE.architecture, components=500)), "too few"),
        (lambda: replace(RECIPE, architecture=replace(RECIPE.architecture, labels=(1, 2))), "idx files"),
        (lambda: replace(RECIPE, task=TASK.resized(128, 128)), "at most 2,048"),
        (lambda: replace(RECIPE, augmentation="free"), "no setting augmentation"),
        (
            lambda: replace(RECIPE, architecture=lrd.UNetArchitecture(method="mixture")),
            "needs a mixture's network",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused_by_cause(folder, change, cause):
    with pytest.raises(lrd.LrdError, match=cause):
        lrd.train(change(), folder / "bars.npz", folder / "refused")


@pytest.mark.parametrize("calibration", [Calibration(), Calibration(1.5, 0.7)])
def test_the_joint_is_the_mixtures_moment_match(shipped, calibration):
    u = shipped.with_calibration(calibration).predict(FOUR, samples=8, rank=None)
    assert_close(u.joint.mean, u.mixture.mean)
    assert_close(dense(u.joint), dense(u.mixture.moment_matched()))
    assert 0 < u.epistemic.variance.sum() < 0.2 * u.aleatoric.variance.sum()


def test_the_two_parts_are_those_of_the_weight_samples(shipped):
    network, x = shipped.networks[0], shipped.task.visible(FOUR)
    mixture, drawn_weights = network.averaged_mixture(x, 4, torch.Generator().manual_seed(0))
    means = drawn_weights @ mixture.components.loc
    assert_close(dense(shipped.predict(FOUR, samples=4, rank=None).epistemic), means.T.cov(correction=0))


@pytest.mark.slow
def test_a_score_rates_the_mixture_and_not_its_moment_match(shipped):
    u, target = shipped.predict(FOUR, samples=8), shipped.task.select(FOUR)
    assert isinstance(u.distribution, lrd.LowRankMixture)
    assert lrd.score(u, FOUR)["nll"] == pytest.approx(-float(u.distribution.log_prob(target)), rel=1e-6)
    assert lrd.score(u, FOUR)["nll"] < lrd.score(u.joint, target)["nll"] - 50


def test_a_batch_has_a_mixture_for_each_input(shipped):
    batch = shipped.predict(torch.stack([FOUR, SEVEN]), samples=2, rank=0)
    alone = shipped.predict(FOUR, samples=2).mixture
    assert batch.mixture.batch_shape == (2,)
    assert_close(batch[0].mixture.weights, alone.weights)
    assert_close(batch.with_rank(1).mixture.mean, batch.mean)


def test_revealing_a_digit_moves_the_weight_to_it(shipped):
    mixture, task = shipped.predict(FOUR).mixture, shipped.task
    revealer, told = MixtureRevealer(mixture, task), {}
    for _ in range(12):
        pixel = revealer.given(told).suggested
        told[pixel] = [float(FOUR[0, *pixel])]
    revealed = revealer.given(told)
    before, after = ({a.label: a.weight for a in m.alternatives()} for m in (mixture, revealed.mixture))
    assert len(told) == 12 and len(before) == 10 and after["4"] > max(0.9, before["4"])
    target = task.select(FOUR)
    assert revealed.correlated.rms_error(target) < 0.8 * revealed.independent.rms_error(target)


def test_the_wide_gaussian_keeps_the_variances_and_beats_the_moment_match(shipped):
    wide = lrd.load("mnist-inpainting", method="wide").uncalibrated().predict(SEVEN).joint
    mixture, target = shipped.predict(SEVEN).mixture, shipped.task.select(SEVEN)
    assert wide.rank == 256 and wide.cov_diag.min() >= 0.999e-4
    assert_close(wide.variance, mixture.variance, rtol=0.01, atol=1e-4)
    assert wide.log_prob(target) > mixture.moment_matched().log_prob(target)


def test_the_command_saves_the_wide_gaussian_whole_unless_it_is_given_a_rank(tmp_path):
    Image.fromarray((255 * SEVEN[0]).byte().numpy()).save(tmp_path / "7.png")
    out = tmp_path / "wide.safetensors"
    command = ["predict", "mnist-inpainting", str(tmp_path / "7.png"), "--method", "wide", "--out", str(out)]
    for flags, rank in (([], 256), (["--rank", "64"], 64)):
        assert main(command + flags) == 0
        assert lrd.load_prediction(out).uncertainty.joint.rank == rank


def test_the_low_rank_form_recovers_a_covariance_that_has_one():
    factor = torch.randn(30, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    covariance = factor @ factor.T + 0.02 / 0.98 * factor.square().sum(1).diag() + 1e-4 * torch.eye(30)
    none, three = low_rank_forms(factor[:, 0], covariance, [0, 3])
    assert_close(dense(three), covariance)
    assert_close(dense(none), covariance.diag().diag())
