"""A law's values at many levels of probability, for designs and random draws."""

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.loops import quantiles as loops
from utpa_sim.loops.compiling import accelerated
from utpa_sim.support import Floats


def quantiles(law: Law, levels: Floats) -> Floats:
    """The values at levels from 0 up to 1, of any shape. An undefined share is NaN, and lies at the top."""
    if law.undefined:
        levels = levels / (1 - law.undefined)
    return _look_up(law.knots, law.below, levels.ravel()).reshape(levels.shape)


@accelerated(loops.look_up)
@np.errstate(all="ignore")
def _look_up(knots: Floats, below: Floats, levels: Floats) -> Floats:
    k = np.minimum(np.searchsorted(below, levels, "right"), len(below) - 1) - 1
    values = knots[k] + (knots[k + 1] - knots[k]) * ((levels - below[k]) / (below[k + 1] - below[k]))
    return np.where(levels < 1, values, np.nan)
