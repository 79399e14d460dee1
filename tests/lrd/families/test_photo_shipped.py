"""The three shipped photo models on the gallery, which was never trained on. None of this needs the trunk."""

import numpy as np
import pytest
import torch

import lrd
from lrd import exploring
from lrd.nn.pretrained import TrunkSource
from lrd.scoring import evaluation
from lrd.storage.shipped import shipped_evaluation
from lrd.tasks.photo.base import PhotoTask

NAMES = ("photo-colorization", "photo-inpainting", "photo-flow")
SMALL = {"samples": 8, "max_pixels": 96 * 128}


@pytest.fixture(autouse=True)
def no_trunk(monkeypatch):
    monkeypatch.setattr(TrunkSource, "load", lambda *_: pytest.fail("the gallery asked for the trunk"))


@pytest.fixture(scope="module")
def gallery():
    """For a model's name: each sample's prediction, its diagonal head's, and its truth."""
    made = {}

    def predictions(name):
        if name not in made:
            model, examples = lrd.load(name), lrd.shipped_examples(name).values()
            # Reduced further, the flow's thin objects are all edge.
            options = SMALL | ({"max_pixels": 192 * 256} if name == "photo-flow" else {})
            both = [(model.predict_both(e.input, rank=64, **options), e.truth) for e in examples]
            made[name] = [(u, d, u.task.select(u.task.truth_from(truth))) for (u, d), truth in both]
        return made[name]

    return predictions


def rms(errors):
    return float(errors.square().mean().sqrt())


@pytest.mark.parametrize("name", NAMES)
def test_the_card_and_the_results_belong_to_the_weights(name):
    model, report = lrd.load(name), shipped_evaluation(name)
    assert isinstance(model.task, PhotoTask) and "research use" in model.card["data"]["credit"]
    assert model.card["limits"] and " /" not in model.card["command"]
    assert model.card["architecture"]["trunk_sha256"] == TrunkSource.sha256
    assert report["weights"] == model.digest()
    nlls = report["per_example"]["nll"]
    assert np.mean(np.less(nlls["joint"], nlls["diagonal"])) > 0.9
    assert model.calibration.df and model.baseline_calibration.df
    assert report["gain"]["diagonal"]["mean"] > 2 * report["gain"]["diagonal"]["standard_error"]
    for kind in ("pixels", "regions"):
        assert report["coverage"][kind]["joint"] == pytest.approx(evaluation.LEVELS, abs=0.05)
    assert min(report["error"], key=lambda row: report["error"][row]["rmse"]) == "model"


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_correlations_make_the_truth_likelier(gallery, name):
    gains = [float(u.joint.log_prob(y) - d.joint.log_prob(y)) for u, d, y in gallery(name)]
    assert np.median(gains) > 0 and np.mean(gains) > 0


@pytest.mark.slow
def test_colour_beats_grey_and_ten_hints_halve_the_error(gallery):
    errors = []
    for u, _, target in gallery("photo-colorization"):
        truth = u.task.to_image(target)
        hints = {pixel: truth[:, *pixel] for pixel in exploring.suggested_pixels(u.joint, u.task, 10)}
        told = exploring.reveal(u.joint, u.task, hints)
        errors.append(
            [rms(truth - lrd.Prediction.of(u).input), rms(target - u.mean), rms(target - told.mean)]
        )
    grey, mean, hinted = np.mean(errors, 0)
    assert mean < grey and hinted < grey / 2


def test_a_hint_spreads_over_its_object_and_spares_the_wall():
    u = lrd.load("photo-colorization").predict(
        lrd.shipped_examples("photo-colorization")["van"].input, **SMALL
    )
    height, width = u.shape[1:]
    door, side, wall = ((int(y * height), int(x * width)) for y, x in ((0.6, 0.6), (0.75, 0.2), (0.1, 0.92)))
    blue = exploring.with_brightness(torch.tensor([0.0, 0.55, 0.85]), lrd.Prediction.of(u).input[0, *door])
    change = u.task.to_image(exploring.reveal(u.joint, u.task, {door: blue}).mean - u.mean)
    bluer = change[2] - change[0]
    assert bluer[side] > 0.15 and bluer[side] > 2 * abs(bluer[wall])


@pytest.mark.slow
def test_repairs_beat_biharmonic_ones(gallery):
    ours, classical = [], []
    for u, _, target in gallery("photo-inpainting"):
        ours.append(rms(target - u.mean))
        classical.append(rms(target - u.task.baselines(lrd.Prediction.of(u).input)["biharmonic"]))
    assert np.mean(ours) < 0.95 * np.mean(classical)


def test_a_repair_never_reads_what_is_hidden():
    model, example = lrd.load("photo-inpainting"), lrd.shipped_examples("photo-inpainting")["lake"]
    hidden = example.input.isnan().any(0)
    first, second = (
        model.predict(x, mask=hidden, **SMALL).joint for x in (example.truth, example.truth.where(~hidden, 1))
    )
    assert torch.equal(first.mean, second.mean) and torch.equal(first.cov_factor, second.cov_factor)


@pytest.mark.slow
def test_flow_is_far_better_than_none_and_its_directions_are_not_noise(gallery):
    ours, zero = [], []
    for u, _, target in gallery("photo-flow"):
        ours.append(u.task.errors(target - u.mean)["endpoint"])
        zero.append(u.task.errors(target)["endpoint"])
        for field in u.task.to_image(exploring.direction_steps(u.joint, 3)):
            assert rms(field.diff(dim=-1)) < 0.5 * rms(field)  # white noise gives 1.41
    assert np.mean(ours) < 0.6 * np.mean(zero)


def test_a_saved_copy_still_needs_no_trunk_for_the_gallery(tmp_path):
    model, van = lrd.load("photo-colorization"), lrd.shipped_examples("photo-colorization")["van"].input
    model.save(tmp_path)
    assert torch.equal(lrd.load(tmp_path).predict(van, **SMALL).mean, model.predict(van, **SMALL).mean)
