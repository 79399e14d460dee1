"""An event as a function on standard normal space, where each source is one axis, and its integral there."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from propcache import cached_property
from scipy import special

from utpa_sim.analysis.rare_events.call_budget import CallBudget
from utpa_sim.analysis.rare_events.events import Event, Inequality, compared_values, inequalities
from utpa_sim.arithmetic.black_box import black_boxes
from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import TABLE_END, interpolated_quantiles, quantiles_at
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.poles import divisors_in
from utpa_sim.engine.program import PointFunction
from utpa_sim.support import Floats

# A user's function is not asked about scores beyond this, which hold 2e-17 of the probability.
BLACK_BOX_SCORE = 8.5
_TIE = 1e-200  # the margin of a value that equals its threshold, with the sign that `strict` gives it
_STEPS_A_SCORE = 512

SMALLEST = 1e-300  # a probability below this is about to underflow


class LimitState:
    """The margin of an inequality, or of an event, is negative exactly where it holds.

    Arrays of scores have a row for each source and a column for each point.
    """

    def __init__(self, event: Event, budget: CallBudget) -> None:
        self.event, self.budget = event, budget
        self.inequalities = list(dict.fromkeys(inequalities(event)))
        self.row_of = {inequality: k for k, inequality in enumerate(self.inequalities)}
        values = compared_values(event)
        self.function = PointFunction(values)
        self.sources = self.function.sources
        self.dimension = len(self.sources)
        self.is_continuous = np.array([not source.law.is_discrete for source in self.sources])
        self.has_black_box = bool(black_boxes(values))
        self.scales = np.ones((len(self.inequalities), 1))
        place = {value: k for k, value in enumerate(values)}
        self._value_rows = [place[each.value] for each in self.inequalities]
        self._thresholds = np.array([[each.threshold] for each in self.inequalities])
        self._signs = np.array([[1.0 if each.below else -1.0] for each in self.inequalities])
        self._ties = np.array([[_TIE if each.strict else -_TIE] for each in self.inequalities])

    def margins(self, scores: Floats, exact: bool = False) -> Floats:
        """A row for each inequality, infinite where its value is undefined."""
        self.budget.spend(scores.shape[1])
        if exact:
            return self.margins_of(self.function.at_scores(scores, exact=True)[0])
        if self.has_black_box:
            scores = np.clip(scores, -BLACK_BOX_SCORE, BLACK_BOX_SCORE)
        return self.margins_of(self.function.at_values(source_values(self.sources, scores))[0])

    @cached_property
    def divisors(self) -> list[Node]:
        """The values whose zeros are poles, unless they run a user's function."""
        found = divisors_in(self.function.operations)
        return [] if black_boxes(found) else found

    def divisors_at(self, scores: Floats) -> Floats:
        function = PointFunction(self.divisors)
        rows = [self.sources.index(source) for source in function.sources]
        return np.nan_to_num(
            function.at_values(source_values(function.sources, scores[rows]))[0], nan=math.inf
        )

    @np.errstate(all="ignore")
    def margins_of(self, compared: Floats) -> Floats:
        values = compared[self._value_rows]
        margins = np.where(values == self._thresholds, self._ties, self._signs * (values - self._thresholds))
        margins[np.isnan(margins)] = math.inf
        return margins / self.scales

    def combine(self, margins: Floats, event: Event | None = None) -> Floats:
        """The margin of the event, or of a part of it."""
        event = event or self.event
        if isinstance(event, Inequality):
            return margins[self.row_of[event]]
        parts = np.array([self.combine(margins, part) for part in event.parts])
        if event.count in (1, len(parts)):
            return parts.min(0) if event.count == 1 else parts.max(0)
        return np.partition(parts, event.count - 1, axis=0)[event.count - 1]

    def margin(self, scores: Floats, event: Event | None = None) -> Floats:
        return self.combine(self.margins(scores), event)

    def calibrate(self, margins: Floats) -> Floats:
        """Scales all later margins by their spread over these typical points, and returns these scaled."""
        for k, row in enumerate(margins):
            finite = row[np.isfinite(row)]
            if len(finite):
                first, last = np.quantile(finite, [0.16, 0.84])
                spread = (last - first) / 2 or np.abs(finite).max()
                self.scales[k] = spread if spread > _TIE else 1.0
        return margins / self.scales


def source_values(sources: list[Source], scores: Floats) -> list[Floats]:
    """Each source's values at its row of scores."""
    rows_of: dict[Law, list[int]] = defaultdict(list)
    for k, source in enumerate(sources):
        rows_of[source.law].append(k)
    found: dict[int, Floats] = {}
    for law, rows in rows_of.items():
        found |= dict(zip(rows, _quick_quantiles(law, scores[rows]), strict=True))
    return [source.placed(found[k]) for k, source in enumerate(sources)]


def _quick_quantiles(law: Law, scores: Floats) -> Floats:
    """As `quantiles_at`, but from a table over the scores themselves."""
    if law is laws.uniform():
        return special.ndtr(scores)
    if law.is_discrete and not law.undefined:
        steps, values = _steps(law)
        return values[np.searchsorted(steps, scores)]
    if law is laws.normal() or law.exact_quantiles is None or law.is_point.any():
        return quantiles_at(law, scores)
    values = interpolated_quantiles(law, scores, _STEPS_A_SCORE)
    beyond = np.abs(scores) >= TABLE_END
    if beyond.any():
        values[beyond] = quantiles_at(law, scores[beyond])
    return values


def _steps(law: Law) -> tuple[Floats, Floats]:
    """The scores at which a discrete law steps, and its values."""
    if "steps" not in law.cache:
        values, masses = law.points()
        below, above = np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[-2::-1]
        law.cache["steps"] = np.where(below < 0.5, special.ndtri(below), -special.ndtri(above)), values
    return law.cache["steps"]


@dataclass(frozen=True)
class Sample:
    """Points inside an event, a column of scores each, with weights that add up to about its probability."""

    scores: Floats
    weights: Floats

    @property
    def effective_size(self) -> float:
        if not len(self.weights):
            return 0.0
        shares = self.weights / self.weights.max()
        return float(shares.sum() ** 2 / (shares @ shares))

    def scaled_to(self, total: float) -> "Sample":
        return Sample(self.scores, self.weights / (self.weights.sum() or 1.0) * total)

    def thinned(self, count: int, rng: np.random.Generator) -> "Sample":
        """At most about `count` points, without bias: light ones are kept at random and reweighted."""
        if len(self.weights) <= count:
            return self
        least = self.weights.sum() / count
        chosen = rng.random(len(self.weights)) * least < self.weights
        return Sample(self.scores[:, chosen], np.maximum(self.weights[chosen], least))


def pooled(samples: Sequence[Sample]) -> Sample:
    return Sample(np.hstack([s.scores for s in samples]), np.concatenate([s.weights for s in samples]))


@dataclass(frozen=True)
class Integral:
    """The probability lies within `error` of `value`. If nothing was found, the value is 0."""

    value: float
    error: float
    method: str
    sample: Sample | None = None

    @property
    def is_resolved(self) -> bool:
        return self.error < self.value or self.error == 0
