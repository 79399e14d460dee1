"""The head that `fit` trains beside logits. Their errors cannot be seen, so nothing is measured beforehand.

P = diag(g) · B + C and D = g² e^d, where B holds the slowest cosines of each class. A small network predicts
g, d and C on a coarse grid. No weight belongs to a place, so it takes maps of any size.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lrd.distributions.classes import with_background
from lrd.distributions.spectrum import truncate
from lrd.families.residual.head import COLUMN_GAIN, LARGEST_LOG, HeadDesign, Pyramid, Standardiser
from lrd.families.residual.windows import MOST_FACTOR_ENTRIES, columns_with_room
from lrd.nn.head import CONVOLUTIONS
from lrd.nn.resizing import resize
from lrd.posterior.linearised import LOGISTIC_STDDEV

_CELL_ENTRIES, _LONGEST_STRIDE = 1 << 14, 4
_SMOOTH_SHARE, _SMALLEST_VARIANCE, _LOWEST_LOG_CHANCE = 0.4, 1e-4, -16
_BIAS_GAIN = 4.0  # on the stored values, so that they learn that much faster


def stride_for(grid: Sequence[int]) -> int:
    """The side of a cell in pixels, for logits of shape (C, *space)."""
    return min(math.ceil((math.prod(grid) / _CELL_ENTRIES) ** (1 / len(grid[1:]))), _LONGEST_STRIDE)


class LabelHead(nn.Module):
    """It has the members of a `MeasuredHead` that a `ResidualNetwork` reads."""

    unit: Tensor
    usual_target: Tensor
    always_predicted: Tensor

    def __init__(self, design: HeadDesign, stride: int) -> None:
        super().__init__()
        self.design, self.stride = design, stride
        self.classes, *space = design.axes.grid
        maps, context = design.blank_features()
        channels, one_pixel = self._read(maps).shape[1], (1,) * len(space)
        self.levels = Standardiser((channels, *one_pixel), (channels, *one_pixel))
        self.context = Standardiser(context.shape[1:], context.shape[1:])
        self.trunk = Pyramid(channels, context.shape[1], design.width, len(space))
        self.last = CONVOLUTIONS[len(space)](design.width, self.classes * (2 + design.rank), 1)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.bias = nn.Parameter(torch.zeros(self.classes, 1))
        self.register_buffer("unit", torch.ones(self.classes, *one_pixel))
        self.register_buffer("usual_target", torch.zeros((1,) * len(design.axes.shape)))
        self.register_buffer("always_predicted", torch.ones_like(self.usual_target, dtype=torch.bool))

    def cells(self, space: Sequence[int]) -> list[int]:
        """The coarse grid's sides. A map so large that its cells would take gigabytes gets larger ones."""
        entries_each = self.classes * self.design.rank + 2 * self.design.width
        crowding = math.prod(space) * entries_each / MOST_FACTOR_ENTRIES
        stride = max(self.stride, math.ceil(crowding ** (1 / len(space))))
        return [-(-side // stride) for side in space]

    def _read(self, maps: Tensor) -> Tensor:
        """On the coarse grid: the classes' chances, their logarithms, and the input."""
        coarse = resize(maps.float(), self.cells(maps.shape[2:]), antialias=False)
        logs = with_background(coarse[:, : self.classes], 1).log_softmax(1)
        return torch.cat([logs.exp(), logs.clamp_min(_LOWEST_LOG_CHANCE), coarse[:, self.classes :]], 1)

    def standardise_by(self, maps: Tensor, context: Tensor) -> None:
        self.levels.measure(torch.cat([self._read(own) for own in maps.split(1)]))
        self.context.measure(context)

    def unbiased(self, logits: Tensor) -> Tensor:
        """(B, C, N) logits as training sees them, so that a class's bias does not pass for its spread."""
        return logits + _BIAS_GAIN * self.bias

    def _cosines(self, cells: Sequence[int]) -> Tensor:
        """(C, n, R): B. The classes take the columns in turn. A small map has a part of each wave."""
        rank, device = self.design.rank, self.unit.device
        periods = map(max, cells, self.cells(self.design.axes.grid[1:]))
        angles = [
            math.pi * (torch.arange(n, device=device) + 0.5) / p for n, p in zip(cells, periods, strict=True)
        ]
        waves = itertools.product(range(math.ceil(rank ** (1 / len(cells))) + 1), repeat=len(cells))
        slowest = sorted(waves, key=lambda frequencies: math.hypot(*frequencies))
        templates = torch.zeros(self.classes, math.prod(cells), rank, device=device)
        for number in range(rank and max(rank, self.classes)):
            frequencies, wave = slowest[number // self.classes], templates.new_ones(1)
            for frequency, angle in zip(frequencies, angles, strict=True):
                wave = torch.outer(wave, (frequency * angle).cos()).flatten()
            wave = _SMOOTH_SHARE * wave / (1 + math.hypot(*frequencies))
            templates[number % self.classes, :, number % rank] = wave
        return templates

    def forward(self, maps: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C·n, R) and (B, C·n), over the n cells of the coarse grid."""
        raw = self.last(self.trunk(self.levels(self._read(maps)), self.context(context)))
        by_class = raw.flatten(2).unflatten(1, (self.classes, -1)).mT.contiguous()
        logs, columns = by_class.split([2, self.design.rank], -1)
        gate, own = logs.clamp(-LARGEST_LOG, LARGEST_LOG).exp().split(1, -1)
        stddev = LOGISTIC_STDDEV / math.sqrt(min(self.classes, 2))  # a margin has two classes' noise
        factor = torch.addcmul(stddev * COLUMN_GAIN * columns, stddev * gate, self._cosines(raw.shape[2:]))
        return factor.flatten(1, 2), (stddev * gate * own).square().flatten(1) + _SMALLEST_VARIANCE

    def covariance(self, maps: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """(B, S, R) and (B, S), over the pixels. Large maps keep only the columns that there is room for."""
        (factor, diag), space = self(maps, context), maps.shape[2:]
        size = self.classes * space.numel()
        if (kept := columns_with_room(size)) < self.design.rank:
            factor, dropped = truncate(factor, kept)
            diag = diag + dropped

        def in_pixels(rows: Tensor) -> Tensor:
            coarse = rows.reshape(len(maps) * self.classes, *self.cells(space), rows.shape[-1]).movedim(-1, 1)
            return resize(coarse, space, antialias=False).movedim(1, -1).reshape(len(maps), size, -1)

        diag = in_pixels(diag[..., None])[..., 0]
        return in_pixels(factor) if self.design.rank else diag.new_zeros(*diag.shape, 0), diag
