import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lrd


def test_dropout_is_on_while_batch_norm_keeps_its_running_statistics():
    norm = nn.BatchNorm2d(1)
    norm.running_mean.fill_(1)
    norm.running_var.fill_(4)
    network = nn.Sequential(norm, nn.Dropout(0.2, inplace=True)).train()
    before, seed = copy.deepcopy(network.state_dict()), torch.get_rng_state()

    u = lrd.predict_dropout(network, torch.full((1, 3, 3), 5.0), samples=1000, rank=None)

    # The running statistics give (5 − 1) / 2; the batch's would give 0.
    assert_close(u.joint.mean, torch.full((9,), 2.0), atol=0.12, rtol=0)
    assert_close(u.epistemic.variance, torch.full((9,), 4 * 0.2 / 0.8), atol=0.2, rtol=0)
    assert_close(network.state_dict(), before)
    assert network.training and norm.training
    assert torch.equal(seed, torch.get_rng_state())


def test_functional_and_channel_dropout_follow_the_seed():
    class Network(nn.Module):
        def forward(self, x):
            return nn.functional.dropout2d(x, 0.5, self.training), torch.full_like(x, 0.3)

    first, again, other = (
        lrd.predict_dropout(Network().eval(), torch.ones(2, 2, 2), seed=s) for s in (1, 1, 2)
    )
    assert torch.equal(first.joint.cov_factor, again.joint.cov_factor)
    assert not torch.equal(first.joint.mean, other.joint.mean)
    assert_close(first.epistemic.correlation_row(0)[:4], torch.ones(4))
    assert_close(first.aleatoric.variance, torch.full((8,), 0.3))


def test_an_ensemble_of_heads_is_combine_of_their_outputs():
    heads, x = [lrd.LowRankHead(2, 1, rank=3) for _ in range(4)], torch.rand(2, 4, 4)
    expected = lrd.combine(*map(torch.cat, zip(*(head(x[None]) for head in heads), strict=True)), rank=5)
    assert_close(
        lrd.predict_ensemble(heads, x, rank=5).joint.log_prob(x[0].flatten()),
        expected.joint.log_prob(x[0].flatten()),
    )


def test_noise_variance_gives_plain_functions_a_density():
    u = lrd.predict_ensemble([torch.sin, torch.cos], torch.zeros(3), noise_variance=0.25)
    assert_close(u.joint.variance, torch.full((3,), 0.75))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lrd.predict_dropout(nn.Linear(2, 2), torch.zeros(2)), "no dropout"),
        (lambda: lrd.predict_ensemble([], torch.zeros(2)), "one or more"),
        (lambda: lrd.predict_ensemble([nn.Linear(2, 2), nn.Linear(2, 3)], torch.zeros(2)), "gave 3 entries"),
        (lambda: lrd.predict_ensemble([lambda x: {"mean": x, "sigma": x}], torch.zeros(2)), "sigma"),
        (lambda: lrd.predict_ensemble([lambda x: (x, x[:, :1])], torch.zeros(2)), "returned shapes"),
    ],
)
def test_bad_networks_are_named(call, message):
    with pytest.raises(lrd.LrdError, match=message):
        call()


class DropPath(nn.Module):
    """Stochastic depth as timm draws it."""

    def forward(self, x):
        return x * x.new_empty(len(x), 1, 1).bernoulli_(0.5) / 0.5 if self.training else x


class StochasticDepth(nn.Module):
    def forward(self, x):
        return x * (torch.rand(len(x), *[1] * (x.ndim - 1)) + 0.5).floor() / 0.5 if self.training else x


class FusedAttention(nn.Module):
    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5 * self.training)


class First(nn.Module):
    def __init__(self, layer, copies=1):
        super().__init__()
        self.layer, self.copies = layer, copies

    def forward(self, x):
        return self.layer(*[x] * self.copies)[0]


RANDOM_NETWORKS = {
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.3, batch_first=True),
    "attention": lambda: First(nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True), 3),
    "lstm": lambda: First(nn.LSTM(4, 4, 2, dropout=0.5, batch_first=True)),
    "gru": lambda: First(nn.GRU(4, 4, 2, dropout=0.5, batch_first=True)),
    "drop path": DropPath,
    "stochastic depth": StochasticDepth,
    "fused attention": FusedAttention,
    "alpha dropout": nn.AlphaDropout,
    "variational": lambda: lrd.VariationalConv2d(1, 1, 1),
    "scripted": lambda: torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.Dropout())),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", RANDOM_NETWORKS)
def test_every_random_layer_varies_as_in_training_and_follows_the_seed(kind):
    torch.manual_seed(0)
    network, x = RANDOM_NETWORKS[kind](), torch.randn(3, 4)
    with torch.no_grad():
        wanted = torch.cat([network(x[None]) for _ in range(200)]).var(0).sum().item()
    seed = torch.get_rng_state()
    assert lrd.predict_dropout(network.eval(), x, 200).joint.variance.sum().item() == pytest.approx(
        wanted, rel=0.3
    )
    first, again, other = (lrd.predict_dropout(network, x, 9, seed=s).mean for s in (1, 1, 3))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(seed, torch.get_rng_state())
    assert not any(module.training for module in network.modules())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_trace_without_its_dropout_is_named():
    with pytest.raises(lrd.LrdError, match="scripted or traced"):
        lrd.predict_dropout(torch.jit.trace(nn.Dropout().eval(), torch.ones(1, 2)), torch.ones(2))


def test_a_trunk_of_ones_own_draws_its_stochastic_depth():
    model = lrd.Model.from_parts(
        lrd.Task("regression", (1, 4, 4), 1), StochasticDepth(), lrd.LowRankHead(1, 1)
    )
    first, again = (model.predict(torch.ones(1, 4, 4), 8, seed=1) for _ in range(2))
    assert torch.equal(first.mean, again.mean)
    assert first.epistemic.variance.sum() > 0


@pytest.mark.slow
def test_a_wrapped_network_is_a_model_that_calibrates_and_takes_a_batch():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 8, 1), nn.Dropout2d(0.3), nn.Conv2d(8, 1, 1))
    x = torch.rand(40, 1, 4, 6)
    y = network.eval()(x).detach() + torch.randn(40, 1, 4, 6)
    for model in (lrd.from_dropout(network, 0.01), lrd.from_ensemble([network, torch.sin], 0.01)):
        low, high = model.calibrated(x[:30], y[:30], samples=8).predict(list(x[30:]), samples=8).interval(0.8)
        assert low.shape == (10, 1, 4, 6)
        assert ((low < y[30:]) & (y[30:] < high)).float().mean() == pytest.approx(0.8, abs=0.08)
        assert model.with_novelty(x).novelty(5 + x[0]) > model.with_novelty(x).novelty(x[1])
    assert_close(lrd.from_dropout(network).predict(x[0]).mean, lrd.predict_dropout(network, x[0]).mean)
