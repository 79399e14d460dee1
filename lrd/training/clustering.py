"""The clusters from which a mixture's components start."""

import torch
from torch import Tensor
from torch.nn import functional

_ITERATIONS = 8
_ADDED_VARIANCE = 1e-3


def likeliest_clusters(points: Tensor, count: int, kept: int) -> Tensor:
    """(N, `kept`): for each of (N, S) points, the likeliest of `count` clusters, best first.

    k-means comes first. Giving each cluster its own variances then sorts pictures by where they are blank,
    which is what the likelihood rewards most.
    """
    squares = points.square()
    means = points[torch.randperm(len(points))[:count]]
    variances = torch.ones_like(means)
    for iteration in range(2 * _ITERATIONS):
        costs = squares @ variances.reciprocal().T - 2 * points @ (means / variances).T
        costs += (means.square() / variances + variances.log()).sum(1)
        members = functional.one_hot(costs.argmin(1), count).T.to(points)
        # The average point joins every cluster, so that none is empty.
        sizes = members.sum(1, keepdim=True) + 1
        means = (members @ points + points.mean(0)) / sizes
        if iteration + 1 >= _ITERATIONS:
            variances = (members @ squares + squares.mean(0)) / sizes - means.square() + _ADDED_VARIANCE
    return costs.topk(min(kept, count), largest=False).indices
