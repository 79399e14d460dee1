"""Several predictions from one model, kept correlated through its posterior covariance."""

import threading
from operator import itemgetter

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.engine.graph import CURVED, LINEAR, Node
from utpa_sim.errors import TooLargeError
from utpa_sim.gp.points import Point, Scalar, points_of, rows_of_grid
from utpa_sim.gp.posterior import Posterior
from utpa_sim.support import Floats

MOST_VALUES = 256
MOST_UNCERTAIN_VALUES = 16
_JITTER = 1e-12  # of the prior variance, so that close points can be factorised


class UncertainFunction:
    """One unknown curve f. Calling it gives Uncertain values that are correlated with all its earlier ones.

    The k-th value is m(xₖ) + Σⱼ Lₖⱼ εⱼ, where L is the Cholesky factor of the covariance of the values so
    far, and each value brings one new standard normal εₖ. Where a point is uncertain, L is too.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._values: dict[tuple[Scalar, ...], Uncertain] = {}
        self._normals: list[Uncertain] = []
        self._lock = threading.Lock()

    def __call__(self, x: object, noisy: bool = False) -> Uncertain:
        """f at one point or an array of them, plain or uncertain. `noisy` adds fresh observation noise."""
        points, shape = points_of(self._posterior, x)
        with self._lock:
            new = [point for point in dict.fromkeys(map(tuple, points)) if point not in self._values]
            self._add([list(point) for point in (*self._values, *new)], len(new))
        values = [self._values[tuple(point)] for point in points]
        if noisy:
            values = [value + normal(0.0, self._posterior.noise**0.5) for value in values]
        return Uncertain(terms.tidy(np.array([term_of(value) for value in values], object).reshape(shape)))

    def _add(self, points: list[Point], count: int) -> None:
        """Give values to the last `count` of these points."""
        uncertain = [k for k, point in enumerate(points) if any(isinstance(term, Node) for term in point)]
        plain = uncertain[0] if uncertain else len(points)
        if len(points) > (MOST_UNCERTAIN_VALUES if uncertain else MOST_VALUES):
            raise TooLargeError(
                f"one function can give {MOST_VALUES} values, or {MOST_UNCERTAIN_VALUES} if a point is "
                f"uncertain; not {len(points)}. For more plain points use covariance or sample_paths"
            )
        if len(points) - count < plain:
            means, factor = _moments(self._posterior, np.array(points[:plain], float)[:, None])
        for k in range(len(points) - count, len(points)):
            self._normals.append(normal(0.0, 1.0))
            if k < plain:
                mean, *weights = np.append(means[k], factor[k, : k + 1]).tolist()
            else:
                mean, *weights = _last_row(self._posterior, points[: k + 1])
            parts = (weight * unit for weight, unit in zip(weights, self._normals, strict=True))
            self._values[tuple(points[k])] = mean + sum(parts)


def _last_row(posterior: Posterior, points: list[Point]) -> list[Uncertain]:
    """The mean at the last point, then its row of L."""
    count = len(points)

    def row(*columns: Floats) -> Floats:
        rows, grid = rows_of_grid(columns)
        cases = rows.reshape(len(rows), count, -1).swapaxes(0, 1)
        step = max(16, 2**18 // (count * len(posterior.inputs)))
        blocks = [_moments(posterior, cases[:, k : k + step]) for k in range(0, len(rows), step)]
        return np.hstack([np.vstack((means[-1], factor[-1])) for means, factor in blocks]).reshape(-1, *grid)

    cost = 2 * count * posterior.cost + count**2 * (30 + len(posterior.inputs))
    whole = Node(row, tuple(term for point in points for term in point), CURVED, (count + 1,), cost)
    return [Uncertain(Node(itemgetter(k), (whole,), LINEAR, (), 0.0)) for k in range(count + 1)]


def _moments(posterior: Posterior, points: Floats) -> tuple[Floats, Floats]:
    """For points of shape (k, cases, d): the means (k, cases) and the Cholesky factors (k, k, cases)."""
    count, cases, dimension = points.shape
    rows = points.reshape(-1, dimension)
    whitened = posterior.whitened(rows).reshape(-1, count, cases)
    factor = np.zeros((count, count, cases))
    for j in range(count):
        later = points[j:].reshape(-1, dimension)
        prior = posterior.kernel.paired(later, np.tile(points[j], (count - j, 1))).reshape(-1, cases)
        column = prior - np.einsum("nkc,nc->kc", whitened[:, j:], whitened[:, j])
        column -= np.einsum("kic,ic->kc", factor[j:, :j], factor[j, :j])
        column[0] = np.maximum(column[0], 0) + _JITTER * prior[0]
        factor[j:, j] = column / np.sqrt(np.maximum(column[0], 1e-300))
    return posterior.moments(rows, False)[0].reshape(count, cases), posterior.scale * factor
