"""Telling the user what was doubtful about their data, without stopping."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar


class DataWarning(UserWarning):
    """Data was read, but perhaps not as it was meant."""


_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def warn(notice: str) -> None:
    if listener := _listener.get():
        listener(notice)
    else:
        warnings.warn(notice, DataWarning, stacklevel=2)


@contextmanager
def notices_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Pass notices to `listener` instead of warning. Unlike a warnings filter, it holds for one thread."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
