"""The shipped model of the sea's temperature."""

import numpy as np
import pytest
import torch

import lrd
from lrd.storage.shipped import shipped_evaluation
from lrd.tasks.opening import open_data

MODEL, EXAMPLE = lrd.load("sea-temperature"), lrd.shipped_examples("sea-temperature")["indonesia"]


def test_it_beats_both_forecasts_that_need_no_network_on_its_test_months():
    report = shipped_evaluation("sea-temperature")
    assert report["weights"] == MODEL.digest() and MODEL.card["data"]["credit"] and MODEL.card["limits"]
    errors = {name: own["rmse"] for name, own in report["error"].items()}
    assert errors["model"] < min(errors["trivial"], errors["last_year"])
    assert report["gain"]["diagonal"]["mean"] > 0


def test_land_is_in_no_direction_and_in_no_score():
    u, land = MODEL.predict(EXAMPLE.input, 4), EXAMPLE.truth.isnan().flatten()
    assert land.any() and not u.aleatoric.cov_factor[land].any()
    assert u.epistemic.variance[land].max() == 0
    errors = (u.mean - EXAMPLE.truth.flatten())[~land]
    assert lrd.score(u, EXAMPLE.truth)["rmse"] == pytest.approx(float(errors.square().mean().sqrt()))


def test_degrees_celsius_and_pictures_are_refused():
    with pytest.raises(lrd.LrdError, match="kelvin"):
        MODEL.predict(EXAMPLE.input - 273.15)
    with pytest.raises(lrd.LrdError, match="no picture"):
        lrd.example_from(MODEL.task, torch.zeros(3, 18, 72))


def test_an_npz_file_can_state_its_split(tmp_path):
    arrays = {
        "inputs": [EXAMPLE.input + n for n in range(4)],
        "targets": [EXAMPLE.truth] * 4,
        "layout": "NCHW",
    }
    np.savez(tmp_path / "months.npz", **arrays, split=["train", "train", "validation", "test"])
    splits = open_data([tmp_path / "months.npz"], MODEL.task)
    assert [len(own) for own in splits.values()] == [2, 1, 1]
    torch.testing.assert_close(splits["test"][0][0], EXAMPLE.input + 3, equal_nan=True)
    np.savez(tmp_path / "months.npz", **arrays, split=["train", "train", "val", "test"])
    with pytest.raises(lrd.LrdError, match="holds 'val'"):
        open_data([tmp_path / "months.npz"], MODEL.task)
