"""From values on a coarse grid to a picture's pixels, along the picture's edges (Kopf et al., 2007).

The map is linear in the values, so an LR+D Gaussian on the grid stays LR+D in the pixels.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

PIXELS_PER_BLOCK = 1 << 14
_EDGE_CONTRAST = 0.08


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

    def everywhere(self, pixels: Tensor) -> Upsampling:
        """As `at`, a block at a time, for as many pixels as a photograph has."""
        blocks = [self.at(block) for block in pixels.split(PIXELS_PER_BLOCK)]
        return Upsampling(*map(torch.cat, zip(*blocks, strict=True)))


def upsample_along_edges(image: Tensor, guide: Tensor) -> Tensor:
    """A (C, h, w) image at the size of a (C', H, W) guide."""
    height, width = guide.shape[1:]
    upsampler = Upsampler((height, width), (image.shape[1], image.shape[2]), guide)
    values, large = image.flatten(1).T.contiguous(), image.new_empty(len(image), height * width)
    for start in range(0, height * width, PIXELS_PER_BLOCK):
        pixels = torch.arange(start, min(start + PIXELS_PER_BLOCK, height * width))
        large[:, start : start + len(pixels)] = upsampler.at(pixels)(values).T
    return large.view(-1, height, width)
