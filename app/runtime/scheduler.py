"""Which visitor's thread runs when.

NumPy and PyTorch release the GIL at every call. Among a dozen running threads, getting it back takes longer
than the call, so pages take turns. Long array computations run beside them, a few at a time, in queues.
"""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from streamlit.runtime.scriptrunner import get_script_run_ctx

CHECK_EVERY_S = 0.25
_NICENESS = 5


def stop_if_overtaken() -> None:
    """End this run of the page if its visitor has acted again, or left. Streamlit asks only between calls."""
    if context := get_script_run_ctx(suppress_warning=True):
        context.yield_check()


class Queue:
    """Admits threads in their order of arrival, `places` at a time.

    After `seconds` a thread's place goes to the next one anyway, and it runs on beside that.
    """

    def __init__(self, places: int, seconds: float = math.inf) -> None:
        self.places, self.seconds, self._changed = places, seconds, threading.Condition()
        self._waiting: deque[int] = deque()  # thread ids
        self._deadlines: dict[int, float] = {}  # of the admitted threads

    def _seconds_until_free(self) -> float:
        latest = sorted(self._deadlines.values())[-self.places :]
        return max(latest[0] - time.monotonic(), 0) if len(latest) == self.places else 0

    def acquire(self, *, is_urgent: bool = False, may_give_up: bool = False) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._waiting.insert(0 if is_urgent else len(self._waiting), thread)
            try:
                while (left := self._seconds_until_free()) or self._waiting[0] != thread:
                    self._changed.wait(min(left or math.inf, CHECK_EVERY_S))
                    if may_give_up:
                        stop_if_overtaken()
                self._deadlines[thread] = time.monotonic() + self.seconds
            finally:
                self._waiting.remove(thread)
                self._changed.notify_all()

    def release(self) -> bool:
        """Give up this thread's place. Returns whether it had one."""
        with self._changed:
            self._changed.notify_all()
            return self._deadlines.pop(threading.get_ident(), None) is not None


_turns = Queue(1, seconds=0.5)
_held_queue: ContextVar[Queue | None] = ContextVar("this thread's queue", default=None)
end_turn = _turns.release


@contextmanager
def turn(is_urgent: bool = False) -> Iterator[None]:
    """Wait for the threads that came earlier, or if `is_urgent` only for the one that is running."""
    _turns.acquire(is_urgent=is_urgent)
    try:
        yield
    finally:
        end_turn()


def renew_turn() -> None:
    """Go to the back of the line, between two steps that would together outlast a turn."""
    if _turns.release():
        _turns.acquire(may_give_up=True)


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
        queue.acquire(may_give_up=may_give_up)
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
