"""A law's values at many levels of probability, for designs and random draws."""

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.loops import quantiles as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.support import Floats

_MOST_KEPT = 2**16  # strata that stay with their law


def quantiles(law: Law, levels: Floats) -> Floats:
    """The values at levels from 0 up to 1, of any shape. An undefined share is NaN, and lies at the top."""
    if law.undefined:
        levels = levels / (1 - law.undefined)
    return _look_up(law.knots, law.below, levels.ravel()).reshape(levels.shape)


def strata(law: Law, n: int) -> Floats:
    """A value for each of n equally likely strata, in order."""
    values = law.derived.get(n)
    if values is not None:
        return values
    is_kept = n <= _MOST_KEPT
    # In a heavy tail the outermost stratum's mean lies far beyond most of its mass.
    if is_kept and n >= 256 and law.range_in_sds < 100 and not (law.undefined or law.is_point.any()):
        values = _means(law, n)
    else:
        levels = np.arange(0.5, n) / (n * (1 - law.undefined))
        values = np.interp(levels, law.below, law.knots, right=np.nan)
    if is_kept:
        values.setflags(write=False)
        law.derived[n] = values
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
