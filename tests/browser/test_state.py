"""Every control survives reload, Back, Forward and a shared link."""

import io
from importlib.resources import files

import numpy as np
import pytest
from acting import (
    back,
    choose,
    drag,
    expect_tab,
    go_to,
    open_tab,
    parameter,
    press,
    query,
    radio,
    send_file,
    settle,
    visit,
)
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

DIGITS = "/?task=mnist-inpainting&samples=4"
NILE = (files("uncertainty_lab_assets") / "tables" / "nile.csv").read_bytes()


def thumbnail(page, index):
    return page.get_by_role("radiogroup", name="Image").get_by_role("radio").nth(index)


def test_a_control_that_mounts_late_changes_nothing(page):
    visit(page, DIGITS)
    thumbnail(page, 2).click()
    settle(page)
    before = query(page)
    press(page, "Settings")
    rank = page.get_by_role("slider", name="Rank")
    expect(rank).to_have_attribute("aria-valuetext", "64")
    page.keyboard.press("Escape")
    radio(page, "Walk").click()
    expect(page.get_by_role("slider", name="along direction 3")).to_be_visible()
    assert query(page) == before | {"view": "walk"}

    # Nor does one that was out of sight when Back changed its value.
    press(page, "Settings")
    rank.press("ArrowLeft")
    assert parameter(page, "rank") == "32"
    page.keyboard.press("Escape")
    back(page)
    press(page, "Settings")
    expect(rank).to_have_attribute("aria-valuetext", "64")
    page.keyboard.press("Escape")
    radio(page, "Sample").click()
    settle(page)
    assert query(page) == before | {"view": "sample"}


def test_an_answer_takes_neither_the_focus_nor_half_typed_text(page):
    visit(page, "/calculator?view=Threshold&r=32&n=1000")
    page.get_by_role("textbox", name="a", exact=True).fill("50 +- 1")
    threshold = page.get_by_role("spinbutton", name="Threshold")
    threshold.fill("1.7")  # The answer to the input comes with another suggested threshold.
    parameter(page, "in.a")
    settle(page)
    expect(threshold).to_be_focused()
    page.keyboard.type("5\n")
    assert parameter(page, "threshold") == "1.75"


def test_back_and_forward_retrace_pages_and_tabs(page):
    visit(page, f"{DIGITS}&view=reveal")
    press(page, "Reveal the best pixel")
    revealed = parameter(page, "reveal")
    go_to(page, "Results")
    assert query(page) == {}
    open_tab(page, "Cost")
    parameter(page, "view")
    go_to(page, "Images")
    assert query(page)["reveal"] == revealed
    back(page)
    expect_tab(page, "Cost")
    back(page)
    expect_tab(page, "Overview")
    back(page)
    expect(page.get_by_text("1 revealed")).to_be_visible()
    for _ in range(2):
        page.go_forward()
        settle(page)
    expect_tab(page, "Cost")


def test_each_page_has_its_own_parameters(page):
    visit(page, "/gaussian_process?r=64")
    open_tab(page, "CDF")
    parameter(page, "view")
    go_to(page, "Calculator")
    assert query(page) == {}
    expect_tab(page, "Histogram")
    go_to(page, "Gaussian process")
    assert query(page) == {"r": "64", "view": "CDF", "v": "1"}
    back(page)
    assert query(page) == {}
    back(page)
    expect_tab(page, "CDF")

    visit(page, f"{DIGITS}&rank=8")
    go_to(page, "Learn")
    go_to(page, "Images")
    assert query(page)["rank"] == "8"
    back(page)
    assert query(page) == {}
    expect(page.get_by_text("3 of 27 columns")).to_be_visible()


def test_back_returns_to_the_previous_view_after_a_visit_to_the_calculator(page):
    visit(page, DIGITS)
    go_to(page, "Calculator")
    go_to(page, "Images")
    for view in ("Walk", "Probe"):
        radio(page, view).click()
        settle(page)
    back(page)
    expect(radio(page, "Walk")).to_be_checked()


def test_back_undoes_a_stroke_on_the_pad_and_in_the_result(page):
    def pictures():
        settle(page)
        canvases = (page.locator(f'canvas[aria-label="{name}"]') for name in ("Draw a whole digit", "Truth"))
        return [canvas.evaluate("canvas => canvas.toDataURL()") for canvas in canvases]

    visit(page, f"{DIGITS}&source=draw&view=reveal")
    expect(page.get_by_text("The pad is empty")).to_be_visible()
    pad = page.locator('canvas[aria-label="Draw a whole digit"]').bounding_box()
    left, top = pad["x"], pad["y"]
    drag(page, (left + 40, top + 30), (left + 140, top + 30))
    first = pictures()
    drag(page, (left + 140, top + 30), (left + 80, top + 160))
    assert all(now != then for now, then in zip(pictures(), first, strict=True))
    page.go_back()
    assert pictures() == first
    choose(page, "Task", "Colour a flower")
    settle(page)
    assert "drawing" not in query(page)


def test_a_link_to_an_own_model_keeps_its_settings_for_the_file(page):
    def ensemble(seed):
        content = io.BytesIO()
        np.savez(content, means=np.random.default_rng(seed).normal(size=(6, 12, 12)))
        return content.getvalue()

    visit(page, "/?task=own&view=reveal&box=1_5_2_6&reveal=3_4_0.5")
    send_file(page, "mine.npz", ensemble(0))
    expect(page.get_by_text("1 revealed")).to_be_visible()
    parameter(page, "file")
    assert query(page)["box"] == "1_5_2_6"
    send_file(page, "another.npz", ensemble(1))
    expect(page.get_by_text("1 revealed")).to_have_count(0)


def test_uploads_outlast_a_switch_between_the_two_questions(page):
    visit(page, "/gaussian_process?series=upload&steps=3&aim=check")
    page.get_by_text("Your own table").click()
    send_file(page, "nile.csv", NILE)
    expect(page.locator("[data-points]")).to_have_attribute("data-points", "100")
    radio(page, "Forecast").click()
    expect(page.get_by_text("Upload a series")).to_be_visible()
    send_file(page, "series.csv", NILE)
    forecast = page.get_by_role("row", name="Uncertainty ignored")
    expect(forecast).to_be_visible()
    radio(page, "One input").click()
    expect(page.locator("[data-points]")).to_have_attribute("data-points", "100")
    radio(page, "Forecast").click()
    expect(forecast).to_be_visible()
    press(page, "series.csv")
    expect(page.get_by_text("Upload a series")).to_be_visible()


def test_samples_are_reset_and_a_link_says_that_it_lacks_them(page):
    visit(page, "/gaussian_process?r=32")
    choose(page, "Input distribution", "Your samples")
    notice = page.get_by_text("A link does not carry them")
    expect(notice).to_be_visible()
    send_file(page, "readings.csv", "reading\n-1\n0.5\n2\n")
    expect(notice).to_have_count(0)
    settle(page)
    link = page.url
    press(page, "Reset")
    settle(page)
    assert query(page) == {}
    expect(page.get_by_text("r = 128")).to_be_visible()
    expect(page.get_by_text("readings.csv")).to_have_count(0)
    page.goto(link)
    expect(notice).to_be_visible()
