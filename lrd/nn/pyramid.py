"""A small trunk for series, images and volumes of any size."""

import torch
from torch import Tensor, nn

from lrd.nn.resizing import resize

CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
_LEVELS, _STRIDE = 2, 4


class Pyramid(nn.Module):
    """Convolutions at full, quarter and sixteenth size, joined with a summary of the whole.

    It has no normalising layer, since the size of its inputs says much about the size of the errors.
    """

    def __init__(self, in_channels: int, context_size: int, width: int, space_axes: int) -> None:
        super().__init__()

        def layer(inputs: int) -> nn.Module:
            return nn.Sequential(CONVOLUTIONS[space_axes](inputs, width, 3, padding=1), nn.SiLU())

        self.stem, self.finish = layer(in_channels), layer(width)
        self.coarse = nn.ModuleList(nn.Sequential(layer(width), layer(width)) for _ in range(_LEVELS))
        self.summary = nn.Sequential(
            nn.Linear(width + context_size, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        """(B, in_channels, *space) and (B, context_size) to (B, width, *space)."""
        levels = [self.stem(maps)]
        for block in self.coarse:
            space = [-(-side // _STRIDE) for side in levels[-1].shape[2:]]
            smaller = resize(levels[-1], space, antialias=False)
            levels.append(smaller + block(smaller))
        joined = levels.pop()
        whole = self.summary(torch.cat([joined.flatten(2).mean(2), context], 1))
        joined = joined + whole.view(*whole.shape, *(1,) * (maps.ndim - 2))
        for level in reversed(levels):
            joined = level + resize(joined, level.shape[2:], antialias=False)
        return joined + self.finish(joined)
