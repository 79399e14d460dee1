"""The Images page in Chromium: from the pointer to the picture, and from a click to a new prediction.

Run `python benchmarks/explorer_page.py`. It needs Playwright and a Chromium on PATH.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Locator, Page, expect
from serving import chromium, served, settle

import lrd

MOVES = 30
TASKS = ("mnist-inpainting", "face-inpainting", "face-colorization", "flower-colorization", "optical-flow")

# From the input event's own time stamp until the picture differs and the browser has painted that frame.
WATCH = """(node, type) => {
    const look = () => node.toDataURL
        ? [node.getContext("2d").getImageData(0, node.height * 0.45, node.width, 1).data.join()]
        : ["prediction", "directions"].map(chart =>
            [...document.querySelectorAll(`.st-key-explorer_${chart} image`)].slice(-1)
                .map(image => image.getAttribute("href") ?? image.getAttribute("xlink:href")).join());
    const before = look();
    window.elapsed = new Promise((resolve, reject) => addEventListener(type, event => {
        setTimeout(() => reject(new Error("the picture did not change")), 20000);
        const check = () => look().every((now, index) => now !== before[index])
            ? setTimeout(() => resolve(performance.now() - event.timeStamp)) : requestAnimationFrame(check);
        requestAnimationFrame(check);
    }, { once: true, capture: true }));
}"""


def timed(watched: Locator, event: str, act: Callable[[], None]) -> float:
    watched.evaluate(WATCH, event)
    act()
    return float(watched.page.evaluate("window.elapsed"))


def open_view(page: Page, view: str, title: str) -> Locator:
    page.get_by_role("radio", name=view, exact=True).click()
    canvas = page.locator(f'.st-key-explorer_view_{view.lower()} canvas[aria-label^="{title}"]').first
    canvas.wait_for()
    settle(page)
    return canvas


def sweep(watched: Locator, over: Locator, height: float, pressed: bool) -> list[float]:
    """Move the pointer across an element, and time each step."""
    mouse, box = over.page.mouse, over.bounding_box()
    assert box
    left, y = box["x"], box["y"] + height * box["height"]
    mouse.move(left + box["width"] / 2, y)
    if pressed:
        mouse.down()
    # Alternate sides, so that each move reaches another pixel or slider step.
    offsets = [(0.08 + 0.2 * step / MOVES) * (-1) ** step for step in range(MOVES)]
    moves = [partial(mouse.move, left + box["width"] * (0.5 + offset), y) for offset in offsets]
    times = [timed(watched, "pointermove", move) for move in moves]
    if pressed:
        mouse.up()
    return times


def pointer_times(page: Page) -> list[list[float]]:
    walked = open_view(page, "Walk", "Prediction")
    walking = sweep(walked, page.get_by_role("slider", name="along direction 1").first, 0.5, pressed=True)
    correlation = open_view(page, "Probe", "Correlation")
    return [walking, sweep(correlation, correlation, 0.45, pressed=False)]


def new_image_times(page: Page, task: str) -> list[float]:
    """Every sample but the one on show. None has been predicted before."""
    page.locator(".st-key-explorer_directions image").first.wait_for()
    settle(page)
    times = []
    for example in list(lrd.shipped_examples(task).values())[1:]:
        thumbnail = page.get_by_role("radio", name=example.title, exact=True)
        times.append(timed(page.locator("body"), "click", thumbnail.click))
        settle(page)
    return times


def report(name: str, columns: Iterable[list[float]]) -> None:
    cells = [f"{statistics.median(times):,.0f} ({max(times):,.0f})" if times else "" for times in columns]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as folder, served() as server, chromium() as browser:
        url = server.url
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(30_000)
        print("Milliseconds, as median (worst), at T = 64 and rank 64")
        print("| Task | New image | Walk | Probe |\n| --- | --- | --- | --- |")
        for task in TASKS:
            page.goto(f"{url}/?task={task}")
            report(task, [new_image_times(page, task), *pointer_times(page)])

        largest = Path(folder, "largest.npz")
        np.savez(largest, means=np.random.default_rng(0).random((64, 3, 256, 256), np.float32))
        page.goto(f"{url}/?task=own")
        page.locator("input[type=file]").set_input_files(largest)
        start = time.perf_counter()
        page.locator(".st-key-explorer_directions image").first.wait_for()
        loaded = 1000 * (time.perf_counter() - start)
        report("an upload of 256×256×3", [[loaded], *pointer_times(page)])


if __name__ == "__main__":
    main()
