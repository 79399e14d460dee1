"""Evaluates expressions at scattered points: a low-discrepancy design, or random draws."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from utpa_sim.distributions import laws
from utpa_sim.distributions.quantiles import quantiles
from utpa_sim.engine import scatter
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, takes_steps
from utpa_sim.engine.sizes import design_shape
from utpa_sim.engine.stage import Outcome, Stage
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.support import Floats, generator

MOST_DIMENSIONS = 21_201  # of SciPy's Sobol sequence

# Gives the next `count` values of every source.
Draw = Callable[[int], list[Floats]]


def _quantiles(source: Source, levels: Floats) -> Floats:
    return source.placed(quantiles(source.law, levels))


def random_draws(sources: Sequence[Source], seed: Any) -> Draw:
    rng = generator(seed)
    return lambda count: [
        source.loc + source.scale * rng.standard_normal(count)
        if source.law is laws.normal()
        else _quantiles(source, rng.random(count))
        for source in sources
    ]


def _sobol_levels(dimensions: int, seed: Any, strata: int) -> Callable[[int], Floats]:
    """Scrambled Sobol points, a row for each dimension, each moved to the middle of its stratum."""
    from scipy.stats import qmc

    if dimensions > MOST_DIMENSIONS:
        raise TooLargeError(f"{dimensions:,} sources are entangled; the limit is {MOST_DIMENSIONS:,}")
    sequence = qmc.Sobol(dimensions, rng=generator(seed))

    def levels(count: int) -> Floats:
        # SciPy warns about a first request that is not a power of two.
        if sequence.num_generated == 0 and count & (count - 1):
            points = np.vstack((sequence.random(1), sequence.random(count - 1)))
        else:
            points = sequence.random(count)
        return (np.floor(np.ascontiguousarray(points.T) * strata) + 0.5) / strata

    return levels


def sobol_draws(sources: Sequence[Source], seed: Any, strata: int = 2**30) -> Draw:
    """With as many strata as points, every source takes exactly its evenly spaced quantiles."""
    levels = _sobol_levels(len(sources), seed, strata)
    return lambda count: [*map(_quantiles, sources, levels(count))]


def at_points(
    outputs: Sequence[Node], leaves: list[Node], operations: list[Node], draw: Draw, n: int, layers: int = 1
) -> Floats:
    """One row for each output, at those points where every condition holds.

    With several layers, `draw` gives arrays of shape (layers, count) or (1, count).
    """
    expiry, held = lifetimes(operations, outputs)
    room = WORKING_FLOATS // (layers * (held + 2 * len(leaves)))
    step = min(2**15 // layers, 1 << max(0, room.bit_length() - 1))
    results, filled = np.empty((len(outputs), n * layers)), 0
    for start in range(0, n, step):
        count = min(step, n - start)
        shape = (layers, count) if layers > 1 else (count,)
        values = dict(zip(leaves, draw(count), strict=True))
        kept = run(operations, values, len(shape), expiry)
        for row, output in zip(results, outputs, strict=True):
            block = np.broadcast_to(values[output], shape)
            block = block.ravel() if kept is None else block[np.broadcast_to(kept, shape)]
            row[filled : filled + len(block)] = block
        filled += len(block)
    return results[:, :filled]


def _weighted(
    stage: Stage, sources: list[Source], layers: int, n: int, seed: int
) -> tuple[Floats, Floats | None]:
    """The root's values over a design that visits the long tails more often, and the weights that undo that.

    Every weight makes the integrand rougher, so with many sources only the heaviest tails get one.
    """
    ranges = [0.0 if source.law.is_discrete else source.law.range_in_sds for source in sources]
    enough, most = (10.0, 3) if len(sources) <= 3 else (40.0, 3 if len(sources) <= 12 else 0)
    warped = sorted((k for k in range(len(sources)) if ranges[k] > enough), key=lambda k: -ranges[k])[:most]
    levels = _sobol_levels(len(sources), seed, n * layers)
    light = stage.light_leaves() if layers > 1 else []

    def draw(count: int) -> list[Floats]:
        rows = [*levels(count)[:, None]] if light else [*levels(count)]
        for place, k in enumerate(light):
            # Over the layers, the light sources step through a small lattice that each point shifts.
            rows[k] = (rows[k] + np.arange(layers)[:, None] * (1, 7, 3, 5)[place % 4] / layers) % 1
        weights = np.ones(count)
        for k in warped:
            weights = weights * (6 * rows[k] * (1 - rows[k]))
            rows[k] = rows[k] * rows[k] * (3 - 2 * rows[k])
        values = [_quantiles(s, row.ravel()).reshape(row.shape) for s, row in zip(sources, rows, strict=True)]
        return [*values, weights]

    weight = Node(np.ones, ())
    values, weights = at_points(
        [stage.root, weight], [*stage.leaves, weight], stage.operations, draw, n, layers
    )
    return values, weights if warped else None


def on_design(stage: Stage, sources: list[Source], r: int, seed: int) -> Outcome:
    layers, n = design_shape(stage, r)
    values, weights = _weighted(stage, sources, layers, n, seed)
    if len(values) < 100:
        raise UncertaintyError(
            f"the condition never holds, or is too rare: {len(values)} of {n * layers:,} points met it"
        )
    discrete = [leaf for leaf, source in zip(stage.leaves, sources, strict=True) if source.law.is_discrete]
    if takes_steps(stage.operations, discrete, stage.root):
        law = scatter.empirical(values, weights)
    else:
        law = scatter.interpolated(values, weights, 4 * max(r, 64))
    method = f"Sobol design of {n * layers:,} points in {len(sources)} dimensions"
    return Outcome(law, method, round((len(values) / layers**0.5) ** (1 / 3)) + 8)
