"""A process that runs one function at a time for the server, and that can be ended at any moment."""

import os
import secrets
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Listener
from typing import Any

_NICENESS = 10
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Worker:
    """The server's end. `multiprocessing.Process` would run Streamlit's `__main__`, a page, in the child."""

    def __init__(self) -> None:
        key = secrets.token_hex()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | _ONE_THREAD,
            # Ctrl+C is for the server, whose end is this process's too. In a session of its own, Linux would
            # give it an equal share of the cores whatever its niceness.
            process_group=0,
        )
        assert self._process.stdin and self._process.stdout
        print(key, file=self._process.stdin, flush=True)
        self._connection = Client(self._process.stdout.readline().strip(), authkey=key.encode())

    def start(self, function: Callable[..., Any], arguments: tuple[Any, ...], reports: bool) -> None:
        self._connection.send((function, arguments, reports))

    def message(self, seconds: float) -> tuple[str, Any] | None:
        """("progress", share), ("result", value) or ("error", exception). EOFError if the process died."""
        return self._connection.recv() if self._connection.poll(seconds) else None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def end(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()


def _end_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve() -> None:
    with Listener(authkey=sys.stdin.readline().strip().encode()) as listener:
        threading.Thread(target=_end_with_server, daemon=True).start()
        print(listener.address, flush=True)
        server = listener.accept()
    sys.stdout = sys.stderr
    if hasattr(os, "nice"):
        os.nice(_NICENESS)

    def progress(share: float) -> None:
        server.send(("progress", share))

    with suppress(EOFError, ConnectionError):  # The server has gone.
        while True:
            function, arguments, reports = server.recv()
            try:
                options = {"progress": progress} if reports else {}
                server.send(("result", function(*arguments, **options)))
            except Exception as error:
                error.add_note(traceback.format_exc())
                server.send(("error", error))


if __name__ == "__main__":
    _serve()
