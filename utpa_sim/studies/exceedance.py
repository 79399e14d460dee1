"""How likely a result is to pass a limit, and the most likely way in which it does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

import utpa_sim as ut
from utpa_sim.arithmetic.uncertain import Operand
from utpa_sim.distributions.distribution import law_of
from utpa_sim.studies.report import number

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_TABULATED = 1e-15  # a Distribution holds nothing rarer


@dataclass(frozen=True)
class Exceedance:
    """The probability that a result is above a threshold or, if `is_above` is false, at or below it."""

    threshold: float
    is_above: bool
    probability: ut.Probability
    design_points: list[ut.DesignPoint]  # empty if the inputs' medians already pass, or nothing was found
    medians: dict[str, float]

    @classmethod
    def of(
        cls,
        result: Operand,
        inputs: Mapping[str, Operand],
        threshold: float,
        is_above: bool = True,
    ) -> "Exceedance":
        value = ut.array(result)
        event = value > threshold if is_above else value <= threshold
        probability = ut.estimate_probability(event, progress=False)
        design_points = [] if probability.is_bound else ut.design_points(event, inputs, progress=False)
        design_points = [point for point in design_points if point.distance and point.values]
        medians = ut.design_points(True, inputs)[0].values if design_points else {}
        return cls(threshold, is_above, probability, design_points, medians)

    @property
    def above(self) -> ut.Probability:
        found = self.probability
        if self.is_above:
            return found
        return replace(found, value=1.0 if found.is_bound else 1 - found.value, is_bound=False)

    def by_importance(self) -> list[str]:
        """The inputs' names, by how unusual their values are at the first design point."""
        return sorted(self.medians, key=lambda name: -abs(self.design_points[0].scores[name]))

    def median_text(self, name: str) -> str:
        return number(self.medians[name], self._scale(name), 2)

    def value_text(self, point: ut.DesignPoint, name: str) -> str:
        return (
            f"{number(point.values[name], self._scale(name), 2)} ({round(point.scores[name], 1) + 0.0:+} sd)"
        )

    def _scale(self, name: str) -> float:
        """About one standard deviation of the input, or else a tenth of its size."""
        point, median = max(self.design_points, key=lambda point: abs(point.scores[name])), self.medians[name]
        score = point.scores[name]
        per_score = abs((point.values[name] - median) / score) if abs(score) > 1e-3 else 0.0
        return per_score or abs(median) / 10 or 1.0


def is_upper_tail(distribution: ut.Distribution, threshold: float) -> bool:
    """Whether above is the rarer side, which is the one to compute: its opposite then loses no digits."""
    return bool(distribution.cdf(threshold, warn=False) >= 0.5)


def tail_of(
    distribution: ut.Distribution, threshold: float, is_above: bool, samples: int | None = None
) -> ut.Probability:
    """A tail's probability as a computed distribution has it, unchecked; a bound where it has no mass."""
    law = law_of(distribution)
    value = float((law.sf if is_above else law.cdf)(np.array(threshold)))
    if value > _TABULATED:
        return ut.Probability(value, math.nan, False, distribution.method)
    bound = min(3 / samples, 1.0) if samples else _TABULATED  # none in n: the rule of three
    return ut.Probability(bound, bound, True, distribution.method)


def probability_text(probability: ut.Probability, opposite: bool = False) -> str:
    """The probability, or that of the opposite, as `chance_text` writes it; or the bound on it."""
    value = probability.value
    if opposite:
        return "nearly 100 %" if probability.is_bound or 0 < value < 1e-6 else chance_text(1 - value)
    return f"below {chance_text(value, 2)}" if probability.is_bound else chance_text(value)


def chance_text(value: float, digits: int = 4) -> str:
    """A percentage, or a power of ten where that would be mostly zeros."""
    if 0 < value < 1e-4:
        mantissa, exponent = f"{value:.{min(digits, 3) - 1}e}".split("e")
        return f"{float(mantissa):g} × 10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    if 0.999 < value < 1:  # enough digits to show that it is not 1
        digits = 1 - math.floor(math.log10(1 - value))
    return f"{float(f'{100 * value:.{digits}g}'):.12g} %"
