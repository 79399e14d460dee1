"""What the figure and the app draw of fields, volumes and classes."""

import io

import numpy as np
import pytest
import torch
import xarray as xr
from numpy.testing import assert_allclose

import lrd
from lrd.layers import is_one_picture, layers_of, one_class, one_layer, telling_layers
from lrd.maps import maps_of

RNG = np.random.default_rng(0)
MEANS, TRUTH = np.split(RNG.normal(size=(5, 2, 6, 8)) * np.reshape([1, 100], (2, 1, 1)), [4])


def from_arrays(**arrays):
    np.savez(content := io.BytesIO(), **arrays, layout="TCHW")
    return lrd.load_prediction(content.getvalue())


def maps(prediction):
    return {own.title: own.values for own in maps_of(prediction)}


def test_each_variable_has_its_own_error_and_spread_with_north_up():
    p = from_arrays(
        means=MEANS, truth=TRUTH[0], variables=["t", "p"], units=["K", "Pa"], latitude=np.arange(6)
    )
    assert not is_one_picture(p) and layers_of(p) == [("t", "K"), ("p", "Pa")]
    drawn = maps(one_layer(p, 1))
    assert_allclose(drawn["Error: mean − truth"], (MEANS.mean(0) - TRUTH[0])[1, ::-1], rtol=1e-4)
    assert_allclose(drawn["Total sd (D = 0)"], MEANS.std(0, ddof=1)[1, ::-1], rtol=1e-4)
    assert not is_one_picture(from_arrays(means=MEANS))
    with pytest.raises(lrd.LrdError, match="each need 2 texts"):
        from_arrays(means=MEANS, variables=["t"])


@pytest.mark.slow
def test_a_field_is_turned_and_its_bars_have_units():
    x = xr.DataArray(TRUTH[0, 1], {"lon": np.arange(6), "lat": np.arange(8)}, name="p", attrs={"units": "Pa"})
    figure = lrd.plot(lrd.from_ensemble([lambda x: x - 1, lambda x: x + 1]), x, x)
    (mean,) = (axes for axes in figure.axes if axes.get_title() == "Mean")
    assert_allclose(mean.images[0].get_array(), x.values.T[::-1], rtol=1e-5)
    assert mean.child_axes[0].get_title("left") == "Pa"


@pytest.mark.slow
@pytest.mark.parametrize("space", [("lat", "lon"), ("step",)])
def test_a_data_sets_variables_are_plotted_by_name(space):
    values = TRUTH[0] if len(space) == 2 else TRUTH[0, :, 0]
    x = xr.Dataset({"t": (space, values[0]), "p": (space, values[1])})
    figure = lrd.plot(lrd.from_ensemble([lambda x: x - 1, lambda x: x + 1]), x, x)
    assert {"t", "p"} <= {own.get_suptitle() for own in figure.subfigs}


@pytest.mark.parametrize("logits", [False, True])
def test_a_volume_is_shown_by_the_slices_that_are_in_doubt(logits):
    x, doubt = torch.full((1, 20, 6, 6), -5.0), torch.zeros(20, 1, 1)
    x[:, 12:15], doubt[12:15] = torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1), 1
    p = lrd.Prediction.of(
        lrd.from_ensemble([lambda x: x - doubt, lambda x: x + doubt], 1e-4, logits=logits), x
    )
    assert telling_layers(p) == [12, 13, 14] and layers_of(p)[13].title == "Slice 13"
    assert_allclose(one_layer(p, 13).uncertainty.mean, 0.2, rtol=1e-5)
    assert ("Probability" in maps(one_layer(p, 13))) == logits


def test_classes_have_their_chances_and_each_has_a_mask():
    logits = torch.tensor(RNG.normal(size=(4, 1, 3, 6, 8))).float()
    model = lrd.from_ensemble([lambda _, own=own: own for own in logits], 0.1, logits=True)
    p = lrd.Prediction.of(model, torch.rand(3, 6, 8), torch.zeros(6, 8))
    drawn, labels = maps(p), logits.mean(0)[0].argmax(0)
    assert is_one_picture(p) and {"Chance of class 2", "Alternative 3"} <= drawn.keys()
    assert np.array_equal(drawn["Wrong, in white"][..., 0] > 0, labels != 0)
    assert torch.equal(one_class(p, 1).uncertainty.labels, labels == 1)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(6, 8), (1, 6, 8), (1, 2, 6, 8), (1, 3, 6, 8)])
def test_a_mask_is_drawn_with_or_without_its_channel_axis(shape):
    logits = torch.tensor(RNG.normal(size=(4, 1, *shape))).float()
    model = lrd.from_ensemble([lambda _, own=own: own for own in logits], 0.1, logits=True)
    p = lrd.Prediction.of(model, torch.rand(shape), torch.zeros(shape))
    drawn = maps(p if is_one_picture(p) else one_layer(p, 0))
    assert np.array_equal(drawn["Wrong, in white"][..., 0] > 0, logits.mean(0).view(-1, 6, 8)[0] > 0)
    assert drawn["Labels"].shape == (6, 8, 3) and drawn["Probability"].shape == (6, 8)
    assert "Probability" in [axes.get_title() for axes in lrd.plot(p).axes]
