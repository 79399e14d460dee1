"""One real server and one Chromium for all browser tests."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_S = 90
expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("browser tests need a Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def app_url(browser, tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log.txt"
    command = [sys.executable, "-m", "uncertainty_lab.launch", "--no-browser", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the app did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def page(browser, app_url):
    """A fresh visitor. The test fails on a traceback in the page or a request to another host."""
    context = browser.new_context(base_url=app_url, viewport={"width": 1280, "height": 720})
    context.set_default_timeout(PATIENCE_S * 1000)
    visitor = context.new_page()
    requested = []
    visitor.on("request", lambda request: requested.append(request.url))
    yield visitor
    tracebacks = visitor.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert tracebacks == []
    assert [url for url in requested if not url.startswith((app_url, "data:", "blob:"))] == []
