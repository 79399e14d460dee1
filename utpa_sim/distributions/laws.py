"""The laws of the standard distributions."""

import math
from functools import cache, lru_cache

import numpy as np
from scipy import special

from utpa_sim.distributions.piecewise import Curve, Law, blend
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats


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
