"""`lrd train`, `evaluate` and `predict`, end to end on a small problem whose answer is known."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.training.supervised import SupervisedObjective

pytestmark = pytest.mark.slow

PATTERN = np.tile(np.linspace(-1, 1, 6), (7, 1))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each target is its input, plus one random multiple of PATTERN, plus a little independent noise."""
    rng = np.random.default_rng(0)
    inputs = rng.random((400, 1, 1)) * np.ones((7, 6))
    targets = inputs + 0.2 * rng.normal(size=(400, 1, 1)) * PATTERN + 0.02 * rng.normal(size=inputs.shape)
    path = tmp_path_factory.mktemp("data") / "pairs.npz"
    np.savez(path, inputs=inputs, targets=targets)
    return path


def train_arguments(data, out, *more):
    return [
        "train",
        "arrays",
        "--data",
        str(data),
        "--out",
        str(out),
        "--widths",
        "8,8",
        "--rank",
        "2",
        *more,
    ]


def weights(folder):
    return [load_file(path) for path in sorted(folder.glob("weights-*"))]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    assert main(train_arguments(data, folder, "--steps", "250", "--learning-rate", "0.01")) == 0
    return folder


def test_training_finds_the_true_direction(trained):
    u = lrd.load(trained).predict(torch.full((1, 7, 6), 0.5))
    vectors, values = u.aleatoric.directions(1)
    assert abs(vectors[:, 0].numpy() @ PATTERN.flatten()) / np.linalg.norm(PATTERN) > 0.98
    assert float(values[0]) == pytest.approx(0.2 * np.linalg.norm(PATTERN), rel=0.3)
    assert u.joint.mean.mean() == pytest.approx(0.5, abs=0.05)
    card = json.loads((trained / "card.json").read_text())
    has_gains = any("floors" in card[name] for name in ("calibration", "baseline_calibration"))
    assert card["format_version"] == (3 if has_gains else 2)
    assert (card["training"]["steps"], card["data"]["training_examples"]) == (250, 320)
    assert card["command"].startswith("lrd train arrays --data")


def test_templates_find_the_true_direction_too(data, tmp_path):
    options = ["--templates", "1", "--schedule", "joint", "--steps", "150", "--learning-rate", "0.01"]
    assert main(train_arguments(data, tmp_path, *options)) == 0
    model = lrd.load(tmp_path).uncalibrated()
    vectors, values = model.predict(torch.full((1, 7, 6), 0.5)).aleatoric.directions(1)
    assert abs(vectors[:, 0].numpy() @ PATTERN.flatten()) / np.linalg.norm(PATTERN) > 0.98
    assert float(values[0]) == pytest.approx(0.2 * np.linalg.norm(PATTERN), rel=0.3)


def test_evaluate_and_predict_agree_with_the_library(trained, data, tmp_path, capsys):
    common = [str(trained), "--data", str(data), "--samples", "8", "--rank", "3"]
    assert main(["evaluate", *common, "--out", str(tmp_path / "all.json")]) == 0
    assert "correlations dropped" in capsys.readouterr().out
    report = json.loads((tmp_path / "all.json").read_text())
    assert report["examples"] == 40
    assert min(report["gain"][variant]["mean"] for variant in ("independent", "diagonal")) > 10
    assert report["error"]["model"]["rmse"] < 0.6 * report["error"]["trivial"]["rmse"]
    regions = report["coverage"]["regions"]
    assert regions["independent"][2] < 0.8 < regions["joint"][2]

    assert main(["evaluate", *common, "--limit", "1", "--json"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert (
        main(
            [
                "predict",
                *common,
                "--out",
                str(tmp_path / "p.safetensors"),
                "--figure",
                str(tmp_path / "p.pdf"),
            ]
        )
        == 0
    )
    saved = lrd.load_prediction(tmp_path / "p.safetensors")
    live = lrd.load(trained).predict(saved.input, samples=8, rank=3)
    for u in (saved.uncertainty, live):
        assert -float(u.distribution.log_prob(saved.truth.flatten())) == pytest.approx(
            first["nll"]["joint"]["mean"]
        )
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")


def test_predict_takes_a_picture_of_any_size(trained, tmp_path):
    Image.new("RGB", (50, 31), (51, 51, 51)).save(tmp_path / "in.jpg")
    outputs = ["--out", str(tmp_path / "p.safetensors"), "--figure", str(tmp_path / "p.png")]
    assert main(["predict", str(trained), *outputs, str(tmp_path / "in.jpg")]) == 0
    assert_close(lrd.load_prediction(tmp_path / "p.safetensors").input, torch.full((1, 7, 6), 0.2))
    assert Image.open(tmp_path / "p.png").width > 500


@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize(("method", "count"), [("none", 1), ("dropout", 6), ("svi", 6), ("ensemble", 2)])
def test_every_method_trains_with_either_head(data, tmp_path, method, count, rank):
    options = ["--steps", "3", "--method", method, "--members", "2", "--rank", str(rank)]
    assert main(train_arguments(data, tmp_path, *options)) == 0
    u = lrd.load(tmp_path).predict(torch.rand(1, 7, 6), samples=6, rank=None)
    assert u.aleatoric.rank == count * rank
    assert bool(u.epistemic.variance.all()) == (method != "none")


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path):
    options = ["--steps", "40", "--checkpoint-every", "5", "--method", "ensemble", "--members", "2"]
    arguments = train_arguments(data, tmp_path / "killed", *options)
    # Rounding follows the number of threads, which the app's tests lower in this process.
    threads = str(torch.get_num_threads())
    environment = os.environ | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    with subprocess.Popen([sys.executable, "-m", "lrd", *arguments], env=environment) as run:
        while run.poll() is None and not (tmp_path / "killed" / "checkpoint-1.safetensors").exists():
            time.sleep(0.002)
        run.kill()
    assert not (tmp_path / "killed" / "card.json").exists()
    assert main([*arguments, "--seed", "1"]) == 1
    assert main(arguments) == main(train_arguments(data, tmp_path / "whole", *options)) == 0
    assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_two_processes_train_the_same_model_as_one(data, tmp_path):
    options = ["--steps", "8", "--method", "ensemble", "--members", "2", "--accelerator", "cpu"]
    arguments = train_arguments(data, tmp_path / "two", *options, "--devices", "2")
    subprocess.run([sys.executable, "-m", "lrd", *arguments], check=True, timeout=240)
    assert main(train_arguments(data, tmp_path / "one", *options)) == 0
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-4)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch, capsys):
    options, real = ["--steps", "10", "--checkpoint-every", "3"], SupervisedObjective.loss
    with monkeypatch.context() as patch:
        patch.setattr(SupervisedObjective, "loss", lambda *a: real(*a) * (torch.nan if a[2] >= 6 else 1))
        assert main(train_arguments(data, tmp_path / "a", *options)) == 1
    assert "not finite at step 7" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["checkpoint-0.safetensors"]
    assert main(train_arguments(data, tmp_path / "a", *options)) == 0
    assert main(train_arguments(data, tmp_path / "b", *options)) == 0
    assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), rtol=0, atol=0)


def test_a_diverging_run_stops_with_one_line(data, tmp_path, capsys):
    assert main(train_arguments(data, tmp_path, "--steps", "30", "--learning-rate", "1e30")) == 1
    assert "not finite" in capsys.readouterr().err.splitlines()[-1]


def test_a_finished_model_is_never_overwritten(trained, data, capsys):
    before = weights(trained)
    assert main(train_arguments(data, trained, "--steps", "2")) == 1
    assert "steps = 250, not 2" in capsys.readouterr().err
    assert_close(weights(trained), before)


def edit_card(folder, change):
    card = json.loads((folder / "card.json").read_text())
    change(card)
    (folder / "card.json").write_text(json.dumps(card))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "card.json").unlink(), "card.json: no such file"),
        (lambda f: (f / "card.json").write_text("{"), "card.json: not a readable model card"),
        (lambda f: (f / "card.json").write_text("[1]"), "card.json: not a readable model card"),
        (lambda f: edit_card(f, lambda c: c.update(format_version=9)), "card.json: has format version 9"),
        (lambda f: edit_card(f, lambda c: c.pop("task")), "it has no 'task'"),
        (lambda f: edit_card(f, lambda c: c["architecture"].update(rank=5)), "safetensors: does not match"),
        (lambda f: os.truncate(f / "weights-0.safetensors", 5000), "weights-0.safetensors: is damaged"),
        (
            lambda f: (f / "weights-0.safetensors").write_bytes(b"\0" * 99),
            "weights-0.safetensors: is damaged",
        ),
    ],
)
def test_a_damaged_model_is_named_in_one_line(trained, data, tmp_path, capsys, damage, message):
    damage(shutil.copytree(trained, tmp_path / "copy"))
    assert main(["evaluate", str(tmp_path / "copy"), "--data", str(data)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_corrupt_picture_is_named_even_from_a_loader_process(tmp_path, capsys):
    (tmp_path / "broken.png").write_bytes(b"no picture")
    arguments = [
        "train",
        "face-inpainting",
        "--data",
        str(tmp_path),
        "--out",
        str(tmp_path / "out"),
        "--workers",
        "1",
    ]
    assert main(arguments) == 1
    error = capsys.readouterr().err
    assert "broken.png: not a picture" in error
    assert "Traceback" not in error


def test_calibrating_does_not_ignore_a_mask(tmp_path, capsys):
    Image.fromarray(np.eye(8, dtype=bool)).save(tmp_path / "mask.png")
    line = f"calibrate mnist-inpainting --data {tmp_path} --mask {tmp_path}/mask.png --out {tmp_path}/new"
    assert main(line.split()) == 1 and "takes no mask" in capsys.readouterr().err
