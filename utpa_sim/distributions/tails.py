"""How far into its tails a computed law can be believed."""

import numpy as np

from utpa_sim.distributions.piecewise import Law

FAR = 1e-3  # a tail with less probability than this is checked, and has to be right to within 5 %
FARTHEST = 1e-15  # the standard laws are tabulated out to 1e-17
_AGREEMENT = 0.03
_LEVELS = np.geomspace(4 * FAR, FARTHEST, 160)

Limits = tuple[float, float]  # the least probability that holds in the lower tail, and in the upper


def of_samples(count: float) -> float:
    """The limit for independent draws: 5 % is two standard errors of 1,600 of them."""
    return 1600 / count


def agreed_limits(law: Law, other: Law, least: float) -> Limits:
    """How far two computations of one law agree all the way, but no further than `least`."""
    return max(_agreed(law, other), least), max(_agreed(law.mirror, other.mirror), least)


def _agreed(law: Law, other: Law) -> float:
    # Two computations may round the position of a point mass differently.
    points = law.ppf(_LEVELS)
    points += 4 * np.spacing(np.abs(points)) * law.is_discrete
    ours = law.cdf(points)
    differs = ~(np.abs(other.cdf(points) - ours) < _AGREEMENT * ours)
    return 2 * float(_LEVELS[differs][0]) if differs.any() else 0.0
