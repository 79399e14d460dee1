"""Given x the output is Gaussian, so its CDF is an integral of Gaussian CDFs over x (the paper's Eq. 4)."""

import math

import numpy as np

from utpa_sim.distributions.cells import exact_cells, quantise
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, w1_distance
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node
from utpa_sim.gp.posterior import Surrogate
from utpa_sim.gp.predictions import Point
from utpa_sim.gp.propagation.marginals import marginal_of
from utpa_sim.gp.propagation.mixtures import (
    gaussian_mixture,
)
from utpa_sim.support import Floats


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
