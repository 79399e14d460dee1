"""Random changes that make a small set of pictures go further in training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.data.examples import Example
from lrd.nn.resizing import resize

AUGMENTATIONS = {"none": None, "portrait": (0.06, 0.06, 0.05), "free": (3.15, 0.15, 0.15)}
"""The largest turn in radians, log zoom, and shift as a share of half the picture."""
_CROP_SIDE, _LARGEST_LOG_ZOOM = 128, 0.4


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


def crops_with_masks(images: Tensor, masks: Tensor, generator: torch.Generator) -> Example:
    """A square of each picture and its mask, turned, mirrored, zoomed and re-exposed at random."""

    def draw(*shape: int) -> Tensor:
        return 2 * torch.rand(shape, generator=generator) - 1

    def choose(count: int) -> int:
        return int(torch.randint(count, (), generator=generator))

    height, width = images.shape[-2:]
    side, crops = min(_CROP_SIDE, height, width), []
    for both in torch.cat([images, masks], 1):
        # Half keep their own pixels, because resampling smooths the outlines that were drawn.
        zoom = math.exp(_LARGEST_LOG_ZOOM * float(draw())) if choose(2) else 1
        taken = min(round(side * zoom), height, width)
        top, left = choose(height - taken + 1), choose(width - taken + 1)
        crop = both[None, :, top : top + taken, left : left + taken]
        crop = functional.interpolate(crop, (side, side), mode="bilinear")[0].rot90(choose(4), (1, 2))
        crops.append(crop.flip(2) if choose(2) else crop)
    images, masks = torch.stack(crops).split([images.shape[1], masks.shape[1]], 1)
    count, channels = images.shape[:2]
    gain = (0.35 * draw(count, 1, 1, 1) - 0.1 + 0.08 * draw(count, channels, 1, 1)).exp()
    masks = masks.round()
    if masks.shape[1] > 1:  # where three classes meet, none may have won
        masks = masks.where(masks.sum(1, keepdim=True) == 1, torch.nan)
    return (images ** (0.25 * draw(count, 1, 1, 1)).exp() * gain).clamp(0, 1), masks


def random_crop(picture: Tensor, size: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Most of a (C, H, W) picture at `size`: a little stretched, lighter or darker, and perhaps mirrored."""
    height, width = picture.shape[-2:]
    aspect = (
        size[1] / size[0] * math.exp(rng.uniform(-0.1, 0.1)) * (width * size[0] / height / size[1]) ** 0.5
    )
    rows = max(1, round(min(height, width / aspect) * rng.uniform(0.7, 1)))
    columns = min(width, max(1, round(rows * aspect)))
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    crop = resize(picture[:, top : top + rows, left : left + columns], size).clamp(0, 1)
    crop = crop ** math.exp(rng.uniform(-0.2, 0.3))
    return crop.flip(-1) if rng.random() < 0.5 else crop
