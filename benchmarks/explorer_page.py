"""The Images page in Chromium: from the pointer to the picture, and from a click to a new prediction.

Run `python benchmarks/explorer_page.py [TASK ...]`. It needs Playwright and a Chromium on PATH.
"""

import statistics
import sys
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
CLICKS, NEW_IMAGES = 8, 4
TASKS = (
    "photo-colorization",
    "photo-inpainting",
    "photo-flow",
    "mnist-inpainting",
    "face-inpainting",
    "face-colorization",
    "flower-colorization",
    "optical-flow",
)
LAST_PAIR = '.st-key-explorer_alternatives canvas[aria-label^="Direction 3"]'

# From the input event's own time stamp until the picture differs and the browser has painted that frame.
# The canvas is looked up each time, since a new image replaces it.
WATCH = """(host, [selector, type]) => {
    const look = () => {
        const parts = [...document.querySelectorAll(selector[0] + " *")].map(node => node.shadowRoot);
        const canvas = parts.map(root => root?.querySelector(selector[1])).find(Boolean);
        if (!canvas) return undefined;
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const words = new Uint32Array(data.buffer);
        let sum = 0;
        for (let i = 0; i < words.length; i += 1 + (words.length >> 14)) sum = (31 * sum + words[i]) | 0;
        return sum;
    };
    const before = look();
    window.elapsed = new Promise((resolve, reject) => addEventListener(type, event => {
        setTimeout(() => reject(new Error("the picture did not change")), 20000);
        const check = () => [undefined, 0, before].includes(look())
            ? requestAnimationFrame(check) : setTimeout(() => resolve(performance.now() - event.timeStamp));
        requestAnimationFrame(check);
    }, { once: true, capture: true }));
}"""


def timed(page: Page, selector: str, event: str, act: Callable[[], None]) -> float:
    page.locator("body").evaluate(WATCH, [selector.split(" ", 1), event])
    act()
    return float(page.evaluate("window.elapsed"))


def open_view(page: Page, view: str, title: str) -> str:
    """Gives the selector of the view's canvas with that title."""
    page.get_by_role("radio", name=view, exact=True).click()
    selector = f'.st-key-explorer_view_{view.lower()} canvas[aria-label^="{title}"]'
    page.locator(selector).first.wait_for()
    settle(page)
    return selector


def centre(element: Locator) -> tuple[float, float]:
    box = element.bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def moving_times(page: Page, watched: str, x: float, y: float, step: float) -> list[float]:
    """Alternate sides of a point, so that each move reaches another pixel or slider step."""
    moves = [partial(page.mouse.move, x + step * (-1) ** move, y) for move in range(MOVES)]
    return [timed(page, watched, "pointermove", move) for move in moves]


def walk_times(page: Page) -> list[float]:
    walked = open_view(page, "Walk", "Prediction")
    x, y = centre(page.get_by_role("slider", name="along direction 1").first)
    page.mouse.move(x, y)
    page.mouse.down()
    times = moving_times(page, walked, x, y, 15)
    page.mouse.up()
    settle(page)
    return times


def probe_times(page: Page) -> list[float]:
    correlation = open_view(page, "Probe", "Correlation")
    return moving_times(page, correlation, *centre(page.locator("b.cursor").first), 6)


def reveal_times(page: Page) -> list[float]:
    """Clicks on the suggested pixel."""
    mean, times = open_view(page, "Reveal", "LR+D: mean"), []
    for _ in range(CLICKS):
        click = partial(page.mouse.click, *centre(page.locator("b.suggested").first))
        times.append(timed(page, mean, "click", click))
        page.wait_for_timeout(200)
        settle(page)
    return times


def pointer_times(page: Page) -> list[list[float]]:
    return [walk_times(page), probe_times(page), reveal_times(page)]


def new_image_times(page: Page, task: str) -> list[float]:
    """Samples that have not been predicted before."""
    page.locator(LAST_PAIR).first.wait_for()
    settle(page)
    times = []
    for example in list(lrd.shipped_examples(task).values())[1 : 1 + NEW_IMAGES]:
        thumbnail = page.get_by_role("radio", name=example.title, exact=True)
        times.append(timed(page, LAST_PAIR, "click", thumbnail.click))
        settle(page)
    return times


def report(name: str, columns: Iterable[list[float]]) -> None:
    cells = [f"{statistics.median(times):,.0f} ({max(times):,.0f})" if times else "" for times in columns]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def own_times(page: Page, folder: Path) -> list[list[float]]:
    largest = folder / "largest.npz"
    np.savez(largest, means=np.random.default_rng(0).random((12, 3, 1024, 1024), np.float32))
    page.locator("input[type=file]").set_input_files(largest)
    start = time.perf_counter()
    page.locator(LAST_PAIR).first.wait_for()
    return [[1000 * (time.perf_counter() - start)], *pointer_times(page)]


def main() -> None:
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as folder, served() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(60_000)
        print("Milliseconds, as median (worst), at T = 64 and rank 64")
        print("| Task | New image | Walk | Probe | Reveal |\n| --- | --- | --- | --- | --- |")
        for task in sys.argv[1:] or (*TASKS, "own"):
            page.goto(f"{server.url}/?task={task}")
            if task == "own":
                report("12 means of 1024×1024×3", own_times(page, Path(folder)))
            else:
                report(f"`{task}`", [new_image_times(page, task), *pointer_times(page)])


if __name__ == "__main__":
    main()
