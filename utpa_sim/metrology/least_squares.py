"""Least squares on SciPy's solver, with the derivatives and the checks that an uncertainty needs."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, generator

Curve = Callable[[Floats], Floats]  # from the parameters to a value for each row

_ROUNDING = 16 * np.finfo(float).eps
_STEP_CURVATURE = 2e-4  # how far a difference's step may leave a straight line; the error is its fourth power
_SINGULAR = 1e-11  # the least singular value of the scaled Jacobian, as a share of the greatest
_CONVERGED = 0.01  # standard errors that a further step may move the parameters
_TRIED, _FOLLOWED = 400, 24  # starting points
_HUGE = 1e100  # stands for a residual that is undefined, so that the solver steps back


class Solution(NamedTuple):
    """`factor @ factor.T` is the covariance for unit weights. `steps` suit the model's `jacobian`."""

    values: Floats
    factor: Floats
    steps: Floats
    squares: float


def _difference(curve: Curve, values: Floats, step: Floats) -> tuple[Floats, Floats, Floats]:
    """Central differences over the step and over twice the step, and the mean of the nearer ends."""
    down, up, far_down, far_up = (curve(values + times * step) for times in (-1, 1, -2, 2))
    return (up - down) / 2, (far_up - far_down) / 4, (up + down) / 2


def jacobian(curve: Curve, values: Floats, steps: Floats) -> Floats:
    """The derivatives by each parameter along a last axis, to fourth order in its step."""
    differences = [_difference(curve, values, step) for step in np.diag(steps)]
    return np.stack([(4 * near - far) / 3 for near, far, _ in differences], axis=-1) / steps


def _step(curve: Curve, values: Floats, axis: Floats) -> float:
    """A step along one parameter as long as the model's curvature allows, so that rounding matters least."""
    centre, step = curve(values), 1e-4 * abs(float(values @ axis)) or 1e-4
    best, size = step, np.linalg.norm(centre)
    for _ in range(10):
        step = 2.0 ** round(math.log2(step))  # It then adds to the parameter exactly.
        near, far, middle = _difference(curve, values, step * axis)
        change = np.linalg.norm(near)
        second, third = np.linalg.norm([middle - centre, far - near], axis=1) - _ROUNDING * (size + change)
        curvature = np.max([second / change, np.sqrt(np.maximum(third, 0) / change)]) if change else 0.0
        if change and curvature < 4 * _STEP_CURVATURE:
            best = step
            if curvature > _STEP_CURVATURE / 4 or change > 1e8 * size:
                break
        elif change and best < step:
            break
        step *= 1e-2 if math.isnan(curvature) else np.clip(_STEP_CURVATURE / (curvature + 1e-300), 1e-2, 1e3)
    return best


def _descend(residuals: Curve, start: Floats, bounds: Any, evaluations: int) -> Floats:
    from scipy import optimize

    unit = np.where(start == 0, 1.0, np.abs(start))  # SciPy's own differences assume parameters near 1.

    def scaled(values: Floats) -> Floats:
        return np.fmax(np.fmin(residuals(values * unit), _HUGE), -_HUGE)

    limits = np.array(bounds) / unit
    method = "trf" if np.isfinite(limits).any() else "lm"
    tolerances = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-14)
    found = optimize.least_squares(
        scaled, start / unit, "2-point", limits, method, x_scale="jac", max_nfev=evaluations, **tolerances
    )
    return found.x * unit


def refine(curve: Curve, targets: Floats, values: Floats, bounds: Any) -> Solution:
    """Gauss–Newton steps with exact derivatives, which reach digits that a sum of squares cannot tell."""
    rounding, last = _ROUNDING * np.linalg.norm(targets), math.inf
    steps = np.array([_step(curve, values, axis) for axis in np.eye(len(values))])
    for _ in range(30):
        slopes, misses = jacobian(curve, values, steps), targets - curve(values)
        lengths = np.linalg.norm(slopes, axis=0)
        if not (is_defined := np.isfinite(np.square(slopes).sum(axis=1) + misses)).all():
            raise UncertaintyError(
                f"the model is undefined in row {is_defined.argmin() + 1}, at or near its best fit: "
                "check that row, or try other starting values"
            )
        left, sizes, right = np.linalg.svd(slopes / np.where(lengths > 0, lengths, 1.0), full_matrices=False)
        if not sizes[-1] > _SINGULAR * sizes[0]:
            raise UncertaintyError(
                "the data cannot tell all the parameters apart: drop one, or try other starting values"
            )
        found = Solution(values, right.T / sizes / lengths[:, None], steps, float(misses @ misses))
        move, scatter = left.T @ misses, math.sqrt(found.squares / len(targets))
        distance, moved = float(np.linalg.norm(move)), values + found.factor @ move
        is_better = np.linalg.norm(targets - curve(moved)) <= (1 + 1e-6) * np.linalg.norm(misses) + rounding
        if not (is_better and 1e-10 * scatter < distance < last and (np.clip(moved, *bounds) == moved).all()):
            break
        values, last = moved, distance
    if distance > _CONVERGED * scatter + _ROUNDING * (lengths @ np.abs(values)) + rounding:
        raise UncertaintyError("the fit did not converge, or rests on a bound: try other starting values")
    return found


def _other_starts(residuals: Curve, count: int, scales: list[float], bounds: Any) -> list[Floats]:
    """The most promising of many guesses, each made of the data's own scales."""
    rng = generator(0)
    guesses = rng.choice(scales, (_TRIED, count)) * rng.lognormal(0, 0.3, (_TRIED, count))
    guesses = np.clip(guesses * rng.choice([1, 1, 1, -1], guesses.shape), *bounds)
    misses = np.array([np.linalg.norm(residuals(guess)) for guess in guesses])
    defined = np.argsort(misses)[: np.isfinite(misses).sum()]
    # The very best are often alike, so as many more are taken from further down.
    return [*guesses[defined[: _FOLLOWED // 2]], *guesses[defined[_FOLLOWED // 2 :: _TRIED // _FOLLOWED]]]


def solve(
    curve: Curve, targets: Floats, start: Floats, bounds: Any, scales: list[float], is_guess: bool
) -> Solution:
    """The parameters that bring the curve closest to the targets, both already weighted.

    If `start` fails, or `is_guess` and the model is not linear, starts made from `scales` are tried too.
    """

    def residuals(values: Floats) -> Floats:
        return curve(values) - targets

    def finished(values: Floats) -> Solution:
        return refine(curve, targets, _descend(residuals, values, bounds, 2000 * len(values)), bounds)

    best, failure = None, UncertaintyError()
    try:
        best = finished(start)
        # A linear model has one minimum, and the same derivatives everywhere.
        here, there = (jacobian(curve, at, best.steps) for at in (best.values, 2 * best.values + start))
        if not is_guess or (np.abs(here - there) <= 1e-9 * np.abs(here).max(axis=0)).all():
            return best
    except UncertaintyError as error:
        failure = error
    starts = _other_starts(residuals, len(start), scales, bounds)
    ends = [_descend(residuals, each, bounds, 60) for each in starts]
    squares = np.array([np.sum(residuals(end) ** 2) for end in ends])
    # Of equally good fits, such as a width and its negative, the one with fewer negative values is taken.
    for k in np.lexsort([np.sum(np.less(ends, 0), axis=-1), np.log(squares).round(3)])[:4] if ends else ():
        if best is None or squares[k] < 0.99 * best.squares - (_ROUNDING * np.linalg.norm(targets)) ** 2:
            with contextlib.suppress(UncertaintyError):
                best = finished(ends[k])
    if best is None:
        raise failure
    return best


def skews(curve: Curve, solution: Solution, scale: float) -> Floats:
    """How each parameter must bend, per standard error, for the fitted values to move in a straight line.

    It is the parameter-effects curvature of Bates and Watts, and 0 in a linear model.
    """
    values, factor = solution.values, solution.factor
    lengths, centre = np.linalg.norm(factor, axis=1), curve(values)
    slopes, found = jacobian(curve, values, solution.steps), np.zeros(len(values))
    rounding = _ROUNDING * np.linalg.norm(np.abs(slopes) @ np.abs(values) + np.abs(centre))
    for k, direction in enumerate(factor / lengths[:, None]):
        step = 0.05 * scale * factor @ direction
        second = curve(values + step) + curve(values - step) - 2 * centre
        if np.linalg.norm(second) > rounding:
            found[k] = -direction @ (slopes @ factor).T @ second / (0.05**2 * scale)
    return np.where(np.abs(found) > 1e-4, found, 0.0)
