"""Finds the direction in which a stage's value varies most, from a few dozen points for each source."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from utpa_sim.distributions import laws
from utpa_sim.distributions.quantiles import strata
from utpa_sim.engine import sobol
from utpa_sim.engine.graph import Source
from utpa_sim.engine.program import run
from utpa_sim.engine.stage import Stage
from utpa_sim.support import Floats

_POINTS = 32
_FAR_LEVELS = np.array([1e-6, 1 - 1e-6])


class Direction(NamedTuple):
    """One source, or a combination of normal ones, which is itself a standard normal."""

    places: list[int]  # of its sources among the stage's, the most influential first
    weights: list[float]  # a unit vector over them
    others: list[int]  # the remaining places, the most influential first
    effect: float  # the variance that it moves
    total_effect: float  # the sum of that over all sources


@np.errstate(all="ignore")
def main_direction(stage: Stage, sources: list[Source]) -> Direction | None:
    """None if the value is constant, or is not finite at some of the points."""
    changes = _changes(stage, [source.placed(strata(source.law, _POINTS)) for source in sources], _shuffled)
    effects = (np.einsum("ij,ij->i", changes, changes) / (2 * _POINTS)).tolist()  # Jansen's total effects
    total = sum(effects)
    if not 0 < total < math.inf:
        return None
    first, *others = order = sorted(range(len(sources)), key=effects.__getitem__, reverse=True)
    normal = laws.normal()
    normals = [k for k in order if sources[k].law is normal]
    # A combination is dearer to sweep than one source, since it reaches more of the operations.
    if sum(effects[k] for k in normals) > 1.3 * effects[first]:
        slopes = np.einsum("ij,ij->i", changes, _slope_weights(len(sources)))[normals].tolist()
        linear_effect = sum(slope * slope for slope in slopes)
        if linear_effect > 1.3 * effects[first]:
            weights = [slope / math.sqrt(linear_effect) for slope in slopes]
            return Direction(normals, weights, [k for k in order if k not in normals], linear_effect, total)
    return Direction([first], [1.0], others, effects[first], total)


@np.errstate(all="ignore")
def far_effects(stage: Stage, sources: list[Source]) -> Floats:
    """For each source, the mean squared change in the value when it is moved far into its tails."""
    tables = [
        source.placed(np.append(strata(source.law, _POINTS), source.law.ppf(_FAR_LEVELS)))
        for source in sources
    ]
    return np.mean(_changes(stage, tables, _far) ** 2, axis=1)


def _shuffled(ranks: Any) -> Any:
    """Uncorrelated with the ranks, and the same for every source, so that equal sources tie."""
    return (7 * ranks + 9) % _POINTS


def _far(ranks: Any) -> Any:
    return _POINTS + ranks % 2


def _changes(stage: Stage, tables: list[Floats], move: Callable[[Any], Any]) -> Floats:
    """For each source, how the value changes at each point when that source alone moves in its table."""
    rows = _moved_in_turn(len(tables), move)
    values = {leaf: table.take(row) for leaf, table, row in zip(stage.leaves, tables, rows, strict=True)}
    run(stage.operations, values, 1)
    outputs = values[stage.root].reshape(-1, _POINTS)
    return outputs[1:] - outputs[0]


def _base_ranks(dimensions: int) -> Any:
    return sobol.design(dimensions, _POINTS, 0).ranks(0, _POINTS).astype(np.intp)


@lru_cache(maxsize=32)
def _moved_in_turn(dimensions: int, move: Callable[[Any], Any]) -> list[Any]:
    """Each source's ranks over a base design, and then over a copy for each source with its row moved."""
    base = _base_ranks(dimensions)[:, None]
    is_moved = np.eye(dimensions, dimensions + 1, 1, dtype=bool)[:, :, None]
    return [*np.where(is_moved, move(base), base).reshape(dimensions, -1)]


@lru_cache(maxsize=32)
def _slope_weights(dimensions: int) -> Floats:
    """These turn a normal source's row of changes into its slope, on the scale of the effects' roots."""
    table, base = strata(laws.normal(), _POINTS), _base_ranks(dimensions)
    steps = table[_shuffled(base)] - table[base]
    return steps / np.sqrt(2 * _POINTS * np.sum(steps * steps, axis=1, keepdims=True))
