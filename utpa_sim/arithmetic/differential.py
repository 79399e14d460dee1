"""`solve_ivp`: a differential equation with uncertain parameters, integrated at many points at once."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.black_box import BlackBox, apply, trial_points
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, array, holds_uncertain, labelled, term_of
from utpa_sim.engine.graph import Node
from utpa_sim.errors import TooLargeError, UncertaintyError, UnsupportedError
from utpa_sim.support import Floats, finite_array, finite_number, generator

_BLOCK = 2**12  # values that are integrated together, and so share their steps
_MOST_STEPS = 200_000  # of one block
_STALLED = 1e-12  # a step this small, as a share of the time so far, is closing in on a singularity
_LEAST_COST, _STEP_COST = 2e4, 80.0  # nanoseconds a point: of any equation, and of each step and state


class _Integrator:
    """Integrates the points as one system, whose Jacobian has a small block for each."""

    def __init__(self, start: float, times: Floats, options: dict[str, Any]) -> None:
        self.__name__ = "solve_ivp"
        self._start, self._times, self._options = start, times, options
        self.usual_steps = _MOST_STEPS  # of a few points alone

    def __call__(self, f: Callable[..., Any], is_varied: list[bool], y0: Floats, *args: Any) -> Floats:
        """The states as (states, times, points). `y0` and the varied arguments have the points last."""
        size, blocks = max(_BLOCK // len(y0), 1), []
        for first in range(0, y0.shape[1], size):
            some = slice(first, first + size)
            blocks.append(self.solve(f, y0[:, some], _at_points(args, is_varied, some))[0])
        return np.concatenate(blocks, axis=-1)

    @np.errstate(all="ignore")
    def solve(self, f: Callable[..., Any], y0: Floats, args: Sequence[Any]) -> tuple[Floats, int]:
        """The states and the number of steps. A point is NaN from where it blows up or leaves f's domain."""
        is_alive = np.asarray(np.isfinite(y0).all(axis=0))
        is_undefined = ~is_alive  # in the latest step

        def rates(t: float, flat: Floats) -> Floats:
            found = np.where(is_alive, _rates(f, t, flat.reshape(y0.T.shape).T.copy(), args), 0.0)
            is_undefined[:] |= ~np.isfinite(found).all(axis=0)
            return found.T.ravel()

        states = np.full((len(self._times), *y0.T.shape), np.nan)
        done = np.count_nonzero(self._times == self._start)
        states[:done] = y0.T
        t = earlier = self._start
        y, solver = np.where(is_alive, y0, 0.0).T.ravel(), None
        for steps in range(_MOST_STEPS):
            if done == len(self._times) or not is_alive.any():
                return states.transpose(2, 0, 1), steps
            if solver is None:
                solver, started, has_switches = self._solver(rates, t, y, y0, False), steps, False
            elif steps == started + 10 * self.usual_steps + 2000:
                solver, has_switches = self._solver(rates, t, y, y0, True), True
            elif steps % 200 == 0 and not has_switches:
                if abs(t - earlier) < 1e-3 * abs(t - self._start):  # LSODA can keep the tiny step of a switch
                    solver = self._solver(rates, t, y, y0, False)
                earlier = t
            is_undefined[:] = False
            solver.step()
            has_stalled = solver.status != "finished" and abs(solver.t - t) <= _STALLED * abs(t - self._start)
            if has_stalled or not np.isfinite(solver.y).all():
                speeds = np.abs(rates(t, y)).reshape(y0.T.shape).max(axis=1)
                is_alive &= ~is_undefined if is_undefined.any() else speeds < speeds.max()
                solver = None
                continue
            t, y = solver.t, solver.y
            reached = np.count_nonzero(np.abs(self._times - self._start) <= abs(t - self._start))
            if reached > done:
                found = solver.dense_output()(self._times[done:reached]).T.reshape(-1, *y0.T.shape)
                states[done:reached], done = np.where(is_alive[:, None], found, np.nan), reached
        raise TooLargeError(
            f"the equation reached only t = {t:.6g} in {_MOST_STEPS:,} steps: shorten t_span, or smooth any "
            "switch in f that keeps flipping"
        )

    def _solver(
        self, rates: Callable[..., Floats], t: float, y: Floats, y0: Floats, has_switches: bool
    ) -> Any:
        """LSODA would stop for each point's own switch, where RK45 judges the error over all points."""
        from scipy.integrate import LSODA, RK45  # slow to import

        # The absolute tolerance follows the problem's own units.
        options = {"atol": 1e-10 * np.abs(y0[np.abs(y0) > 0]).min(initial=1.0)} | self._options
        if not has_switches:
            return LSODA(rates, t, y, self._times[-1], lband=len(y0) - 1, uband=len(y0) - 1, **options)
        step = min(abs(self._times[-1] - self._start) / 1000, options["max_step"])
        return RK45(rates, t, y, self._times[-1], step, 1e3 * options["rtol"], 1e3 * options["atol"])


def _rates(f: Callable[..., Any], t: float, y: Floats, args: Sequence[Any]) -> Floats:
    """What f returns, in the shape of y. A rate may be one number for all points."""
    found = f(t, y, *args)
    if holds_uncertain(found):
        raise UnsupportedError("f uses an uncertain value of its own: pass that in args=")
    rows = found if isinstance(found, list | tuple) or np.ndim(found) == 2 else [found]
    if len(rows) != len(y):
        raise UncertaintyError(f"f must return a list with a rate for each of the {len(y)} states")
    return np.array([np.broadcast_to(row, y[:1].shape)[0] for row in rows], float)


def _at_points(args: Sequence[Any], is_varied: list[bool], some: slice) -> list[Any]:
    return [arg[..., some] if varied else arg for arg, varied in zip(args, is_varied, strict=True)]


@np.errstate(all="ignore")
def _check_separate(
    f: Callable[..., Any], t: float, y0: Floats, args: Sequence[Any], is_varied: list[bool]
) -> None:
    """A function that was written for one point may mix the points up without failing."""
    y = np.where(y0 == 0, 0.5, y0) * generator(0).uniform(0.9, 1, y0.shape)
    first = _rates(f, t, y[:, :1].copy(), _at_points(args, is_varied, slice(1)))
    if not np.allclose(_rates(f, t, y, args)[:, :1], first, atol=0, equal_nan=True):
        raise UncertaintyError(
            "f must be deterministic and treat each point separately. The points lie along the last axis of "
            "y, so write y.sum(axis=0) for y.sum()"
        )


def solve_ivp(
    f: Callable[..., Any],
    t_span: tuple[float, float],
    y0: Operand,
    t_eval: ArrayLike | None = None,
    args: Sequence[Any] = (),
    *,
    rtol: float = 1e-7,
    atol: float | None = None,
    max_step: float = np.inf,
) -> Uncertain:
    """The solution of dy/dt = f(t, y, args…), where the start `y0` and the `args` may be uncertain.

    It has shape (states, times), or (times,) if `y0` is one value. `t_span` is the first and the last time,
    and `t_eval` the times wanted, by default 101 even ones. `f` gets t as a number, and each state and
    uncertain argument as an array over many points, so it needs NumPy's functions. A point that blows up is
    undefined from then on.

    `rtol`, `atol` and `max_step` go to SciPy's LSODA, which also suits stiff equations. By default `atol`
    follows the size of `y0`.
    """
    import pandas as pd  # slow to import

    span = finite_array("t_span", t_span)
    if span.shape != (2,) or span[0] == span[1]:
        raise UncertaintyError(f"t_span must be a start and a different end, not {t_span!r:.60}")
    times = np.linspace(span[0], span[1], 101) if t_eval is None else finite_array("t_eval", t_eval).copy()
    if times.ndim != 1 or not times.size or (np.diff([span[0], *times, span[1]]) * np.diff(span) < 0).any():
        raise UncertaintyError("t_eval must be a list of times that lie in order within t_span")
    start = array(y0)
    if start.ndim > 1 or not start.size or not callable(f) or not isinstance(args, tuple | list):
        raise UncertaintyError(
            "expected a function f, one value or a list of them as y0, and args such as (k,)"
        )
    terms.check_size((start.size, len(times)))
    tolerances = {"rtol": rtol} if atol is None else {"rtol": rtol, "atol": atol}
    if min(max_step, *(finite_number(name, value) for name, value in tolerances.items())) <= 0:
        raise UncertaintyError("rtol, atol and max_step must be positive")
    integrator = _Integrator(span[0], times, tolerances | {"max_step": max_step})
    given = [start.ravel(), *args]
    is_varied = [*map(holds_uncertain, args)]
    trials: list[Any] = [_trials(value) if holds_uncertain(value) else value for value in given]
    try:
        _check_separate(f, span.mean(), trials[0], trials[1:], is_varied)
        integrator.usual_steps = steps = integrator.solve(f, trials[0], trials[1:])[1]
    except (TypeError, ValueError) as error:
        if isinstance(error, UncertaintyError):
            raise
        raise UnsupportedError(
            f"f failed: {error}. Its states and uncertain arguments are arrays over many points, so use "
            "NumPy's functions rather than math's, and np.where for `if`"
        ) from error
    node = cast(Node, term_of(apply(integrator, f, is_varied, *given)))
    node.cost += _LEAST_COST + _STEP_COST * steps * start.size
    box = cast(BlackBox, node.function)
    box.seconds = 0.0  # the cost is known, so no clock has a say
    box.is_rechecked = False  # points that share their steps agree with one alone only to the tolerance
    solution = labelled(node, [pd.RangeIndex(start.size, name="state"), pd.Index(times, name="t")])
    return solution if start.ndim else solution[0]


def _trials(value: Operand) -> Floats:
    entries = terms.entries(term_of(value))
    return trial_points(tuple(map(terms.as_node, entries.flat))).reshape(*entries.shape, -1)
