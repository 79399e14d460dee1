"""Gaussians over logits: their masks and areas, their loss, and training on masks."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
import torch
from PIL import Image

import lrd
from lrd.cli import main
from lrd.data.augment import crops_with_masks
from lrd.nn.label_loss import joint_label_nll
from lrd.scoring.calibration import calibrate

TASK = lrd.Task("segmentation", (3, 16, 16), 1)
LOGITS = torch.linspace(-12, 12, 256)


def prediction(shared=1.0):
    u = lrd.combine(LOGITS[None], torch.full((1, 256, 1), shared), torch.full((1, 256), 0.25))
    return replace(u, task=TASK)


def test_masks_have_each_pixels_probability_and_move_together():
    u = prediction()
    masks, wanted = u.sample_labels(4000, seed=0), scipy.stats.norm.cdf(LOGITS / math.sqrt(1.25))
    assert (masks.shape, masks.dtype) == ((4000, 16, 16), torch.bool)
    assert u.probability.flatten().numpy() == pytest.approx(wanted, abs=1e-6)
    assert masks.float().mean(0).flatten().numpy() == pytest.approx(wanted, abs=0.03)
    assert torch.equal(u.labels.flatten(), LOGITS > 0)
    assert torch.equal(u.sample_labels(3, seed=1), u.sample_labels(3, seed=1))
    # The shared draw moves the edge by 255 / 24 pixels for each standard deviation.
    assert u.area_interval(0.9) == pytest.approx((128 - 17.7, 128 + 17.7), abs=2.5)
    assert u.sample_areas().std().item() == pytest.approx(masks.sum((1, 2)).double().std().item(), rel=0.1)


@pytest.mark.parametrize(("pixels", "logit"), [(3000, 0.0), (6000, -2.0), (3000, -3.5), (7, 0.5)])
def test_the_area_of_independent_pixels_is_binomial(pixels, logit):
    """The first two are drawn as a normal, the second at its most skewed. The others go pixel by pixel."""
    logits = lrd.LowRankGaussian(torch.full((pixels,), logit), torch.zeros(pixels, 0), torch.ones(pixels))
    areas = lrd.LabelUncertainty.of(logits, (1, pixels)).sample_areas(count=20_000).numpy()
    counts = np.arange(areas.max() + 1)
    wanted = scipy.stats.binom.cdf(counts, pixels, scipy.stats.norm.cdf(logit))
    assert (areas == areas.round()).all()
    assert scipy.stats.ecdf(areas).cdf.evaluate(counts) == pytest.approx(wanted, abs=0.015)


@pytest.mark.parametrize("noise", [1.0, 0.0])
def test_areas_are_distributed_as_those_of_whole_masks(noise):
    """As the shared draw moves the edge out of the picture, few pixels are left open."""
    loc, factor = torch.linspace(-3, 3, 2000), torch.tensor([3.0, 0.5]).repeat(2000, 1)
    factor[::2, 1] *= -1
    u = lrd.LabelUncertainty.of(lrd.LowRankGaussian(loc, factor, torch.full((2000,), noise)), (40, 50))
    counted = u.sample_labels(5000, seed=1).sum((1, 2))
    assert scipy.stats.ks_2samp(u.sample_areas(count=5000), counted).statistic < 0.03


def test_an_area_within_a_region_counts_only_its_pixels():
    rows = torch.arange(16)[:, None].expand(16, 16)
    assert prediction().area_interval(0.99, rows >= 14) == (32, 32)
    assert prediction().area_interval(0.99, (rows < 2).numpy()) == (0, 0)
    with pytest.raises(lrd.LrdError, match="a region is a mask"):
        prediction().area_interval(0.9, torch.ones(4, 64))


def test_calibration_finds_the_scale_of_the_areas_errors():
    u, masks = prediction(), prediction(2.0).sample_labels(150).float()
    calibration, _ = calibrate((u, u.with_rank(0), mask) for mask in masks)
    assert calibration.factor_scale == pytest.approx(2, rel=0.2)


def test_the_joint_loss_is_the_integral_over_the_shared_draw():
    generator = torch.Generator().manual_seed(0)
    loc, factor, noise = torch.randn(3, 300, generator=generator, dtype=torch.float64)
    signs = (loc + 0.7 * factor + noise).sign()

    def density(z):
        return math.exp(
            100 + scipy.stats.norm.logcdf(signs * (loc + z * factor)).sum()
        ) * scipy.stats.norm.pdf(z)

    wanted = 100 - math.log(scipy.integrate.quad(density, -1, 2.5, epsabs=0, epsrel=1e-4)[0])
    found = joint_label_nll(
        loc[None], factor[None, :, None], torch.ones_like(loc)[None], (signs[None] + 1) / 2
    )
    assert 300 * found.item() == pytest.approx(wanted, abs=0.05)


def test_a_crops_mask_stays_on_its_picture():
    masks = torch.zeros(6, 1, 150, 140)
    masks[..., 30:90, 50:100] = 1
    pictures, cropped = crops_with_masks(masks.expand(-1, 3, -1, -1), masks, torch.Generator().manual_seed(0))
    assert ((pictures[:, :1] > 0.4) == cropped).float().mean() > 0.99


def test_ones_own_masks_train_calibrate_and_evaluate(tmp_path, capsys):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        for number in range(14):
            Image.fromarray(np.uint8(np.arange(256).reshape(16, 16) < 15 * number) * 255).save(
                tmp_path / folder / f"{number}.png"
            )
    data, model, calibrated = ["--data", str(tmp_path)], f"{tmp_path}-model", f"{tmp_path}-calibrated"
    small = ["--size", "16", "--widths", "4,4", "--rank", "2", "--steps", "3"]
    assert main(["train", "nuclei-segmentation", *data, "--out", model, *small]) == 0
    assert main(["calibrate", model, *data, "--samples", "2", "--out", model]) == 1
    assert main(["calibrate", model, *data, "--samples", "2", "--out", calibrated]) == 0
    assert lrd.load(calibrated).calibration.examples == 2
    assert main(["evaluate", calibrated, *data, "--samples", "2", "--out", f"{tmp_path}.json"]) == 0
    assert "Dice" in capsys.readouterr().out
    assert json.loads(tmp_path.with_suffix(".json").read_text())["examples"] == 2


def test_masks_are_scored_as_masks_so_crps_is_the_brier_score():
    u = prediction()
    mask = u.sample_labels(1, seed=5)[0]
    brier = (u.probability - mask.float()).square().mean().item()
    assert lrd.score(u, 255 * mask.byte())["crps"] == pytest.approx(brier, rel=0.15)


def test_fit_gives_ones_own_segmenter_alternative_masks(tmp_path):
    """Each true mask has its edge moved by a shared draw, which the network cannot see."""
    masks = prediction(2.0).sample_labels(460)
    x = LOGITS.view(1, 1, 16, 16).expand(60, -1, -1, -1) / 12
    targets = masks[:60].float()
    targets[::2, 0] = torch.nan

    def network(x):
        return 12 * x

    lrd.fit(network, x, targets, rank=2, steps=40, logits=True, progress=False).save(
        tmp_path, example=(x[0], targets[0])
    )
    model = lrd.load(tmp_path, network=network)
    low, high = model.predict(x[0]).area_interval(0.9)
    areas = masks[60:].sum((1, 2))
    assert 0.8 < ((low <= areas) & (areas <= high)).float().mean() < 0.98
    assert lrd.load_prediction(tmp_path / "example.safetensors").task.kind == "segmentation"
    with pytest.raises(lrd.LrdError, match="logits=True"):
        lrd.fit(network, x[:8], masks[:8], rank=0, steps=0, progress=False)
