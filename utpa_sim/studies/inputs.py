"""An input distribution given by its mean and sd, so that changing its family changes only its shape."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import utpa_sim as ut
from utpa_sim.formula import Quantity
from utpa_sim.formula.script import Variables


@dataclass(frozen=True)
class InputShape:
    """`skew` is the log-normal's σ, `df` belongs to Student's t, and `gap` and `weight` to the two peaks.

    `gap` is the share of the sd that lies between the peaks, and `weight` the left one's probability.
    The family "samples" shifts and stretches `samples`; "fixed" is the number `mean`.
    """

    FAMILIES: ClassVar[dict[str, str]] = {
        "normal": "Normal",
        "uniform": "Uniform",
        "lognormal": "Log-normal",
        "laplace": "Laplace",
        "student_t": "Student t",
        "mixture": "Two peaks",
        "samples": "Your samples",
        "fixed": "Known exactly",
    }
    RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        "skew": (0.05, 1.5),
        "df": (2.5, 30.0),
        "gap": (0.0, 0.99),
        "weight": (0.05, 0.95),
    }

    family: str
    mean: float
    sd: float
    skew: float = 0.6
    df: float = 4.0
    gap: float = 0.95
    weight: float = 0.5
    samples: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.family not in self.FAMILIES:
            raise ut.UncertaintyError(f"The input's family must be one of {', '.join(self.FAMILIES)}.")
        if not (abs(self.mean) < 1e100 and 0 < self.sd < 1e100):
            raise ut.UncertaintyError("The input needs a finite mean and a positive sd.")
        for name, (low, high) in self.RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise ut.UncertaintyError(f"The input's {name} must lie from {low:g} to {high:g}.")
        if self.family == "samples" and len(set(self.samples)) < 2:
            raise ut.UncertaintyError("Samples need at least two different values.")

    @classmethod
    def of_samples(cls, values: Any) -> "InputShape":
        values = np.asarray(values, float)
        return cls(
            "samples", float(values.mean()), float(values.std()) or 1.0, samples=tuple(values.tolist())
        )

    def _quantity(self) -> Quantity:
        mean, sd = self.mean, self.sd
        if self.family == "uniform":
            return Quantity(f"uniform({mean - sd * math.sqrt(3)}, {mean + sd * math.sqrt(3)})")
        if self.family == "laplace":
            return Quantity(f"laplace({mean}, {sd / math.sqrt(2)})")
        if self.family == "student_t":
            return Quantity(f"student_t({self.df}, {mean}, {sd * math.sqrt(1 - 2 / self.df)})")
        if self.family == "lognormal":
            reach = sd / math.sqrt(math.expm1(self.skew**2))  # From the lower bound to the mean.
            return Quantity(f"{mean - reach} + lognormal({math.log(reach) - self.skew**2 / 2}, {self.skew})")
        if self.family == "mixture":
            odds, width = math.sqrt(self.weight / (1 - self.weight)), sd * math.sqrt(1 - self.gap**2)
            left, right = mean - sd * self.gap / odds, mean + sd * self.gap * odds
            peaks = f"normal({left}, {width}), {self.weight}, normal({right}, {width}), {1 - self.weight}"
            return Quantity(f"mixture({peaks})")
        return Quantity(f"normal({mean}, {sd})" if self.family == "normal" else f"{mean}")

    def _moved_samples(self) -> np.ndarray:
        values = np.array(self.samples)
        if (self.mean, self.sd) == (values.mean(), values.std()):
            return values
        return self.mean + self.sd * (values - values.mean()) / values.std()

    def uncertain(self) -> Any:
        if self.family == "samples":
            return ut.from_samples(self._moved_samples())
        return self._quantity().uncertain()

    def expression(self, variables: Variables) -> tuple[list[str], str]:
        if self.family == "samples":
            return [], f"ut.from_samples({self._moved_samples().tolist()})"
        return self._quantity().expression(variables)
