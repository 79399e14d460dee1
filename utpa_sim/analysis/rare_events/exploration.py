"""Finds where an event holds: by local searches for design points, as in FORM, or by populations of points.

Subset simulation follows the margin downhill, and so finds thin regions. Tempering starts from inputs with
a wider spread and looks only at whether the event holds, so that no margin can mislead it. Each finds
regions that the other misses.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from utpa_sim.analysis.rare_events.call_budget import OutOfCallsError
from utpa_sim.analysis.rare_events.events import Event, Inequality
from utpa_sim.analysis.rare_events.limit_state import LimitState, Sample
from utpa_sim.support import Floats

_DIFFERENCE_STEP = 1e-4  # of a forward difference
_MOST_ITERATIONS = 30
_MOST_SEARCHES, _MOST_FRUITLESS = 100, 3
_SLACK = 1e-3  # a point counts as on the boundary within this distance of it

_CHAIN_LENGTH = 8  # each level of subset simulation keeps one point in so many
_RAREST_LEVEL = 1e-24
_SPREADS = (2.0, 3.0, 4.5)
_MOVES = 3
_SHORTEST_STEP = 0.06


def local_search(state: LimitState, start: Floats, calls: int) -> Floats | None:
    """The design point that a local search from `start` reaches. Discrete sources stay as they start."""
    from scipy.optimize import minimize

    free = np.flatnonzero(state.is_continuous)
    stop_at = max(state.budget.left - calls, 0)
    if not len(free) or calls < 2 * len(free) + 4:
        return None
    cache: dict[bytes, Floats] = {}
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
        return np.arcsinh(np.clip(found[rows], -1e100, 1e100))  # compresses heavy tails

    def slack(point: Floats) -> Floats:
        if point.tobytes() not in cache:
            cache[point.tobytes()] = -margins(point[:, None])[:, 0]
        return cache[point.tobytes()]

    def gradients(point: Floats) -> Floats:
        nonlocal slopes
        here = slack(point)[:, None]
        slopes = (-margins(point[:, None] + _DIFFERENCE_STEP * np.eye(len(point))) - here) / _DIFFERENCE_STEP
        if not slopes.any():
            raise OutOfCallsError  # a flat margin gives the search nothing to follow
        return slopes

    try:
        found = minimize(
            lambda point: (point @ point / 2, point),
            start[free],
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": slack, "jac": gradients},
            options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-5},
        )
        if not (slack(found.x) >= -_SLACK * np.linalg.norm(slopes, axis=1)).all():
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


def covering_design_points(state: LimitState, hits: Floats, calls: int) -> tuple[list[Floats], float]:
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
        if (point := local_search(state, start, allowed)) is not None:
            depth = 0.95 * (point @ point)
            if is_new := not any(is_same(point, other) for other in points):
                points.append(point)
            else:  # the region bends towards the origin, so it also covers points as far along as the start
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


class PopulationResult(NamedTuple):
    """The points that reached the event, if any did; otherwise, a probability that the event is below."""

    sample: Sample | None
    bound: float = 1.0
    # In a thin region the chains all but stop. These points, from a thicker one about it, spread better.
    surroundings: Sample | None = None


class _Walkers:
    """Metropolis moves that leave a centred normal, restricted to a region, as it is."""

    def __init__(self, margin: Callable[[Floats], Floats], rng: np.random.Generator) -> None:
        self._margin, self._rng = margin, rng
        self._steps = [0.6, 0.5]
        self._turn = 0

    @property
    def is_stuck(self) -> bool:
        return self._steps[0] < _SHORTEST_STEP

    def move(
        self, scores: Floats, margins: Floats, level: float, spread: float = 1.0
    ) -> tuple[Floats, Floats]:
        rng, count = self._rng, scores.shape[1]
        kind, self._turn = int(self._turn % 3 == 2 and count > 8), self._turn + 1
        steps = np.minimum(self._steps[kind] * np.exp(rng.uniform(-0.7, 0.7, count)), 1.0)
        if kind == 0:  # preconditioned Crank–Nicolson
            proposed = np.sqrt(1 - steps**2) * scores + steps * spread * rng.standard_normal(scores.shape)
            tried = np.arange(count)
        else:  # differential evolution, whose steps lie along a thin region
            proposed = scores + steps * (
                scores[:, rng.permutation(count)] - scores[:, rng.permutation(count)]
            )
            gain = (np.square(scores).sum(0) - np.square(proposed).sum(0)) / (2 * spread**2)
            tried = np.flatnonzero(gain > -rng.exponential(size=count))
        scores, margins = scores.copy(), margins.copy()
        found = self._margin(proposed[:, tried]) if len(tried) else np.empty(0)
        moved = tried[found < level]
        scores[:, moved], margins[moved] = proposed[:, moved], found[found < level]
        self._steps[kind] = min(self._steps[kind] * math.exp(2.5 * (len(moved) / count - 0.35)), 1.0)
        return scores, margins


def subset_simulation(
    state: LimitState, event: Event, size: int, calls: int, rng: np.random.Generator
) -> PopulationResult:
    """Au and Beck's method, for the state's event or a part of it, in at most so many calls."""
    chains = max(size // _CHAIN_LENGTH, 2)
    size, stop_at = chains * _CHAIN_LENGTH, max(state.budget.left - calls, 0)
    if state.budget.left - size < stop_at:
        return PopulationResult(None)
    walkers = _Walkers(lambda scores: state.margin(scores, event), rng)
    scores = rng.standard_normal((state.dimension, size))
    margins, probability = state.margin(scores, event), 1.0
    surroundings = None
    while probability > _RAREST_LEVEL and state.budget.left - size >= stop_at:
        level = np.partition(margins, chains)[chains]
        if not (margins < level).any():  # the lowest margins tie, as a discrete source's do
            level = margins[margins > level].min(initial=math.inf)
        inside = np.flatnonzero(margins < level)
        if level <= 0 or len(inside) in (0, size) or (margins < 0).sum() >= len(inside):
            break
        probability *= len(inside) / size
        if surroundings is None and walkers.is_stuck:
            surroundings = Sample(scores, np.ones(size))
        seeds = np.resize(rng.permutation(inside), chains)
        visited = [(scores[:, seeds], margins[seeds])]
        for _ in range(_CHAIN_LENGTH):
            visited.append(walkers.move(*visited[-1], level))
        scores, margins = (np.hstack(part) for part in zip(*visited[1:], strict=True))
    hits = np.flatnonzero(margins < 0)
    if len(hits):
        return PopulationResult(
            Sample(scores[:, hits], np.full(len(hits), probability / size)), 1.0, surroundings
        )
    # The event lies within the last level, whose estimate can be out by a factor that grows with its depth.
    trusted = probability ** (0.9 if chains >= 50 else 0.7)
    return PopulationResult(None, min(1.0, trusted * (3 / size if probability == 1 else 30 / chains)))


def widened_hits(
    state: LimitState, count: int, wanted: int, rng: np.random.Generator
) -> tuple[Sample, float]:
    """Points in the event among `count` at ever wider spreads, until enough are, and the best spread."""
    best = Sample(np.empty((state.dimension, 0)), np.empty(0)), 1.0
    for spread in _SPREADS:
        scores = spread * rng.standard_normal((state.dimension, count))
        hits = np.flatnonzero(state.margin(scores) < 0)
        if len(hits) > len(best[0].weights):
            best = Sample(scores[:, hits], np.full(len(hits), 1 / count)), spread
        if len(hits) >= wanted:
            break
    return best


def tempering(
    state: LimitState, hits: Sample, spread: float, size: int, calls: int, rng: np.random.Generator
) -> PopulationResult:
    """Sequential Monte Carlo that narrows the inputs' spread to their own, staying inside the event."""
    walkers, stop_at = _Walkers(state.margin, rng), max(state.budget.left - calls, 0)
    scores, probability = hits.scores, float(hits.weights.sum())
    shares = np.full(len(hits.weights), 1 / max(len(hits.weights), 1))
    while len(shares) and state.budget.left - _MOVES * size >= stop_at:
        picked = np.searchsorted(np.cumsum(shares)[:-1], (np.arange(size) + rng.random()) / size)
        scores, margins = scores[:, picked], np.full(size, -1.0)
        for _ in range(_MOVES):
            scores, margins = walkers.move(scores, margins, 0.0, spread)
        if spread == 1:
            return PopulationResult(Sample(scores, np.full(size, probability / size)))
        squares = np.square(scores).sum(0)
        # A step whose log weights have a standard deviation of 1 keeps about half of the points.
        narrower = max(1.0, (spread**-2 + 2 / max(squares.std(), 1e-9)) ** -0.5, spread / 1.5)
        logs = state.dimension * math.log(spread / narrower) - squares * (narrower**-2 - spread**-2) / 2
        shares = np.exp(logs - logs.max())
        probability *= shares.mean() * math.exp(logs.max())
        shares, spread = shares / shares.sum(), narrower
    return PopulationResult(None)
