"""Files that `lrd` wrote in earlier releases open whole, and give the values that they gave then."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch.testing import assert_close

import lrd
from lrd import reproduction

from . import runs, values
from .programs import ROOT, output_of
from .values import differences, to_rounding

FIRST = ROOT / "tests" / "lrd" / "stored" / "version-1"
STORED = FIRST.with_name("b2fdc05")


def read_json(path):
    return json.loads(path.read_text("utf-8"))


MODELS, PREDICTIONS, CLAIMS, SHIPPED = (
    read_json(STORED / f"{name}.json") for name in ("models", "predictions", "claims", "shipped")
)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_predicts_what_it_did(name):
    assert values.of_shipped_model(name) == to_rounding(SHIPPED[name])


def test_the_shipped_flow_model_predicts_what_it_did():
    """On another CPU, rounding can change RANSAC's choice of layers for a pair, so one match is enough."""
    pairs = read_json(STORED / "photo-flow.json")
    assert any(values.of_shipped_model("photo-flow/dropout", key) == to_rounding(pairs[key]) for key in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_predicts_what_it_did(name):
    model = values.load_stored(STORED / "models", name)
    assert values.of_model(name, model, *values.example_for(name)) == to_rounding(MODELS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if name != "wide"])
def test_a_stored_model_loses_nothing_when_it_is_saved_again(name, tmp_path):
    lrd.load(STORED / "models" / name, network=values.NETWORKS.get(name)).save(tmp_path / name)
    then, now = (read_json(folder / name / "card.json") for folder in (STORED / "models", tmp_path))
    assert differences(then, now | {"format_version": then["format_version"]}) == []
    model = values.load_stored(tmp_path, name)
    assert values.of_model(name, model, *values.example_for(name)) == to_rounding(MODELS[name])


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_stored_prediction_holds_what_it_did_and_can_be_saved_again(name, tmp_path):
    assert values.of_prediction(STORED / name) == to_rounding(PREDICTIONS[name])
    again = tmp_path / f"{(STORED / name).stem}.safetensors"
    lrd.load_prediction(STORED / name).save(again)
    assert values.of_prediction(again) == to_rounding(PREDICTIONS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", runs.RUNS)
def test_a_killed_run_resumes_and_ends_with_the_weights_of_an_uninterrupted_one(name, tmp_path, monkeypatch):
    run, steps, done = runs.RUNS[name]
    folder = shutil.copytree(STORED / "killed" / name, tmp_path / name)
    monkeypatch.chdir(STORED)
    with runs.counting_steps() as taken:
        run(folder)
    assert set(taken.values()) == {steps - done}
    now, then = (load_file(place / "weights-0.safetensors") for place in (folder, STORED / "models" / name))
    for key, weights in then.items():
        if key.startswith("example_"):  # `fit` stored one of the user's examples, and now makes one up
            continue
        # One step moves a weight by about 0.003.
        np.testing.assert_allclose(now[key], weights, rtol=1e-4, atol=1e-4, err_msg=key)


def test_a_finished_run_is_not_trained_again(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "models" / "unet", tmp_path / "unet")
    monkeypatch.chdir(STORED)
    with runs.counting_steps() as taken:
        runs.RUNS["unet"][0](folder)
    assert taken == {}


@pytest.mark.parametrize("name", runs.EVALUATIONS)
def test_an_evaluation_has_the_keys_and_values_that_it_had(name, monkeypatch):
    monkeypatch.chdir(STORED)
    now = json.loads(output_of(f"{runs.EVALUATIONS[name]} --json"))
    assert differences(read_json(STORED / "evaluations" / f"{name}.json"), now) == []


@pytest.mark.parametrize("part", CLAIMS)
def test_a_stored_reproduction_gives_its_rows_tables_and_verdicts(part):
    record = reproduction.read(part, STORED)
    assert differences(read_json(STORED / "reproductions" / f"lrd-{part}.json"), record) == []
    assert reproduction.tables(record)
    assert values.verdicts_of(part, STORED) == CLAIMS[part]["holds"]


def test_a_lost_key_or_a_changed_value_is_noticed():
    then = {"a": [1.0, {"b": None}], "method": "in words"}
    assert differences(then, {"a": [1.0001, {"b": None, "new": 1}], "method": "other words"}) == []
    assert len(differences(then, {"a": [1.01, {}], "method": "in words"})) == 2


def test_a_first_model_still_gives_its_stored_prediction_and_evaluation():
    saved = lrd.load_prediction(FIRST / "prediction.safetensors")
    live = lrd.load(FIRST / "model").predict(saved.input, samples=4, rank=3)
    for part in ("joint", "aleatoric", "epistemic"):
        then, now = getattr(saved.uncertainty, part), getattr(live, part)
        assert_close((now.mean, now.covariance_row(5)), (then.mean, then.covariance_row(5)))
    nll = -saved.uncertainty.joint.log_prob(saved.task.select(saved.truth))
    assert float(nll) == pytest.approx(read_json(FIRST / "evaluation.json")["nll"]["joint"]["mean"], rel=1e-5)


def test_a_first_model_with_templates_still_gives_its_stored_prediction():
    saved = lrd.load_prediction(FIRST / "templates-prediction.safetensors")
    then, now = saved.uncertainty.joint, lrd.load(FIRST / "templates").predict(saved.input, 4, 3).joint
    assert_close((now.mean, now.covariance_row(5)), (then.mean, then.covariance_row(5)))


def test_a_first_reproduction_still_gives_its_table():
    (table,) = reproduction.tables(reproduction.read("heads", FIRST))
    assert (len(table.rows), table.rows[0]["Median, nats"]) == (19, "−1,021")


def test_a_first_checkpoint_resumes_to_the_stored_model(tmp_path, monkeypatch):
    shutil.copy(FIRST / "checkpoint-0.safetensors", tmp_path)
    shutil.copy(FIRST / "data.npz", tmp_path)
    monkeypatch.chdir(tmp_path)
    settings = f"{runs.TINY} --templates 0 --schedule staged"
    with runs.counting_steps() as taken:
        output_of(f"lrd train mnist-inpainting --data data.npz --out . {settings}")
    assert set(taken.values()) == {2}
    x = torch.linspace(0, 1, 64).view(1, 8, 8)
    resumed, whole = (lrd.load(folder).predict(x).joint for folder in (tmp_path, FIRST / "model"))
    assert_close((resumed.mean, resumed.variance), (whole.mean, whole.variance), rtol=1e-3, atol=1e-4)
