"""`lrd train` in any units, with spawned loaders and under launchers; and its parts in a user's own loop."""

import multiprocessing.reduction
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.testing import assert_close

import lrd
from lrd import exploring
from lrd.cli import main
from lrd.posterior.combining import Draw
from lrd.tasks.opening import open_data
from lrd.training import devices
from lrd.training.objective import TrainingData, objective_for
from lrd.training.optimisers import Muon

RNG = np.random.default_rng(0)
INPUTS, TARGETS = RNG.random((2, 20, 2, 6, 7))


def arguments(folder, inputs=INPUTS, targets=TARGETS):
    folder.mkdir(exist_ok=True)
    np.savez(folder / "data.npz", inputs=inputs, targets=targets)
    small = ["--widths", "4,4", "--rank", "2", "--steps", "6"]
    return ["train", "arrays", "--data", str(folder / "data.npz"), "--out", str(folder / "model"), *small]


def test_any_units_give_the_same_model(tmp_path):
    scale, offset = np.array([5, 1e-6]).reshape(2, 1, 1), np.array([290, 0]).reshape(2, 1, 1)
    assert main(arguments(tmp_path / "plain")) == 0
    assert main(arguments(tmp_path / "other", 1e5 + 1e4 * INPUTS, offset + scale * TARGETS)) == 0
    plain = lrd.load(tmp_path / "plain" / "model").predict(INPUTS[0], 4).shaped
    other = lrd.load(tmp_path / "other" / "model").predict(1e5 + 1e4 * INPUTS[0], 4).shaped
    assert_close((other.mean.numpy() - offset) / scale, plain.mean.double().numpy(), rtol=0, atol=1e-3)
    assert_close(other.stddev.numpy() / scale, plain.stddev.double().numpy(), rtol=1e-3, atol=0)


@pytest.mark.slow
def test_an_ensemble_and_its_first_member_are_each_calibrated_on_the_validation_split(tmp_path):
    assert main([*arguments(tmp_path), "--method", "ensemble", "--members", "2"]) == 0
    ensemble, alone = (lrd.load(tmp_path / "model", method) for method in ("ensemble", "none"))
    validation = open_data([tmp_path / "data.npz"], ensemble.task)["validation"]
    for model in (ensemble, alone):
        assert (
            model.calibration
            == model.calibrated(*validation.batch(range(len(validation))), one_scale=True).calibration
        )
    assert ensemble.calibration != alone.calibration
    alone.save(tmp_path / "alone")
    assert lrd.load(tmp_path / "alone").calibration == alone.calibration


@pytest.mark.parametrize("kind", ["zip", "folder", "images", "pairs", "scenes"])
def test_batches_can_be_sent_to_a_spawned_process(kind, tmp_path):
    pictures, task = np.uint8(255 * RNG.random((5, 8, 8, 3))), lrd.Task("colorization", (1, 8, 8), 3)
    path = {"zip": tmp_path / "a.zip", "folder": tmp_path / "a"}.get(kind, tmp_path / "a.npz")
    (tmp_path / "a").mkdir()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / "a" / f"{number}.png")
            archive.write(tmp_path / "a" / f"{number}.png", f"{number}.png")
    np.savez(
        tmp_path / "a.npz",
        **{"inputs": INPUTS, "targets": TARGETS} if kind == "pairs" else {"images": pictures},
    )
    task = {"pairs": lrd.Task("regression", (2, 6, 7), 2), "scenes": lrd.Task("flow", (6, 8, 8), 2)}.get(
        kind, task
    )
    recipe, fabric = lrd.Recipe(task, batch_size=2), devices.start_fabric("cpu")
    objective = objective_for(recipe, TrainingData.at([path], recipe), tmp_path / "run", fabric)
    objective.start(0)
    wanted, sender = objective.batch(1), multiprocessing.reduction.ForkingPickler
    assert_close(sender.loads(sender.dumps(objective)).batch(1), wanted)


@pytest.mark.parametrize(
    ("environment", "world"),
    [
        ({}, (1, 1)),
        ({"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}, (4, 2)),
        ({"SLURM_NTASKS": "6", "SLURM_STEP_NUM_TASKS": "6", "SLURM_NNODES": "3"}, (2, 3)),
    ],
)
def test_a_launchers_world_is_taken(environment, world, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert devices.launched_world() == world
    if environment:
        with pytest.raises(lrd.LrdError, match="the launcher started"):
            devices.start_fabric("cpu", devices=5)


@pytest.mark.slow
def test_a_slurm_job_without_srun_trains_in_one_process(monkeypatch):
    for name, value in {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "4", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    x = torch.randn(10, 4, generator=torch.Generator().manual_seed(0))
    assert lrd.fit(torch.sin, x, x, rank=1, steps=2, progress=False).card["training"]["steps_taken"] == 2


def test_an_executable_without_a_script_relaunches_the_module(tmp_path, monkeypatch):
    commands = []

    def record(command, check):
        commands.append(command)
        return subprocess.CompletedProcess(command, 3)

    monkeypatch.setattr(subprocess, "run", record)
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    given = [*arguments(tmp_path), "--devices", "2"]
    assert main(given) == 3
    assert commands == [[sys.executable, "-m", "lrd", *given]]


@pytest.mark.parametrize("progress", [0, 0.3, 1])
def test_scheduled_loss_is_the_loss_of_lrd_train(progress):
    output, target = lrd.LowRankHead(2, 1, rank=3)(torch.rand(5, 2, 4, 4)), torch.rand(5, 16)
    wanted = lrd.Task.likelihood.loss(Draw(*output), target, progress, "staged", 0.02)
    assert_close(lrd.scheduled_loss(output, target, progress), wanted)


def test_the_head_takes_one_image_as_a_convolution_does():
    head, x = lrd.LowRankHead(2, 3, rank=4, kernel_size=3, upscale=2), torch.rand(2, 5, 6)
    assert_close(tuple(head(x)), tuple(part[0] for part in head(x[None])))


def test_muon_skips_a_frozen_weight():
    frozen, free = (nn.Parameter(torch.ones(2, 2, 1, 1), requires_grad=learns) for learns in (False, True))
    (frozen * free).sum().backward()
    Muon([frozen, free], 0.1, 0.1).step()
    assert (frozen == 1).all() and (free < 1).all()


def test_with_rank_keeps_the_choice_not_to_update_the_diagonal():
    model, x = lrd.load("mnist-inpainting"), torch.zeros(1, 28, 28)
    kept = model.predict(x, 2, update_diagonal=False).with_rank(4).joint
    assert_close(kept.cov_diag, model.predict(x, 2, 4, update_diagonal=False).joint.cov_diag)


def test_each_member_of_a_batch_has_its_own_interval():
    normal = torch.distributions.Normal(torch.tensor([0.0, 10.0]), torch.tensor([1.0, 2.0]))
    wanted = tuple(normal.icdf(torch.tensor(level)) for level in (0.05, 0.95))
    assert_close(exploring.interval(normal, 0.9), wanted)


def test_a_prediction_that_would_not_load_is_not_saved(tmp_path):
    u, task = lrd.combine(torch.rand(3, 16)), lrd.Task("regression", (1, 4, 5), 1)
    with pytest.raises(lrd.LrdError, match="cannot be saved"):
        lrd.Prediction(u, task).save(tmp_path / "p.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_target_with_its_channels_last_is_not_scrambled():
    output, target = lrd.LowRankHead(2, 3, rank=1)(torch.rand(2, 2, 8, 8)), torch.rand(2, 8, 8, 3)
    with pytest.raises(lrd.LrdError, match="channels last"):
        lrd.scheduled_loss(output, target, 0.5)
    assert lrd.scheduled_loss(output, target.movedim(-1, 1), 0.5).isfinite()
