"""Summarises the rows of a template, each by the quickest method that agrees with a coarser run of itself."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from utpa_sim.analysis.arrays import shared_design
from utpa_sim.analysis.arrays.lines import along_lines
from utpa_sim.analysis.arrays.shared_design import AXIS_SCORES, CENTRE
from utpa_sim.analysis.arrays.templates import Template
from utpa_sim.distributions.arrays import MEAN, NEVER_DEFINED, QUANTILES, SCORES, SD, SUMMARY_SIZE, spread_of
from utpa_sim.distributions.quantiles import quantiles_at
from utpa_sim.engine import poles, sobol
from utpa_sim.engine.graph import STEP
from utpa_sim.engine.program import discrete_valued
from utpa_sim.support import Floats

# How many lines, the points on each, and the greatest excess (see `_probe`) that they can be trusted with.
_LINES = ((4, 11, 0), (8, 19, 4), (16, 29, 6), (64, 41, 10), (256, 57, 30), (1024, 71, 100))
_DESIGNS = (2**12, 2**14, 2**16)
_BLOCK = 2**14  # values, which fit a processor's cache
# In sds, between two runs of which the finer is at least twice as accurate. Far quantiles lie far apart.
_MOMENT_TOLERANCE, _TOLERANCES = 0.0033, 0.01 * np.maximum(np.abs(SCORES) / 2, 0.85) ** 3
_IS_OPTIONAL = np.abs(SCORES) > 2.25  # quantiles that can be left to the engine
_MEDIAN = QUANTILES.start + len(SCORES) // 2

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
    is_wild |= template.root in discrete_valued(template.operations, [*discrete, *template.constants])
    for methods in (_by_lines(template, gradients, most_curved), _by_designs(template)):
        is_open = np.isnan(summaries[:, [SD, _MEDIAN]]).any(axis=1) & ~(is_wild | is_missing)
        _settle(summaries, np.flatnonzero(is_open), methods, excess)
    summaries[np.isnan(summaries[:, [SD, _MEDIAN]]).any(axis=1)] = np.nan
    summaries[is_missing] = NEVER_DEFINED
    return summaries


def _by_lines(template: Template, gradients: Floats, most_curved: Rows) -> Iterator[Method]:
    has_jumps = any(node.kind >= STEP for node in template.operations)
    has_atoms = any(source.law.is_point.any() for source in template.sources)
    if not (has_jumps or has_atoms) and len(template.sources) <= len(sobol.LATTICE_STEPS):
        for count, length, most_excess in _LINES:
            method = partial(along_lines, template, gradients, most_curved, count, length)
            yield method, count * length, most_excess


def _by_designs(template: Template) -> Iterator[Method]:
    for seed, n in enumerate(_DESIGNS):
        values, weights = shared_design.design_for(template.sources, n, range(len(template.sources)), seed)
        yield partial(_on_design, template, values, weights), n, np.inf


@np.errstate(all="ignore")
def _settle(summaries: Floats, rows: Rows, methods: Iterable[Method], excess: Floats) -> None:
    """Fills in each row's moments, and its quantiles, from the first method that agrees with the last."""
    coarser = None
    for method, points, most_excess in methods if len(rows) else ():
        finer = _in_blocks(method, points, rows)
        if coarser is not None:
            differences, is_trusted = np.abs(finer - coarser), ~(excess[rows] > most_excess)
            agree = is_trusted & (differences[:, [MEAN, SD]].max(axis=1) <= _MOMENT_TOLERANCE * finer[:, SD])
            summaries[rows[agree], : QUANTILES.start] = finer[agree, : QUANTILES.start]
            holds = differences[:, QUANTILES] <= _TOLERANCES * spread_of(finer)[:, None]
            agree = is_trusted & (holds | _IS_OPTIONAL).all(axis=1)
            summaries[rows[agree], QUANTILES] = np.where(holds, finer[:, QUANTILES], np.nan)[agree]
        # A finer run is worth making for a figure that is still wanted, and that this one could give.
        is_wanted = np.isnan(summaries[:, [SD, _MEDIAN]][rows])
        is_open = (is_wanted & ~np.isnan(finer[:, [SD, _MEDIAN]])).any(axis=1)
        rows, coarser = rows[is_open], finer[is_open]
        if not len(rows):
            break


def _in_blocks(method: Callable[[Rows], Floats], points: int, rows: Rows) -> Floats:
    size = max(_BLOCK // points, 1)
    return np.vstack([method(rows[start : start + size]) for start in range(0, len(rows), size)])


def _on_design(template: Template, values: list[Floats], weights: Floats, rows: Rows) -> Floats:
    return np.array([shared_design.summarise(row, weights) for row in template.at(rows, values)[0]])


@np.errstate(all="ignore")
def _probe(template: Template, probes: list[Floats], rows: Rows) -> Floats:
    """For each row: is it missing, may it lack moments, its excess, its most curved source and its gradient.

    The excess is how far the sources take it from its tangent, in sds: any one at 5 in score, or 40 times all
    of them at 2. Two runs with few lines could agree and both miss that.
    """
    divisors = [node for node in poles.divisors_in(template.operations) if node not in template.constants]
    values, *others = np.broadcast_arrays(*template.at(rows, probes, divisors))
    doubts = [shared_design.may_lack_variance(values), *map(shared_design.may_vanish, others)]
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
    excess = np.maximum(far.max(axis=1), 40 * near.sum(axis=1)) / np.linalg.norm(gradients, axis=1)
    # Something that only two sources bring about together shows off the axes.
    off_axes = np.abs(shared_design.off_axes(values) - values[:, CENTRE, None]).max(axis=1)
    gain = off_axes / np.abs(changes[..., 2:-2]).max(axis=2).sum(axis=1)
    excess = np.where(gain > 2, np.fmax(excess, 10 + gain / 8), excess)
    is_missing = ~np.isfinite(values).any(axis=1)
    return np.column_stack((is_missing, np.any(doubts, axis=0), excess, most_curved, gradients))
