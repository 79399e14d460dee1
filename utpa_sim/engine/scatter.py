"""Laws from values at scattered points."""

from typing import Any

import numpy as np

from utpa_sim.distributions.piecewise import NOWHERE, Law, blend, moments_of
from utpa_sim.engine.program import undefined_share
from utpa_sim.support import Floats


def _finite(values: Floats, weights: Floats | None) -> tuple[Floats, Any, float]:
    """The finite values, their weights, and the share of the others."""
    finite = np.isfinite(values)
    if weights is None:
        return values[finite], None, undefined_share(int(finite.sum()), len(values))
    return (
        values[finite],
        weights[finite],
        undefined_share(float(weights[finite].sum()), float(weights.sum())),
    )


def empirical(values: Floats, weights: Floats | None = None) -> Law:
    """The finite values as point masses."""
    values, weights, undefined = _finite(values, weights)
    return Law.of_points(values, weights, undefined) if len(values) else NOWHERE


def interpolated(all_values: Floats, all_weights: Floats | None, bins: int) -> Law:
    """A CDF through the sorted values. A value that recurs is a point mass."""
    values, weights, undefined = _finite(all_values, all_weights)
    if weights is None:
        values, weights = np.sort(values), np.ones(len(values))
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    # A design is symmetric, and floats are finite, so a few equal values are only chance.
    recurring = np.unique(values[7:][values[7:] == values[:-7]])
    is_point = np.zeros(len(values), bool)
    if len(recurring):
        is_point = recurring[np.searchsorted(recurring[:-1], values)] == values
    rest, masses = values[~is_point], weights[~is_point]
    if len(rest) < 32:
        return empirical(all_values, all_weights)
    share = masses.sum() / weights.sum()
    masses /= masses.sum()
    ranks = np.round(np.sin(np.linspace(0, np.pi / 2, bins + 1)) ** 2 * (len(rest) - 1)).astype(np.intp)
    # A step far longer than the eight on either side is a gap, whose ends must be knots.
    around = (rest[8:-9] - rest[:-17]) + (rest[17:] - rest[9:-8])
    leaps = np.flatnonzero(np.diff(rest)[8:-8] / 8 > around) + 8
    ranks = np.unique(np.concatenate((ranks, leaps, leaps + 1)))
    ranks = ranks[np.append(True, np.diff(rest[ranks]) > 0)]
    # Each value gives half its mass to either side, but none to a gap or beyond the ends.
    to_left = masses / 2
    to_left[leaps], to_left[leaps + 1], to_left[0] = masses[leaps], 0.0, 0.0
    between = np.add.reduceat(masses, ranks[:-1]) - to_left[ranks[:-1]]
    between[:-1] += to_left[ranks[1:-1]]
    law = Law(rest[ranks], between, moments_of(rest, masses, 0.0), undefined)
    if not len(recurring):
        return law
    return blend([law, Law.of_points(values[is_point], weights[is_point], undefined)], [share, 1 - share])
