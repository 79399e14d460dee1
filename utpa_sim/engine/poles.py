"""Finds tails too heavy for a mean or a variance from the expression itself.

A grid or a design never lands on a divisor's zero, so its moments are finite whatever the truth, and its
extreme values too few to tell. Here the expression is followed towards its poles and its sources' ends. If it
grows like δ^−p at a distance δ from a set of codimension k, its tail falls like t^−α with α = k/p.
"""

import math
from typing import Any, cast

import numpy as np
from scipy import special

from utpa_sim.distributions import tails
from utpa_sim.engine.bounds import ANYTHING, Bounds, bounds_of
from utpa_sim.engine.graph import CURVED, Node, Source, walk
from utpa_sim.engine.program import PointFunction
from utpa_sim.support import Floats, generator

# In standard deviations from the sources' medians. A divisor's normal tail always reaches zero somewhere,
# but beyond these distances the pole leaves no trace in the computed mean, and then in the variance.
_MEAN_REACH, _VARIANCE_REACH = 4.5, 5.5
_FURTHEST = 8.0  # a source's table ends a little beyond this

_TAME = (np.multiply, np.square, np.sqrt, np.absolute, np.maximum, np.minimum, np.hypot, np.sin, np.cos)
_MOST_DIVISORS, _MOST_SOURCES = 24, 64
_COSTLY = 1000.0  # nanoseconds; an operation this slow is a user's model, and is not called for this
_STARTS = np.array([0.05, 0.5, 1.0, 1.5, 2.0, 2.5])  # distances from the medians
_NEWTON_FACTORS = np.array([0.125, 0.25, 0.5, 1.0, 2.0])  # 2 lands on a double zero, 0.5 on a square root's
_MOST_ITERATIONS = 30
_FROM_POLE = np.logspace(-2, -5, 4)
_ALONG_AXIS = np.linspace(-_FURTHEST, _FURTHEST, 161)
# Probabilities. In (10 + t)² the square takes over only far out, so a power-law tail is followed further.
_FROM_END, _FROM_FAR_END = np.logspace(-6, -12, 4), np.logspace(-30, -48, 4)
_LAST_TABULATED = np.logspace(-14, -17, 4)


@np.errstate(all="ignore")
def tail_index(root: Node) -> float:
    """The least α found, or infinity. Moments of order α and above do not exist."""
    leaves, operations = walk([root])
    divisors = divisors_in(operations)
    if any(node.cost >= _COSTLY for node in operations):
        return math.inf
    own_indices = np.array([tails.tail_index(cast(Source, leaf).law) for leaf in leaves])
    if not divisors and own_indices.min() == math.inf:
        return math.inf
    if own_indices.min() < math.inf:  # a user's function may divide, and then its reciprocal has a zero
        boxes = (node for node in operations if hasattr(node.function, "is_black_box") and not node.shape)
        divisors += [Node(np.reciprocal, (box,)) for box in boxes]

    function = PointFunction([root, *divisors[:_MOST_DIVISORS]])
    directions = generator(0).standard_normal((len(leaves), len(_STARTS)))
    directions /= np.linalg.norm(directions, axis=0)
    starts = directions * _STARTS
    typical = _values(function, starts)[0]
    gaps = np.abs(np.diff(typical[np.isfinite(typical)]))
    spread = float(np.quantile(gaps, 0.25)) if gaps.size else 0.0
    indices = [_index_at_ends(function, starts[:, 1], own_indices, spread)]
    if len(leaves) > _MOST_SOURCES:
        return indices[0]
    # A power-law tail leaves so much more probability near a distant zero that its trace lasts further.
    reach = min(_VARIANCE_REACH + 7 / own_indices.min(), _FURTHEST)
    for row in range(1, len(function.outputs)):
        zeros = _towards_zeros(function, row, np.hstack([starts, _dips(function, row, starts[:, 0])]))
        for zero in zeros[:, np.linalg.norm(zeros, axis=0) < reach].T:
            indices.append(_index_at_pole(function, row, zero, spread))
    return min(indices)


def has_every_moment(root: Node) -> bool:
    """Whether it is bounded, or a polynomial in light-tailed sources and bounded reciprocals."""
    leaves, operations = walk([root])
    known: dict[Node, Bounds] = {}
    if np.isfinite(bounds_of(root, known)).all():
        return True
    for node in operations:
        is_power = node.function is np.power and isinstance(node.args[1], float) and not node.shape
        if divisor := _divisor(node):
            low, high = known.get(divisor, ANYTHING)
            is_clear = low * high > 0 or (low >= 0 and _fades_before_zero(divisor))
            if not (is_clear and (is_power or node.function is not np.power)):
                return False
        elif node.kind == CURVED and not (is_power or node.function in _TAME):
            return False
    return all(tails.tail_index(cast(Source, leaf).law) == math.inf for leaf in leaves)


def _fades_before_zero(divisor: Node) -> bool:
    """Whether it is a source whose density falls faster than any power towards zero, like a log-normal."""
    return isinstance(divisor, Source) and tail_index(Node(np.reciprocal, (divisor,))) == math.inf


def divisors_in(operations: list[Node]) -> list[Node]:
    return [*dict.fromkeys(each for each in map(_divisor, operations) if each is not None)]


def _divisor(node: Node) -> Node | None:
    """The single value at whose zeros this operation is unbounded."""
    if own := getattr(node.function, "divisor", None):
        return Node(own, node.args)
    if node.function is np.tan and not node.shape:
        return Node(np.cos, node.args)
    is_negative_power = node.function in (np.power, np.float_power) and not (
        isinstance(node.args[1], float) and node.args[1] >= 0
    )
    if node.function is np.reciprocal or is_negative_power:
        divisor = node.args[0]
    else:
        divisor = node.args[1] if node.function is np.divide else None
    return divisor if isinstance(divisor, Node) and not divisor.shape else None


def _values(function: PointFunction, scores: Floats) -> Floats:
    """Each output at points laid out on any axes. The result is NaN where a condition fails."""
    values, holds = function.at_scores(scores.reshape(len(scores), -1))
    values[0, ~holds] = np.nan
    return values.reshape(-1, *scores.shape[1:])


def _gradients(function: PointFunction, row: int, points: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """One output at the points, and its gradient at each."""
    offsets = np.eye(len(points), len(points) + 1, 1)[:, :, None] * steps
    values = _values(function, points[:, None] + offsets)[row]
    return values[0], (values[1:] - values[0]) / steps


def _along_axes(function: PointFunction, point: Floats, axes: Any, scores: Floats) -> tuple[Floats, Floats]:
    """The points at which each of these sources in turn takes these scores, and the outputs there."""
    is_moved = np.equal.outer(np.arange(len(point)), axes)
    points = np.where(is_moved[:, :, None], scores, point[:, None, None])
    return points, _values(function, points)


def _dips(function: PointFunction, row: int, point: Floats) -> Floats:
    """The nearest points at which one source alone brings the divisor close to zero.

    Newton's method overshoots these when the source has a heavy tail.
    """
    points, values = _along_axes(function, point, np.arange(len(point)), _ALONG_AXIS)
    sizes = np.abs(values[row])
    found = points[:, :, 1:-1][:, (sizes[:, 1:-1] < sizes[:, :-2]) & (sizes[:, 1:-1] <= sizes[:, 2:])]
    return found[:, np.argsort(np.linalg.norm(found, axis=0))[:4]]


def _towards_zeros(function: PointFunction, row: int, starts: Floats) -> Floats:
    """Newton's method on one divisor. Gives the points at which it came to rest."""
    points, lengths, rested = starts, np.ones(starts.shape[1]), []
    for _ in range(_MOST_ITERATIONS):
        values, gradients = _gradients(function, row, points, np.clip(1e-4 * lengths, 1e-10, 1e-4))
        steps = np.nan_to_num(-values * gradients / np.sum(gradients**2, axis=0), posinf=0, neginf=0)
        trials = np.clip(points[:, None] + steps[:, None] * _NEWTON_FACTORS[:, None], -_FURTHEST, _FURTHEST)
        sizes = np.nan_to_num(np.abs(_values(function, trials)[row]), nan=np.inf)
        best = trials[:, sizes.argmin(axis=0), np.arange(points.shape[1])]
        lengths = np.linalg.norm(best - points, axis=0)
        improved = sizes.min(axis=0) < np.abs(values)
        rested.append(points[:, ~improved])
        moving = improved & (np.linalg.norm(best, axis=0) < _FURTHEST)
        points, lengths = best[:, moving], lengths[moving]
        if not moving.any():
            break
    return np.hstack([*rested, points])


def _exponent(values: Floats, distances: Floats, spread: float) -> float:
    """The greatest p for which one of the rows grows steadily like distance^−p; 0 if none does."""
    changes = np.diff(values)  # which ignore a constant offset
    exponents = np.log(changes[:, 1:] / changes[:, :-1]) / math.log(distances[0] / distances[1])
    near, nearer = exponents.T
    # Rounding noise can grow too, as in (1 − cos x)/x², but stays small beside the result's own spread.
    is_steady = (np.abs(near - nearer) < 0.05 * nearer) & (np.abs(changes[:, -1]) > spread) & (nearer > 0.2)
    return float(nearer[is_steady].max(initial=0.0))


def _index_at_pole(function: PointFunction, row: int, zero: Floats, spread: float) -> float:
    directions = generator(1).standard_normal((len(zero), len(zero) + 2))
    directions = np.hstack([directions, -directions]) / np.linalg.norm(directions, axis=0).max()
    approaches = zero[:, None, None] + directions[:, :, None] * _FROM_POLE
    exponent = _exponent(_values(function, approaches)[0], _FROM_POLE, spread)
    if not exponent:
        return math.inf
    # Around the zero, the divisor's gradients span the directions that lead away from it.
    normals = _gradients(function, row, approaches[:, :, 2], np.full(directions.shape[1], 1e-8))[1]
    strengths = np.linalg.svd(np.nan_to_num(normals / np.linalg.norm(normals, axis=0)), compute_uv=False)
    codimension = max(1, int(np.count_nonzero(strengths > 0.02 * strengths[0])))
    index = round(codimension / exponent, 1)
    return index if np.linalg.norm(zero) < _MEAN_REACH else max(index, 2.0)


def _index_at_ends(function: PointFunction, point: Floats, own_indices: Floats, spread: float) -> float:
    """Towards both ends of each source in turn, as for 1/x where x starts at 0, or a sum with Student's t."""
    axes = np.argsort(own_indices, kind="stable")[:_MOST_SOURCES]

    def towards_ends(axes: Any, levels: Floats) -> Floats:
        scores = np.append(special.ndtri(levels), -special.ndtri(levels))
        return _along_axes(function, point, axes, scores)[1][0].reshape(-1, len(levels))

    exponent = _exponent(towards_ends(axes, _FROM_END), _FROM_END, spread)
    if len(heavy := axes[own_indices[axes] < math.inf]):
        exponent = max(exponent, _exponent(towards_ends(heavy, _FROM_FAR_END), _FROM_FAR_END, spread))
        if _outgrows_powers(towards_ends(heavy, _LAST_TABULATED), spread):
            return 0.0
    return 1 / exponent if exponent else math.inf


def _outgrows_powers(values: Floats, spread: float) -> bool:
    """Whether a row overflows, or grows ever faster and enough to swamp the variance, as exp(t) does."""
    sizes = np.abs(values)
    growth = np.diff(np.log(sizes))
    is_faster = (growth[:, -1] > 1.2 * growth[:, 0]) & (growth[:, 0] > 0.5) & (np.diff(growth, 2)[:, 0] > 0)
    swamps = sizes[:, -1] ** 2 * _LAST_TABULATED[-1] > 1e-4 * spread**2
    return bool(np.isinf(values).any() or (is_faster & swamps).any())
