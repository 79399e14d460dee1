"""Heavy work away from the server's interpreter, with its progress and a Cancel button on the page."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st

from uncertainty_lab.shared import turns, url
from uncertainty_lab.shared.pool import Job, JobStopped

__all__ = ["Stopped", "forget", "run", "stoppable"]

T = TypeVar("T")

_SHOWN_AFTER_S = 0.5
_REFRESH_S = 0.25


class Stopped(Exception):
    """The job `key` has no result. The message is for the visitor."""

    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


def _jobs() -> dict[str, Job]:
    return url.memory().setdefault("jobs", {})


def forget(key: str) -> None:
    """Stop the job `key`, so that the next `run` starts it afresh."""
    if job := _jobs().pop(key, None):
        job.cancel()


def run(function: Callable[..., T], *arguments: Any, key: str, label: str, reports: bool = False) -> T:
    """`function(*arguments)` in a worker process. Its exceptions are raised here.

    The function must be importable, and the arguments comparable with `==`. With `reports` it is also given
    `progress`, to call with the share done. A visitor has one job for each `key`: a rerun with the same
    arguments waits for it or takes its result, and one with others replaces it. `label` is Markdown.

    Raises Stopped, after a cancellation or at the time limit, until the arguments change or `forget`.
    """
    job = _jobs().get(key)
    if job is None or (job.function, job.arguments) != (function, arguments) or job.was_abandoned():
        forget(key)
        job = _jobs()[key] = Job(function, arguments, reports)
    place = st.empty()
    if not job.wait(0):
        turns.give_way()
    if not job.wait(_SHOWN_AFTER_S):
        with place.container(horizontal=True, vertical_alignment="center"):
            bar = st.progress(0.0, label)
            st.button("Cancel", key=f"cancel.{key}", on_click=job.cancel, help="Stop this computation.")
        while not job.wait(_REFRESH_S):  # Each update lets Streamlit interrupt this run.
            state = f"{time.monotonic() - job.started:.0f} s" if job.started else "Waiting for a turn."
            bar.progress(min(job.share, 1.0), f"{label} {state}")
        place.empty()
    if isinstance(stopped := job.outcome.exception(), JobStopped):
        raise Stopped(f"{label.removesuffix('…')}: {stopped}", key)
    return job.outcome.result()


@contextmanager
def stoppable() -> Iterator[None]:
    """Say that a job was stopped, offer to start it again, and carry on with the rest of the page."""
    try:
        yield
    except Stopped as stopped:
        key = stopped.key
        st.warning(str(stopped), icon=":material/cancel:")
        st.button("Try again", key=f"again.{key}", on_click=forget, args=(key,), help="Start it afresh.")
