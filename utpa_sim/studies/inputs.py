"""An input distribution given by its mean and sd, so that changing its family changes only its shape."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import utpa_sim as ut
from utpa_sim.formula.script import Variables
from utpa_sim.formula.vocabulary import DistributionSpec
from utpa_sim.support import Floats

FAMILIES = ("normal", "uniform", "lognormal", "laplace", "student_t", "mixture", "samples", "fixed")


@dataclass(frozen=True)
class InputShape:
    """`skew` is the log-normal's σ, `df` belongs to Student's t, and `gap` and `weight` to the two peaks.

    `gap` is the share of the sd that lies between the peaks, and `weight` the left one's probability.
    The family "samples" shifts and stretches `samples`; "fixed" is the number `mean`.
    """

    family: str
    mean: float
    sd: float
    skew: float = 0.6
    df: float = 4.0
    gap: float = 0.95
    weight: float = 0.5
    samples: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise ut.UncertaintyError(f"The input's family must be one of {', '.join(FAMILIES)}.")
        if not (abs(self.mean) < 1e100 and 0 < self.sd < 1e100):
            raise ut.UncertaintyError("The input needs a finite mean and a positive sd.")
        for holds, rule in (
            (1e-6 < self.skew < 10, "skew must lie between 0 and 10"),
            (self.df > 2, "df must be above 2, or it has no sd"),
            (0 <= self.gap < 1, "gap must be at least 0 and below 1"),
            (0 < self.weight < 1, "weight must lie between 0 and 1"),
        ):
            if not holds:
                raise ut.UncertaintyError(f"The input's {rule}.")
        if self.family == "samples" and len(set(self.samples)) < 2:
            raise ut.UncertaintyError("Samples need at least two different values.")

    @classmethod
    def of_samples(cls, values: ArrayLike) -> "InputShape":
        array = np.asarray(values, float)
        return cls("samples", float(array.mean()), float(array.std()) or 1.0, samples=tuple(array.tolist()))

    def _source(self) -> tuple[DistributionSpec, float]:
        """A named distribution, and what is added to it."""
        mean, sd = self.mean, self.sd
        if self.family == "uniform":
            return DistributionSpec("uniform", (mean - sd * math.sqrt(3), mean + sd * math.sqrt(3))), 0.0
        if self.family == "laplace":
            return DistributionSpec("laplace", (mean, sd / math.sqrt(2))), 0.0
        if self.family == "student_t":
            return DistributionSpec("student_t", (self.df, mean, sd * math.sqrt(1 - 2 / self.df))), 0.0
        if self.family == "lognormal":
            own_mean = sd / math.sqrt(math.expm1(self.skew**2))
            mu = math.log(own_mean) - self.skew**2 / 2
            return DistributionSpec("lognormal", (mu, self.skew)), mean - own_mean
        if self.family == "mixture":
            odds, width = math.sqrt(self.weight / (1 - self.weight)), sd * math.sqrt(1 - self.gap**2)
            centres = mean - sd * self.gap / odds, mean + sd * self.gap * odds
            peaks = tuple(DistributionSpec("normal", (centre, width)) for centre in centres)
            return DistributionSpec("mixture", (self.weight, 1 - self.weight), peaks), 0.0
        return DistributionSpec("normal", (mean, sd)), 0.0

    def _moved_samples(self) -> Floats:
        values = np.array(self.samples)
        if (self.mean, self.sd) == (values.mean(), values.std()):
            return values
        return self.mean + self.sd * (values - values.mean()) / values.std()

    def uncertain(self) -> ut.Uncertain | float:
        if self.family == "fixed":
            return float(self.mean)
        if self.family == "samples":
            return ut.from_samples(self._moved_samples())
        source, shift = self._source()
        return shift + source.uncertain() if shift else source.uncertain()

    def expression(self, variables: Variables) -> tuple[list[str], str]:
        """As `Quantity.expression`: Python statements, and an expression for the value."""
        if self.family == "fixed":
            return [], repr(float(self.mean))
        if self.family == "samples":
            return [], f"ut.from_samples({self._moved_samples().tolist()})"
        source, shift = self._source()
        return [], f"{shift} + {source.python()}" if shift else source.python()
