"""The joined figure follows the pointer, and everything agrees with it on release."""

import re

import pytest
from acting import open_tab, parameter, press, query, settle, visit
from gp_page import density, observation, thumb
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

METHODS = ("Truth", "UTPA", "Monte Carlo", "Moment matching")


def outlines(page):
    return [page.locator(f"path[data-method='{method}']").get_attribute("d") for method in METHODS]


def hold(page, start, right, down=0):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + right, start[1] + down, steps=3)


def release(page):
    page.mouse.up()
    expect(page.locator("[data-stamp]")).to_have_attribute("data-preview", "false")
    settle(page)


def test_every_method_redraws_during_a_drag_and_the_link_agrees_after_it(page):
    visit(page, "/gaussian_process")
    figure = page.locator("[data-stamp]")
    for name, start, down in [
        ("kernel", lambda: thumb(page, "Length scale"), 0),
        ("input", lambda: thumb(page, "Input sd"), 0),
        ("input", lambda: density(page), 0),
        ("add", lambda: observation(page), -30),
    ]:
        before, address = outlines(page), query(page)
        hold(page, start(), 25, down)
        expect(figure).to_have_attribute("data-preview", "true")
        assert all(now != then for now, then in zip(outlines(page), before, strict=True))
        assert query(page) == address
        release(page)
        assert query(page)[name] != address.get(name)
    expect(page.locator("[data-points]")).to_have_attribute("data-points", "10")

    described = figure.locator("[role=img]").get_attribute("aria-label")
    mean = float(re.search(r"mean (\S+)", described)[1])
    row = open_tab(page, "Summary").get_by_role("row", name="Truth")
    assert float(row.get_by_role("cell").nth(1).inner_text()) == pytest.approx(mean, abs=1e-3)
    shown = outlines(page)
    visit(page, page.url)
    assert outlines(page) == shown


def test_a_large_problem_is_coarse_while_dragged_and_refined_on_release(page):
    visit(page, "/gaussian_process?preset=co2")
    hold(page, thumb(page, "Input mean"), 10)
    expect(page.locator(".legend")).to_contain_text("r = 32")
    release(page)
    expect(page.locator(".legend")).to_contain_text("r = 128")


def test_without_the_channel_a_drag_still_counts(page):
    page.route_web_socket("**/live", lambda socket: socket.close())
    visit(page, "/gaussian_process")
    before = outlines(page)
    hold(page, density(page), 40)
    release(page)
    assert float(parameter(page, "input").split(",")[1]) > 1
    assert outlines(page) != before


def test_a_double_click_adds_one_point_and_a_spiky_fit_is_explained(page):
    visit(page, "/gaussian_process")
    box = page.get_by_test_id("gp-model").bounding_box()
    page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + 20)
    parameter(page, "add")
    settle(page)
    expect(page.locator("[data-points]")).to_have_attribute("data-points", "11")

    visit(page, "/gaussian_process")
    explanation = page.get_by_text("treats neighbours as unrelated")
    expect(explanation).to_have_count(0)
    press(page, "Fit hyperparameters")
    expect(explanation).to_be_in_viewport()
