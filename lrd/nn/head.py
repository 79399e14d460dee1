"""The last layer: from feature maps to μ, P and D."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lrd.errors import LrdError, require_count
from lrd.nn.window import Window

VARIANCE_FLOOR = 1e-4
_LARGEST_LOG_VARIANCE = 30.0


class HeadOutput(NamedTuple):
    """One Gaussian for each image, over its C·H·W entries in row-major order."""

    loc: Tensor
    """(B, S)"""
    cov_factor: Tensor
    """(B, S, R)"""
    cov_diag: Tensor
    """(B, S)"""


class Head(nn.Module):
    """Maps (B, width, h, w) features to a mean, a factor and a diagonal over the pixels that they cover."""

    margin: int | None = None
    """How many cells about its own each output reads. If it is known, the rest are not computed."""

    def predict(self, window: Window) -> HeadOutput:
        """The Gaussian over the predicted box."""
        return HeadOutput._make(map(window.crop, self(window.maps)))


class ModuleHead(Head):
    """Any module that returns (mean, cov_factor, cov_diag), as a head."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.module(features)


class LowRankHead(Head):
    """Maps (B, in_channels, H, W) features to a Gaussian over (out_channels, H·upscale, W·upscale).

    `rank=0` makes a diagonal head. D = exp(s) + `variance_floor`, as in the paper's Appendix E.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        rank: int = 8,
        *,
        kernel_size: int = 1,
        upscale: int = 1,
        variance_floor: float = VARIANCE_FLOOR,
        initial_variance: float = 0.02,
    ) -> None:
        super().__init__()
        require_count("rank", rank)
        if not (variance_floor > 0 and initial_variance > 0):
            raise LrdError("variance_floor and initial_variance must be positive")
        self.rank, self.upscale, self.variance_floor = rank, upscale, variance_floor
        self.initial_variance, self.margin = initial_variance, kernel_size // 2
        maps = (2 + rank) * out_channels
        self.conv = nn.Conv2d(in_channels, maps * upscale**2, kernel_size, padding="same")
        with torch.no_grad():
            # The pixels of a patch start alike, or their differences would linger as a checkerboard.
            self.conv.weight.copy_(self.conv.weight[:maps].repeat_interleave(upscale**2, 0) * 0.3)
        assert self.conv.bias is not None
        nn.init.zeros_(self.conv.bias)

    def maps(self, features: Tensor) -> Tensor:
        """(B, 2 + rank, S): the raw mean, log variance and columns."""
        maps = nn.functional.pixel_shuffle(self.conv(features).contiguous(), self.upscale)
        return maps.reshape(len(maps), 2 + self.rank, -1)

    def variance(self, log_diag: Tensor) -> Tensor:
        return log_diag.clamp_max(_LARGEST_LOG_VARIANCE).exp() * self.initial_variance + self.variance_floor

    def forward(self, features: Tensor) -> HeadOutput:
        if features.ndim == 3:  # one image, as `Conv2d` takes it
            return HeadOutput._make(part[0] for part in self(features[None]))
        loc, log_diag, factor = self.maps(features).split([1, 1, self.rank], 1)
        return HeadOutput(loc[:, 0], factor.mT * self.initial_variance**0.5, self.variance(log_diag[:, 0]))
