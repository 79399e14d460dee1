"""`apply`: a user's own function as an operation of the graph, with its calls counted."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.captured import CapturedVariables
from utpa_sim.arithmetic.uncertain import Uncertain, array, holds_uncertain, term_of
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.program import run, values_at_scores
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import Floats, real_array

ArrayShape = tuple[int, ...]
Key = int | str  # an argument's position or keyword

# To check that a function is deterministic, a few points of each batch this large are evaluated twice.
RECHECKED_POINTS, RECHECKED_BATCH = 2, 256
# What `math`, SciPy's solvers and a model's own checks raise where NumPy gives NaN.
_DOMAIN_ERRORS = (ValueError, ArithmeticError, RuntimeError, AssertionError)
_ADVICE = "If it takes one point at a time, pass vectorized=False to utpa_sim.apply"

# Whether to show a bar, or a function of the calls made so far and their limit, if there is one.
Progress = bool | Callable[[int, int | None], object]
_SECONDS_BEFORE_A_BAR = 2.0

_TRIAL_SCORES = np.array([0.1, -0.6, 0.7, -1.3, 1.4])
_TIMINGS, _SECONDS_OF_TIMING = 6, 0.3
# The calls that a function gets by default, if each takes at least so many seconds. The steps are wide, so
# that a clock's noise seldom changes a result.
_CALLS_BY_SECONDS = {7e-5: 32_768, 7e-4: 4096, 7e-3: 1024, 7e-2: 256, 0.7: 64}
# Nanoseconds a point. The engine takes any quicker function to be about this quick.
_VECTORIZED_COST, _PYTHON_CALL_COST, _ARGUMENT_COST = 50.0, 1200.0, 150.0


class BlackBox:
    """`function(*arguments)`, where the arguments that have `shapes` are filled from the graph's values."""

    is_black_box = is_rechecked = True

    def __init__(
        self,
        function: Callable[..., Any],
        plain: dict[Key, Any],
        shapes: dict[Key, ArrayShape],
        vectorized: bool,
    ) -> None:
        self.function, self.vectorized = function, vectorized
        self.name = getattr(function, "__name__", type(function).__name__)
        self.shape: ArrayShape = ()  # of the result at one point
        self.trial_values: Floats = np.array([math.nan])
        self.trial_calls = 0
        self.seconds: float | None = None  # that a point takes, once that is known
        self._plain, self._shapes = plain, shapes
        self._positional = sum(isinstance(key, int) for key in (*plain, *shapes))
        arguments = {f"argument {key}": value for key, value in plain.items()}
        self._captured = CapturedVariables({self.name: function} | arguments)
        self._has_returned = False
        self._lock = threading.RLock()  # a function that keeps state must not run on two threads at once

    def __call__(self, *columns: Floats) -> Floats:
        grid = np.broadcast_shapes(*(column.shape for column in columns))
        rows = np.stack([np.broadcast_to(column, grid).ravel() for column in columns])
        counter = ACTIVE_COUNTER.get()
        with self._lock:
            # The check is slow, so it runs once for each question, during which the user changes nothing.
            if counter is None or self not in counter.calls:
                self._refuse_changed_variables()
            try:
                results = self._at(rows)
                if self.is_rechecked and rows.shape[1] >= RECHECKED_BATCH:
                    self._recheck(rows, results)
            finally:
                if counter is None:
                    self.ignore_own_changes()
        return results.reshape(self.shape + grid)

    def probe(self, rows: Floats) -> None:
        """Learn how many outputs there are from a few points. Any failure recurs at evaluation."""
        self._trial_rows = rows
        try:
            if self.vectorized:
                self.trial_calls += rows.shape[1]
                values = real_array("results", self._call(self._arrays(rows)))
                if values.shape[-1:] == rows.shape[1:]:
                    self.shape, self.trial_values = values.shape[:-1], values
            else:
                self._try_one_by_one(rows)
        except Exception:
            if not self.vectorized:
                raise
        self.ignore_own_changes()

    def default_calls(self) -> int | None:
        """A limit that keeps a costly function's answer to some seconds, or None for a quick function."""
        with self._lock:
            if self.seconds is None:
                self._refuse_changed_variables()
                self.seconds = self._timed()
                self.ignore_own_changes()
        limits = [calls for least, calls in _CALLS_BY_SECONDS.items() if self.seconds >= least]
        return min(limits, default=None)

    def _timed(self) -> float:
        """The best of a few timings. A vectorised function's batches grow, since its overhead does not."""
        best, last = math.inf, 0.0
        for turn in range(_TIMINGS):
            count = 8**turn if self.vectorized else 1
            rows = self._trial_rows.take(np.arange(count) + turn, axis=1, mode="wrap")
            arguments = self._arrays(rows) if self.vectorized else self._points(rows)[0]
            start = time.perf_counter()
            with contextlib.suppress(*_DOMAIN_ERRORS, TypeError), np.errstate(all="ignore"):
                self._call(arguments)  # any failure recurs at evaluation
            seconds = time.perf_counter() - start
            best = min(best, seconds / count)
            is_overhead = self.vectorized and seconds < 2 * last
            if best < min(_CALLS_BY_SECONDS) or (turn and seconds > _SECONDS_OF_TIMING and not is_overhead):
                break
            last = seconds
        return best

    def ignore_own_changes(self) -> None:
        """Stops watching the variables that the function changed itself."""
        self._captured.forget_changed()

    def _try_one_by_one(self, rows: Floats) -> None:
        for point in self._points(rows):
            self.trial_calls += 1
            try:
                result = self._call(point)
            except _DOMAIN_ERRORS:
                continue
            values = self._numbers([result])[0]
            self.shape, self.trial_values, self._has_returned = values.shape, values[..., None], True
            return

    def _refuse_changed_variables(self) -> None:
        if changed := self._captured.changed():
            raise UncertaintyError(
                f"the variable `{changed[0].strip()}` has changed since utpa_sim.apply was given "
                f"{self.name}, which reads it. Leave it as it was, or pass its value as an argument, "
                "as in apply(f, x, k)"
            )

    def _call(self, uncertain: dict[Key, Any]) -> Any:
        arguments: dict[Any, Any] = self._plain | uncertain
        return self.function(*[arguments.pop(k) for k in range(self._positional)], **arguments)

    def _arrays(self, rows: Floats) -> dict[Key, Floats]:
        """Each uncertain argument, with the points along its last axis. They are copies, free to change."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(rows.copy(), ends[:-1]), strict=True)
        return {key: part.reshape(*shape, rows.shape[1]) for (key, shape), part in parts}

    def _points(self, rows: Floats) -> list[dict[Key, Any]]:
        columns = [a.tolist() if a.ndim == 1 else np.moveaxis(a, -1, 0) for a in self._arrays(rows).values()]
        return [dict(zip(self._shapes, point, strict=True)) for point in zip(*columns, strict=True)]

    def _count(self, calls: int) -> None:
        if counter := ACTIVE_COUNTER.get():
            counter.add(self, calls)

    def _at(self, rows: Floats) -> Floats:
        return self._in_one_call(rows) if self.vectorized else self._one_by_one(rows)

    def _in_one_call(self, rows: Floats) -> Floats:
        self._count(0)
        try:
            results = real_array("the function's results", self._call(self._arrays(rows)))
        except (TypeError, ValueError) as error:
            if "truth value of an array" in str(error) or "Python scalars" in str(error):
                raise UnsupportedError(
                    f"{self.name} was given arrays and failed: {error}. {_ADVICE}"
                ) from error
            raise
        count = rows.shape[1]
        self._count(count)
        if results.shape != (*self.shape, count):
            raise UncertaintyError(
                f"the function must return one number for each of {count} points, along its last axis, but "
                f"it returned shape {results.shape}. {_ADVICE}"
            )
        return results

    def _recheck(self, rows: Floats, results: Floats) -> None:
        """A result must not depend on the other points, as with `v - v.mean()`, or on chance."""
        known = results.reshape(-1, rows.shape[1])[0]
        finite = np.flatnonzero(np.isfinite(known))
        if not len(finite):
            return
        chosen = finite[[known[finite].argmax(), known[finite].argmin()]]
        again = self._at(rows[:, chosen]).reshape(-1, RECHECKED_POINTS)[0]
        if not np.allclose(again, known[chosen], rtol=1e-4, atol=1e-4 * np.ptp(known[chosen]) + 1e-12):
            advice = (
                f", and treat each point separately (np.vectorize needs otypes=[float]). {_ADVICE}"
                if self.vectorized
                else ". Fix its seed, or pass its noise in as an uncertain argument"
            )
            raise UncertaintyError(
                f"{self.name} gave two results for one point: it must be deterministic{advice}"
            )

    def _one_by_one(self, rows: Floats) -> Floats:
        results = np.full((rows.shape[1], *self.shape), math.nan)
        defined = np.flatnonzero(~np.isnan(rows).any(0))  # an `if` would hide a NaN
        failure, start, size = None, 0, 1
        self._count(0)
        while start < len(defined):
            # Blocks grow slowly, so that a slow function's progress shows and a quick one's costs nothing.
            block = defined[start : start + size]
            start, size = start + size, min(1 + self._calls_so_far() // 50, 1024)
            returned, places = [], []
            for place, point in zip(block.tolist(), self._points(rows[:, block]), strict=True):
                try:
                    returned.append(self._call(point))
                    places.append(place)
                except _DOMAIN_ERRORS as error:
                    failure = error
            self._count(len(block))
            if returned:
                results[places], self._has_returned = self._numbers(returned, self.shape), True
        if failure and not self._has_returned and len(defined) > 16:
            raise UncertaintyError(f"{self.name} failed at every point: {failure}") from failure
        return np.moveaxis(results, 0, -1)

    def _calls_so_far(self) -> int:
        counter = ACTIVE_COUNTER.get()
        return counter.total if counter else 2**20

    def _numbers(self, returned: list[Any], shape: ArrayShape | None = None) -> Floats:
        # A negative float to a fractional power is complex in Python, and NaN in NumPy.
        returned = [math.nan if type(result) is complex else result for result in returned]
        if any(result is None or isinstance(result, dict) for result in returned):
            raise UncertaintyError(f"{self.name} must return a number, or a tuple of numbers, at every point")
        values = real_array(f"the results of {self.name}, as many at every point,", returned)
        if shape is not None and values.shape[1:] != shape:
            raise UncertaintyError(
                f"{self.name} returned shape {values.shape[1:]}, where {shape} was expected"
            )
        return values


def black_boxes(nodes: Iterable[Node]) -> list[BlackBox]:
    """Those that run when the nodes are evaluated, once for each use."""
    return [node.function for node in walk(nodes)[1] if isinstance(node.function, BlackBox)]


class CallCounter:
    """Counts the calls that one question makes to users' functions, and shows their progress.

    A call is one point, also for a vectorised function.
    """

    def __init__(self, limit: int | None, progress: Progress) -> None:
        self.limit = limit
        self.calls: Counter[BlackBox] = Counter()  # by black box
        self._progress = progress
        self._bar: Any = None

    @property
    def total(self) -> int:
        return self.calls.total()

    def add(self, black_box: BlackBox, count: int) -> None:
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
            black_box.ignore_own_changes()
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


def apply(function: Callable[..., Any], *args: Any, vectorized: bool = True, **kwargs: Any) -> Uncertain:
    """The uncertain result of your own deterministic `function`, called with `args` and `kwargs`.

    If it is `vectorized`, each uncertain argument arrives as an array with one more axis, last, that runs
    over the points, and the result must have that axis too. Otherwise it gets one point at a time as plain
    floats, and a ValueError, ArithmeticError, RuntimeError or AssertionError makes that point undefined.
    Other arguments reach it as they are now. A tuple of results gives an uncertain array whose entries stay
    correlated.
    """
    if not callable(function):
        raise UncertaintyError(f"the first argument must be a function, not {type(function).__name__}")
    given: dict[Key, Any] = dict([*enumerate(args), *kwargs.items()])
    uncertain = {key: terms.entries(term_of(value)) for key, value in given.items() if holds_uncertain(value)}
    if not uncertain:
        return array(function(*args, **kwargs))
    plain = {key: _snapshot(value) for key, value in given.items() if key not in uncertain}
    all_scalars = not any(entries.shape for entries in uncertain.values())
    if isinstance(function, np.vectorize) and function.otypes is None and all_scalars:
        # Left alone, it takes the type of all results from the first: an integer there truncates the rest.
        function, vectorized = function.pyfunc, False
    box = BlackBox(function, plain, {key: entries.shape for key, entries in uncertain.items()}, vectorized)
    nodes = tuple(terms.as_entry(entry) for entries in uncertain.values() for entry in entries.flat)
    box.probe(trial_points(nodes))
    terms.check_size(box.shape, terms.MOST_ENTRIES)
    cost = _VECTORIZED_COST if vectorized else _PYTHON_CALL_COST + _ARGUMENT_COST * len(nodes)
    return Uncertain(Node(box, nodes, shape=box.shape, cost=cost + math.prod(box.shape)))


def _snapshot(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray) else value


class _BlackBoxes:
    """The set of all black boxes' nodes, for `walk` to stop at."""

    def __contains__(self, node: object) -> bool:
        return isinstance(getattr(node, "function", None), BlackBox)


def trial_points(nodes: tuple[Node, ...]) -> Floats:
    """A few typical values of each node. Earlier black boxes give their trial values, with no new call."""
    leaves, operations = walk(nodes, stop=_BlackBoxes())
    values: dict[Node, Any] = {}
    for k, leaf in enumerate(leaves):
        if isinstance(leaf, Source):
            values[leaf] = values_at_scores(leaf, _TRIAL_SCORES + 0.01 * (k % 10))
        else:
            earlier = cast(BlackBox, leaf.function).trial_values
            values[leaf] = np.broadcast_to(earlier, leaf.shape + _TRIAL_SCORES.shape)
    run(operations, values, 1)
    return np.array([values[node] for node in nodes])
