import io
import warnings

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.testing import assert_close

import lrd
from lrd.data import files

rng = np.random.default_rng(0)
MEANS, VARIANCES = rng.random((2, 5, 3, 6, 4), dtype=np.float32)
FACTORS = rng.random((5, 3, 6, 4, 2), dtype=np.float32)


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def parameters(uncertainty):
    parts = uncertainty.joint, uncertainty.aleatoric, uncertainty.epistemic
    return [(part.loc, part.cov_factor, part.cov_diag) for part in parts]


def expected(rank):
    return lrd.combine(MEANS.reshape(5, -1), FACTORS.reshape(5, -1, 2), VARIANCES.reshape(5, -1), rank)


def test_a_saved_prediction_comes_back_whole(tmp_path):
    task = lrd.Task("inpainting", (3, 8, 4), 3, (2, 8, 0, 4))
    saved = lrd.Prediction(expected(3), task, torch.rand(3, 8, 4), torch.rand(3, 8, 4))
    saved.save(tmp_path / "p.safetensors")
    loaded = lrd.load_prediction(tmp_path / "p.safetensors")
    assert loaded.task == task
    assert_close((loaded.input, loaded.truth), (saved.input, saved.truth), rtol=0, atol=0)
    assert_close(parameters(loaded.uncertainty), parameters(saved.uncertainty), rtol=0, atol=0)
    assert_close(loaded.uncertainty.with_rank(1).joint.cov_diag, expected(1).joint.cov_diag)


@pytest.mark.parametrize(
    "pack", [npz, lambda **a: safetensors.numpy.save({k: v.copy() for k, v in a.items()})]
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_weight_samples_in_either_layout_and_format(pack, channels_last):
    means, variances, factors = (
        np.moveaxis(a, 1, 3) if channels_last else a for a in (MEANS, VARIANCES, FACTORS)
    )
    loaded = lrd.load_prediction(
        pack(means=means, variances=variances, factors=factors, truth=means[0]), rank=None
    )
    assert loaded.task.output_shape == (3, 6, 4)
    assert_close(loaded.truth, torch.tensor(MEANS[0]))
    assert_close(parameters(loaded.uncertainty), parameters(expected(None)))


def test_a_doubtful_layout_is_reported_and_can_be_stated():
    means = rng.random((4, 21, 16, 16), dtype=np.float32)
    with pytest.warns(lrd.DataWarning, match="was read as NCHW"):
        assert lrd.load_prediction(npz(means=means)).task.output_shape == (21, 16, 16)
    with warnings.catch_warnings(action="error"):
        in_file = lrd.load_prediction(npz(means=means, layout="THWC"))
        stated = lrd.load_prediction(npz(means=np.moveaxis(means, 0, -1), truth=means[0]), layout="HWCT")
    assert in_file.task.output_shape == stated.task.output_shape == (16, 21, 16)
    assert_close(stated.uncertainty.mean, torch.tensor(means.mean(0)).permute(2, 0, 1).flatten())
    assert_close(stated.truth, torch.tensor(means[0]).permute(2, 0, 1))


@pytest.mark.parametrize("shape", [(6, 4), (3, 6, 4), (6, 4, 3)])
def test_an_input_and_a_truth_with_unknown_entries_survive_saving(shape):
    truth = np.where(MEANS[0, 0] < 0.5, np.nan, MEANS[0, 0])
    loaded = lrd.load_prediction(npz(means=MEANS[:, 0], truth=truth, input=np.full(shape, 51, np.uint8)))
    again = lrd.load_prediction(loaded.to_bytes())
    assert_close(again.truth[0], torch.tensor(truth), equal_nan=True)
    assert_close(again.input, torch.full((1 if len(shape) == 2 else 3, 6, 4), 0.2))


def test_a_small_file_of_many_bytes_is_refused():
    with pytest.raises(lrd.LrdError, match="200 times the packed size"):
        lrd.load_prediction(npz(means=np.zeros((100, 3, 256, 256), np.uint8)))


def test_grey_means_alone_have_only_an_epistemic_part():
    u = lrd.load_prediction(npz(means=MEANS[:, 0].astype(np.float64))).uncertainty
    assert_close(u.joint.variance, torch.tensor(MEANS[:, 0].var(0, ddof=1)).flatten())
    assert not u.aleatoric.variance.any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a readable"),
        (npz(means=MEANS, truth=np.uint8(255 * MEANS[0])), "give both one scale"),
        (b"\x93NUMPY\x01\x00", "single .npy array"),
        (npz(preds=MEANS), "it holds preds"),
        (npz(variances=MEANS), "no array named means"),
        (npz(means=MEANS.reshape(5, -1)), r"shape \(5, 72\)"),
        (npz(means=MEANS, variances=np.eye(72)), r"variances .* wanted numbers of shape \(5, 3, 6, 4\)"),
        (npz(means=MEANS, variances=np.log(VARIANCES)), "log variances"),
        (npz(means=MEANS, factors=np.moveaxis(FACTORS, -1, 1)), r"\(5, 3, 6, 4, R\)"),
        (npz(means=MEANS * np.nan), "NaN"),
        (npz(means=np.zeros((3000, 4, 4))), "limit"),
        (files.pack({}, {"format": "lrd-prediction", "format_version": 99}), "version 99.*upgrade"),
        (files.pack({}, {"format": "lrd-model", "format_version": 1}), "holds a model's weights"),
        (files.pack({}, {"format": "other", "format_version": 1}), "not in the lrd-prediction format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(content, message):
    with pytest.raises(lrd.LrdError, match=f"^mine.npz: .*{message}"):
        lrd.load_prediction(content, "mine.npz")
