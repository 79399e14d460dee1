"""A law's quantiles: at many levels of probability, or at normal scores z = Φ⁻¹(F(x)).

Scores keep the precision of both tails.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from utpa_sim.compiling import accelerated
from utpa_sim.distributions import laws, loops
from utpa_sim.distributions.piecewise import Law, blend
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

_MOST_CACHED = 2**16  # the most strata that are cached on a law

LARGEST_SCORE = 37.5  # beyond this score, a tail's probability underflows
_TABULATED = 8.0  # up to this score, the knots of a standard law follow its formulas
TABLE_END = 12
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


def quantiles(law: Law, levels: Floats) -> Floats:
    """The values at levels from 0 up to 1, of any shape. An undefined share is NaN, and lies at the top."""
    if law.undefined:
        levels = levels / max(1 - law.undefined, 1e-300)
    return _look_up(law.knots, law.below, levels.ravel()).reshape(levels.shape)


def strata(law: Law, n: int) -> Floats:
    """A value for each of n equally likely strata, in order."""
    values = law.cache.get(n)
    if values is not None:
        return values
    is_cached = n <= _MOST_CACHED
    # In a heavy tail the outermost stratum's mean lies far beyond most of its mass.
    if is_cached and n >= 256 and law.range_in_sds < 100 and not (law.undefined or law.is_point.any()):
        values = _means(law, n)
    else:
        levels = np.arange(0.5, n) / (n * (1 - law.undefined))
        values = np.interp(levels, law.below, law.knots, right=np.nan)
    if is_cached:
        values.setflags(write=False)
        law.cache[n] = values
    return values


def _means(law: Law, n: int) -> Floats:
    """Each stratum's mean, from the integral of the quantile function."""
    levels, centred = np.arange(n + 1) / n, law.knots - law.mean
    at_knots = np.append(0.0, np.cumsum(np.diff(law.below) * (centred[:-1] + centred[1:]) / 2))
    k = np.searchsorted(law.below, levels, "right") - 1
    at_levels = (
        at_knots[k] + (levels - law.below[k]) * (centred[k] + np.interp(levels, law.below, centred)) / 2
    )
    return np.clip(law.mean + n * np.diff(at_levels), law.knots[0], law.knots[-1])


@accelerated(loops.look_up)
@np.errstate(all="ignore")
def _look_up(knots: Floats, below: Floats, levels: Floats) -> Floats:
    k = np.minimum(np.searchsorted(below, levels, "right"), len(below) - 1) - 1
    values = knots[k] + (knots[k + 1] - knots[k]) * ((levels - below[k]) / (below[k + 1] - below[k]))
    return np.where(levels < 1, values, np.nan)


def quantiles_at(law: Law, scores: Floats, exact: bool = False) -> Floats:
    """The law's values at these scores. An undefined share is NaN, and lies at the top.

    The law's formulas, if it has any, serve beyond its knots. With `exact` they serve everywhere: that is
    slower, and matters only between points that are closer than the knots, about 0.002 in score.
    """
    if law is laws.normal():
        return scores
    if law.undefined:
        levels = special.ndtr(scores) / max(1 - law.undefined, 1e-300)
        return np.where(levels <= 1, law.ppf(np.minimum(levels, 1)), np.nan)
    tails, lower = special.ndtr(-np.abs(scores)), scores <= 0
    values = np.empty(np.shape(scores))
    values[lower] = law.ppf(tails[lower])
    values[~lower] = -law.mirror.ppf(tails[~lower])
    if law.exact_quantiles is not None:
        wanted = exact | (np.abs(scores) > _TABULATED)
        for quantile, side in zip(law.exact_quantiles, (lower & wanted, ~lower & wanted), strict=True):
            if side.any():
                with np.errstate(all="ignore"):
                    found = quantile(tails[side])
                values[side] = np.where(np.isfinite(found), found, values[side])
    return values


def interpolated_quantiles(law: Law, scores: Floats, steps: int) -> Floats:
    """As `quantiles_at` within ±`TABLE_END`, from a table that needs no search, with `steps` in each unit."""
    if ("scores", steps) not in law.cache:
        table = quantiles_at(law, np.linspace(-TABLE_END, TABLE_END, 2 * TABLE_END * steps + 1))
        law.cache["scores", steps] = table, np.diff(table)
    table, rises = law.cache["scores", steps]
    places = (scores + TABLE_END) * steps
    below = places.astype(np.intp)
    return table.take(below, mode="clip") + (places - below) * rises.take(below, mode="clip")


def normal_mass(low: Any, high: Any) -> Any:
    """P(low < z < high), to full relative precision however narrow or far out the interval is."""
    low, high = np.clip(low, -40.0, 40.0), np.clip(high, -40.0, 40.0)
    middle, half_width = (low + high) / 2, (high - low) / 2
    # A difference of tails cancels in a narrow interval, which is where quadrature is exact.
    nodes = np.multiply.outer(half_width, _GAUSS_NODES) + np.expand_dims(middle, -1)
    narrow = half_width * np.sum(np.exp(-nodes * nodes / 2) * _GAUSS_WEIGHTS, -1) / math.sqrt(2 * math.pi)
    wide = special.ndtr(half_width - np.abs(middle)) - special.ndtr(-half_width - np.abs(middle))
    return np.where(half_width * (1 + np.abs(middle)) < 0.02, narrow, wide)[()]


def truncated(law: Law, intervals: Sequence[tuple[float, float]]) -> Law:
    """The law given that its score lies in one of these disjoint intervals, whose ends may be infinite."""
    if law.undefined:
        raise UncertaintyError("a distribution with an undefined share cannot be truncated")
    lows, highs = np.clip(np.reshape(intervals, (-1, 2)), -LARGEST_SCORE, LARGEST_SCORE).T
    masses = normal_mass(lows, highs)
    if not masses.sum() > 0:
        raise UncertaintyError("the condition never holds, or is too rare to resolve")
    held = masses > 0
    steps = max(64, 8192 // int(held.sum()))
    parts = [_between(law, low, high, steps) for low, high in zip(lows[held], highs[held], strict=True)]
    return parts[0] if len(parts) == 1 else blend(parts, masses[held] / masses.sum())


def _between(law: Law, low: float, high: float, steps: int) -> Law:
    if law.exact_quantiles is None:
        return _cut(law, low, high)
    # Stop where the density has fallen by e⁻³⁸ from its highest in the interval, as a whole normal's does.
    end = math.sqrt(min(max(0.0, low), high) ** 2 + 76)
    scores = np.linspace(max(low, -end), min(high, end), steps + 1)
    knots = np.maximum.accumulate(quantiles_at(law, scores, exact=True))
    masses = normal_mass(scores[:-1], scores[1:])
    if knots[0] == knots[-1]:
        return Law.of_points(knots[:1])
    return laws.continuous(knots, masses / masses.sum(), None)


def _cut(law: Law, low: float, high: float) -> Law:
    """The part of a law that is exactly its knots, as a uniform or a discrete one is."""
    if low + high > 0:  # probabilities near 0 have more digits than those near 1
        return _cut(law.mirror, -high, -low).mirror
    first, last = special.ndtr([low, high])
    masses = np.diff(np.clip(law.below, first, last))
    # An end that was meant to fall between two point masses may miss by a rounding error.
    masses[law.is_point & (masses < 1e-12 * min(last, 1e6 * (last - first)))] = 0.0
    if not masses.any():
        return Law.of_points(law.ppf(np.array([last])))
    start, stop = np.flatnonzero(masses)[[0, -1]] + [0, 1]
    knots = np.clip(law.knots[start : stop + 1], *law.ppf(np.array([first, last])))
    return Law(knots, masses[start:stop] / masses.sum())
