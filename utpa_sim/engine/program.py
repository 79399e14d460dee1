"""Runs an expression's operations, on the engine's arrays or at points that an analysis picks.

Large jobs run in blocks on threads. The blocks depend on the size of the work alone, and their results are
combined in order, so the number of threads changes no bit of a result.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numpy as np

from utpa_sim.distributions.quantiles import quantiles_at
from utpa_sim.engine import decimals
from utpa_sim.engine.graph import COMPARE, GIVEN, STEP, Node, Source, walk
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

WORKING_FLOATS = 2**23  # 64 MB of intermediate values at a time
Block = TypeVar("Block")
Result = TypeVar("Result")

FEWEST_CELLS = 2**19  # with fewer, threads lose more in handing blocks over than they gain
_MOST_BY_DEFAULT = 4  # each thread holds a block's intermediate values


@np.errstate(all="ignore")
def run(
    operations: list[Node], values: dict[Node, Any], axes: int, expiry: Sequence[list[Node]] | None = None
) -> Any:
    """Add each operation's value to `values`, and return where every condition holds (None if none is set).

    `axes` is the number of grid axes. `expiry` lists the values to drop after each operation.
    """
    all_hold = None
    expired = iter(expiry or ())
    for node in operations:
        args = []
        for arg in node.args:
            if isinstance(arg, Node):
                args.append(values[arg])
            else:
                args.append(arg if isinstance(arg, float) else arg.reshape(arg.shape + (1,) * axes))
        values[node] = node.function(*args)
        if node.denominator > 1:
            term = args[0] if node.function in (np.add, np.subtract) else 0.0
            values[node] = decimals.corrected(values[node], node.denominator, term)
        if node.kind == GIVEN:
            holds = args[1] != 0
            all_hold = holds if all_hold is None else all_hold & holds
        if expiry:
            for done in next(expired):
                del values[done]
    return all_hold


def lifetimes(operations: list[Node], outputs: Sequence[Node]) -> tuple[list[list[Node]], int]:
    """What can be dropped after each operation, and the most floats per point that are ever held."""
    needed = set(outputs)
    expiry: list[list[Node]] = []
    for node in reversed(operations):
        last_read = [*dict.fromkeys(arg for arg in node.args if isinstance(arg, Node) and arg not in needed)]
        needed.update(last_read)
        expiry.append(last_read)
    expiry.reverse()
    held = most = len(needed) - len(operations)
    for node, expired in zip(operations, expiry, strict=True):
        size = math.prod(node.shape)
        held += size
        most = max(most, held + size)
        held -= sum(math.prod(arg.shape) for arg in expired)
    return expiry, max(most, 1)


def discrete_valued(operations: list[Node], discrete_leaves: Sequence[Node]) -> set[Node]:
    """The nodes that take separate values only, however close together they are."""
    discrete = set(discrete_leaves)
    for node in operations:
        args = node.args[:1] if node.kind == GIVEN else node.args
        if node.kind in (STEP, COMPARE) or all(arg in discrete for arg in args if isinstance(arg, Node)):
            discrete.add(node)
    return discrete


def undefined_share(defined: float, total: float) -> float:
    """The share of the mass that meets the conditions and has no finite value."""
    if total <= 0:
        raise UncertaintyError("the condition never holds, or is too rare to resolve")
    share = 1 - defined / total
    return share if share > 1e-13 else 0.0


class PointFunction:
    """Scalar `outputs` as a function of their independent `sources`.

    Each method takes an array with a row for each source and a column for each point. It returns a row for
    each output, and for each point whether every condition (`given`) holds there.
    """

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = list(outputs)
        leaves, self.operations = walk(outputs)
        self.sources = cast(list[Source], leaves)
        self.cost = sum(node.cost for node in leaves + self.operations)  # nanoseconds a point, roughly
        self._expiry, floats_held = lifetimes(self.operations, self.outputs)
        self._block = max(1, min(2**14, WORKING_FLOATS // floats_held))

    def at_values(self, values: Any) -> tuple[Floats, Any]:
        """At the sources' own values."""
        count = len(values[0])
        results, holds = np.empty((len(self.outputs), count)), np.ones(count, bool)
        for start in range(0, count, self._block):
            block = slice(start, start + self._block)
            known: dict[Node, Any] = {s: row[block] for s, row in zip(self.sources, values, strict=True)}
            block_holds = run(self.operations, known, 1, self._expiry)
            for row, output in zip(results, self.outputs, strict=True):
                row[block] = known[output]
            if block_holds is not None:
                holds[block] = block_holds
        return results, holds

    def at_scores(self, scores: Floats, exact: bool = False) -> tuple[Floats, Any]:
        """At points of standard normal space, which keeps the precision of both tails."""
        return self.at_values(
            [values_at_scores(s, row, exact) for s, row in zip(self.sources, scores, strict=True)]
        )


def values_at_scores(source: Source, scores: Floats, exact: bool = False) -> Floats:
    """The source's quantiles at these normal scores: see `quantiles_at`."""
    return source.loc + source.scale * quantiles_at(source.law, scores, exact)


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
