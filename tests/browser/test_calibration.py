"""From a table of standards to a report on the Gaussian process page, and units in the calculator."""

import re
from pathlib import Path

import pytest
from acting import send_file, settle, type_in, visit
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

STANDARDS = "lead (mg/L),signal\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n5,10.3\n6,11.9\n"


def test_standards_and_a_reading_give_a_report(page):
    visit(page, "/gaussian_process")
    tab = page.get_by_role("tab", name="Fit a formula")
    expect(tab).to_have_count(0)
    page.get_by_text("Your own table").first.click()
    settle(page)
    send_file(page, "standards.csv", STANDARDS)
    tab.click()
    expect(page.get_by_text("6 points leave 4 degrees of freedom")).to_be_visible()
    type_in(page, "Readings of signal", "7.0, 7.2")
    expect(page.get_by_text(re.compile(r"^lead = \(?3\.53.*mg/L"))).to_be_visible()

    type_in(page, "Formula for signal", "k * x^n")
    expect(page.get_by_role("cell", name="n", exact=True)).to_be_visible(timeout=120_000)
    type_in(page, "Title of the report", "Well 7")
    with page.expect_download() as download:
        page.get_by_role("button", name="HTML report").first.click()
    saved = Path(download.value.path()).read_text("utf-8")
    assert all(text in saved for text in ("<h1>Well 7", "signal = k * x^n", "reading = 7.0, 7.2", "<img"))


def test_the_calculator_converts_units_and_survives_a_wrong_one(page):
    visit(page, "/calculator?formula=c+%3D+m/V&in.m=100.28(5)+mg&in.V=100.00(7)+mL&view=Budget")
    expect(page.get_by_text("Mean (mg/mL)")).to_be_visible()
    type_in(page, "Unit of c", "mol/L")
    expect(page.get_by_text("The units do not match")).to_be_visible()
    type_in(page, "Unit of c", "mg/L")
    expect(page.get_by_text("c = (1002.8 ± 1.7) mg/L")).to_be_visible()
