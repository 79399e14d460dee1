"""Each part of a model can be replaced from outside the package."""

import copy
import runpy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lrd
from lrd.figure import overview_bytes
from lrd.tasks.arrays import Regression
from lrd.tasks.colorization import Colorization

TASK = lrd.Task("inpainting", (1, 6, 6), 1, (1, 4, 2, 6))
X = torch.linspace(0, 1, 36).view(1, 6, 6)


class Negative(lrd.Task, kind="negative"):
    def input_from(self, picture):
        return 1 - picture


class Offsets(lrd.Posterior, method="offsets"):
    """Shifts the mean by as much as the training targets differ."""

    def fit(self, batches):
        self.state["sd"] = torch.cat([targets for _, targets in batches]).std()

    def draws(self, x, count, generator):
        mean, factor, diag, _ = self.expected(x)
        for shift in torch.randn(count, generator=generator):
            yield mean[0] + shift * self.state["sd"], factor[0], diag[0]


@dataclass(frozen=True, kw_only=True)
class FrozenFilters(lrd.Architecture, family="frozen-filters"):
    width: int = 5

    def build(self, task):
        trunk = nn.Conv2d(task.feature_channels, self.width, 3, padding=1).requires_grad_(False)
        nn.init.constant_(trunk.weight, 0.1)
        return lrd.Network(task, trunk, lrd.LowRankHead(self.width, task.output_channels, self.rank))


@pytest.mark.slow
def test_the_example_task_beats_its_trivial_predictor(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lrd_new_task.py"))
    model, trivial = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[-2:])
    assert model < 0.7 * trivial


@pytest.mark.slow
def test_a_task_an_architecture_and_a_posterior_train_load_and_draw(tmp_path):
    images = np.random.default_rng(0).random((20, 6, 6))
    np.savez(tmp_path / "data.npz", images=images)
    task = lrd.Task("negative", (1, 6, 6), 1)
    recipe = lrd.Recipe(task, FrozenFilters(method="offsets", rank=2, width=3), steps=3, batch_size=4)
    lrd.train(recipe, tmp_path / "data.npz", tmp_path / "model")

    model = lrd.load(tmp_path / "model")
    assert (type(model.task), model.method) == (Negative, "offsets")
    assert (model.networks[0].trunk.module.weight == 0.1).all()
    u = model.uncalibrated().predict(X, samples=1000)
    assert_close(u.epistemic.stddev, torch.full((36,), 12**-0.5), rtol=0.1, atol=0)
    saved = lrd.load_prediction(lrd.Prediction(u, task, X).to_bytes())
    assert saved.task == task and overview_bytes(saved, "png").startswith(b"\x89PNG")


def test_plain_modules_serve_as_trunk_and_head():
    class Head(nn.Module):
        def forward(self, maps):
            entries = maps.flatten(2).mT
            return entries[..., 0], entries[..., 1:3], entries[..., 3].exp()

    trunk = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.Dropout(0.3))
    model = lrd.Model.from_parts(TASK, trunk, Head())
    raw, *columns, log_diag = trunk(TASK.features(X[None]))[0, :, 1:4, 2:6].flatten(1).detach()
    expected, baseline = model.predict_expected(X)
    assert_close((expected.mean, expected.cov_diag), ((2 * raw).sigmoid(), log_diag.exp()))
    assert_close(expected.cov_factor, torch.stack(columns, 1))
    assert_close(baseline.variance, expected.variance)

    state = torch.get_rng_state()
    first, again, other = (model.predict(X, seed=seed).epistemic for seed in (0, 0, 1))
    assert first.variance.min() > 0 and torch.equal(first.mean, again.mean)
    assert not torch.equal(first.mean, other.mean) and torch.equal(state, torch.get_rng_state())


def test_a_task_is_a_plain_value():
    colour = lrd.Task("colorization", (1, 8, 8), 3)
    assert isinstance(colour, Colorization) and colour == Colorization("colorization", (1, 8, 8), 3)
    assert copy.deepcopy(TASK) == lrd.Task(**asdict(TASK)) == TASK and len({TASK, replace(TASK)}) == 1
    assert replace(colour, kind="regression") == Regression("regression", (1, 8, 8), 3)
    with pytest.raises(lrd.LrdError, match="import the module"):
        lrd.Task("denoising", (1, 8, 8), 1)


def test_a_subclass_without_a_kind_extends_the_kind_that_it_is_given():
    class Mine(lrd.Task):
        note = "mine"

    task = Mine("colorization", (1, 8, 8), 3)
    assert task.note == "mine" and task.input_from(torch.ones(3, 8, 8)).shape == (1, 8, 8)
