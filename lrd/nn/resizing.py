"""Series, images and volumes at another size."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def resize(maps: Tensor, size: Sequence[int], antialias: bool = True) -> Tensor:
    """(..., C, *space) maps, stretched to `size` by linear interpolation.

    Where they shrink, `antialias` filters them with a triangle, which torch has for images only. Without it,
    maps that shrink along every axis are averaged over areas. Stored weights depend on the choice.
    """
    size, axes = tuple(size), len(size)
    space = maps.shape[-axes:]
    if space == size:
        return maps
    averages = not antialias and all(new <= old for new, old in zip(size, space, strict=True))
    batch = maps.unsqueeze(0).flatten(0, -axes - 2)
    resized = functional.interpolate(
        batch, size, mode="area" if averages else _LINEAR[axes], antialias=antialias
    )
    return resized.reshape(*maps.shape[:-axes], *size)
