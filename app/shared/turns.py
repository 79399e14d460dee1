"""Which visitor's thread runs when.

NumPy and PyTorch let go of the interpreter at every call. Among a dozen running threads, getting it back
takes longer than the call, so pages finish sooner one after another than all at once.
"""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamlit.runtime.scriptrunner import get_script_run_ctx

LONGEST_TURN_S = 0.5
_NICENESS = 5


class _Turns:
    """Threads are known by their ids."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[int] = deque()
        self._holder, self._deadline = 0, 0.0

    def begin(self, is_urgent: bool) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._waiting.insert(0 if is_urgent else len(self._waiting), thread)
            while (left := self._deadline - time.monotonic()) > 0 or self._waiting[0] != thread:
                self._changed.wait(left if left > 0 else None)
            self._holder, self._deadline = self._waiting.popleft(), time.monotonic() + LONGEST_TURN_S
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            if self._holder == threading.get_ident():
                self._holder, self._deadline = 0, 0.0
                self._changed.notify_all()


_turns = _Turns()


@contextmanager
def taken(is_urgent: bool = False) -> Iterator[None]:
    """In the order of arrival, unless it is urgent. Whoever outlasts a turn carries on beside the next."""
    _turns.begin(is_urgent)
    try:
        yield
    finally:
        _turns.end()


def step_aside() -> None:
    """End this thread's turn, if it has one, before work that needs the interpreter little."""
    _turns.end()


def give_way() -> None:
    """Before heavy work, or a wait for it: step aside, and let other visitors' pages have the cores first."""
    step_aside()
    # Only Linux has a priority for each thread. It cannot be raised again, so only a page's run loses it.
    if sys.platform == "linux" and get_script_run_ctx(suppress_warning=True):
        of_the_server = os.getpriority(os.PRIO_PROCESS, os.getpid())
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), of_the_server + _NICENESS)


class Condition(threading.Condition):
    """Whoever waits for another visitor's work steps aside, or a class that asks at once would stall."""

    def wait(self, timeout: float | None = None) -> bool:
        step_aside()
        return super().wait(timeout)


class Queue:
    """For computations that need the interpreter little. They run beside the pages, and give way to them."""

    def __init__(self, at_once: int) -> None:
        self._places = threading.Semaphore(at_once)

    def __enter__(self) -> None:
        give_way()
        self._places.acquire()

    def __exit__(self, *error: object) -> None:
        self._places.release()


# A large prediction takes half the cores. On a small machine the pages need the other half.
HEAVY_WORK = Queue(2 if (os.cpu_count() or 1) > 4 else 1)
# Small pictures have their own queue, so that a digit never waits behind someone's upload.
LIGHT_WORK = Queue(1)
# Files of predictions and full-size exports can take many seconds, so they wait only for each other.
FILE_WORK = Queue(1)
