"""One store of results for all visitors, bounded in bytes: entries range from kilobytes to 100 MB."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from itertools import count
from time import thread_time
from typing import Any, ParamSpec, TypeVar

from cachetools import Cache, cached
from cachetools.keys import hashkey
from plotly.basedatatypes import BaseFigure

from uncertainty_lab.shared import turns

DISTRIBUTION_BYTES = 1_000_000
BYTES_PER_SAMPLE = 100  # its knots and masses, with their running sums and mirror image
BUDGET_BYTES = 750_000_000
_SMALLEST_ENTRY, _FIGURE_BYTES = 20_000, 80_000  # what a key and a result's Python objects may take
_LARGEST_SMALL_ENTRY = 2_000_000
_LEAST_SECONDS = 0.01  # some systems' clocks tick no finer
_P = ParamSpec("_P")
_T = TypeVar("_T")

_seconds_in_entries = ContextVar("how long this thread has spent on making entries", default=0.0)


@dataclass
class _Entry:
    result: Any
    size: int
    seconds: float
    last_use: int = 0

    @classmethod
    def of(cls, compute: Callable[[], _T], size: Callable[[_T], int]) -> "_Entry":
        """A small entry is credited with the work of any that it had to make, as it stands in for them.

        A large one is not: it would push out the very entries that it is quickly made from.
        """
        start, in_others = thread_time(), _seconds_in_entries.get()
        result = compute()
        seconds, nested = thread_time() - start, _seconds_in_entries.get() - in_others
        _seconds_in_entries.set(in_others + seconds)
        held = _SMALLEST_ENTRY + size(result)
        return cls(result, held, max(seconds - nested * (held > _LARGEST_SMALL_ENTRY), _LEAST_SECONDS))

    def worth(self, now: int) -> float:
        return self.seconds / self.size / (now - self.last_use)


class _Store(Cache[Hashable, _Entry]):
    """Lets go of what saves the least work for its bytes, and has lain unused the longest.

    By age alone, one factor of a photograph would push out hundreds of results that each cost as much.
    """

    def __init__(self) -> None:
        super().__init__(BUDGET_BYTES, getsizeof=lambda entry: entry.size)
        self._uses = count()

    def __getitem__(self, key: Hashable) -> _Entry:
        entry = super().__getitem__(key)
        entry.last_use = next(self._uses)
        return entry

    def __setitem__(self, key: Hashable, entry: _Entry) -> None:
        entry.last_use = next(self._uses)
        if entry.size <= self.maxsize < self.currsize + entry.size:
            self._make_room(entry.size, entry.last_use)
        super().__setitem__(key, entry)

    def _make_room(self, size: int, now: int) -> None:
        unmarked = super().__getitem__
        for key in sorted(self, key=lambda key: unmarked(key).worth(now)):
            del self[key]
            if self.currsize + size <= self.maxsize:
                return


_store = _Store()
_changed = turns.Condition()


def shared(size: Callable[..., int]) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Keep a function's results by its arguments. Visitors who ask at the same time share one computation.

    `size(result, *arguments)` is an upper estimate of the bytes that the result keeps alive.
    """

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @wraps(function)
        def recalled(*args: _P.args, **options: _P.kwargs) -> _T:
            key, compute = (function, args, *options.items()), partial(function, *args, **options)
            return remembered(key, compute, lambda result: size(result, *args, **options))

        return recalled

    return decorate


def remembered(key: Hashable, compute: Callable[[], _T], size: Callable[[_T], int]) -> _T:
    """As `shared`, for a result whose arguments are too large to keep as its key."""
    return _entry(key, compute, size).result


@cached(_store, key=lambda key, *_: hashkey(key), condition=_changed)
def _entry(key: Hashable, compute: Callable[[], Any], size: Callable[[Any], int]) -> _Entry:
    return _Entry.of(compute, size)


def bytes_in(result: Any) -> int:
    """Those of the texts and arrays in a result that is made of containers and Plotly figures."""
    if isinstance(result, BaseFigure):
        return _FIGURE_BYTES + bytes_in(result.to_dict())
    if isinstance(result, dict | list | tuple):
        return sum(map(bytes_in, result.values() if isinstance(result, dict) else result))
    return len(result) if isinstance(result, str) else getattr(result, "nbytes", 0)


def clear() -> None:
    with _changed:
        _store.clear()
