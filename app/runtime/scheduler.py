"""Which visitor's thread runs when.

NumPy and PyTorch release the GIL at every call. Among a dozen running threads, getting it back takes longer
than the call, so pages take turns. Long array computations run beside them, a few at a time, in queues.
"""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from streamlit.runtime.scriptrunner import get_script_run_ctx

LONGEST_TURN_S = 0.5
CHECK_EVERY_S = 0.25
_NICENESS = 5


def stop_if_overtaken() -> None:
    """End this run of the page if its visitor has acted again, or left. Streamlit asks only between calls."""
    if context := get_script_run_ctx(suppress_warning=True):
        context.yield_check()


class Queue:
    """A semaphore that serves threads in their order of arrival, which they keep while they poll."""

    def __init__(self, places: int) -> None:
        self._free, self._changed = places, threading.Condition()
        self._waiting: deque[int] = deque()

    def acquire(self, may_give_up: bool) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._waiting.append(thread)
            try:
                while not self._free or self._waiting[0] != thread:
                    self._changed.wait(CHECK_EVERY_S)
                    if may_give_up:
                        stop_if_overtaken()
                self._free -= 1
            finally:
                self._waiting.remove(thread)
                self._changed.notify_all()

    def release(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify_all()


_turn_changed = threading.Condition()
_waiting: deque[int] = deque()  # thread ids, as is `_holder`
_holder, _deadline = 0, 0.0
_held_queue: ContextVar[Queue | None] = ContextVar("this thread's queue", default=None)


@contextmanager
def turn(is_urgent: bool = False) -> Iterator[None]:
    """Wait for the threads that came earlier, or if `is_urgent` only for the one that is running.

    After `LONGEST_TURN_S` the next thread starts anyway, and this one runs on beside it.
    """
    global _holder, _deadline
    thread = threading.get_ident()
    with _turn_changed:
        _waiting.insert(0 if is_urgent else len(_waiting), thread)
        while (left := _deadline - time.monotonic()) > 0 or _waiting[0] != thread:
            _turn_changed.wait(left if left > 0 else None)
        _holder, _deadline = _waiting.popleft(), time.monotonic() + LONGEST_TURN_S
        _turn_changed.notify_all()
    try:
        yield
    finally:
        end_turn()


def end_turn() -> None:
    """Let the next thread start, if this one has the turn."""
    global _holder, _deadline
    with _turn_changed:
        if _holder == threading.get_ident():
            _holder, _deadline = 0, 0.0
            _turn_changed.notify_all()


def lower_priority() -> None:
    """Let other visitors' pages have the cores first, for the rest of this page's run."""
    # Only Linux has a priority for each thread. It cannot be raised again, so long-lived threads keep theirs.
    if sys.platform == "linux" and get_script_run_ctx(suppress_warning=True):
        of_the_server = os.getpriority(os.PRIO_PROCESS, os.getpid())
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), of_the_server + _NICENESS)


def _move_to(queue: Queue | None, may_give_up: bool) -> None:
    if (held := _held_queue.get()) is queue:
        return
    if held:
        held.release()
        _held_queue.set(None)
    if queue:
        lower_priority()
        queue.acquire(may_give_up)
    _held_queue.set(queue)


@contextmanager
def queued(queue: Queue | None) -> Iterator[None]:
    """End this thread's turn, and hold a place in `queue`, or with None in no queue.

    A place that it holds in another queue is released meanwhile, so nested computations cannot deadlock.
    """
    end_turn()
    outer = _held_queue.get()
    _move_to(queue, may_give_up=True)
    try:
        yield
    finally:
        _move_to(outer, may_give_up=False)  # The result has yet to be cached.
