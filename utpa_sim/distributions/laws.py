"""The laws of the standard distributions, and of any SciPy distribution of one variable."""

import math
import threading
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import special

from utpa_sim.distributions.piecewise import Curve, Law, blend
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.support import Floats

LARGEST_SHAPE = 1e9
_MOST_POINTS = 2**21
_silencing = threading.RLock()  # the warning filters are global, so two threads must not swap them at once
_SLOW_QUANTILES = {"rv_generic", "rv_continuous", "rv_discrete", "ksone_gen", "kstwo_gen"}


def tabulate(ppf: Curve, isf: Curve, moments: tuple[float, float] | None = None, half: int = 4096) -> Law:
    """Knots at even steps of the normal score, out to a tail of 1e-17 on each side."""
    tail = special.ndtr(np.linspace(-8.5, 0, half + 1))
    steps = np.diff(tail, prepend=0.0)[1:]
    knots = np.concatenate((ppf(tail), isf(tail[-2::-1]))).astype(np.float64)
    masses = np.concatenate((steps, steps[::-1]))
    # Far in a tail, a quantile function may overflow, stall or turn back: stop where it does.
    broken = np.flatnonzero(~(np.isfinite(np.diff(knots)) & (np.diff(knots) >= 0)) & (masses < 1e-9))
    first, last = broken[broken < half].max(initial=-1) + 1, broken[broken >= half].min(initial=2 * half)
    knots, masses = knots[first : last + 1], masses[first:last]
    if not np.isfinite(knots).all() or masses.sum() < 1 - 1e-6:
        raise UncertaintyError("the distribution's quantiles are not finite: check its parameters")
    law = continuous(np.maximum.accumulate(knots), masses, moments)
    law.exact_quantiles, law.cut_off = (ppf, isf), (tail.item(first), tail.item(2 * half - last))
    law.has_whole_moments = moments is not None
    return law


def continuous(knots: Floats, masses: Floats, moments: tuple[float, float] | None) -> Law:
    """Knots that round to the same number are no point mass, unless real probability sits there."""
    distinct = np.flatnonzero(np.diff(knots) > 0)
    if masses.sum() - masses[distinct].sum() > 1e-3:
        return blend([Law(knots, masses / masses.sum(), moments)], [1.0])
    merged = np.add.reduceat(masses, np.append(0, distinct[1:]))
    return Law(np.append(knots[distinct], knots[-1]), merged / merged.sum(), moments)


def _symmetric(ppf: Curve, variance: float, half: int = 4096) -> Law:
    return tabulate(ppf, lambda q: -ppf(q), (0.0, variance) if variance < math.inf else None, half)


@cache
def normal() -> Law:
    return _symmetric(special.ndtri, 1.0, half=16384)


@cache
def uniform() -> Law:
    return Law(np.array([0.0, 1.0]), np.ones(1))


@cache
def laplace() -> Law:
    return _symmetric(lambda q: np.log(2 * q), 2.0)


@cache
def exponential() -> Law:
    return tabulate(lambda q: -np.log1p(-q), lambda q: -np.log(q), (1.0, 1.0))


@cache
def arcsine() -> Law:
    return tabulate(lambda q: np.sin(np.pi / 2 * q) ** 2, lambda q: np.cos(np.pi / 2 * q) ** 2, (0.5, 0.125))


@lru_cache(maxsize=16)
def student_t(df: float) -> Law:
    return _symmetric(lambda q: special.stdtrit(df, q), df / (df - 2) if df > 2 else math.inf)


@lru_cache(maxsize=16)
def lognormal(sigma: float) -> Law:
    moments = (math.exp(sigma**2 / 2), math.expm1(sigma**2) * math.exp(sigma**2))
    return tabulate(
        lambda q: np.exp(sigma * special.ndtri(q)), lambda q: np.exp(-sigma * special.ndtri(q)), moments
    )


@lru_cache(maxsize=16)
def triangular(peak: float) -> Law:
    """On 0 to 1."""

    def ppf(q: Floats, peak: float) -> Floats:
        return np.where(q < peak, np.sqrt(q * peak), 1 - np.sqrt((1 - q) * (1 - peak)))

    moments = ((1 + peak) / 3, (1 - peak + peak**2) / 18)
    return tabulate(lambda q: ppf(q, peak), lambda q: 1 - ppf(q, 1 - peak), moments)


def is_scipy(value: Any) -> bool:
    has_quantiles = hasattr(value, "cdf") and (hasattr(value, "ppf") or hasattr(value, "icdf"))
    return has_quantiles and not hasattr(value, "units")  # as a result with a unit has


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
        if _searches_for_quantiles(family):
            return _from_cdf(frozen)
        return tabulate(ppf, isf)


def _searches_for_quantiles(family: Any) -> bool:
    return getattr(getattr(family, "_ppf", None), "__qualname__", "").split(".")[0] in _SLOW_QUANTILES


def quantile_function(family: Any) -> Callable[..., Floats]:
    """From normal scores and shape parameters to the family's quantiles; NaN for shapes not valid."""
    if _searches_for_quantiles(family):
        raise UncertaintyError(f"SciPy's quantiles of {family.name} are too slow for an uncertain shape")

    def quantiles(scores: Floats, *shapes: Floats) -> Floats:
        scores, *arrays = np.broadcast_arrays(scores, *shapes)
        found, tails = np.full(scores.shape, np.nan), special.ndtr(-np.minimum(np.abs(scores), 8))
        # Some of SciPy's searches never end for a huge parameter.
        is_usable = np.all([np.abs(array) <= LARGEST_SHAPE for array in arrays], axis=0)
        for side, function in (is_usable & (scores <= 0), family.ppf), (is_usable & (scores > 0), family.isf):
            found[side] = function(tails[side], *(array[side] for array in arrays))
        return found

    return quantiles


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
