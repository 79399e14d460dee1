"""The cache of results that all visitors share, within one budget of bytes. Pages use it through `compute`.

Entries range from kilobytes to hundreds of megabytes. Evicting by age alone, one photograph's factor would
displace hundreds of results that each took as long, so the cache weighs an entry's time against its size.
"""

import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from time import thread_time
from typing import Any, TypeVar

from plotly.basedatatypes import BaseFigure

T = TypeVar("T")

BUDGET_BYTES = 750_000_000
DISTRIBUTION_BYTES = 1_000_000
BYTES_PER_SAMPLE = 100  # its knots and masses, with their running sums and mirror image
_OVERHEAD_BYTES, _FIGURE_BYTES = 20_000, 80_000  # what a key and a result's Python objects may take
_LARGEST_SMALL_ENTRY = 2_000_000
_MIN_SECONDS = 0.01  # some systems' clocks tick no finer


@dataclass
class Entry:
    result: Any
    size: int
    seconds: float
    last_use: int

    def priority(self, now: int) -> float:
        """The seconds that it saves per byte, divided by its age. The lowest is evicted first."""
        return self.seconds / self.size / (now - self.last_use)


_entries: dict[Hashable, Entry] = {}
_used_bytes = 0
_lock = threading.Lock()
_uses = count()
_seconds_filling = ContextVar("the CPU time that this thread has spent in `fill`", default=0.0)


def get(key: Hashable) -> Entry | None:
    with _lock:
        if entry := _entries.get(key):
            entry.last_use = next(_uses)
        return entry


def put(key: Hashable, result: Any, size: int, seconds: float) -> None:
    """Cache a result that took `seconds` to compute, unless it is larger than the whole budget."""
    global _used_bytes
    with _lock:
        entry = Entry(result, _OVERHEAD_BYTES + size, max(seconds, _MIN_SECONDS), next(_uses))
        if entry.size > BUDGET_BYTES or key in _entries:
            return
        _used_bytes += entry.size
        if _used_bytes > BUDGET_BYTES:
            for evicted, _ in sorted(_entries.items(), key=lambda item: item[1].priority(entry.last_use)):
                _used_bytes -= _entries.pop(evicted).size
                if _used_bytes <= BUDGET_BYTES:
                    break
        _entries[key] = entry


def fill(key: Hashable, function: Callable[[], T], size_of: Callable[[T], int]) -> T:
    """Call `function`, and cache its result with the CPU time that it took.

    A small result's time includes that of any entries filled on the way, since it saves them too. A large
    result's does not, or it would evict the very entries that it is quickly rebuilt from.
    """
    start, filling_before = thread_time(), _seconds_filling.get()
    result = function()
    seconds, nested_seconds = thread_time() - start, _seconds_filling.get() - filling_before
    _seconds_filling.set(filling_before + seconds)
    size = size_of(result)
    put(key, result, size, seconds - nested_seconds if size > _LARGEST_SMALL_ENTRY else seconds)
    return result


def clear() -> None:
    global _used_bytes
    with _lock:
        _entries.clear()
        _used_bytes = 0


def bytes_in(result: Any) -> int:
    """The size of the texts and arrays in a result that is made of containers and Plotly figures."""
    if isinstance(result, BaseFigure):
        return _FIGURE_BYTES + bytes_in(result.to_dict())
    if isinstance(result, dict | list | tuple):
        return sum(map(bytes_in, result.values() if isinstance(result, dict) else result))
    return len(result) if isinstance(result, str) else getattr(result, "nbytes", 0)
