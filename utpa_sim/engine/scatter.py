"""Laws from values at scattered points."""

from functools import lru_cache
from typing import Any

import numpy as np

from utpa_sim.distributions.piecewise import NOWHERE, Law, blend, moments_of
from utpa_sim.engine.program import undefined_share
from utpa_sim.support import Floats


def _finite(values: Floats, weights: Floats | None) -> tuple[Floats, Any, float]:
    """The finite values, their weights, and the share of the others."""
    finite = np.isfinite(values)
    if finite.all() and len(values):
        return values, weights, 0.0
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
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    # A design is symmetric, and floats are finite, so a few equal values are only chance.
    recurs = values[7:] == values[:-7]
    if not recurs.any() and len(values) >= 32:
        return _through_sorted(values, weights, bins, undefined)
    is_point = np.isin(values, np.unique(values[7:][recurs]))
    if np.count_nonzero(~is_point) < 32:
        return empirical(all_values, all_weights)
    weights = np.ones(len(values)) if weights is None else weights
    spread = _through_sorted(values[~is_point], weights[~is_point], bins, undefined)
    points = Law.of_points(values[is_point], weights[is_point], undefined)
    share = weights[~is_point].sum() / weights.sum()
    return blend([spread, points], [share, 1 - share])


def _through_sorted(values: Floats, weights: Floats | None, bins: int, undefined: float) -> Law:
    """Knots at about `bins` of the values, which lie closer in rank towards the ends."""
    ranks, gaps = _knot_ranks(len(values), bins), _gaps(values)
    if len(gaps):
        ranks = np.unique(np.concatenate((ranks, gaps, gaps + 1)))
    knots = values[ranks]
    if not (rises := knots[1:] > knots[:-1]).all():
        ranks = ranks[np.append(True, rises)]
    if weights is None:
        before, own, total = ranks, np.ones(len(ranks)), len(values)
    else:
        running = np.cumsum(weights)
        before, own, total = running[ranks] - weights[ranks], weights[ranks], running[-1]
    # A knot's value gives half its mass to either side, but none to a gap or beyond the ends.
    below = before + own / 2
    if len(gaps):
        below += own / 2 * (np.isin(ranks, gaps).astype(float) - np.isin(ranks, gaps + 1))
    below[0], below[-1] = 0.0, total
    masses = np.maximum(below[1:] - below[:-1], 0.0) / total
    moments = _moments(values) if weights is None else moments_of(values, weights / total, 0.0)
    return Law(values[ranks], masses, moments, undefined, False)


@lru_cache(maxsize=32)
def _knot_ranks(count: int, bins: int) -> Any:
    return np.unique(np.round(np.sin(np.linspace(0, np.pi / 2, bins + 1)) ** 2 * (count - 1)).astype(np.intp))


@np.errstate(over="ignore", invalid="ignore")
def _gaps(values: Floats) -> Any:
    """The ranks after which comes a step far longer than the eight on either side together."""
    # Such a step stands out among steps of four values too, which are quicker to look through.
    coarse = values[4::4] - values[:-4:4]
    suspects = np.flatnonzero(coarse[1:-1] / 8 > coarse[:-2] + coarse[2:]) + 1
    if not len(suspects):
        return suspects
    k = (4 * suspects[:, None] + np.arange(4)).ravel()
    k = k[(k >= 8) & (k < len(values) - 9)]
    around = (values[k] - values[k - 8]) + (values[k + 9] - values[k + 1])
    return k[(values[k + 1] - values[k]) / 8 > around]


@np.errstate(over="ignore", invalid="ignore")
def _moments(values: Floats) -> tuple[float, float]:
    # Measured from the median, so that a large offset costs no digits.
    median = values.item(len(values) // 2)
    offsets = values - median
    offset = float(offsets.sum()) / len(values)
    offsets *= offsets
    second_moment = float(offsets.sum()) / len(values)
    return median + offset, second_moment - offset * offset if second_moment < np.inf else np.inf
