"""Label maps of several classes, in one to three dimensions."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.scoring.calibration import calibrate
from lrd.tasks.opening import open_data

TASK = lrd.Task("segmentation", (1, 12, 12), 3)
QUICK = {"logits": True, "rank": 3, "steps": 2, "progress": False}


def bands(shape=(12, 12), scales=(1.0, 1.0, 1.0), biases=(0.0, 0.0, 0.0)):
    """Three bands along the entries. Each class's logits move together, by its scale."""
    place = torch.linspace(-1, 1, int(np.prod(shape)))
    loc = torch.stack([-8 * place - 2, 0 * place, 8 * place - 2]) + torch.tensor(biases)[:, None]
    factor = torch.diag(torch.tensor(scales)).repeat_interleave(len(place), 0)
    return lrd.LowRankGaussian(loc.flatten(), factor, torch.full((loc.numel(),), 0.1))


def prediction(logits):
    return replace(lrd.combine(logits.loc[None], logits.cov_factor[None], logits.cov_diag[None]), task=TASK)


def drawn(logits, count, shape=(12, 12)):
    """Labels by torch's own sampler."""
    torch.manual_seed(0)
    law = torch.distributions.LowRankMultivariateNormal(logits.loc, logits.cov_factor, logits.cov_diag)
    return law.sample((count,)).view(count, 3, *shape).argmax(1)


def areas_of(labels):
    return torch.nn.functional.one_hot(labels.flatten(1), 3).sum(1).double()


def test_probabilities_are_the_orthants_of_each_pixels_margins():
    generator = torch.Generator().manual_seed(0)
    loc, factor = 2 * torch.randn(4, 5, generator=generator), torch.randn(4, 5, 3, generator=generator)
    diag = 0.2 + torch.rand(4, 5, generator=generator)
    masks = lrd.LabelUncertainty.of(
        lrd.LowRankGaussian(loc.flatten(), factor.flatten(0, 1), diag.flatten()), (5,)
    )
    assert_close(masks.probability.sum(0), torch.ones(5))
    for label, pixel in np.ndindex(4, 5):
        behind = np.delete(np.eye(4), label, 0) - np.eye(4)[label]
        covariance = (factor[:, pixel] @ factor[:, pixel].T + diag[:, pixel].diag()).numpy()
        margins = scipy.stats.multivariate_normal(
            behind @ loc[:, pixel].numpy(), behind @ covariance @ behind.T, seed=0
        )
        assert float(masks.probability[label, pixel]) == pytest.approx(margins.cdf(np.zeros(3)), abs=0.02)


def test_samples_are_whole_label_maps_whose_areas_add_up():
    u, wanted = prediction(bands()), areas_of(drawn(bands(), 3000))
    assert (u.shape, u.probability.shape, u.labels.shape) == ((3, 12, 12), (3, 12, 12), (12, 12))
    assert torch.equal(u.labels, u.shaped.mean.argmax(0))
    areas = u.sample_areas(count=3000, seed=1)
    assert torch.equal(areas, areas_of(u.sample_labels(3000, seed=1))) and (areas.sum(1) == 144).all()
    for label in range(3):
        assert scipy.stats.ks_2samp(areas[:, label], wanted[:, label]).statistic < 0.04
        assert u.area_interval(0.8, label=label) == pytest.approx(
            np.quantile(wanted[:, label], [0.1, 0.9]), abs=4
        )
    ratios = wanted[:, 0] / wanted[:, 1:].sum(1)
    assert u.ratio_interval(0, [1, 2], 0.8) == pytest.approx(np.quantile(ratios, [0.1, 0.9]), rel=0.08)
    last_row = torch.arange(144).view(12, 12) >= 132
    assert [end.tolist() for end in u.area_interval(0.9, last_row)] == [[0, 0, 12]] * 2
    with pytest.raises(lrd.LrdError, match="a label can be at most 2"):
        u.area_interval(label=3)
    for label in ("car", [], 0.5):
        with pytest.raises(lrd.LrdError, match="a label must be a whole number"):
            u.area_interval(label=label)
    with pytest.raises(lrd.LrdError, match="two labels"):
        u.ratio_interval(None, 1)
    with pytest.raises(lrd.LrdError, match="NaN"):
        u.area_interval(region=torch.ones(12, 12).where(last_row, torch.nan))


def test_a_mask_is_two_classes_of_which_one_has_no_logit():
    loc, ones = torch.linspace(-6, 6, 200), torch.ones(200)
    mask = lrd.LabelUncertainty.of(lrd.LowRankGaussian(loc, ones[:, None], ones), (200,))
    both = lrd.LowRankGaussian(
        torch.cat([-loc, loc]) / 2, torch.cat([0 * ones, ones])[:, None], ones.repeat(2) / 2
    )
    classes = lrd.LabelUncertainty.of(both, (200,))
    assert_close(classes.probability[1], mask.probability, atol=0.01, rtol=0)
    for label in (0, 1):
        assert_close(classes.area_interval(label=label), mask.area_interval(label=label), atol=4, rtol=0)


def test_directions_are_ranked_by_the_labels_that_they_change():
    loc = torch.linspace(-20, 20, 100)
    factor = torch.stack([3.0 * (loc.abs() > 15), 1.0 * (loc.abs() < 5)], 1)  # the longer moves no outline
    masks = lrd.LabelUncertainty.of(lrd.LowRankGaussian(loc, factor, torch.ones(100)), (100,))
    steps, changed = masks.directions()
    assert_close(steps, factor.T.flip(0))
    assert changed.tolist() == [2, 0]


@pytest.mark.slow
def test_calibration_finds_each_classs_bias_and_scale():
    u, truth = prediction(bands()), bands(scales=(0.5, 0.5, 1.5), biases=(0, 0, 1.0))
    labels = drawn(truth, 1150)
    calibration, _ = calibrate((u, u.with_rank(0), own) for own in labels[:150])
    biases, scales = calibration.class_biases, calibration.class_scales
    assert biases[2] - biases[0] == pytest.approx(1, abs=0.3) and scales[2] > 1.5 * scales[0]
    calibrated = replace(u, calibration=calibration)
    assert torch.equal(calibrated.labels, u.labels)
    (low, high), areas = calibrated.area_interval(0.9), areas_of(labels[150:])
    for missed in (areas < low, areas > high):
        assert ((missed.double().mean(0) > 0.005) & (missed.double().mean(0) < 0.1)).all()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(30,), (6, 7), (4, 5, 6)])
@pytest.mark.parametrize("classes", [1, 3])
def test_series_pictures_and_volumes_fit_save_and_score(shape, classes, tmp_path):
    x, labels = bands(shape).loc.view(3, *shape).expand(10, 3, *shape), drawn(bands(shape), 10, shape)
    labels = labels if classes == 3 else (labels == 0).long()
    labels[0, 0], labels[1, 0] = 255, -100

    def network(x):
        return x if classes == 3 else x[:, 0]

    lrd.fit(network, x, labels, unknown_label=-100, **QUICK).save(tmp_path, example=(x[1], labels[1]))
    model = lrd.load(tmp_path, network=network)
    u, stored = model.predict(x[1]), lrd.load_prediction(tmp_path / "example.safetensors")
    assert u.labels.shape == shape and u.sample_labels(2).shape == (2, *shape)
    assert torch.equal(u.shaped.mean, network(x)[1])
    assert_close(stored.uncertainty.area_interval(label=1), u.area_interval(label=1))
    assert stored.truth.isnan().sum() == classes * labels[1, 0].numel()
    true = u.task.checked_target(labels[1])
    brier = float((u.probability - true).square().nanmean())
    assert lrd.score(u, labels[1])["crps"] == pytest.approx(brier, abs=0.01)
    assert lrd.score(model.predict(x[:2]), labels[:2])["examples"] == 2
    assert model.predict(x[0].repeat_interleave(2, -1)).labels.shape == (*shape[:-1], 2 * shape[-1])


@pytest.mark.slow
def test_classes_may_come_last_and_be_ruled_out():
    x, labels = bands().loc.view(3, 12, 12).repeat(8, 1, 1, 1), drawn(bands(), 8)
    x[:, 2, 0] = -torch.inf
    first, last = (lrd.fit(f, x, labels, **QUICK) for f in (lambda x: x, lambda x: x.movedim(1, -1)))
    assert_close(first.predict(x[0]).probability, last.predict(x[0]).probability)
    assert not first.predict(x[0]).probability[2, 0].any()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(), (12, 12)])
def test_a_classifier_and_pictures_with_their_channels_last_are_scored_and_plotted(shape):
    x = torch.randn(8, *shape, 3, generator=torch.Generator().manual_seed(0))
    model = lrd.fit(lambda x: x, x, x.argmax(-1), **QUICK)
    u = model.predict(x[0])
    assert torch.equal(u.labels, x[0].argmax(-1)) and u.sample_labels(2).shape == (2, *shape)
    assert lrd.score(u, u.labels)["rmse"] < 0.7 and len(u.masks.directions(2)[1]) == 2
    assert lrd.plot(model, x[0], u.labels).axes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: labels + 1, "labels 0 to 2, but one is 3"),
        (lambda labels: labels - 0.5, "labels 0 to 2, but one is"),
        (lambda labels: labels[:, ::2], "at the labels' size"),
        (lambda labels: torch.nn.functional.one_hot(labels).movedim(-1, 1), "one-hot"),
    ],
)
def test_labels_that_do_not_fit_the_logits_are_named(change, message):
    with pytest.raises(lrd.LrdError, match=message):
        lrd.fit(lambda x: x, torch.zeros(8, 3, 12, 12), change(drawn(bands(), 8)), **QUICK)


@pytest.mark.parametrize("network", [lambda x: x.softmax(1), lambda x: x[:, 0].sigmoid()])
def test_probabilities_are_not_taken_for_logits(network):
    with pytest.raises(lrd.LrdError, match="gives probabilities"):
        lrd.fit(network, bands().loc.view(3, 12, 12).repeat(8, 1, 1, 1), drawn(bands(), 8), **QUICK)


@pytest.mark.slow
def test_the_commands_train_evaluate_and_predict_label_maps(tmp_path, capsys):
    labels = drawn(bands(), 14).byte().numpy() + 1  # so that no map has any black
    labels[:, 0], labels[:, 1] = 255, 9
    for folder, pictures in (("images", 20 * labels), ("masks", labels)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / "data" / folder / f"{number}.png")
    data, model = ["--data", str(tmp_path / "data")], str(tmp_path / "model")
    train = [
        "train",
        "nuclei-segmentation",
        *data,
        "--size",
        "12",
        "--widths",
        "4,4",
        "--steps",
        "2",
        "--classes",
        "4",
    ]
    assert main([*train, "--out", f"{model}-refused"]) == 1
    assert "but one is 9" in capsys.readouterr().err
    assert main([*train, "--unknown-label", "9", "--out", model]) == 0
    truth = open_data([data[1]], lrd.load(model).task)["test"][0][1]
    assert truth[:, :2].isnan().all() and (labels[:, 2:] == truth[:, 2:].argmax(0).numpy()).all((1, 2)).any()
    assert main(["evaluate", model, *data, "--samples", "2", "--out", f"{model}.json"]) == 0
    assert "truth above" in capsys.readouterr().out
    assert (
        np.sum(json.loads((tmp_path / "model.json").read_text())["per_example"]["area"], 1).tolist()
        == [120] * 2
    )
    saved = f"{model}.safetensors"
    assert main(["predict", model, *data, "--samples", "2", "--out", saved, "--figure", f"{model}.png"]) == 0
    assert lrd.load_prediction(saved).uncertainty.probability.shape == (4, 12, 12)


@pytest.mark.parametrize("space", [(9,), (3, 4, 5)])
def test_a_head_works_on_series_and_volumes(space):
    head, features = lrd.LowRankHead(4, 2, rank=3, dims=len(space), kernel_size=3), torch.randn(5, 4, *space)
    assert head(features).cov_factor.shape == (5, 2 * np.prod(space), 3)
    assert_close(head(features[1]).loc, head.conv(features)[1, :2].flatten())
