"""The picture that a prediction is about, and the way from the network's grid to its pixels."""

from typing import NamedTuple

import torch
from torch import Tensor

from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.nn.upsampling import PIXELS_PER_BLOCK, Upsampler, Upsampling
from lrd.tasks.photo import PhotoTask

MAX_FACTOR_ENTRIES = 1 << 29
_LEAST_WEIGHT = 1e-3


class Grid(NamedTuple):
    """All that decides the upsampling; see `Evidence`."""

    shape: tuple[int, int]
    guide: Tensor | None
    gain: Tensor


class Canvas:
    """A Gaussian on the grid covers `cells` alone, channel by channel.

    Its entries are multiplied by `cell_weights`, the root of the number of pixels that a cell stands for. Its
    leading directions are then nearly those of the pixels.
    """

    def __init__(self, task: PhotoTask, grid: Grid) -> None:
        self.task, self.grid = task, grid
        pixels = task.mask.flatten().nonzero()[:, 0]
        read, weights = Upsampler(task.input_shape[1:], grid.shape, grid.guide).everywhere(pixels)
        self.gain = grid.gain.expand(len(pixels), task.output_channels)
        is_read = torch.bincount(read.flatten()) > 0
        self.cells = is_read.nonzero()[:, 0]
        self.upsampling = Upsampling((is_read.cumsum(0).int() - 1)[read], weights)
        counts = torch.bincount(
            read.flatten(), (weights * self.gain.square().mean(1, keepdim=True)).flatten()
        )
        self.cell_weights = counts[self.cells].sqrt().clamp_min(_LEAST_WEIGHT)

    def lift(self, coarse: LowRankGaussian, mean: Tensor, calibration: Calibration) -> LowRankGaussian:
        """The Gaussian about `mean` over the pixels, whose variances are the grid's, upsampled.

        Where neighbouring cells disagree, their average is shorter than they are. The diagonal makes that up.
        """
        (pixels, channels), rank = self.gain.shape, coarse.rank
        if channels * pixels * rank > MAX_FACTOR_ENTRIES:
            raise LrdError(
                f"{rank} columns of {channels * pixels:,} entries are too many: a factor may hold "
                f"{MAX_FACTOR_ENTRIES:,} numbers. Ask for a lower rank, or for fewer max_pixels"
            )
        columns = (coarse.cov_factor.unflatten(0, (channels, -1)) / self.cell_weights[:, None]).contiguous()
        own_variances = coarse.cov_diag.view(channels, -1) / self.cell_weights.square()
        variances = torch.stack([own_variances, columns.square().sum(-1)], -1)
        factor, diag = columns.new_empty(channels, pixels, rank), columns.new_empty(channels, pixels)
        for start in range(0, pixels, PIXELS_PER_BLOCK):
            block = slice(start, start + PIXELS_PER_BLOCK)
            upsample = Upsampling(*(part[block] for part in self.upsampling))
            for channel in range(channels):
                rows, gain = upsample(columns[channel]), self.gain[block, channel]
                own, shared = upsample(variances[channel]).T
                lost = (shared - torch.linalg.vector_norm(rows, dim=1).square()).clamp_min(0)
                torch.mul(rows, calibration.factor_scale * gain[:, None], out=factor[channel, block])
                diag[channel, block] = (own + lost) * (calibration.diagonal_scale * gain).square()
        # Checking the factor again would take a quarter as much memory as it has.
        return coarse._like(mean, factor.flatten(0, 1), diag.flatten())
