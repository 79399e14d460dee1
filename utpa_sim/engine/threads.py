"""Runs independent blocks of work on the processor's cores.

The blocks depend on the size of the work alone, and their results are combined in order. So the number of
threads changes no bit of a result.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from utpa_sim.errors import UncertaintyError

Block = TypeVar("Block")
Result = TypeVar("Result")

FEWEST_CELLS = 2**19  # with fewer, threads lose more in handing blocks over than they gain
_MOST_BY_DEFAULT = 4  # each thread holds a block's intermediate values


def thread_count() -> int:
    """UTPA_SIM_THREADS if it is set, else the cores that this process may use."""
    if setting := os.environ.get("UTPA_SIM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise UncertaintyError(f"UTPA_SIM_THREADS must be a whole number from 1 up, not {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT)


def in_order(work: Callable[[Block], Result], blocks: Iterable[Block], parallel: bool) -> Iterator[Result]:
    """Like `map`. The calling thread draws the blocks, only a few ahead of the results."""
    if parallel and (threads := thread_count()) > 1:
        return _on_threads(work, blocks, threads)
    return map(work, blocks)


def _on_threads(work: Callable[[Block], Result], blocks: Iterable[Block], threads: int) -> Iterator[Result]:
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for block in blocks:
            waiting.append(pool.submit(work, block))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
