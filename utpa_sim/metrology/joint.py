"""Several outputs at once: their covariance and their coverage regions (JCGM 102)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from utpa_sim.analysis.conditions import require_one_case
from utpa_sim.analysis.evaluation import evaluate, sample
from utpa_sim.analysis.inputs import independent_groups, single_node
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.measurements import coverage_factor
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.rounding import at_place_of
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.metrology.budget import missing_moments, sd_or_half_width
from utpa_sim.metrology.estimates import correlation_of
from utpa_sim.support import Floats, finite_array

MOST_OUTPUTS = 64
_POINTS = 2**16
_FLATTEST = 1e-12  # the least eigenvalue of a region's correlation matrix, for outputs that fix one another


@dataclass(frozen=True, eq=False)
class Region:
    """Made by `Joint.region`. Where the outputs in `names` lie together with the probability `level`.

    One region is the ellipsoid (y − `centre`)ᵀ `matrix`⁻¹ (y − `centre`) ≤ `k`². The other is the `box`,
    which has a row of limits for each output.
    """

    names: tuple[str, ...]
    level: float
    centre: Floats
    matrix: Floats
    k: float
    box: Floats

    def contains(self, points: Any) -> Any:
        """Whether the ellipsoid holds `points`: one point, or each column of an array of them."""
        array = finite_array("points", points)
        if array.ndim not in (1, 2) or len(array) != len(self.names):
            raise UncertaintyError(f"expected a row for each of {len(self.names)} outputs, got {array.shape}")
        inside = _distances(array.reshape(len(array), -1), self.centre, self.matrix) <= self.k
        return inside if array.ndim == 2 else bool(inside.item())

    def outline(self, count: int = 200) -> Floats:
        """`count` points around the ellipse of two outputs, in two rows."""
        if len(self.names) != 2:
            raise UncertaintyError("only a region of two outputs has an outline: name them in region()")
        variances, axes = np.linalg.eigh(correlation_of(self.matrix))
        angles = np.linspace(0, 2 * np.pi, count)
        unit = axes * np.sqrt(np.maximum(variances, 0)) @ np.array([np.cos(angles), np.sin(angles)])
        return self.centre[:, None] + self.k * np.sqrt(np.diag(self.matrix))[:, None] * unit


@dataclass(frozen=True, eq=False, repr=False)
class Joint:
    """Made by `joint`. Several outputs with their `mean`, `covariance` and `correlation`.

    `outputs` and `distributions` map each name to its uncertain value and its Distribution. `joint["R"]` is
    such a value, to compute on with all its correlations. `points` has a row for each output over a Sobol
    design. Where a tail is too heavy for a variance, `covariance` is not finite and `correlation` is that of
    the central 90 %.
    """

    outputs: dict[str, Uncertain]
    distributions: dict[str, Distribution]
    mean: Floats
    covariance: Floats
    correlation: Floats
    points: Floats

    @property
    def names(self) -> tuple[str, ...]:
        """The outputs' names, in the order of the arrays."""
        return tuple(self.distributions)

    def __getitem__(self, name: str) -> Uncertain:
        return self.outputs[name]

    def __getstate__(self) -> dict[str, Any]:
        """For pickling, which leaves out the expressions."""
        return {**vars(self), "outputs": {}}

    def region(self, level: float = 0.95, names: Sequence[str] | None = None) -> Region:
        """The Region of probability `level` for all outputs, or for those in `names`.

        Its size comes from the actual distribution, not from a normal's.
        """
        coverage_factor(level)  # Refuses a bad level.
        chosen = self.names if names is None else tuple(names)
        if not chosen or not set(chosen) <= set(self.names):
            raise UncertaintyError(f"name some of the outputs {', '.join(self.names)}")
        rows = [self.names.index(name) for name in chosen]
        points, centre, matrix = self.points[rows], self.mean[rows], self.covariance[np.ix_(rows, rows)]
        if not np.isfinite(matrix).all():
            centre, matrix = np.median(points, axis=1), _central_covariance(points)
        sds = np.sqrt(np.diag(matrix))
        farthest = np.max(np.abs(points.T - centre) / np.where(sds > 0, sds, np.inf), axis=1)
        half_widths = np.quantile(farthest, level, method="higher") * sds
        k = float(np.quantile(_distances(points, centre, matrix), level, method="higher"))
        return Region(
            chosen, level, centre, matrix, k, np.column_stack([centre - half_widths, centre + half_widths])
        )

    def __str__(self) -> str:
        width, lines = max(map(len, self.names)), []
        for (name, each), row in zip(self.distributions.items(), self.correlation, strict=True):
            scale = sd_or_half_width(each)
            mean, sd, low, high = (at_place_of(x, scale) for x in (each.mean(), each.std(), *each.interval()))
            missing = missing_moments(each)
            spread = f"95 % interval [{low}, {high}] ({missing})" if missing else f"mean {mean}, sd {sd}"
            lines.append(f"{name:<{width}}  {spread}, correlations {np.round(row, 3).tolist()}")
        return "\n".join(lines)

    __repr__ = __str__


def joint(outputs: Mapping[str, Any] | Sequence[Any] | Uncertain, r: int | None = None) -> Joint:
    """The Joint distribution of up to 64 `outputs`, with `r` as for `evaluate`.

    They come in a dict by name, or in a list that calls them y1, y2 and so on.
    """
    if not isinstance(outputs, Mapping):
        outputs = {f"y{number}": output for number, output in enumerate(outputs, 1)}
    whole_number("the number of outputs", len(outputs), 1, MOST_OUTPUTS)
    nodes = [single_node(value, f"the output {name}") for name, value in outputs.items()]
    values = [Uncertain(node) for node in nodes]
    require_one_case(nodes)
    distributions = evaluate(values, r, warn=False)
    mean, sds = np.array([(each.mean(), each.std()) for each in distributions]).T
    points = sample(values, _POINTS, method="sobol")
    points = points[:, np.isfinite(points).all(axis=0)]
    if points.shape[1] < 100:
        raise UncertaintyError("the outputs are hardly ever defined together")

    if (moments := normal_moments(list(nodes))) is not None:
        correlation = correlation_of(moments[1])
    else:
        estimate = _sample_covariance if np.isfinite(sds).all() else _central_covariance
        related = np.zeros((len(nodes),) * 2, bool)
        for group in independent_groups([[node] for node in nodes]):
            related[np.ix_(group, group)] = True
        correlation = np.where(related, correlation_of(estimate(points)), 0.0)
    with np.errstate(invalid="ignore"):
        covariance = np.where(correlation == 0, 0.0, correlation * np.outer(sds, sds))
    names = list(map(str, outputs))
    return Joint(
        dict(zip(names, values, strict=True)),
        dict(zip(names, distributions, strict=True)),
        mean,
        covariance,
        correlation,
        points,
    )


def _sample_covariance(points: Floats) -> Floats:
    return np.atleast_2d(np.cov(points - points[:, :1]))  # The offset makes a constant's exactly 0.


def _central_covariance(points: Floats) -> Floats:
    """The covariance of the nine tenths of the points that lie nearest the middle."""
    low, centre, high = np.quantile(points, [0.05, 0.5, 0.95], axis=1)
    matrix = np.diag((high - low) ** 2)
    for _ in range(4):  # The distances and the covariance depend on each other, so iterate.
        distances = _distances(points, centre, matrix)
        matrix = _sample_covariance(points[:, distances <= np.quantile(distances, 0.9)])
    return matrix


def _distances(points: Floats, centre: Floats, matrix: Floats) -> Floats:
    """Mahalanobis distances."""
    sds = np.sqrt(np.diag(matrix))
    scaled = (points - centre[:, None]) / np.where(sds > 0, sds, 1e-9 * np.abs(centre) + 1e-100)[:, None]
    variances, axes = np.linalg.eigh(correlation_of(matrix))
    return np.linalg.norm(axes.T @ scaled / np.sqrt(np.maximum(variances, _FLATTEST))[:, None], axis=0)
