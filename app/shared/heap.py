"""How the server gets memory from glibc and gives it back. Other systems are left as they are."""

import ctypes
import platform
import threading
import time
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SETTINGS = {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 1 << 30}
_TRIM_EVERY_S = 10


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_EVERY_S)
        libc.malloc_trim(0)


@cache
def prepare() -> None:
    """One heap, trimmed now and then. Threads that have already started keep heaps of their own.

    Under a class, a heap for each thread holds a gigabyte that is free. Giving large blocks back as they
    are freed is no cure: every layer of a network then faults its pages in anew.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in _SETTINGS.items():
        libc.mallopt(option, value)
    threading.Thread(target=_keep_trimming, args=(libc,), daemon=True).start()
