"""No command destroys an input or an earlier result, or passes one run off as another."""

import errno
import io
import json
import os
import shutil
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

import lrd
from lrd.cli import main
from lrd.nn.pretrained import TrunkSource
from lrd.posterior.methods import PredictOptions
from lrd.storage import checkpoints

SMALL = "--widths 4,4 --rank 2 --templates 0 --steps 4 --batch-size 4"
TRAIN = f"train mnist-inpainting --size 8 {SMALL}"
IMAGES = np.random.default_rng(0).integers(0, 256, (20, 8, 8), dtype=np.uint8)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    other = IMAGES.copy()
    other[:, 0, 0] ^= 1
    np.savez(folder / "a.npz", images=IMAGES)
    np.savez(folder / "b.npz", images=other)
    (folder / "pictures").mkdir()
    for number in range(4):
        Image.fromarray(IMAGES[number]).save(folder / "pictures" / f"{number}.png")
    assert main([*TRAIN.split(), "--data", str(folder / "a.npz"), "--out", str(folder / "m")]) == 0
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the prepared folder, and gives its status and all that it printed."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), "".join(capsys.readouterr()))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def interrupted(run, monkeypatch, line):
    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", save_and_stop)
        assert run(f"{line} --checkpoint-every 2")[0] == 130


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate m --data a.npz --out a.npz", "which is the data"),
        ("evaluate m --data a.npz --out link.json", "which is the data"),
        ("evaluate m --data a.npz --out pictures/../m/card.json", "part of the model"),
        ("evaluate m --data pictures --out pictures/1.png", "part of the data"),
        ("evaluate m --data a.npz --out a.npz/result.json", "a.npz is not a folder"),
        ("predict m pictures/0.png --out m/weights-0.safetensors", "part of the model"),
        ("predict mnist-inpainting pictures/0.png --out m/weights-0.safetensors", "part of a model"),
        ("predict mnist-inpainting pictures/0.png --out m/novelty.safetensors", "part of a model"),
        ("predict m pictures/0.png --out m/novelty.safetensors", "part of"),
        ("predict m pictures/0.png --out m/Posterior.safetensors", "part of a model"),
        ("predict mnist-inpainting pictures/0.png --out linked/example.safetensors", "part of a model"),
        ("predict m pictures/0.png --out trunk/model.safetensors", "part of the trunk"),
        ("calibrate m --data a.npz --split all --out m", "already holds a model"),
        ("predict m pictures/0.png --figure pictures/0.png", "an input"),
        ("predict m --data pictures --figure pictures/3.png", "part of the data"),
        ("predict m pictures/0.png --mask pictures/1.png --mean pictures/1.png", "an input"),
        ("predict m pictures/0.png --figure new.png --mean ./new.png", "also --figure"),
        (f"{TRAIN} --data a.npz --out a.npz", "a.npz is not a folder"),
        (f"{TRAIN} --data b.npz --out m", "a run on other data"),
        (f"{TRAIN} --data a.npz --range 0,200 --out m", "a run on other data"),
        ("reproduce --out a.npz", "a.npz is not a folder"),
        ("evaluate m --data a.npz --device meta", "cannot use the device meta"),
        ("evaluate m --data a.npz --device hpu", "cannot use the device hpu"),
    ],
)
def test_it_is_refused_in_one_line_and_nothing_changes(run, monkeypatch, line, cause):
    monkeypatch.delattr(lrd.Model, "_predict")  # so the refusal comes before any work
    monkeypatch.setenv("LRD_TRUNK", "trunk")
    Path("trunk").mkdir()
    Path("trunk/model.safetensors").write_text("weights")
    Path("linked").symlink_to("m")
    os.link("a.npz", "link.json")
    before = contents()
    status, said = run(line)
    assert (status, said.count("\n")) == (1, 1) and cause in said
    assert contents() == before


def test_a_result_may_be_replaced_even_inside_the_data_folder(run):
    Path("pictures/result.json").write_text("old")
    status, said = run("evaluate m --data pictures --samples 2 --out pictures/result.json")
    assert status == 0 and "note: pictures: skipped 1 of 5 files: result.json" in said
    assert json.loads(Path("pictures/result.json").read_text())["examples"] == 1


def test_a_killed_run_resumes_only_on_its_own_data_wherever_that_lies(run, monkeypatch):
    interrupted(run, monkeypatch, f"{TRAIN} --data a.npz --out r")
    assert "a run on other data" in run(f"{TRAIN} --data b.npz --out r")[1]
    np.savez_compressed("moved.npz", images=IMAGES)
    assert run(f"{TRAIN} --data moved.npz --out r")[0] == 0
    assert lrd.load("r").digest() == lrd.load("m").digest()


def test_a_fit_is_tied_to_its_data_even_if_the_errors_are_as_large(tmp_path):
    x, y = torch.randn(2, 10, 6, generator=torch.Generator().manual_seed(0))
    options = {"rank": 1, "steps": 1, "folder": tmp_path, "progress": False}
    lrd.fit(lambda x: x, x, y, **options)
    with pytest.raises(lrd.LrdError, match="a run on other data"):
        lrd.fit(lambda x: x, -x, -y, **options)


def test_lost_weights_are_trained_again_and_weights_without_a_card_are_kept(run):
    digest = lrd.load("m").digest()
    Path("m/weights-0.safetensors").unlink()
    status, said = run(f"{TRAIN} --data a.npz --out m")
    assert status == 0 and "weights-0.safetensors is missing" in said and lrd.load("m").digest() == digest
    Path("m/card.json").unlink()
    assert "has no card.json" in run(f"{TRAIN} --data b.npz --out m")[1]


@pytest.mark.parametrize("name", ["m/weights-0.safetensors", "r/checkpoint-0.safetensors"])
def test_zeroed_bytes_are_refused_by_the_checksum(run, monkeypatch, name):
    interrupted(run, monkeypatch, f"{TRAIN} --data a.npz --out r")
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[:-600] + bytes(500) + whole[-100:])
    status, said = run(f"{TRAIN} --data a.npz --out {name[0]}")
    assert status == 1 and "checksum" in said and "The model is in" not in said


def test_a_disk_that_fills_midway_leaves_the_whole_old_model(run, monkeypatch):
    before, model, synced = contents(), lrd.load("mnist-inpainting"), []

    def fill_up(descriptor):
        synced.append(descriptor)
        if len(synced) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(lrd.LrdError, match=r"novelty\.safetensors\.new: cannot be written \(No space"):
        model.save("m", overwrite=True)
    assert contents() == before


def test_saving_replaces_another_model_or_a_run_only_when_asked(run, monkeypatch):
    interrupted(run, monkeypatch, f"{TRAIN} --data a.npz --out r")
    Path("r/example.safetensors").write_text("mine")
    before, other = contents(), lrd.load("mnist-inpainting", "ensemble")
    for folder in ("m", "r"):
        with pytest.raises(lrd.LrdError, match="overwrite=True"):
            other.save(folder)
    assert "already holds a model or a run" in run("calibrate m --data a.npz --split all --out r")[1]
    with pytest.raises(lrd.LrdError, match="part of a model"):
        lrd.Prediction.of(lrd.load("m"), IMAGES[:1]).save("m/novelty.safetensors")
    assert contents() == before

    lrd.load("m").calibrated(IMAGES[:, None], IMAGES[:, None], samples=2).save("m")  # the same weights
    assert lrd.load("m").calibration.examples == len(IMAGES)
    other.save("r", overwrite=True)
    lrd.load("m").save("r", overwrite=True)
    names = ["card.json", "example.safetensors", "weights-0.safetensors"]
    assert sorted(path.name for path in Path("r").iterdir()) == names


def test_a_save_killed_at_any_moment_leaves_the_old_model_or_the_new(run):
    old, new = lrd.load("m"), lrd.load("mnist-inpainting")
    found, rename = [], Path.replace

    def copy_the_folder_first(path, target):
        """The copy is what a kill at this moment would leave."""
        found.append(shutil.copytree("m", f"killed-{len(found)}"))
        return rename(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", copy_the_folder_first)
        new.save("m", overwrite=True)
    states = [(model.digest(), model.familiarity is not None) for model in map(lrd.load, found)]
    assert states == [(old.digest(), False)] * 3 + [(new.digest(), True)] * 3
    for folder in found:
        old.save(folder, overwrite=True)
        assert sorted(path.name for path in Path(folder).iterdir()) == ["card.json", "weights-0.safetensors"]


def test_a_second_run_into_one_folder_is_refused_while_the_first_trains(run, monkeypatch):
    save, second = checkpoints.save, []

    def start_another(*arguments):
        with ThreadPoolExecutor() as pool:
            second.append(pool.submit(run, f"{TRAIN} --data a.npz --out r").result())
        save(*arguments)

    monkeypatch.setattr(checkpoints, "save", start_another)
    assert run(f"{TRAIN} --data a.npz --out r")[0] == 0
    assert second[0][0] == 1 and "another run is writing there" in second[0][1]
    assert lrd.load("r").digest() == lrd.load("m").digest()


def test_another_models_file_is_refused_and_a_damaged_card_is_named(run):
    assert run(f"{TRAIN} --data b.npz --out other")[0] == 0
    shutil.copy("other/weights-0.safetensors", "m")
    with pytest.raises(lrd.LrdError, match=r"weights-0\.safetensors: .* belongs to another model"):
        lrd.load("m")
    card = json.loads(Path("other/card.json").read_text())
    Path("other/card.json").write_text(json.dumps(card | {"data": None}))
    status, said = run(f"{TRAIN} --data b.npz --out other")
    assert (status, said.count("\n")) == (1, 1) and "card.json" in said and "its data is not" in said


def test_a_closed_pipe_is_one_line_and_the_file_is_still_written(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w")) as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        status, said = run("evaluate m --data a.npz --samples 2 --out result.json")
    assert (status, said.count("\n")) == (1, 1) and "Broken pipe" in said and Path("result.json").exists()


@pytest.mark.parametrize("names", [["config.json"], ["config.json", "model.safetensors"]])
def test_fetching_the_trunk_spares_another_networks_files(tmp_path, monkeypatch, names):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("it downloads"))
    for name in names:
        (tmp_path / name).write_text("mine")
    with pytest.raises(lrd.LrdError, match=r"overwritten|another trunk"):
        TrunkSource().fetch(tmp_path)


def test_a_stated_layout_and_range_give_the_clean_files_model(run):
    np.savez("odd.npz", images=IMAGES.transpose(1, 2, 0).astype(np.int16) * 4 - 100)
    assert run(f"{TRAIN} --data odd.npz --layout HWN --range=-100,920 --out r")[0] == 0
    assert lrd.load("r").digest() == lrd.load("m").digest()


def test_unknown_flow_is_left_out_of_training_and_of_every_score(run):
    Path("pair").mkdir()
    for number in (0, 1):
        Image.fromarray(IMAGES[number]).save(f"pair/frame1{number}.png")
    flow = np.random.default_rng(0).normal(size=(8, 8, 2)).astype("<f4")
    flow[:2] = 1.7e9
    Path("pair/flow10.flo").write_bytes(b"PIEH" + struct.pack("<ii", 8, 8) + flow.tobytes())
    assert run(f"train optical-flow --size 8 {SMALL} --data pair --out f")[0] == 0
    status, said = run("evaluate f --data pair --split all --samples 3 --out result.json")
    assert status == 0 and "25.0% of the true values are unknown" in said and "nan" not in said

    x = torch.cat([torch.from_numpy(IMAGES[number] / 255).float().expand(3, 8, 8) for number in (0, 1)])
    settings = PredictOptions(samples=3)
    joint = lrd.load("f").predict(x, settings.samples, settings.rank, seed=settings.seed).joint
    truth = flow.transpose(2, 0, 1).ravel()
    known, factor = truth < 1e9, joint.cov_factor.double().numpy()
    covariance = (factor @ factor.T + np.diag(joint.cov_diag))[known][:, known]
    nll = -stats.multivariate_normal(joint.mean.numpy()[known], covariance).logpdf(truth[known])
    result = json.loads(Path("result.json").read_text())
    assert result["nll"]["joint"]["mean"] == pytest.approx(nll, rel=1e-3)
    assert result["error"]["trivial"]["endpoint"] == pytest.approx(np.hypot(*flow[2:].T).mean(), rel=1e-5)


def test_a_run_with_too_few_examples_to_calibrate_says_so(run):
    np.savez("few.npz", images=IMAGES[:10])
    status, said = run(f"{TRAIN} --data few.npz --out few")
    assert status == 0 and "not calibrated" in said and not lrd.load("few").calibration.examples
    assert "not calibrated" not in run(f"{TRAIN} --data a.npz --out m")[1]
