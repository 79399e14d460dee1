"""The law of any SciPy distribution of one variable."""

import math
import threading
import warnings
from typing import Any

import numpy as np
from scipy import special

from utpa_sim.distributions.laws import continuous, tabulate
from utpa_sim.distributions.piecewise import Law
from utpa_sim.errors import TooLargeError, UncertaintyError

_MOST_POINTS = 2**21
_silencing = threading.RLock()  # the warning filters are global, so two threads must not swap them at once
_SLOW_QUANTILES = {"rv_generic", "rv_continuous", "ksone_gen", "kstwo_gen"}


def is_scipy(value: Any) -> bool:
    return hasattr(value, "cdf") and (hasattr(value, "ppf") or hasattr(value, "icdf"))


def of_scipy(frozen: Any) -> Law:
    """A frozen distribution such as `stats.gamma(2)`, or a new-style one such as `stats.Normal()`."""
    if not is_scipy(frozen) or isinstance(frozen, type):
        raise UncertaintyError(f"expected a SciPy distribution of one variable, not {frozen!r:.60}")
    ppf, isf = (frozen.ppf, frozen.isf) if hasattr(frozen, "ppf") else (frozen.icdf, frozen.iccdf)
    family = getattr(frozen, "dist", frozen)
    with _silencing, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            median = ppf(0.5)
        except TypeError:
            raise UncertaintyError(
                "give the SciPy distribution its parameters, as in stats.gamma(2)"
            ) from None
        if np.ndim(median):
            raise UncertaintyError("the SciPy distribution has array parameters: make one source for each")
        if not np.isfinite(median):
            raise UncertaintyError("the SciPy distribution's parameters are not valid")
        if hasattr(family, "xk"):
            return Law.of_points(family.xk + float(frozen.support()[0] - family.xk[0]), family.pk)
        if _is_a(family, "rv_discrete") and family is not frozen:
            return _shifted_lattice(frozen)
        if _is_discrete(frozen, median):
            return _lattice(frozen, float(median))
        if getattr(getattr(family, "_ppf", None), "__qualname__", "").split(".")[0] in _SLOW_QUANTILES:
            return _from_cdf(frozen)
        return tabulate(ppf, isf)


def _is_a(value: object, class_name: str) -> bool:
    """SciPy does not export the base classes of its newer distributions."""
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _is_discrete(frozen: Any, median: float) -> bool:
    # The newer continuous distributions have a pmf too, and on transformed ones it recurses without end.
    if _is_a(frozen, "ContinuousDistribution") or _is_a(frozen, "Mixture"):
        return False
    return hasattr(frozen, "pmf") and frozen.pmf(median) > 0


def _shifted_lattice(frozen: Any) -> Law:
    """SciPy's pmf is 0 wherever k + loc − loc rounds to something other than k, so shift afterwards."""
    count, options = frozen.dist.numargs, dict(frozen.kwds)
    loc = options.pop("loc", frozen.args[count] if len(frozen.args) > count else 0.0)
    unshifted = frozen.dist(*frozen.args[:count], **options)
    return _lattice(unshifted, float(unshifted.ppf(0.5))).scaled(float(loc), 1.0)


def _lattice(frozen: Any, median: float) -> Law:
    """A discrete distribution on unit steps. The window doubles until the mass outside is negligible."""
    low, high = (float(end) for end in frozen.support())
    radius = 64
    while True:
        points = np.arange(max(low, median - radius), min(high, median + radius) + 1)
        masses = frozen.pmf(points)
        outside = 1 - masses.sum()
        rim = max(masses[0] if points[0] > low else 0, masses[-1] if points[-1] < high else 0)
        if (rim < 1e-18 and outside < 1e-6) or 2 * radius >= _MOST_POINTS:
            break
        radius *= 2
    if outside > 1e-5:
        raise TooLargeError(f"the discrete distribution spreads over more than {_MOST_POINTS:,} values")
    law = Law.of_points(points, np.where(masses > 1e-18, masses, 0.0))
    lost = float(outside) if outside > 1e-12 else 1e-17  # any less is rounding error
    law.cut_off = lost if law.knots[0] > low else 0.0, lost if law.knots[-1] < high else 0.0
    return law


def _from_cdf(frozen: Any) -> Law:
    """Where SciPy finds each quantile by a slow search, take a few and fill in with the CDF."""
    coarse = []
    for q in special.ndtr(np.linspace(-5.5, 5.5, 45)):
        try:
            coarse.append(float(frozen.ppf(q)))
        except (ValueError, RuntimeError):  # the search can fail far in a tail
            continue
    corners = np.unique([value for value in coarse if math.isfinite(value)])
    knots = np.interp(np.arange(32 * len(corners) - 31) / 32, np.arange(len(corners)), corners)
    below = np.fmax.accumulate(np.clip(frozen.cdf(knots), 0, 1))
    masses = np.diff(below)
    if not masses.sum() > 1 - 1e-4:
        raise UncertaintyError("SciPy could not compute this distribution's quantiles")
    law = continuous(knots, masses, None)
    law.cut_off = float(below[0]), 1 - float(below[-1])
    return law
