"""The checks that every family passes, so that every feature works on every model.

Run as a script under `torchrun`, it trains each family on that launcher's processes.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from devices import CUDA, assert_close
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

import lrd
from lrd.families.photo.network import PhotoArchitecture
from lrd.families.photo.training import PhotoRecipe
from lrd.posterior.methods import PredictOptions
from lrd.scoring.evaluation import LEVELS, evaluate
from lrd.tasks.opening import open_data
from lrd.training.loop import _Loss

STEPS, SAMPLES = 6, 4
INPAINTING = lrd.Task("inpainting", (1, 8, 8), 1, (0, 4, 0, 8))
SMALL_UNET = lrd.UNetArchitecture(widths=(4, 4), rank=2)


@dataclass(frozen=True, kw_only=True)
class Outside(lrd.Architecture, family="outside-the-package"):
    def build(self, task):
        trunk = nn.Sequential(nn.Conv2d(task.feature_channels, 4, 3, padding=1), nn.Dropout2d(0.2))
        return lrd.Network(task, trunk, lrd.LowRankHead(4, task.output_channels, self.rank))


class FromRecipe:
    """A family that `lrd.train` trains."""

    steps, killed_after, checkpoint = STEPS, 4, 2

    def __init__(self, recipe, data, **attachments):
        self.recipe, self.data = replace(recipe, steps=STEPS, batch_size=4), data
        self.attachments = attachments

    def train(self, folder):
        return lrd.train(self.recipe, self.data, folder, checkpoint_every=2, **self.attachments)

    def examples(self):
        examples = open_data([self.data], self.recipe.task)["train"]
        return examples.batch(range(16))


class FromFit:
    """`lrd.fit`, which checks its held-out loss and writes a checkpoint every 40 steps."""

    steps, killed_after, checkpoint = 46, 43, 40

    def __init__(self, shape, logits=False, classes=False):
        x, shared, own = torch.randn(3, 24, *shape, generator=torch.Generator().manual_seed(0))
        y = 2 * x + shared.mean(1, keepdim=True) + 0.3 * own
        labels = y.argmax(1) if classes else (y > 0).float()
        self.pairs, self.logits = (x, labels if logits else y), logits
        self.attachments = {"network": lambda inputs: 2 * inputs}

    def train(self, folder):
        options = {"rank": 2, "steps": self.steps, "logits": self.logits, "progress": False}
        return lrd.fit(self.attachments["network"], *self.pairs, folder=folder, **options)

    def examples(self):
        return tuple(part[:16] for part in self.pairs)


def families_in(folder):
    """One small run of each family, on the data that the `data_folder` fixture writes."""
    trunk = json.loads((folder / "trunk.json").read_text())
    small = PhotoArchitecture(widths=(8, 8, 8), rank=4, trunk_layers=(1, 2), trunk_width=16, **trunk["card"])
    grey, colour = folder / "grey.npz", folder / "colour.npz"
    mixture = lrd.MixtureArchitecture(components=2, rank=1, width=8)
    photo = PhotoRecipe(lrd.Task("photo-colorization", (1, 64, 64), 3), small, views=1)
    repair = replace(photo, task=lrd.Task("photo-inpainting", (3, 64, 64), 3, (8, 24, 8, 40)))
    repair = replace(repair, task=repair.task.with_mask(repair.task.mask.triu()))
    return {
        "unet": FromRecipe(lrd.Recipe(INPAINTING, SMALL_UNET), grey),
        "unet of masks": FromRecipe(
            lrd.Recipe(lrd.Task("segmentation", (1, 8, 8), 1), SMALL_UNET), folder / "masks.npz"
        ),
        "outside": FromRecipe(lrd.Recipe(INPAINTING, Outside(rank=2)), grey),
        "mixture": FromRecipe(lrd.Recipe(INPAINTING, mixture), grey),
        "photo": FromRecipe(photo, colour, trunk=trunk["folder"]),
        "photo with holes": FromRecipe(repair, colour, trunk=trunk["folder"]),
        "residual": FromFit((12,)),
        "residual of masks": FromFit((8, 8), logits=True),
        "residual of classes": FromFit((3, 8, 8), logits=True, classes=True),
    }


NAMES = [
    "unet",
    "unet of masks",
    "outside",
    "mixture",
    "photo",
    "photo with holes",
    "residual",
    "residual of masks",
    "residual of classes",
]


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory, tiny_trunk, tiny_recipes, picture):
    folder, grey = tmp_path_factory.mktemp("data"), np.random.default_rng(0).random((24, 1, 8, 8), np.float32)
    np.savez(folder / "grey.npz", images=grey)
    np.savez(folder / "masks.npz", inputs=grey, targets=np.float32(grey > 0.5))
    np.savez(folder / "colour.npz", images=np.stack([picture(64, 64, seed) for seed in range(20)]))
    architecture = tiny_recipes["photo-flow"].architecture
    card = {"trunk_name": architecture.trunk_name, "trunk_sha256": architecture.trunk_sha256}
    (folder / "trunk.json").write_text(json.dumps({"folder": str(tiny_trunk), "card": card}))
    return folder


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def family(name, data_folder):
    return families_in(data_folder)[name]


@pytest.fixture(scope="module")
def model(family, device, tmp_path_factory):
    """Trained on each device in turn, and predicting there. The examples stay on the CPU."""
    return family.train(tmp_path_factory.mktemp("model")).to(device)


@pytest.fixture(scope="module")
def examples(family):
    return family.examples()


@pytest.fixture(scope="module")
def finished(model, examples):
    """The model with all that can be fitted after training."""
    return model.calibrated(*examples, samples=SAMPLES).with_novelty(examples[0][:8], examples[0][8:])


def assert_same(first, second):
    """Both predictions hold the same distributions, and give the same answers."""
    assert first.shape == second.shape and first.has_labels == second.has_labels
    probes = torch.randn(3, first.joint.size, generator=torch.Generator().manual_seed(0))
    for part in ("joint", "aleatoric", "epistemic"):
        ours, theirs = getattr(first, part), getattr(second, part)
        assert_close((ours.mean, ours.variance), (theirs.mean, theirs.variance))
        assert_close(ours.linear(probes).stddev, theirs.linear(probes).stddev, rtol=1e-4, atol=1e-6)
    assert type(first.distribution) is type(second.distribution)
    assert_close(*(u.distribution.log_prob(first.mean + 0.01) for u in (first, second)), rtol=1e-4, atol=1e-3)
    assert_close(first.interval(0.8), second.interval(0.8))
    assert_close(first.full_size(), second.full_size())
    if first.mixture:
        assert first.mixture.labels == second.mixture.labels


@pytest.mark.slow
def test_every_family_that_ships_is_checked(data_folder):
    families = families_in(data_folder)
    assert list(families) == NAMES
    shipped = {path.stem for path in Path(lrd.families.__file__).parent.iterdir()}
    trained = shipped & set(lrd.architecture._FAMILIES) - {"wrapped"}  # a user's own networks, as they are
    assert {name.split()[0] for name in NAMES} >= trained


@pytest.mark.slow
def test_it_predicts_one_input(model, examples):
    state, u = torch.get_rng_state(), model.predict(examples[0][0], SAMPLES, rank=None)
    assert type(model) is lrd.Model and type(u) is lrd.Uncertainty
    assert u.shaped.mean.shape == u.shape and u.joint.size == u.task.size
    assert_close(u.joint.variance, u.aleatoric.variance + u.epistemic.variance, rtol=1e-3, atol=1e-8)
    assert_close(u.distribution.mean, u.mean)
    assert_same(u, model.predict(examples[0][0].numpy(), SAMPLES, rank=None))
    assert torch.equal(state, torch.get_rng_state())

    cut, diagonal = u.with_rank(1), model.predict(examples[0][0], SAMPLES, head="diagonal")
    assert (cut.joint.rank, diagonal.joint.rank) == (1, 0)
    assert_close(diagonal.mean, u.mean)
    expected = u.with_aleatoric(model.predict_expected(examples[0][0])[0])
    assert_close(expected.epistemic.variance, u.epistemic.variance)


@pytest.mark.slow
def test_training_ends_with_a_calibration(model):
    assert model.calibration.examples >= 2


@pytest.mark.slow
def test_a_batch_is_its_members(finished, examples):
    inputs = examples[0][:3]
    batch = finished.predict(inputs, SAMPLES, rank=1)
    assert batch.distribution.batch_shape == (3,) and batch.interval()[0].shape == (3, *batch.shape)
    assert_close(batch[1:].joint.variance, batch.joint.variance[1:])
    assert_same(batch[2], finished.predict(inputs[2], SAMPLES, rank=1))
    assert_same(batch.with_rank(3)[1], finished.predict(inputs[1], SAMPLES, rank=3))


@pytest.mark.slow
def test_calibration_keeps_the_mean_and_makes_intervals_hold(model, finished, examples):
    inputs, truths = examples
    u = finished.predict(inputs, SAMPLES)
    assert_close(u.mean, model.predict(inputs, SAMPLES).mean)
    assert finished.calibration.examples == len(inputs)
    targets = torch.stack([u.task.checked_target(truth) for truth in truths]).to(u.mean.device)
    (low, high), values = (
        (u.area_interval(0.9), targets.sum((-2, -1))) if u.has_labels else (u.interval(0.9), targets)
    )
    assert 0.87 < ((low <= values) & (values <= high)).double().mean() <= (1 if u.has_labels else 0.93)


@pytest.mark.slow
def test_score_and_evaluate_rate_what_the_prediction_gives(finished, examples):
    x, truth = examples[0][0], examples[1][1]  # a pair that was calibrated on could lie on an interval's end
    u, report = finished.predict(x, SAMPLES), evaluate(finished, [(x, truth)], PredictOptions(SAMPLES))
    scores, target = lrd.score(u, truth), u.task.checked_target(truth).to(u.mean.device)
    if u.has_labels:
        assert scores["crps"] == pytest.approx(float((u.probability - target).square().mean()), abs=0.02)
        found = u.masks.indicators(u.labels)
        overlap = (2 * (found * target).sum((-2, -1)) / (found + target).sum((-2, -1))).mean()
        assert report["dice"]["mean"] == pytest.approx(float(overlap))
        return
    assert scores["nll"] == pytest.approx(-float(u.distribution.log_prob(target.flatten())), rel=1e-5)
    assert report["nll"]["joint"]["mean"] == pytest.approx(scores["nll"])
    held = [
        float(((low <= target) & (target <= high)).double().mean()) for low, high in map(u.interval, LEVELS)
    ]
    assert list(scores["coverage"].values()) == pytest.approx(held, abs=1e-3)
    assert report["coverage"]["pixels"]["joint"] == pytest.approx(held, abs=1e-3)


@pytest.mark.slow
def test_an_unfamiliar_input_is_more_novel(finished, examples):
    inputs = examples[0]
    strange = torch.where(
        inputs[0].isnan(), inputs[0], inputs.nan_to_num().max() * (1 if inputs.nan_to_num().min() >= 0 else 3)
    )
    assert finished.novelty(strange) > np.median([finished.novelty(x) for x in inputs[8:]])
    assert finished.familiarity.share_below(finished.novelty(strange)) == 1


@pytest.mark.slow
def test_it_is_plotted(model, examples):
    x, truth = (part[0] for part in examples)
    for figure in (lrd.plot(model, x, truth, samples=SAMPLES), lrd.plot(model.predict(x, SAMPLES))):
        assert sum(len(axes.images) + len(axes.lines) for axes in figure.axes) >= 3


def test_a_saved_model_loses_nothing(finished, family, examples, tmp_path):
    finished.save(tmp_path)
    loaded, x = lrd.load(tmp_path, **family.attachments).to(finished.device), examples[0][0]
    assert loaded.digest() == finished.digest() and loaded.novelty(x) == pytest.approx(finished.novelty(x))
    assert_same(loaded.predict(x, SAMPLES), finished.predict(x, SAMPLES))
    assert_same(*(own.predict(x, SAMPLES, head="diagonal") for own in (loaded, finished)))


@pytest.mark.slow
def test_a_saved_prediction_loses_nothing(finished, examples, tmp_path):
    x, truth = (part[0] for part in examples)
    lrd.Prediction.of(finished, x, truth, samples=SAMPLES).save(tmp_path / "saved.safetensors")
    loaded, u = lrd.load_prediction(tmp_path / "saved.safetensors"), finished.predict(x, SAMPLES)
    assert_same(loaded.uncertainty, u)
    target = u.task.checked_target(truth)
    assert_close(loaded.task.select(loaded.truth), target.flatten(), check_dtype=False)
    assert lrd.score(loaded.uncertainty, target)["coverage"] == lrd.score(u, target)["coverage"]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(family, model, tmp_path):
    steps = {}

    def count(optimiser, *_):
        steps[optimiser] = steps.get(optimiser, 0) + 1
        if not (tmp_path / "killed").exists() and steps[optimiser] == family.killed_after:
            raise KeyboardInterrupt

    with register_optimizer_step_post_hook(count):
        with pytest.raises(KeyboardInterrupt):
            family.train(tmp_path / "run")
        (tmp_path / "killed").touch()
        steps.clear()
        resumed = family.train(tmp_path / "run")
    assert set(steps.values()) == {family.steps - family.checkpoint}
    if model.device == CUDA:  # whose gradients are summed in no fixed order
        weights = ([*own.networks[0].parameters()] for own in (resumed, model))
        assert_close(*weights, rtol=0, atol=1e-3)
    else:
        assert resumed.digest() == model.digest() and resumed.calibration == model.calibration
    assert not list((tmp_path / "run").glob("checkpoint*"))


@pytest.fixture(scope="module")
def two_processes(data_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    done = subprocess.run(
        [sys.executable, *launch, __file__, data_folder, folder],
        capture_output=True,
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


@pytest.mark.slow
def test_two_processes_share_the_work(name, family, examples, two_processes):
    first, second = (json.loads((two_processes / f"{name}-{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["losses"]) == family.steps
    assert first["losses"] != second["losses"]  # each has examples of its own
    assert first["weights"] == second["weights"] and len(set(first["weights"])) == family.steps
    trained = lrd.load(two_processes / name, **family.attachments)
    assert trained.predict(examples[0][0], SAMPLES).joint.entropy().isfinite()


def train_and_record(family, folder, name):
    """Writes this process's loss at each step, and the sum of the weights that gave it."""
    record, forward = {"losses": [], "weights": []}, _Loss.forward

    def recording(self, *arguments):
        loss = forward(self, *arguments)
        record["losses"].append(loss.item())
        record["weights"].append(sum(weight.double().sum().item() for weight in self.parameters()))
        return loss

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_Loss, "forward", recording)
        family.train(folder / name)
    (folder / f"{name}-{os.environ['RANK']}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    for key, run in families_in(Path(sys.argv[1])).items():
        train_and_record(run, Path(sys.argv[2]), key)
