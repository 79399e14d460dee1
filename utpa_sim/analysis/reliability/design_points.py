"""Design points: where an event comes nearest to the origin of standard normal space, as in FORM."""

import numpy as np

from utpa_sim.analysis.reliability.events import Event, Inequality
from utpa_sim.analysis.reliability.limit_state import LimitState, OutOfCallsError
from utpa_sim.support import Floats

_STEP = 1e-4  # of a forward difference
_MOST_ITERATIONS = 30
_MOST_SEARCHES, _MOST_FRUITLESS = 100, 3
_SLACK = 1e-3  # a point counts as on the boundary within this distance of it


def search(state: LimitState, start: Floats, calls: int) -> Floats | None:
    """The design point that a local search from `start` reaches. Discrete sources stay as they start."""
    from scipy.optimize import minimize

    free = np.flatnonzero(state.is_continuous)
    stop_at = max(state.budget.left - calls, 0)
    if not len(free) or calls < 2 * len(free) + 4:
        return None
    known: dict[bytes, Floats] = {}
    rows: list[int] = []
    slopes = np.zeros((1, len(free)))

    def margins(points: Floats) -> Floats:
        if state.budget.left - points.shape[1] < stop_at:
            raise OutOfCallsError
        scores = np.repeat(start[:, None], points.shape[1], axis=1)
        scores[free] = np.clip(points, -38, 38)
        found = state.margins(scores)
        if not rows:
            rows.extend(state.row_of[each] for each in _deciding(state, state.event, found))
        return np.arcsinh(np.clip(found[rows], -1e100, 1e100))  # tames heavy tails

    def room(point: Floats) -> Floats:
        if point.tobytes() not in known:
            known[point.tobytes()] = -margins(point[:, None])[:, 0]
        return known[point.tobytes()]

    def gradients(point: Floats) -> Floats:
        nonlocal slopes
        here = room(point)[:, None]
        slopes = (-margins(point[:, None] + _STEP * np.eye(len(point))) - here) / _STEP
        if not slopes.any():
            raise OutOfCallsError  # a flat margin gives the search nothing to follow
        return slopes

    try:
        found = minimize(
            lambda point: (point @ point / 2, point),
            start[free],
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": room, "jac": gradients},
            options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-5},
        )
        if not (room(found.x) >= -_SLACK * np.linalg.norm(slopes, axis=1)).all():
            return None
    except OutOfCallsError:
        return None
    point = start.copy()
    point[free] = found.x
    return point


def _deciding(state: LimitState, event: Event, margins: Floats) -> list[Inequality]:
    """The inequalities that make the event hold at one point, or come nearest to it."""
    if isinstance(event, Inequality):
        return [event]
    nearest = sorted(event.parts, key=lambda part: state.combine(margins, part)[0])[: event.count]
    return [inequality for part in nearest for inequality in _deciding(state, part, margins)]


def covering(state: LimitState, hits: Floats, calls: int) -> tuple[list[Floats], float]:
    """Design points that account for these points of the event, and the share that may belong to others.

    A search starts from the origin, and then from the nearest point that lies beyond no design point yet.
    """
    stop_at = max(state.budget.left - calls, 0)
    waiting = hits[:, np.argsort(np.square(hits).sum(0))]
    points: list[Floats] = []
    start = np.full(state.dimension, 0.01)
    fruitless, is_new = 0, True
    for _ in range(_MOST_SEARCHES):
        allowed = min(state.budget.left - stop_at, _MOST_ITERATIONS * (state.dimension + 4))
        before = waiting.shape[1]
        if (point := search(state, start, allowed)) is not None:
            depth = 0.95 * (point @ point)
            if is_new := not any(is_same(point, other) for other in points):
                points.append(point)
            else:  # the region bends towards the origin, so what lies as far along as the start is its own
                depth = np.clip(0.95 * (point @ start), 0.7 * depth, depth)
            waiting = waiting[:, point @ waiting < depth]
        # On a sphere every search ends somewhere new, and accounts for nothing.
        fruitless = 0 if before - waiting.shape[1] > before / 200 else fruitless + 1
        is_spent = state.budget.left - stop_at < 4 * state.dimension + 8
        if not waiting.size or fruitless > _MOST_FRUITLESS or is_spent:
            break
        start, waiting = waiting[:, 0], waiting[:, 1:]
    if not points or not hits.size:
        return points, 0.0
    # Good and Turing: the regions that were never met are about as likely as those met once or twice.
    distances = np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)  # the origin may be one
    met = np.bincount((np.array(points) @ hits / distances).argmax(0))
    unmet = met[met <= 2].sum() + len(points) - 1 if len(points) > 1 else 0
    return points, float(unmet + is_new * waiting.shape[1]) / (hits.shape[1] + 2)


def is_same(point: Floats, other: Floats) -> bool:
    return bool(np.linalg.norm(point - other) < 0.3)
