"""Counts the calls that one question makes to users' functions, and shows their progress."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

# Whether to show a bar, or a function of the calls made so far and their limit, if there is one.
Progress = bool | Callable[[int, int | None], object]
_SECONDS_BEFORE_A_BAR = 2.0


class Counted(Protocol):
    def forget_own_state(self) -> None: ...


class CallCounter:
    """A call is one point, also for a vectorised function."""

    def __init__(self, limit: int | None, progress: Progress) -> None:
        self.limit = limit
        self.calls: Counter[Counted] = Counter()  # by black box
        self._progress = progress
        self._bar: Any = None

    @property
    def total(self) -> int:
        return self.calls.total()

    def add(self, black_box: Counted, count: int) -> None:
        self.calls[black_box] += count
        if callable(self._progress):
            self._progress(self.total, self.limit)
        elif self._progress:
            if self._bar is None:
                from tqdm import tqdm  # slow to import, and seldom needed

                self._bar = tqdm(total=self.limit, unit=" calls", delay=_SECONDS_BEFORE_A_BAR, leave=False)
            self._bar.update(count)

    def close(self) -> None:
        for black_box in self.calls:
            black_box.forget_own_state()
        if self._bar is not None:
            self._bar.close()


ACTIVE_COUNTER: ContextVar[CallCounter | None] = ContextVar("counter", default=None)


@contextlib.contextmanager
def counting(limit: int | None, progress: Progress) -> Iterator[CallCounter]:
    counter = CallCounter(limit, progress)
    token = ACTIVE_COUNTER.set(counter)
    try:
        yield counter
    finally:
        ACTIVE_COUNTER.reset(token)
        counter.close()
