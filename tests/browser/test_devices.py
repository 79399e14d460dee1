"""The app on a phone and in the dark theme, and what its first screens show."""

import io
from itertools import pairwise

import numpy as np
import pytest
from acting import settle, visit
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(browser, app_url):
    size = {"width": 390, "height": 760}
    with browser.new_context(base_url=app_url, viewport=size, has_touch=True, is_mobile=True) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


def pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("L"), float)


def swipe(page, x, y, up):
    session = page.context.new_cdp_session(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    for step in range(1, 9):
        point = {"x": x + 2 * step, "y": y - up * step / 8}
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_on_a_phone_charts_scroll_tables_show_that_they_do_and_the_menu_closes(phone):
    visit(phone, "/results?view=Digits")
    chart = phone.locator(".js-plotly-plot").first
    expect(chart.locator(".legend")).to_be_visible()
    expect(chart.locator(".modebar")).to_be_hidden()
    ticks, box = chart.locator(".ytick").all_text_contents(), chart.bounding_box()
    swipe(phone, 200, box["y"] + 200, 120)
    phone.wait_for_function("document.querySelector('[data-testid=stMain]').scrollTop > 50")
    assert chart.locator(".ytick").all_text_contents() == ticks

    table = phone.get_by_test_id("stMarkdownContainer").filter(has=phone.locator("table")).first
    left, right = np.median(pixels(table)[:, [1, -2]], axis=0)
    assert right < left - 30

    phone.get_by_test_id("stExpandSidebarButton").tap()
    phone.get_by_role("link", name="Calculator").tap()
    settle(phone)
    expect(phone.get_by_test_id("stSidebar")).to_have_attribute("data-collapsed", "true")


def test_on_a_phone_an_interval_a_caret_and_the_lessons_labels_can_be_read(phone):
    visit(phone, "/calculator?formula=a&in.a=10000002.4 ± 0.001&n=1000")
    interval = phone.get_by_test_id("stMetricValue").last
    assert interval.evaluate(
        "n => [n, ...n.querySelectorAll('*')].every(m => m.scrollWidth <= m.clientWidth)"
    )
    phone.get_by_role("textbox", name="Formula").fill("a + " * 20 + "* a")
    phone.keyboard.press("Control+Enter")
    pointer = phone.locator("code", has_text="^").first
    assert pointer.evaluate("n => n.getBoundingClientRect().right") < 390

    visit(phone, "/learn?samples=6")
    ticks = phone.locator(".st-key-learn_stacking .xtick text")
    expect(ticks).to_have_count(7)
    boxes = [tick.bounding_box() for tick in ticks.all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_in_the_dark_a_table_has_the_pages_colour_and_tabs_keep_the_focus(page):
    page.emulate_media(color_scheme="dark")
    visit(page, "/calculator?n=1000")
    table = page.get_by_test_id("stMarkdownContainer").filter(has=page.get_by_role("cell", name="UTPA"))
    colours = np.median(np.asarray(Image.open(io.BytesIO(table.screenshot())).convert("RGB")), axis=0)
    assert np.abs(colours[[1, -2]] - np.median(colours, axis=0)).max() <= 1

    page.get_by_role("tab", name="Histogram").focus()
    for name in ("Budget", "CDF", "Tails"):
        page.keyboard.press("ArrowRight")
        settle(page)
        expect(page.get_by_role("tab", name=name)).to_be_focused()


def test_heat_maps_follow_a_switch_to_the_dark_theme(page):
    visit(page, "/learn")
    heat_map = page.locator(".hm image").first
    light = heat_map.get_attribute("href")
    assert np.median(pixels(heat_map)) > 170
    page.get_by_test_id("stMainMenuButton").click()
    page.get_by_role("menuitemradio", name="Dark").click()
    page.keyboard.press("Escape")
    expect(heat_map).not_to_have_attribute("href", light)
    assert np.median(pixels(heat_map)) < 100


def test_both_papers_verdicts_are_on_the_first_screen_of_results(page):
    visit(page, "/results")
    for paper in ("Aleatoric and Epistemic", "Petangoda"):
        expect(page.locator(".verdicts section", has_text=paper)).to_be_in_viewport(ratio=0.99)
