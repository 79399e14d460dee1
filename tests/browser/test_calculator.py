"""The calculator, used with a pointer and a keyboard."""

import re
import runpy
from urllib.parse import urlencode

import openpyxl
import pytest
from acting import choose, download, open_tab, parameter, press, settle, type_in, visit
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def type_formula(page, text):
    box = page.get_by_role("textbox", name="Formula")
    box.fill(text)
    box.press("Control+Enter")
    settle(page)


def link(formula, r=512, **inputs):
    return "/calculator?" + urlencode(
        {"formula": formula, "r": r} | {f"in.{k}": v for k, v in inputs.items()}
    )


def headline(page):
    return page.get_by_test_id("stMetricValue")


def test_a_formula_is_typed_correlated_shared_and_exported(page):
    visit(page, "/calculator")
    mean = headline(page).first
    expect(mean).to_have_text("0.6511")
    type_formula(page, "area = pi * r^2\nvolume = area * (h")
    expect(page.get_by_test_id("stAlert").first).to_contain_text("never closed (line 2, column 17)")
    type_formula(page, "area = pi * r^2\nvolume = area * h")
    type_in(page, "r", "10 ± 0.5")
    type_in(page, "h", "1.0(1)")
    expect(mean).to_have_text("314.94")  # π (100 + 0.25)

    choose(page, "Correlated inputs", "h and r")
    page.keyboard.press("Escape")
    expect(mean).to_have_text("316.52")  # And 2π · 10 · 0.5 · 0.1 · 0.5 more.
    parameter(page, "correlations")
    page.reload()
    expect(mean).to_have_text("316.52")

    open_tab(page, "Export")
    script = runpy.run_path(str(download(page, "Python script")))
    assert script["distribution"].mean() == pytest.approx(316.52, abs=0.01)
    assert download(page, "PNG").read_bytes().startswith(b"\x89PNG")

    choose(page, "Example", "A gauge block")
    expect(page.get_by_text("L matters most")).to_be_visible()


def test_two_signs_are_an_uncertainty_in_a_line_and_in_an_input(page):
    visit(page, "/calculator")
    type_formula(page, "r = 10 +- 0.5\nA = pi * r^2")
    expect(headline(page)).to_contain_text(["314.94", "31.44"])
    type_formula(page, "a")
    type_in(page, "a", "5 -+ 0.1")
    expect(headline(page)).to_contain_text(["5.0000", "0.1000"])


def test_an_input_that_was_not_given_is_flagged_with_near_matches(page):
    visit(page, link("V^2 / R", V="5 ± 0.1", R="100 ± 1"))
    before = headline(page).first.inner_text()
    for formula, name, near in [("V^2 / r", "r", "R"), ("V^2 / R * Pi", "Pi", "pi")]:
        type_formula(page, formula)
        expect(page.get_by_text(f"{name} has not been given. Did you mean {near}?")).to_be_in_viewport()
        expect(page.get_by_role("textbox", name=name, exact=True)).to_have_value("")
        expect(headline(page)).to_have_count(0)
    type_formula(page, "V^2 / R")
    expect(headline(page).first).to_have_text(before)


def test_a_ratio_without_moments_says_so_and_gives_quantiles(page):
    visit(page, link("a/b", a="1 ± 0.1", b="0 ± 1"))
    expect(headline(page)).to_have_text(["none", "none", re.compile(r"\[-15\.9\d, 15\.9\d\]")])
    expect(page.get_by_text("Neither a mean nor a standard deviation exists")).to_be_in_viewport()
    expect(page.get_by_role("cell", name="does not exist")).to_have_count(2)


def test_a_calibration_goes_from_its_budget_to_a_report_of_one_page(page, tmp_path):
    title = "<b>Probe</b> =1+1 **7**"
    visit(page, "/calculator?preset=thermometer&r=128")
    budget = open_tab(page, "Budget")
    expect(budget.get_by_role("row", name=re.compile("^R0"))).to_contain_text("-3.651")
    type_in(page, "Unit of correction", "°C")
    statement = budget.get_by_text(re.compile("^correction = .* °C")).inner_text()
    type_in(page, "Title of the report", title)

    workbook = download(page, "Spreadsheet").rename(tmp_path / "report.xlsx")
    lines = [row[0] for row in openpyxl.load_workbook(workbook).active.values]
    assert (lines[0], statement in lines) == (title, True)
    page.set_content(download(page, "HTML report").read_text("utf-8"))
    expect(page.get_by_role("heading").first).to_have_text(title)
    expect(page.get_by_text(statement, exact=True)).to_be_visible()
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_several_outputs_are_plotted_together_and_feed_the_next_line(page):
    visit(page, link("s = a + b; d = a - b\ns, d", a="0 ± 2", b="0 ± 1"))
    joint = open_tab(page, "Joint")
    expect(joint.locator(".legendtext")).to_have_text(["Possible results", "95 % ellipse", "95 % box"])
    expect(joint.get_by_role("row", name=re.compile("^s")).first).to_contain_text("0.600")
    press(page, "Compute on with these outputs")
    expect(headline(page).nth(1)).to_have_text("2.000")  # s − d is 2b; independent, its sd would be 3.162.


def test_a_costly_formula_shows_its_progress_and_can_be_cancelled(page):
    terms = [f"x{i} = {i} ± 1" for i in range(30)]
    chain = " + ".join(f"sin(x{i} * x{i + 1})" for i in range(29))
    equation = f"y = {chain}\nz = root(t^3 + t = y, t, -9, 9)\nroot(u + exp(u) = z + x0, u, -99, 9)"
    page.goto(link("\n".join([*terms, equation]), r=2048))
    expect(page.get_by_test_id("stProgress")).to_contain_text("Computing the result")
    press(page, "Cancel")
    expect(page.get_by_text("Computing the result: cancelled")).to_be_visible()
    type_formula(page, "2 ± 1")
    expect(headline(page).first).to_have_text("2.000")
