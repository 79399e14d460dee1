"""Points that may be uncertain, and a model's prediction at them as part of an expression."""

from operator import itemgetter
from typing import cast

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.engine.graph import CURVED, LINEAR, Node, Source
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.columns import in_order
from utpa_sim.gp.surrogate import Moments, Surrogate
from utpa_sim.support import Floats, finite_array

Scalar = Node | float
Point = list[Scalar]  # one term for each input

_MEAN, _VARIANCE = itemgetter(0), itemgetter(1)


def shape_of_points(shape: tuple[int, ...], dimension: int) -> tuple[int, ...]:
    """The shape of one result for each point, in an array whose last axis runs over the inputs."""
    if dimension == 1:
        return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    if shape[-1:] != (dimension,):
        raise UncertaintyError(f"the model has {dimension} inputs, but the points have shape {shape}")
    return shape[:-1]


def points_of(surrogate: Surrogate, x: object) -> tuple[list[Point], tuple[int, ...]]:
    """The points in x, and the shape in which they lie. That of one point is ()."""
    dimension, term = (
        surrogate.dimension,
        term_of(x if type(x) is Uncertain else in_order(x, surrogate.names)),
    )
    if isinstance(term, Node) and not term.shape and dimension in (1, None):
        return [[term]], ()
    entries = terms.entries(term)
    if not entries.size:
        raise UncertaintyError("there is no point in an empty array")
    dimension = dimension or (entries.shape[-1] if entries.ndim else 1)
    shape = () if entries.shape == (dimension,) else shape_of_points(entries.shape, dimension)
    finite_array("the plain inputs", [entry for entry in entries.flat if isinstance(entry, float)])
    return entries.reshape(-1, dimension).tolist(), shape


def one_point(surrogate: Surrogate, x: object) -> Point:
    points, _ = points_of(surrogate, x)
    if len(points) > 1:
        raise UncertaintyError(f"expected one point of {len(points[0])} input(s), not {len(points)} points")
    return points[0]


def rows_of_grid(columns: tuple[Floats, ...]) -> tuple[Floats, tuple[int, ...]]:
    """The engine's values of each input as rows of points, and the shape of its grid."""
    if len(columns) == 1:
        return columns[0].reshape(-1, 1), columns[0].shape
    stacked = np.stack(np.broadcast_arrays(*columns), -1)
    return stacked.reshape(-1, len(columns)), stacked.shape[:-1]


def _moments_node(surrogate: Surrogate, point: Point, noisy: bool) -> Node | None:
    """The mean and the variance together, or None if the point is plain."""

    def moments(*columns: Floats) -> Moments:
        rows, grid = rows_of_grid(columns)
        mean, variance = surrogate.moments(rows, noisy)
        return mean.reshape(grid), variance.reshape(grid)

    for term in point:
        if isinstance(term, Node):
            return Node(moments, tuple(point), CURVED, (2,), surrogate.cost)
    return None


def predict_terms(surrogate: Surrogate, point: Point, noisy: bool) -> tuple[Scalar, Scalar]:
    """The mean and variance at one point."""
    if moments := _moments_node(surrogate, point, noisy):
        return Node(_MEAN, (moments,), LINEAR, (), 0.0), Node(_VARIANCE, (moments,), LINEAR, (), 0.0)
    mean, variance = surrogate.moments(np.array([point], float), noisy)
    return mean.item(), variance.item()


def output(surrogate: Surrogate, point: Point, noisy: bool) -> Scalar:
    """The paper's Algorithm 1: y = m + √v · ε."""
    if moments := _moments_node(surrogate, point, noisy):
        # One node for three operations: at a small r, a node costs more than its arithmetic.
        arguments = Node(_MEAN, (moments,), LINEAR, (), 0.0), moments, Source(laws.normal())
        return Node(_with_noise, arguments, LINEAR, (), 7.0)
    mean, variance = map(Uncertain, predict_terms(surrogate, point, noisy))
    return cast(Scalar, term_of(mean + np.sqrt(variance) * normal(0.0, 1.0)))


def _with_noise(mean: Floats, moments: Moments, noise: Floats) -> Floats:
    values = np.sqrt(moments[1]) * noise
    values += mean
    return values
