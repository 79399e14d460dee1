"""Several inputs, keywords, dictionaries and Hugging Face's outputs, by every way to wrap a network."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import lrd

QUICK = {"rank": 2, "steps": 2, "progress": False}


class Conditioned(nn.Module):
    """Takes a picture, a mask over it, and a class."""

    def __init__(self):
        super().__init__()
        self.table, self.drop, self.last = nn.Embedding(3, 2), nn.Dropout(0.01), nn.Conv2d(2, 1, 1)

    def forward(self, image, valid, kind):
        assert valid.dtype == torch.bool
        return self.last(self.drop(image * valid[:, None] + self.table(kind)[..., None, None]))


class TakesBatch(Conditioned):
    def forward(self, batch):
        return super().forward(batch["image"], batch["valid"], batch["kind"])


def problem(kind=Conditioned, count=40, side=6):
    torch.manual_seed(0)
    network = kind().eval().requires_grad_(False)
    x = {
        "image": torch.randn(count, 2, side, side),
        "valid": torch.rand(count, side, side) > 0.2,
        "kind": torch.randint(3, (count,)),
    }
    mean = Conditioned.forward(network, **x)
    return network, x, mean, mean + torch.randn_like(mean)


def records(x, y, key="target"):
    return [
        {name: own[n] for name, own in x.items()} | {key: y[n], "file": f"{n}.png"} for n in range(len(y))
    ]


FORMS = {
    "tuple": lambda x, y: (tuple(x.values()), y),
    "keywords": lambda x, y: (dict(reversed(x.items())), y),
    "triples": lambda x, y: (TensorDataset(*x.values(), y),),
    "nested loader": lambda x, y: (
        DataLoader([(row[:3], row[3]) for row in zip(*x.values(), y, strict=True)], 3),
    ),
    "dicts": lambda x, y: (records(x, y, "depth"),),
    "loader of dicts": lambda x, y: (DataLoader(records(x, y), 7, shuffle=True),),
    "named target": lambda x, y: ((r | {"index": 1} for r in records(x, y, "depth")), "depth"),
}
WRAPPERS = {
    "fit": lambda network, data: lrd.fit(network, *data, **QUICK),
    "laplace": lambda network, data: lrd.fit_laplace(network, *data),
    "swag": lambda network, data: lrd.fit_swag(network, *data),
    "dropout": lambda network, data: lrd.from_dropout(network).calibrated(*data, samples=3),
    "ensemble": lambda network, data: lrd.from_ensemble([network, network]).calibrated(*data),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_examples_gives_the_same_model(form):
    network, x, mean, y = problem()
    model = WRAPPERS["ensemble"](network, FORMS[form](x, y))
    u = model.predict(
        {name: own[0] for name, own in x.items()}
        if model.signature.call == "keywords"
        else tuple(own[0] for own in x.values())
    )
    assert_close(u.shaped.mean, mean[0])
    assert_close(u.joint.variance, (y - mean).square().mean().expand(36))


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("kind", [Conditioned, TakesBatch])
def test_every_wrapper_predicts_calibrates_rates_plots_and_saves(wrapper, kind, tmp_path):
    network, x, mean, y = problem(kind)
    loader, one = DataLoader(records(x, y), 8), records(x, y)[1]
    model = WRAPPERS[wrapper](network, (loader,)).calibrated(x, y, samples=3).with_novelty(loader)
    u = model.predict(next(iter(loader)), 8)
    assert_close(u.shaped.mean, mean[:8], atol=0.6, rtol=0)
    assert lrd.score(u, y[:8])["coverage"][0.9] == pytest.approx(0.9, abs=0.07)
    assert model.novelty(one | {"image": 9 * one["image"]}) > model.novelty(one)
    assert lrd.Prediction.of(model, one, y[1], samples=3).input.shape == (1, 6, 6)
    model.save(tmp_path)
    loaded = lrd.load(tmp_path, network=[network] * 2 if wrapper == "ensemble" else network)
    assert_close(loaded.predict(one, 8).interval(), u[1].interval())
    assert loaded.novelty(one) == pytest.approx(model.novelty(one))


def test_a_head_reads_every_input_and_takes_another_size():
    network, x, mean, _ = problem(count=200)
    y = mean + torch.randn_like(mean) * (1 + 2 * x["kind"].view(-1, 1, 1, 1))
    model = lrd.fit(network, x, y, rank=0, steps=80, progress=False)
    larger = {"image": torch.zeros(2, 8, 9), "valid": torch.ones(8, 9, dtype=torch.bool)}
    calm, wild = (model.predict(larger | {"kind": kind}).shaped.stddev for kind in (0, 2))
    assert calm.shape == (1, 8, 9) and wild.mean() > 2 * calm.mean()


def test_tokens_beside_a_picture_reach_the_network_exactly():
    def network(picture, tokens):
        assert isinstance(picture, np.ndarray) and tokens.dtype == np.int64
        return picture + (tokens % 2).sum(1)[:, None, None]

    def numpy_only(picture, tokens):
        return network(picture.astype(np.float32), tokens)

    pictures, tokens = torch.randn(12, 5, 5), 2**40 + torch.randint(9, (12, 20))
    model = lrd.fit(numpy_only, (pictures, tokens), torch.randn(12, 5, 5), **QUICK)
    assert_close(
        model.predict((pictures[0], tokens[0])).shaped.mean.float(), pictures[0] + (tokens[0] % 2).sum()
    )


def test_a_model_that_saw_no_example_takes_one_input_or_a_batch():
    network, x, mean, _ = problem(count=3)
    model = lrd.from_ensemble([network])
    assert_close(model.predict(x).shaped.mean, mean)
    assert_close(model.predict(tuple(own[1] for own in x.values())).shaped.mean, mean[1])
    assert (
        model.predict(x)[2].shape == lrd.from_ensemble([network.last]).predict(x["image"]).shape == (1, 6, 6)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net, x, y: lrd.fit(net, x | {"kind": x["kind"][:5]}, y), "5 inputs, but 40 targets"),
        (lambda net, x, y: lrd.fit(net, x | {"knid": x["kind"]}, y), "named .*knid.*parameters are"),
        (
            lambda net, x, y: lrd.fit(net, [r | {"n": 1} for r in records(x, y, "depth")]),
            "which .* is the target",
        ),
        (lambda net, x, y: lrd.fit(net, records(x, y), "depth"), "have no 'depth'"),
        (lambda net, x, y: lrd.fit_laplace(net, x, y).predict(x["image"][0]), "this model takes"),
        (lambda net, x, y: lrd.fit_laplace(net, x, y).predict(x | {"extra": y}), "this model takes"),
        (
            lambda net, x, y: lrd.fit_laplace(net, x, y).predict(x | {"kind": x["kind"] / 2}),
            "kind is torch.float",
        ),
        (
            lambda net, x, y: lrd.fit_laplace(net, x, y).predict(x | {"valid": x["valid"][:, 1:]}),
            "valid has shape",
        ),
    ],
)
def test_bad_inputs_are_named(call, message):
    network, x, _, y = problem()
    with pytest.raises(lrd.LrdError, match=message):
        call(network, x, y)


def test_an_ensemble_opens_only_with_its_own_networks(tmp_path):
    networks = [nn.Linear(2, 2) for _ in range(2)]
    lrd.from_ensemble(networks).save(tmp_path)
    for wrong, message in [
        (None, "give them"),
        (networks[0], "has 2 network"),
        (networks[::-1], "not the network"),
    ]:
        with pytest.raises(lrd.LrdError, match=message):
            lrd.load(tmp_path, network=wrong)


def test_calibration_gives_an_ensemble_each_variables_noise():
    torch.manual_seed(0)
    x, units = torch.randn(30, 2, 8, 8), torch.tensor([1.0, 1000]).view(2, 1, 1)
    model = lrd.from_ensemble([lambda x: x * units, lambda x: 1.01 * x * units])
    y = (x + torch.randn_like(x)) * units
    calibrated = model.calibrated(x, y)
    u = calibrated.predict(x[0])
    assert_close(u.aleatoric.stddev.view(2, 8, 8), units.expand(2, 8, 8), rtol=0.1, atol=0)
    assert not u.epistemic.cov_diag.any() and not u.only("epistemic").joint.cov_diag.any()
    assert not calibrated.uncalibrated().predict(x[0]).joint.cov_diag.any()


@pytest.mark.slow
def test_hugging_faces_models_work_as_they_are():
    import transformers

    torch.manual_seed(0)
    sizes = {"depths": [1, 1], "sr_ratios": [1, 1], "hidden_sizes": [4, 4], "num_attention_heads": [1, 1]}
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        patch_sizes=[7, 3],
        strides=[4, 2],
        mlp_ratios=[1, 1],
        decoder_hidden_size=4,
        num_labels=3,
        **sizes,
    )
    segmenter = transformers.SegformerForSemanticSegmentation(config).eval()
    batch = {"pixel_values": torch.randn(10, 3, 16, 16), "labels": torch.randint(3, (10, 16, 16))}
    logits = nn.functional.interpolate(segmenter(batch["pixel_values"]).logits, 16, mode="bilinear")
    for model in (
        lrd.fit(segmenter, batch, logits=True, **QUICK),
        lrd.from_ensemble([segmenter], logits=True),
    ):
        assert_close(model.predict(batch).shaped.mean, logits)
        assert model.calibrated(batch).predict(batch)[0].sample_labels(2).shape == (2, 16, 16)

    sizes = {
        "d_model": 4,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "ffn_dim": 4,
        "head_dropout": 0.1,
    }
    config = transformers.PatchTSTConfig(
        context_length=8, prediction_length=5, output_hidden_states=True, **sizes
    )
    forecaster = transformers.PatchTSTForPrediction(config).eval()
    x = {"past_values": torch.randn(10, 8, 1), "past_observed_mask": torch.ones(10, 8, 1, dtype=torch.bool)}
    for wrapper in ("fit", "laplace", "dropout"):
        u = WRAPPERS[wrapper](forecaster, (x, torch.randn(10, 5, 1))).predict(x)
        assert_close(u.shaped.mean, forecaster(**x).prediction_outputs, atol=0.2, rtol=0)


def test_an_input_may_be_named_like_a_target():
    def network(x, labels):
        return x + labels

    x, labels, y = torch.randn(3, 9, 4)
    model = lrd.from_ensemble([network])
    for own in (model, model.calibrated({"x": x, "labels": labels, "depth": y})):
        assert_close(own.predict({"x": x[0], "labels": labels[0]}).mean, x[0] + labels[0])


def test_a_call_for_one_input_refuses_a_batch():
    x = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
    model = lrd.from_ensemble([nn.Linear(3, 3)], 0.1).with_novelty(x)
    for call in (model.novelty, model.is_unfamiliar, model.predict_expected):
        with pytest.raises(lrd.LrdError, match="this is a batch"):
            call(x[:2])


def test_laplace_does_not_take_a_wrapped_networks_logits_for_values():
    network, x, _, y = problem()
    with pytest.raises(lrd.LrdError, match="logits=True"):
        lrd.fit_laplace(lrd.from_dropout(network, logits=True), x, y > 0)


@pytest.mark.parametrize("form", ["triples", "nested loader", "pairs", "inputs alone"])
def test_novelty_takes_the_data_set_that_calibration_took(form):
    network, x, _, y = problem()
    x = tuple(x.values())
    if form in FORMS:
        (data,), one = FORMS[form](dict(enumerate(x)), y), tuple(own[0] for own in x)
    else:
        network, x, one = network.last, x[0], x[0][0]
        data = DataLoader(TensorDataset(x, y) if form == "pairs" else TensorDataset(x), 7)
    model = lrd.from_ensemble([network]).calibrated(x, y)
    assert model.with_novelty(data).novelty(one) == model.with_novelty(x).novelty(one)


def test_one_network_is_no_ensemble_of_its_layers():
    with pytest.raises(lrd.LrdError, match="list of networks"):
        lrd.from_ensemble(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)))
