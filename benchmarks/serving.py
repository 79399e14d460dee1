"""A server and a browser on this machine, for the page benchmarks and the browser tests."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, expect, sync_playwright

PATIENCE_S = 90
APP = (sys.executable, "-m", "uncertainty_lab.launch", "--no-browser", "--port")
_EMPTY_PAGE = """
import streamlit as st

value = st.slider("Value", 0.05, 8.0, 1.7, 0.05, width=240)
st.container(key="result").write(f"It is {value}.")
if "charts" in st.query_params:
    import plotly.graph_objects as go

    for key in "ab":
        st.plotly_chart(go.Figure(go.Scatter(x=[0, 1, 2], y=[0, value, 1], mode="lines")), key=key)
"""
_EMPTY_PAGE_FLAGS = """--server.address=127.0.0.1 --server.headless=true --server.fileWatcherType=none
--browser.gatherUsageStats=false --runner.postScriptGC=false --server.port"""


class Server(NamedTuple):
    url: str
    pid: int
    log: Path


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def served(command: Sequence[str] = APP) -> Iterator[Server]:
    """Run `command` in an empty folder, with a free port as its last argument."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log.txt")).open("w") as output:
        server = subprocess.Popen([*command, str(port)], stdout=output, stderr=subprocess.STDOUT, cwd=folder)
        try:
            deadline = time.monotonic() + PATIENCE_S
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Server(f"http://127.0.0.1:{port}", server.pid, log)
        finally:
            server.kill()
            server.wait()


@contextmanager
def empty_app() -> Iterator[Sequence[str]]:
    """The command for a Streamlit page of a slider and a line of text, to which `?charts` adds two plots."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "empty.py")).write_text(_EMPTY_PAGE)
        yield [sys.executable, "-m", "streamlit", "run", str(script), *_EMPTY_PAGE_FLAGS.split()]


def chromium_path() -> str | None:
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu"])


def settle(page: Page) -> None:
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    page.wait_for_timeout(200)
