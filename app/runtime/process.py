"""Settings for the whole server process, which many visitors' threads share: its memory and its threads."""

import ctypes
import os
import platform
import threading
import time
from functools import cache

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MALLOC_OPTIONS = {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 1 << 30}
_TRIM_EVERY_S = 10
engine_is_ready = threading.Event()
classroom_mode = threading.Event()


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_EVERY_S)
        libc.malloc_trim(0)


@cache
def use_one_heap() -> None:
    """Make glibc use one heap, and trim it now and then. Threads that have already started keep their own.

    With 30 visitors, a heap for each thread holds a gigabyte of freed memory. Returning large blocks to the
    system at once would make every layer of a network fault its pages in again.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in _MALLOC_OPTIONS.items():
        libc.mallopt(option, value)
    threading.Thread(target=_keep_trimming, args=(libc,), daemon=True).start()


def warm_engine() -> None:
    """Load the engine's compiled loops, or compile them if they are not on the disk."""
    import utpa_sim

    utpa_sim.warm_up()
    engine_is_ready.set()


@cache
def limit_torch_threads() -> None:
    """Use half the cores, since torch's threads spin while they wait for one that another visitor has."""
    import torch

    torch.set_num_threads(max(1, torch.get_num_threads() // 2))


@cache
def prepare() -> None:
    # The thread count changes a sum's last bits, which a fit can magnify. With one thread throughout,
    # a visitor's numbers do not depend on what the others are doing.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the libraries that have yet to be loaded.
    import numpy  # noqa: F401

    threadpool_limits(1, user_api="blas")
    use_one_heap()
