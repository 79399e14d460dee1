"""A few worker processes, shared between all visitors' heavy jobs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from uncertainty_lab.shared.worker import Worker

MOST_WORKERS = 4
MOST_SECONDS = 300
_KEPT_IDLE = 2
_ABANDONED_AFTER_S = 15
_POLL_S = 0.05

_places = threading.Semaphore(MOST_WORKERS)
_idle: list[Worker] = []


class JobStopped(Exception):
    """A job ended without a result. The message says why."""


class _Abandoned(JobStopped):
    """The visitor has left the page."""


def has_idle_worker() -> bool:
    return bool(_idle)


def _take_worker() -> Worker:
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            return Worker()
        if worker.is_alive():
            return worker
        worker.end()


class Job:
    """`function(*arguments)` in a worker. It is stopped when nobody has waited for it for a while."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], reports: bool = False
    ) -> None:
        self.function, self.arguments = function, arguments
        self.outcome: Future[Any] = Future()
        self.share = 0.0
        self.started: float | None = None
        self._reports, self._cancelled, self._watched = reports, False, time.monotonic()
        self._over = threading.Event()
        threading.Thread(target=self._conduct, daemon=True).start()

    def wait(self, seconds: float) -> bool:
        """Whether `outcome` is ready."""
        self._watched = time.monotonic() + seconds
        return self._over.wait(seconds)

    def cancel(self) -> None:
        self._cancelled = True

    def was_abandoned(self) -> bool:
        return self._over.is_set() and isinstance(self.outcome.exception(), _Abandoned)

    def _check(self) -> None:
        now = time.monotonic()
        if self._cancelled:
            raise JobStopped("cancelled.")
        if now - self._watched > _ABANDONED_AFTER_S:
            raise _Abandoned("nobody was waiting for it.")
        if self.started and now - self.started > MOST_SECONDS:
            raise JobStopped(f"stopped at this server's limit of {MOST_SECONDS} s. A script has no limit.")

    def _conduct(self) -> None:
        try:
            while not _places.acquire(timeout=_POLL_S):
                self._check()
            try:
                kind, value = self._work()
            finally:
                _places.release()
            if kind == "result":
                self.outcome.set_result(value)
            else:
                self.outcome.set_exception(value)
        except (EOFError, OSError):
            self.outcome.set_exception(JobStopped("its process ended, perhaps for lack of memory."))
        except Exception as error:
            self.outcome.set_exception(error)
        self._over.set()

    def _work(self) -> tuple[str, Any]:
        self.started = time.monotonic()
        worker, reusable = _take_worker(), False
        try:
            worker.start(self.function, self.arguments, self._reports)
            while (message := worker.message(_POLL_S)) is None or message[0] == "progress":
                if message:
                    self.share = message[1]
                self._check()
            reusable = len(_idle) < _KEPT_IDLE
            return message
        finally:
            if reusable:
                _idle.append(worker)
            else:
                worker.end()
