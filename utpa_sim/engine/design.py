"""Evaluates expressions at scattered points, Sobol or random, and makes laws of the values."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import UNDEFINED, Law, blend, moments_of
from utpa_sim.distributions.quantiles import quantiles
from utpa_sim.engine import poles, sobol
from utpa_sim.engine.graph import Node, Source, is_opaque
from utpa_sim.engine.plan import TRACKED_LEAVES, Stage, StageResult
from utpa_sim.engine.program import (
    WORKING_FLOATS,
    discrete_valued,
    in_order,
    lifetimes,
    run,
    undefined_share,
)
from utpa_sim.engine.sizes import TAILS_R, design_shape
from utpa_sim.engine.sobol import Margins
from utpa_sim.engine.sweep import far_shares
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, generator

_FAR_SHARE, _BEFORE_POLES = 1e-3, 1e-9


class Sampler(NamedTuple):
    """`draw(start, count)` gives a block of points, and is called in order. `place` may run on any thread."""

    draw: Callable[[int, int], Any]
    place: Callable[[Any], list[Floats]]  # from what was drawn to the values of every leaf


def random_sampler(sources: Sequence[Source], seed: Any) -> Sampler:
    rng = generator(seed)
    is_normal = [source.law is laws.normal() for source in sources]

    def draw(start: int, count: int) -> list[Floats]:
        return [rng.standard_normal(count) if normal else rng.random(count) for normal in is_normal]

    def place(rows: list[Floats]) -> list[Floats]:
        return [
            source.placed(row if normal else quantiles(source.law, row))
            for source, row, normal in zip(sources, rows, is_normal, strict=True)
        ]

    return Sampler(draw, place)


def sobol_sampler(sources: Sequence[Source], seed: Any, strata: int = 2**sobol.BITS) -> Sampler:
    """With as many strata as points, every source takes exactly its evenly spaced quantiles."""
    levels = sobol.level_stream(len(sources), seed, strata)
    return Sampler(lambda start, count: levels(count), partial(_at_levels, sources))


def _at_levels(sources: Sequence[Source], rows: Floats) -> list[Floats]:
    return [source.placed(quantiles(source.law, row)) for source, row in zip(sources, rows, strict=True)]


def at_points(
    outputs: Sequence[Node],
    leaves: list[Node],
    operations: list[Node],
    sampler: Sampler,
    n: int,
    layers: int = 1,
) -> Floats:
    """One row for each output, at those points where every condition holds.

    With several layers, the sampler places arrays of shape (layers, count) or (1, count).
    """
    expiry, floats_held = lifetimes(operations, outputs)
    room = WORKING_FLOATS // (layers * (floats_held + 2 * len(leaves)))
    step = min(sobol.LONGEST_BLOCK // layers, 1 << max(0, room.bit_length() - 1))

    def evaluate(block: tuple[int, Any]) -> list[Floats]:
        count, drawn = block
        shape = (layers, count) if layers > 1 else (count,)
        values = dict(zip(leaves, sampler.place(drawn), strict=True))
        holds = run(operations, values, len(shape), expiry)
        rows = [values[output] for output in outputs]
        rows = [row if row.shape == shape else np.broadcast_to(row, shape) for row in rows]
        return [row.ravel() if holds is None else row[np.broadcast_to(holds, shape)] for row in rows]

    spans = ((start, min(step, n - start)) for start in range(0, n, step))
    blocks = ((count, sampler.draw(start, count)) for start, count in spans)
    # With short arrays the interpreter's lock is the bottleneck, so threads would not help.
    parallel = (
        n >= 4 * step and step * layers >= sobol.LONGEST_BLOCK // 4 and not any(map(is_opaque, operations))
    )
    results, filled = np.empty((len(outputs), n * layers)), 0
    for rows in in_order(evaluate, blocks, parallel):
        for result, row in zip(results, rows, strict=True):
            result[filled : filled + len(row)] = row
        filled += len(row)
    return results[:, :filled]


def probe(stage: Stage, sources: list[Source], nodes: list[Node], n: int) -> Floats:
    """A row of values at n Sobol points for each of these functions of the stage's leaves."""
    known = {*stage.leaves, *stage.operations}
    operations = [*stage.operations, *(node for node in nodes if node not in known)]
    ranks = sobol.design(len(sources), n, 0).ranks  # cached, since every row of a long sum may ask
    sampler = Sampler(lambda start, count: (ranks(start, count) + 0.5) / n, partial(_at_levels, sources))
    return at_points(nodes, stage.leaves, operations, sampler, n)


def on_design(stage: Stage, sources: list[Source], r: int, seed: int) -> StageResult:
    """The law of the root's values over a Sobol design. This suits any stage, but converges slowly."""
    layers, n = design_shape(stage, r)
    weighted = _needing_weights(stage, sources, r)
    # Many points around a pole that is too distant to count would let it swamp the variance.
    least_tail = _BEFORE_POLES if weighted and poles.divisors_in(stage.operations) else 0.0
    margins = Margins(sources, n * layers, weighted, least_tail)
    sampler = _design_sampler(margins, stage.light_leaves() if layers > 1 else [], layers, seed)
    # The weight is one more leaf, so that it is dropped along with a point that breaks a condition.
    weight = [Node(np.ones, ())] if weighted else []
    rows = at_points([stage.root, *weight], stage.leaves + weight, stage.operations, sampler, n, layers)
    values, weights = rows[0], rows[1] if weighted else None
    if len(values) < 100:
        raise UncertaintyError(
            f"the condition never holds, or is too rare: {len(values)} of {n * layers:,} points met it"
        )
    discrete = [leaf for leaf, source in zip(stage.leaves, sources, strict=True) if source.law.is_discrete]
    if (discrete or stage.has_jumps) and stage.root in discrete_valued(stage.operations, discrete):
        law = empirical(values, weights)
    else:
        law = interpolated(values, weights, r)
    method = f"Sobol design of {n * layers:,} points in {len(sources)} dimensions"
    return StageResult(
        law, method, round((len(values) / layers**0.5) ** (1 / 3)) + 8, 200 * layers / len(values)
    )


def _needing_weights(stage: Stage, sources: list[Source], r: int) -> list[int]:
    """The places of the sources with rare outcomes, or with tails that matter beyond a design's reach."""
    chosen = np.array([source.law.has_rare_outcomes for source in sources])
    if stage.is_cheap and len(sources) <= TRACKED_LEAVES:
        if r >= TAILS_R:
            chosen |= far_shares(stage, sources) > _FAR_SHARE
    else:  # trials would cost too much, so the laws alone decide
        chosen |= [source.law.range_in_sds > (10 if len(sources) <= 3 else 100) for source in sources]
    return [k for k in np.flatnonzero(chosen).tolist() if sources[k].law.variance]


def _design_sampler(margins: Margins, light: list[int], layers: int, seed: int) -> Sampler:
    """Places the sources' values, and then the points' weights if they have any."""
    n = margins.n // layers

    def place(ranks: sobol.Ranks) -> list[Floats]:
        rows = [*ranks[:, None]] if layers > 1 else [*ranks]
        for turn, k in enumerate(light):
            # Over the layers, the light sources step through a small lattice that each point shifts.
            rows[k] = (rows[k] + np.arange(layers)[:, None] * (1, 7, 3, 5)[turn % 4] * n) % margins.n
        values, weights = margins.at(rows)
        return values if weights is None else [*values, weights]

    return Sampler(sobol.design(len(margins.sources), n, seed, margins.n).ranks, place)


def _finite(values: Floats, weights: Floats | None) -> tuple[Floats, Any, float]:
    """The finite values, their weights, and the share of the others."""
    finite = np.isfinite(values)
    if finite.all() and len(values):
        return values, weights, 0.0
    if weights is None:
        return values[finite], None, undefined_share(int(finite.sum()), len(values))
    defined = weights[finite]
    return values[finite], defined, undefined_share(float(defined.sum()), float(weights.sum()))


def empirical(values: Floats, weights: Floats | None = None) -> Law:
    """The finite values as point masses."""
    values, weights, undefined = _finite(values, weights)
    return Law.of_points(values, weights, undefined) if len(values) else UNDEFINED


def interpolated(all_values: Floats, all_weights: Floats | None, r: int) -> Law:
    """A CDF through the sorted values. A value that recurs is a point mass."""
    bins = 4 * max(r, 64)
    values, weights, undefined = _finite(all_values, all_weights)
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    # A design is symmetric, and floats are finite, so a few equal values are only chance.
    recurs = values[7:] == values[:-7]
    if not recurs.any() and len(values) >= 32:
        return _through_sorted(values, weights, bins, undefined)
    is_point = np.isin(values, np.unique(values[7:][recurs]))
    if np.count_nonzero(~is_point) < 32:
        return empirical(all_values, all_weights)
    weights = np.ones(len(values)) if weights is None else weights
    spread = _through_sorted(values[~is_point], weights[~is_point], bins, undefined)
    points = Law.of_points(values[is_point], weights[is_point], undefined)
    share = weights[~is_point].sum() / weights.sum()
    return blend([spread, points], [share, 1 - share])


@np.errstate(over="ignore", invalid="ignore")
def _through_sorted(values: Floats, weights: Floats | None, bins: int, undefined: float) -> Law:
    """Knots at about `bins` of the values, which lie closer in rank towards the ends."""
    ranks, gaps = _knot_ranks(len(values), bins), _gaps(values)
    if weights is not None:
        ranks = np.union1d(ranks, _tail_ranks(weights))
        gaps = np.union1d(gaps, _steps_to_rare_values(values, weights))
    if len(gaps):
        ranks = np.unique(np.concatenate((ranks, gaps, gaps + 1)))
    knots = values[ranks]
    if not (rises := knots[1:] > knots[:-1]).all():
        ranks = ranks[np.append(True, rises)]
    if weights is None:
        between, own, total = np.diff(ranks) - 1.0, np.ones(len(ranks)), len(values)
    else:  # summed piece by piece, since a running sum would round a rare outcome away
        own, total = weights[ranks], weights.sum()
        between = np.add.reduceat(weights, ranks)[:-1] - own[:-1]
    # A knot's value gives half its mass to either side, but none to a gap or beyond the ends.
    upwards = own / 2
    if len(gaps):
        upwards -= own / 2 * (np.isin(ranks, gaps).astype(float) - np.isin(ranks, gaps + 1))
    upwards[0], upwards[-1] = own[0], 0.0
    masses = between + upwards[:-1] + (own - upwards)[1:]
    masses /= masses.sum()
    moments = (
        (float(values.mean()), float(values.var()))
        if weights is None
        else moments_of(values, weights / total)
    )
    return Law(values[ranks], masses, moments, undefined, False)


@lru_cache(maxsize=32)
def _knot_ranks(count: int, bins: int) -> Any:
    return np.unique(np.round(np.sin(np.linspace(0, np.pi / 2, bins + 1)) ** 2 * (count - 1)).astype(np.intp))


def _tail_ranks(weights: Floats) -> Any:
    """Ranks at geometric steps of each tail's weight, and their neighbours: one point may hold much."""
    levels = np.geomspace(1e-18, 0.01, 200) * weights.sum()
    lower, upper = (np.searchsorted(np.cumsum(side), levels) for side in (weights, weights[::-1]))
    ranks = np.append(lower, len(weights) - 1 - upper)
    return np.clip(ranks[:, None] + [-1, 0, 1], 0, len(weights) - 1)


@np.errstate(over="ignore", invalid="ignore")
def _gaps(values: Floats) -> Any:
    """The ranks after which comes a step far longer than the eight on either side together."""
    # Such a step stands out among steps of four values too, which are quicker to look through.
    coarse = values[4::4] - values[:-4:4]
    suspects = np.flatnonzero(coarse[1:-1] / 8 > coarse[:-2] + coarse[2:]) + 1
    if not len(suspects):
        return suspects
    k = (4 * suspects[:, None] + np.arange(4)).ravel()
    k = k[(k >= 8) & (k < len(values) - 9)]
    around = (values[k] - values[k - 8]) + (values[k + 9] - values[k + 1])
    return k[(values[k + 1] - values[k]) / 8 > around]


@np.errstate(over="ignore", invalid="ignore")
def _steps_to_rare_values(values: Floats, weights: Floats) -> Any:
    """The ranks after which comes one of the longest steps, from a heavy point to a light one or back."""
    count = min(256, len(values) // 4)
    k = np.argpartition(np.diff(values), -count)[-count:]
    return k[np.maximum(weights[k], weights[k + 1]) > 16 * np.minimum(weights[k], weights[k + 1])]
