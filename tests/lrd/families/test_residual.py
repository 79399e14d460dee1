"""`lrd.fit`, on errors whose law is known."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import lrd
from lrd.storage import checkpoints

PATTERN = torch.linspace(-1, 1, 6).repeat(1, 5, 1)
QUICK = {"rank": 2, "steps": 10, "progress": False}


def identity(x):
    return x


def problem(count, seed=0):
    """The error is one multiple of PATTERN, as large as the input is bright, and a little noise."""
    generator = torch.Generator().manual_seed(seed)
    x = (0.2 + torch.rand(count, 1, 1, 1, generator=generator)).expand(-1, 1, 5, 6).contiguous()
    shared, own = (torch.randn(count, 1, *shape, generator=generator) for shape in ((1, 1), (5, 6)))
    return x, x + x * shared * PATTERN + 0.1 * own


def true_law(x):
    return lrd.LowRankGaussian(x.flatten(1), (x * PATTERN).flatten(1)[..., None], torch.full((30,), 0.01))


def assert_same(first, second, scale=1.0, rtol=1e-4):
    assert_close(first.stddev.double() * scale, second.stddev.double(), rtol=rtol, atol=0)
    assert_close(first.correlation_row(0).double(), second.correlation_row(0).double(), rtol=0, atol=rtol)


@pytest.fixture(scope="module")
def fitted():
    return lrd.fit(identity, *problem(600), rank=2, steps=160, progress=False)


@pytest.mark.slow
def test_the_law_of_the_errors_is_found(fitted):
    x, y = problem(200, seed=1)
    u = fitted.predict(x)
    assert torch.equal(u.shaped.mean, x)
    excess = true_law(x).log_prob(y.flatten(1)) - u.joint.log_prob(y.flatten(1))
    assert excess.mean() < 0.7
    assert np.corrcoef(u.joint.stddev[:, 0], x[:, 0, 0, 0])[0, 1] > 0.9
    left = PATTERN < 0
    low, high = u.region_interval(left, 0.9)
    means = y[:, left].mean(1)
    assert 0.84 < ((low <= means) & (means <= high)).float().mean() < 0.96


@pytest.mark.slow
def test_a_batch_is_its_members(fitted):
    x = problem(3)[0]
    batch = fitted.predict(x)
    for number in range(3):
        assert_same(batch[number].joint, fitted.predict(x[number].numpy()).joint)
    assert batch.shaped.sample(7).shape == (7, 3, 1, 5, 6)
    assert batch.shaped.quantile([0.1, 0.9]).shape == (2, 3, 1, 5, 6)


@pytest.mark.slow
def test_the_network_and_the_global_seed_stay_as_they_were():
    network = nn.Sequential(nn.Conv2d(1, 3, 1), nn.BatchNorm2d(3), nn.Dropout(), nn.Conv2d(3, 1, 1))
    before, (x, y), seed = copy.deepcopy(network), problem(20), torch.get_rng_state()
    model = lrd.fit(network, x, y, **QUICK)
    assert torch.equal(seed, torch.get_rng_state())
    assert network.training
    assert all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    assert_close(network.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert_close(model.predict(x[0]).shaped.mean, before.eval()(x[:1])[0].detach(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1e-15, 0), (1e6, 0), (1, 300)])
def test_other_units_change_nothing_but_the_scale(scale, offset):
    x, y = (part.double() for part in problem(30))
    plain = lrd.fit(identity, x, y, **QUICK)
    scaled = lrd.fit(lambda v: v * scale + offset, x, y * scale + offset, **QUICK)
    assert_same(plain.predict(x[0]).joint, scaled.predict(x[0]).joint, scale, rtol=5e-3)


@pytest.mark.slow
def test_arrays_datasets_and_loaders_give_one_model():
    x, y = problem(20)
    wanted, dataset = lrd.fit(identity, x, y, **QUICK).predict(x[0]).joint, TensorDataset(x, y)
    for data in ((x.numpy(), y.numpy()), (dataset,), (DataLoader(dataset, 3, shuffle=True),)):
        assert_same(wanted, lrd.fit(identity, *data, **QUICK).predict(x[0]).joint)


@pytest.mark.slow
def test_masked_entries_are_missing_whatever_lies_under_the_mask():
    x, y = problem(30)
    hidden = np.random.default_rng(0).random(y.shape) < 0.2
    hidden[..., 0, 0] = True
    with_nan = lrd.fit(identity, x, np.where(hidden, np.nan, y), **QUICK).predict(x[0]).joint
    masked = lrd.fit(identity, x, np.ma.masked_array(np.where(hidden, 1e9, y), hidden), **QUICK)
    assert_same(with_nan, masked.predict(x[0]).joint)
    assert with_nan.stddev.max() < 3


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(), (12,), (2, 12), (6, 7), (6, 7, 3), (4, 5, 6), (2, 3, 4, 5)])
def test_series_images_and_volumes_save_load_and_draw(shape, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, int(np.prod(shape))))

    def predict(x):
        return network(x).view(len(x), *shape)

    x, y = torch.randn(16, 4), torch.randn(16, *shape)
    model = lrd.fit(predict, x, y, rank=2, steps=2, progress=False)
    model.save(tmp_path, example=(x[-1], y[-1]))
    u, again = model.predict(x[0]), lrd.load(tmp_path, network=predict).predict(x[0])
    assert u.shaped.stddev.shape == shape
    assert_close(u.interval(0.8), again.interval(0.8))
    stored = lrd.load_prediction(tmp_path / "example.safetensors")
    assert_close(stored.truth.flatten().sort().values, y[-1].flatten().sort().values)
    if not shape:
        assert_close(u.region_interval(True), u.interval())
    if shape in ((), (12,), (6, 7, 3)):
        assert len(lrd.plot(model, x[0], y[0]).subfigs) >= 3  # a row for each layer, and the directions


def test_loading_needs_the_same_network(fitted, tmp_path):
    fitted.save(tmp_path)
    with pytest.raises(lrd.LrdError, match="network=network"):
        lrd.load(tmp_path)
    with pytest.raises(lrd.LrdError, match="not the network"):
        lrd.load(tmp_path, network=lambda x: 2 * x)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_saved_fit_holds_none_of_the_examples_and_still_knows_its_network(dtype, tmp_path):
    x, y = (1000 * torch.rand(2, 20, 12, generator=torch.Generator().manual_seed(0))).to(dtype)
    table = torch.linspace(0, 1000, 1001)  # indexing fails outside the inputs' range, as an embedding does
    lrd.fit(lambda x: table[x.long()], x, y.float(), rank=2, steps=2, folder=tmp_path, progress=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card.json", "weights-0.safetensors"]
    for stored in load_file(tmp_path / "weights-0.safetensors").values():
        if stored.numel() == 12:
            assert (stored.flatten().float() == torch.cat([x, y]).float()).sum(1).max() <= 2
    assert lrd.load(tmp_path, network=lambda x: table[x.long()]).predict(x[0]).shape == (12,)
    with pytest.raises(lrd.LrdError, match="not the network"):
        lrd.load(tmp_path, network=lambda x: table.flip(0)[x.long()])


@pytest.mark.slow
@pytest.mark.parametrize(("count", "outlier"), [(8, 1), (40, 1), (40, 30)])
def test_no_mix_of_the_stored_components_is_one_examples_error(count, outlier, tmp_path):
    torch.manual_seed(0)
    own, pattern = torch.randn(count, 1, 48, 48), torch.randn(48, 48)
    own[0] *= outlier
    errors, x = own + torch.randn(count, 1, 1, 1) * pattern, torch.zeros_like(own)
    lrd.fit(identity, x, errors, steps=2, folder=tmp_path, progress=False)
    stored = {name: tensor.double() for name, tensor in load_file(tmp_path / "weights-0.safetensors").items()}
    _, sizes, basis = torch.linalg.svd(stored["errors.templates"], full_matrices=False)

    def share_in_their_span(maps):
        rows = nn.functional.normalize(maps.reshape(-1, 48 * 48) / stored["errors.stddev"])
        return (rows @ basis[sizes > 1e-4].T).square().sum(1)

    assert share_in_their_span(own).max() < 0.55
    assert share_in_their_span(pattern) > 0.6  # what they have in common stays
    assert not stored["errors.usual_target"].any() and not stored["errors.template_change"].any()


def test_an_older_fit_loses_its_stored_example_when_it_is_saved_again(tmp_path):
    def network(x):
        return x.flip(-1) / 2

    folder = shutil.copytree(Path(__file__).parents[1] / "stored/b2fdc05/models/residual", tmp_path / "fit")
    before = load_file(folder / "weights-0.safetensors")
    lrd.load(folder, network=network).save(folder)
    after = load_file(folder / "weights-0.safetensors")
    for name in ("example_input.values", "example_output.values", "example_target.values"):
        assert not (before[name] == after[name]).any()
    assert not (folder / "example.safetensors").exists()
    with pytest.raises(lrd.LrdError, match="not the network"):
        lrd.load(folder, network=identity)


def test_a_network_that_refuses_a_made_up_input_is_still_fitted_and_loaded(tmp_path):
    def of_one_hot(x):
        assert ((x == 0) | (x == 1)).all()
        return 2 * x

    x = torch.eye(6).repeat(3, 1)
    lrd.fit(of_one_hot, x, x.flip(1), rank=1, steps=1, folder=tmp_path, progress=False)
    assert_close(lrd.load(tmp_path, network=of_one_hot).predict(x[0]).mean, 2 * x[0])


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    (x, y), save, options = problem(20), checkpoints.save, {**QUICK, "steps": 45}

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "save", save_and_stop)
        lrd.fit(identity, x, y, folder=tmp_path, **options)
    with pytest.raises(lrd.LrdError, match="belongs to a run"):
        lrd.fit(identity, *problem(20, seed=1), folder=tmp_path, **options)
    resumed = lrd.fit(identity, x, y, folder=tmp_path, **options)
    assert resumed.digest() == lrd.fit(identity, x, y, **options).digest()
    assert lrd.fit(identity, x, y, folder=tmp_path, **options).digest() == resumed.digest()


@pytest.mark.slow
def test_a_numpy_function_data_frames_and_inference_mode_give_the_same_model():
    x, y = (values.flatten(1) for values in problem(20))
    plain = lrd.fit(identity, x, y, **QUICK).predict(x[:3])
    frames = pd.DataFrame(x.numpy()), pd.DataFrame(y.numpy())
    with torch.inference_mode():
        u = lrd.fit(lambda rows: rows.astype("float32"), *frames, **QUICK).predict(frames[0][:3])
    assert torch.equal(u.joint.variance, plain.joint.variance)
    assert u.shaped.sample((4, 2)).shape == (4, 2, 3, 30)


@pytest.mark.slow
def test_it_stops_early_when_held_out_examples_gain_nothing():
    x, y = torch.randn(2, 10, 6, generator=torch.Generator().manual_seed(0))
    assert lrd.fit(identity, x, y, rank=1, progress=False).card["training"]["steps_taken"] <= 400


@pytest.mark.parametrize(
    ("network", "change", "message"),
    [
        (identity, lambda x, y: (x, y[:-1]), "20 inputs, but 19 targets"),
        (lambda x: x.missing, lambda x, y: (x, y), "'Tensor' object has no attribute"),
        (identity, lambda x, y: (x[:3], y[:3]), "8 or more"),
        (identity, lambda x, y: (x, y / 0), "infinite"),
        (identity, lambda x, y: (x, x), "no error"),
        (identity, lambda x, y: (x,), "targets are missing"),
        (identity, lambda x, y: (x, y.mT), "a target has shape"),
        (nn.Linear(3, 3), lambda x, y: (x, y), "the network failed"),
        ("resnet", lambda x, y: (x, y), "module or a function"),
    ],
)
def test_bad_input_is_named(network, change, message):
    with pytest.raises(lrd.LrdError, match=message):
        lrd.fit(network, *change(*problem(20)), **QUICK)


@pytest.mark.slow
def test_an_entry_that_is_seldom_wrong_keeps_room_for_a_usual_error_and_a_small_one_stays_small():
    errors = torch.randn(200, 12, generator=torch.Generator().manual_seed(0))
    errors[:, 0] *= 1e-4
    errors[:, 1] *= 1e-6
    errors[7, 1] = 1e-3
    x = torch.zeros(200, 12)
    stddev = lrd.fit(identity, x, errors, **QUICK).predict(x[0]).joint.stddev
    assert stddev[0] < 0.01
    assert stddev[1] > 0.5 / 200**0.5
