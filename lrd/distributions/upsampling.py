"""From values on a coarse grid to a picture's pixels, along the picture's edges (Kopf et al., 2007).

The map is linear in the values, so an LR+D Gaussian on the grid stays LR+D in the pixels.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions.calibration import UNCALIBRATED, Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError

MAX_FACTOR_ENTRIES = 1 << 29
_PIXELS_PER_BLOCK = 1 << 14
_EDGE_CONTRAST = 0.08
_LEAST_CELL_WEIGHT = 1e-3


def require_factor_fits(entries: int, rank: int) -> None:
    if entries * rank > MAX_FACTOR_ENTRIES:
        raise LrdError(
            f"{rank} columns of {entries:,} entries are too many: a factor may hold "
            f"{MAX_FACTOR_ENTRIES:,} numbers. Ask for a lower rank, or for fewer max_pixels"
        )


class Upsampling(NamedTuple):
    """Each of N pixels as a weighted mean of the 3×3 grid cells around it."""

    cells: Tensor
    """(N, 9) row-major positions in the grid"""
    weights: Tensor
    """(N, 9)"""

    def __call__(self, values: Tensor) -> Tensor:
        """(cells, K) to (N, K)."""
        if not values.shape[1]:
            return values.new_zeros(len(self.cells), 0)
        return functional.embedding_bag(self.cells, values, per_sample_weights=self.weights, mode="sum")


def _spline(positions: Tensor, pixels: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the three nearest cells, and their quadratic B-spline weights."""
    centres = (positions + 0.5) * (cells / pixels)
    offset = centres.frac() - 0.5
    weights = torch.stack(
        [(0.5 - offset).square() / 2, 0.75 - offset.square(), (0.5 + offset).square() / 2], 1
    )
    neighbours = centres.long()[:, None] + torch.arange(-1, 2, device=positions.device)
    return neighbours.clamp(0, cells - 1), weights


class Upsampler:
    """Makes the `Upsampling` for any pixels of a picture. Without a (C, H, W) `guide`, it ignores edges."""

    def __init__(self, size: tuple[int, int], grid: tuple[int, int], guide: Tensor | None = None) -> None:
        self.size, self.grid, self._guide = size, grid, guide
        if guide is not None:
            self._coarse_guide = functional.adaptive_avg_pool2d(guide, grid).flatten(1)

    def at(self, pixels: Tensor) -> Upsampling:
        """For (N,) row-major positions in the picture."""
        row, column = pixels // self.size[1], pixels % self.size[1]
        rows, row_weights = _spline(row, self.size[0], self.grid[0])
        columns, column_weights = _spline(column, self.size[1], self.grid[1])
        cells = (rows[:, :, None] * self.grid[1] + columns[:, None]).flatten(1)
        weights = (row_weights[:, :, None] * column_weights[:, None]).flatten(1)
        if self._guide is not None:
            contrast = (self._coarse_guide[:, cells] - self._guide[:, row, column, None]).square().mean(0)
            weights = weights / (1 + contrast / _EDGE_CONTRAST**2).square()
        return Upsampling(cells.int(), weights / weights.sum(1, keepdim=True))


def upsample_along_edges(image: Tensor, guide: Tensor) -> Tensor:
    """A (C, h, w) image at the size of a (C', H, W) guide."""
    height, width = guide.shape[1:]
    upsampler = Upsampler((height, width), (image.shape[1], image.shape[2]), guide)
    values, large = image.flatten(1).T.contiguous(), image.new_empty(len(image), height * width)
    for start in range(0, height * width, _PIXELS_PER_BLOCK):
        pixels = torch.arange(start, min(start + _PIXELS_PER_BLOCK, height * width))
        large[:, start : start + len(pixels)] = upsampler.at(pixels)(values).T
    return large.view(-1, height, width)


class Grid:
    """The coarse grid of one picture, and the way from its cells to the predicted pixels.

    A Gaussian on the grid covers `cells` alone, channel by channel. Its entries are multiplied by
    `cell_weights`, the root of the number of pixels that a cell stands for. Its leading directions are then
    nearly those of the pixels.

    Args:
        mask: (H, W), true at the N predicted pixels, which have `channels` entries each.
        shape: the grid's rows and columns.
        guide: a (C', H, W) picture whose edges the output shares.
        gain: (N or 1, C or 1). It multiplies each pixel's departure from the mean.
    """

    def __init__(
        self, mask: Tensor, channels: int, shape: tuple[int, int], guide: Tensor | None, gain: Tensor
    ) -> None:
        self.shape, self.guide, self.gain = shape, guide, gain
        pixels = mask.flatten().nonzero()[:, 0]
        self._gain_by_pixel = gain.expand(len(pixels), channels)
        upsampler = Upsampler((mask.shape[0], mask.shape[1]), shape, guide)
        read, weights = map(torch.cat, zip(*map(upsampler.at, pixels.split(_PIXELS_PER_BLOCK)), strict=True))
        is_read = torch.bincount(read.flatten()) > 0
        self.cells = is_read.nonzero()[:, 0]
        self.upsampling = Upsampling((is_read.cumsum(0).int() - 1)[read], weights)
        shares = weights * self._gain_by_pixel.square().mean(1, keepdim=True)
        pixel_counts = torch.bincount(read.flatten(), shares.flatten())
        self.cell_weights = pixel_counts[self.cells].sqrt().clamp_min(_LEAST_CELL_WEIGHT)

    def upsample(self, coarse: LowRankGaussian, mean: Tensor, calibration: Calibration) -> LowRankGaussian:
        """The Gaussian about `mean` over the pixels, whose variances are the grid's, upsampled and scaled.

        Where neighbouring cells disagree, their average is shorter than they are. The diagonal makes that up.
        """
        (pixels, channels), rank = self._gain_by_pixel.shape, coarse.rank
        require_factor_fits(channels * pixels, rank)
        columns = (coarse.cov_factor.unflatten(0, (channels, -1)) / self.cell_weights[:, None]).contiguous()
        own_variances = coarse.cov_diag.view(channels, -1) / self.cell_weights.square()
        variances = torch.stack([own_variances, columns.square().sum(-1)], -1)
        factor, diag = columns.new_empty(channels, pixels, rank), columns.new_empty(channels, pixels)
        for start in range(0, pixels, _PIXELS_PER_BLOCK):
            block = slice(start, start + _PIXELS_PER_BLOCK)
            upsample = Upsampling(*(part[block] for part in self.upsampling))
            for channel in range(channels):
                rows, gain = upsample(columns[channel]), self._gain_by_pixel[block, channel]
                own, shared = upsample(variances[channel]).T
                lost = (shared - torch.linalg.vector_norm(rows, dim=1).square()).clamp_min(0)
                torch.mul(rows, calibration.factor_scale * gain[:, None], out=factor[channel, block])
                diag[channel, block] = (own + lost) * (calibration.diagonal_scale * gain).square()
        # Checking the factor again would take a quarter as much memory as it has.
        return coarse._like(mean, factor.flatten(0, 1), diag.flatten())


@dataclass(frozen=True)
class Upsampled:
    """What carries a prediction from its grid to the pixels."""

    mean: Tensor
    """(S,) over the pixels, or (B, S) for a batch."""
    grids: tuple[Grid, ...]
    """One for each member of the batch."""

    def __getitem__(self, members: Any) -> "Upsampled":
        numbers = torch.arange(len(self.grids))[members].flatten().tolist()
        return Upsampled(self.mean[members], tuple(self.grids[number] for number in numbers))

    def in_pixels(self, coarse: LowRankGaussian, calibration: Calibration = UNCALIBRATED) -> LowRankGaussian:
        if not coarse.batch_shape:
            return self.grids[0].upsample(coarse, self.mean, calibration)
        members = zip(self.grids, coarse, self.mean, strict=True)
        return stack_gaussians([grid.upsample(member, mean, calibration) for grid, member, mean in members])


def stack_gaussians(members: list[LowRankGaussian]) -> LowRankGaussian:
    """Distributions of one size as a batch. Factors with fewer columns are padded with zeros."""
    rank = max(member.rank for member in members)
    factor = members[0].cov_factor.new_zeros(len(members), *members[0].loc.shape, rank)
    for own, member in zip(factor, members, strict=True):
        own[..., : member.rank] = member.cov_factor
    loc, diag = torch.stack([m.loc for m in members]), torch.stack([m.cov_diag for m in members])
    return members[0]._like(loc, factor, diag)
