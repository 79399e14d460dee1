"""The tails of a result beyond what its law resolves, from the probabilities of events."""

import math

import numpy as np
from scipy import special

from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import Node
from utpa_sim.engine.results import SampledOrigin
from utpa_sim.reliability.probabilities import as_number, estimate_probability
from utpa_sim.support import Floats

_STRAIGHT = 0.01  # the miss, as a share of a probability, that allows interpolating between two others
_LONGEST_STEP = 690.0  # the logarithm of about the largest float


class FarTail:
    """The lower tail of `root`. The upper one is the lower tail of −root, without ties.

    `law` and `bound`, a value that it cannot pass, are those of the mirrored value too.
    """

    def __init__(self, root: Node, law: Law, bound: float, is_upper: bool) -> None:
        self._value, self._law, self._bound, self._is_upper = Uncertain(root), law, bound, is_upper

    def _event(self, t: float, strict: bool) -> Uncertain:
        if self._is_upper:
            return self._value > -t if strict else self._value >= -t
        return self._value < t if strict else self._value <= t

    def _probability(self, t: float) -> float:
        return as_number(estimate_probability(self._event(t, strict=self._is_upper)))

    def cdf(self, thresholds: Floats) -> Floats:
        """Many thresholds share a few solutions, wherever the normal score is straight between those."""
        points, places = np.unique(thresholds, return_inverse=True)
        last = len(points) - 1
        found = np.empty(len(points))
        for end in {0, last}:
            found[end] = self._probability(points.item(end))
        spans = [(0, last)]
        while spans:
            low, high = spans.pop()
            if high - low < 2:
                continue
            span, middle = slice(low + 1, high), (low + high) // 2
            with np.errstate(invalid="ignore"):
                scores = np.interp(points[span], points[[low, high]], special.ndtri(found[[low, high]]))
            found[span] = special.ndtr(scores)
            guess, found[middle] = found[middle], self._probability(points.item(middle))
            is_smooth = found[low] > 0 and not self._law.is_discrete and abs(scores[0] - scores[-1]) < 1
            if found[high] and not (is_smooth and math.isclose(guess, found[middle], rel_tol=_STRAIGHT)):
                spans += [(low, middle), (middle, high)]
        return found[places]

    def ppf(self, levels: Floats) -> Floats:
        return np.array([self._quantile(level) for level in levels.tolist()])

    def _quantile(self, level: float) -> float:
        from scipy.optimize import brentq

        start = float(self._law.ppf(level))
        if self._law.pmf(start) and self._excess(start, level, True) <= 0 <= self._excess(start, level):
            return start
        excesses: dict[float, float] = {}

        def excess_after(step: float) -> float:
            t = self._moved(start, step)
            if t not in excesses:
                excesses[t] = self._excess(t, level)
            return excesses[t]

        # Double the step away from the law's own answer, until the level lies between two steps.
        near, far = 0.0, math.copysign(0.125, excess_after(0.0))
        while excess_after(near) and excess_after(near) * excess_after(far) > 0:
            if abs(far) > _LONGEST_STEP:
                return self._bound if far > 0 else math.inf
            near, far = far, 2 * far
        step = brentq(excess_after, near, far, xtol=1e-9) if excess_after(near) else near
        if not excess_after(step):
            return self._moved(start, step)
        low = max(t for t, excess in excesses.items() if excess < 0)
        high = min(t for t, excess in excesses.items() if excess > 0)
        # The probability jumps here, so this is a point mass: at a round number, if there is one.
        rounded = (float(f"{high:.{digits}g}") for digits in range(1, 18))
        return next(t for t in rounded if low - (high - low) <= t <= high + (high - low))

    def _moved(self, start: float, step: float) -> float:
        """`start`, moved outwards. Steps multiply a distance, so few cross a long tail or near a bound."""
        factor = math.exp(min(step, _LONGEST_STEP))
        middle = float(self._law.ppf(0.5))
        if math.isfinite(self._bound):
            gap = start - self._bound or 1e-6 * (middle - self._bound) or 1.0
            return self._bound + gap / max(factor, 1e-300)
        reach = middle - start or abs(start) or 1.0
        return start - reach * (factor - 1 / max(factor, 1e-300)) / 2

    def _excess(self, t: float, level: float, strict: bool = False) -> float:
        """The logarithm of the probability up to t over the level, or 0 if they agree within the error."""
        found = estimate_probability(self._event(t, strict))
        low, high = found.interval
        if high < level or low > level:
            return math.log(max(found.value, 1e-300) / level)
        value = as_number(found)
        return 0.0 if abs(value - level) <= found.error / 2 else math.log(value / level)


SampledOrigin.solver = FarTail
