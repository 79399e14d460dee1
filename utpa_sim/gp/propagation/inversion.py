"""Reads a curve backwards by Bayes's rule: p(x | reading) ∝ p(x) · p(reading | x)."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from propcache import cached_property
from scipy import special

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.sources import uniform
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, w1_distance
from utpa_sim.distributions.shape import Peak, peaks_of
from utpa_sim.engine import sizes
from utpa_sim.engine.graph import Node
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.adapters.recognition import surrogate_of
from utpa_sim.gp.posterior import Surrogate
from utpa_sim.gp.predictions import one_point, scale_mixture, uncertain_inputs
from utpa_sim.gp.propagation import marginals
from utpa_sim.gp.propagation.marginals import marginal_of
from utpa_sim.support import Floats, finite_number

_READING_PIECES = 128
_BLOCK = 512

MOST_KNOTS = 2**18
_FIRST_KNOTS = 1024
_STEP = 0.05  # by how many of the likelihood's widths the curve may move between two knots
_POOR_FIT, _NO_FIT = 3.0, 6.0  # the reading's distance from the curve, in sds

Curve = Callable[[Floats], Floats]  # the mean and the sd along the unknown input, as two rows


class ReadingLikelihood:
    """A reading, whose density is taken as its likelihood. All but 0.2 % lies within `bulk`."""

    def __init__(self, value: Any) -> None:
        term = term_of(value)
        if terms.shape_of(term):
            raise UncertaintyError("expected one reading: for repeated ones, give ut.from_readings(values)")
        if not isinstance(term, Node):
            term = finite_number("the reading", term)
        self._pieces: Floats | None = None
        if (moments := normal_moments([term])) is not None:
            self.centre, self.width = moments[0].item(), math.sqrt(moments[1].item())
            self.bulk = self.centre - 3.1 * self.width, self.centre + 3.1 * self.width
            self.detail = self.width
            return
        assert isinstance(term, Node)
        law, loc, scale = marginal_of(term, None)
        law = law.scaled(loc, scale)
        low, lower, self.centre, upper, high = law.ppf(special.ndtr([-3.1, -1, 0, 1, 3.1])).tolist()
        self.width, self.bulk = (upper - lower) / 2, (low, high)
        self.detail = self.width / 8  # It may have edges, or several peaks.
        if law.is_discrete and len(law.points()[0]) <= 2 * _READING_PIECES:
            positions, masses = law.points()
            self._pieces = np.array([positions, np.zeros(len(masses)), masses])
            return
        # Steps in probability follow the tails, and even steps the gaps between peaks.
        quantiles = law.ppf(special.ndtr(np.linspace(-6, 6, _READING_PIECES + 1)))
        edges = np.union1d(quantiles, np.linspace(low, high, _READING_PIECES + 1))
        masses = np.diff(np.append(0.0, law.cdf(edges[1:])))
        self._pieces = np.array([(edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, masses])

    def likelihood(self, means: Floats, sds: Floats, dof: float) -> Floats:
        """Of predictions that are Student's t: a mixture of Gaussians."""
        parts = zip(*scale_mixture(dof), strict=True)
        found = [weight * self._of_gaussians(means, math.sqrt(variance) * sds) for variance, weight in parts]
        return np.sum(found, axis=0)

    def _of_gaussians(self, means: Floats, sds: Floats) -> Floats:
        """∫ q(y) N(y; mean, sd²) dy, where q is the reading's density."""
        if self._pieces is None:
            widths = np.hypot(sds, self.width)
            return np.exp(-0.5 * ((means - self.centre) / widths) ** 2) / (math.sqrt(2 * math.pi) * widths)
        centres, halves, masses = self._pieces
        found = np.empty(len(means))
        for start in range(0, len(means), _BLOCK):
            rows = slice(start, start + _BLOCK)
            sd, away = sds[rows, None], np.abs(means[rows, None] - centres)
            half = np.maximum(halves, 1e-4 * sd)  # Each piece is uniform, and a point is a very narrow one.
            inside = special.ndtr((half - away) / sd) - special.ndtr((-half - away) / sd)
            found[rows] = (inside / (2 * half)) @ masses
        return found


@dataclass(frozen=True)
class Diagnostics:
    """`distance` is from the reading to the nearest part of the curve, in sds.

    `share_outside` is the result's probability beyond the data. `is_cut_off` says that the default prior ends
    where the reading still fits, so that inputs beyond the data may explain it too.
    """

    distance: float
    share_outside: float
    is_cut_off: bool

    def messages(self) -> list[str]:
        found = []
        if self.distance > _POOR_FIT:
            found.append(f"the reading is {self.distance:.1f} sd from the nearest part of the curve")
        if self.is_cut_off:
            found.append("the reading also fits at an end of the data, so the input may lie beyond it")
        if self.share_outside > marginals.MUCH_OUTSIDE:
            found.append(f"{100 * self.share_outside:.0f} % of the answer lies outside the range of the data")
        return found


class Inversion(Distribution):
    """Made by `invert`. The Distribution of the input numbered `axis`, given a reading.

    Its `diagnostics` hold the reading's `distance` from the curve in sds, the `share_outside` the data, and
    `is_cut_off`, which says that the reading also fits at an end of the default prior.
    """

    def __init__(self, law: Law, method: str, error: float, axis: int, diagnostics: Diagnostics) -> None:
        super().__init__(law, method, estimate_error=lambda law: error)
        self.axis, self.diagnostics = axis, diagnostics

    @cached_property
    def peaks(self) -> list[Peak]:
        """The `position`, `probability` and 95 % `interval` of each separate answer of at least 0.1 %."""
        return peaks_of(self._law)

    def modes(self, prominence: float | None = None) -> Floats:
        """The positions of `peaks`, unless a `prominence` is given."""
        if prominence is None and not self.is_discrete:
            return np.array([peak.position for peak in self.peaks])
        return super().modes(prominence)


def invert(
    model: object,
    reading: object,
    x: object = None,
    *,
    noisy: bool = True,
    noise_variance: float | None = None,
    warn: bool = True,
) -> Inversion:
    """The Inversion of a `model`: the distribution of the input that gave a `reading`, by Bayes's rule.

    The reading is a number or an uncertain value, and is refused if it lies over 6 sd from the whole curve.
    The model's noise adds to it, unless `noisy` is False. `noise_variance` is as for `propagate`.

    `x` is what was known beforehand. One input is unknown, and any others are numbers. An uncertain value is
    the unknown one's prior, and None, or leaving it out of a dict, makes that uniform over the data.
    `warn=False` silences the ExtrapolationWarning about the result's diagnostics.
    """
    surrogate, measured = surrogate_of(model, noisy, noise_variance), ReadingLikelihood(reading)
    x, is_default = _with_default_prior(surrogate, x)
    point = one_point(surrogate, x)
    unknown = uncertain_inputs(point).items()
    if len(unknown) != 1:
        raise UncertaintyError(
            f"one reading can find one input, but {len(unknown)} are unknown or uncertain: "
            "give a number for every input but one"
        )
    [(axis, term)] = unknown
    law, loc, scale = marginals.marginal_of(term, None)
    prior = law.scaled(loc, scale)
    known = np.array([0.0 if isinstance(each, Node) else each for each in point])

    def along(positions: Floats) -> Floats:
        rows = np.tile(known, (len(positions), 1))
        rows[:, axis] = positions
        return rows

    def curve(positions: Floats) -> Floats:
        sizes.check_work(len(positions) * surrogate.cost, "use a narrower prior")
        mean, variance = surrogate.moments(along(positions))
        if not np.isfinite(mean + variance).all():
            where = positions[~np.isfinite(mean + variance)][0]
            raise UncertaintyError(f"the model is undefined at {where:g}: give a prior that avoids it")
        return np.array([mean, np.sqrt(variance)])

    if prior.is_discrete:
        knots = prior.points()[0]
    else:
        sd = float(np.diff(prior.ppf(np.array([0.16, 0.84]))).item())
        knots = _first_knots(prior, marginals.atoms_to_resolve(surrogate, axis, sd, _FIRST_KNOTS, 2**15))
    knots, means, sds = _refined(curve, knots, measured, is_fixed=prior.is_discrete)
    likelihood = measured.likelihood(means, sds, surrogate.dof)
    distance = _distance(measured.likelihood(means, sds, math.inf), np.hypot(sds, measured.width))
    if distance > _NO_FIT:
        raise UncertaintyError(
            f"no value of the input gives a reading of {measured.centre:.6g}: over the values considered, "
            f"the curve runs from {means.min():.6g} to {means.max():.6g}"
        )

    posterior, error = _posterior(prior, knots, likelihood)
    share = 0.0
    if surrogate.data_range is not None:
        middles = (posterior.knots[1:] + posterior.knots[:-1]) / 2
        share = float(marginals.is_outside(surrogate.data_range, along(middles)) @ posterior.masses)
    diagnostics = Diagnostics(
        distance, share, is_default and bool(likelihood[[0, -1]].max() > 0.1 * likelihood.max())
    )
    if warn and (messages := diagnostics.messages()):
        warnings.warn("; ".join(messages), marginals.ExtrapolationWarning, stacklevel=2)
    return Inversion(posterior, f"Bayes's rule at {len(knots):,} points", error, axis, diagnostics)


def _with_default_prior(surrogate: Surrogate, x: Any) -> tuple[object, bool]:
    """x with each input that it leaves open made uniform over the data, and whether there was one."""

    def over_data(axis: int) -> object:
        if surrogate.data_range is None or axis >= surrogate.data_range.shape[1]:
            raise UncertaintyError("the model does not say where that input's data lie: give a prior for it")
        low, high = surrogate.data_range[:, axis].tolist()
        if low == high:
            raise UncertaintyError(f"the data hold only one value of the unknown input, {low:g}")
        return uniform(low, high)

    if x is None:
        x = [None] * (surrogate.dimension or 1)
    if isinstance(x, Mapping) and surrogate.names:
        missing = {name: over_data(k) for k, name in enumerate(surrogate.names) if x.get(name) is None}
        return {**x, **missing}, bool(missing)
    if isinstance(x, list | tuple) and any(each is None for each in x):
        return [over_data(k) if each is None else each for k, each in enumerate(x)], True
    return x, False


def _first_knots(prior: Law, count: int) -> Floats:
    """Even steps across the prior's bulk, and steps in probability through its tails."""
    low, high = prior.ppf(np.array([1e-4, 1 - 1e-4]))
    tails = prior.ppf(np.concatenate(([0.0, 1.0], special.ndtr(np.linspace(-6, 6, 257)))))
    knots = np.union1d(np.linspace(low, high, count), tails)
    return knots[np.append(True, np.diff(knots) > 1e-7 * (high - low))]


def _refined(curve: Curve, knots: Floats, reading: ReadingLikelihood, is_fixed: bool) -> Floats:
    """Knots, means and sds, with every step halved until the likelihood changes little across it.

    Steps may grow with the curve's distance from the reading, so each crossing is found however narrow it is.
    """
    table = np.vstack((knots, curve(knots)))
    least_sd = 1e-12 * (np.ptp(table[1]) + abs(reading.centre) or 1.0)
    while True:
        table[2] = np.maximum(table[2], least_sd)
        knots, means, sds = table
        away = np.maximum(reading.bulk[0] - means, means - reading.bulk[1])
        room = np.maximum(np.hypot(sds, reading.detail), away)
        moves = np.abs(np.diff(table[1:])).max(axis=0)
        # Around a turning point both ends of a step may be level, so it counts as moving like its neighbours.
        turns = np.flatnonzero(np.diff(np.sign(np.diff(means))))
        moves[turns] = moves[turns + 1] = np.maximum(moves[turns], moves[turns + 1])
        is_coarse = moves > _STEP * np.minimum(room[1:], room[:-1])
        is_coarse &= np.diff(knots) > 1e-13 * np.abs(knots[1:]) + 1e-15 * np.ptp(knots)
        if is_fixed or not len(coarse := np.flatnonzero(is_coarse)):
            return table
        if len(knots) + len(coarse) > MOST_KNOTS:
            raise TooLargeError(
                f"the curve meets the reading too often to follow with {MOST_KNOTS:,} points: "
                "give a narrower prior"
            )
        middles = (knots[coarse] + knots[coarse + 1]) / 2
        table = np.insert(table, coarse + 1, np.vstack((middles, curve(middles))), axis=1)


def _distance(likelihood: Floats, widths: Floats) -> float:
    """The number of sds at which a normal density falls as low as the best likelihood."""
    height = math.sqrt(2 * math.pi) * float(np.max(likelihood * widths))
    return math.sqrt(-2 * math.log(min(max(height, 1e-300), 1.0)))


def _posterior(prior: Law, knots: Floats, likelihood: Floats) -> tuple[Law, float]:
    """The law, and its distance from that of half as many knots."""
    if prior.is_discrete:
        return Law.of_points(knots, prior.points()[1] * likelihood), 0.0

    def by_trapezoids(edges: Floats, heights: Floats) -> Law:
        below = np.append(0.0, prior.cdf(edges[1:]))
        # Each tail's small masses keep their digits only when they are summed from its own end.
        masses = np.where(below[1:] < 0.5, np.diff(below), -np.diff(np.append(1.0, prior.sf(edges[1:]))))
        masses = masses.clip(0) * (heights[1:] + heights[:-1])
        if not masses.any():
            raise UncertaintyError("the prior rules out every value of the input that gives this reading")
        masses[masses < 1e-15 * masses.max()] = 0.0
        first, last = np.flatnonzero(masses)[[0, -1]]
        return Law(edges[first : last + 2], masses[first : last + 1] / masses.sum(), is_discrete=False)

    law, fewer = by_trapezoids(knots, likelihood), np.r_[0 : len(knots) - 1 : 2, -1]
    return law, w1_distance(law, by_trapezoids(knots[fewer], likelihood[fewer]))
