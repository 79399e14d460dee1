"""The area of nuclei, and the calibrated interval of a prediction from `lrd.fit`, on the Images page."""

import pytest
import torch
from acting import radio, send_file, settle, visit
from playwright.sync_api import expect

import lrd

pytestmark = pytest.mark.slow


def test_measure_gives_the_librarys_interval_for_the_area_of_nuclei(page):
    example = lrd.shipped_examples("nuclei-segmentation")["large"]
    low, high = lrd.load("nuclei-segmentation").predict(example.input, 8).area_interval(0.9)
    visit(page, "/?task=nuclei-segmentation&image=large&samples=8&view=measure&level=0.9")
    expect(page.get_by_text(f"With correlations: {low:,.0f} to {high:,.0f} pixels")).to_be_visible()


def test_a_fitted_models_example_opens_with_its_calibrated_interval(page, tmp_path):
    x, noise = torch.randn(2, 20, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    model = lrd.fit(lambda x: x, x, x + noise.cumsum(-1), rank=2, steps=1, progress=False)
    model.save(tmp_path, example=(x[0], x[0]))
    visit(page, "/?task=own&level=0.9")
    send_file(page, "example.safetensors", (tmp_path / "example.safetensors").read_bytes())
    settle(page)
    radio(page, "Measure").click()
    expect(page.get_by_text("calibrated on 20 held-out examples")).to_be_visible()
