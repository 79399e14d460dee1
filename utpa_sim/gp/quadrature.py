"""Given x the output is Gaussian, so its CDF is an integral of Gaussian CDFs over x (the paper's Eq. 4)."""

import math
from functools import cache

import numpy as np
from scipy import special

from utpa_sim.distributions.cells import exact_cells, quantise
from utpa_sim.distributions.distance import w1_distance
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, blend
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node
from utpa_sim.engine.program import undefined_share
from utpa_sim.gp.marginals import marginal_of
from utpa_sim.gp.points import Point
from utpa_sim.gp.surrogate import Moments, Surrogate
from utpa_sim.loops.compiling import accelerated, compiled
from utpa_sim.support import Floats

_TAIL_SDS = 7.0  # beyond which a Gaussian is taken to have no mass
_STEPS = 1024  # of the tabulated normal CDF, per standard deviation


def default_nodes(surrogate: Surrogate, most: int) -> int:
    """A power of two that takes a few seconds at most."""
    return min(most, 1 << max(9, int(math.log2(4e9 / surrogate.cost))))


def nodes_of(surrogate: Surrogate, point: Point, n: int | None) -> tuple[Floats, Floats, str]:
    """Points of shape (m, d) and weights that integrate over the input, and the rule's name."""
    uncertain = {k: term for k, term in enumerate(point) if isinstance(term, Node)}
    if len(uncertain) > 1:
        n = n or default_nodes(surrogate, 2**15)
        sizes.check_work(n * surrogate.cost, "use a smaller n")
        columns = results.draws(list(uncertain.values()), n, 0, "design")
        weights, rule = np.full(columns.shape[1], 1 / max(columns.shape[1], 1)), "Sobol"
    elif uncertain:
        law, loc, scale = marginal_of(next(iter(uncertain.values())), None)
        size = 1 << max(1, (n or default_nodes(surrogate, 2**12)).bit_length() - 2)
        sizes.check_work(2 * size * surrogate.cost, "use a smaller n")
        cells = exact_cells(law) if law.is_discrete and len(law.masses) < 4 * size else quantise(law, size)
        # Two points a standard deviation from each cell's mean: Gauss's rule, for a narrow cell.
        sides = np.sqrt(cells.variances) * np.array([[0.0]] if cells.is_discrete else [[-1.0], [1.0]])
        columns = loc + scale * (cells.positions + sides).clip(law.knots[0], law.knots[-1]).reshape(1, -1)
        weights, rule = np.tile(cells.masses / len(sides), len(sides)), "Gauss"
    else:
        columns, weights, rule = np.empty((0, 1)), np.ones(1), "plain"
    points = np.tile([0.0 if isinstance(term, Node) else term for term in point], (len(weights), 1))
    points[:, list(uncertain)] = columns.T
    return points[weights > 0], weights[weights > 0], rule


def mixture_over(surrogate: Surrogate, point: Point, r: int, n: int | None, noisy: bool) -> Distribution:
    """The output's distribution from about n nodes. Half as many give the estimate of its error."""
    points, weights, rule = nodes_of(surrogate, point, n)
    bins = 2048 if n is None else min(max(n // 2, 512), 8192)

    def estimate_error(law: Law) -> float:
        fewer, halved, _ = nodes_of(surrogate, point, 1 << max(0, len(weights).bit_length() - 2))
        return w1_distance(law, gaussian_mixture(surrogate.moments(fewer, noisy), halved, bins // 2))

    law = results.checked(gaussian_mixture(surrogate.moments(points, noisy), weights, bins), True)
    name = f"quadrature, {len(weights):,} {rule} nodes"
    return Distribution(law, name, r, 512 if rule != "Sobol" else 64, estimate_error)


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
