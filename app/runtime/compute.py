"""`compute(key, function, cost)`: how a page asks for a computation, which is cached for all visitors."""

import threading
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from os import cpu_count
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import streamlit as st

from uncertainty_lab.runtime import cache, scheduler, workers

T = TypeVar("T")
Key = tuple[Hashable, ...]

_PROGRESS_AFTER_S, _REFRESH_S = 0.5, 0.25


class Load(Enum):
    """The kind of work in a computation, which decides where it runs."""

    BRIEF = auto()
    """Up to about half a second. It runs in the page's turn."""
    LARGE_ARRAYS = auto()
    """A few operations on large arrays, which release the GIL. It runs at once, beside the pages."""
    SMALL_PICTURE = auto()
    LARGE_PICTURE = auto()
    FILE = auto()
    """A network, an SVD or a file's reading. Each of these three has a queue, so a digit never waits behind
    a photograph, nor a photograph behind a file of predictions."""
    LONG = auto()
    """Seconds or minutes. It runs in a worker process, with a progress bar and a Cancel button."""


@dataclass(frozen=True)
class Cost:
    load: Load = Load.BRIEF
    size: int | Callable[[Any], int] = cache.bytes_in
    """An upper estimate of the bytes that the key and the result hold, or a function of the result."""
    label: str = ""
    """Markdown for the progress bar. Needed by any computation that can run in a worker."""

    def size_of(self, result: Any) -> int:
        return self.size(result) if callable(self.size) else self.size


_QUEUES = {
    Load.LARGE_ARRAYS: None,
    Load.SMALL_PICTURE: scheduler.Queue(1),
    # Each takes half the cores. On a small machine the pages need the other half.
    Load.LARGE_PICTURE: scheduler.Queue(2 if (cpu_count() or 1) > 4 else 1),
    Load.FILE: scheduler.Queue(1),
}
# The computations under way, by key.
_key_locks: WeakValueDictionary[Key, threading.Lock] = WeakValueDictionary()
_jobs: WeakValueDictionary[Key, workers.Job] = WeakValueDictionary()
_registering = threading.Lock()


def compute(key: Key | None, function: Callable[[], T], cost: Cost = Cost()) -> T:
    """`function()`, from the cache if it is there. Visitors who ask at once share one computation.

    `key` is a name followed by all that the result depends on. With None, nothing is cached.

    A worker gets `function` by pickle, and imports the modules of what it refers to, so it should refer to
    none that imports Streamlit. A visitor has one job for each name, and a new key cancels the old one's.
    A job that ends without a result raises `Stopped`, until its key changes or it is retried.
    """
    if cost.load in (Load.LARGE_ARRAYS, Load.LARGE_PICTURE, Load.FILE):
        scheduler.end_turn()  # Even if it is cached, since the page goes on to work on a large result.

    def run() -> T:
        with scheduler.queued(_QUEUES[cost.load]) if cost.load in _QUEUES else nullcontext():
            return function()

    if key is None:
        return run()
    entry = cache.get(key)
    if cost.label and (request := _requests().get(key[0])) and (entry or request.key != key):
        request.forget()
    if entry:
        return entry.result
    if cost.load is Load.LONG:
        return _in_worker(key, function, cost)

    with _registering:
        lock = _key_locks.setdefault(key, threading.Lock())
    while not lock.acquire(blocking=False):
        with scheduler.queued(None):  # Wait for the other visitor without holding up a third.
            while not lock.acquire(timeout=scheduler.CHECK_EVERY_S):
                scheduler.stop_if_overtaken()
            lock.release()
    try:
        entry = cache.get(key)
        return entry.result if entry else cache.fill(key, run, cost.size_of)
    finally:
        lock.release()


@dataclass
class _Request:
    """One visitor's wait for a job. It lasts from one run of the page to the next."""

    key: Key
    job: workers.Job
    visitor: Hashable
    is_cancelled: bool = False

    def cancel(self) -> None:
        self.is_cancelled = True
        self.job.leave(self.visitor)

    def forget(self) -> None:
        self.cancel()
        _requests().pop(self.key[0], None)


class Stopped(Exception):
    """A job has no result. The message is for the visitor, and after `retry()` it can be asked for again."""

    def __init__(self, label: str, reason: object, request: _Request) -> None:
        super().__init__(f"{label.removesuffix('…')}: {reason}")
        self.name, self.retry = request.key[0], request.forget


def _requests() -> dict[Hashable, _Request]:
    return st.session_state.setdefault("job requests", {})


def _request(key: Key, function: Callable[[], Any], cost: Cost) -> _Request:
    """Join the job that is computing `key`, or start it."""
    visitor = object()

    def cache_result(result: Any, seconds: float) -> None:
        cache.put(key, result, cost.size_of(result), seconds)

    with _registering:
        if (job := _jobs.get(key)) is None or job.is_stopped:
            job = _jobs[key] = workers.Job(function, visitor, cache_result)
    return _Request(key, job, visitor)


def _in_worker(key: Key, function: Callable[[], T], cost: Cost) -> T:
    request = _requests().get(key[0])
    if request and request.is_cancelled:
        raise Stopped(cost.label, "cancelled.", request)
    if request is None or request.job.is_abandoned:
        request = _requests()[key[0]] = _request(key, function, cost)
    job, place = request.job, st.empty()
    scheduler.end_turn()
    scheduler.lower_priority()
    if not job.wait(request.visitor, _PROGRESS_AFTER_S):
        with place.container(horizontal=True, vertical_alignment="center"):
            bar = st.progress(0.0, cost.label)
            st.button(
                "Cancel", key=f"cancel.{key[0]}", on_click=request.cancel, help="Stop this computation."
            )
        while not job.wait(request.visitor, _REFRESH_S):  # Each update lets Streamlit interrupt this run.
            status = "Waiting for a turn." if job.seconds is None else f"{job.seconds:.0f} s"
            bar.progress(min(job.progress, 1.0), f"{cost.label} {status}")
        place.empty()
    if isinstance(error := job.future.exception(), workers.JobStopped):
        raise Stopped(cost.label, error, request)
    return job.future.result()
