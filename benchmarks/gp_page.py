"""The Gaussian process page in Chromium: slider to redraw against an empty page, and fitting 2,000 rows.

Run `python benchmarks/gp_page.py`. It needs Playwright and a Chromium on PATH.
"""

import statistics
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import Browser, Page, expect
from serving import chromium, served, settle

MOVES = 30

EMPTY_PAGE = """
import plotly.graph_objects as go
import streamlit as st

value = st.slider("Length scale", 0.05, 8.0, 1.7, 0.05)
for key in "ab":
    st.plotly_chart(go.Figure(go.Scatter(x=[0, 1, 2], y=[0, value, 1], mode="lines")), key=key)
"""

EMPTY_PAGE_FLAGS = """--server.address=127.0.0.1 --server.headless=true --server.fileWatcherType=none
--browser.gatherUsageStats=false --runner.postScriptGC=false --server.port"""

# From the key press until every figure holds a new curve and the browser has painted it.
WATCH = """selectors => {
    const find = (root, selector) => root.querySelector(selector) ??
        [...root.querySelectorAll(".stBidiComponent *")]
            .map(node => node.shadowRoot?.querySelector(selector)).find(Boolean);
    const curves = () => selectors.map(selector => find(document, selector)?.getAttribute("d"));
    const before = curves();
    if (!before.every(Boolean)) throw new Error("a figure is missing");
    window.elapsed = new Promise(resolve => addEventListener("keydown", () => {
        const start = performance.now();
        const check = () => curves().every((curve, index) => curve && curve !== before[index])
            ? setTimeout(() => resolve(performance.now() - start)) : requestAnimationFrame(check);
        check();
    }, { once: true, capture: true }));
}"""


def visit(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(url)
    expect(page.locator(".js-line, [data-method]").first).to_be_attached()
    settle(page)
    return page


def slider_to_redraw(page: Page, curves: list[str]) -> float:
    """Milliseconds. The slider only ever moves up, so that no answer comes from a cache."""
    page.evaluate(WATCH, curves)
    page.get_by_role("slider", name="Length scale").press("ArrowRight")
    elapsed = page.evaluate("window.elapsed")
    settle(page)
    return float(elapsed)


def upload_to_redraw(page: Page) -> float:
    """Seconds, for the first 2,000 rows of the CO₂ record."""
    lines = (files("uncertainty_lab_assets") / "tables" / "co2.csv").read_bytes().splitlines()[:2001]
    page.get_by_text("Your own table").click()
    start = time.perf_counter()
    page.locator("input[type=file]").set_input_files(
        {"name": "co2.csv", "mimeType": "text/csv", "buffer": b"\n".join(lines)}
    )
    expect(page.get_by_text("Fitting the hyperparameters to 2,000")).to_be_visible()
    page.wait_for_selector("[data-points='2000']", state="attached", timeout=120_000)
    return time.perf_counter() - start


def main() -> None:
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "empty.py")
        script.write_text(EMPTY_PAGE)
        command = [sys.executable, "-m", "streamlit", "run", str(script), *EMPTY_PAGE_FLAGS.split()]
        with served(command) as empty, served() as app, chromium() as browser:
            empty_url, app_url = empty.url, app.url
            joined, histogram = "[data-method=UTPA]", ".st-key-histogram .js-line"
            pages = {
                "empty two-chart page": (
                    visit(browser, empty_url),
                    [".st-key-a .js-line", ".st-key-b .js-line"],
                ),
                "as the page opens": (page := visit(browser, f"{app_url}/gaussian_process"), [joined]),
                # Another input, so that this visitor shares no cached answer with the first.
                "with the Histogram tab open": (
                    visit(browser, f"{app_url}/gaussian_process?view=Histogram&input=normal,0.1,2"),
                    [joined, histogram],
                ),
            }
            rounds = [[slider_to_redraw(*each) for each in pages.values()] for _ in range(MOVES)]
            medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
            print(f"slider to redraw, median of {MOVES}")
            for name, median in zip(pages, medians, strict=True):
                print(f"  {name}: {median:.0f} ms ({median / medians[0]:.2f}×)", flush=True)
            print(f"2,000 rows, from upload to the fitted figure: {upload_to_redraw(page):.1f} s")


if __name__ == "__main__":
    main()
