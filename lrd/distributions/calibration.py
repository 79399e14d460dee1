"""What held-out examples say about a model's spread: its scales, its tails, and conformal intervals."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import scipy.special
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.student_t import LowRankStudentT
from lrd.errors import LrdError

LowRankDistribution = LowRankGaussian | LowRankStudentT | LowRankMixture

TABLE_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
_ENTRIES_FOR_FLOOR = 1 << 20


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise LrdError(f"the level lies between 0 and 1, not {level}")


def gaussian_half_width(level: float) -> float:
    """The standard deviations on each side of a Gaussian's central interval."""
    require_level(level)
    return float(scipy.special.ndtri((1 + level) / 2))


def floor_of(stddev: Tensor) -> np.ndarray:
    """The log sd that a tenth of the (..., S) entries lie below: the noise where predicting is easy."""
    stddev = stddev[..., :: 1 + stddev.shape[-1] // _ENTRIES_FOR_FLOOR]
    floor = stddev.kthvalue(math.ceil(stddev.shape[-1] / 10)).values
    return np.log(floor.numpy(force=True).astype(float) + 1e-300)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value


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
    df: float | None = None
    """The degrees of freedom of the Student's t that replaces each scaled Gaussian, if any does."""
    tail_scale: float = 1.0
    """That t's scale matrix is `tail_scale`² Σ."""
    class_biases: tuple[float, ...] = ()
    """What is added to each class's logits before labels are read from them."""
    class_scales: tuple[float, ...] = ()
    """A further scale for each class's rows of the factor."""
    noise: tuple[float, ...] = ()
    """For networks that state no variance: each variable's, which is added to D before it is scaled."""
    noise_shape: tuple[int, ...] = ()
    """That in which `noise` broadcasts against one output."""
    floors: tuple[float, ...] = ()
    """Typical values of `floor_of`, from calm examples to rough ones, if they need different widths."""
    gains: tuple[tuple[float, ...], ...] = ()
    """For each size and each of those, what its half widths are multiplied by."""

    def __post_init__(self) -> None:
        widths = [width for row in (*self.half_widths, *self.gains) for width in row]
        scales = self.factor_scale, self.diagonal_scale, self.tail_scale, *self.class_scales, *self.noise
        if not all(map(math.isfinite, self.class_biases)):
            raise LrdError("a calibration's biases must be finite")
        if not all(0 < n < math.inf for n in (*scales, *self.region_sizes, *widths)):
            raise LrdError("a calibration's scales, sizes and widths must be positive and finite")
        if [len(row) for row in self.half_widths] != [len(TABLE_LEVELS)] * len(self.region_sizes):
            raise LrdError(f"a calibration needs {len(TABLE_LEVELS)} half widths for each region size")
        if self.floors and [len(row) for row in self.gains] != [len(self.floors)] * len(self.region_sizes):
            raise LrdError("a calibration needs a gain for each region size and each floor")
        if self.df is not None and not 2 < self.df < math.inf:
            raise LrdError(f"a calibration's df must be above 2 and finite, not {self.df}")

    def to_json(self) -> dict[str, Any]:
        left_out: tuple[str, ...] = ("df", "tail_scale") if self.df is None else ()  # for older releases
        left_out += () if self.class_biases else ("class_biases", "class_scales")
        left_out += () if self.noise else ("noise", "noise_shape")
        left_out += () if self.floors else ("floors", "gains")
        return {name: value for name, value in asdict(self).items() if name not in left_out}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> "Calibration":
        if fields is None:
            return cls()
        return cls(**{name: _as_tuples(value) for name, value in fields.items()})

    def with_noise(self, gaussian: LowRankGaussian, shape: tuple[int, ...]) -> LowRankGaussian:
        if not self.noise:
            return gaussian
        try:
            noise = gaussian.loc.new_tensor(self.noise).view(self.noise_shape).expand(shape).flatten()
        except RuntimeError:
            raise LrdError(f"the output has shape {shape}, unlike those that it was calibrated on") from None
        return gaussian._like(gaussian.loc, gaussian._factor, gaussian._diag + noise)

    def scale(self, gaussian: LowRankGaussian) -> LowRankGaussian:
        if self.factor_scale == self.diagonal_scale == 1 and not self.class_scales:
            return gaussian
        factor, diag = gaussian._factor * self.factor_scale, gaussian._diag * self.diagonal_scale**2
        if self.class_scales:
            scales = factor.new_tensor(self.class_scales)
            factor *= scales.repeat_interleave(gaussian.size // len(scales))[:, None]
        return gaussian._like(gaussian.loc, factor, diag)

    def without_scales(self) -> "Calibration":
        """The tails and the conformal widths alone, for Gaussians that are already scaled."""
        return replace(self, factor_scale=1.0, diagonal_scale=1.0, class_scales=(), noise=())

    def with_tails(self, scaled: LowRankGaussian | LowRankMixture) -> LowRankDistribution:
        if self.df is None:
            return scaled
        if isinstance(scaled, LowRankGaussian):
            return LowRankStudentT(scaled, self.df, self.tail_scale)
        return scaled._with(LowRankStudentT(scaled.gaussians, self.df, self.tail_scale))

    def half_width(self, level: float, region_sizes: ArrayLike = 1) -> np.ndarray:
        """The scaled standard deviations on each side of the interval, for regions of so many entries."""
        gaussian = gaussian_half_width(level)
        if not self.region_sizes:
            return np.full(np.shape(region_sizes), self._entry_widths(np.array(gaussian)))
        widths = [_widths_from(row, gaussian) for row in self.half_widths]
        return np.asarray(np.interp(np.log(region_sizes), np.log(self.region_sizes), widths))

    def gain(self, stddev: Tensor, region_sizes: ArrayLike = 1) -> np.ndarray:
        """What `half_width` is multiplied by, for predictions with those (..., S) scaled deviations."""
        if not self.floors:
            return np.ones(())
        floors, sizes = floor_of(stddev), (np.log(region_sizes), np.log(self.region_sizes))
        shares = (np.interp(floors, self.floors, row) for row in np.eye(len(self.floors)))
        logs = (np.interp(*sizes, column) for column in np.log(self.gains).T)
        return np.asarray(np.exp(sum(share * log for share, log in zip(shares, logs, strict=True))))

    def at(self, scaled: LowRankGaussian) -> "Calibration":
        """With one prediction's gains in its widths."""
        if not self.floors or scaled.batch_shape:
            return self
        widths = self.gain(scaled.stddev, self.region_sizes)[:, None] * self.half_widths
        return replace(self, half_widths=_as_tuples(widths.tolist()), floors=(), gains=())

    def _entry_widths(self, gaussian: np.ndarray) -> np.ndarray:
        """An entry's half widths, at the levels at which a Gaussian has these."""
        if self.region_sizes:
            return _widths_from(self.half_widths[0], gaussian)
        if self.df is None:
            return gaussian
        return self.tail_scale * np.abs(scipy.special.stdtrit(self.df, scipy.special.ndtr(-gaussian)))

    def icdf(self, levels: Tensor) -> Tensor:
        """An entry's quantiles, in scaled standard deviations from its mean."""
        checks.require_levels(levels)
        gaussian = scipy.special.ndtri(levels.numpy(force=True))
        return levels.new_tensor(np.sign(gaussian) * self._entry_widths(np.abs(gaussian)))

    def cdf(self, scores: Tensor) -> Tensor:
        """The inverse of `icdf`."""
        widths = np.maximum.accumulate(self._entry_widths(_FINE_WIDTHS))
        ratios = np.interp(scores.abs().numpy(force=True), widths, widths / _FINE_WIDTHS)
        return 0.5 * torch.erfc(-scores / scores.new_tensor(ratios) * 0.5**0.5)


_TABLE_WIDTHS = np.array([gaussian_half_width(level) for level in TABLE_LEVELS])
_FINE_WIDTHS = np.linspace(0.002, 8, 4000)


def _widths_from(row: tuple[float, ...], gaussian: np.ndarray | float) -> np.ndarray:
    # As ratios to the Gaussian's widths, the table varies slowly and can be held flat beyond its ends.
    return np.asarray(gaussian * np.interp(gaussian, _TABLE_WIDTHS, row / _TABLE_WIDTHS))


UNCALIBRATED = Calibration()
