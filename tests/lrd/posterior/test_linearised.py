"""Laplace and SWAG, against linear models whose posteriors are known."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.posterior.linearised import Jacobian, Subset


def least_squares(count=200, seed=0):
    """A linear layer at its optimum, its data, and the features with a column of ones."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 4, generator=generator) @ torch.randn(4, 4, generator=generator) + 1
    y = x @ torch.randn(4, 3, generator=generator) + 0.3 * torch.randn(count, 3, generator=generator)
    features, layer = torch.cat([x, torch.ones(count, 1)], 1), nn.Linear(4, 3)
    solution = torch.linalg.lstsq(features.double(), y.double()).solution.float()
    layer.load_state_dict({"weight": solution[:4].T, "bias": solution[4]})
    return layer, x, y, features


class WithCovariance(nn.Module):
    FACTOR, DIAG = torch.tensor([[1.0], [0.8], [-0.5]]) * 0.3, torch.tensor([0.01, 0.02, 0.04])

    def __init__(self, layer):
        super().__init__()
        self.layer, self.unused = layer, nn.Linear(4, 1)

    def forward(self, x):
        mean, _ = self.layer(x), self.unused(x)
        return mean, self.FACTOR.expand(len(x), -1, -1), self.DIAG.expand_as(mean)


@pytest.mark.slow
@pytest.mark.parametrize("correlated", [False, True])
def test_laplace_is_bayesian_linear_regression(correlated):
    layer, x, y, features = least_squares()
    noise = (layer(x) - y).square().mean(0).detach().diag()
    if correlated:
        noise = WithCovariance.FACTOR @ WithCovariance.FACTOR.T + WithCovariance.DIAG.diag()
    u = lrd.fit_laplace(WithCovariance(layer) if correlated else layer, x, y).predict(x[0] + 2, 1000, None)
    new = torch.cat([x[0] + 2, torch.ones(1)])
    wanted = noise * (new @ torch.linalg.solve(features.T @ features, new))
    found = u.epistemic.cov_factor @ u.epistemic.cov_factor.T
    assert (found - wanted).norm() < 0.2 * wanted.norm()
    assert_close(u.aleatoric.variance, noise.diag(), rtol=1e-3, atol=0)
    assert_close(u.mean, layer(x[0] + 2).detach())


def test_swag_is_less_sure_far_from_the_data_and_in_proportion_to_the_units():
    layer, x, y, _ = least_squares()
    model, larger = lrd.fit_swag(layer, x, y), copy.deepcopy(layer)
    near, far = (model.predict(point).epistemic.stddev for point in (x.mean(0), x.mean(0) + 20))
    assert (far > 3 * near).all() and (near > 0).all()
    assert_close(model.predict(x[0]).mean, layer(x[0]).detach(), atol=0.1, rtol=0)
    larger.load_state_dict({name: 1000 * weight for name, weight in layer.state_dict().items()})
    assert_close(
        lrd.fit_swag(larger, x, 1000 * y).predict(x.mean(0)).epistemic.stddev, 1000 * near, rtol=0.01, atol=0
    )


def test_swags_samples_have_its_stated_covariance():
    layer, x, y, _ = least_squares()
    model = lrd.fit_swag(layer, x, y)
    deviations, stddev = model.posterior.state["deviations"], model.posterior.state["stddev"]
    jacobian = torch.cat([torch.eye(3), torch.kron(torch.eye(3), x[:1])], 1)  # the bias, then the weight
    wanted = (jacobian @ (deviations.T @ deviations + stddev.square().diag()) @ jacobian.T).diag() / 2
    assert_close(model.predict(x[0], 1000).epistemic.variance, wanted, rtol=0.15, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fit", [lrd.fit_laplace, lrd.fit_swag, lambda *data: lrd.fit_swag(*data, every_layer=True)]
)
def test_a_convolutional_network_is_left_as_it_was(fit):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.ConvTranspose2d(4, 1, 3), nn.Tanh()
    )
    x, y, before = torch.rand(12, 1, 5, 5), torch.rand(12, 1, 5, 5), copy.deepcopy(network.state_dict())
    y[:, :, 0], seed = torch.nan, torch.get_rng_state()
    model = fit(network, x, y)
    with torch.inference_mode():
        u = model.predict(x[:2], 8)
    assert u.shaped.stddev.shape == (2, 1, 5, 5) and u.epistemic.variance.sum() > 0
    assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert network.training and all(weight.grad is None for weight in network.parameters())
    assert torch.equal(seed, torch.get_rng_state())


@pytest.mark.slow
def test_lrd_train_fits_it_and_a_trained_model_takes_another(tmp_path):
    inputs, targets = np.random.default_rng(0).random((2, 10, 1, 6, 7), dtype=np.float32)
    np.savez(tmp_path / "d.npz", inputs=inputs, targets=targets)
    command = ["train", "arrays", "--data", str(tmp_path / "d.npz"), "--out", str(tmp_path / "a")]
    assert main([*command, "--widths", "4,4", "--rank", "1", "--steps", "2", "--method", "swag"]) == 0
    model = lrd.fit_laplace(lrd.load(tmp_path / "a"), inputs, targets)
    assert list(model.posterior.centre) == ["head.conv.bias", "head.conv.weight"]
    model.save(tmp_path / "b")
    again = lrd.load(tmp_path / "b")
    assert again.method == "laplace"
    assert_close(again.predict(inputs[0], 8).joint.variance, model.predict(inputs[0], 8).joint.variance)


def test_the_jacobian_is_forward_modes():
    weight, step = torch.rand(2, 3, 3, dtype=torch.float64)
    wanted = torch.func.jvp(lambda w: (w @ w).sin(), (weight,), (step,))[1]
    weight.requires_grad_()
    assert_close(Jacobian((weight @ weight).sin(), [weight]).times([step]), wanted)


def test_many_examples_are_thinned_evenly_and_all_are_counted():
    numbers = torch.arange(5000.0)[:, None]
    held = Subset.of(zip(numbers.split(64), numbers.split(64), strict=True))
    assert held.total == 5000
    assert torch.equal(held.inputs, numbers[::4])


def test_what_cannot_take_a_posterior_is_named():
    layer, x, y, _ = least_squares(10)
    with pytest.raises(lrd.LrdError, match="module with weights"):
        lrd.fit_laplace(torch.sin, x, y)
    with pytest.raises(lrd.LrdError, match="a target has shape"):
        lrd.fit_laplace(layer, x, y[:, :2])
    with pytest.raises(lrd.LrdError, match="no linear layer"):
        lrd.fit_swag(nn.LayerNorm(4), x, x)
    with pytest.raises(lrd.LrdError, match="cannot vary"):
        lrd.fit_swag(lrd.load("mnist-inpainting", "mixture"), x, y)
    with pytest.raises(lrd.LrdError, match="plain weights"):
        lrd.fit_swag(lrd.load("mnist-inpainting", "svi"), x, y)
