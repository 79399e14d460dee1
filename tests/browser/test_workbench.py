"""The Gaussian process page, used with a pointer and a keyboard."""

import re
import runpy
from importlib.resources import files

import pytest
from acting import choose, download, open_tab, parameter, press, settle
from playwright.sync_api import expect

import utpa_sim as ut

pytestmark = pytest.mark.slow

NILE = files("uncertainty_lab_assets") / "tables" / "nile.csv"


def redraw(page, action):
    """Do something, and wait until the joined figure shows another problem."""
    figure = page.locator("[data-stamp]")
    before = figure.get_attribute("data-stamp")
    action()
    expect(figure).not_to_have_attribute("data-stamp", before)
    settle(page)


def outline(page, method):
    return page.locator(f"path[data-method='{method}']").get_attribute("d")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def test_click_drag_slide_resample_and_share(page):
    page.goto("/gaussian_process")
    points = page.locator("[data-points]")
    expect(points).to_have_attribute("data-points", "10")
    expect(page.locator(".legend")).to_be_in_viewport(ratio=1)
    settle(page)

    history = page.evaluate("history.length")
    before = {method: outline(page, method) for method in ("UTPA", "Monte Carlo")}
    redraw(page, lambda: press(page, "Resample"))
    assert outline(page, "UTPA") == before["UTPA"]
    assert outline(page, "Monte Carlo") != before["Monte Carlo"]

    model = page.get_by_test_id("gp-model").bounding_box()
    middle, high = model["x"] + model["width"] / 2, model["y"] + 20
    page.mouse.move(middle, high)
    expect(page.get_by_text(re.compile(r"^at .* ± "))).to_be_visible()
    page.mouse.click(middle, high)
    page.mouse.click(middle + 100, high)  # Before the first click is answered.
    expect(points).to_have_attribute("data-points", "12")
    settle(page)
    x, y = map(float, parameter(page, "add").split(";")[0].split(","))
    assert abs(x) < 0.1
    assert y > 2
    left, top = map(float, re.match(r"M([\d.]+),([\d.]+)", points.get_attribute("d")).groups())
    figure = page.locator("[data-stamp]").bounding_box()
    page.mouse.click(figure["x"] + left, figure["y"] + top)
    expect(points).to_have_attribute("data-points", "11")
    assert parameter(page, "drop") == "0"

    strip = page.get_by_test_id("gp-input").bounding_box()
    level, unit = strip["y"] + 60, strip["width"] / 22.62  # The axis runs over ±3.6π.
    drag(page, (middle, level), (middle + 3 * unit, level))
    expect(page).to_have_url(re.compile(r"input=normal%2C(2\.9\d?|3(\.0\d)?)%2C2(&|$)"))
    settle(page)
    drag(page, (middle + 5 * unit, level), (middle + 4 * unit, level))
    expect(page).to_have_url(re.compile(r"input=normal%2C[\d.]+%2C(0\.9\d?|1(\.0\d)?)(&|$)"))
    settle(page)

    redraw(page, lambda: page.get_by_role("slider", name="Length scale").press("ArrowRight"))
    assert "lengthscale=1.7" in parameter(page, "kernel")
    assert page.evaluate("history.length") <= history + 7  # a step for each gesture, not for each redraw
    stamp = page.locator("[data-stamp]").get_attribute("data-stamp")
    page.reload()
    expect(page.locator("[data-stamp]")).to_have_attribute("data-stamp", stamp)


def test_kernels_fit_views_and_exports(page):
    page.goto("/gaussian_process?preset=straight")
    page.get_by_text("More model settings").click()
    redraw(page, lambda: page.get_by_role("slider", name="Sample paths").press("ArrowRight"))
    expect(page.locator(".sample-path")).to_have_count(1)
    redraw(page, lambda: press(page, "Add a kernel"))
    redraw(page, lambda: page.get_by_text("Times", exact=True).click())
    redraw(page, lambda: choose(page, "Kernel 2", "Linear"))
    expect(page).to_have_url(re.compile(r"%29(\*|%2A)linear"))
    redraw(page, lambda: press(page, "Fit hyperparameters"))
    assert float(parameter(page, "noise")) < 0.003
    redraw(page, lambda: choose(page, "Example", "The paper's problem"))

    for name in ("Histogram", "CDF", "Tails", "Atoms", "Error against time", "Threshold"):
        expect(open_tab(page, name).locator(".scatterlayer .trace").first).to_be_attached()
    page.get_by_role("spinbutton", name="Threshold").fill("1.52935")
    page.keyboard.press("Enter")
    expect(page.get_by_role("tabpanel").get_by_role("row", name="Truth")).to_contain_text("2.5 %")

    open_tab(page, "Export")
    assert download(page, "PNG").read_bytes().startswith(b"\x89PNG")
    assert download(page, "PDF").read_bytes().startswith(b"%PDF")
    assert "moment_matching_cdf" in download(page, "CSV").read_text()
    ux = download(page, "Ux string").read_text()
    script = runpy.run_path(str(download(page, "Python script")))
    assert ux == script["distribution"].to_ux()
    assert ut.Distribution.from_ux(ux).mean() == pytest.approx(0.0717, abs=1e-3)


def test_upload_edit_and_forecast(page):
    name = "<img src=x> **y** :red[a] :smile: www.example.com"
    text = NILE.read_text().replace("volume", name).replace(",", ";") + "1971;\n"
    page.goto("/gaussian_process")
    page.get_by_text("Your own table").click()
    page.locator("input[type=file]").set_input_files(
        {"name": "nile.csv", "mimeType": "text/csv", "buffer": (text + "1972;1,5\n1973;1.5").encode()}
    )
    alert = page.get_by_test_id("stAlert")
    expect(alert).to_contain_text("decimal mark")
    assert name[:39] in alert.inner_text().replace("\u2060", "")
    expect(alert.locator("a, strong, img")).to_have_text(["nile.csv"])

    page.locator("input[type=file]").set_input_files(
        {"name": "nile.csv", "mimeType": "text/csv", "buffer": text.encode("utf-16")}
    )
    expect(page.locator("[data-points]")).to_have_attribute("data-points", "100")
    expect(page.get_by_text("Left out 1 row of 101")).to_be_visible()
    expect(page.locator("[data-stamp]")).to_contain_text("Output: <img src=x>")

    grid = open_tab(page, "Data").get_by_test_id("stDataFrame")
    grid.scroll_into_view_if_needed()
    settle(page)
    box = grid.bounding_box()
    page.mouse.dblclick(box["x"] + 0.8 * box["width"], box["y"] + 52)
    cell = page.locator(".gdg-input")
    cell.fill("5000")
    redraw(page, lambda: cell.press("Enter"))
    expect(page.locator("[data-stamp] .tick", has_text="5000")).to_have_count(1)
    redraw(page, lambda: press(page, "Undo all edits"))

    page.get_by_text("Forecast", exact=True).click()
    expect(page.locator(".legendtext", has_text="Held-out truth")).to_be_visible()
    expect(page.get_by_role("row", name="Uncertainty ignored")).to_be_visible()
    page.get_by_role("slider", name="Steps ahead").press("ArrowLeft")
    assert parameter(page, "steps") == "24"
