"""Whether first-order propagation is adequate, as JCGM 101 decides it."""

import math
from typing import NamedTuple

import numpy as np

from utpa_sim.analysis.evaluation import evaluate
from utpa_sim.analysis.rounding import at_place_of, last_place
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions.distribution import Distribution


class Verdict(NamedTuple):
    """JCGM 101, section 8: first order is adequate if both ends of its interval are within `tolerance`.

    `adequate` is None where the computed ends are themselves too uncertain to tell.
    """

    adequate: bool | None
    differences: tuple[float, float]
    tolerance: float

    def __str__(self) -> str:
        if not all(map(math.isfinite, self.differences)):
            return "First order is not adequate: it gives no interval here."
        if self.adequate is False and not any(self.differences):
            return "First order is not adequate: it finds no uncertainty, and there is some."
        if self.adequate and not any(self.differences):
            return "First order is adequate: its interval is the distribution's."
        finding = {True: "is adequate", False: "is not adequate", None: "may be adequate"}
        caveat = " That is too close to tell at this r." if self.adequate is None else ""
        low, high = (at_place_of(difference, self.tolerance) for difference in self.differences)
        return (
            f"First order {finding[self.adequate]}: the ends of its interval are off by {low} and {high}, "
            f"against a tolerance of {self.tolerance:g}.{caveat}"
        )


def spread(distribution: Distribution) -> float:
    """The sd, or where there is none, half the width of the central 68 %."""
    low, high = distribution.interval(0.6827)
    return distribution.std() if math.isfinite(distribution.std()) else (high - low) / 2


def validate(
    result: Uncertain, ends: tuple[float, float], uncertainty: float, level: float, digits: int, r: int | None
) -> tuple[Distribution, Verdict]:
    """The result's distribution, and the verdict on first order's interval `ends` and its uncertainty."""

    def judged(distribution: Distribution, coarser: list[Distribution]) -> tuple[Distribution, Verdict]:
        scale = uncertainty if 0 < uncertainty < math.inf else spread(distribution)
        tolerance = float(f"5e{last_place(scale, digits) - 1}") if scale else 0.0
        true_ends = np.array(distribution.interval(level))
        differences = np.abs(true_ends - ends)
        own_errors = np.abs(true_ends - [each.interval(level) for each in coarser]).max(axis=0)
        adequate: bool | None = bool((differences + own_errors <= tolerance).all())
        if not adequate and (differences - own_errors <= tolerance).all():
            adequate = None
        # A rare outcome leaves the interval a point, but not the result a constant.
        if not uncertainty and scale:
            adequate = False
        return distribution, Verdict(adequate, (differences.item(0), differences.item(1)), tolerance)

    first = evaluate(result, r, warn=False)
    # Two coarser runs show the ends' own error; one alone too often agrees by chance.
    half, quarter = (evaluate(result, max(2, first.r // part), warn=False) for part in (2, 4))
    distribution, verdict = judged(first, [half, quarter])
    if verdict.adequate is None and r is None:
        return judged(evaluate(result, 2 * first.r, warn=False), [first, half])
    return distribution, verdict
