"""What held-out examples say about a model's spread: two scales, and the widths of conformal intervals."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError

TABLE_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise LrdError(f"the level lies between 0 and 1, not {level}")


def gaussian_half_width(level: float) -> float:
    """The standard deviations on each side of a Gaussian's central interval."""
    require_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


@dataclass(frozen=True)
class Calibration:
    """Σ becomes `factor_scale`² PPᵀ + `diagonal_scale`² D. The default changes nothing."""

    factor_scale: float = 1.0
    diagonal_scale: float = 1.0
    region_sizes: tuple[float, ...] = ()
    """The numbers of entries in the regions that were measured, ascending from 1."""
    half_widths: tuple[tuple[float, ...], ...] = ()
    """For each size and each of `TABLE_LEVELS`, the conformal interval in scaled standard deviations."""
    examples: int = 0
    """How many held-out examples it rests on."""

    def __post_init__(self) -> None:
        widths = [width for row in self.half_widths for width in row]
        if not all(
            0 < n < math.inf for n in (self.factor_scale, self.diagonal_scale, *self.region_sizes, *widths)
        ):
            raise LrdError("a calibration's scales, sizes and widths must be positive and finite")
        if [len(row) for row in self.half_widths] != [len(TABLE_LEVELS)] * len(self.region_sizes):
            raise LrdError(f"a calibration needs {len(TABLE_LEVELS)} half widths for each region size")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> "Calibration":
        if fields is None:
            return cls()
        table = {
            "region_sizes": tuple(fields["region_sizes"]),
            "half_widths": tuple(map(tuple, fields["half_widths"])),
        }
        return cls(**{**fields, **table})

    def scale(self, gaussian: LowRankGaussian) -> LowRankGaussian:
        if self.factor_scale == self.diagonal_scale == 1:
            return gaussian
        factor, diag = gaussian._factor * self.factor_scale, gaussian._diag * self.diagonal_scale**2
        return gaussian._like(gaussian.loc, factor, diag)

    def without_scales(self) -> "Calibration":
        """The conformal widths alone, for Gaussians that are already scaled."""
        return replace(self, factor_scale=1.0, diagonal_scale=1.0)

    def half_width(self, level: float, region_size: float = 1) -> float:
        """The scaled standard deviations on each side of the interval for a region of so many entries."""
        gaussian = gaussian_half_width(level)
        if not self.region_sizes:
            return gaussian
        # As ratios to the Gaussian's widths, the table varies slowly and can be held flat beyond its ends.
        table = np.array([gaussian_half_width(tabled) for tabled in TABLE_LEVELS])
        ratios = [np.interp(gaussian, table, row / table) for row in self.half_widths]
        return gaussian * float(np.interp(math.log(max(region_size, 1)), np.log(self.region_sizes), ratios))


UNCALIBRATED = Calibration()
