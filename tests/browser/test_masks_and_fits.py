"""The area of nuclei, and the calibrated interval of a prediction from `lrd.fit`, on the Images page."""

import io
import re

import numpy as np
import pytest
import torch
from acting import choose, parameter, press, query, radio, send_file, settle, visit
from canvases import canvas, png
from playwright.sync_api import expect

import lrd
import utpa_sim as ut
from utpa_sim.formula.calculation import Calculation

pytestmark = pytest.mark.slow


def test_measure_gives_the_librarys_interval_for_the_area_of_nuclei(page):
    example = lrd.shipped_examples("nuclei-segmentation")["large"]
    low, high = lrd.load("nuclei-segmentation").predict(example.input, 8).area_interval(0.9)
    visit(page, "/?task=nuclei-segmentation&image=large&samples=8&view=measure&level=0.9")
    expect(page.get_by_text(f"With correlations: {low:,.0f} to {high:,.0f} pixels")).to_be_visible()


def test_an_uploads_whole_area_is_given_in_its_own_pixels_and_units_and_goes_to_the_calculator(page):
    picture = png(lrd.shipped_examples("nuclei-segmentation")["large"].input.repeat(1, 1, 2)[..., :450])
    u = lrd.load("nuclei-segmentation").predict(lrd.read_picture(picture), 2, rank=4)
    visit(page, "/?task=nuclei-segmentation&source=upload&samples=2&rank=4&view=measure")
    send_file(page, "wide.png", picture)
    low, high = map(float, u.area_interval(0.95))
    expect(page.get_by_text(f"With correlations: {low:,.0f} to {high:,.0f} pixels")).to_be_visible()

    page.get_by_role("spinbutton", name="Pixel size").fill("0.5")
    page.get_by_role("spinbutton", name="± its sd").fill("0.05")
    page.keyboard.press("Enter")
    parameter(page, "pixel_sd")
    settle(page)
    sizes = np.random.default_rng(0).normal(0.5, 0.05, (4000, 1))
    expected = np.quantile(u.sample_areas().numpy() * sizes**2, [0.025, 0.975])
    shown = re.search(r"([\d,]+) to ([\d,]+) µm²", page.get_by_text("With your pixel size").inner_text())
    ends = [float(end.replace(",", "")) for end in shown.groups()]
    assert ends == pytest.approx(expected, rel=0.05)

    press(page, "Use in the calculator")
    page.wait_for_url("**/calculator?*")
    expect(page.locator(".st-key-histogram .js-line").first).to_be_visible()
    link = query(page)
    inputs = {name[3:]: text for name, text in link.items() if name.startswith("in.")}
    problem = Calculation(link["formula"], inputs)
    assert ut.evaluate(problem.inputs()["pixels"]).interval(0.95) == pytest.approx((low, high))
    assert ut.evaluate(problem.uncertain()).interval(0.95) == pytest.approx(ends, rel=0.02)
    assert link["unit.area"] == "µm²"


def test_a_fitted_models_example_opens_with_its_calibrated_interval(page, tmp_path):
    x, noise = torch.randn(2, 20, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    model = lrd.fit(lambda x: x, x, x + noise.cumsum(-1), rank=2, steps=1, progress=False)
    model.save(tmp_path, example=(x[0], x[0]))
    visit(page, "/?task=own&level=0.9")
    send_file(page, "example.safetensors", (tmp_path / "example.safetensors").read_bytes())
    settle(page)
    radio(page, "Measure").click()
    expect(page.get_by_text("calibrated on 20 held-out examples")).to_be_visible()


def test_an_uploaded_field_is_shown_one_variable_at_a_time_in_its_units(page):
    means = np.random.default_rng(0).normal(size=(4, 2, 8, 12)) + np.reshape([280, 1e5], (2, 1, 1))
    np.savez(content := io.BytesIO(), means=means, truth=means[0], variables=["t", "p"], units=["K", "Pa"])
    visit(page, "/?task=own")
    send_file(page, "field.npz", content.getvalue())
    expect(canvas(page, "Error: mean − truth")).to_be_attached()
    expect(page.get_by_text(re.compile(r"28\d K$")).first).to_be_visible()
    choose(page, "Show", "p")
    expect(page.get_by_text(re.compile(r"100,00\d Pa$")).first).to_be_visible()
