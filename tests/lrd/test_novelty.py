"""`Model.novelty`, on the shipped models and on a user's, and the statistics under it."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

import lrd
from lrd.scoring.novelty import NoveltyDetector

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


SCORED = [each for each in SHIPPED if lrd.load(*each).familiarity]
BLIND_TO_TEXTURE = ("flower-colorization", "nuclei-segmentation")
MISSES_NOISE = pytest.mark.xfail(strict=True, reason="a limit that docs/novelty.md states")


def familiar_inputs(name):
    return [example.input for key, example in lrd.shipped_examples(name).items() if "fashion" not in key][:3]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), SCORED)
def test_every_shipped_model_accepts_one_of_its_samples(name, method):
    model = lrd.load(name, method=method)
    scores = [model.novelty(x) for x in familiar_inputs(name)]
    assert type(scores[0]) is float and model.familiarity.share_below(min(scores)) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param(*each, marks=[MISSES_NOISE] if each[0] in BLIND_TO_TEXTURE else [])
        for each in SCORED
        if not each[0].startswith("photo")  # a picture from outside the gallery needs the trunk
    ],
)
def test_noise_is_flagged(name, method):
    model, inputs = lrd.load(name, method=method), familiar_inputs(name)
    noise = model.novelty(normal(*inputs[0].shape).sigmoid().round())
    assert noise > min(model.novelty(x) for x in inputs)
    assert model.familiarity.share_below(noise) >= 0.95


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
