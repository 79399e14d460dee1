"""`Model.novelty`, on the shipped models and on a user's, and the statistics under it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import stats
from scipy.spatial.distance import mahalanobis

import lrd
from lrd.data.unfamiliar import noise, scribble, shaped_like
from lrd.scoring.familiarity import scores_of
from lrd.scoring.novelty import NoveltyDetector, auc

SHIPPED = [(name, method) for name, methods in lrd.shipped_models().items() for method in methods]
DIGITS = lrd.shipped_examples("mnist-inpainting")


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_a_vector_is_judged_by_its_mahalanobis_distance():
    mixing = torch.eye(4) + 0.15 * normal(4, 4)
    training, held_out = normal(500, 4, seed=1) @ mixing, normal(50, 4, seed=2) @ mixing
    inverse = np.linalg.inv(np.cov(training.T, bias=True))
    logs = np.log([mahalanobis(row, training.mean(0), inverse) for row in held_out.numpy()])
    found = NoveltyDetector.fit({"v": training}, {"v": held_out}).standardised({"v": held_out})["v"]
    assert found.numpy() == pytest.approx((logs - logs.mean()) / logs.std(ddof=1), abs=0.01)


def test_familiar_inputs_have_uniform_shares_and_no_usual_value_hides_an_unusual_one():
    def drawn(seed):
        return {"number": normal(1000, seed=seed), "vector": normal(1000, 6, seed=seed + 1)}

    familiarity = NoveltyDetector.fit(drawn(0), drawn(2))
    shares = [familiarity.share_below(float(score)) for score in familiarity.scores(drawn(4))]
    assert np.mean(np.array(shares) >= 0.95) == pytest.approx(0.05, abs=0.025)
    odd = {"number": torch.tensor([-9.0, 6]), "vector": torch.tensor([[9.0] * 6, [0] * 6])}
    assert [familiarity.share_below(float(score)) for score in familiarity.scores(odd)] == [1, 1]


def test_the_nearest_cluster_counts_and_a_background_divides_the_distance():
    centres = torch.tensor([[-8.0, 0], [8, 0]])
    training, held_out = (normal(n, 2, seed=n) + centres.repeat(n // 2, 1) for n in (300, 100))
    gap = {"v": torch.zeros(1, 2)}
    single, clustered = (
        NoveltyDetector.fit({"v": training}, {"v": held_out}, None, own) for own in (False, True)
    )
    assert not single.flags(float(single.scores(gap))) and clustered.flags(float(clustered.scores(gap)))

    rows, wide = normal(400, 2), normal(400, 2, seed=1) * torch.tensor([3.0, 9.0])
    near, far = (
        np.log(
            [
                mahalanobis(row, own.mean(0), np.linalg.inv(np.cov(own.T, bias=True)))
                for row in held_out.numpy()
            ]
        )
        for own in (rows, wide)
    )
    found = NoveltyDetector.fit({"v": rows}, {"v": held_out}, {"v": wide}).standardised({"v": held_out})["v"]
    assert found.numpy() == pytest.approx(stats.zscore(near - far, ddof=1), abs=0.02)


@pytest.mark.parametrize("count", [8, 40])
def test_an_input_that_stands_out_cannot_be_read_from_what_is_stored(count):
    training = normal(count, 200)
    training[3] *= 3
    tensors = NoveltyDetector.fit({"v": training}, {"v": normal(8, 200, seed=1)}).tensors
    directions = torch.nn.functional.normalize(training - training.mean(0), dim=1)
    assert ((directions @ tensors["v/0/vectors"].float()).abs() < 0.75).all()


def test_auc_counts_ties_as_halves():
    familiar, unfamiliar = normal(50).round(), (normal(30, seed=1) + 1).round()
    assert auc(familiar, unfamiliar) == pytest.approx(
        stats.mannwhitneyu(unfamiliar, familiar).statistic / 1500
    )


# A new photograph needs the trunk, and the sea takes no picture.
SMALL = [each for each in SHIPPED if not each[0].startswith(("photo", "sea"))]
NO_VERDICT = ("flower-colorization", "optical-flow")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), SMALL)
def test_noise_and_scribbles_score_above_the_held_out_pictures(name, method):
    model, rng = lrd.load(name, method=method), np.random.default_rng(5)
    x, detector = next(iter(lrd.shipped_examples(name).values())).input, model.familiarity
    binary = model.novelty(normal(*x.shape).sigmoid().round())
    assert type(binary) is float and binary > model.novelty(x) and detector.share_below(binary) >= 0.95
    for draw in (noise, scribble):
        pictures = [shaped_like(x, draw(x, rng), len(model.task.frames)) for _ in range(6)]
        assert (
            auc(detector.whole.tensors["held_out"], scores_of(model.networks[0], detector.whole, pictures))
            > 0.95
        )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [each for each in SHIPPED if each[0] not in NO_VERDICT])
def test_only_the_strangers_among_the_samples_are_unfamiliar(name, method):
    model, samples = lrd.load(name, method=method), lrd.shipped_examples(name)
    strangers = {key for key in samples if key.startswith("fashion") or key in ("cat", "hopper-askew")}
    flagged = {key for key, sample in samples.items() if model.is_unfamiliar(sample.input)}
    # Digits that it never saw, and a sea of another year, may count as either.
    either = {"mnist-inpainting-no-2": {"test-1", "test-35"}, "sea-temperature": {"atlantic"}}
    assert flagged - either.get(name, set()) == strangers


def drawn(*strokes):
    """As the app's pad gives it, for strokes of x, y, x, y, … in 0..224."""
    pad = Image.new("L", (224, 224))
    for stroke in strokes:
        ImageDraw.Draw(pad).line(stroke, 255, 18, "curve")
    return lrd.prepare_digit(torch.from_numpy(np.array(pad))[None] / 255)


def test_drawn_digits_are_familiar_and_drawn_scribbles_are_not():
    model = lrd.load("mnist-inpainting")
    digits = [
        drawn([120, 30, 105, 195]),
        drawn([55, 45, 165, 45, 100, 195]),
        drawn([75, 35, 55, 120, 170, 120], [140, 40, 135, 195]),
        drawn([112, 35, 75, 55, 60, 115, 75, 175, 112, 192, 150, 170, 163, 112, 148, 52, 112, 35]),
    ]
    scribbles = [
        drawn([20, 190, 50, 30, 85, 190, 120, 30, 155, 190, 200, 30]),
        drawn([30, 30, 195, 195], [195, 30, 30, 195]),
        drawn([75, 20, 75, 200], [150, 20, 150, 200], [20, 75, 200, 75], [20, 150, 200, 150]),
        drawn([112, 20, 170, 200, 20, 85, 204, 85, 55, 200, 112, 20]),
        drawn([20, 112, 204, 112]),
    ]
    assert [model.is_unfamiliar(x) for x in digits + scribbles] == [False] * 4 + [True] * 5


@pytest.mark.parametrize("name", NO_VERDICT)
def test_a_model_that_takes_any_photograph_for_its_own_gives_no_verdict(name):
    with pytest.raises(lrd.NoVerdict, match="does not tell photographs"):
        lrd.load(name).is_unfamiliar(next(iter(lrd.shipped_examples(name).values())).input)


def test_there_is_no_verdict_on_the_foot_of_a_digit_or_from_an_unchecked_score():
    model, digit = lrd.load("mnist-inpainting"), DIGITS["test-0"].input
    for fill in (torch.nan, 0.0):
        with pytest.raises(lrd.NoVerdict, match="does not tell scribbles"):
            model.is_unfamiliar(digit.masked_fill(model.task.mask, fill))
    released = lrd.load(Path(__file__).with_name("stored") / "b2fdc05" / "models" / "unet")
    with pytest.raises(lrd.NoVerdict, match="not been checked"):
        released.is_unfamiliar(torch.zeros(released.task.input_shape))


@pytest.mark.slow
def test_a_users_own_pictures_get_a_checked_verdict(tmp_path):
    smooth = torch.nn.functional.interpolate(normal(64, 1, 4, 4), size=64, mode="bicubic").sigmoid()
    lrd.load("flower-colorization").with_novelty(smooth[:60]).save(tmp_path)
    model = lrd.load(tmp_path)
    assert model.familiarity.checks.keys() == {"noise", "scribbles", "photographs"}
    assert model.is_unfamiliar(normal(1, 64, 64).sigmoid())
    assert sum(model.is_unfamiliar(x) for x in smooth[60:]) <= 1


def test_clothes_are_unfamiliar_and_hidden_pixels_do_not_count():
    model, digit = lrd.load("mnist-inpainting"), DIGITS["test-0"].input
    clothes = [model.novelty(example.input) for name, example in DIGITS.items() if "fashion" in name]
    assert model.familiarity.share_below(float(np.median(clothes))) > 0.95
    assert model.novelty(digit.masked_fill(model.task.mask, torch.nan)) == model.novelty(digit)
    with pytest.raises(lrd.LrdError, match="takes"):
        model.novelty(torch.zeros(3, 5, 5))


@pytest.mark.slow
def test_a_fitted_model_learns_its_inputs_and_keeps_them_when_saved(tmp_path):
    network, inputs = torch.nn.Identity(), normal(80, 12).cumsum(1)
    plain = lrd.fit(network, inputs, inputs + 0.1 * normal(80, 12, seed=1), rank=1, steps=2)
    with pytest.raises(lrd.LrdError, match="with_novelty"):
        plain.novelty(inputs[0])
    with pytest.raises(lrd.LrdError, match="at least 8"):
        plain.with_novelty(inputs[:9])

    model, jagged = plain.with_novelty(inputs), 4 * normal(12, seed=2)
    assert model.familiarity.share_below(model.novelty(jagged)) == 1
    model.save(tmp_path)
    assert lrd.load(tmp_path, network=network).novelty(jagged) == pytest.approx(model.novelty(jagged))
    plain.save(tmp_path)
    assert lrd.load(tmp_path, network=network).familiarity is None


@pytest.mark.parametrize(("shape", "other"), [((2, 6, 8), (2, 9, 11)), ((30,), (45,)), ((8, 8), (9, 12))])
def test_a_wrapped_network_of_constant_variance_rates_inputs_of_another_size(shape, other):
    inputs = [*normal(40, *shape), *normal(4, *other)]
    model = lrd.from_ensemble([lambda x: x]).with_novelty(inputs)
    usual, wild = (model.novelty(scale * normal(*other, seed=1)) for scale in (1, 9))
    assert usual < 2 < wild < 100
