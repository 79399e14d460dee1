"""Files that earlier releases wrote. Never regenerate these: add a folder for each new format version."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import lrd
from lrd import reproduction
from lrd.cli import main

VERSIONS = sorted((Path(__file__).parents[1] / "lrd" / "stored").iterdir())
pytestmark = pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)


def test_a_model_still_gives_its_stored_prediction_and_evaluation(stored):
    saved = lrd.load_prediction(stored / "prediction.safetensors")
    live = lrd.load(stored / "model").predict(saved.input, samples=4, rank=3)
    for part in ("joint", "aleatoric", "epistemic"):
        then, now = getattr(saved.uncertainty, part), getattr(live, part)
        assert_close((now.mean, now.covariance_row(5)), (then.mean, then.covariance_row(5)))
    report = json.loads((stored / "evaluation.json").read_text())
    nll = -saved.uncertainty.joint.log_prob(saved.task.select(saved.truth))
    assert float(nll) == pytest.approx(report["nll"]["joint"]["mean"], rel=1e-5)


def test_a_model_with_templates_still_gives_its_stored_prediction(stored):
    saved = lrd.load_prediction(stored / "templates-prediction.safetensors")
    then, now = saved.uncertainty.joint, lrd.load(stored / "templates").predict(saved.input, 4, 3).joint
    assert_close((now.mean, now.covariance_row(5)), (then.mean, then.covariance_row(5)))


def test_a_reproduction_still_gives_its_table(stored):
    (table,) = reproduction.tables(reproduction.read("heads", stored))
    assert (len(table.rows), table.rows[0]["Median, nats"]) == (19, "−1,021")


def test_a_checkpoint_resumes_to_the_stored_model(stored, tmp_path, capsys):
    shutil.copy(stored / "checkpoint-0.safetensors", tmp_path)
    options = ["--size", "8", "--widths", "4,4", "--rank", "2", "--steps", "6", "--batch-size", "4"]
    options += ["--templates", "0", "--schedule", "staged"]
    assert (
        main(
            [
                "train",
                "mnist-inpainting",
                "--data",
                str(stored / "data.npz"),
                "--out",
                str(tmp_path),
                *options,
            ]
        )
        == 0
    )
    assert "4/6" in capsys.readouterr().err
    x = torch.linspace(0, 1, 64).view(1, 8, 8)
    resumed, whole = (lrd.load(folder).predict(x).joint for folder in (tmp_path, stored / "model"))
    assert_close((resumed.mean, resumed.variance), (whole.mean, whole.variance), rtol=1e-3, atol=1e-4)
