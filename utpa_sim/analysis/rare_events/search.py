"""The probability of an event of several sources: find where it holds, and then sample there."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from utpa_sim.analysis.rare_events import exploration, importance, proposals
from utpa_sim.analysis.rare_events.call_budget import OutOfCallsError
from utpa_sim.analysis.rare_events.events import Band, alternatives, any_of, bands, negation, required_bands
from utpa_sim.analysis.rare_events.importance import PointSampler, SegmentSampler
from utpa_sim.analysis.rare_events.limit_state import Integral, LimitState, Sample, pooled
from utpa_sim.analysis.rare_events.proposals import Proposal
from utpa_sim.support import Floats

COMMON = 0.05  # an event at least this likely needs no search
_MANY_CALLS = 15_000  # with fewer, design points find the regions; with more, populations of points do
_MOST_DIMENSIONS = 1000
_MOST_SUBSET_RUNS = 6
_FEWEST_EFFECTIVE, _MISSED_FACTOR = 12, 300
_MOST_TRIALS, _TRIAL_DRAWS = 6, 8000
_GOOD_VARIANCE = 5.0  # of one draw, over the squared probability; each further trial settles for more
_OSCILLATING = 0.004  # a margin that is noise at knots this far apart, in scores, cannot be followed
_THIN = 0.03  # a band of less than this, in its value's spread, or a region hit less often
_NARROW = 0.1  # two bands of less than this at once make a filament, which is thin in two directions
_BLACK_BOX_BOUND = 1e-12  # the least bound that is given for a black box in which no failure was found


@dataclass
class Regions:
    """What is known of where an event holds."""

    samples: list[Sample] = field(default_factory=list)
    design_points: list[Floats] = field(default_factory=list)
    surroundings: list[Sample] = field(default_factory=list)  # of parts that are thin
    bound: float = 1.0  # if nothing was found
    unexplained: float = 0.0  # the share of the event that may lie in regions that were not found


def integrate(state: LimitState, either_side: bool = True) -> Integral:
    """With `either_side`, an event that is nearly sure is found from its opposite, and gives no sample."""
    rng = np.random.default_rng(0)
    count = min(max(state.budget.left // 25, 8), 2000, state.budget.left)
    margins = state.calibrate(state.margins(rng.standard_normal((state.dimension, count))))
    share = float(np.mean(state.combine(margins) < 0))
    if either_side and share > 1 - COMMON:
        opposite = integrate(LimitState(negation(state.event), state.budget), either_side=False)
        return Integral(1 - opposite.value, opposite.error, opposite.method)
    if (
        (share >= COMMON and share * count >= 3)
        or state.dimension > _MOST_DIMENSIONS
        or state.budget.left < 40
    ):
        return _without_search(state, rng)
    regions = (
        _explore(state, rng) if state.budget.left >= _MANY_CALLS else _explore_with_few_calls(state, rng)
    )
    if not regions.samples and not regions.design_points:
        return _nothing_found(state, regions, rng)
    found = _sample(state, regions, rng)
    found = replace(found, error=found.error + found.value * regions.unexplained)
    if found.sample and found.sample.effective_size >= _FEWEST_EFFECTIVE and found.is_resolved:
        return found
    plain_bound = share + 3 * math.sqrt(share / count) + 4 / count
    return Integral(0.0, min(_bound(state, regions, found), plain_bound, 1.0), found.method)


def _bound(state: LimitState, regions: Regions, found: Integral) -> float:
    """An upper limit on the probability, for when sampling found only a few heavy points, or none."""
    distances = [float(np.linalg.norm(point)) for point in regions.design_points]
    estimates = [found.value, *(float(sample.weights.sum()) for sample in regions.samples)]
    estimates += [float(special.ndtr(-distance)) for distance in distances]
    bound = _MISSED_FACTOR * max(estimates)
    if regions.unexplained > 0.5 or not (found.value or regions.samples):  # the main region may be unknown
        return 1.0
    if regions.samples:
        return bound
    # In many dimensions first order can be out by any factor, but the event lies outside the nearest sphere.
    return max(bound, float(special.chdtrc(state.dimension, min(distances) ** 2)))


def nearest_points(state: LimitState) -> list[Floats]:
    """The event's design points, nearest first. Where no search reaches one, the nearest point seen."""
    rng, calls, origin = np.random.default_rng(0), state.budget.left, np.zeros((state.dimension, 1))
    typical = np.hstack((origin, rng.standard_normal((state.dimension, min(calls // 16, 256)))))
    if state.combine(state.calibrate(state.margins(typical)))[0] < 0:
        return [origin[:, 0]]
    seen = [exploration.widened_hits(state, max(calls // 20, 1), calls // 100 + 1, rng)[0]]
    if reached := exploration.subset_simulation(state, state.event, calls // 50, calls // 3, rng).sample:
        seen.append(reached)
    hits = pooled(seen).scores
    points = exploration.covering_design_points(state, hits, state.budget.left)[0]
    if hits.size:
        nearest = hits[:, np.square(hits).sum(0).argmin()]
        if not points or np.linalg.norm(nearest) < 0.95 * np.linalg.norm(points, axis=1).min():
            points = [nearest]
    return sorted(points, key=lambda point: float(point @ point))


def oscillates(state: LimitState) -> bool:
    """Whether the margins turn so often that a line cannot be followed from end to end."""
    calls = state.budget.left
    # With few calls, only a lone source is worth the look: its result would otherwise pass for exact.
    if calls < (_MANY_CALLS if state.is_continuous.sum() > 1 else 64) or not state.is_continuous.any():
        return False
    typical = np.random.default_rng(0).standard_normal((state.dimension, min(calls // 2000 + 1, 8)))
    return importance.is_noise(state, typical, min(max(_OSCILLATING, 40 / calls), 0.05))


def along_stretches(state: LimitState) -> Integral:
    """For an event that oscillates: it is solved along short stretches, drawn from all over the space."""
    rng, origin = np.random.default_rng(0), proposals.about([np.zeros(state.dimension)])
    sampler = SegmentSampler(state, rng.standard_normal((state.dimension, 32)))
    found = importance.integrate(sampler, origin, state.budget.left, rng)
    return replace(found, error=found.error + 1e-15 / sampler.spacing)  # Each crossing is rounded to a float.


def is_common(state: LimitState) -> bool:
    """Whether enough points of a plain design fall in the event."""
    scores = np.random.default_rng(0).standard_normal((state.dimension, min(1024, state.budget.left // 8)))
    return bool(np.mean(state.margin(scores) < 0) >= COMMON)


def _without_search(state: LimitState, rng: np.random.Generator) -> Integral:
    origin = proposals.about([np.zeros(state.dimension)])
    found = importance.integrate(PointSampler(state), origin, state.budget.left, rng)
    return replace(found, method="scrambled Sobol points")


def _nothing_found(state: LimitState, regions: Regions, rng: np.random.Generator) -> Integral:
    bound = max(regions.bound, _BLACK_BOX_BOUND if state.has_black_box else 0.0)
    if bound * state.budget.left > 3:
        found = _without_search(state, rng)
        if found.value or found.error < bound:
            return found
    return Integral(0.0, bound, "subset simulation")


def _explore(state: LimitState, rng: np.random.Generator) -> Regions:
    calls, regions = state.budget.left, Regions()
    # Each failure mode gets a run of its own, or the one with the steepest margin would take all points.
    modes = alternatives(state.event)
    runs = min(len(modes), _MOST_SUBSET_RUNS, calls // 30_000 + 1)
    size = min(calls // 60, 4000) // runs
    searches = [
        exploration.subset_simulation(state, any_of(modes[k::runs]), size, calls // 3 // runs, rng)
        for k in range(runs)
    ]
    regions.surroundings = [each.surroundings for each in searches if each.surroundings]
    regions.bound = sum(each.bound for each in searches)
    if reached := [each.sample for each in searches if each.sample]:
        regions.samples.append(pooled(reached))
    size = min(calls // 250, 1500)
    hits, spread = exploration.widened_hits(state, 5 * size, size // 5, rng)
    if tempered := exploration.tempering(state, hits, spread, size, calls // 5, rng).sample:
        regions.samples.append(tempered)
    if regions.samples and state.dimension <= 200:
        typical = pooled([sample.scaled_to(1.0) for sample in regions.samples]).thinned(300, rng)
        starts = np.hstack((typical.scores, hits.scores))
        regions.design_points = exploration.covering_design_points(state, starts, min(calls // 10, 20_000))[0]
    return regions


def _explore_with_few_calls(state: LimitState, rng: np.random.Generator) -> Regions:
    calls, regions = state.budget.left, Regions()
    hits, spread = exploration.widened_hits(state, max(calls // 16, 1), calls // 60 + 1, rng)
    regions.design_points, unexplained = exploration.covering_design_points(
        state, hits.scores, calls * 2 // 5
    )
    if regions.design_points:
        regions.unexplained = unexplained / max(1 - unexplained, 0.01)
        if len(regions.design_points) > 1:  # others may hide behind these, the more so with many inputs
            regions.unexplained += min(0.8, 60 * state.dimension / calls)
        if np.linalg.norm(regions.design_points, axis=1).min() < 2:
            # So likely an event may have lobes that one design point seems to explain. Plain points hit them.
            regions.design_points.append(np.zeros(state.dimension))
        return regions
    calls = state.budget.left
    found = exploration.tempering(state, hits, spread, max(calls // 80, 4), calls * 3 // 5, rng)
    if not found.sample:
        calls = state.budget.left
        found = exploration.subset_simulation(state, state.event, calls // 20, calls * 3 // 5, rng)
    if found.sample:
        # So small a population may have missed whole regions.
        regions.samples, regions.unexplained = [found.sample], min(1.0, 20 * state.dimension / calls)
    regions.bound = found.bound
    return regions


def _sample(state: LimitState, regions: Regions, rng: np.random.Generator) -> Integral:
    # A segment crosses only one band squarely, so a filament is better fitted closely and hit with points.
    narrow_bands = sum(width < _NARROW for width in _widths(state, required_bands(state.event)))
    is_filament = narrow_bands > 1 and bool(regions.samples)
    sampler, proposal, fresh = _adapt(state, regions, is_filament, rng)
    if is_filament and fresh.effective_size < 5:  # it bends too much
        sampler, proposal, fresh = _adapt(state, regions, False, rng)
    calls = state.budget.left
    # The variance of one draw, relative to the squared probability, tells what the calls left can reach.
    is_promising = fresh.effective_size > 10 or calls < _MANY_CALLS
    found = importance.integrate(sampler, proposal, calls if is_promising else calls // 4, rng)
    if not is_promising and not found.error < 0.1 * found.value:
        repeated = _repeated_subset_simulation(state, rng)
        if repeated.value and repeated.error * found.value <= found.error * repeated.value:
            return repeated
    return found


def _adapt(
    state: LimitState, regions: Regions, is_filament: bool, rng: np.random.Generator
) -> tuple[PointSampler, Proposal, Sample]:
    """As in the cross-entropy method: fit proposals to the points seen so far, draw from them, and repeat."""
    # Points from Markov chains are worth far fewer independent ones.
    seen = [sample.scaled_to(len(sample.weights) / 8) for sample in regions.samples]
    if regions.surroundings and not is_filament:
        seen = [
            sample.scaled_to(len(sample.weights) / 16)
            for sample in regions.surroundings + regions.samples[1:]
        ]
    options = importance.candidates(seen, regions.design_points, rng)
    proposal, sampler = importance.best_blend(options, None), PointSampler(state)
    calls, fresh = state.budget.left, Sample(np.empty((state.dimension, 0)), np.empty(0))

    def trial() -> tuple[Sample, int]:
        count = max(min(int(calls / 12 / sampler.calls_per_draw), _TRIAL_DRAWS), 16)
        return importance.trial(sampler, proposal, count, rng), count

    trials = _MOST_TRIALS if calls >= _MANY_CALLS // 3 else 3 if calls >= 400 else 0
    for number in range(trials):
        try:
            fresh, count = trial()
            may_switch = number == 0 and not is_filament
            if may_switch and (inside := _inside_if_thin(state, regions, fresh, count, rng)) is not None:
                sampler = SegmentSampler(state, inside)
                fresh, count = trial()
        except OutOfCallsError:
            break
        best = importance.best_blend(options, fresh)
        if isinstance(sampler, SegmentSampler):
            variance = count / max(fresh.effective_size, 1e-3)
        else:
            variance = importance.relative_variance(best, fresh)
        is_last = number == trials - 1 or state.budget.left < 0.65 * calls
        if is_last or variance < _GOOD_VARIANCE * (1 + number):
            return sampler, best, fresh
        if fresh.effective_size > 1.5:
            seen.append(importance.for_fitting(fresh))
            options = importance.candidates(seen, regions.design_points, rng)
            proposal = importance.best_blend(options, None)
    return sampler, proposal, fresh


def _widths(state: LimitState, pairs: Iterable[Band]) -> list[float]:
    """Each band's width, in its value's spread."""
    return [(high.threshold - low.threshold) / state.scales[state.row_of[low], 0] for low, high in pairs]


def _inside_if_thin(
    state: LimitState, regions: Regions, fresh: Sample, count: int, rng: np.random.Generator
) -> Floats | None:
    """A few points of the event, if it has a part that is too thin for points to hit."""
    widths = _widths(state, bands(state.event))
    is_thin = regions.surroundings or len(fresh.weights) < _THIN * count or min(widths, default=1.0) < _THIN
    if not is_thin or not state.is_continuous.any() or state.budget.left < _MANY_CALLS // 3:
        return None
    known = [sample.thinned(64, rng).scores for sample in regions.samples]
    inside = np.hstack(known + [point[:, None] for point in regions.design_points])
    return rng.permutation(inside, axis=1)[:, : max(2, state.budget.left // 50 // (state.dimension + 60))]


def _repeated_subset_simulation(state: LimitState, rng: np.random.Generator) -> Integral:
    """For a region that no proposal fits. Independent runs give the error."""
    runs = 8
    calls = state.budget.left // runs
    found = [
        exploration.subset_simulation(state, state.event, calls // 16, calls, rng).sample for _ in range(runs)
    ]
    estimates = np.array([sample.weights.sum() if sample else 0.0 for sample in found])
    if not estimates.any():
        return Integral(0.0, 1.0, "subset simulation")
    error = importance.STANDARD_ERRORS * estimates.std(ddof=1) / math.sqrt(runs)
    sample = pooled([each for each in found if each]).scaled_to(estimates.mean())
    return Integral(float(estimates.mean()), float(error), "subset simulation", sample)
