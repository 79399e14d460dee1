"""The noise that Laplace and SWAG give a user's module, and the one rule for reading its output."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lrd

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("fit", [lrd.fit_laplace, lrd.fit_swag])
QUICK = {"rank": 2, "steps": 1, "progress": False}


class Returning(nn.Module):
    """A linear layer, whose output is packed by `pack(prediction, x)`."""

    def __init__(self, layer, pack):
        super().__init__()
        self.layer, self.pack = layer, pack

    def forward(self, x):
        return self.pack(self.layer(x), x)


def problem(count, size, shared=0.0, own=1.0):
    """A layer, inputs, and targets whose errors have one part in common and one of each entry's own."""
    torch.manual_seed(0)
    layer, x = nn.Linear(3, size).requires_grad_(False), torch.randn(count, 3)
    return layer, x, layer(x) + shared * torch.randn(count, 1) + own * torch.randn(count, size)


def assert_same(first, second):
    for part in ("joint", "epistemic"):
        ours, theirs = getattr(first, part), getattr(second, part)
        assert_close((ours.mean, ours.covariance_row(0)), (theirs.mean, theirs.covariance_row(0)))


@BOTH
@pytest.mark.parametrize("units", [(1, 100), (1e-6, 1, 1e5)])
def test_each_output_has_its_own_noise_and_its_own_weight_uncertainty(fit, units):
    layer, x, y = problem(400, len(units))
    units = torch.tensor(units)
    layer.weight *= units[:, None]
    layer.bias *= units
    u = fit(layer, x, y * units).predict(x[0], 256)
    assert_close(u.joint.stddev / units, torch.ones(len(units)), rtol=0.1, atol=0)
    epistemic = u.epistemic.stddev / units
    assert epistemic.max() < 3 * epistemic.min()


@pytest.mark.parametrize(
    ("fit", "shared", "count"), [(lrd.fit_swag, 0, 100), (lrd.fit_swag, 0.35, 200), (lrd.fit_laplace, 2, 200)]
)
def test_the_fields_mean_has_the_spread_that_its_correlated_errors_give(fit, shared, count):
    layer, x, y = problem(count, 64, shared)
    u = fit(layer, x, y).predict(x[0])
    wanted = (y - layer(x)).mean(1).square().mean().sqrt()
    assert_close(u.aleatoric.linear(torch.full((64,), 1 / 64)).stddev, wanted, rtol=0.12, atol=0)
    assert_close(u.aleatoric.variance, (y - layer(x)).square().mean(0), rtol=1e-3, atol=0)


def test_stated_variances_are_kept_and_given_the_errors_correlations():
    layer, x, y = problem(300, 16, shared=0.8, own=0.6)
    y = layer(x) + (y - layer(x)) * (x[:, :1] / 2).exp()
    network = Returning(layer, lambda mean, x: (mean, x[:, :1].exp().expand_as(mean)))
    aleatoric = lrd.fit_laplace(network, x, y).predict(x[0]).aleatoric
    assert_close(aleatoric.variance, x[0, 0].exp().expand(16))
    assert aleatoric.correlation_row(0)[1:].mean().item() == pytest.approx(0.64, abs=0.1)


@BOTH
def test_a_model_from_fit_keeps_its_head_and_calibration_and_gains_weight_uncertainty(fit):
    layer, x, y = problem(60, 6, shared=1)
    fitted = lrd.fit(layer, x, y, **QUICK)
    model = fit(fitted, x, y)
    near, far, plain = model.predict(x[0]), model.predict(30 * x[0]), fitted.predict(x[0])
    assert model.calibration == fitted.calibration and fitted.method == "none"
    assert_close(near.aleatoric.covariance_row(0), plain.aleatoric.covariance_row(0), rtol=0.02, atol=1e-3)
    assert far.epistemic.stddev.mean() > 5 * near.epistemic.stddev.mean() > 0
    with pytest.raises(lrd.LrdError, match="torch module"):
        fit(lrd.fit(layer.forward, x, y, **QUICK), x, y)


@pytest.mark.parametrize(
    ("fit", "source"),
    [
        (lrd.fit_laplace, "mean"),
        (lrd.fit_laplace, "variances"),
        (lrd.fit_laplace, "fit"),
        (lrd.fit_swag, "covariance"),
    ],
)
def test_they_calibrate_save_load_and_score(fit, source, tmp_path):
    layer, x, y = problem(110, 6, shared=1)
    stated = {
        "variances": lambda mean, _: (mean, torch.full_like(mean, 2)),
        "covariance": lambda mean, _: (mean, torch.ones_like(mean)[..., None], torch.ones_like(mean)),
    }
    network = Returning(layer, stated.get(source, lambda mean, _: mean))
    given = lrd.fit(network, x[:30], y[:30], **QUICK) if source == "fit" else network
    model = fit(given, x[:30], y[:30]).calibrated(x[30:70], y[30:70], samples=8)
    model.save(tmp_path)
    loaded = lrd.load(tmp_path, network=network)
    assert_same(loaded.predict(x[0]), model.predict(x[0]))
    assert (loaded.method, loaded.digest()) == (model.method, model.digest())
    held = lrd.score(loaded.predict(x[70:], 8), y[70:], levels=[0.8])["coverage"][0.8]
    assert held == pytest.approx(0.8, abs=0.12)
    with pytest.raises(lrd.LrdError, match="not the network"):
        lrd.load(tmp_path, network=nn.Linear(3, 6))


@pytest.mark.parametrize("count", [2, 5])
def test_a_handful_of_examples_is_enough(count):
    layer, x, y = problem(count, 20)
    variance = lrd.fit_laplace(layer, x, y).predict(x[0]).aleatoric.variance
    assert_close(variance, (y - layer(x)).square().mean(0), rtol=1e-3, atol=0)


def predictions_of(network, x, y):
    """By every way to wrap a network."""
    yield lambda: lrd.fit(network, x, y, **QUICK).predict(x[0])
    yield lambda: lrd.fit_laplace(network, x, y).predict(x[0])
    yield lambda: lrd.from_ensemble([network], 1.0).predict(x[0])


@pytest.mark.parametrize(
    "pack",
    [
        lambda mean, x: {"aux": mean + 9, "out": mean},
        lambda mean, x: {"aux": mean + 9, "depth": mean},
        lambda mean, x: {"edges": mean + 9, "prediction": mean},
        lambda mean, x: {"variance": torch.ones_like(mean), "height": mean},
        lambda mean, x: namedtuple("Output", "aux_logits depth")(mean + 9, mean),
        lambda mean, x: (mean, x),
        lambda mean, x: [mean, (x, x)],
    ],
)
def test_every_wrapper_finds_the_same_prediction(pack):
    layer, x, y = problem(40, 2)
    for predict in predictions_of(Returning(layer, pack), x, y):
        u = predict()
        assert_close(u.mean, layer(x[0]))
        assert np.allclose(u.joint.stddev, 1, atol=0.5)


def test_every_wrapper_refuses_two_outputs_that_could_each_be_the_prediction():
    layer, x, y = problem(40, 2)
    for predict in predictions_of(Returning(layer, lambda mean, _: {"edges": -mean, "depth": mean}), x, y):
        with pytest.raises(lrd.LrdError, match="cannot tell which"):
            predict()


def test_another_map_is_not_taken_for_a_variance():
    layer, x, y = problem(100, 4, own=0.1)
    signed, positive = (
        Returning(layer, lambda mean, _: (mean, -mean)),
        Returning(layer, lambda m, _: (m, m.exp())),
    )
    assert_same(lrd.fit_laplace(signed, x, y).predict(x[0]), lrd.fit_laplace(layer, x, y).predict(x[0]))
    with pytest.raises(lrd.LrdError, match="whether the network's second output is a variance"):
        lrd.fit_laplace(positive, x, y)
    with pytest.raises(lrd.LrdError, match="no variance"):
        lrd.from_ensemble([signed]).predict(list(x))
    named = Returning(layer, lambda mean, _: {"mean": mean, "variance": mean.exp()})
    assert_close(lrd.fit_laplace(named, x, y).predict(x[0]).aleatoric.variance, layer(x[0]).exp())


def test_beside_logits_laplace_is_that_of_logistic_regression_and_swag_is_near_it():
    torch.manual_seed(0)
    network, x = nn.Conv2d(1, 1, 1).requires_grad_(False), torch.randn(40, 1, 4, 4)
    network.weight.fill_(3)
    chance, far = network(x).sigmoid(), torch.full((1, 4, 4), 4.0)
    masks = torch.bernoulli(chance)
    fitted = lrd.fit(network, x, masks, rank=0, steps=0, logits=True, progress=False)
    features, new = torch.stack([x.flatten(), torch.ones(640)], 1), torch.tensor([4.0, 1])
    fisher = features.T @ (features * (chance * (1 - chance)).view(-1, 1))
    wanted = float(new @ torch.linalg.solve(fisher, new)) ** 0.5
    laplace, swag = (fit(fitted, x, masks).predict(far, 500) for fit in (lrd.fit_laplace, lrd.fit_swag))
    assert float(laplace.parts.epistemic.stddev[0]) == pytest.approx(wanted, rel=0.2)
    assert wanted / 10 < swag.parts.epistemic.stddev[0] < 2 * wanted
    assert laplace.labels.all() and swag.labels.all()
