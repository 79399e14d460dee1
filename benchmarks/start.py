"""From the command to the first drawn page in Chromium, against an empty Streamlit app.

    python benchmarks/start.py [--rounds 3]

The first page is drawn when its photograph and pairs are on the screen, as stored pictures, and live when the
network's own have replaced them. The Gaussian process page is then opened from the menu, after a first look.
"""

import argparse
import statistics
import time

from playwright.sync_api import Browser
from serving import PATIENCE_S, chromium, empty_app, served

FIRST_LOOK_S = 5
LIVE = 'canvas[aria-label="The model\'s colours"]'


def start(browser: Browser, is_empty: bool) -> dict[str, float]:
    with empty_app() as command, browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, seconds, began = context.new_page(), {}, time.monotonic()

        def reach(name: str, selector: str) -> None:
            page.locator(selector).first.wait_for(state="attached")
            seconds[name] = time.monotonic() - began

        with served(command) if is_empty else served() as server:
            page.goto(server.url, wait_until="commit")
            if is_empty:
                reach("An empty app", "[data-testid=stSlider]")
                return seconds
            reach("The first page, drawn", f".opening img, {LIVE}")
            reach("The first page, live", LIVE)
            time.sleep(FIRST_LOOK_S)
            began = time.monotonic()
            page.get_by_role("link", name="Gaussian process").click()
            reach("Then the first Gaussian process", "[data-method]")
            return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    with chromium() as browser:
        rounds = [start(browser, True) | start(browser, False) for _ in range(parser.parse_args().rounds)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    for name, median in medians.items():
        print(f"{name}: {median:.1f} s ({median / medians['An empty app']:.2f}×)")


if __name__ == "__main__":
    main()
