"""Training on a folder of one's own, the commands, and the trunk's whereabouts."""

import hashlib
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image

import lrd
from lrd.cli import main, train
from lrd.data.flows import read_flo
from lrd.nn import pretrained
from lrd.tasks.photo import flow

pytestmark = pytest.mark.slow


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def mask(tmp_path_factory):
    path = tmp_path_factory.mktemp("mask") / "mask.png"
    pixels = np.zeros((64, 96), np.uint8)
    pixels[10:30, 20:50] = pixels[50, :] = 255
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture(scope="module")
def trained(tiny_recipes, tiny_trunk, album, mask, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(train, "PRESETS", tiny_recipes)
        patch.setattr(flow, "_SCENES", (4, 2, 2))
        for name in tiny_recipes:
            more = ("--mask", mask) if name == "photo-inpainting" else ()
            assert (
                run("train", name, "--data", album, "--out", folder / name, "--trunk", tiny_trunk, *more) == 0
            )
    return folder


@pytest.fixture
def offline(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError("no network")

    monkeypatch.delenv("LRD_TRUNK", raising=False)
    monkeypatch.setattr(pretrained, "_LOADED", {})
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments, **keywords: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_the_card_names_the_trunk_and_nothing_else_is_left(trained, tiny_recipes):
    folder = trained / "photo-colorization"
    assert sorted(path.name for path in folder.iterdir()) == ["card.json", "weights-0.safetensors"]
    recorded = json.loads((folder / "card.json").read_text())["architecture"]
    assert recorded["trunk_name"] == "tests/tiny"
    assert recorded["trunk_sha256"] == tiny_recipes["photo-colorization"].architecture.trunk_sha256


def test_stored_views_are_tied_to_the_settings_that_made_them(
    tiny_recipes, tiny_trunk, album, tmp_path, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    recipe = tiny_recipes["photo-colorization"]
    monkeypatch.setattr("lrd.families.photo.training.photo_loss", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lrd.train(recipe, album, tmp_path, trunk=tiny_trunk)
    with pytest.raises(lrd.LrdError, match="views = 1, not 2"):
        lrd.train(replace(recipe, views=2), album, tmp_path, trunk=tiny_trunk)


def test_a_damaged_view_is_made_again_and_only_our_files_are_removed(
    trained, tiny_recipes, tiny_trunk, album, tmp_path
):
    recipe = tiny_recipes["photo-colorization"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("lrd.families.photo.training.photo_loss", lambda *arguments: 1 / 0)
        lrd.train(recipe, album, tmp_path, trunk=tiny_trunk)
    for view in (tmp_path / "views").iterdir():
        view.write_bytes(view.read_bytes()[:-8000] + bytes(4000) + view.read_bytes()[-4000:])
    for name in ("views/notes.txt", "views/.0123456789abcdef.partial", ".0123456789abcdef.partial"):
        (tmp_path / name).touch()
    resumed = lrd.train(recipe, album, tmp_path, trunk=tiny_trunk)
    assert resumed.digest() == lrd.load(trained / "photo-colorization").digest()
    left = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))
    assert left == ["card.json", "views", "views/notes.txt", "weights-0.safetensors"]


def test_predict_writes_full_size_pictures_that_keep_the_visible_pixels(
    trained, tiny_trunk, album, mask, tmp_path
):
    source, outputs = album / "picture-0.png", {name: tmp_path / f"{name}.png" for name in ("mean", "sample")}
    arguments = [
        "--mask",
        mask,
        "--trunk",
        tiny_trunk,
        "--max-pixels",
        4096,
        "--out",
        tmp_path / "u.safetensors",
    ]
    arguments += ["--mean", outputs["mean"], "--sample", outputs["sample"]]
    assert run("predict", trained / "photo-inpainting", source, *arguments) == 0
    hidden, original = np.array(Image.open(mask)) > 0, np.array(Image.open(source))
    mean, sample = (np.array(Image.open(path)) for path in outputs.values())
    assert (mean[~hidden] == original[~hidden]).all()
    assert (mean[hidden] != sample[hidden]).any()
    assert lrd.load_prediction(tmp_path / "u.safetensors").truth.shape == (3, 52, 78)


def test_predict_writes_flow(trained, tiny_trunk, album, tmp_path):
    frames, out = [album / "picture-0.png"] * 2, tmp_path / "mean.flo"
    assert run("predict", trained / "photo-flow", *frames, "--trunk", tiny_trunk, "--mean", out) == 0
    model = lrd.load(trained / "photo-flow", trunk=tiny_trunk)
    expected = model.predict(torch.cat([lrd.read_picture(frame) for frame in frames])).full_size()
    np.testing.assert_allclose(read_flo(out.read_bytes(), out), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "more", "baseline"),
    [
        ("photo-colorization", (), "trivial"),
        ("photo-inpainting", ("--size", "64x80"), "biharmonic"),
        ("photo-flow", (), "dense_inverse_search"),
    ],
)
def test_evaluate(trained, tiny_trunk, album, capsys, name, more, baseline):
    assert (
        run("evaluate", trained / name, "--data", album, "--trunk", tiny_trunk, "--limit", 2, "--json", *more)
        == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert report["examples"] == 2
    assert 0.2 < report["error"]["model"]["rmse"] / report["error"][baseline]["rmse"] < 5


def test_the_commands_name_what_is_wrong(trained, tiny_trunk, album, mask, tmp_path, capsys):
    source, model = album / "picture-1.png", trained / "photo-inpainting"
    for arguments, cause in [
        (("predict", model, source, "--mask", mask, "--mean", tmp_path / "a.png"), "mask has shape"),
        (("predict", model, source, "--mean", source), "overwrite"),
        (("predict", model, source, "--mean", tmp_path / "a.flo"), "must end in .png"),
        (
            ("predict", "face-inpainting", source, "--mask", mask, "--figure", tmp_path / "a.png"),
            "takes no mask",
        ),
        (("evaluate", "face-inpainting", "--data", album, "--mask", mask), "takes no mask"),
        (("train", "photo-flow", "--data", album, "--out", tmp_path, "--method", "svi"), "by dropout"),
        (("train", "photo-flow", "--data", album, "--out", tmp_path, "--size", 100), "divide by 16"),
        (
            ("train", "face-inpainting", "--data", album, "--out", tmp_path, "--views", 2),
            "no setting --views",
        ),
    ]:
        assert run(*arguments) == 1
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_another_trunk_is_refused(trained, tiny_trunk, tmp_path):
    other = shutil.copytree(tiny_trunk, tmp_path / "other")
    weights = other / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\1\1\1")
    with pytest.raises(lrd.LrdError, match="another trunk"):
        lrd.load(trained / "photo-colorization", trunk=other)
    with pytest.raises(lrd.TrunkMissing, match="wanted a folder"):
        lrd.load(trained / "photo-colorization", trunk=tmp_path)


def test_a_download_reports_its_progress(trained, tiny_trunk, offline, monkeypatch):
    def download(name, file, tqdm_class=None, **keywords):
        if tqdm_class:
            with tqdm_class(total=10, initial=2, unit="B") as bar:  # as the client does when it resumes
                bar.update(3)
                bar.update(5)
        return tiny_trunk / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    reports = []
    lrd.load(trained / "photo-colorization").networks[0].load_trunk(
        progress=lambda *counts: reports.append(counts)
    )
    assert reports == [(5, 10), (10, 10)]


def test_the_pinned_trunk_is_fetched_again_if_damaged_with_no_token(tmp_path, offline, monkeypatch):
    asked = []

    def too_many_requests(name, file, **keywords):
        asked.append(keywords)
        error = OSError("slow down")
        error.response = SimpleNamespace(status_code=429)
        raise error

    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text("damaged")
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda _, file, revision: str(tmp_path / file)
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", too_many_requests)
    with pytest.raises(lrd.TrunkMissing, match="status 429"):
        pretrained.TrunkSource().load()
    assert (asked[0]["force_download"], asked[0]["token"], len(asked[0]["revision"])) == (True, False, 40)

    same_weights = pretrained.TrunkSource(sha256=hashlib.sha256(b"damaged").hexdigest())
    with pytest.raises(lrd.LrdError, match=r"config\.json: is damaged, or of another trunk"):
        same_weights.check(tmp_path)


def test_with_no_network_a_new_picture_says_what_is_missing(
    trained, tiny_trunk, offline, monkeypatch, capsys
):
    model, grey = lrd.load(trained / "photo-colorization"), torch.full((1, 64, 64), 0.5)
    assert model.networks[0].needs_download()
    with pytest.raises(lrd.TrunkMissing, match=r"tests/tiny.*lrd fetch"):
        model.predict(grey)
    assert run("fetch") == 1
    assert "facebook/dinov2-small" in capsys.readouterr().err
    monkeypatch.setenv("LRD_TRUNK", str(tiny_trunk))
    assert not model.networks[0].needs_download()
    assert model.predict(grey).joint.size == 3 * 64 * 64
