"""One real server and one Chromium for all browser tests."""

import os

import pytest
from playwright.sync_api import expect
from serving import PATIENCE_S, chromium, chromium_path, served

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="session")
def browser():
    if chromium_path() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("browser tests need a Chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def app_url(browser):
    with served() as server:
        yield server.url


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
