"""One function from the posterior for each path of a forecast.

A function is fixed by its values at a few anchors Z where the paths go: f(x) = m(x) + φ(x)·ξ, with ξ standard
normal, φ(x) = L⁻¹ cov(Z, x) and L Lᵀ = cov(Z, Z). What little variance the anchors leave is drawn at each
step. This needs only the posterior covariance, so it suits any kernel, and it is exact for a linear one.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from utpa_sim.distributions import laws
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, Source
from utpa_sim.gp.posterior import FunctionSurrogate, GpPosterior, Moments, Surrogate, inverse_factor
from utpa_sim.gp.predictions import Point
from utpa_sim.support import Floats

_MOST_ANCHORS = 48
_UNEXPLAINED = 1e-3  # the share of a point's variance below which it needs no anchor
_PILOT_PATHS, _CANDIDATES = 256, 256
_FARTHEST = 1e70  # Where an unstable path has gone further, covariances overflow.


class _Features(NamedTuple):
    model: Surrogate
    anchors: Floats
    whitener: Floats  # L⁻¹

    def moments(self, points: Floats, scores: Floats) -> Moments:
        """At each point, given its own row of ξ."""
        mean, variance = self.model.moments(points)
        if not len(self.anchors):
            return mean, variance
        assert self.model.covariance is not None
        features = self.whitener @ self.model.covariance(self.anchors, points)
        explained = np.einsum("kp,kp->p", features, features)
        # Where the data leave almost no variance, rounding can make the features explain more than there is.
        shrink = np.sqrt(np.minimum(variance / np.maximum(explained, 1e-300), 1.0))
        mean = mean + shrink * np.einsum("kp,pk->p", features, scores[:, : len(features)])
        return mean, np.maximum(variance - explained, 0.0)


def _features_over(model: Surrogate, candidates: Floats) -> _Features:
    """Each anchor is the candidate that the earlier ones explain least: a pivoted Cholesky factorisation."""
    assert model.covariance is not None
    covariance = model.covariance(candidates, candidates)
    if not len(doubtful := np.flatnonzero(covariance.diagonal() > 0)):
        return _Features(model, candidates[:0], np.empty((0, 0)))
    sds = np.sqrt(covariance.diagonal()[doubtful])
    correlation = covariance[np.ix_(doubtful, doubtful)] / np.outer(sds, sds)
    factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=_UNEXPLAINED, lower=True)
    chosen = pivots[: min(rank, _MOST_ANCHORS)] - 1
    whitener = inverse_factor(np.tril(factor[: len(chosen), : len(chosen)])) / sds[chosen]
    return _Features(model, candidates[doubtful[chosen]], whitener)


def _given_scores(features: list[_Features], dimension: int) -> FunctionSurrogate:
    """A model whose inputs are followed by a number in 0..1 that picks the settings, and then by ξ."""

    def predict(rows: Floats) -> Moments:
        mean, variance = np.empty((2, len(rows)))
        picks = np.minimum(rows[:, dimension] * len(features), len(features) - 1).astype(int)
        for k in np.unique(picks):
            own = rows[picks == k]
            mean[picks == k], variance[picks == k] = features[k].moments(
                own[:, :dimension], own[:, dimension + 1 :]
            )
        return mean, variance

    return FunctionSurrogate(predict, cost=2 * features[0].model.cost + 500, block=2**13)


def _visited(model: Surrogate, window: Point, known: Floats) -> Floats:
    """A sample of the points that a few paths pass through."""
    rng, visited = np.random.default_rng(0), []
    starts = [term if isinstance(term, Node) else Source(laws.normal(), term, 0.0) for term in window]
    states = results.draws(starts, _PILOT_PATHS, 0, "design").T
    function = np.hstack((rng.random((len(states), 1)), rng.standard_normal((len(states), _MOST_ANCHORS))))
    for row in known:
        visited.append(np.hstack((states, np.tile(row, (len(states), 1)))))
        mean, variance = model.moments(np.hstack((visited[-1], function)))
        states = np.column_stack((states[:, 1:], mean + np.sqrt(variance) * rng.standard_normal(len(mean))))
    points = np.vstack(visited)
    return rng.permutation(points[(np.abs(points) < _FARTHEST).all(axis=1)])[:_CANDIDATES]


def one_function_a_path(
    surrogate: Surrogate, window: Point, known: Floats, errors: list[Source]
) -> tuple[Surrogate, Point]:
    """A model with further inputs that choose the function, and the values to give them at every step."""
    members = surrogate.members if isinstance(surrogate, GpPosterior) else (surrogate,)
    dimension = len(window) + known.shape[1]
    features = [_Features(member, np.empty((0, dimension)), np.empty((0, 0))) for member in members]
    for _ in range(2):  # Paths that follow one function go further than the first ones, which do not.
        candidates = _visited(_given_scores(features, dimension), window, known)
        features = [_features_over(member, candidates) for member in members]
    scores = [Source(laws.normal()) for _ in range(max(len(each.anchors) for each in features))]
    # A design's first dimensions are its most even, so the steps' `errors` are put ahead of the scores.
    choice = Source(laws.uniform()) if len(members) > 1 else 0.0
    pick = Node(lambda choice, *errors: choice + 0 * errors[0], (choice, *errors[:_MOST_ANCHORS]))
    return _given_scores(features, dimension), [pick, *scores]
