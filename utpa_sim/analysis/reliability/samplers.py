"""Unbiased estimates of a probability from a proposal: at its points, or along segments through them."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from utpa_sim.analysis.reliability import crossings
from utpa_sim.analysis.reliability.crossings import Indices
from utpa_sim.analysis.reliability.exact import score_between
from utpa_sim.analysis.reliability.integral import Sample
from utpa_sim.analysis.reliability.limit_state import LimitState, OutOfCallsError
from utpa_sim.analysis.reliability.mixtures import Mixture
from utpa_sim.distributions.scores import normal_mass
from utpa_sim.support import Floats

# Besides one for each source: the proposal's part, and a segment's direction, offset and point.
EXTRA_LEVELS = 4
_BITS = 30
_CELLS = 8  # of a segment
_MOST_DIRECTIONS = 24
_DIFFERENCE, _ASIDE = 1e-5, 3e-3


@lru_cache(maxsize=4)
def _sobol(dimension: int, count: int) -> NDArray[np.uint32]:
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, bits=_BITS, rng=0).random_base2((count - 1).bit_length())[:count]
    return np.ascontiguousarray((points.T * 2**_BITS).astype(np.uint32))


def shifted_designs(dimension: int, count: int, copies: int, rng: np.random.Generator) -> Floats:
    """Copies of one Sobol design, side by side. Random digital shifts make them independent and uniform."""
    shifts = rng.integers(2**_BITS, size=(dimension, copies, 1), dtype=np.uint32)
    return ((_sobol(dimension, count)[:, None] ^ shifts).reshape(dimension, -1) + 0.5) / 2**_BITS


class PointSampler:
    """Importance sampling."""

    name = "importance sampling"

    def __init__(self, state: LimitState) -> None:
        self.state = state
        self.calls_per_draw = 1.0

    def draw(self, proposal: Mixture, levels: Floats) -> tuple[Indices, Sample]:
        """The points that fell in the event, and which column of levels gave each."""
        scores = proposal.points(levels[0], special.ndtri(levels[1 : 1 + self.state.dimension]))
        hits = np.flatnonzero(self.state.margin(scores) < 0)
        scores = scores[:, hits]
        return hits, Sample(scores, np.exp(-0.5 * np.square(scores).sum(0) - proposal.log_density(scores)))


class SegmentSampler(PointSampler):
    """Line sampling, for a region too thin to hit: each draw is replaced by a segment that contains it.

    The event's exact mass along the segment is divided by the proposal's. A segment that grazes the region
    would get a huge weight, so a few directions share each point by how squarely they cross the boundary.
    """

    name = "line sampling"

    def __init__(self, state: LimitState, inside: Floats) -> None:
        super().__init__(state)
        self.calls_per_draw = 4.0 * _CELLS
        axes = np.eye(state.dimension)[:, state.is_continuous]
        slopes = self._slopes(inside, axes)
        normals = slopes / np.maximum(np.linalg.norm(slopes, axis=0), 1e-300)
        strengths, principal = np.linalg.eigh(normals @ normals.T + 1e-9 * np.eye(len(normals)))
        strengths, principal = strengths[::-1] / strengths.sum(), principal[:, ::-1]
        count = min(_MOST_DIRECTIONS, int(np.searchsorted(np.cumsum(strengths), 0.99)) + 1)
        self._directions = axes @ principal[:, :count]
        self._chances = strengths[:count] / strengths[:count].sum()
        self._spacing = self._resolving_spacing(inside)

    def _slopes(self, scores: Floats, directions: Floats) -> Floats:
        """Of the inequality whose boundary is nearest to each point, a row for each direction."""
        is_one_value = len(self.state.function.outputs) == 1
        nearest = None if is_one_value else np.abs(self.state.margins(scores)).argmin(0)
        # A step aside clears the kink that a margin such as |x| − ε has inside its own band.
        scores = scores + _ASIDE * np.cos(np.arange(len(scores)))[:, None] * self.state.is_continuous[:, None]
        margins = np.clip(self.state.margins(scores), -1e100, 1e100)
        own = np.abs(margins).argmin(0) if nearest is None else nearest, np.arange(scores.shape[1])
        moved = [self.state.margins(scores + _DIFFERENCE * way[:, None])[own] for way in directions.T]
        return np.clip(moved, -1e100, 1e100) - margins[own]

    def _resolving_spacing(self, inside: Floats) -> float:
        """Knots close enough that finer ones find no more boundaries."""
        spacing, inside = 0.25, inside[:, :32]

        def margins(lines: Indices, positions: Floats) -> Floats:
            return self.state.margins(inside[:, lines] + self._directions[:, :1] * positions)

        def boundaries(cells: int) -> int:
            knots = np.tile(np.linspace(-0.47, 0.53, cells + 1) * spacing * _CELLS, (inside.shape[1], 1))
            return len(crossings.sign_changes(crossings.scan(margins, knots, self.state.budget))[0])

        while spacing > 1e-4 and boundaries(_CELLS) < 0.97 * boundaries(5 * _CELLS):
            spacing /= 4
        return spacing

    def draw(self, proposal: Mixture, levels: Floats) -> tuple[Indices, Sample]:
        state, length, calls_before = self.state, _CELLS * self._spacing, self.state.budget.left
        choices, offsets, within = levels[1 + state.dimension :]
        picked = np.searchsorted(np.cumsum(self._chances)[:-1], choices)
        ways = self._directions[:, picked]
        scores = proposal.points(levels[0], special.ndtri(levels[1 : 1 + state.dimension]))
        along = (scores * ways).sum(0)
        feet, starts = scores - ways * along, along - offsets * length

        def margins(lines: Indices, positions: Floats) -> Floats:
            return state.margins(feet[:, lines] + ways[:, lines] * positions)

        # A knot beyond each end shows a dip in the last cell.
        points = crossings.scan(
            margins, starts[:, None] + self._spacing * np.arange(-1, _CELLS + 2), state.budget
        )
        place = (points.positions - starts[points.lines]) / self._spacing
        own = (place > -1e-6) & (place < _CELLS + 1e-6)
        points = crossings.Points(points.lines[own], points.positions[own], points.values[:, own])
        brackets = crossings.roots(margins, points, state.budget, tolerance=1e-14)
        if np.any(brackets.highs - brackets.lows > 1e-12) and state.budget.left < 8 * len(brackets.lines):
            raise OutOfCallsError
        lines, lows, highs = crossings.where_negative(margins, state.combine, points, brackets)
        inside = feet[:, lines] + ways[:, lines] * score_between(lows, highs, within[lines])
        proposed = proposal.log_mass_along((feet + ways * starts)[:, lines], ways[:, lines], length)
        weights = normal_mass(lows, highs) * np.exp(-0.5 * np.square(feet[:, lines]).sum(0) - proposed)
        if len(self._chances) > 1 and len(lines):
            squares = np.square(self._slopes(inside, self._directions)) + 1e-300
            weights *= squares[picked[lines], np.arange(len(lines))] / (self._chances @ squares)
        self.calls_per_draw = math.ceil(1.1 * (calls_before - state.budget.left) / len(starts))
        return lines, Sample(inside, weights)
