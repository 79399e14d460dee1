"""A user's own function as an operation of the graph."""

import math
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from utpa_sim.arithmetic.calls import ACTIVE_COUNTER
from utpa_sim.arithmetic.captured import CapturedVariables
from utpa_sim.engine.graph import Node, walk
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import Floats, real_array

Shape = tuple[int, ...]
Key = int | str  # an argument's position or keyword

# A function is asked again about a few points of each batch that has at least so many.
RECHECKED_POINTS, RECHECKED_BATCH = 2, 256
# What `math`, SciPy's solvers and a model's own checks raise where NumPy gives NaN.
_DOMAIN_ERRORS = (ValueError, ArithmeticError, RuntimeError, AssertionError)
_ADVICE = "If it takes one point at a time, pass vectorized=False to utpa_sim.apply"


class BlackBox:
    """`function(*arguments)`, where the arguments that have `shapes` are filled from the graph's values."""

    is_black_box = True

    def __init__(
        self, function: Callable[..., Any], plain: dict[Key, Any], shapes: dict[Key, Shape], vectorized: bool
    ) -> None:
        self.function, self.vectorized = function, vectorized
        self.name = getattr(function, "__name__", type(function).__name__)
        self.shape: Shape = ()  # of the result at one point
        self.trial_values: Floats = np.array([math.nan])
        self.trial_calls = 0
        self._plain, self._shapes = plain, shapes
        self._positional = sum(isinstance(key, int) for key in (*plain, *shapes))
        self._captured = CapturedVariables(
            {self.name: function} | {f"argument {k}": v for k, v in plain.items()}
        )
        self._has_returned = False
        self._lock = threading.RLock()  # a function that keeps state must not run on two threads at once

    def __call__(self, *columns: Floats) -> Floats:
        grid = np.broadcast_shapes(*(column.shape for column in columns))
        rows = np.stack([np.broadcast_to(column, grid).ravel() for column in columns])
        counter = ACTIVE_COUNTER.get()
        with self._lock:
            # Looking is slow beside a small batch, and one question cannot be interrupted by its asker.
            if counter is None or self not in counter.calls:
                self._refuse_changed_variables()
            try:
                results = self._at(rows)
                if rows.shape[1] >= RECHECKED_BATCH:
                    self._recheck(rows, results)
            finally:
                if counter is None:
                    self.forget_own_state()
        return results.reshape(self.shape + grid)

    def try_out(self, rows: Floats) -> None:
        """Learn how many outputs there are from a few points. Any failure recurs at evaluation."""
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
        self.forget_own_state()

    def forget_own_state(self) -> None:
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

    def _numbers(self, returned: list[Any], shape: Shape | None = None) -> Floats:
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
