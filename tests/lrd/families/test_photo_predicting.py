"""What holds for a photo model whatever its weights."""

import math

import pytest
import torch

import lrd
from lrd import exploring
from lrd.data.pictures import to_grey
from lrd.figure import overview_bytes
from lrd.rendering import Renderer

NAMES = ("photo-colorization", "photo-inpainting", "photo-flow")


def holes(height, width):
    mask = torch.zeros(height, width, dtype=torch.bool)
    mask[: height // 4, : width // 5] = mask[height // 2, 3:-3] = mask[-1, -1] = True
    return mask


@pytest.fixture
def predict(untrained, picture):
    def run(name, height, width, **settings):
        rgb = picture(height, width)
        x = {"photo-colorization": to_grey(rgb), "photo-flow": torch.cat([rgb, rgb.roll(2, -1)])}.get(
            name, rgb
        )
        mask = holes(height, width) if name == "photo-inpainting" else None
        return untrained[name].predict(x, mask=mask, **{"samples": 6, "rank": 8} | settings)

    return run


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [(64, 64), (67, 101), (16, 700), (300, 21)])
def test_any_shape_is_predicted_at_its_own_size(predict, name, size):
    u = predict(name, *size)
    pixels = int(holes(*size).sum()) if name == "photo-inpainting" else math.prod(size)
    channels = 2 if name == "photo-flow" else 3
    assert (u.joint.size, u.joint.rank, u.task.size) == (channels * pixels, 8, channels * pixels)
    assert u.joint.log_prob(u.mean).isfinite()
    assert u.full_size().shape == (channels, *size)


@pytest.mark.parametrize("name", NAMES)
def test_truncation_keeps_the_variances_and_the_parts_add_up(predict, name):
    u = predict(name, 70, 90)
    whole = u.with_rank(None).joint
    for variance in (
        u.joint.variance,
        u.aleatoric.variance + u.epistemic.variance,
        u.with_rank((2, 2)).joint.variance,
    ):
        torch.testing.assert_close(variance, whole.variance, rtol=1e-3, atol=1e-8)
    assert u.epistemic.variance.sum() > 0
    # Truncating on the grid loses next to nothing against an SVD in the pixels.
    assert u.joint.cov_factor.square().sum() > 0.97 * whole.truncate(8).cov_factor.square().sum()
    baseline = predict(name, 70, 90, head="diagonal").joint
    assert baseline.rank == 0
    assert torch.equal(baseline.mean, u.mean)


def test_a_seed_repeats_and_the_global_one_is_left_alone(predict):
    before = torch.get_rng_state()
    first, again, other = (predict("photo-colorization", 64, 64, seed=seed).mean for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_colour_leaves_the_grey_alone_at_any_size(predict, picture):
    u = predict("photo-colorization", 150, 200, max_pixels=75 * 100)
    assert u.task.output_shape == (3, 75, 100)
    assert to_grey(u.task.to_image(u.joint.cov_factor.T)).abs().max() < 1e-5
    torch.testing.assert_close(to_grey(u.full_size()), to_grey(picture(150, 200)), atol=1e-4, rtol=0)


def test_flow_is_in_the_pixels_of_its_own_size(predict):
    u = predict("photo-flow", 150, 200, max_pixels=75 * 100)
    assert float(u.full_size()[0].mean() / u.task.to_image(u.mean)[0].mean()) == pytest.approx(2, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("max_pixels", [10**6, 64 * 64])
@pytest.mark.parametrize("secret", [0.0, 1.0, math.nan, 1e9])
def test_no_hidden_pixel_is_read_and_no_visible_one_changed(untrained, picture, max_pixels, secret):
    rgb, mask = picture(100, 130), holes(100, 130)
    first, second = (
        untrained["photo-inpainting"].predict(x, 4, 4, mask=mask, max_pixels=max_pixels)
        for x in (rgb, rgb.masked_fill(mask, secret))
    )
    assert torch.equal(first.joint.cov_factor, second.joint.cov_factor)
    assert torch.equal(first.full_size(), second.full_size())
    assert torch.equal(first.full_size()[:, ~mask], rgb[:, ~mask])


@pytest.mark.parametrize("hidden", ["one", "all but one", "speckle"])
def test_extreme_masks(untrained, picture, hidden):
    one = torch.arange(200 * 200).view(200, 200) == 777
    mask = {"one": one, "all but one": ~one, "speckle": torch.arange(200 * 200).view(200, 200) % 3 == 0}[
        hidden
    ]
    joint = untrained["photo-inpainting"].predict(picture(200, 200), 4, mask=mask).joint
    assert joint.size == 3 * mask.sum()
    assert joint.entropy().isfinite()


def test_frames_with_nothing_to_track(untrained):
    assert untrained["photo-flow"].predict(torch.full((6, 64, 80), 0.5), 2).joint.entropy().isfinite()


def test_bytes_numpy_and_channels_last_are_the_same_input(untrained, picture):
    pixels, mask, model = (picture(64, 80) * 255).byte(), holes(64, 80), untrained["photo-inpainting"]
    other = model.predict(pixels.permute(1, 2, 0).numpy(), 2, mask=mask.numpy().astype("uint8") * 255)
    torch.testing.assert_close(other.mean, model.predict(pixels / 255, 2, mask=mask).mean)


@pytest.mark.parametrize(
    ("name", "x", "settings", "cause"),
    [
        ("photo-colorization", torch.zeros(3, 64, 64), {}, r"\(1, H, W\)"),
        ("photo-colorization", [torch.zeros(1, 64, 64), torch.zeros(1, 64, 65)], {}, "share one size"),
        ("photo-colorization", torch.zeros(1, 8, 64), {}, "at least 16"),
        ("photo-colorization", torch.full((1, 64, 64), 255.0), {}, "0..1"),
        ("photo-colorization", torch.full((1, 64, 64), math.nan), {}, "NaN"),
        ("photo-colorization", torch.zeros(1, 64, 64), {"mask": holes(64, 64)}, "takes no mask"),
        ("photo-colorization", torch.zeros(1, 64, 64), {"max_pixels": 5}, "max_pixels"),
        ("photo-inpainting", torch.zeros(3, 64, 64), {}, "needs a mask"),
        ("photo-inpainting", torch.zeros(3, 64, 64), {"mask": holes(64, 65)}, "mask has shape"),
        ("photo-inpainting", torch.zeros(3, 64, 64), {"mask": torch.zeros(64, 64)}, "hides no pixel"),
        ("photo-inpainting", torch.zeros(3, 64, 64), {"mask": torch.ones(64, 64)}, "hides every pixel"),
        ("photo-inpainting", torch.zeros(3, 64, 64), {"mask": holes(64, 64) / 2}, "between hidden and"),
    ],
)
def test_bad_input_is_named(untrained, name, x, settings, cause):
    with pytest.raises(lrd.LrdError, match=cause):
        untrained[name].predict(x, **settings)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_prediction_is_compact_and_the_same(predict, name):
    u = predict(name, 200, 300)
    content = lrd.Prediction.of(u).to_bytes()
    loaded = lrd.load_prediction(content)
    assert loaded.task == u.task
    for part in ("joint", "aleatoric", "epistemic"):
        ours, theirs = getattr(loaded.uncertainty, part), getattr(u, part)
        torch.testing.assert_close(
            (ours.loc, ours.cov_factor, ours.cov_diag), (u.mean, theirs.cov_factor, theirs.cov_diag)
        )
    assert len(content) < 3 * u.joint.cov_factor.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("name", ["photo-colorization", "photo-inpainting"])
def test_calibrating_undoes_a_known_error_of_scale_and_survives_a_file(untrained, picture, name):
    model, generator, inputs, targets = untrained[name], torch.Generator().manual_seed(0), [], []
    for seed in range(12):
        rgb = 0.4 + 0.2 * picture(40, 48 + seed, seed)
        x = to_grey(rgb) if name == "photo-colorization" else rgb.masked_fill(holes(40, 48 + seed), math.nan)
        u = model.predict(x, 2)
        inputs.append(x)
        targets.append(u.task.to_image(u.mean + 0.2 * (u.joint.sample(generator=generator) - u.mean), rgb))
    calibrated = model.calibrated(inputs, targets, samples=2)
    factor_scale, diagonal_scale = calibrated.calibration.factor_scale, calibrated.calibration.diagonal_scale
    assert (factor_scale, diagonal_scale) == (pytest.approx(0.2, rel=0.4), pytest.approx(0.2, rel=0.03))

    saved = lrd.Prediction.of(calibrated, x, targets[-1], samples=2).to_bytes()
    for found in (calibrated.predict(x, 2), lrd.load_prediction(saved).uncertainty):
        torch.testing.assert_close(found.joint.cov_factor, factor_scale * u.joint.cov_factor)
        torch.testing.assert_close(found.joint.cov_diag, diagonal_scale**2 * u.joint.cov_diag)
        assert found.interval()[0].shape == found.shape
    baselines = (calibrated.predict(x, 2, head="diagonal").joint for x in inputs)
    scores = [
        (model.task.for_input(x).select(y) - g.mean) / g.stddev
        for x, y, g in zip(inputs, targets, baselines, strict=True)
    ]
    assert float(torch.cat(scores).square().mean()) == pytest.approx(1, rel=1e-3)


def test_without_its_trunk_a_model_reads_features_of_zero(untrained, picture, monkeypatch, tmp_path):
    model, rgb, mask = untrained["photo-inpainting"], picture(64, 80), holes(64, 80)
    alone = model.without_trunk().predict(rgb, 2, mask=mask).mean
    assert not torch.equal(alone, model.predict(rgb, 2, mask=mask).mean)
    model.without_trunk().save(tmp_path)
    torch.testing.assert_close(lrd.load(tmp_path).predict(rgb, 2, mask=mask).mean, alone)
    trunk = model.networks[0].trunk()
    monkeypatch.setattr(model.networks[0], "trunk", lambda: lambda pictures: 0 * trunk(pictures))
    torch.testing.assert_close(alone, model.predict(rgb, 2, mask=mask).mean)
    with pytest.raises(lrd.LrdError, match="not trained to do without"):
        untrained["photo-colorization"].without_trunk()


def test_the_trunk_passes_once_over_a_picture_and_again_over_any_other(untrained, picture, monkeypatch):
    model, grey = untrained["photo-colorization"], picture(64, 80)[:1].clone()
    passes, trunk = [], model.networks[0].trunk()

    def counted(pictures):
        passes.append(1)
        return trunk(pictures)

    monkeypatch.setattr(model.networks[0], "trunk", lambda: counted)
    first = model.predict(grey, 2).mean
    model.networks[0].novelty_features(grey[None])
    assert torch.equal(model.predict(grey, 2).mean, first) and len(passes) == 1
    grey[0, 30, 30] = 1 - grey[0, 30, 30].round()
    model.predict(grey, 2)
    assert len(passes) == 2


def test_exploring_and_drawing_follow_a_mask(predict, picture):
    u = predict("photo-inpainting", 64, 80)
    task, truth = u.task, picture(64, 80)
    pixel = exploring.most_informative_pixel(u.joint, task)
    assert holes(64, 80)[pixel]
    told = exploring.reveal(u.joint, task, {pixel: truth[:, *pixel]})
    torch.testing.assert_close(task.to_image(told.mean)[:, *pixel], truth[:, *pixel])
    assert not exploring.is_predicted(task, (40, 40))
    prediction = lrd.Prediction.of(u, truth=truth)
    assert (Renderer.of(prediction).whole(u.mean) == truth)[:, ~task.mask].all()
    assert overview_bytes(prediction, "png").startswith(b"\x89PNG")


def test_suggested_pixels_are_the_greedy_choice(predict):
    u = predict("photo-inpainting", 64, 80)
    gaussian, chosen = u.joint, []
    for _ in range(3):
        chosen.append(exploring.most_informative_pixel(gaussian, u.task, chosen))
        gaussian = exploring.reveal(gaussian, u.task, {chosen[-1]: [0.5] * 3})
    assert exploring.suggested_pixels(u.joint, u.task, 3) == chosen
    assert chosen[0] not in exploring.suggested_pixels(u.joint, u.task, 3, skip=chosen[:1])


def test_suggestions_in_a_large_picture_are_nearly_the_best(predict):
    u = predict("photo-colorization", 128, 192)
    removed = exploring.PixelChooser(u.joint, u.task, u.task.size).variance_removed().view(128, 192)
    assert removed[exploring.suggested_pixels(u.joint, u.task, 1)[0]] > 0.97 * removed.max()
