"""The last layer: from feature maps to μ, P and D."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lrd.errors import LrdError, require_count

VARIANCE_FLOOR = 1e-4
CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
_LARGEST_LOG_VARIANCE = 30.0


@dataclass(frozen=True)
class Window:
    """The part of a trunk's maps under the predicted box, so that a head need not run on the whole image."""

    maps: Tensor
    """(B, width, h, w): the cells under the box, and a margin about them."""
    coarsest: Tensor
    """The trunk's coarsest maps, which describe the whole image."""
    shape: tuple[int, int, int]
    """The (C, H, W) entries that a head gives for `maps`."""
    rows: slice
    columns: slice

    @classmethod
    def around(
        cls,
        box: tuple[int, int, int, int],
        channels: int,
        maps: Tensor,
        coarsest: Tensor,
        stride: int,
        margin: int | None,
    ) -> "Window":
        """`box` is in pixels and `margin` in cells of `maps`. With no margin, all cells are kept."""
        top, bottom, left, right = box
        margin = max(maps.shape[-2:]) if margin is None else margin
        first_row, first_column = max(top // stride - margin, 0), max(left // stride - margin, 0)
        end_row, end_column = -(-bottom // stride) + margin, -(-right // stride) + margin
        maps = maps[..., first_row:end_row, first_column:end_column]
        shape = (channels, maps.shape[-2] * stride, maps.shape[-1] * stride)
        rows = slice(top - first_row * stride, bottom - first_row * stride)
        columns = slice(left - first_column * stride, right - first_column * stride)
        return cls(maps, coarsest, shape, rows, columns)

    def crop(self, entries: Tensor) -> Tensor:
        """(B, C·H·W, ...) values for the whole window, as (B, S, ...) values for the box."""
        return entries.unflatten(1, self.shape)[:, :, self.rows, self.columns].flatten(1, 3)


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
        """The Gaussian over the predicted box, from the `window` of a trunk's maps about it."""
        return HeadOutput._make(map(window.crop, self(window.maps)))


class ModuleHead(Head):
    """Any module that returns (mean, cov_factor, cov_diag), as a head."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.module(features)


class LowRankHead(Head):
    """A last layer, from (B, in_channels, H, W) features to a Gaussian over each image's output.

    The output is (out_channels, H·upscale, W·upscale). `rank` is the factor's columns, and 0 makes a diagonal
    head. It can give no more independent directions than `in_channels` times `kernel_size` squared. D =
    `initial_variance` · exp(s) + `variance_floor`, so set the first near the mean squared error that you
    expect. With `dims=1` or `dims=3` the features are series or volumes, and are not upscaled.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        rank: int = 8,
        *,
        dims: int = 2,
        kernel_size: int = 1,
        upscale: int = 1,
        variance_floor: float = VARIANCE_FLOOR,
        initial_variance: float = 0.02,
    ) -> None:
        super().__init__()
        require_count("rank", rank)
        require_count("dims", dims, 1, 3)
        require_count("upscale", upscale, 1, None if dims == 2 else 1)
        if not (variance_floor > 0 and initial_variance > 0):
            raise LrdError("variance_floor and initial_variance must be positive")
        self.rank, self.upscale, self.variance_floor = rank, upscale, variance_floor
        self.initial_variance, self.margin = initial_variance, kernel_size // 2
        maps = (2 + rank) * out_channels
        self.conv = CONVOLUTIONS[dims](in_channels, maps * upscale**2, kernel_size, padding="same")
        with torch.no_grad():
            # The pixels of a patch start alike, or their differences would linger as a checkerboard.
            self.conv.weight.copy_(self.conv.weight[:maps].repeat_interleave(upscale**2, 0) * 0.3)
        assert self.conv.bias is not None
        nn.init.zeros_(self.conv.bias)

    def maps(self, features: Tensor) -> Tensor:
        """(B, 2 + rank, S): the raw mean, log variance and columns for those `features`."""
        maps = self.conv(features).contiguous()
        maps = nn.functional.pixel_shuffle(maps, self.upscale) if self.upscale > 1 else maps
        return maps.reshape(len(maps), 2 + self.rank, -1)

    def variance(self, log_diag: Tensor) -> Tensor:
        """D for the raw log variance s, given as `log_diag`."""
        return log_diag.clamp_max(_LARGEST_LOG_VARIANCE).exp() * self.initial_variance + self.variance_floor

    def forward(self, features: Tensor) -> HeadOutput:
        """The (B, S) `loc`, (B, S, R) `cov_factor` and (B, S) `cov_diag` for those `features`."""
        if features.ndim < self.conv.weight.ndim:  # one example, as a convolution takes it
            return HeadOutput._make(part[0] for part in self(features[None]))
        loc, log_diag, factor = self.maps(features).split([1, 1, self.rank], 1)
        return HeadOutput(loc[:, 0], factor.mT * self.initial_variance**0.5, self.variance(log_diag[:, 0]))
