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
_NICENESS = 5

_turn_changed = threading.Condition()
_waiting: deque[int] = deque()  # thread ids, as is `_holder`
_holder, _deadline = 0, 0.0
_held_queue: ContextVar[threading.Semaphore | None] = ContextVar("this thread's queue", default=None)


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


def _move_to(queue: threading.Semaphore | None) -> None:
    if (held := _held_queue.get()) is queue:
        return
    if held:
        held.release()
    if queue:
        lower_priority()
        queue.acquire()
    _held_queue.set(queue)


@contextmanager
def queued(queue: threading.Semaphore | None) -> Iterator[None]:
    """End this thread's turn, and hold a place in `queue`, or with None in no queue.

    A place that it holds in another queue is released meanwhile, so nested computations cannot deadlock.
    """
    end_turn()
    outer = _held_queue.get()
    _move_to(queue)
    try:
        yield
    finally:
        _move_to(outer)
