"""Dragging on the Gaussian process page in Chromium, against the slider of an empty Streamlit page.

    python benchmarks/gp_page.py [--moves 30] [--preset paper]

A latency runs from the pointer event's own time stamp to the end of the frame that paints its result. The
empty page is timed from the release, since it does nothing before. It needs Playwright and Chromium.
"""

import argparse
import re
import statistics
import time
from collections.abc import Iterator
from itertools import cycle, islice

from playwright.sync_api import Browser, Page, expect
from serving import chromium, empty_app, served, settle

Pixel = tuple[float, float]
CURVES = ["[data-method=UTPA]", "[data-method='Monte Carlo']", "[data-method='Moment matching']"]
SWEEP_S = 2

# Sets window.painted to the milliseconds from the next event of `type` until every element has been redrawn.
WATCH = """([root, type, selectors]) => {
    const contents = () => selectors.map(selector => root.querySelector(selector)?.outerHTML);
    const before = contents();
    const isRedrawn = (content, index) => content && content !== before[index];  // it may be absent
    window.painted = new Promise((resolve, reject) => addEventListener(type, ({ timeStamp }) => {
        const check = () => contents().every(isRedrawn)
            ? scheduler.postTask(() => resolve(performance.now() - timeStamp), { priority: "user-blocking" })
            : requestAnimationFrame(check);
        requestAnimationFrame(check);
        setTimeout(() => reject(new Error(`nothing was redrawn after a ${type}`)), 20000);
    }, { once: true, capture: true }));
}"""

# Counts the frames in which the UTPA's histogram differs from the frame before.
COUNT = """root => {
    cancelAnimationFrame(window.counting);
    let last;
    window.redraws = -1;
    const check = () => {
        const now = root.querySelector("[data-method=UTPA]").getAttribute("d");
        window.redraws += now !== last;
        [last, window.counting] = [now, requestAnimationFrame(check)];
    };
    check();
}"""


def visit(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(url)
    page.locator("[data-method], .st-key-result").first.wait_for(state="attached", timeout=120_000)
    settle(page)
    return page


def thumb(page: Page, label: str) -> Pixel:
    box = page.get_by_role("slider", name=label).locator("../..").bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def observation(page: Page) -> Pixel:
    box, dots = page.locator("[data-stamp]").bounding_box(), page.locator("[data-points]").get_attribute("d")
    assert box and dots
    points = re.findall(r"M([\d.]+),([\d.]+)", dots)
    x, y = map(float, points[len(points) // 2])
    return box["x"] + x, box["y"] + y


def density(page: Page) -> Pixel:
    box = page.get_by_test_id("gp-input").bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + 50


def to_and_fro(start: Pixel) -> Iterator[Pixel]:
    return cycle((start[0] + shift, start[1]) for shift in [*range(6, 66, 6), *range(66, 6, -6)])


def drag(page: Page, start: Pixel, moves: int) -> tuple[float, float]:
    """The median milliseconds from one move to its paint, and the redraws a second of a steady sweep."""
    root, path, latencies = page.locator("[data-stamp]").element_handle(), to_and_fro(start), []
    page.mouse.move(*start)
    page.mouse.down()
    for index, pixel in enumerate(islice(path, moves)):
        page.evaluate(WATCH, [root, "pointermove", CURVES])
        time.sleep(index / moves / 60)  # A hand moves at any moment of a frame.
        page.mouse.move(*pixel)
        latencies.append(page.evaluate("window.painted"))
    page.evaluate(COUNT, root)
    began = time.perf_counter()
    while time.perf_counter() - began < SWEEP_S:
        page.mouse.move(*next(path))
    rate = page.evaluate("cancelAnimationFrame(window.counting), window.redraws") / (
        time.perf_counter() - began
    )
    page.mouse.move(*start)
    page.mouse.up()
    expect(page.locator("[data-stamp]")).to_have_attribute("data-preview", "false")
    settle(page)
    return statistics.median(latencies), rate


def release_to_paint(page: Page, results: list[str], moves: int) -> float:
    page.locator(results[-1]).wait_for(state="attached")
    root, latencies = page.locator("body").element_handle(), []
    for pixel in islice(to_and_fro(thumb(page, "Value")), moves):
        page.mouse.move(*thumb(page, "Value"))
        page.mouse.down()
        page.mouse.move(*pixel)
        page.evaluate(WATCH, [root, "pointerup", results])
        page.mouse.up()
        latencies.append(page.evaluate("window.painted"))
        page.wait_for_timeout(50)
    page.close()
    return statistics.median(latencies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=30)
    parser.add_argument("--preset", default="paper")
    args = parser.parse_args()
    expect.set_options(timeout=120_000)
    with served() as app, empty_app() as command, served(command) as empty, chromium() as browser:
        page = visit(browser, f"{app.url}/gaussian_process?preset={args.preset}")
        bare = release_to_paint(visit(browser, empty.url), [".st-key-result p"], args.moves)
        lines = [".st-key-a .js-line", ".st-key-b .js-line"]
        charted = release_to_paint(visit(browser, f"{empty.url}/?charts"), lines, args.moves)
        print(f"An empty page: {charted:.0f} ms with two three-point charts, {bare:.0f} ms with text alone")
        gestures = {
            "Length scale": lambda: thumb(page, "Length scale"),
            "Input mean": lambda: thumb(page, "Input mean"),
            "The input's density": lambda: density(page),
            "An observation": lambda: observation(page),
        }
        for name, start in gestures.items():
            latency, rate = drag(page, start(), args.moves)
            ratios = f"{latency / charted:.2f}× and {latency / bare:.2f}×"
            print(f"{name}: {latency:.0f} ms ({ratios}), {rate:.0f} redraws a second", flush=True)


if __name__ == "__main__":
    main()
