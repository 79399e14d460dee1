"""Importance sampling and line sampling: adapts a proposal to an event, then integrates with it.

The integral runs on independent designs, whose spread gives the error.
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from utpa_sim.analysis.rare_events import crossings, proposals
from utpa_sim.analysis.rare_events.call_budget import OutOfCallsError
from utpa_sim.analysis.rare_events.crossings import Indices
from utpa_sim.analysis.rare_events.exact import score_between
from utpa_sim.analysis.rare_events.limit_state import Integral, LimitState, Sample, pooled
from utpa_sim.analysis.rare_events.proposals import Proposal
from utpa_sim.distributions.quantiles import normal_mass
from utpa_sim.engine import sobol
from utpa_sim.support import Floats

# Besides one for each source: the proposal's part, and a segment's direction, offset and point.
EXTRA_LEVELS = 4
_CELLS = 8  # of a segment
_MOST_DIRECTIONS = 24
_FINEST_SPACING = 1e-11
_PROBED_LINES, _PROBED_KNOTS = 8, 24
_DIFFERENCE, _ASIDE = 1e-5, 3e-3

REPLICATES = 16
# Student's t gives 2.13 for 95 %. Weights are skewed, and sampling stops when it looks good, so take more.
STANDARD_ERRORS = 3.0
_WORKING_FLOATS = 2**19
_FITTED_POINTS = 6000
_STORED_FLOATS = 2**23
_LEAST_SHARE, _FEW_PARTS = 0.03, 6


@lru_cache(maxsize=4)
def _sobol(dimension: int, count: int) -> NDArray[np.uint32]:
    return (sobol.level_stream(dimension, 0)(count) * 2**sobol.BITS).astype(np.uint32)


def shifted_designs(dimension: int, count: int, copies: int, rng: np.random.Generator) -> Floats:
    """Copies of one Sobol design, side by side. Random digital shifts make them independent and uniform."""
    shifts = rng.integers(2**sobol.BITS, size=(dimension, copies, 1), dtype=np.uint32)
    return ((_sobol(dimension, count)[:, None] ^ shifts).reshape(dimension, -1) + 0.5) / 2**sobol.BITS


class PointSampler:
    """Importance sampling."""

    name = "importance sampling"

    def __init__(self, state: LimitState) -> None:
        self.state = state
        self.calls_per_draw = 1.0

    def draw(self, proposal: Proposal, levels: Floats) -> tuple[Indices, Sample]:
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
        self.spacing = self._resolving_spacing(inside)

    def _slopes(self, scores: Floats, directions: Floats) -> Floats:
        """The slopes of the inequality whose boundary is nearest to each point, a row for each direction."""
        is_one_value = len(self.state.function.outputs) == 1
        nearest = None if is_one_value else np.abs(self.state.margins(scores)).argmin(0)
        # A step aside clears the kink that a margin such as |x| − ε has inside its own band.
        scores = scores + _ASIDE * np.cos(np.arange(len(scores)))[:, None] * self.state.is_continuous[:, None]
        margins = np.clip(self.state.margins(scores), -1e100, 1e100)
        own = np.abs(margins).argmin(0) if nearest is None else nearest, np.arange(scores.shape[1])
        moved = [self.state.margins(scores + _DIFFERENCE * each[:, None])[own] for each in directions.T]
        return np.clip(moved, -1e100, 1e100) - margins[own]

    def _resolving_spacing(self, inside: Floats) -> float:
        """Knots close enough that finer ones find no more boundaries."""
        spacing, inside = 0.25, inside[:, :32]
        while spacing > _FINEST_SPACING and is_noise(self.state, inside, spacing):
            spacing /= 3

        def margins(lines: Indices, positions: Floats) -> Floats:
            return self.state.margins(inside[:, lines] + self._directions[:, :1] * positions)

        def boundaries(cells: int) -> int:
            knots = np.tile(np.linspace(-0.47, 0.53, cells + 1) * spacing * _CELLS, (inside.shape[1], 1))
            return len(crossings.sign_changes(crossings.scan(margins, knots, self.state.budget))[0])

        while spacing > 1e-4 and boundaries(_CELLS) < 0.97 * boundaries(5 * _CELLS):
            spacing /= 4
        return spacing

    def draw(self, proposal: Proposal, levels: Floats) -> tuple[Indices, Sample]:
        state, length, calls_before = self.state, _CELLS * self.spacing, self.state.budget.left
        choices, offsets, within = levels[1 + state.dimension :]
        picked = np.searchsorted(np.cumsum(self._chances)[:-1], choices)
        directions = self._directions[:, picked]
        scores = proposal.points(levels[0], special.ndtri(levels[1 : 1 + state.dimension]))
        along = (scores * directions).sum(0)
        feet, starts = scores - directions * along, along - offsets * length

        def margins(lines: Indices, positions: Floats) -> Floats:
            return state.margins(feet[:, lines] + directions[:, lines] * positions)

        def divisors(lines: Indices, positions: Floats) -> Floats:
            return state.divisors_at(feet[:, lines] + directions[:, lines] * positions)

        # A knot beyond each end shows a dip in the last cell.
        knots = starts[:, None] + self.spacing * np.arange(-1, _CELLS + 2)
        points = crossings.scan(margins, knots, state.budget)
        if state.divisors:  # A region beside a pole is thin, and the margin gives no sign of it.
            points = crossings.with_zeros(divisors, margins, points, knots, state.budget)
        place = (points.positions - starts[points.lines]) / self.spacing
        own = (place > -1e-6) & (place < _CELLS + 1e-6)
        points = crossings.LinePoints(points.lines[own], points.positions[own], points.values[:, own])
        brackets = crossings.roots(margins, points, state.budget, tolerance=1e-14)
        if np.any(brackets.highs - brackets.lows > 1e-12) and state.budget.left < 8 * len(brackets.lines):
            raise OutOfCallsError
        lines, lows, highs = crossings.where_negative(margins, state.combine, points, brackets)
        inside = feet[:, lines] + directions[:, lines] * score_between(lows, highs, within[lines])
        proposed = proposal.log_mass_along(
            (feet + directions * starts)[:, lines], directions[:, lines], length
        )
        weights = normal_mass(lows, highs) * np.exp(-0.5 * np.square(feet[:, lines]).sum(0) - proposed)
        if len(self._chances) > 1 and len(lines):
            squares = np.square(self._slopes(inside, self._directions)) + 1e-300
            weights *= squares[picked[lines], np.arange(len(lines))] / (self._chances @ squares)
        self.calls_per_draw = math.ceil(1.1 * (calls_before - state.budget.left) / len(starts))
        return lines, Sample(inside, weights)


def is_noise(state: LimitState, scores: Floats, spacing: float) -> bool:
    """Whether a margin turns at many of the knots, along short lines from the first of these points."""
    rng, scores = np.random.default_rng(0), scores[:, :_PROBED_LINES, None]
    directions = rng.standard_normal(scores.shape) * state.is_continuous[:, None, None]
    directions /= np.linalg.norm(directions, axis=0)
    # Even steps could fall in time with an oscillation, and hide it.
    positions = spacing * np.cumsum(rng.uniform(0.2, 1.8, (scores.shape[1], _PROBED_KNOTS)), axis=1)
    margins = state.margins((scores + directions * positions).reshape(state.dimension, -1))
    rises = np.sign(np.diff(np.clip(margins, -1e150, 1e150).reshape(-1, *positions.shape)))
    turns = np.count_nonzero(rises[..., 1:] * rises[..., :-1] < 0, axis=-1)
    return bool(turns.mean(axis=1).max() > _PROBED_KNOTS / 6)


def candidates(
    seen: Sequence[Sample], design_points: list[Floats], rng: np.random.Generator
) -> list[Proposal]:
    """Proposals of different shapes. Each narrow one has a wide copy, which keeps the weights bounded."""
    found = [proposals.about(design_points)] if design_points else []
    if seen:
        pool = pooled(seen).thinned(_FITTED_POINTS, rng)
        pool = Sample(pool.scores[:, pool.weights > 0], pool.weights[pool.weights > 0])
        regions = proposals.clusters(pool)
        found.append(proposals.fit_mixture([pool], proposals.fit_round).widened(1.1))
        has_regions = 1 < len(regions) < pool.effective_size / 3
        for parts in ([pool], regions) if has_regions else ([pool],):
            fitted = proposals.fit_mixture(parts)
            found += [fitted.widened(1.1), fitted.widened(3.0)]
    return found


def for_fitting(sample: Sample) -> Sample:
    """The sample with its few heaviest weights capped, and its weights scaled to its effective size."""
    count = len(sample.weights)
    cap = np.sort(sample.weights)[count - 1 - int(math.sqrt(count) / 2)]
    return Sample(sample.scores, np.minimum(sample.weights, cap)).scaled_to(sample.effective_size)


def best_blend(options: Sequence[Proposal], fresh: Sample | None) -> Proposal:
    """The options, each with the share that explains most of a sample that none was fitted to."""
    shares = np.full(len(options), 1 / len(options))
    if fresh is not None and fresh.effective_size > 20:
        logs = np.array([option.log_density(fresh.scores) for option in options])
        densities, weights = np.exp(logs - logs.max(0)), fresh.scaled_to(1.0).weights
        for _ in range(30):  # expectation–maximisation
            shares = shares * (densities @ (weights / (shares @ densities)))
        # An option of many parts is slow, so it is dropped unless its share is large enough.
        is_useful = (shares > _LEAST_SHARE) | np.array(
            [len(option.parts) <= _FEW_PARTS for option in options]
        )
        options = list(itertools.compress(options, is_useful))
        shares = _LEAST_SHARE + shares[is_useful] / shares[is_useful].sum() * (
            1 - _LEAST_SHARE * len(options)
        )
    return Proposal.blend(options, shares)


def relative_variance(proposal: Proposal, fresh: Sample) -> float:
    """The variance of one draw from the proposal over the squared probability, estimated from a sample."""
    if fresh.effective_size < 20:
        return math.inf
    total = fresh.weights.sum()
    logs = -0.5 * np.square(fresh.scores).sum(0) - proposal.log_density(fresh.scores) - math.log(total)
    return float(fresh.weights / total @ np.exp(np.minimum(logs, 50))) - 1


def trial(sampler: PointSampler, proposal: Proposal, count: int, rng: np.random.Generator) -> Sample:
    """The points in the event among so many draws."""
    sample = sampler.draw(proposal, rng.uniform(1e-12, 1, (sampler.state.dimension + EXTRA_LEVELS, count)))[1]
    held = sample.weights > 0
    return Sample(sample.scores[:, held], sample.weights[held] / count)


def integrate(sampler: PointSampler, proposal: Proposal, calls: int, rng: np.random.Generator) -> Integral:
    """Sample in rounds of growing designs, until the error is within the tolerance or the calls are spent."""
    state = sampler.state
    stop_at = max(state.budget.left - calls, 0)
    rounds: list[tuple[int, Floats]] = []  # the number of draws, and each design's estimate
    samples: list[Sample] = []
    value, error, heaviest, draws = 0.0, 1.0, 0.0, 0
    size = 256 if sampler.calls_per_draw == 1 else 64
    while True:
        affordable = int((state.budget.left - stop_at) / sampler.calls_per_draw)
        copies = REPLICATES if affordable >= 2 * REPLICATES else affordable
        if copies < 2 or affordable < draws // 8:
            break
        size = affordable // copies if affordable < 2 * size * copies else size
        try:
            estimates, sample = _round(sampler, proposal, size, copies, rng)
        except OutOfCallsError:
            break
        rounds.append((size * copies, estimates))
        draws += size * copies
        heaviest = max(heaviest, sample.weights.max(initial=0.0))
        samples.append(sample.thinned(_STORED_FLOATS // 4 // state.dimension, rng))
        value = sum(count * each.mean() for count, each in rounds) / draws
        unit = value or 1.0  # squares of small probabilities would underflow
        variance = sum(count**2 * (each / unit).var(ddof=1) / len(each) for count, each in rounds)
        # The standard error misses rare heavy weights, so allow for two more like the heaviest.
        error = (STANDARD_ERRORS * unit * math.sqrt(variance) + 2 * heaviest) / draws
        if value and error <= state.budget.tolerance * min(value, 0.05):
            break
        size = min(2 * draws // REPLICATES, _STORED_FLOATS // 4 // (state.dimension + EXTRA_LEVELS))
        size = 1 << max(size.bit_length() - 1, 0)
    if not value:
        return Integral(0.0, min(3 / max(draws, 1), 1.0), sampler.name)
    return Integral(float(value), float(error), sampler.name, pooled(samples).scaled_to(value))


def _round(
    sampler: PointSampler, proposal: Proposal, size: int, copies: int, rng: np.random.Generator
) -> tuple[Floats, Sample]:
    dimension = sampler.state.dimension + EXTRA_LEVELS
    batch = max(
        16, int(_WORKING_FLOATS / (dimension + len(sampler.state.inequalities)) / sampler.calls_per_draw)
    )
    together = max(1, min(copies, batch // size))
    totals, samples = np.zeros(copies), []
    for first in range(0, copies, together):
        levels = shifted_designs(dimension, size, min(together, copies - first), rng)
        for start in range(0, levels.shape[1], batch):
            columns, sample = sampler.draw(proposal, levels[:, start : start + batch])
            totals += np.bincount(first + (start + columns) // size, sample.weights, copies)
            samples.append(sample)
    return totals / size, pooled(samples)
