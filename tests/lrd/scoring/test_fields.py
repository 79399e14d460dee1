"""Outputs with several variables, and xarray's objects."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import scoringrules
import torch
import xarray as xr
from numpy.testing import assert_allclose

import lrd
from lrd.data.variables import coherent_size
from lrd.layers import layers_of

LATITUDE, SHAPE = np.linspace(-75, 75, 6), (2, 3, 6, 8)
CENTRES, UNITS = (np.reshape(pair, (2, 1, 1, 1)) for pair in ([280.0, 1e5], [1.0, 500]))
SPREAD = UNITS * np.arange(1, 4).reshape(3, 1, 1)


def dataset(values):
    """Of (time, variable, lead, lat, lon) values."""
    dims = ("time", "lead", "lat", "lon")
    coords = {"time": pd.date_range("2000", periods=len(values)), "lead": pd.to_timedelta([6, 12, 18], "h")}
    return xr.Dataset(
        {"t": (dims, values[:, 0], {"units": "K"}), "p": (dims, values[:, 1], {"units": "Pa"})},
        coords | {"lat": LATITUDE, "lon": np.arange(8.0)},
    )


def weather(count, seed=0):
    first, second = np.random.default_rng(seed).normal(size=(2, count, *SHAPE))
    return CENTRES + UNITS * first, CENTRES + UNITS * first + SPREAD * second


@pytest.fixture(scope="module")
def fitted():
    x, y = map(dataset, weather(60))
    return lrd.fit(lambda x: x, x, y, rank=2, steps=0, progress=False), *map(dataset, weather(12, 1))


def test_each_variable_and_lead_has_its_own_weighted_scores():
    rng = np.random.default_rng(0)
    samples, truth = np.split(CENTRES + SPREAD * rng.normal(size=(8, 20, *SHAPE)), [7])
    truth[0, :, :, :, 0, 0] = np.nan
    weights = np.cos(np.deg2rad(LATITUDE))[:, None] * np.isfinite(truth[0])

    def averaged(values):
        return (np.nansum(values * weights, (3, 4)) / weights.sum((3, 4))).mean(0)

    plain = lrd.score(samples, truth[0], shape=SHAPE, weights=np.cos(np.deg2rad(LATITUDE))[:, None], by=1)
    assert_allclose(
        plain["crps"], averaged(scoringrules.crps_ensemble(truth[0], samples, 0, estimator="nrg"))
    )
    assert_allclose(plain["rmse"] ** 2, averaged((samples.mean(0) - truth[0]) ** 2))
    assert_allclose(plain["spread_skill"] * plain["rmse"], averaged(samples.var(0, ddof=1) * 8 / 7) ** 0.5)
    ranks = (samples < truth).sum(0)
    assert_allclose(plain["rank_histogram"], np.stack([averaged(ranks == rank) for rank in range(8)], -1))
    assert_allclose(plain["spread_skill"], 1, atol=0.1)

    members = xr.concat([dataset(own) for own in samples], "member").transpose("lon", ..., "member")
    named = lrd.score(
        members[["p", "t"]].isel(lat=slice(None, None, -1)), dataset(truth[0]), weights="latitude"
    )
    assert_allclose(named["crps"]["p"], plain["crps"][1])
    assert named["rank_histogram"]["t"].dims == ("lead", "rank") and len(named.plot().axes) == 2
    assert named["coverage"][0.5]["t"].lead.equals(members.lead)


def test_plainly_unlike_units_are_not_pooled_unless_that_is_asked():
    x, y = (torch.tensor(own[:, :, 0]) for own in weather(3))
    normal = torch.distributions.Normal(x, torch.tensor(UNITS[:, 0]).expand_as(x))
    assert_allclose(lrd.score(normal, y, shape=(2, 6, 8))["rmse"], [1, 500], rtol=0.2)
    assert isinstance(lrd.score(normal, y, shape=(2, 6, 8), by=())["rmse"], float)
    assert isinstance(lrd.score(torch.rand(9, 3, 6, 8), torch.rand(3, 6, 8))["rmse"], float)


def test_too_narrow_a_spread_shows_in_the_ratio_and_in_the_ranks():
    truth = torch.randn(4, 50, 50, generator=torch.Generator().manual_seed(0))
    scores = lrd.score(torch.distributions.Normal(torch.zeros(50, 50), 0.5), truth)
    edges = 0.5 * scipy.stats.norm.ppf(np.linspace(0, 1, 11))
    assert scores["spread_skill"] == pytest.approx(0.5, abs=0.02)
    assert_allclose(scores["rank_histogram"], np.diff(scipy.stats.norm.cdf(edges)), atol=0.015)
    assert_allclose(lrd.score(torch.zeros(3, 50, 50), torch.zeros(50, 50))["rank_histogram"], 0.25, atol=0.04)


def test_a_signed_sum_has_the_dense_gaussians_interval():
    torch.manual_seed(0)
    u, weights = lrd.combine(torch.randn(5, 12), torch.randn(5, 12, 2), torch.rand(5, 12)), torch.randn(3, 12)
    covariance = u.joint.cov_factor @ u.joint.cov_factor.T + u.joint.cov_diag.diag()
    wanted = scipy.stats.norm.interval(
        0.8, weights @ u.mean, (weights @ covariance @ weights.T).diag().sqrt()
    )
    assert_allclose(u.sum_interval(weights, 0.8), wanted, rtol=1e-4)
    assert u.sum_interval(torch.zeros(12)) == (0, 0)


def test_a_sum_takes_the_width_of_boxes_as_large_as_its_patches_of_one_sign():
    halves, board = torch.ones(8, 8), torch.tensor([[1.0, -1], [-1, 1]]).repeat(4, 4)
    halves[:, 4:] = -1
    assert_allclose(coherent_size(torch.stack([halves.abs(), halves, board]), 2), [64, 64 / 3, 1], rtol=1e-5)


def test_results_keep_their_names_and_coordinates(fitted):
    model, x, y = fitted
    u = model.predict(x)
    xr.testing.assert_allclose(u.shaped.mean, x)
    low, high = u.interval(0.9)
    assert low["p"].attrs == {"units": "Pa"} and 0.85 < ((low < y) & (y < high)).mean()["p"] < 0.95
    assert u.shaped.sample(2)["t"].dims == ("sample", *y["t"].dims)
    shuffled = x.isel(time=3, lat=slice(None, None, -1))[["p", "t"]].transpose("lon", ...)
    xr.testing.assert_allclose(model.predict(shuffled).interval()[0], low.isel(time=3))
    xr.testing.assert_allclose(u[3].interval()[0], low.isel(time=3))
    scores = lrd.score(u, y.transpose("time", "lon", ...)[["p", "t"]], weights="latitude")
    assert_allclose(scores["rmse"].to_dataarray(), SPREAD[..., 0, 0], rtol=0.15)
    with pytest.raises(lrd.LrdError, match="the target has lon"):
        lrd.score(u, y.assign_coords(lon=y.lon + 1))


def test_a_region_is_never_averaged_over_variables(fitted):
    model, x, _ = fitted
    u, tropics = model.predict(x), abs(x.lat) < 30
    low, high = u.region_interval(tropics)
    xr.testing.assert_allclose((low + high) / 2, x.where(tropics).mean(["lat", "lon"]))
    total = u.sum_interval(tropics)[0]
    assert_allclose(total["p"] / 16, low["p"])
    with pytest.raises(lrd.LrdError, match="spans the variables"):
        u.region_interval(np.ones(SHAPE))


def test_names_survive_saving(fitted, tmp_path):
    model, x, y = fitted
    model.save(tmp_path / "model")
    one = x.isel(time=0)
    wanted = model.predict(one).interval()[0]
    xr.testing.assert_identical(
        lrd.load(tmp_path / "model", network=lambda x: x).predict(one).interval()[0], wanted
    )
    lrd.Prediction.of(model, one, y.isel(time=0)).save(tmp_path / "one.safetensors")
    xr.testing.assert_identical(
        lrd.load_prediction(tmp_path / "one.safetensors").uncertainty.interval()[0], wanted
    )


def test_an_ensemble_takes_its_names_from_the_input_until_it_has_seen_targets():
    x, y = (dataset(own)["t"] for own in weather(10))
    model = lrd.from_ensemble([lambda x: x - 1, lambda x: x + 1])
    xr.testing.assert_allclose(model.predict(x[0]).shaped.mean, x[0])
    stddev = model.calibrated(x, y.rename("later")).predict(x).shaped.stddev
    assert stddev.name == "later" and stddev.dims == y.dims and (stddev.diff("lead") > 0).all()


@pytest.mark.slow
def test_xarray_is_not_imported_for_others():
    script = "import lrd, sys; lrd.score([[1.0, 2], [3, 4]], [2, 3]); sys.exit('xarray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_labels_keep_their_coordinates():
    x = dataset(weather(1)[0])["t"][0] - 280
    u = lrd.from_ensemble([lambda x: x], 0.1, logits=True).predict(x)
    xr.testing.assert_equal(u.labels, x.argmax("lead"))
    assert u.probability.dims == ("class", "lat", "lon") and u.sample_labels(2).dims == (
        "sample",
        "lat",
        "lon",
    )


def test_labels_take_regions_and_weights_by_name():
    x = dataset(weather(4)[0])["t"] - 280
    labels = x.argmax("lead")
    u = lrd.from_ensemble([lambda x: x], 0.1, logits=True).calibrated(x, labels).predict(x[0])
    north = (x.lat > 0).broadcast_like(labels[0]).transpose("lat", "lon")
    for region in (x.lat > 0, north.T.isel(lat=slice(None, None, -1))):
        assert u.sample_areas(region, 20).equal(u.sample_areas(north.values, 20))
    cosine = np.cos(np.deg2rad(LATITUDE))[:, None]
    assert_allclose(*(lrd.score(u, labels[0], weights=w)["crps"] for w in ("latitude", cosine)))


def test_entries_of_no_weight_are_left_out_of_the_nll():
    truth, normal = torch.tensor([0.5, -1.0, 1000]), torch.distributions.Normal(torch.zeros(3), 1.0)
    assert_allclose(
        lrd.score(normal, truth, weights=[1, 2, 0])["nll"], -scipy.stats.norm.logpdf(truth[:2]).sum()
    )
    assert "nll" not in lrd.score(torch.distributions.Laplace(torch.zeros(3), 1.0), truth, weights=[1, 2, 0])


def test_variables_whose_names_are_python_objects_can_be_drawn():
    x = dataset(weather(1)[0]).isel(time=0, lead=0).to_dataarray("channel")
    x["channel"] = x.channel.astype(object)
    prediction = lrd.Prediction.of(lrd.from_ensemble([lambda x: x], 0.1), x)
    assert [layer.title for layer in layers_of(prediction)] == ["channel t", "channel p"]


def test_the_sea_keeps_its_unit_and_takes_its_inputs_coordinates():
    example = next(iter(lrd.shipped_examples("sea-temperature").values()))
    x = xr.DataArray(example.input, {"lat": np.linspace(20, -20, 18)}, ("month", "lat", "lon"))
    mean = lrd.load("sea-temperature").predict(x, samples=2).shaped.mean
    assert mean.dims == ("channel", "lat", "lon") and mean.lat.equals(x.lat) and mean.units == "K"


def test_stacked_cells_and_variables_named_by_numbers_keep_their_labels(tmp_path):
    x = dataset(weather(3)[0]).rename(t=0, p=850).stack(cell=("lat", "lon"))
    lrd.from_ensemble([lambda x: x + 1]).calibrated(x, x).save(tmp_path)
    mean = lrd.load(tmp_path, network=[lambda x: x + 1]).predict(x).shaped.mean
    assert_allclose(mean[850], x[850] + 1)
    assert mean[0].units == "K" and np.array_equal(mean.lat, x.lat)


@pytest.mark.parametrize("axis", [1, -1])
def test_targets_may_lack_the_outputs_axis_of_length_one(axis):
    x, y = (dataset(own)["t"] for own in weather(10))
    model = lrd.from_ensemble([lambda x: x.unsqueeze(axis)]).calibrated(x, y)
    u = model.predict(x)
    xr.testing.assert_allclose(u.shaped.mean.squeeze(), x)
    assert_allclose(u.shaped.stddev.mean(["time", "lat", "lon"]).squeeze(), [1, 2, 3], rtol=0.15)
    assert_allclose(lrd.score(u, y)["rmse"], [1, 2, 3], rtol=0.15)


def test_samples_examples_lie_along_a_first_dimension_of_dates():
    truth = dataset(weather(4)[0])["t"].rename(time="issued")
    assert lrd.score(xr.concat([truth - 1, truth + 2], "member"), truth)["examples"] == 4
