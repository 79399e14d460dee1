"""Parallel lines through the space of a stage's sources, one through each point of a Sobol design."""

import math
from typing import Any

import numpy as np

from utpa_sim.distributions.cells import SINGLE_CELL, Cells
from utpa_sim.engine import sobol, threads
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.influence import Direction
from utpa_sim.engine.intervals import Cover, cover
from utpa_sim.engine.margins import Margins
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run
from utpa_sim.engine.stage import Stage
from utpa_sim.support import Floats

_BLOCK = 2**16  # cells


class Lines:
    """`count` lines along the direction, each with the same mass."""

    def __init__(
        self, stage: Stage, sources: list[Source], direction: Direction, count: int, seed: int
    ) -> None:
        self.stage, self.sources, self.direction, self.count = stage, sources, direction, count
        # The design's dimensions: the other sources, then the normal directions across a combination.
        across = [Source(sources[k].law) for k in direction.places[1:]]
        self.margins = Margins([sources[k] for k in direction.others] + across, count, follow_tails=False)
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
            return _cover(values[stage.root], cells, 1 / self.count)

        is_large = self.count * (length - 2) >= threads.FEWEST_CELLS
        parallel = is_large and self.count >= 4 * step and step * length >= _BLOCK // 4
        return [*threads.in_order(cover_block, range(0, self.count, step), parallel)]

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


def _across(unit: list[float], normals: list[Floats]) -> list[Floats]:
    """Standard normal points at right angles to a unit vector, by the reflection that takes it to an axis."""
    first, *rest = unit
    projection: Any = sum(weight * row for weight, row in zip(rest, normals, strict=True))
    reflected = [
        row - weight / (1 + abs(first)) * projection for weight, row in zip(rest, normals, strict=True)
    ]
    return [-math.copysign(1, first) * projection, *reflected]


def _cover(values: Floats, cells: Cells, line_mass: float) -> Cover:
    """The lines as the columns of a grid. They are not each other's neighbours, so their stencil is zero."""
    padded = np.empty((len(values), values.shape[1] + 2))
    padded[:, 1:-1] = values
    padded[:, 0] = padded[:, -1] = values[:, 0]
    axis = np.zeros((4, padded.shape[1]))
    axis[0, 1:-1] = line_mass
    return cover(padded, SINGLE_CELL.masses, cells, Cells(axis[1], axis[0], axis[1], axis[1:], False))
