"""Settings for the whole server process, which many visitors' threads share."""

import ctypes
import os
import platform
import threading
import time
from functools import cache

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 4 << 20
_TRIM_EVERY_S = 3

# Two large predictions run at a time, each on half the cores. More would only add memory.
HEAVY_WORK = threading.Semaphore(2)
# Small pictures have their own queue, so that a digit never waits behind someone's upload.
LIGHT_WORK = threading.Semaphore(1)

engine_is_ready = threading.Event()


def warm_engine() -> None:
    """Load the engine's compiled loops, or compile them if they are not on the disk."""
    import utpa_sim

    utpa_sim.warm_up()
    engine_is_ready.set()


@cache
def limit_torch_threads() -> None:
    """Torch's threads spin while they wait for a core that another visitor, or the browser, is using."""
    import torch

    torch.set_num_threads(max(1, torch.get_num_threads() // 2))


def _return_freed_memory() -> None:
    """glibc keeps what is freed in each of many heaps, and under a class that grows to a gigabyte."""
    libc = ctypes.CDLL(None)
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        libc.mallopt(option, _LARGEST_KEPT_BLOCK)
    while True:
        time.sleep(_TRIM_EVERY_S)
        libc.malloc_trim(0)


@cache
def prepare() -> None:
    # The thread count changes a sum's last bits, which a fit can magnify. With one thread throughout,
    # a visitor's numbers do not depend on what the others are doing.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the libraries that have yet to be loaded.
    import numpy  # noqa: F401

    threadpool_limits(1, user_api="blas")
    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=_return_freed_memory, daemon=True).start()
