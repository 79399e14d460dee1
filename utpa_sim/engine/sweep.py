"""Computes a stage of many sources by sweeping its most influential direction at each point of a design.

Along each line the law is found as on a grid. What the design has to average is then a smooth CDF, where a
plain design averages a step, and Sobol points converge much faster on what is smooth.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions import laws
from utpa_sim.distributions.cells import SINGLE_CELL, Cells, quantise
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import strata
from utpa_sim.engine import sobol
from utpa_sim.engine.compression import Binning, Cover, cover, law_of_covers, pooled
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import Stage, StageResult
from utpa_sim.engine.program import FEWEST_CELLS, WORKING_FLOATS, in_order, lifetimes, run
from utpa_sim.engine.sizes import point_count
from utpa_sim.engine.sobol import Margins
from utpa_sim.support import Floats

_MOST_SOURCES = 40
_BLOCK = 2**16  # cells
_MOST_FAR_EFFECT = 30.0  # in variances; a normal source that is the only one has 24
_TRIAL_R, _TRIAL_LINES = 64, 16  # below this r, a trial would take as long as the sweep

_PROBE_POINTS = 32  # for each source, in finding the direction
_FAR_LEVELS = np.logspace(-5, -15, 6)


class Direction(NamedTuple):
    """One source, or a combination of normal ones, which is itself a standard normal."""

    places: list[int]  # of its sources among the stage's, the most influential first
    weights: list[float]  # a unit vector over them
    others: list[int]  # the remaining places, the most influential first
    effect: float  # the variance that it moves
    total_effect: float  # the sum of that over all sources


class Lines:
    """`count` lines along the direction, each with the same mass."""

    def __init__(
        self, stage: Stage, sources: list[Source], direction: Direction, count: int, seed: int
    ) -> None:
        self.stage, self.sources, self.direction, self.count = stage, sources, direction, count
        # The design's dimensions: the other sources, then the normal directions across a combination.
        across = [Source(sources[k].law) for k in direction.places[1:]]
        self.margins = Margins([sources[k] for k in direction.others] + across, count)
        self.design = sobol.design(len(sources) - 1, count, seed)

    def covers(self, cells: Cells) -> list[Cover]:
        """The intervals of mass when every line is cut into these cells, in blocks of lines."""
        stage, length = self.stage, len(cells.masses)
        expiry, step = None, self.count
        if self.count * length * len(stage.operations) * stage.width > 4 * _BLOCK:
            expiry, floats_held = lifetimes(stage.operations, [stage.root])
            room = min(_BLOCK, WORKING_FLOATS // floats_held) // length
            step = min(self.design.block, 1 << max(0, room.bit_length() - 1))

        def cover_block(start: int) -> Cover:
            points, _ = self.margins.at(self.design.ranks(start, step)[:, None])
            values = self._values(points, cells.positions[:, None])
            run(stage.operations, values, 2, expiry)
            return _cover_lines(values[stage.root], cells, 1 / self.count)

        is_large = self.count * (length - 2) >= FEWEST_CELLS
        parallel = is_large and self.count >= 4 * step and step * length >= _BLOCK // 4
        return [*in_order(cover_block, range(0, self.count, step), parallel)]

    def _values(self, points: list[Floats], along: Floats) -> dict[Node, Any]:
        """The leaves' values, with a row for each cell and a column for each line."""
        places, weights, others = self.direction[:3]
        leaves = self.stage.leaves
        values = {leaves[k]: row for k, row in zip(others, points, strict=False)}
        if len(places) == 1:
            values[leaves[places[0]]] = self.sources[places[0]].placed(along)
            return values
        for k, weight, across in zip(places, weights, _across(weights, points[len(others) :]), strict=True):
            source = self.sources[k]
            values[leaves[k]] = source.placed(across) + (source.scale * weight) * along
        return values


def on_lines(stage: Stage, sources: list[Source], r: int, binning: Binning, seed: int) -> StageResult | None:
    """None if the stage is not smooth, or no direction stands out."""
    if not _suits(stage, sources):
        return None
    direction = main_direction(stage, sources)
    if direction is None:
        return None
    cells = _choose_cells(stage, sources, direction, r, is_check=seed % 2 == 1)
    if cells is None:
        return None
    budget = point_count(stage, r)
    count = max(1 << round(math.log2(budget / len(cells.masses))), min(4 * r, 4096))
    covers = Lines(stage, sources, direction, count, seed).covers(cells)
    if _is_irregular(covers) or (r < _TRIAL_R and _turns_often(covers)):
        return None
    atoms = len(cells.masses) - 2
    method = f"Sobol design of {count:,} lines × {atoms} in {len(sources)} dimensions"
    law = law_of_covers(covers, max(8 * r, 256), binning)
    return StageResult(law, method, round(budget ** (1 / 3)) + 8, 2 / count)


def _suits(stage: Stage, sources: list[Source]) -> bool:
    """Whether the stage is continuous, and cheap enough for the trials that a sweep needs."""
    if stage.has_jumps or not stage.is_cheap or not 2 < len(sources) <= _MOST_SOURCES:
        return False
    return not any(s.law.is_discrete or s.law.undefined or s.law.has_rare_outcomes for s in sources)


def _choose_cells(
    stage: Stage, sources: list[Source], direction: Direction, r: int, is_check: bool
) -> Cells | None:
    """The cells along each line, or None if a sweep would not pay.

    A check of another result gets twice the cells, so that an error of the cells shows too.
    """
    place = direction.places[0]
    law = sources[place].law
    if law.is_uniform and stage.is_affine_in(place):
        return quantise(law, 1, 1.0)  # one interval is exact, so even a weak source is worth sweeping
    # A weak direction smooths too little to pay for its cells, of which a large r needs more.
    share = min(direction.effect / direction.total_effect, 1 - 1e-6)
    if share < (0.3 if r < 256 else 0.4) or (r >= 128 and _has_long_tails(stage, sources, direction)):
        return None
    # The other sources blur the cells' shapes, so the more the direction dominates, the more cells it needs.
    wanted = (2.2 if law.is_uniform else 4) * min(r, 512) ** 0.5 * (share / (1 - share)) ** 0.2
    most = (256 if r >= 1024 else 128) << is_check  # the rest of the budget has to go on lines
    size = min(max(1 << round(math.log2(wanted)), 4) << is_check, most)
    lightest = 1.0 if law.is_uniform else min(8 / r**2, 1.0) / (1 if r < 512 else 64)  # of the tails' cells
    if r < _TRIAL_R:
        return quantise(law, size, lightest)
    trial = Lines(stage, sources, direction, _TRIAL_LINES, seed=0)
    return _refined(trial, law, size, most, lightest, tolerance=0.05 / r * math.sqrt(direction.total_effect))


def _has_long_tails(stage: Stage, sources: list[Source], direction: Direction) -> bool:
    """Whether a long tail lies across the lines. A plain design has more points, and catches more of it."""
    effects = _far_effects(stage, sources, 1e-6)
    effects[direction.places] *= 1 - np.square(direction.weights)  # the rest lies along the lines
    return not (effects < _MOST_FAR_EFFECT * direction.total_effect).all()


def _refined(trial: Lines, law: Law, size: int, most: int, lightest: float, tolerance: float) -> Cells | None:
    """Doubles the cells until, along a few lines, far finer ones give the same mean and sd."""
    fine = pooled(trial.covers(quantise(law, 16 * size, lightest / 16)))
    while size <= most and not _is_irregular([fine]):
        cells = quantise(law, size, lightest)
        coarse = pooled(trial.covers(cells))
        if abs(coarse.mean - fine.mean) + abs(coarse.variance**0.5 - fine.variance**0.5) < tolerance:
            return cells
        size *= 2
    return None


def _is_irregular(covers: list[Cover]) -> bool:
    """Whether lines have flat or undefined stretches, whose edges every line's cells would misplace alike."""
    return sum(each.point_mass + each.undefined_mass for each in covers) > 1e-6


def _turns_often(covers: list[Cover]) -> bool:
    """Whether the cells are too coarse: the function turns round in many, which leaves them no width."""
    lows, highs, masses = covers[0].intervals
    return masses[lows == highs].sum() > 0.1 * covers[0].mass


@np.errstate(all="ignore")
def main_direction(stage: Stage, sources: list[Source]) -> Direction | None:
    """The direction in which the value varies most. None if it is constant, or not finite at some points."""
    changes = _changes(
        stage, [source.placed(strata(source.law, _PROBE_POINTS)) for source in sources], _shuffled
    )
    # Jansen's total effects
    effects = (np.einsum("ij,ij->i", changes, changes) / (2 * _PROBE_POINTS)).tolist()
    total = sum(effects)
    if not 0 < total < math.inf:
        return None
    first, *others = order = sorted(range(len(sources)), key=effects.__getitem__, reverse=True)
    normal = laws.normal()
    normals = [k for k in order if sources[k].law is normal]
    # A combination costs more to sweep than one source, since it reaches more of the operations.
    if sum(effects[k] for k in normals) > 1.3 * effects[first]:
        slopes = np.einsum("ij,ij->i", changes, _slope_weights(len(sources)))[normals].tolist()
        linear_effect = sum(slope * slope for slope in slopes)
        if linear_effect > 1.3 * effects[first]:
            weights = [slope / math.sqrt(linear_effect) for slope in slopes]
            return Direction(normals, weights, [k for k in order if k not in normals], linear_effect, total)
    return Direction([first], [1.0], others, effects[first], total)


@np.errstate(all="ignore")
def _far_effects(stage: Stage, sources: list[Source], tail: float) -> Floats:
    """For each source, the mean squared change in the value when it is moved this far into its tails."""
    levels = np.array([tail, 1 - tail])
    tables = [s.placed(np.append(strata(s.law, _PROBE_POINTS), s.law.ppf(levels))) for s in sources]
    return np.mean(_changes(stage, tables, _far) ** 2, axis=1)


@np.errstate(all="ignore")
def far_shares(stage: Stage, sources: list[Source]) -> Floats:
    """For each source, roughly the share of the variance that its far tails hold: 0.0002 if it is normal."""
    usual = np.nansum(_far_effects(stage, sources, 0.16)) / 2
    return np.fmax.reduce([tail * _far_effects(stage, sources, tail) for tail in _FAR_LEVELS]) / usual


def _shuffled(ranks: Any) -> Any:
    """New ranks, uncorrelated with the old and the same for every source, so that equal sources tie."""
    return (7 * ranks + 9) % _PROBE_POINTS


def _far(ranks: Any) -> Any:
    return _PROBE_POINTS + ranks % 2


def _changes(stage: Stage, tables: list[Floats], move: Callable[[Any], Any]) -> Floats:
    """For each source, how the value changes at each point when that source alone moves in its table."""
    rows = _moved_in_turn(len(tables), move)
    values = {leaf: table.take(row) for leaf, table, row in zip(stage.leaves, tables, rows, strict=True)}
    run(stage.operations, values, 1)
    outputs = values[stage.root].reshape(-1, _PROBE_POINTS)
    return outputs[1:] - outputs[0]


def _base_ranks(dimensions: int) -> Any:
    return sobol.design(dimensions, _PROBE_POINTS, 0).ranks(0, _PROBE_POINTS).astype(np.intp)


@lru_cache(maxsize=32)
def _moved_in_turn(dimensions: int, move: Callable[[Any], Any]) -> list[Any]:
    """Each source's ranks over a base design, and then over a copy for each source with its row moved."""
    base = _base_ranks(dimensions)[:, None]
    is_moved = np.eye(dimensions, dimensions + 1, 1, dtype=bool)[:, :, None]
    return [*np.where(is_moved, move(base), base).reshape(dimensions, -1)]


@lru_cache(maxsize=32)
def _slope_weights(dimensions: int) -> Floats:
    """These turn a normal source's row of changes into its slope, on the scale of the effects' roots."""
    table, base = strata(laws.normal(), _PROBE_POINTS), _base_ranks(dimensions)
    steps = table[_shuffled(base)] - table[base]
    return steps / np.sqrt(2 * _PROBE_POINTS * np.sum(steps * steps, axis=1, keepdims=True))


def _across(unit: list[float], normals: list[Floats]) -> list[Floats]:
    """Standard normal points at right angles to a unit vector, by the reflection that takes it to an axis."""
    first, *rest = unit
    projection: Any = sum(weight * row for weight, row in zip(rest, normals, strict=True))
    reflected = [
        row - weight / (1 + abs(first)) * projection for weight, row in zip(rest, normals, strict=True)
    ]
    return [-math.copysign(1, first) * projection, *reflected]


def _cover_lines(values: Floats, cells: Cells, line_mass: float) -> Cover:
    """The lines as the columns of a grid. They are not each other's neighbours, so their stencil is zero."""
    padded = np.empty((len(values), values.shape[1] + 2))
    padded[:, 1:-1] = values
    padded[:, 0] = padded[:, -1] = values[:, 0]
    axis = np.zeros((4, padded.shape[1]))
    axis[0, 1:-1] = line_mass
    return cover(padded, SINGLE_CELL.masses, cells, Cells(axis[1], axis[0], axis[1], axis[1:], False))
