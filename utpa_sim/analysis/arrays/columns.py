"""Summarises the rows of a template, each by the quickest method that agrees with a coarser run of itself."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from utpa_sim.analysis.arrays import shared_design
from utpa_sim.analysis.arrays.lines import along_lines
from utpa_sim.analysis.arrays.shared_design import AXIS_SCORES, CENTRE
from utpa_sim.analysis.arrays.templates import Template
from utpa_sim.distributions.arrays import (
    MEAN,
    NEVER_DEFINED,
    SCORES,
    SD,
    SUMMARY_SIZE,
    UNDEFINED_SHARE,
    spread_of,
)
from utpa_sim.distributions.quantiles import quantiles_at
from utpa_sim.engine import poles, sobol
from utpa_sim.engine.graph import STEP
from utpa_sim.engine.program import discrete_valued
from utpa_sim.support import Floats

# How many lines, the points on each, and the greatest excess (see `_probe`) that they can be trusted with.
_LINES = ((4, 11, 0), (8, 19, 4), (16, 29, 6), (64, 41, 10), (256, 41, 30), (1024, 47, 100))
_DESIGNS = (2**12, 2**14, 2**16)
_BLOCK = 2**14  # values, which fit a processor's cache
_TOLERANCE = 0.01  # sds, between two runs, of which the finer is at least twice as accurate
# The far quantiles lie far apart, and so may differ more.
_TOLERANCES = _TOLERANCE * np.append([1] * 3, np.maximum(np.abs(SCORES) / 2, 1) ** 3)
_IS_OPTIONAL = np.append([False] * 3, np.abs(SCORES) > 2.2)  # quantiles that can be left to the engine


Rows = np.ndarray
Method = tuple[Callable[[Rows], Floats], int, float]  # how, the points for a row, and the excess that it sees


def summaries_of(template: Template) -> Floats:
    """A summary for each row, or NaN for one that needs the engine."""
    summaries, sources = np.full((template.count, SUMMARY_SIZE), np.nan), template.sources
    discrete = [source for source in sources if source.law.is_discrete]
    scores = shared_design.probe_scores(sources)
    probes = [quantiles_at(source.law, row) for source, row in zip(sources, scores, strict=True)]
    found = _in_blocks(partial(_probe, template, probes), scores.shape[1], np.arange(template.count))
    is_missing, is_wild, excess = found[:, 0] > 0, found[:, 1] > 0, found[:, 2]
    most_curved, gradients = found[:, 3].astype(int), found[:, 4:].T
    summaries[is_missing] = NEVER_DEFINED
    if template.root in discrete_valued(template.operations, [*discrete, *template.constants]):
        return summaries
    for methods in (_by_lines(template, gradients, most_curved), _by_designs(template)):
        _settle(
            summaries, np.flatnonzero(np.isnan(summaries[:, UNDEFINED_SHARE]) & ~is_wild), methods, excess
        )
    return summaries


def _by_lines(template: Template, gradients: Floats, most_curved: Rows) -> Iterator[Method]:
    has_jumps = any(node.kind >= STEP for node in template.operations)
    has_atoms = any(source.law.is_point.any() for source in template.sources)
    if not (has_jumps or has_atoms) and len(template.sources) <= len(sobol.LATTICE_STEPS):
        for count, length, most_excess in _LINES:
            yield (
                partial(along_lines, template, gradients, most_curved, count, length),
                count * length,
                most_excess,
            )


def _by_designs(template: Template) -> Iterator[Method]:
    for seed, n in enumerate(_DESIGNS):
        values, weights = shared_design.design_for(template.sources, n, range(len(template.sources)), seed)
        yield partial(_on_design, template, values, weights), n, np.inf


def _settle(summaries: Floats, rows: Rows, methods: Iterable[Method], excess: Floats) -> None:
    """Fills in each row from the first method that agrees with the one before it."""
    coarser = None
    for method, points, most_excess in methods if len(rows) else ():
        finer = _in_blocks(method, points, rows)
        is_open = ~np.isnan(finer[:, SD])
        if coarser is not None:
            holds = _agreement(finer, coarser)
            agrees = (holds | _IS_OPTIONAL).all(axis=1) & ~(excess[rows] > most_excess)
            finer[~holds & agrees[:, None]] = np.nan
            summaries[rows[agrees]] = finer[agrees]
            is_open &= ~agrees
        rows, coarser = rows[is_open], finer[is_open]
        if not len(rows):
            break


@np.errstate(all="ignore")
def _agreement(finer: Floats, coarser: Floats) -> np.ndarray:
    """Which figures agree. The quantiles vouch for the undefined share."""
    differences = np.abs(finer - coarser)
    holds = differences <= _TOLERANCES * spread_of(finer)[:, None]
    holds[:, [MEAN, SD]] = differences[:, [MEAN, SD]] <= _TOLERANCE / 3 * finer[:, SD, None]
    holds[:, UNDEFINED_SHARE] = True
    return holds


def _in_blocks(method: Callable[[Rows], Floats], points: int, rows: Rows) -> Floats:
    size = max(_BLOCK // points, 1)
    return np.vstack([method(rows[start : start + size]) for start in range(0, len(rows), size)])


def _on_design(template: Template, values: list[Floats], weights: Floats, rows: Rows) -> Floats:
    return np.array([shared_design.summarise(row, weights) for row in template.at(rows, values)[0]])


@np.errstate(all="ignore")
def _probe(template: Template, probes: list[Floats], rows: Rows) -> Floats:
    """For each row: whether it is missing, whether it may lack moments, its excess, its most curved source
    and its gradient.

    The excess is how far the sources take it from its tangent, in sds: any one at 5 in score, or 40 times all
    of them at 2. Two runs with few lines could agree and both miss that.
    """
    divisors = [node for node in poles.divisors_in(template.operations) if node not in template.constants]
    values, *others = np.broadcast_arrays(*template.at(rows, probes, divisors))
    is_wild = np.any(
        [shared_design.may_lack_variance(values), *map(shared_design.may_vanish, others)], axis=0
    )
    changes = shared_design.along_axes(values - values[:, CENTRE, None])
    own = shared_design.along_axes(np.array([each - each[CENTRE] for each in probes])).diagonal().T
    gradients = (changes[..., CENTRE + 1] - changes[..., CENTRE - 1]) / 2
    tangents = gradients[..., None] * (2 * own / (own[:, CENTRE + 1] - own[:, CENTRE - 1])[:, None])
    across = 1 - gradients**2 / np.sum(gradients**2, axis=1, keepdims=True)  # the lines follow the rest
    far = np.abs(changes - tangents)[..., np.abs(AXIS_SCORES) == 5]
    near = np.abs(changes - gradients[..., None] * AXIS_SCORES)[..., np.abs(AXIS_SCORES) == 2]
    far, near = across * far.max(axis=2), across * near.max(axis=2)
    most_curved = near.argmax(axis=1)
    near[np.arange(len(rows)), most_curved] /= 8  # the lines are spread evenly along that source
    excess = np.maximum(far.max(axis=1), 40 * near.sum(axis=1))
    # Something that only two sources bring about together shows off the axes.
    on_axes = np.abs(changes[..., 2:-2]).max(axis=2).sum(axis=1)
    excess[np.abs(shared_design.off_axes(values) - values[:, CENTRE, None]).max(axis=1) > 2 * on_axes] = (
        np.inf
    )
    is_missing = ~np.isfinite(values).any(axis=1)
    return np.column_stack(
        (is_missing, is_wild, excess / np.linalg.norm(gradients, axis=1), most_curved, gradients)
    )
