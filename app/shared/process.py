"""Settings for the whole server process, which many visitors' threads share."""

import ctypes
import platform
import threading
import time
from functools import cache

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 4 << 20
_TRIM_EVERY_S = 3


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
    import scipy.linalg  # noqa: F401  (a limit reaches only the BLAS libraries that are loaded)

    # The thread count changes a sum's last bits, which a fit can magnify, and `lrd` lowers it at times. With
    # one thread throughout, a visitor's numbers do not depend on what the others are doing.
    threadpool_limits(1, user_api="blas")
    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=_return_freed_memory, daemon=True).start()
