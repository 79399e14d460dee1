"""The shipped model of nuclei."""

import pytest
import torch
from torch.testing import assert_close

import lrd


@pytest.fixture(scope="module")
def nuclei():
    return lrd.load("nuclei-segmentation"), list(lrd.shipped_examples("nuclei-segmentation").values())


def test_the_shipped_model_finds_nuclei_and_its_areas_are_not_those_of_independent_pixels(nuclei):
    model, examples = nuclei
    u, mask = model.predict(examples[0].input, 4), examples[0].truth[0].bool()
    assert u.joint.size == 256 * 256
    assert 2 * (u.labels & mask).sum() / (u.labels.sum() + mask.sum()) > 0.85
    joint, independent = (
        lrd.LabelUncertainty.of(g, u.shape).sample_labels(50).sum((1, 2)).double().std()
        for g in (u.joint, u.joint.independent())
    )
    assert joint > 4 * independent


def test_it_takes_grey_pictures_of_any_size_and_batches(nuclei):
    model, examples = nuclei
    grey = (examples[0].input[0, :37, :50] * 255).round().byte()
    u = model.predict(grey.expand(3, -1, -1) / 255, 2)
    assert u.sample_labels(5).shape == (5, 37, 50)
    for form in (grey, grey[None], grey[..., None].expand(-1, -1, 3).numpy()):
        assert_close(model.predict(form, 2).mean, u.mean)
    batch = model.predict(grey.expand(2, 1, -1, -1), 2)
    assert batch.sample_labels(5).shape == (5, 2, 37, 50)
    assert batch.area_interval()[0].tolist() == [u.area_interval()[0]] * 2
    saved = lrd.load_prediction(lrd.Prediction.of(model, grey, 7 * u.labels, samples=2).to_bytes())
    assert torch.equal(saved.uncertainty.labels, saved.truth[0].bool())
    with pytest.raises(lrd.LrdError, match="cut it into tiles"):
        model.predict(torch.zeros(()).expand(3, 2000, 2000))
