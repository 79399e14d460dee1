"""Evaluates expressions at scattered points: a Sobol design, or random draws."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions import laws
from utpa_sim.distributions.quantiles import quantiles
from utpa_sim.engine import scatter, sobol, threads
from utpa_sim.engine.graph import Node, Source, is_opaque
from utpa_sim.engine.margins import Margins
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run, takes_steps
from utpa_sim.engine.sizes import TAILS_R, design_shape
from utpa_sim.engine.stage import Outcome, Stage
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, generator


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


def sobol_sampler(sources: Sequence[Source], seed: Any, strata: int = 2**30) -> Sampler:
    """With as many strata as points, every source takes exactly its evenly spaced quantiles."""
    levels = sobol.level_stream(len(sources), seed, strata)

    def place(rows: Floats) -> list[Floats]:
        return [source.placed(quantiles(source.law, row)) for source, row in zip(sources, rows, strict=True)]

    return Sampler(lambda start, count: levels(count), place)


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
    # Short arrays keep the interpreter busy, and then threads only queue for it.
    parallel = (
        n >= 4 * step and step * layers >= sobol.LONGEST_BLOCK // 4 and not any(map(is_opaque, operations))
    )
    results, filled = np.empty((len(outputs), n * layers)), 0
    for rows in threads.in_order(evaluate, blocks, parallel):
        for result, row in zip(results, rows, strict=True):
            result[filled : filled + len(row)] = row
        filled += len(row)
    return results[:, :filled]


def on_design(stage: Stage, sources: list[Source], r: int, seed: int) -> Outcome:
    """The law of the root's values over a Sobol design. This suits any stage, but converges slowly."""
    layers, n = design_shape(stage, r)
    margins = Margins(sources, n * layers, follow_tails=r >= TAILS_R or not stage.is_cheap)
    sampler = _design_sampler(margins, stage.light_leaves() if layers > 1 else [], layers, seed)
    # The weight is one more leaf, so that it is dropped along with a point that breaks a condition.
    weight = [Node(np.ones, ())] if margins.long_tailed else []
    rows = at_points([stage.root, *weight], stage.leaves + weight, stage.operations, sampler, n, layers)
    values, weights = rows[0], rows[1] if margins.long_tailed else None
    if len(values) < 100:
        raise UncertaintyError(
            f"the condition never holds, or is too rare: {len(values)} of {n * layers:,} points met it"
        )
    discrete = [leaf for leaf, source in zip(stage.leaves, sources, strict=True) if source.law.is_discrete]
    if (discrete or stage.has_jumps) and takes_steps(stage.operations, discrete, stage.root):
        law = scatter.empirical(values, weights)
    else:
        law = scatter.interpolated(values, weights, 4 * max(r, 64))
    method = f"Sobol design of {n * layers:,} points in {len(sources)} dimensions"
    return Outcome(law, method, round((len(values) / layers**0.5) ** (1 / 3)) + 8, 200 * layers / len(values))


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
