"""Computes a stage of many sources by sweeping its most influential direction at each point of a design.

Along each line the law is found as on a grid. What the design has to average is then a smooth CDF, where a
plain design averages a step, and Sobol points converge much faster on what is smooth.
"""

import math

import numpy as np

from utpa_sim.distributions.cells import Cells, quantise
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.binning import Binning
from utpa_sim.engine.graph import Source
from utpa_sim.engine.influence import Direction, far_effects, main_direction
from utpa_sim.engine.intervals import Cover, law_of_covers, pooled
from utpa_sim.engine.lines import Lines
from utpa_sim.engine.sizes import design_points
from utpa_sim.engine.stage import Outcome, Stage

_MOST_SOURCES = 40
_MOST_FAR_EFFECT = 30.0  # in variances; a normal source that is the only one has 24
_TRIAL_R, _TRIAL_LINES = 64, 16  # below this r, a trial would take as long as the sweep


def on_lines(stage: Stage, sources: list[Source], r: int, binning: Binning, seed: int) -> Outcome | None:
    """None if the stage is not smooth, or no direction stands out."""
    if not _suits(stage, sources):
        return None
    direction = main_direction(stage, sources)
    if direction is None:
        return None
    cells = _choose_cells(stage, sources, direction, r, is_check=seed % 2 == 1)
    if cells is None:
        return None
    budget = design_points(stage, r)
    count = max(1 << round(math.log2(budget / len(cells.masses))), min(4 * r, 4096))
    covers = Lines(stage, sources, direction, count, seed).covers(cells)
    if _is_irregular(covers) or (r < _TRIAL_R and _turns_often(covers)):
        return None
    atoms = len(cells.masses) - 2
    method = f"Sobol design of {count:,} lines × {atoms} in {len(sources)} dimensions"
    law = law_of_covers(covers, max(8 * r, 256), binning)
    return Outcome(law, method, round(budget ** (1 / 3)) + 8, 2 / count)


def _suits(stage: Stage, sources: list[Source]) -> bool:
    """Whether the stage is continuous, and cheap enough for the trials that a sweep needs."""
    if stage.has_jumps or not stage.is_cheap or not 2 < len(sources) <= _MOST_SOURCES:
        return False
    return not any(source.law.is_discrete or source.law.undefined for source in sources)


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
    """Lines are fewer than a plain design's points, so they miss more of a tail that lies across them."""
    effects = far_effects(stage, sources)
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
    """Cells would misplace the edge of a flat or undefined stretch in the same way on every line."""
    return sum(each.point_mass + each.undefined_mass for each in covers) > 1e-6


def _turns_often(covers: list[Cover]) -> bool:
    """A cell in which the function turns round has no width. Too many, and the cells are too coarse."""
    lows, highs, masses = covers[0].intervals
    return masses[lows == highs].sum() > 0.1 * covers[0].mass
