"""Tabulates mixtures of Gaussians: one for quadrature, or many at once for a batch."""

import math
from functools import cache

import numpy as np
from scipy import special

from utpa_sim.compiling import accelerated, compiled, helper
from utpa_sim.distributions.cells import Cells
from utpa_sim.distributions.piecewise import Law, blend
from utpa_sim.engine import results
from utpa_sim.engine.program import undefined_share
from utpa_sim.gp.posterior import Moments
from utpa_sim.support import Floats

_TAIL_SDS = 7.0  # beyond which a Gaussian is taken to have no mass
_STEPS = 1024  # of the tabulated normal CDF, per standard deviation
_SCATTER = 3  # trial values for each knot


def mixture_moments(means: Floats, variances: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(means[0] + np.sum(weights * (means - means[0])))
    return mean, float(np.sum(weights * (variances + (means - mean) ** 2)))


def defined_parts(moments: Moments | Floats, weights: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The finite means and variances, their weights scaled to 1, and the share that was dropped."""
    defined = np.isfinite(moments).all(0)
    undefined = undefined_share(float(weights[defined].sum()), float(weights.sum()))
    if undefined == 1:
        results.checked(Law(np.zeros(2), np.ones(1), undefined=1.0), False)
    return moments[0][defined], moments[1][defined], weights[defined] / weights[defined].sum(), undefined


@cache
def _normal_cdf() -> Floats:
    return special.ndtr(np.arange(2 * _TAIL_SDS * _STEPS + 2) / _STEPS - _TAIL_SDS)


@compiled
def _masses_loop(
    knots: Floats, means: Floats, sds: Floats, weights: Floats, spans: Floats, cdf: Floats
) -> Floats:
    masses = np.zeros(len(knots) - 1)
    for i in range(len(means)):
        first, last, before = int(spans[0, i]), int(spans[1, i]), 0.0
        scale = _STEPS / sds[i]
        for k in range(first, last):
            place = min(max((knots[k] - means[i]) * scale + _TAIL_SDS * _STEPS, 0.0), 2 * _TAIL_SDS * _STEPS)
            step = np.uint32(place)
            below = cdf[step] + (place - step) * (cdf[step + 1] - cdf[step])
            masses[k - 1] += weights[i] * (below - before)
            before = below
        masses[last - 1] += weights[i] * (1 - before)
    return masses


@accelerated(_masses_loop)
def _masses_between(
    knots: Floats, means: Floats, sds: Floats, weights: Floats, spans: Floats, cdf: Floats
) -> Floats:
    """The Gaussians' mass between each pair of knots. `spans` holds the knots that each one covers."""
    masses, below = np.zeros(len(knots) - 1), np.zeros(len(knots) + 1)
    for mean, sd, weight, first, last in zip(means, sds, weights, *spans.astype(np.intp), strict=True):
        places = ((knots[first:last] - mean) * (_STEPS / sd) + _TAIL_SDS * _STEPS).clip(0, len(cdf) - 2)
        steps = places.astype(np.intp)
        below[first:last] = cdf[steps] + (places - steps) * (cdf[steps + 1] - cdf[steps])
        below[first - 1], below[last] = 0.0, 1.0
        masses[first - 1 : last] += weight * (below[first : last + 1] - below[first - 1 : last])
    return masses


def gaussian_mixture(moments: Moments | Floats, weights: Floats, bins: int = 2048) -> Law:
    means, variances, weights, undefined = defined_parts(moments, weights)
    sds = np.sqrt(variances)
    sharp = means - sds == means
    if sharp.all():
        return Law.of_points(means, weights, undefined)
    if sharp.any():
        parts = [
            gaussian_mixture(np.array([means, variances])[:, side], weights[side], bins)
            for side in (sharp, ~sharp)
        ]
        law = blend(parts, [weights[sharp].sum(), weights[~sharp].sum()])
        return Law(law.knots, law.masses, (law.mean, law.variance), undefined)
    # Knots follow a deterministic scatter of the mixture, drawn wide so that the tails get their share.
    index = np.arange(8 * bins)
    part = index * len(means) // len(index)
    if len(means) > len(index):  # Every second Sobol point would cover only half of the space.
        part = np.argsort(means, kind="stable")[part]
    scores = (1.8 * special.ndtri((index * (math.sqrt(5) - 1) / 2 + 0.5) % 1)).clip(-_TAIL_SDS, _TAIL_SDS)
    lows, highs = means - _TAIL_SDS * sds, means + _TAIL_SDS * sds
    knots = np.unique(np.append(np.sort(means[part] + sds[part] * scores)[::8], [lows.min(), highs.max()]))
    spans = np.clip([np.searchsorted(knots, lows, "right"), np.searchsorted(knots, highs)], 1, len(knots) - 1)
    masses = _masses_between(knots, means, sds, weights, spans.astype(np.float64), _normal_cdf())
    return Law(knots, masses, mixture_moments(means, variances, weights), undefined)


_BATCH_TAIL_SDS = 6.0  # beyond which a Gaussian is taken to have no mass
_BATCH_STEPS = 128  # of the tables, per standard deviation


def mixture_laws(means: Floats, variances: Floats, cells: Cells | None, r: int) -> list[Law | None]:
    """One law for each row of predictions at the atoms of `cells`, or at equally likely points.

    None stands for a row with an undefined value or a point mass.
    """
    if cells is None:
        order = np.argsort(means, axis=1)  # so that like components are neighbours, and can be pooled
        means, variances = np.take_along_axis(means, order, 1), np.take_along_axis(variances, order, 1)
        weights, stencil = np.full(means.shape[1], 1 / means.shape[1]), np.zeros((3, means.shape[1]))
    else:
        weights, stencil = cells.masses, cells.stencil
    bins = min(max(9 * r // 8, 48), 2048)
    scores = 1.6 * special.ndtri((np.arange(_SCATTER * bins) * (math.sqrt(5) - 1) / 2 + 0.5) % 1)
    pooled, summary = np.empty((len(means), 4, len(weights))), np.empty((len(means), 5))
    scatter = np.zeros((len(means), len(scores)))
    tolerance = min(0.1, 12 / r)
    _pool(means, variances, weights, stencil, tolerance, scores.clip(-5.5, 5.5), pooled, summary, scatter)

    # Most knots follow a scatter of each mixture. Even ones from end to end serve its thin tails.
    scatter.sort(axis=1)
    even = np.linspace(summary[:, 3], summary[:, 4], bins // 3, axis=1)
    knots = np.sort(np.hstack((scatter[:, _SCATTER // 2 :: _SCATTER], even)), axis=1)
    masses = np.zeros((len(means), knots.shape[1] - 1))
    _tabulate(pooled, summary, knots, _normal_tables(), masses)
    return [
        Law(row_knots, row_masses, (mean, variance), 0.0, False) if count else None
        for row_knots, row_masses, (count, mean, variance, _, _) in zip(
            knots, masses, summary.tolist(), strict=True
        )
    ]


@cache
def _normal_tables() -> Floats:
    """The normal CDF and its integral, at even steps."""
    z = np.arange(2 * _BATCH_TAIL_SDS * _BATCH_STEPS + 2) / _BATCH_STEPS - _BATCH_TAIL_SDS
    return np.array([special.ndtr(z), z * special.ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)])


@compiled
def _pool(
    means: Floats,
    variances: Floats,
    weights: Floats,
    stencil: Floats,
    tolerance: float,
    scores: Floats,
    pooled: Floats,
    summary: Floats,
    scatter: Floats,
) -> None:
    """Fills `pooled` with each row's components as weight, mean, sd and half-width of the cell's image.

    Neighbours merge while their spread, and the change in their variance, are under `tolerance` of that
    variance. `summary` gets the number of components (0 for a row to leave out), the mixture's mean and
    variance, and its ends.
    """
    size = len(weights)
    for row in range(len(means)):
        m, v, parts = means[row], variances[row], pooled[row]
        count, usable = 0, True
        weight = centre = spread = variance = first = 0.0
        for i in range(size):
            if weights[i] == 0:
                continue
            left, right = max(i - 1, 0), min(i + 1, size - 1)
            mean = m[i] + stencil[1, i] * (m[left] - m[i]) + stencil[2, i] * (m[right] - m[i])
            own = max(v[i] + stencil[1, i] * (v[left] - v[i]) + stencil[2, i] * (v[right] - v[i]), 0.0)
            within = (stencil[0, i] * (m[right] - m[left])) ** 2 / 3
            usable = usable and abs(mean) < 1e150 and (1e-13 * mean) ** 2 < own + within < 1e300
            share = weights[i] / (weight + weights[i])
            joint = (1 - share) * (spread + share * (mean - centre) ** 2) + share * within
            if count and joint < tolerance * own and abs(own - first) < tolerance * own:
                weight, centre = weight + weights[i], centre + share * (mean - centre)
                spread, variance = joint, variance + share * (own - variance)
            else:
                count, weight, centre, spread, variance, first = count + 1, weights[i], mean, within, own, own
            parts[0, count - 1], parts[1, count - 1] = weight, centre
            parts[2, count - 1], parts[3, count - 1] = variance, spread
        summary[row, :] = 0.0
        if not usable:
            continue
        mean, low, high = parts[1, 0], np.inf, -np.inf
        for i in range(count):
            mean += parts[0, i] * (parts[1, i] - parts[1, 0])
        for i in range(count):
            centre, variance, spread = parts[1, i], parts[2, i], parts[3, i]
            summary[row, 2] += parts[0, i] * (variance + spread + (centre - mean) ** 2)
            sd = math.sqrt(variance + spread)
            low, high = min(low, centre - _BATCH_TAIL_SDS * sd), max(high, centre + _BATCH_TAIL_SDS * sd)
            for k in range(i * len(scores) // count, (i + 1) * len(scores) // count):
                scatter[row, k] = centre + scores[k] * sd
            if spread < 0.3 * variance:  # A narrow cell only widens the Gaussian.
                parts[2, i], parts[3, i] = sd, 0.0
            else:
                parts[2, i], parts[3, i] = max(math.sqrt(variance), 1e-6 * sd), math.sqrt(3 * spread)
        summary[row, 0], summary[row, 1], summary[row, 3], summary[row, 4] = count, mean, low, high


@helper
def _look_up(table: Floats, z: float) -> float:
    place = min(max((z + _BATCH_TAIL_SDS) * _BATCH_STEPS, 0.0), 2 * _BATCH_TAIL_SDS * _BATCH_STEPS)
    step = np.uint32(place)
    return table[step] + (place - step) * (table[step + 1] - table[step])


@compiled
def _tabulate(pooled: Floats, summary: Floats, knots: Floats, tables: Floats, masses: Floats) -> None:
    """Adds each component's mass between the knots. One with a half-width is a uniform plus a Gaussian."""
    cdf, integral = tables[0], tables[1]
    for row in range(len(pooled)):
        edges, between, parts = knots[row], masses[row], pooled[row]
        for i in range(int(summary[row, 0])):
            weight, mean, sd, half = parts[0, i], parts[1, i], parts[2, i], parts[3, i]
            first = max(np.searchsorted(edges, mean - half - _BATCH_TAIL_SDS * sd), 1)
            last = max(min(np.searchsorted(edges, mean + half + _BATCH_TAIL_SDS * sd), len(between)), first)
            before, unit, width = 0.0, 1 / sd, half / sd
            for k in range(first, last):
                z = (edges[k] - mean) * unit
                if half == 0:
                    below = _look_up(cdf, z)
                else:
                    upper = _look_up(integral, z + width) + max(z + width - _BATCH_TAIL_SDS, 0.0)
                    below = min(max((upper - _look_up(integral, z - width)) / (2 * width), before), 1.0)
                between[k - 1] += weight * (below - before)
                before = below
            between[last - 1] += weight * (1 - before)
