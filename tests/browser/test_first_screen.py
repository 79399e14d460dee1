"""What the Images page shows before anyone scrolls."""

import numpy as np
import pytest
from acting import choose, drag, press, settle, visit
from canvases import canvas, eventually, pixels
from playwright.sync_api import expect

import lrd
from uncertainty_lab.images import catalogue

pytestmark = pytest.mark.slow


def test_every_task_shows_the_mean_the_spread_the_diagonal_and_directions(page):
    visit(page, "/?samples=2&rank=8&task=optical-flow")
    for name in (name for name in catalogue.TASKS if name in lrd.shipped_models()):
        choose(page, "Task", catalogue.TASKS[name].title)
        expect(page.get_by_text(catalogue.TASKS[name].summary)).to_be_visible()
        settle(page)
        figures = page.locator(".mean > div > figure, .spread figure, .directions figure")
        assert figures.count() >= 7
        for frame in figures.locator(".frame").all():
            box = frame.bounding_box()
            assert box["width"] > 110 and box["y"] + box["height"] <= 720, name
    press(page, "More directions")
    expect(page.locator(".pair")).to_have_count(8)


def test_a_masks_direction_is_drawn_as_the_pixels_that_it_changes(page):
    example = lrd.shipped_examples("nuclei-segmentation")["large"]
    u = lrd.load("nuclei-segmentation").predict(example.input, 2, rank=4)
    step = u.masks.directions()[0][0]
    before, after = ((u.mean + side * step > 0).view(256, 256).numpy() for side in (-2, 2))
    visit(page, "/?task=nuclei-segmentation&image=large&samples=2&rank=4")

    def check():
        red, _, blue = np.moveaxis(pixels(page, "Direction 1: the difference"), -1, 0)
        drawn = np.sign(red - blue) * (abs(red - blue) > 100)
        assert (drawn != after.astype(int) - before).sum() < 0.05 * (after != before).sum()

    eventually(check)


def test_on_a_phone_the_picture_comes_before_the_controls(page):
    page.set_viewport_size({"width": 390, "height": 844})
    visit(page, "/?samples=2")
    expect(canvas(page, catalogue.DIAGONAL)).to_be_attached()
    expect(canvas(page, "Mean")).to_be_in_viewport(ratio=1)
    assert (
        page.get_by_role("combobox", name="Task").bounding_box()["y"]
        > canvas(page, "Mean").bounding_box()["y"]
    )
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_a_shaded_pad_is_not_called_empty(page):
    visit(page, "/?samples=2&source=draw")
    expect(page.get_by_text("the pad is empty")).to_be_visible()
    box = canvas(page, "Draw a whole digit").bounding_box()
    rows = np.linspace(box["y"] + 1, box["y"] + box["height"] - 1, 20)
    drag(page, *((box["x"] + side * (box["width"] - 1), y) for y in rows for side in (0.01, 1)), steps=1)
    expect(page.get_by_text("most of the pad is shaded")).to_be_visible()
