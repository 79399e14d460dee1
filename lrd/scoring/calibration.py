"""Calibrating on held-out examples: two scales for the Gaussian, then conformal widths about it.

The likelihood settles the diagonal's scale, but hardly minds a factor that is twice too long. The factor's
scale is therefore the one at which 90 % intervals for region means hold 90 % of the time.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from lrd.distributions import blocks
from lrd.distributions.calibration import TABLE_LEVELS, Calibration, gaussian_half_width
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.scoring.conformal import conformal_widths
from lrd.scoring.regions import box_shapes, random_regions

FEWEST_EXAMPLES = 2
SCALED_LEVEL = 0.9
_ENTRIES_PER_EXAMPLE, _REGIONS_OF_EACH_SIZE = 1024, 32
_LOG_RATIOS = (-math.log(30), math.log(30))  # how far the two scales may part


class Errors(NamedTuple):
    """One example's errors in regions of one size, and the two parts of their predicted variances."""

    errors: np.ndarray
    from_factor: np.ndarray
    from_diagonal: np.ndarray

    def scores(self, factor_scale: float, diagonal_scale: float) -> np.ndarray:
        """|error| / sd."""
        variance = factor_scale**2 * self.from_factor + diagonal_scale**2 * self.from_diagonal
        return np.abs(self.errors) / np.sqrt(np.maximum(variance, 1e-200))


class Whitened(NamedTuple):
    """What one example's likelihood needs at any scales. With A = D^-½ P and z = D^-½ r:"""

    size: int
    squared_length: float
    """‖z‖²"""
    eigenvalues: np.ndarray
    """Of AᵀA."""
    projections: np.ndarray
    """Aᵀz along its eigenvectors."""

    @classmethod
    def of(cls, gaussian: LowRankGaussian, residual: Tensor) -> "Whitened":
        """`residual` is NaN where the truth is missing."""
        whiten = blocks.widen(gaussian.cov_diag).rsqrt().where(~residual.isnan(), 0)
        z = residual.nan_to_num() * whiten
        values, vectors = torch.linalg.eigh(blocks.gram(gaussian.cov_factor, whiten))
        projections = vectors.T @ blocks.transpose_times(gaussian.cov_factor, z * whiten)
        return cls(
            int(whiten.count_nonzero()), float(z @ z), values.clamp_min(0).numpy(), projections.numpy()
        )

    def distance(self, ratio: float) -> float:
        """The squared Mahalanobis distance under D + ratio² PPᵀ."""
        explained = ratio**2 * self.projections**2 / (1 + ratio**2 * self.eigenvalues)
        return max(self.squared_length - float(explained.sum()), 0.0)


class HeldOut:
    """Collects what calibration needs of each example. That is a few thousand numbers, whatever its size."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._by_box: dict[int, list[Errors]] = defaultdict(list)
        self._sizes: dict[int, list[float]] = defaultdict(list)
        self._whitened: list[Whitened] = []

    def add(self, gaussian: LowRankGaussian, truth: Tensor) -> None:
        """`truth` has the output's shape, and NaN where it is missing."""
        gaussian, truth = gaussian.detach().to("cpu"), truth.cpu().double()
        if truth.isinf().any():
            raise LrdError("a target has infinite entries; mark missing ones with NaN")
        known, residual = ~truth.isnan(), truth.flatten() - gaussian.mean
        if not known.any():
            return
        factor, diag = gaussian.cov_factor, gaussian.cov_diag.double()
        if (diag > 0).all():
            self._whitened.append(Whitened.of(gaussian, residual))
        positions = known.flatten().nonzero()[:, 0]
        chosen = positions[self._rng.permutation(len(positions))[:_ENTRIES_PER_EXAMPLE]]
        self._keep(0, 1, residual[chosen], blocks.row_squares(factor[chosen]), diag[chosen])
        for number, box in enumerate(box_shapes(truth.shape), 1):
            if len(regions := random_regions(known, box, _REGIONS_OF_EACH_SIZE, self._rng)):
                from_factor = blocks.transpose_times(factor, regions).square().sum(-1)
                size = float((regions > 0).sum(1).double().mean())
                self._keep(
                    number, size, regions @ residual.nan_to_num(), from_factor, regions.square() @ diag
                )

    def _keep(self, box: int, size: float, *columns: Tensor) -> None:
        self._by_box[box].append(Errors(*(column.numpy() for column in columns)))
        self._sizes[box].append(size)

    def calibration(self) -> Calibration:
        examples = len(self._by_box[0])
        if examples < FEWEST_EXAMPLES:
            raise LrdError(
                f"calibrating needs {FEWEST_EXAMPLES} or more examples with a known target, not {examples}"
            )
        if not any(own.errors.any() for own in self._by_box[0]):
            raise LrdError("the predictions equal the targets, so there is no error to calibrate on")
        scales = self._scales()
        table = {
            float(np.mean(self._sizes[box])): conformal_widths(
                [e.scores(*scales) for e in errors], TABLE_LEVELS
            )
            for box, errors in sorted(self._by_box.items(), reverse=True)
        }
        sizes = tuple(sorted(table))
        return Calibration(*scales, sizes, tuple(tuple(table[size]) for size in sizes), examples)

    def _shortfall(self, factor_scale: float, diagonal_scale: float) -> float:
        """How many times wider the regions' intervals should be. Every size of box weighs the same."""
        groups = [errors for box, errors in self._by_box.items() if box] or [self._by_box[0]]
        widths = [
            conformal_widths([own.scores(factor_scale, diagonal_scale) for own in errors], [SCALED_LEVEL])[0]
            for errors in groups
        ]
        return float(np.exp(np.log(widths).mean())) / gaussian_half_width(SCALED_LEVEL)

    def _scales(self) -> tuple[float, float]:
        def likeliest(log_ratio: float) -> tuple[float, float]:
            """The scales in that ratio at which the held-out examples are most likely."""
            distance = sum(example.distance(math.exp(log_ratio)) for example in self._whitened)
            diagonal_scale = math.sqrt(distance / sum(example.size for example in self._whitened))
            return math.exp(log_ratio) * diagonal_scale, diagonal_scale

        def log_shortfall(log_ratio: float) -> float:
            return math.log(self._shortfall(*likeliest(log_ratio)))

        if len(self._whitened) < len(self._by_box[0]):  # without a density, only the regions can speak
            return (self._shortfall(1, 1),) * 2
        if not any(example.eigenvalues.any() for example in self._whitened):
            return likeliest(0)
        lowest, highest = _LOG_RATIOS
        if log_shortfall(lowest) <= 0:  # the diagonal alone is wide enough, so the factor keeps its share
            return likeliest(0)
        if log_shortfall(highest) >= 0:
            return likeliest(highest)
        return likeliest(scipy.optimize.brentq(log_shortfall, lowest, highest, xtol=1e-4))


def calibrate(examples: Iterable[tuple[LowRankGaussian, Tensor]], seed: int = 0) -> Calibration:
    """From held-out pairs of a prediction and its truth, which has the output's shape."""
    held_out = HeldOut(seed)
    for gaussian, truth in examples:
        held_out.add(gaussian, truth)
    return held_out.calibration()
