"""Events that need no sampling: discrete sources are enumerated, and one continuous source is solved for."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from utpa_sim.analysis.rare_events import crossings
from utpa_sim.analysis.rare_events.crossings import Indices, LineIntervals, LinePoints
from utpa_sim.analysis.rare_events.limit_state import BLACK_BOX_SCORE, SMALLEST, Integral, LimitState, Sample
from utpa_sim.arithmetic.ufuncs import Comparison
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import LARGEST_SCORE, normal_mass
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.program import PointFunction
from utpa_sim.support import Floats

_MOST_LINES = 128
_KNOTS = 2**12
_MOST_WATCHED = 64  # intermediate values whose zeros are looked at
_FLOAT_SPACING = 1e-15  # the probability between neighbouring floats


def applies(state: LimitState) -> bool:
    continuous = int(state.is_continuous.sum())
    if continuous > 1 or any(source.law.undefined for source in state.sources if source.law.is_discrete):
        return False
    most = min(_MOST_LINES, state.budget.left // 256) if continuous else state.budget.left
    return combination_count(state.sources) <= max(most, 1)


def integrate(state: LimitState, sample_size: int = 0) -> Integral:
    bases, chances = combinations(state.sources)
    if not state.is_continuous.any():
        holds = state.combine(state.margins(bases, exact=True)) < 0
        value = float(chances[holds].sum())
        return Integral(
            value, 1e-14 * value, "exact, by enumeration", Sample(bases[:, holds], chances[holds])
        )
    intervals, error = holding_intervals(state)
    masses = chances[intervals.lines] * normal_mass(intervals.lows, intervals.highs)
    sample = None
    if sample_size and masses.sum():
        levels = (np.arange(sample_size) + 0.5) / sample_size * masses.sum()
        chosen = np.searchsorted(np.cumsum(masses), levels)
        within = (np.cumsum(masses)[chosen] - levels) / masses[chosen]
        scores = bases[:, intervals.lines[chosen]]
        scores[state.is_continuous] = score_between(intervals.lows[chosen], intervals.highs[chosen], within)
        sample = Sample(scores, np.full(sample_size, masses.sum() / sample_size))
    return Integral(float(masses.sum()), error, "exact, along one source", sample)


def score_between(lows: Floats, highs: Floats, levels: Floats) -> Floats:
    """The quantiles of a standard normal that lies between these limits."""
    sign = np.where(lows + highs > 0, -1.0, 1.0)  # the lower tail has the digits
    first, last = special.ndtr(sign * lows), special.ndtr(sign * highs)
    curved = sign * special.ndtri(first + levels * (last - first))
    return np.clip(np.where(highs - lows < 1e-6, lows + levels * (highs - lows), curved), lows, highs)


def holding_intervals(state: LimitState) -> tuple[LineIntervals, float]:
    """The continuous source's scores at which the event holds, by combination, and the error in mass."""
    bases, chances = combinations(state.sources)
    lines = _Lines(state, bases, chances)
    count = max(3, min(_KNOTS, state.budget.left // (5 * len(chances))))
    end = BLACK_BOX_SCORE if state.has_black_box else LARGEST_SCORE
    found, value, error = lines.solve(count, end)
    if value < 1e-12 and lines.heads_for_zero and state.budget.left > 64:
        end = LARGEST_SCORE
    # Finer knots show what these stepped over. Refine until they show nothing new.
    while (finer := min(3 * count + 1, state.budget.left // (2 * len(chances)))) > count:
        count, earlier = finer, value
        found, value, error = lines.solve(count, end)
        error += abs(value - earlier)
        if error <= 1e-7 * value or (not value and not lines.is_flat) or count > 2**18:
            break
    if state.has_black_box:
        error += 2 * special.ndtr(-end)
    if value <= error:
        # Between knots that are few, or where the margin is flat, anything could hide.
        gap, is_blind = BLACK_BOX_SCORE / count, lines.is_flat or count < 32
        error = max(error, gap if is_blind else SMALLEST if lines.heads_for_zero else _FLOAT_SPACING)
    return found, error


class _Lines:
    """A line along the continuous source, through each combination of the discrete ones."""

    def __init__(self, state: LimitState, bases: Floats, chances: Floats) -> None:
        self._state, self._bases, self._chances = state, bases, chances
        self.is_flat = self.heads_for_zero = False

    def _scores(self, lines: Indices, positions: Floats) -> Floats:
        scores = self._bases[:, lines]
        scores[self._state.is_continuous] = positions
        return scores

    def _margins(self, lines: Indices, positions: Floats) -> Floats:
        return self._state.margins(self._scores(lines, positions), exact=True)

    def solve(self, count: int, end: float) -> tuple[LineIntervals, float, float]:
        state, budget = self._state, self._state.budget
        # Even in the body and ever wider outside it, and off the round numbers where features tend to sit.
        row = 4 * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(end / 4))
        row[1:-1] += 0.137 / count
        knots = np.tile(row, (len(self._chances), 1))
        points = self._with_zeros_of_intermediates(crossings.scan(self._margins, knots, budget), knots)
        brackets = crossings.roots(self._margins, points, budget)
        found = crossings.where_negative(self._margins, state.combine, points, brackets)
        margin = state.combine(points.values)
        nearest = np.flatnonzero(margin == margin.min())
        self.is_flat = len(nearest) > count // 16 + 2 and np.abs(points.positions[nearest]).min() < 6
        self.heads_for_zero = not self.is_flat and np.abs(points.positions[nearest]).max() == row[-1]
        value = float(self._chances[found.lines] @ normal_mass(found.lows, found.highs))
        slack = _FLOAT_SPACING * np.abs(brackets.lows)
        unsure = self._chances[brackets.lines] * normal_mass(brackets.lows - slack, brackets.highs + slack)
        return found, value, float(unsure.sum()) + 1e-9 * min(value, 1 - value)

    def _with_zeros_of_intermediates(self, points: LinePoints, knots: Floats) -> LinePoints:
        """Narrow peaks, poles and steps lie where some step of the formula passes zero or its threshold."""
        state = self._state
        steps = [node for node in state.function.operations if not node.shape]
        if state.has_black_box or not steps or len(steps) > _MOST_WATCHED or state.budget.left < 4096:
            return points
        watched = PointFunction([*state.function.outputs, *map(_about_its_threshold, steps)])

        def curves(lines: Indices, positions: Floats) -> Floats:
            values = watched.at_scores(self._scores(lines, positions), exact=True)[0]
            return np.nan_to_num(values[len(state.function.outputs) :], nan=math.inf)

        coarse = knots[:, :: max(1, knots.shape[1] // 1024)]
        return crossings.with_zeros(curves, self._margins, points, coarse, state.budget)


def _about_its_threshold(node: Node) -> Node:
    return Node(np.subtract, node.args) if isinstance(node.function, Comparison) else node


def combination_count(sources: Sequence[Source]) -> int:
    return math.prod(len(source.law.masses) // 2 + 1 for source in sources if source.law.is_discrete)


def combinations(sources: Sequence[Source]) -> tuple[Floats, Floats]:
    """The scores of every combination of the discrete sources' values, and its probability."""
    scores, chances = np.zeros((len(sources), 1)), np.ones(1)
    for row, source in enumerate(sources):
        if source.law.is_discrete:
            own_scores, masses = _point_scores(source.law)
            scores = np.repeat(scores, len(masses), axis=1)
            scores[row] = np.tile(own_scores, len(chances))
            chances = np.outer(chances, masses).ravel()
    return scores, chances


def _point_scores(law: Law) -> tuple[Floats, Floats]:
    """The score in the middle of each point mass of a discrete law, and the masses."""
    masses = law.points()[1]
    below, above = np.cumsum(masses) - masses / 2, np.cumsum(masses[::-1])[::-1] - masses / 2
    return np.where(below < above, special.ndtri(below), -special.ndtri(above)), masses
