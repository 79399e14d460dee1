"""What a photo task hands to its network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrd.data.pictures import to_grey

CELL = 4
"""The side, in pixels of the view, of a cell of the grid that the network predicts on."""
APPEARANCE_MAPS = CELL**2 + 1


class Evidence(NamedTuple):
    """The mean of a pixel is a mixture of K classical guesses, plus a correction. The network gives both."""

    picture: Tensor
    """(3, h, w): what the trunk looks at."""
    maps: Tensor
    """(M, h / CELL, w / CELL): what the head reads beside the trunk's features."""
    cell_guesses: Tensor
    """(cells, K, C), before the gain."""
    guesses: Tensor
    """(N, K, C), for the predicted pixels."""
    guide: Tensor | None
    """(C', H, W): a picture whose edges the output shares."""
    gain: Tensor
    """(N or 1, C or 1): multiplies the network's correction and its errors at each pixel."""

    @property
    def grid(self) -> tuple[int, int]:
        return self.maps.shape[1], self.maps.shape[2]


def on_grid(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, CELL)


def by_pixel(images: Tensor) -> Tensor:
    """(K, C, H, W) as (H W, K, C)."""
    return images.flatten(2).permute(2, 0, 1)


def appearance(picture: Tensor) -> Tensor:
    """C + APPEARANCE_MAPS maps: each cell's colour, its pattern of light and dark, and its strength."""
    grey = to_grey(picture) if len(picture) == 3 else picture
    pattern = functional.pixel_unshuffle(grey, CELL) - on_grid(grey)
    strength = pattern.square().mean(0, keepdim=True).sqrt() + 0.004
    return torch.cat([4 * on_grid(picture) - 2, pattern / (strength + 0.03), strength.log() + 3.5])
