"""What the Gaussian process page says of awkward problems, what it exports, and its long jobs."""

import re

import numpy as np
import pandas as pd
import pytest
from acting import download, open_tab, press, printed, send_file, settle, visit
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def cells(page, method):
    return page.get_by_role("tabpanel").get_by_role("row", name=method).get_by_role("cell")


def deciles(picture):
    """Of the blue, sideways histogram in a picture, with the first at 0 and the last at 1."""
    red, green, blue = np.moveaxis(picture, 2, 0)
    widths = ((blue - red > 60) & (blue > green)).sum(axis=1)
    rows = np.flatnonzero(widths)
    rows = max(np.split(rows, np.flatnonzero(np.diff(rows) > 20) + 1), key=len)  # Not the legend's patch.
    found = np.interp(np.arange(1, 10) / 10, np.cumsum(widths[rows]) / widths[rows].sum(), rows)
    return (found - found[0]) / np.ptp(found)


def test_the_pdf_shows_what_the_page_does(page, tmp_path):
    visit(page, "/gaussian_process?input=normal,-1,2&kernel=se(lengthscale=1.1)&view=Export")
    text, picture = printed(download(page, "PDF"))
    legend = page.locator(".legend td:first-child").all_inner_texts()
    assert len(legend) == 4 and all(re.sub(r" [rn] = .*", "", name).strip() in text for name in legend)
    page.locator("path[data-method=UTPA]").screenshot(path=tmp_path / "page.png")
    shown = deciles(np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), int))
    assert deciles(picture) == pytest.approx(shown, abs=0.04)
    assert deciles(picture[::-1]) != pytest.approx(shown, abs=0.04)


def test_a_rising_monthly_series_has_a_trend_dates_and_a_count(page):
    months = pd.date_range("2015-01-01", periods=60, freq="MS")
    sales = np.arange(60) + np.random.default_rng(0).normal(0, 0.5, 60)
    visit(page, "/gaussian_process?mode=forecast&series=upload&steps=8&lags=2&start=100")
    send_file(page, "sales.txt", pd.DataFrame({"month": months, "sales": sales}).to_csv(index=False))
    expect(page.get_by_text("has a trend")).to_be_visible()
    expect(cells(page, "UTPA").nth(1)).to_have_text("1 of 1")
    expect(page.locator(".xtick").first).to_be_visible()
    ticks = page.locator(".xtick").all_text_contents()
    assert ticks and all(re.fullmatch(r"[A-Z][a-z]{2} 20\d\d", tick) for tick in ticks)
    open_tab(page, "Export")
    assert pd.read_csv(download(page, "CSV"))["utpa_q0.5"].iloc[-1] == pytest.approx(66, abs=2)
    text, _ = printed(download(page, "PDF"))
    assert {"month", "sales", "2020", "Jul", "UTPA"} <= set(text.split())


def test_a_periodic_kernel_at_its_shortest_period(page):
    visit(page, "/gaussian_process?kernel=periodic(period=0.05)")
    truth, utpa = (float(cells(page, method).nth(2).inner_text()) for method in ("Truth", "UTPA"))
    assert utpa == pytest.approx(truth, abs=0.005)


def test_a_long_fit_shows_its_progress_and_can_be_cancelled(page):
    visit(page, "/gaussian_process?preset=concrete&r=16&n=100")
    press(page, "Fit hyperparameters")
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_text("1,030 observations: cancelled")).to_be_visible()
    settle(page)
    assert "kernel" not in page.url


def test_error_bars_follow_an_edit_and_a_saved_model_opens_again(page):
    dose = np.linspace(0, 4, 12)
    table = pd.DataFrame({"dose": dose, "signal": dose * (4 - dose), "signal_sd": 0.1})
    visit(page, "/gaussian_process?view=Export")
    page.get_by_text("Your own table", exact=True).click()
    send_file(page, "arch.csv", table.to_csv(index=False))
    expect(page.get_by_text("The fit is too cautious")).to_be_visible()
    settle(page)
    page.get_by_test_id("gp-model").click(position={"x": 300, "y": 200})
    expect(page.locator("[data-bars]")).to_have_attribute("data-bars", "13")
    settle(page)
    saved = download(page, "Save the model").read_bytes()

    visit(page, "/gaussian_process?view=Ask the model&ask=backwards")
    page.get_by_text("Your own table", exact=True).click()
    send_file(page, "model.json", saved)
    expect(page.locator("[data-bars]")).to_have_attribute("data-bars", "13")
    expect(page.get_by_text("separate values of dose")).to_be_visible()


def test_an_instruments_file_is_taken_and_a_doubtful_code_must_be_settled(page):
    rows = "".join(f"{x}\t{-99 if x == 4 else x / 2} ± 0.1\n" for x in range(12))
    visit(page, "/gaussian_process")
    send_file(page, "run.lvm", f"Channels\t1\n***End***\nx\tforce\n{rows}")
    expect(page.get_by_text("is not in use")).to_be_visible()
    press(page, "Treat -99 as missing")
    expect(page.get_by_text("gives the error bars of")).to_be_visible()
    expect(page.get_by_text("Left out 1 row of 12")).to_be_visible()


def test_a_year_and_a_month_make_a_monthly_series(page):
    rows = "".join(f"{2016 + k // 12},{k % 12 + 1},{np.sin(k / 2):.2f}\n" for k in range(48))
    visit(page, "/gaussian_process?mode=forecast&series=upload&steps=4&lags=2")
    send_file(page, "trips.csv", f"year,month,trips\n{rows}")
    expect(page.get_by_text("The dates come from the columns")).to_be_visible()
    expect(page.locator(".xtick").first).to_have_text(re.compile(r"[A-Z][a-z]{2} 20\d\d"))
