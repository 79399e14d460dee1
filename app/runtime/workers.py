"""Jobs in worker processes, which report their progress and can be killed. Workers import this module too.

loky starts the processes, because `multiprocessing` would run Streamlit's `__main__`, a page, in each of
them. It can kill only a whole executor, so each worker has its own.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Hashable
from concurrent import futures
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from loky import ProcessPoolExecutor

MAX_WORKERS, MAX_SECONDS = 4, 300
_MAX_IDLE = 2  # each holds the engine's memory
_ABANDONED_AFTER_S = 15
_POLL_S = 0.05
_NICENESS = 10
_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_ENVIRONMENT["PYTHONSAFEPATH"] = "1"  # No file in the working folder may shadow a module.

_server: Connection | None = None  # in a worker, its end of the pipe
_supervisors = futures.ThreadPoolExecutor(MAX_WORKERS)  # a thread for each running job
_idle: list[tuple[ProcessPoolExecutor, Connection]] = []
shutting_down = threading.Event()


class JobStopped(Exception):
    """A job ended without a result. The message says why."""


def report_progress(share: float) -> None:
    """Tell the waiting visitors how much of this job is done. Outside a worker it does nothing."""
    if _server:
        _server.send(share)


def _prepare_worker(server: Connection) -> None:
    global _server
    _server = server

    def exit_with_server() -> None:
        with suppress(EOFError, OSError):
            server.recv()  # The server sends nothing, so this ends when the server does.
        os._exit(0)

    threading.Thread(target=exit_with_server, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server.
    if hasattr(os, "nice"):
        os.nice(_NICENESS)


def _submit(function: Callable[[], Any]) -> tuple[ProcessPoolExecutor, Connection, futures.Future[Any]]:
    """To the worker that was used last, whose imports are done, or else to a new one."""
    while _idle:
        with suppress(IndexError, futures.BrokenExecutor):  # Another job took it, or it has died.
            worker, pipe = _idle.pop()
            return worker, pipe, worker.submit(function)
    pipe, workers_end = Pipe()
    worker = ProcessPoolExecutor(1, initializer=_prepare_worker, initargs=(workers_end,), env=_ENVIRONMENT)
    return worker, pipe, worker.submit(function)


class Job:
    """`function()` in a worker, for any number of visitors. It is killed once none of them is waiting."""

    def __init__(
        self,
        function: Callable[[], Any],
        visitor: Hashable,
        on_result: Callable[[Any, float], None] | None = None,
    ) -> None:
        """`on_result` is called with the result and the seconds that it took."""
        self._on_result = on_result
        self.progress = 0.0
        self.seconds: float | None = None  # since it started
        self.is_stopped = self.is_abandoned = False
        self._waiting_until = {visitor: time.monotonic()}
        self.future = _supervisors.submit(self._run, function)

    def wait(self, visitor: Hashable, seconds: float) -> bool:
        """Whether `future` is done within `seconds`."""
        self._waiting_until[visitor] = time.monotonic() + seconds
        return bool(futures.wait([self.future], seconds).done)

    def leave(self, visitor: Hashable) -> None:
        self._waiting_until.pop(visitor, None)

    def _stop(self, reason: str) -> JobStopped:
        self.is_stopped = True
        return JobStopped(reason)

    def _check_still_wanted(self) -> None:
        cutoff = time.monotonic() - _ABANDONED_AFTER_S
        if shutting_down.is_set() or all(until < cutoff for until in self._waiting_until.copy().values()):
            self.is_abandoned = True
            raise self._stop("nobody was waiting for it.")
        if self.seconds and self.seconds > MAX_SECONDS:
            raise self._stop(f"stopped at this server's limit of {MAX_SECONDS} s. A script has no limit.")

    def _run(self, function: Callable[[], Any]) -> Any:
        self._check_still_wanted()
        start = time.monotonic()
        worker, pipe, running = _submit(function)
        try:
            while True:
                is_done = bool(futures.wait([running], _POLL_S).done)
                self.seconds = time.monotonic() - start
                while pipe.poll():
                    self.progress = pipe.recv()
                if is_done:
                    if self._on_result:
                        self._on_result(running.result(), self.seconds)
                    return running.result()
                self._check_still_wanted()
        except (futures.BrokenExecutor, EOFError):
            raise self._stop("its process ended, perhaps for lack of memory.") from None
        finally:
            if self.is_stopped or len(_idle) >= _MAX_IDLE:
                worker.shutdown(kill_workers=True)
            else:
                _idle.append((worker, pipe))
