"""Evaluates expressions at scattered points: a low-discrepancy design, or random draws."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from utpa_sim._support import Floats, compiled, generator
from utpa_sim.distributions import laws
from utpa_sim.distributions.table import Table, blend
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.grid import NOWHERE
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, undefined_share
from utpa_sim.errors import TooLargeError

MOST_DIMENSIONS = 21_201  # of SciPy's Sobol sequence

# Gives the next `count` values of every source.
Draw = Callable[[int], list[Floats]]


@compiled
def _guide(below: Floats) -> Any:
    """For each of 4,096 equal steps of probability, the segment in which it starts."""
    guide = np.empty(4097, np.int64)
    k = 0
    for step in range(4097):
        while k < len(below) - 2 and below[k + 1] <= step / 4096:
            k += 1
        guide[step] = k
    return guide


@compiled
def _look_up(levels: Floats, knots: Floats, below: Floats, guide: Any, defined: float) -> Floats:
    values = np.empty(len(levels))
    for i in range(len(levels)):
        level = levels[i] / defined
        if not level < 1:
            values[i] = np.nan
            continue
        step = int(level * 4096)
        k, length = guide[step], guide[step + 1] - guide[step] + 1
        while length > 1:
            half = length >> 1
            k += half * (below[k + half] <= level)
            length -= half
        values[i] = knots[k] + (knots[k + 1] - knots[k]) * ((level - below[k]) / (below[k + 1] - below[k]))
    return values


def _quantiles(source: Source, levels: Floats) -> Floats:
    table = source.table
    if 0 not in table.quantised:
        table.quantised[0] = _guide(table.below)
    values = _look_up(levels, table.knots, table.below, table.quantised[0], 1 - table.undefined)
    return source.loc + source.scale * values


def random_draws(sources: Sequence[Source], seed: Any) -> Draw:
    rng = generator(seed)
    return lambda count: [
        source.loc + source.scale * rng.standard_normal(count)
        if source.table is laws.normal()
        else _quantiles(source, rng.random(count))
        for source in sources
    ]


def sobol_draws(sources: Sequence[Source], seed: Any, strata: int = 2**30) -> Draw:
    """Scrambled Sobol points, each moved to the middle of its one of `strata` equal steps of probability.

    With as many strata as points, every source takes exactly its evenly spaced quantiles.
    """
    from scipy.stats import qmc

    if len(sources) > MOST_DIMENSIONS:
        raise TooLargeError(f"{len(sources):,} sources are entangled; the limit is {MOST_DIMENSIONS:,}")
    sequence = qmc.Sobol(len(sources), rng=generator(seed))

    def draw(count: int) -> list[Floats]:
        # SciPy warns about a first request that is not a power of two.
        if sequence.num_generated == 0 and count & (count - 1):
            points = np.vstack((sequence.random(1), sequence.random(count - 1)))
        else:
            points = sequence.random(count)
        levels = (np.floor(np.ascontiguousarray(points.T) * strata) + 0.5) / strata
        return [_quantiles(source, row) for source, row in zip(sources, levels, strict=True)]

    return draw


def at_points(
    outputs: Sequence[Node], leaves: list[Node], operations: list[Node], draw: Draw, n: int
) -> Floats:
    """One row for each output, at those of n points where every condition holds."""
    expiry, held = lifetimes(operations, outputs)
    step = min(2**15, 1 << max(0, (WORKING_FLOATS // (held + 2 * len(leaves))).bit_length() - 1))
    results, filled = np.empty((len(outputs), n)), 0
    for start in range(0, n, step):
        count = min(step, n - start)
        values = dict(zip(leaves, draw(count), strict=True))
        kept = run(operations, values, 1, expiry)
        stop = filled + (count if kept is None else int(kept.sum()))
        for row, output in zip(results, outputs, strict=True):
            row[filled:stop] = values[output] if kept is None else values[output][kept]
        filled = stop
    return results[:, :filled]


def empirical(values: Floats) -> Table:
    """The finite values as equal point masses."""
    defined = values[np.isfinite(values)]
    undefined = undefined_share(len(defined), len(values))
    return Table.of_points(defined, None, undefined) if len(defined) else NOWHERE


def interpolated(values: Floats, bins: int) -> Table:
    """A CDF through the sorted values. A value that recurs is a point mass."""
    defined = np.sort(values[np.isfinite(values)])
    undefined = undefined_share(len(defined), len(values))
    if len(defined) < 16:
        return empirical(values)
    # A design is symmetric, and floats are finite, so a few equal values are only chance.
    recurring = np.unique(defined[7:][defined[7:] == defined[:-7]])
    is_point = np.isin(defined, recurring) if len(recurring) else np.zeros(len(defined), bool)
    rest = defined[~is_point]
    if len(rest) < 16:
        return empirical(values)
    ranks = np.round(np.sin(np.linspace(0, np.pi / 2, bins + 1)) ** 2 * (len(rest) - 1)).astype(np.intp)
    gaps = np.diff(rest)
    leaps = np.flatnonzero(gaps[8:-8] > 8 * (rest[8:-9] - rest[:-17] + rest[17:] - rest[9:-8])) + 8
    ranks = np.unique(np.concatenate((ranks, leaps, leaps + 1)))
    ranks = ranks[np.append(True, np.diff(rest[ranks]) > 0)]
    below = (ranks + 0.5) / len(rest)
    below[0], below[-1] = 0.0, 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        moments = (float(rest.mean()), float(rest.var()))
    table = Table(rest[ranks], np.diff(below), moments, undefined)
    if not len(recurring):
        return table
    share = len(rest) / len(defined)
    return blend([table, Table.of_points(defined[is_point], None, undefined)], [share, 1 - share])
