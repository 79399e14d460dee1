"""The calculator applies its formula to each row of an uploaded table."""

import pandas as pd
import pytest
from acting import download, send_file, type_in, visit
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

RUNS = "run,V,V_sd,I\n=A1,10,0.2,2\nb,,0.2,2\nc,12,0.3,4\n"


def test_a_table_comes_back_with_its_results(page):
    visit(page, "/calculator?formula=R+%3D+gain*V/I&in.gain=2")
    page.get_by_text("Apply to each row of a table").click()
    send_file(page, "runs.csv", RUNS)
    expect(page.get_by_text("R for each of 3 rows")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("with the sds in 'V_sd'")).to_be_visible()
    type_in(page, "gain", "3")
    saved = pd.read_csv(download(page, "Table with results"))
    assert list(saved.run) == ["'=A1", "b", "c"]
    assert list(saved.R_sd) == pytest.approx([0.3, float("nan"), 0.225], rel=1e-3, nan_ok=True)
