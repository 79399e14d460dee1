"""Random changes that make a small set of photographs go further."""

import torch
from torch import Tensor
from torch.nn import functional

AUGMENTATIONS = {"none": None, "portrait": (0.06, 0.06, 0.05), "free": (3.15, 0.15, 0.15)}
"""The largest turn in radians, log zoom, and shift as a share of half the picture."""


def augment(pictures: Tensor, style: str, generator: torch.Generator) -> Tensor:
    """Mirror, turn, zoom, shift and re-expose each of a batch of pictures."""
    limits = AUGMENTATIONS[style]
    if limits is None:
        return pictures

    def draw(limit: float, *shape: int) -> Tensor:
        return limit * (2 * torch.rand(len(pictures), *shape, generator=generator) - 1)

    turn, zoom, mirror = draw(limits[0]), draw(limits[1]).exp(), torch.where(draw(1) < 0, -1, 1)
    cos, sin = zoom * turn.cos(), zoom * turn.sin()
    affine = torch.stack([mirror * cos, -sin, draw(limits[2]), mirror * sin, cos, draw(limits[2])], 1)
    grid = functional.affine_grid(affine.view(-1, 2, 3), list(pictures.shape), align_corners=False)
    # Bilinear would blur, and the model would then be too sure of sharp test pictures.
    moved = functional.grid_sample(pictures, grid, "bicubic", "reflection", align_corners=False).clamp(0, 1)
    gain = (draw(0.12, 1, 1, 1) - 0.05 + draw(0.04, pictures.shape[1], 1, 1)).exp()
    return (moved ** draw(0.2, 1, 1, 1).exp() * gain).clamp(0, 1)
