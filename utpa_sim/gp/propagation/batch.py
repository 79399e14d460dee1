"""Many uncertain inputs through one model, sharing the work.

All the inputs' atoms go to the model in one call. Given an atom the output is Gaussian, so ε needs no atoms
of its own: each output is a mixture, which `quadrature` tabulates.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from utpa_sim.distributions.cells import Cells, quantise
from utpa_sim.distributions.distribution import Distribution, law_of
from utpa_sim.distributions.piecewise import Law, blend, w1_distance
from utpa_sim.engine import sizes, sobol
from utpa_sim.engine.graph import Node
from utpa_sim.engine.program import PointFunction
from utpa_sim.gp.posterior import Moments, Surrogate
from utpa_sim.gp.predictions import Point, scale_mixture, uncertain_inputs
from utpa_sim.gp.propagation import marginals, quadrature
from utpa_sim.gp.propagation.quadrature import mixture_laws
from utpa_sim.support import Floats

DEFAULT_R = 256
_NODES_AT_ONCE = 2**17
_SOBOL_PER_ATOM = 8
_SPLINE_STRIDE = 128  # nodes for each knot
_SPLINE_TOLERANCE = 1e-4  # in standard deviations of the prediction


class BatchResult(NamedTuple):
    distribution: Distribution
    share_outside: float


class _NodeGroup(NamedTuple):
    """Points whose nodes have the same weights. `cells` is None where the nodes are Sobol points."""

    members: list[int]
    nodes: Floats  # (points, nodes, inputs)
    cells: Cells | None


def propagate_together(surrogate: Surrogate, points: list[Point], r: int | None) -> dict[int, BatchResult]:
    """By each point's place. Those with a condition, an undefined share or a point mass are left out."""
    r = DEFAULT_R if r is None else sizes.check_r(r)
    counts = [len(uncertain_inputs(point)) for point in points]
    nodes = sum(_SOBOL_PER_ATOM * r if count > 1 else r for count in counts)
    sizes.check_work(nodes * (surrogate.cost + 200), "use a smaller r, or fewer inputs in one call")
    answers = {}
    for members, nodes_of_group, cells in _groups(surrogate, points, counts, r):
        size = nodes_of_group.shape[1]
        weights = np.full(size, 1 / size) if cells is None else cells.masses
        rows = nodes_of_group.reshape(-1, nodes_of_group.shape[2])
        means, variances = (values.reshape(-1, size) for values in _moments(surrogate, rows))
        shares = np.zeros(len(members))
        if surrogate.data_range is not None:
            shares = marginals.is_outside(surrogate.data_range, nodes_of_group) @ weights
        name = f"UTPA, r = {r}, in a batch: Gaussians at {size:,} {'atoms' if cells else 'Sobol points'}"
        resolution = max(r // 4, 32) if cells else 32
        for k, law, share in zip(
            members, _laws(means, variances, cells, r, surrogate.dof), shares, strict=True
        ):
            if law is not None:
                error = partial(_error, surrogate, points[k], r)
                answers[k] = BatchResult(Distribution(law, name, r, resolution, error), share)
    return answers


def _laws(means: Floats, variances: Floats, cells: Cells | None, r: int, dof: float) -> list[Law | None]:
    """Student's t is a blend of Gaussians of several widths."""
    factors, weights = scale_mixture(dof)
    widths = [mixture_laws(means, factor * variances, cells, r) for factor in factors]
    if len(widths) == 1:
        return widths[0]
    return [None if None in laws else blend(laws, weights.tolist()) for laws in zip(*widths, strict=True)]


def _error(surrogate: Surrogate, point: Point, r: int, law: Law) -> float:
    return w1_distance(law, law_of(quadrature.mixture_over(surrogate, point, r, None)))


def _groups(surrogate: Surrogate, points: list[Point], counts: list[int], r: int) -> Iterator[_NodeGroup]:
    plain = np.array([[0.0 if isinstance(term, Node) else term for term in point] for point in points])
    alike: dict[tuple[Law, int, int], list[tuple[int, float, float]]] = defaultdict(list)
    for k, point in enumerate(points):
        for axis, term in enumerate(point):
            if counts[k] == 1 and isinstance(term, Node):
                marginal = marginals.marginal_of(term, r)
                size = marginals.atoms_to_resolve(surrogate, axis, marginal.sd, r, most=8192)
                alike[marginal.law, axis, size].append((k, marginal.loc, marginal.scale))
    for (law, axis, size), found in alike.items():
        cells = quantise(law, size)
        step = max(1, _NODES_AT_ONCE // len(cells.masses))
        for start in range(0, len(found), step):
            members, locs, scales = map(list, zip(*found[start : start + step], strict=True))
            nodes = np.repeat(plain[members, None], len(cells.masses), axis=1)
            nodes[:, :, axis] = np.array(locs)[:, None] + np.outer(scales, cells.positions)
            yield _NodeGroup(members, nodes, cells)

    several, size = [k for k, count in enumerate(counts) if count > 1], _SOBOL_PER_ATOM * r
    step = max(1, _NODES_AT_ONCE // size)
    for start in range(0, len(several), step):
        members = several[start : start + step]
        nodes = np.repeat(plain[members, None], size, axis=1)
        for row, k in zip(nodes, members, strict=True):
            uncertain = uncertain_inputs(points[k])
            function = PointFunction(list(uncertain.values()))
            values, holds = function.at_scores(_sobol_scores(len(function.sources), size))
            row[:, list(uncertain)] = values.T if holds.all() else np.nan
        yield _NodeGroup(members, nodes, None)


@lru_cache(maxsize=4)
def _sobol_scores(dimensions: int, count: int) -> Floats:
    """Normal scores, a row for each dimension, each with exactly the mean 0 and the variance 1."""
    scores = special.ndtri(sobol.level_stream(dimensions, 0, strata=count)(count))
    return scores / scores[0].std()


def _moments(surrogate: Surrogate, rows: Floats) -> Moments:
    """Nodes along one line crowd together, so a costly model is asked at a few and interpolated between."""
    varying = np.flatnonzero(np.ptp(rows, axis=0) != 0).tolist() if surrogate.cost > 300 else []
    if len(varying) != 1 or not np.isfinite(rows).all():
        return surrogate.moments(rows)
    from scipy.interpolate import CubicSpline

    def along(positions: Floats) -> Floats:
        line = np.repeat(rows[:1], len(positions), axis=0)
        line[:, varying[0]] = positions
        return np.array(surrogate.moments(line))

    positions, places = np.unique(rows[:, varying[0]], return_inverse=True)
    knots = np.append(positions[:-1:_SPLINE_STRIDE], positions[-1])
    if len(knots) < 16 or not np.isfinite(at_knots := along(knots)).all():
        return surrogate.moments(rows)
    spline = CubicSpline(knots, at_knots, axis=1)
    # Each piece is checked at its middle, and is computed outright if it or a neighbour misses.
    middles = (knots[1:] + knots[:-1]) / 2
    exact = along(middles)
    allowed = _SPLINE_TOLERANCE * np.array([np.sqrt(exact[1]), 2 * exact[1]])
    missed = ~(np.abs(spline(middles) - exact) < allowed).all(axis=0)
    missed = np.convolve(missed, np.ones(3), "same") > 0
    values = spline(positions)
    redo = missed[np.minimum(np.arange(len(positions)) // _SPLINE_STRIDE, len(missed) - 1)] | (values[1] <= 0)
    if redo.any():
        values[:, redo] = along(positions[redo])
    return values[0, places], values[1, places]
