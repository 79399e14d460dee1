"""Learns how the noise varies along the inputs, from the leave-one-out misses of a fit."""

import numpy as np
from scipy import special

from utpa_sim.gp.fitting.likelihood import ScaledRows
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.posterior import NoiseProfile, NoiseTrend, factorise, inverse_factor, noise_factors, solve
from utpa_sim.support import Floats

LEAST_ROWS = 20
_KNOTS = (2, 3, 5, 9)
_ROWS_PER_KNOT = 10
_FALSE_ALARM = 0.01  # the chance of finding a trend in even noise
_TIE = 0.5  # the prior precision of a step in the log sd between neighbouring knots
_TAILS = 8  # The misses are taken as Student's t, so that one outlier makes no trend.


def learn_profile(
    kernel: Kernel, noise: float, profile: NoiseProfile, rows: ScaledRows
) -> tuple[float, NoiseProfile]:
    """The mean noise and its profile, given those of the last fit. Even noise has an empty profile."""
    variances = noise * noise_factors(profile, rows.inputs)
    factor = factorise(kernel, rows.inputs, variances)[0]
    weights = solve(factor, rows.y)[0]
    precisions = np.sum(inverse_factor(factor) ** 2, axis=0)
    noise_share = np.median(variances * precisions)  # of the misses' variance; the rest is the curve's
    if not profile and noise_share < 0.25:
        return noise, ()
    squares = weights**2 / precisions * variances  # of each row's miss, as if it were all noise
    trends: list[NoiseTrend] = []
    axes = np.flatnonzero(np.ptp(rows.inputs, axis=0)).tolist()
    while axes and squares.any():
        left = squares / noise_factors(tuple(trends), rows.inputs)
        chance, trend = min(_best_trend(axis, rows.inputs[:, axis], left / left.mean()) for axis in axes)
        if chance * len(axes) > _FALSE_ALARM:
            break
        trends.append(trend)
        axes.remove(trend.axis)
    if not trends:
        return noise, ()
    return float(np.mean(squares / noise_factors(tuple(trends), rows.inputs))), tuple(trends)


def _best_trend(axis: int, column: Floats, squares: Floats) -> tuple[float, NoiseTrend]:
    """The chance that even noise would show as much, and the trend whose knots best earn their number."""
    even, found = _fit_sds(np.ones((len(column), 1)), squares)[0], []
    for count in (count for count in _KNOTS if count * _ROWS_PER_KNOT <= len(column)):
        knots = np.unique(np.quantile(column, np.linspace(0, 1, count)))
        hats = np.column_stack([np.interp(column, knots, unit) for unit in np.eye(len(knots))])
        likelihood, sds = _fit_sds(hats, squares)
        sds /= np.sqrt(np.mean((hats @ sds) ** 2))
        chance = float(special.chdtrc(len(knots) - 1, max(2 * (likelihood - even), 0)))
        trend = NoiseTrend(axis, tuple(knots.tolist()), tuple(float(f"{sd:.4g}") for sd in sds))
        found.append((likelihood - 2 * len(knots), chance, trend))
    return max(found)[1] * len(found), max(found)[2]


def _fit_sds(hats: Floats, squares: Floats) -> tuple[float, Floats]:
    """The highest log likelihood of an sd that is `hats` times a value at each knot, and those values."""
    from scipy.optimize import minimize

    def loss(logs: Floats) -> tuple[float, Floats]:
        sds = hats @ np.exp(logs)
        ratios = squares / (_TAILS * sds**2)
        value = np.sum(np.log(sds) + (_TAILS + 1) / 2 * np.log1p(ratios))
        slopes = (1 - (_TAILS + 1) * ratios / (1 + ratios)) / sds @ hats * np.exp(logs)
        # One lucky row at an end could pull its knot to zero, so neighbouring knots are tied loosely.
        steps = np.diff(logs)
        return float(value + _TIE * steps @ steps / 2), slopes - _TIE * np.diff(steps, prepend=0, append=0)

    best = minimize(loss, np.zeros(hats.shape[1]), jac=True, bounds=[(-8, 4)] * hats.shape[1])
    return -float(best.fun), np.exp(best.x)
