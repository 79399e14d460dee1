"""A model's predictions at plain or uncertain points, as parts of an expression."""

import math
import threading
from operator import itemgetter
from typing import Any, cast

import numpy as np
from scipy import special

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.sources import discrete, normal
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.engine.graph import CURVED, LINEAR, Node, Source
from utpa_sim.errors import TooLargeError, UncertaintyError, whole_number
from utpa_sim.gp.observations import in_order
from utpa_sim.gp.posterior import GpPosterior, Moments, Surrogate
from utpa_sim.support import Floats, finite_array

Scalar = Node | float
Point = list[Scalar]  # one term for each input

_MEAN, _VARIANCE = itemgetter(0), itemgetter(1)

MOST_PLAIN_VALUES = 256
MOST_UNCERTAIN_VALUES = 16
_JITTER = 1e-12  # of the prior variance, so that close points can be factorised


def shape_of_points(shape: tuple[int, ...], dimension: int) -> tuple[int, ...]:
    """The shape of one result for each point, in an array whose last axis runs over the inputs."""
    if dimension == 1:
        return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    if shape[-1:] != (dimension,):
        raise UncertaintyError(f"the model has {dimension} inputs, but the points have shape {shape}")
    return shape[:-1]


def points_of(surrogate: Surrogate, x: object) -> tuple[list[Point], tuple[int, ...]]:
    """The points in x, and the shape in which they lie. That of one point is ()."""
    dimension = surrogate.dimension
    term = term_of(x if type(x) is Uncertain else in_order(x, surrogate.names))
    if isinstance(term, Node) and not term.shape and dimension in (1, None):
        return [[term]], ()
    entries = terms.entries(term)
    if not entries.size:
        raise UncertaintyError("there is no point in an empty array")
    dimension = dimension or (entries.shape[-1] if entries.ndim else 1)
    shape = () if entries.shape == (dimension,) else shape_of_points(entries.shape, dimension)
    finite_array("the plain inputs", [entry for entry in entries.flat if isinstance(entry, float)])
    return entries.reshape(-1, dimension).tolist(), shape


def plain_points(name: str, posterior: GpPosterior, x: object, most: int) -> Floats:
    """Up to `most` points that are not uncertain, as rows."""
    array = finite_array(name, in_order(x, posterior.names))
    shape_of_points(array.shape, posterior.dimension)
    whole_number(f"the number of {name}", array.size // posterior.dimension, 1, most)
    return array.reshape(-1, posterior.dimension)


def uncertain_inputs(point: Point) -> dict[int, Node]:
    """The point's uncertain inputs, by their axes."""
    return {axis: term for axis, term in enumerate(point) if isinstance(term, Node)}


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


def _moments_node(surrogate: Surrogate, point: Point) -> Node | None:
    """The mean and the variance together, or None if the point is plain."""

    def moments(*columns: Floats) -> Moments:
        rows, grid = rows_of_grid(columns)
        mean, variance = surrogate.moments(rows)
        return mean.reshape(grid), variance.reshape(grid)

    for term in point:
        if isinstance(term, Node):
            return Node(moments, tuple(point), CURVED, (2,), surrogate.cost)
    return None


def predict_terms(surrogate: Surrogate, point: Point) -> tuple[Scalar, Scalar]:
    """The mean and variance at one point."""
    if moments := _moments_node(surrogate, point):
        return Node(_MEAN, (moments,), LINEAR, (), 0.0), Node(_VARIANCE, (moments,), LINEAR, (), 0.0)
    mean, variance = surrogate.moments(np.array([point], float))
    return mean.item(), variance.item()


def unit_error(dof: float) -> Source:
    """ε, of variance 1: normal, or Student's t where the settings are estimates."""
    if dof == math.inf:
        return Source(laws.normal())
    return Source(laws.student_t(dof), 0.0, math.sqrt(1 - 2 / dof))


def scale_mixture(dof: float) -> tuple[Floats, Floats]:
    """Variances and weights of Gaussians that add up to ε, by a Gauss–Hermite rule over Student's χ²."""
    if dof == math.inf:
        return np.ones(1), np.ones(1)
    scores, weights = special.roots_hermitenorm(2 + math.ceil(36 / dof))
    variances, weights = 1 / special.chdtri(dof, special.ndtr(scores)), weights / weights.sum()
    return variances / (weights @ variances), weights


def output(surrogate: Surrogate, point: Point, error: Source | None = None) -> Scalar:
    """The paper's Algorithm 1: y = m + √v · ε, with a new ε unless `error` is one."""
    error = error or unit_error(surrogate.dof)
    if moments := _moments_node(surrogate, point):
        # One node for three operations: at a small r, a node costs more than its arithmetic.
        arguments = Node(_MEAN, (moments,), LINEAR, (), 0.0), moments, error
        return Node(_with_noise, arguments, LINEAR, (), 7.0)
    mean, variance = map(Uncertain, predict_terms(surrogate, point))
    return cast(Scalar, term_of(mean + np.sqrt(variance) * Uncertain(error)))


def _with_noise(mean: Floats, moments: Moments, noise: Floats) -> Floats:
    values = np.sqrt(moments[1]) * noise
    values += mean
    return values


class UncertainFunction:
    """Made by `GaussianProcess.uncertain_function`. One unknown curve f, to call as `f(x, noisy=False)`.

    Its values are Uncertain and share the posterior covariance, so an error that two have in common cancels
    in their difference. It gives up to 256 values, or 16 if any point is uncertain.
    """

    def __init__(self, posterior: GpPosterior) -> None:
        self._posterior = posterior
        self._values: dict[tuple[Scalar, ...], Uncertain] = {}
        self._normals: list[Uncertain] = []
        self._lock = threading.Lock()
        self._factor: Uncertain | None = None
        if posterior.dof < math.inf:
            variances, weights = scale_mixture(posterior.dof)
            self._factor = discrete(np.sqrt(variances), weights)

    def __call__(self, x: object, noisy: bool = False) -> Uncertain:
        """f at one point or an array of them, plain or uncertain. `noisy` adds fresh observation noise."""
        points, shape = points_of(self._posterior, x)
        with self._lock:
            new = [point for point in dict.fromkeys(map(tuple, points)) if point not in self._values]
            self._add([list(point) for point in (*self._values, *new)], len(new))
        values = [self._values[tuple(point)] for point in points]
        if noisy:
            values = [value + self._noise(point) for value, point in zip(values, points, strict=True)]
        return Uncertain(terms.tidy(np.array([term_of(value) for value in values], object).reshape(shape)))

    def _scaled(self, error: Any) -> Uncertain:
        return error if self._factor is None else self._factor * error

    def _noise(self, point: Point) -> Uncertain:
        sd = self._posterior.noise**0.5
        for axis, knots, factors in self._posterior.noise_profile:
            sd = sd * np.interp(Uncertain(point[axis]), knots, factors)
        return self._scaled(sd * normal(0.0, 1.0))

    def _add(self, points: list[Point], count: int) -> None:
        """Gives values to the last `count` of these points.

        The k-th value is m(xₖ) + Σⱼ Lₖⱼ εⱼ, where L is the Cholesky factor of the covariance of the values so
        far, and each value brings one new standard normal εₖ. Where a point is uncertain, L is too. Where the
        settings are estimates, the normals share one uncertain factor, which makes them Student's t.
        """
        uncertain = [k for k, point in enumerate(points) if any(isinstance(term, Node) for term in point)]
        plain = uncertain[0] if uncertain else len(points)
        if len(points) > (MOST_UNCERTAIN_VALUES if uncertain else MOST_PLAIN_VALUES):
            raise TooLargeError(
                f"one function can give {MOST_PLAIN_VALUES} values, or {MOST_UNCERTAIN_VALUES} if a point is "
                f"uncertain; not {len(points)}. For more plain points use covariance or sample_paths"
            )
        if len(points) - count < plain:
            means, factor = _joint_moments(self._posterior, np.array(points[:plain], float)[:, None])
        for k in range(len(points) - count, len(points)):
            self._normals.append(normal(0.0, 1.0))
            if k < plain:
                mean, *weights = np.append(means[k], factor[k, : k + 1]).tolist()
            else:
                mean, *weights = _last_row(self._posterior, points[: k + 1])
            parts = (weight * unit for weight, unit in zip(weights, self._normals, strict=True))
            self._values[tuple(points[k])] = mean + self._scaled(sum(parts))


def _last_row(posterior: GpPosterior, points: list[Point]) -> list[Uncertain]:
    """The mean at the last point, then its row of L."""
    count = len(points)

    def row(*columns: Floats) -> Floats:
        rows, grid = rows_of_grid(columns)
        cases = rows.reshape(len(rows), count, -1).swapaxes(0, 1)
        step = max(16, 2**18 // (count * len(posterior.inputs) * len(posterior.members)))
        blocks = [_joint_moments(posterior, cases[:, k : k + step]) for k in range(0, len(rows), step)]
        return np.hstack([np.vstack((means[-1], factor[-1])) for means, factor in blocks]).reshape(-1, *grid)

    cost = 2 * count * posterior.cost + count**2 * (30 + len(posterior.inputs))
    whole = Node(row, tuple(term for point in points for term in point), CURVED, (count + 1,), cost)
    return [Uncertain(Node(itemgetter(k), (whole,), LINEAR, (), 0.0)) for k in range(count + 1)]


def _joint_moments(posterior: GpPosterior, points: Floats) -> tuple[Floats, Floats]:
    """For points of shape (k, cases, d): the means (k, cases) and the Cholesky factors (k, k, cases)."""
    count, cases, dimension = points.shape
    rows = points.reshape(-1, dimension)
    members = posterior.members
    whitened = [member.whitened(rows).reshape(-1, count, cases) for member in members]
    means = np.array([member.moments(rows)[0].reshape(count, cases) for member in members])
    deviations = means - means.mean(axis=0)
    factor = np.zeros((count, count, cases))
    for j in range(count):
        later = points[j:].reshape(-1, dimension)
        column = np.mean(deviations[:, j:] * deviations[:, j, None], axis=0)
        for member, own in zip(members, whitened, strict=True):
            prior = member.kernel.paired(later, np.tile(points[j], (count - j, 1))).reshape(-1, cases)
            column += (
                member.scale**2 / len(members) * (prior - np.einsum("nkc,nc->kc", own[:, j:], own[:, j]))
            )
        column -= np.einsum("kic,ic->kc", factor[j:, :j], factor[j, :j])
        column[0] = np.maximum(column[0], 0) + _JITTER * posterior.scale**2 * prior[0]
        factor[j:, j] = column / np.sqrt(np.maximum(column[0], 1e-300))
    return means.mean(axis=0), factor
