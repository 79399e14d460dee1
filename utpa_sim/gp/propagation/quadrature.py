"""Given x the output is Gaussian, so over x it is a mixture of Gaussians (the paper's Eq. 4).

This chooses the nodes in x, and tabulates the mixtures: one at a time, or many at once for a batch.
"""

import math
from functools import cache, lru_cache

import numpy as np
from scipy import special

from utpa_sim.arithmetic.terms import as_node
from utpa_sim.compiling import accelerated, compiled, helper
from utpa_sim.distributions.cells import Cells, exact_cells, quantise
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, blend, moments_of, w1_distance
from utpa_sim.distributions.tails import FAR_TAIL
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node
from utpa_sim.engine.program import undefined_share
from utpa_sim.gp.posterior import Moments, Surrogate
from utpa_sim.gp.predictions import Point, output, uncertain_inputs
from utpa_sim.gp.propagation.marginals import marginal_of
from utpa_sim.support import Floats

# Beyond so many sds a Gaussian is taken to have no mass. The normal's tables have so many steps in one sd.
_TAIL_SDS, _STEPS = 7.0, 1024
_BATCH_TAIL_SDS, _BATCH_STEPS = 6.0, 128
_SCATTER = 3  # trial values for each knot


def default_nodes(surrogate: Surrogate, most: int) -> int:
    """A power of two that takes a few seconds at most."""
    return min(most, 1 << max(9, int(math.log2(4e9 / surrogate.cost))))


def nodes_of(surrogate: Surrogate, point: Point, n: int | None) -> tuple[Floats, Floats, str]:
    """Points of shape (m, d) and weights that integrate over the input, and the rule's name."""
    uncertain = uncertain_inputs(point)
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


def mixture_over(surrogate: Surrogate, point: Point, r: int, n: int | None) -> Distribution:
    """The output's distribution from about n nodes. Half as many give the estimate of its error."""
    points, weights, rule = nodes_of(surrogate, point, n)
    bins = 2048 if n is None else min(max(n // 2, 512), 8192)

    def estimate_error(law: Law) -> float:
        fewer, halved, _ = nodes_of(surrogate, point, 1 << max(0, len(weights).bit_length() - 2))
        return w1_distance(law, gaussian_mixture(surrogate.moments(fewer), halved, bins // 2, surrogate.dof))

    law = results.checked(gaussian_mixture(surrogate.moments(points), weights, bins, surrogate.dof), True)
    name = f"quadrature, {len(weights):,} {rule} nodes"
    origin = results.SampledOrigin(as_node(output(surrogate, point)), FAR_TAIL)
    return Distribution(law, name, r, 512 if rule != "Sobol" else 64, estimate_error, origin)


def defined_parts(moments: Moments | Floats, weights: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The finite means and variances, their weights scaled to 1, and the share that was dropped."""
    defined = np.isfinite(moments).all(0)
    undefined = undefined_share(float(weights[defined].sum()), float(weights.sum()))
    if undefined == 1:
        results.checked(Law(np.zeros(2), np.ones(1), undefined=1.0), False)
    return moments[0][defined], moments[1][defined], weights[defined] / weights[defined].sum(), undefined


def gaussian_mixture(
    moments: Moments | Floats, weights: Floats, bins: int = 2048, dof: float = math.inf
) -> Law:
    """The law of one weighted mixture, of Student's t if `dof` is finite. Parts may be point masses."""
    means, variances, weights, undefined = defined_parts(moments, weights)
    sds = np.sqrt(variances)
    sharp = means - sds == means
    if sharp.all():
        return Law.of_points(means, weights, undefined)
    if sharp.any():
        laws = [
            gaussian_mixture(np.array([means, variances])[:, side], weights[side], bins, dof)
            for side in (sharp, ~sharp)
        ]
        law = blend(laws, [weights[sharp].sum(), weights[~sharp].sum()])
        return Law(law.knots, law.masses, (law.mean, law.variance), undefined)
    # Knots follow a deterministic scatter of the mixture, drawn wide so that the tails get their share.
    index = np.arange(8 * bins)
    part = index * len(means) // len(index)
    if len(means) > len(index):  # Every second Sobol point would cover only half of the space.
        part = np.argsort(means, kind="stable")[part]
    scores = (1.8 * special.ndtri((index * (math.sqrt(5) - 1) / 2 + 0.5) % 1)).clip(-_TAIL_SDS, _TAIL_SDS)
    tail, tables = _TAIL_SDS, _normal_tables(_TAIL_SDS, _STEPS)
    if dof < math.inf:
        tail, tables = _student_tables(dof)
        steps = np.linspace(-tail, tail, tables.shape[1] - 1)
        scores = np.interp(special.ndtr(scores), tables[0, :-1], steps)
    lows, highs = means - tail * sds, means + tail * sds
    knots = np.unique(np.append(np.sort(means[part] + sds[part] * scores)[::8], [lows.min(), highs.max()]))
    parts = np.column_stack((weights, means, sds, np.zeros(len(sds))))
    masses = _masses_between(knots, parts, tables, tail)
    return Law(knots, masses, moments_of(means, weights, variances), undefined)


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
    pooled, summary = np.empty((len(means), len(weights), 4)), np.empty((len(means), 5))
    scatter = np.zeros((len(means), len(scores)))
    tolerance = min(0.1, 12 / r)
    _pool(means, variances, weights, stencil, tolerance, scores.clip(-5.5, 5.5), pooled, summary, scatter)

    # Most knots follow a scatter of each mixture. Even ones from end to end serve its thin tails.
    scatter.sort(axis=1)
    even = np.linspace(summary[:, 3], summary[:, 4], bins // 3, axis=1)
    knots = np.sort(np.hstack((scatter[:, _SCATTER // 2 :: _SCATTER], even)), axis=1)
    tables = _normal_tables(_BATCH_TAIL_SDS, _BATCH_STEPS)
    laws: list[Law | None] = []
    for edges, parts, (count, mean, variance, _, _) in zip(knots, pooled, summary.tolist(), strict=True):
        masses = _masses_loop(edges, parts[: int(count)], tables, _BATCH_TAIL_SDS)
        laws.append(Law(edges, masses, (mean, variance), 0.0, False) if count else None)
    return laws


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
            parts[count - 1, 0], parts[count - 1, 1] = weight, centre
            parts[count - 1, 2], parts[count - 1, 3] = variance, spread
        summary[row, :] = 0.0
        if not usable:
            continue
        mean, low, high = parts[0, 1], np.inf, -np.inf
        for i in range(count):
            mean += parts[i, 0] * (parts[i, 1] - parts[0, 1])
        for i in range(count):
            centre, variance, spread = parts[i, 1], parts[i, 2], parts[i, 3]
            summary[row, 2] += parts[i, 0] * (variance + spread + (centre - mean) ** 2)
            sd = math.sqrt(variance + spread)
            low, high = min(low, centre - _BATCH_TAIL_SDS * sd), max(high, centre + _BATCH_TAIL_SDS * sd)
            for k in range(i * len(scores) // count, (i + 1) * len(scores) // count):
                scatter[row, k] = centre + scores[k] * sd
            if spread < 0.3 * variance:  # A narrow cell only widens the Gaussian.
                parts[i, 2], parts[i, 3] = sd, 0.0
            else:
                parts[i, 2], parts[i, 3] = max(math.sqrt(variance), 1e-6 * sd), math.sqrt(3 * spread)
        summary[row, 0], summary[row, 1], summary[row, 3], summary[row, 4] = count, mean, low, high


@cache
def _normal_tables(tail: float, steps: int) -> Floats:
    """The normal CDF and its integral, at even steps."""
    z = np.arange(2 * tail * steps + 2) / steps - tail
    return np.array([special.ndtr(z), z * special.ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)])


@lru_cache(maxsize=16)
def _student_tables(dof: float) -> tuple[float, Floats]:
    """For Student's t of variance 1: the sds at which it is cut, and its CDF in both tables' places."""
    unit = math.sqrt(1 - 2 / dof)
    tail = max(_TAIL_SDS, -unit * float(special.stdtrit(dof, 1e-7)))
    steps = int(_TAIL_SDS * _STEPS)
    return tail, np.tile(special.stdtr(dof, (np.arange(2 * steps + 2) / steps - 1) * tail / unit), (2, 1))


@helper
def _look_up(table: Floats, place: float) -> float:
    place = min(max(place, 0.0), len(table) - 2.0)
    step = np.uint32(place)
    return table[step] + (place - step) * (table[step + 1] - table[step])


@compiled
def _masses_loop(knots: Floats, parts: Floats, tables: Floats, tail: float) -> Floats:
    """The mixture's mass between the knots. A part with a half-width is a uniform plus a Gaussian."""
    cdf, integral, masses = tables[0], tables[1], np.zeros(len(knots) - 1)
    middle = (len(cdf) - 2) / 2
    for i in range(len(parts)):
        weight, mean, sd, half = parts[i, 0], parts[i, 1], parts[i, 2], parts[i, 3]
        first = min(max(np.searchsorted(knots, mean - half - tail * sd, "right"), 1), len(masses))
        last = max(min(np.searchsorted(knots, mean + half + tail * sd), len(masses)), first)
        before, scale = 0.0, middle / tail / sd
        for k in range(first, last):
            place = (knots[k] - mean) * scale + middle
            if half == 0:
                below = _look_up(cdf, place)
            else:
                high, low = place + half * scale, place - half * scale
                upper = _look_up(integral, high) + max(high - 2 * middle, 0.0) * (tail / middle)
                below = min(max((upper - _look_up(integral, low)) * (0.5 * sd / half), before), 1.0)
            masses[k - 1] += weight * (below - before)
            before = below
        masses[last - 1] += weight * (1 - before)
    return masses


@accelerated(_masses_loop)
def _masses_between(knots: Floats, parts: Floats, tables: Floats, tail: float) -> Floats:
    """`_masses_loop` in NumPy, for parts that have no half-width."""
    cdf, masses, below = tables[0], np.zeros(len(knots) - 1), np.zeros(len(knots) + 1)
    middle, (weights, means, sds, _) = (len(cdf) - 2) / 2, parts.T
    firsts = np.searchsorted(knots, means - tail * sds, "right").clip(1, len(masses))
    lasts = np.searchsorted(knots, means + tail * sds).clip(firsts, len(masses))
    for weight, mean, sd, first, last in zip(weights, means, sds, firsts, lasts, strict=True):
        places = ((knots[first:last] - mean) * (middle / tail / sd) + middle).clip(0, len(cdf) - 2)
        steps = places.astype(np.intp)
        below[first:last] = cdf[steps] + (places - steps) * (cdf[steps + 1] - cdf[steps])
        below[first - 1], below[last] = 0.0, 1.0
        masses[first - 1 : last] += weight * (below[first : last + 1] - below[first - 1 : last])
    return masses
