"""`lrd reproduce` at a toy size against the library's own calls, and the records that are shipped."""

import json
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.metrics import roc_auc_score

import lrd
from lrd import reproduction
from lrd.cli import main
from lrd.data.examples import Examples
from lrd.families.photo.network import PhotoNetwork
from lrd.reproduction import novelty, precision, published, sources, truncation
from lrd.scoring import evaluation
from lrd.storage.shipped import ASSETS

pytestmark = pytest.mark.slow

DIGITS = [e.input for name, e in lrd.shipped_examples("mnist-inpainting").items() if name.startswith("test")][
    :6
]


def write_digits(folder, images, labels):
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, *images.shape) + images.tobytes()
        )
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, len(labels)) + bytes(labels)
        )


@pytest.fixture(scope="module")
def reproduce(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    images = (torch.cat(DIGITS) * 255).round().byte().numpy()
    write_digits(folder, images, [1, 2] * 3)
    every_label = tmp_path_factory.mktemp("labels")  # the mixture has 12 components for each
    shifted = np.stack([np.roll(images[n % 6], n // 6, 1) for n in range(160)])
    write_digits(every_label, shifted, [*range(10)] * 16)
    np.savez(folder / "pictures.npz", images=np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3)))
    chairs = tmp_path_factory.mktemp("chairs")
    for number in range(2):
        for frame in range(2):
            Image.fromarray(images[number + frame]).convert("RGB").save(chairs / f"{number}-img{frame}.ppm")
        flow = b"PIEH" + struct.pack("<ii", 28, 28) + np.ones((28, 28, 2), "<f4").tobytes()
        (chairs / f"{number}-gt.flo").write_bytes(flow)
    cells = np.random.default_rng(0).random((20, 3, 256, 256), np.float32)
    np.savez(folder / "cells.npz", inputs=cells, targets=cells[:, :1].round())
    data = {
        "nuclei": folder / "cells.npz",
        "unsplash": ASSETS / "samples" / "photos",
        "photos": ASSETS / "samples" / "photos",
        "chairs": chairs,
        "mnist": folder,
        "fashion": folder,
        "faces": folder / "pictures.npz",
        "flowers": folder / "pictures.npz",
    }

    def run(part):
        paths = data | {"mnist": every_label} if part == "mixtures" else data
        flags = [f"--{name}={path}" for name, path in paths.items()]
        assert (
            main(["reproduce", part, f"--out={folder}", "--limit=2", "--steps=1", "--largest=2048", *flags])
            == 0
        )
        return reproduction.read(part, folder)

    return run


@pytest.mark.parametrize("part", reproduction.PARTS)
def test_a_part_writes_a_record_like_the_shipped_one(reproduce, part, capsys, monkeypatch):
    summary = PhotoNetwork.summary  # without their trunk, the photo models need no download
    monkeypatch.setattr(PhotoNetwork, "summary", lambda self, picture: summary(self.without_trunk(), picture))
    fresh, shipped = reproduce(part), reproduction.read(part)
    assert fresh.keys() == shipped.keys() and fresh["rows"][0].keys() == shipped["rows"][0].keys()
    printed = capsys.readouterr().out
    assert all(claim.claim in printed for claim in reproduction.claims(fresh))
    for table in reproduction.tables(shipped):
        assert all(row.keys() == table.rows[0].keys() for row in table.rows)
        assert not {"nan", "inf", "None"} & {
            word for row in table.rows for word in " ".join(row.values()).split()
        }


def test_table_1_is_what_predict_gives_and_a_second_run_reuses_it(reproduce, monkeypatch):
    rows = {(row["method"], row["form"]): row for row in reproduce("methods")["rows"]}
    assert rows.keys() == {*published.DIGITS, ("dropout", "alone")} | {
        (method, form) for method in ("laplace", "swag") for form in ("diagonal", "joint")
    }
    model = lrd.load("mnist-inpainting").uncalibrated()
    forms = {
        "joint": {},
        "diagonal": {"head": "diagonal"},
        "expected": {"expected_weights": True, "rank": None},
    }
    for form, options in forms.items():
        nll = [
            -model.predict(x, seed=i, **options).joint.log_prob(model.task.select(x))
            for i, x in enumerate(DIGITS[:2])
        ]
        assert rows["dropout", form]["nll"]["mean"] == pytest.approx(np.mean(nll), abs=0.06)
        assert rows["dropout", form]["nll"]["standard_error"] == pytest.approx(stats.sem(nll), abs=0.06)
    monkeypatch.setattr(evaluation, "evaluate", lambda *_: pytest.fail("evaluated again"))
    assert reproduce("methods")["rows"] == list(rows.values())


def test_the_ablations_shortcuts_equal_separate_predictions():
    model, x = lrd.load("mnist-inpainting"), DIGITS[0]
    for (samples, rank, updated), found in truncation.variants(model, x, 3):
        direct = model.predict(x, samples, rank, 3, update_diagonal=updated).joint
        assert float(found.log_prob(model.task.select(x))) == pytest.approx(
            float(direct.log_prob(model.task.select(x))), abs=0.05
        )


def test_auc_and_ks_match_their_definitions_with_ties():
    familiar, novel = np.random.default_rng(0).normal([[0], [1]], 1, (2, 300)).round(1)
    found = novelty.separation(familiar, novel)
    assert found["auc"] == pytest.approx(roc_auc_score([0] * 300 + [1] * 300, [*familiar, *novel]), abs=1e-4)
    assert found["ks"] == pytest.approx(
        max(np.mean(familiar <= t) - np.mean(novel <= t) for t in familiar), abs=1e-4
    )
    assert 0.01 < found["auc_error"] < 0.03


def test_repeated_columns_cost_pytorch_its_digits():
    generator = torch.Generator().manual_seed(0)
    factor = torch.randn(20_000, 1, generator=generator).expand(-1, 16).contiguous()
    found = precision.compare(torch.zeros(20_000), factor, torch.full((20_000,), 1e-4), factor[:, 0])
    assert found["capacitance"] == pytest.approx(1 + float(factor.square().sum()) / 1e-4, rel=1e-3)
    assert found["torch"] > 1 > 0.02 > found["lrd"]
    assert (
        precision.breaking_point(factor[:, 0], factor[:, :1], torch.ones(20_000), factor[:, 0], np.inf)
        == np.inf
    )


def test_added_noise_has_its_size_and_stays_with_its_example():
    clean = Examples([(lambda i: (DIGITS[i], DIGITS[i]), range(6))])
    noisy = sources.noisy(clean, 4, 0.2, seed=0)
    assert len(noisy) == 4 and torch.equal(noisy[1][0], DIGITS[1]) and torch.equal(noisy[1][1], noisy[1][1])
    assert float((noisy[1][1] - DIGITS[1]).std()) == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table-1"], "unknown part"),
        (["novelty", "--mnist", "."], "novelty needs --fashion"),
        (["--mnist", "nowhere"], "no such"),
    ],
)
def test_a_wrong_request_is_refused_before_any_work(arguments, message, tmp_path, capsys):
    assert main(["reproduce", *arguments, "--out", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_newer_record_is_refused_by_name(tmp_path):
    path = reproduction.record_path(tmp_path, "scaling")
    path.parent.mkdir()
    path.write_text(json.dumps(reproduction.read("scaling") | {"format_version": 2}))
    with pytest.raises(lrd.LrdError, match=r"lrd-scaling\.json: has format version 2"):
        reproduction.read("scaling", tmp_path)
