"""Random crops of pictures with their masks, for training."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lrd.data.examples import Example

_CROP_SIDE, _LARGEST_LOG_ZOOM = 128, 0.4


def random_crops(images: Tensor, masks: Tensor, generator: torch.Generator) -> Example:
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
    images, masks = torch.stack(crops).split([images.shape[1], 1], 1)
    count, channels = images.shape[:2]
    gain = (0.35 * draw(count, 1, 1, 1) - 0.1 + 0.08 * draw(count, channels, 1, 1)).exp()
    return (images ** (0.25 * draw(count, 1, 1, 1)).exp() * gain).clamp(0, 1), (masks > 0.5).float()
