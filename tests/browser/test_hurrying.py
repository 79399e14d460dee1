"""The page, its address and a download are the answer to what a hurried visitor gave.

Each errand acts at a person's pace without waiting for the page, on a busy CPU and a slow connection that
drops now and then. `HURRY_SEEDS=20` tries more orders than the usual one.
"""

import os
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from acting import download, go_to, press, query, send_file, settle, visit
from canvases import eventually, pixels, png, point
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import lrd
from lrd.rendering import to_bytes

pytestmark = pytest.mark.slow

# A connection that lags, can fall silent as in a laptop's sleep, and can return to a server that forgot it.
CONNECTION = """
window.line = { lag: 0, waiting: 0, queue: Promise.resolve() };
window.WebSocket = class extends WebSocket {
    constructor(url, protocols) {
        const isStream = `${url}`.endsWith("stream");
        super(url, isStream && line.forgets ? protocols.slice(0, 2) : protocols);
        if (isStream) line.socket = this;
    }
    send(message) {
        if (this !== line.socket) return super.send(message);
        const [copy, due] = [message.slice(), performance.now() + line.lag];
        line.waiting++;
        line.queue = line.queue.then(async () => {
            await new Promise(resolve => setTimeout(resolve, due - performance.now()));
            if (this.readyState === this.OPEN && !this.isSilent) super.send(copy);
            line.waiting--;
        });
    }
};
"""
VIEW = """() => {
    const roots = [document, ...[...document.querySelectorAll(".stBidiComponent *")].map(n => n.shadowRoot)];
    const all = selector => roots.flatMap(root => [...root?.querySelectorAll(selector) ?? []]);
    const untimed = text => text.replace(/[\\d.,]+\\s?(µs|ms|s)\\b/g, "");
    return {
        text: all("[data-testid=stMain] :is(p, td, [data-testid=stMetricValue])")
            .filter(n => !n.closest("[data-testid=stButton]")).map(n => untimed(n.textContent)),
        boxes: all("textarea[aria-label], input:is([type=text], [type=number])").map(n => n.value),
        chosen: all("[aria-checked=true], [aria-selected=true]").map(n => n.ariaLabel ?? n.textContent),
        sliders: all("input[type=range], [role=slider]")
            .map(n => Number(n.ariaValueText) || n.ariaValueText || n.value),
        pictures: all("figure canvas").map(n => n.toDataURL()),
        curves: all("[data-method]").map(n => n.getAttribute("d")),
    };
}"""


class Errand:
    """What a visitor does on one page."""

    address, has_file = "", False

    def __init__(self, page, rng):
        self.page, self.rng = page, rng

    def arrive(self, page):
        """Wait for a newly loaded page, and give it the file again if there is one."""
        page.locator("[data-answered]").wait_for(state="attached")
        settle(page)

    def touch(self):
        """One action that needs no answer."""

    def actions(self):
        return [self.touch] * 4

    def forget_other_files(self):
        """The address holds the edits of the present file alone."""

    def check(self):
        """Wait until all that was done has counted."""

    def save(self, page):
        """The content of a download."""


class Calculating(Errand):
    address = "/calculator?view=Budget&r=32&n=1000&title=Probe"

    def __init__(self, page, rng):
        super().__init__(page, rng)
        self.typed = {}

    def type(self, parameter, label, text, key=None):
        self.typed[parameter] = text
        self.page.get_by_role("textbox", name=label, exact=True).fill(text)
        if key:
            self.page.keyboard.press(key)

    def touch(self, key=None):
        name = self.rng.choice("ab")
        self.type(f"in.{name}", name, f"{self.rng.randint(100, 999)} +- 0.5", key)

    def formula(self):
        self.type("formula", "Formula", f"R = a * b / (a + b) + {self.rng.randint(1, 99)}", "Control+Enter")

    def title(self):
        self.type("title", "Title of the report", f"Probe {self.rng.randint(1, 99)}", "Tab")

    def reload_elsewhere(self):
        self.touch()
        go_to(self.page, "Results")
        self.page.reload()
        self.arrive(self.page)
        go_to(self.page, "Calculator")

    def actions(self):
        return [*[partial(self.touch, "Enter")] * 4, self.formula, self.title, self.reload_elsewhere]

    def check(self):
        expect_parameters(self.page, self.typed)

    def save(self, page):
        return download(page, "HTML report").read_text("utf-8")


def expect_parameters(page, wanted):
    def are_in_the_address():
        page.wait_for_timeout(1)  # Lets Playwright learn of a new address.
        assert {name: query(page).get(name) for name in wanted} == wanted

    eventually(are_in_the_address)


class Fitting(Errand):
    address = "/gaussian_process?view=Export&r=16&n=100&seed=1"
    has_file = True

    def __init__(self, page, rng):
        super().__init__(page, rng)
        self.rows, self.added, self.seed, self.clicks = 12, Counter(), 1, 0

    def upload(self, page):
        rows = "".join(f"{x},{x + np.sin(x):.2f},0.5\n" for x in range(self.rows))
        send_file(page, f"{self.rows}.csv", f"x,y,y_sd\n{rows}")
        self.expect_points(page)

    def expect_points(self, page):
        count = self.rows + self.added[self.rows]
        expect(page.locator("[data-points]")).to_have_attribute("data-points", str(count))

    def arrive(self, page):
        super().arrive(page)
        page.get_by_text("Your own table", exact=True).last.click()
        self.upload(page)

    def other_file(self):
        self.rows = {12: 24, 24: 12}[self.rows]
        self.upload(self.page)

    def touch(self):
        self.clicks += 1
        self.page.get_by_test_id("gp-model").click(position={"x": 45 * self.clicks, "y": 12})
        self.added[self.rows] += 1

    def resample(self):
        press(self.page, "Resample")
        self.seed += 1

    def stiffen(self):
        self.page.get_by_role("slider", name="Length scale").press("ArrowRight")

    def actions(self):
        return [*[self.other_file] * 2, *[self.touch, self.resample] * 3, self.stiffen]

    def forget_other_files(self):
        self.added = Counter({self.rows: self.added[self.rows]})

    def check(self):
        self.expect_points(self.page)
        expect_parameters(self.page, {"seed": str(self.seed)})

    def save(self, page):
        return download(page, "Python script").read_text("utf-8")


class Revealing(Errand):
    address = "/?task=mnist-inpainting&samples=4&view=reveal&source=upload"
    has_file = True

    def __init__(self, page, rng):
        super().__init__(page, rng)
        self.digit, self.revealed, self.column = 7, Counter(), 0

    def upload(self, page):
        sheet = Image.new("L", (120, 120), 240)
        line = {7: [(30, 25), (90, 25), (50, 100)], 1: [(60, 15), (60, 105)]}[self.digit]
        ImageDraw.Draw(sheet).line(line, 20, 10)
        send_file(page, f"{self.digit}.png", png(sheet))
        seen = to_bytes(lrd.prepare_digit(lrd.read_picture(png(sheet)))).ravel()

        def is_shown():
            assert np.corrcoef(pixels(page, "Truth").ravel(), seen)[0, 1] > 0.95

        eventually(is_shown)

    def arrive(self, page):
        super().arrive(page)
        self.upload(page)

    def other_file(self):
        self.digit = {7: 1, 1: 7}[self.digit]
        self.upload(self.page)

    def pixel(self):
        self.column += 3
        self.page.mouse.click(*point(self.page, "Truth", 0, self.column))  # The best one is never up here.
        self.revealed[self.digit] += 1

    def touch(self):
        press(self.page, "Reveal the best pixel")
        self.revealed[self.digit] += 1

    def actions(self):
        return [*[self.pixel] * 3, *[self.touch, self.other_file] * 2]

    def forget_other_files(self):
        self.revealed = Counter({self.digit: self.revealed[self.digit]})

    def check(self):
        def all_are_in_the_address():
            self.page.wait_for_timeout(1)
            assert len(re.findall("[^~]+", query(self.page).get("reveal", ""))) == self.revealed[self.digit]

        eventually(all_are_in_the_address)

    def save(self, page):
        press(page, "Take it away")
        with page.expect_download() as started:
            press(page.get_by_test_id("stPopoverBody"), "PNG")
        page.keyboard.press("Escape")
        return started.value.path().read_bytes()


class Learning(Errand):
    address = "/learn"

    def touch(self):
        name = self.rng.choice(["Disagreement", "Columns kept", "Atoms r", "Correlation of x and y"])
        self.page.get_by_role("slider", name=name).press(self.rng.choice(["ArrowLeft", "ArrowRight"]))


class Reading(Errand):
    address = "/results"

    def touch(self):
        self.page.get_by_role("tab").nth(self.rng.randrange(4)).click()


@contextmanager
def busy_cpu():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def drop_the_connection(errand, forgets):
    """The last action is lost on the way, and the server may have lost the session too."""
    page = errand.page
    if forgets:  # The server's edits to other files go with it, and the address must have caught up.
        errand.check()
        settle(page)
        errand.forget_other_files()
    page.evaluate("line.socket.isSilent = true")
    errand.touch()
    page.keyboard.press("Tab")
    page.wait_for_timeout(300)
    page.evaluate("forgets => { Object.assign(line, { forgets, old: line.socket }).old.close() }", forgets)
    page.wait_for_function("line.socket !== line.old && line.socket.readyState === WebSocket.OPEN")
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-connection-state", "CONNECTED")
    if forgets and errand.has_file:  # Another picture is in its place for a moment.
        errand.check()


def reload(errand):
    errand.check()
    settle(errand.page)
    errand.page.reload()
    errand.forget_other_files()
    errand.arrive(errand.page)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HURRY_SEEDS", 1))))
@pytest.mark.parametrize("kind", [Calculating, Fitting, Revealing, Learning, Reading])
def test_the_page_its_address_and_a_download_hold_what_was_given(page, kind, seed):
    rng = random.Random(f"{kind.__name__} {seed}")
    errand = kind(page, rng)
    page.add_init_script(CONNECTION)
    page.goto(kind.address)
    errand.arrive(page)
    drops = [partial(drop_the_connection, errand, forgets) for forgets in (False, True)]
    steps = [*errand.actions(), *drops, partial(reload, errand)]
    with busy_cpu():
        for step in rng.sample(steps, len(steps)):
            print(getattr(step, "func", step).__name__)  # Shown on a failure.
            page.evaluate("lag => line.lag = lag", rng.choice([0, 100, 400]))
            step()
            page.wait_for_timeout(rng.uniform(100, 600))
        errand.touch()
        saved = errand.save(page)
    errand.check()
    page.mouse.move(0, 0)
    settle(page)

    fresh = page.context.new_page()
    fresh.goto(page.url)
    errand.arrive(fresh)

    def both_show_the_same():
        assert fresh.evaluate(VIEW) == page.evaluate(VIEW)

    eventually(both_show_the_same)
    assert errand.save(fresh) == saved


@pytest.mark.parametrize(("role", "name"), [("tab", "CDF"), ("link", "Results")])
def test_a_download_is_saved_though_its_tab_or_its_page_is_left_before_the_answer(page, role, name):
    page.add_init_script(CONNECTION)
    visit(page, Calculating.address)
    page.evaluate("line.lag = 2000")
    page.get_by_role("textbox", name="Title of the report").fill("Left early")
    with page.expect_download() as started:
        press(page, "HTML report")
        page.get_by_role(role, name=name, exact=True).click()
    assert "Left early" in started.value.path().read_text("utf-8")
    expect(page).to_have_url(re.compile("view=CDF" if role == "tab" else "/results"))
