"""What a visitor does in the browser, and how a test waits for the page."""

import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from PIL import Image
from playwright.sync_api import expect

_QUIET_FOR = """milliseconds => new Promise(resolve => {
    let since = performance.now();
    const check = () => {
        const app = document.querySelector("[data-testid=stApp]");
        const busy = app?.dataset.testScriptState !== "notRunning" || document.querySelector(
            "[data-stale=true], [data-testid=stSkeleton], [data-testid=stSpinner], [data-testid=stProgress]");
        if (busy || window.outbox?.messages.length || window.line?.waiting) since = performance.now();
        performance.now() - since > milliseconds ? resolve(true) : setTimeout(check, 20);
    };
    check();
})"""


def settle(page):
    """Wait until nothing has run for a while: some controls report a moment after they are moved."""
    page.wait_for_function(_QUIET_FOR, arg=500)


def visit(page, address):
    page.goto(address)
    settle(page)


def query(page):
    return dict(parse_qsl(urlsplit(page.url).query, keep_blank_values=True))


def parameter(page, name):
    page.wait_for_function("name => new URLSearchParams(location.search).has(name)", arg=name)
    return query(page)[name]


def go_to(page, title):
    path = urlsplit(page.url).path
    page.get_by_role("link", name=title, exact=True).click()
    page.wait_for_function("path => location.pathname !== path", arg=path)
    settle(page)


def back(page):
    page.go_back()
    settle(page)


def choose(page, label, option):
    box = page.get_by_role("combobox", name=label, exact=True)
    box.scroll_into_view_if_needed()  # Scrolling would close an open list.
    box.click()
    if box.is_editable():
        box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def radio(page, name):
    return page.get_by_role("radio", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def expect_tab(page, name):
    expect(page.get_by_role("tab", name=name, exact=True)).to_have_attribute("aria-selected", "true")


def send_file(page, name, content, slot=0):
    content = content.encode() if isinstance(content, str) else content
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").nth(slot).set_input_files(file)


def download(page, label):
    with page.expect_download() as started:
        press(page, label)
    return Path(started.value.path())


def printed(pdf):
    """A PDF's text, and its page as red, green and blue."""
    subprocess.run(["pdftoppm", "-png", "-r", "150", "-singlefile", pdf, pdf], check=True)
    text = subprocess.run(["pdftotext", pdf, "-"], check=True, capture_output=True, text=True).stdout
    return text, np.asarray(Image.open(f"{pdf}.png").convert("RGB"), int)


def drag(page, start, *points, steps=4):
    page.mouse.move(*start)
    page.mouse.down()
    for point in points:
        page.mouse.move(*point, steps=steps)
    page.mouse.up()


def type_in(page, label, text):
    box = page.get_by_role("textbox", name=label, exact=True)
    box.fill(text)
    box.press("Enter")
    settle(page)
