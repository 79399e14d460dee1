"""The models under assets/, through the public API."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.storage.shipped import shipped_evaluation

SIZES = {
    "mnist-inpainting": 560,
    "mnist-inpainting-no-2": 560,
    "face-inpainting": 3 * 16 * 40,
    "face-colorization": 3 * 64 * 64,
    "flower-colorization": 3 * 64 * 64,
    "optical-flow": 2 * 64 * 64,
}
SHIPPED = [(name, method) for name in SIZES for method in lrd.shipped_models()[name]]
"""The models of one size. Those of photographs, nuclei and the sea have tests of their own."""
DIGIT = torch.zeros(1, 28, 28)
DIGIT[0, 4:24, 12:15] = 1


def test_every_task_and_every_digit_method_is_shipped():
    photos = {"photo-colorization", "photo-inpainting", "photo-flow"}
    assert lrd.shipped_models().keys() == {*SIZES, *photos, "nuclei-segmentation", "sea-temperature"}
    assert lrd.shipped_models()["mnist-inpainting"] == [
        "dropout",
        "svi",
        "ensemble",
        "none",
        "mixture",
        "wide",
    ]
    assert all(lrd.load(name).method == "dropout" for name in SIZES)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), SHIPPED)
def test_each_model_predicts_and_has_its_card_and_its_results(name, method):
    model = lrd.load(name, method=method)
    u = model.predict(torch.full(model.task.input_shape, 0.5), samples=3, rank=5)
    assert (u.joint.size, u.joint.rank) == (SIZES[name], 5)
    assert_close(u.joint.variance, u.aleatoric.variance + u.epistemic.variance)
    assert model.card["data"]["credit"] and model.card["limits"]
    report = shipped_evaluation(name, method)
    assert report["weights"] == model.digest()
    assert min(gain["mean"] for gain in report["gain"].values()) > 0
    assert report["error"]["model"]["rmse"] < report["error"]["trivial"]["rmse"]


@pytest.mark.parametrize(
    ("name", "method"), [(name, method) for name, own in lrd.shipped_models().items() for method in own]
)
def test_each_model_is_calibrated_and_held_its_levels_on_its_test_split(name, method):
    report = shipped_evaluation(name, method)
    assert lrd.load(name, method).calibration.examples >= 50
    coverage = dict(report["coverage"])
    levels = np.array(coverage.pop("levels"))
    allowed = np.maximum(0.05, 2 * np.sqrt(levels * (1 - levels) / report["examples"]))
    for held in coverage.values():
        assert (np.abs(held["joint"] - levels) <= allowed).all()


def test_hidden_pixels_are_ignored():
    model, scribbled = lrd.load("mnist-inpainting"), DIGIT.clone()
    scribbled[0, :20] = torch.nan
    assert torch.equal(model.predict(scribbled, 4).joint.cov_factor, model.predict(DIGIT, 4).joint.cov_factor)


@pytest.mark.parametrize("method", ["dropout", "svi"])
def test_threads_share_a_model_and_leave_the_global_seed_alone(method):
    before = torch.get_rng_state()
    model = lrd.load("mnist-inpainting", method=method)
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda seed: model.predict(DIGIT, 8, seed=seed).joint.mean, [0, 1, 0, 1]))
    assert torch.equal(means[0], means[2]) and torch.equal(means[1], means[3])
    assert not torch.equal(means[0], means[1])
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("method", ["dropout", "svi"])
def test_expected_weights_give_t_plus_r_columns_and_one_aleatoric_part(method):
    model = lrd.load("mnist-inpainting", method=method)
    first, second = (model.predict(DIGIT, 5, None, seed, expected_weights=True) for seed in (0, 1))
    assert first.joint.rank == 5 + model.card["architecture"]["rank"]
    assert torch.equal(first.aleatoric.cov_factor, second.aleatoric.cov_factor)


def test_the_diagonal_head_shares_the_mean_and_has_no_correlations():
    model = lrd.load("mnist-inpainting")
    diagonal = model.predict(DIGIT, 4, head="diagonal").joint
    assert diagonal.rank == 0
    assert torch.equal(diagonal.mean, model.predict(DIGIT, 4).joint.mean)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lrd.load("mnist"), "shipped model .*mnist-inpainting"),
        (lambda: lrd.load("mnist-inpainting", method="hmc"), "choose from dropout"),
        (lambda: lrd.load("mnist-inpainting", method="laplace"), "lrd.fit_laplace adds it"),
        (lambda: lrd.load("optical-flow", method="svi"), "ships with dropout"),
        (
            lambda: lrd.load("mnist-inpainting", "ensemble").predict(DIGIT, expected_weights=True),
            "different minima",
        ),
        (lambda: lrd.load("mnist-inpainting").predict(DIGIT[0]), r"takes \(C, H, W\) = \(1, 28, 28\)"),
        (lambda: lrd.load("mnist-inpainting").predict(DIGIT * 255), "0..1"),
        (lambda: lrd.load("mnist-inpainting").predict(DIGIT, samples=0), "samples must be"),
        (lambda: lrd.load("mnist-inpainting").predict(DIGIT, samples=10**6), "too many"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lrd.LrdError, match=message):
        call()


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.half,
        torch.Tensor.double,
        lambda x: (x * 255).byte().numpy(),
        lambda x: x.permute(1, 2, 0).numpy(),
    ],
)
def test_an_array_as_people_hold_it_gives_the_same_prediction(form):
    model = lrd.load("mnist-inpainting")
    assert torch.equal(model.predict(form(DIGIT), 2).joint.mean, model.predict(DIGIT, 2).joint.mean)


def test_the_command_takes_a_dark_digit_on_white_paper(tmp_path):
    paper = Image.new("RGB", (900, 600), "ivory")
    ImageDraw.Draw(paper).ellipse((100, 150, 300, 450), outline="navy", width=25)
    paper.save(tmp_path / "zero.jpg")
    out = tmp_path / "p.safetensors"
    command = ["predict", "mnist-inpainting", str(tmp_path / "zero.jpg"), "--samples", "2", "--out", str(out)]
    assert main(command) == 0
    digit = lrd.load_prediction(out).truth[0]
    assert digit[:3].max() == digit[13:15, 13:15].max() == 0 and digit[4:6, 14].max() > 0.8
    assert main([*command, "--no-digit"]) == 0
    assert lrd.load_prediction(out).truth.median() > 0.9
