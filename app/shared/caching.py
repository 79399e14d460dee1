"""One store of results for all visitors, bounded in bytes: entries range from kilobytes to 100 MB."""

import threading
from collections import ChainMap
from collections.abc import Callable, Hashable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

DISTRIBUTION_BYTES = 1_000_000
BYTES_PER_SAMPLE = 100  # its knots and masses, with their running sums and mirror image
BUDGET_BYTES = 400_000_000  # for the small results, and again for the large
_LARGEST_SMALL_ENTRY = 8_000_000
_SMALLEST_ENTRY = 100_000  # what a key and a result's Python objects may take
_P = ParamSpec("_P")
_T = TypeVar("_T")

_Entry = tuple[Any, int]


class _Store(ChainMap[Hashable, _Entry]):
    """Small results have their own budget: one factor of a photograph would push out hundreds of them."""

    def __init__(self) -> None:
        super().__init__(*(LRUCache(BUDGET_BYTES, getsizeof=lambda entry: entry[1]) for _ in range(2)))

    def __setitem__(self, key: Hashable, entry: _Entry) -> None:
        small, large = self.maps
        (small if entry[1] <= _LARGEST_SMALL_ENTRY else large)[key] = entry

    def clear(self) -> None:
        for results in self.maps:
            results.clear()


_store = _Store()
_changed = threading.Condition()


def shared(size: Callable[..., int]) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Keep a function's results by its arguments. Visitors who ask at the same time share one computation.

    `size(result, *arguments)` is an upper estimate of the bytes that the result keeps alive.
    """

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @cached(_store, key=partial(hashkey, function), condition=_changed)
        def with_size(*args: Any, **options: Any) -> tuple[Any, int]:
            result = function(*args, **options)
            return result, _SMALLEST_ENTRY + size(result, *args, **options)

        @wraps(function)
        def recalled(*args: _P.args, **options: _P.kwargs) -> _T:
            return with_size(*args, **options)[0]

        return recalled

    return decorate


def remembered(key: Hashable, compute: Callable[[], _T], size: Callable[[_T], int]) -> _T:
    """As `shared`, for a result whose arguments are too large to keep as its key."""
    return _by_key(key, compute, size)[0]


@cached(_store, key=lambda key, *_: hashkey(key), condition=_changed)
def _by_key(key: Hashable, compute: Callable[[], Any], size: Callable[[Any], int]) -> tuple[Any, int]:
    result = compute()
    return result, _SMALLEST_ENTRY + size(result)


def clear() -> None:
    with _changed:
        _store.clear()
