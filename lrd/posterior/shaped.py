"""A distribution's answers in the output's own shape, and its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count


@dataclass(frozen=True)
class Shaped:
    """Each result has `shape` where the `gaussian`'s would have its S entries."""

    gaussian: LowRankGaussian
    shape: tuple[int, ...]
    calibration: Calibration

    def _unflatten(self, values: Tensor) -> Tensor:
        return values.reshape((*values.shape[:-1], *self.shape))

    def _flatten(self, name: str, values: Any) -> Tensor:
        """Anything that broadcasts against one output, or a stack of outputs, as (..., S)."""
        tensor = checks.as_real(name, values, self.gaussian.loc.device)
        if tensor.shape == (self.gaussian.size,):
            return tensor
        stack = tensor.shape[: max(tensor.ndim - len(self.shape), 0)]
        try:
            return tensor.expand(*stack, *self.shape).reshape(*stack, -1)
        except RuntimeError:
            raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted {self.shape}") from None

    @property
    def mean(self) -> Tensor:
        return self._unflatten(self.gaussian.mean)

    @property
    def stddev(self) -> Tensor:
        return self._unflatten(self.gaussian.stddev)

    def sample(self, count: int | tuple[int, ...] = 1, seed: int = 0) -> Tensor:
        """(count, ...) whole outputs. As in torch, `count` may be a shape."""
        shape = count if isinstance(count, tuple) else (count,)
        for side in shape:
            require_count("count", side, 1)
        require_count("seed", seed)
        return self._unflatten(self.gaussian.sample(shape, torch.Generator().manual_seed(seed)))

    def directions(self, count: int = 10) -> Tensor:
        """(count, ...): the change for one standard deviation along each leading direction."""
        vectors, values = self.gaussian.directions(count)
        return self._unflatten((vectors * values.unsqueeze(-2)).movedim(-1, 0))

    def cdf(self, values: Any) -> Tensor:
        return self._unflatten(self.gaussian.cdf(self._flatten("the value", values)))

    def quantile(self, levels: Sequence[float] | float) -> Tensor:
        return self._unflatten(self.gaussian.quantile(levels))

    def log_prob(self, values: Any) -> Tensor:
        """The joint log density, without NaN and masked entries."""
        return self.gaussian.log_prob(self._flatten("the value", values), missing="marginalize")

    def interval(self, level: float) -> tuple[Tensor, Tensor]:
        mean, half = self.mean, self.calibration.half_width(level) * self.stddev
        return mean - half, mean + half

    def region_interval(self, region: Any, level: float) -> tuple[Tensor, Tensor]:
        weights = self._flatten("the region", np.ma.filled(region, 0) if checks.is_masked(region) else region)
        if (weights < 0).any() or not weights.any(-1).all():
            raise LrdError("a region is a mask or non-negative weights, with at least one entry chosen")
        weights = weights / weights.sum(-1, keepdim=True)
        average = self.gaussian.linear(weights)
        sizes = 1 / weights.square().sum(-1)
        widths = [self.calibration.half_width(level, size) for size in sizes.flatten().tolist()]
        half = average.stddev * average.stddev.new_tensor(widths).view(sizes.shape)
        return average.mean - half, average.mean + half
