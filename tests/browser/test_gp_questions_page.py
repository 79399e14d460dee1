"""A calibration table on the Gaussian process page: its error bars, its check, and a reading."""

import numpy as np
import pandas as pd
import pytest
from acting import choose, parameter, send_file, settle, visit
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_table_with_error_bars_is_read_backwards_and_the_bars_can_be_dropped(page):
    rng, dose = np.random.default_rng(0), np.linspace(0, 4, 30)
    sd = rng.uniform(0.02, 0.1, 30)
    table = pd.DataFrame({"dose": dose, "signal": dose * (4 - dose) + rng.normal(0, sd), "signal_sd": sd})
    visit(page, "/gaussian_process?view=Ask+the+model&ask=backwards")
    page.get_by_text("Your own table").first.click()
    settle(page)
    send_file(page, "arch.csv", table.to_csv(index=False))

    notice = page.get_by_text("gives the error bars of 'signal'")
    expect(notice).to_be_visible()
    expect(page.get_by_text("The reading fits 2 separate values of dose.")).to_be_visible()
    settle(page)
    with_bars = parameter(page, "table")

    choose(page, "Error bars of signal", "None")
    expect(notice).to_have_count(0)
    expect(page.get_by_text("The fit passes its check").first).to_be_visible()
    settle(page)
    assert parameter(page, "table") != with_bars
