"""One input's own distribution, and how it sits against the data and the kernel."""

import math
from typing import NamedTuple

import numpy as np

from utpa_sim.analysis.evaluation import evaluate
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions.distribution import law_of
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.plan import slope_of
from utpa_sim.gp.posterior import GpPosterior, Surrogate
from utpa_sim.gp.predictions import Point, uncertain_inputs
from utpa_sim.support import Floats

MUCH_OUTSIDE = 0.05
_ATOMS_PER_LENGTH = 8  # for each length scale in one sd of the input
_COARSEST_RESOLVED = 32  # a smaller r is never raised, as its caller wants speed


class ExtrapolationWarning(UserWarning):
    """Much of the answer rests on the model where it has no data."""


class Marginal(NamedTuple):
    """loc + scale · X, where X follows `law`."""

    law: Law
    loc: float
    scale: float

    @property
    def sd(self) -> float:
        return abs(self.scale) * math.sqrt(self.law.variance)


def marginal_of(term: Node, r: int | None) -> Marginal:
    """A shifted and scaled source needs no computing."""
    return _affine(term) or Marginal(law_of(evaluate(Uncertain(term), r, warn=False)), 0.0, 1.0)


def _affine(term: Node, depth: int = 8) -> Marginal | None:
    if isinstance(term, Source):
        return Marginal(term.law, term.loc, term.scale)
    slope = slope_of(term) if depth else 0.0
    inner = _affine(next(arg for arg in term.args if isinstance(arg, Node)), depth - 1) if slope else None
    if inner is None:
        return None
    loc = term.function(*(inner.loc if isinstance(arg, Node) else arg for arg in term.args))
    return Marginal(inner.law, float(loc), slope * inner.scale)


def atoms_to_resolve(surrogate: Surrogate, axis: int, sd: float, r: int, most: int) -> int:
    """r, or more where the curve would turn between neighbouring atoms of an input with this sd."""
    if r < _COARSEST_RESOLVED or not isinstance(surrogate, GpPosterior):
        return r
    needed = _ATOMS_PER_LENGTH * sd / surrogate.kernel.shortest_length(axis)
    return max(r, 1 << math.ceil(math.log2(min(4 * needed, most)))) if needed > r else r


def is_outside(data_range: Floats, points: Floats) -> np.ndarray:
    """For points whose last axis runs over the inputs."""
    low, high = _with_slack(data_range)
    return ((points < low) | (points > high)).any(axis=-1)


def _with_slack(data_range: Floats) -> Floats:
    """The range, widened by the rounding error of a trip through a scaler and back."""
    return data_range + np.array([[-1e-12], [1e-12]]) * np.abs(data_range).max(axis=0)


def outside_share(data_range: Floats, point: Point) -> float:
    """The probability that any input lies beyond its least or greatest training value."""
    uncertain = uncertain_inputs(point)
    low, high = _with_slack(data_range)
    if any(not low[k] <= term <= high[k] for k, term in enumerate(point) if not isinstance(term, Node)):
        return 1.0
    if len(uncertain) == 1:
        [(axis, term)] = uncertain.items()
        law, loc, scale = marginal_of(term, 64)
        first, last = sorted(((low[axis] - loc) / (scale or 1e-300), (high[axis] - loc) / (scale or 1e-300)))
        return max(0.0, 1 - float(np.diff(law.cdf(np.array([first, last]))).item()))
    if not uncertain:
        return 0.0
    draws = results.draws(list(uncertain.values()), 4096, 0, "design").T
    return float(is_outside(data_range[:, list(uncertain)], draws).sum() / max(len(draws), 1))


def may_lie_outside(data_range: Floats, point: Point) -> bool:
    """A quick screen by Chebyshev's inequality, which spares the commonest case `outside_share`'s cost."""
    source = point[0]
    if len(point) > 1 or not isinstance(source, Source) or source.scale <= 0:
        return True
    mean = source.loc + source.scale * source.law.mean
    room = min(mean - data_range.item(0), data_range.item(1) - mean) / source.scale
    return not (room > 0 and source.law.variance < MUCH_OUTSIDE * room * room)
