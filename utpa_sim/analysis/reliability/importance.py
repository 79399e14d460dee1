"""Adapts a proposal to an event, and then integrates with it on independent designs, which give the error."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from utpa_sim.analysis.reliability import mixtures
from utpa_sim.analysis.reliability.integral import Integral, Sample, pooled
from utpa_sim.analysis.reliability.limit_state import OutOfCallsError
from utpa_sim.analysis.reliability.mixtures import Mixture
from utpa_sim.analysis.reliability.samplers import EXTRA_LEVELS, PointSampler, shifted_designs
from utpa_sim.support import Floats

REPLICATES = 16
# Student's t gives 2.13 for 95 %. Weights are skewed, and sampling stops when it looks good, so take more.
STANDARD_ERRORS = 3.0
_WORKING_FLOATS = 2**19
_FITTED_POINTS = 6000
_KEPT_FLOATS = 2**23
_LEAST_SHARE, _FEW_PARTS = 0.03, 6


def candidates(
    seen: Sequence[Sample], design_points: list[Floats], rng: np.random.Generator
) -> list[Mixture]:
    """Proposals of different shapes. Each narrow one has a wide twin, which keeps the weights bounded."""
    found = [mixtures.about(design_points)] if design_points else []
    if seen:
        pool = pooled(seen).thinned(_FITTED_POINTS, rng)
        pool = Sample(pool.scores[:, pool.weights > 0], pool.weights[pool.weights > 0])
        regions = mixtures.clusters(pool)
        found.append(mixtures.fit_mixture([pool], mixtures.fit_round).widened(1.1))
        has_regions = 1 < len(regions) < pool.effective_size / 3
        for parts in ([pool], regions) if has_regions else ([pool],):
            fitted = mixtures.fit_mixture(parts)
            found += [fitted.widened(1.1), fitted.widened(3.0)]
    return found


def for_fitting(sample: Sample) -> Sample:
    """The sample with its few heaviest weights capped, counting for as many points as it is worth."""
    count = len(sample.weights)
    cap = np.sort(sample.weights)[count - 1 - int(math.sqrt(count) / 2)]
    return Sample(sample.scores, np.minimum(sample.weights, cap)).scaled_to(sample.effective_size)


def best_blend(options: Sequence[Mixture], fresh: Sample | None) -> Mixture:
    """The options, each with the share that explains most of a sample that none was fitted to."""
    shares = np.full(len(options), 1 / len(options))
    if fresh is not None and fresh.effective_size > 20:
        logs = np.array([option.log_density(fresh.scores) for option in options])
        densities, weights = np.exp(logs - logs.max(0)), fresh.scaled_to(1.0).weights
        for _ in range(30):  # expectation–maximisation
            shares = shares * (densities @ (weights / (shares @ densities)))
        # An option of many parts is slow, and stays only if it earns its place.
        kept = (shares > _LEAST_SHARE) | np.array([len(option.parts) <= _FEW_PARTS for option in options])
        options = list(itertools.compress(options, kept))
        shares = _LEAST_SHARE + shares[kept] / shares[kept].sum() * (1 - _LEAST_SHARE * len(options))
    return Mixture.blend(options, shares)


def relative_variance(proposal: Mixture, fresh: Sample) -> float:
    """Of one draw from the proposal, over the squared probability, as a sample from any other shows it."""
    if fresh.effective_size < 20:
        return math.inf
    total = fresh.weights.sum()
    logs = -0.5 * np.square(fresh.scores).sum(0) - proposal.log_density(fresh.scores) - math.log(total)
    return float(fresh.weights / total @ np.exp(np.minimum(logs, 50))) - 1


def trial(sampler: PointSampler, proposal: Mixture, count: int, rng: np.random.Generator) -> Sample:
    """The points in the event among so many draws."""
    sample = sampler.draw(proposal, rng.uniform(1e-12, 1, (sampler.state.dimension + EXTRA_LEVELS, count)))[1]
    held = sample.weights > 0
    return Sample(sample.scores[:, held], sample.weights[held] / count)


def integrate(sampler: PointSampler, proposal: Mixture, calls: int, rng: np.random.Generator) -> Integral:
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
        samples.append(sample.thinned(_KEPT_FLOATS // 4 // state.dimension, rng))
        value = sum(count * each.mean() for count, each in rounds) / draws
        unit = value or 1.0  # squares of small probabilities would underflow
        variance = sum(count**2 * (each / unit).var(ddof=1) / len(each) for count, each in rounds)
        # A few more points like the heaviest may be waiting, which a standard error cannot know.
        error = (STANDARD_ERRORS * unit * math.sqrt(variance) + 2 * heaviest) / draws
        if value and error <= state.budget.tolerance * min(value, 0.05):
            break
        size = min(2 * draws // REPLICATES, _KEPT_FLOATS // 4 // (state.dimension + EXTRA_LEVELS))
        size = 1 << max(size.bit_length() - 1, 0)
    if not value:
        return Integral(0.0, min(3 / max(draws, 1), 1.0), sampler.name)
    return Integral(float(value), float(error), sampler.name, pooled(samples).scaled_to(value))


def _round(
    sampler: PointSampler, proposal: Mixture, size: int, copies: int, rng: np.random.Generator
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
