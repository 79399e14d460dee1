"""What the tasks on photographs share: any size, a view for the network, and a working size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from lrd.data.augment import random_crop
from lrd.data.decoding import MAX_PIXELS
from lrd.data.examples import Example
from lrd.data.pictures import fit_picture
from lrd.distributions import checks
from lrd.distributions.upsampling import upsample_along_edges
from lrd.errors import LrdError, require_count
from lrd.nn.resizing import resize
from lrd.tasks.base import Pictured, Task, as_image, require_pixels
from lrd.tasks.photo.evidence import CELL, Evidence

WORKING_PIXELS = 1024 * 768
"""The most pixels that a distribution covers. A larger picture is reduced to this area."""
SHORTEST_SIDE = 16
PATCH = 4 * CELL
"""The view's pixels for each of the trunk's patches, along a side."""
_LONGEST_WORKING_SIDE = 8192
_WIDEST_PROPORTIONS = 256

Upsample = Callable[[Tensor, Tensor], Tensor]
"""Gives a (C, h, w) image at the size of a (C', H, W) guide."""


def working_size(height: int, width: int, max_pixels: int = WORKING_PIXELS) -> tuple[int, int]:
    """A picture's own size, or the largest of its proportions that has at most `max_pixels`."""
    require_count("max_pixels", max_pixels, 64 * 64)
    scale = min(1, math.sqrt(max_pixels / (height * width)), _LONGEST_WORKING_SIDE / max(height, width))
    return max(4, int(height * scale + 1e-6)), max(4, int(width * scale + 1e-6))


def channels_first(name: str, picture: Any, channels: int) -> Tensor:
    """One picture as people hold it, as (C, H, W) floats on the CPU. Bytes are brought to 0..1."""
    values = as_image(name, picture).to("cpu", torch.float32)
    if values.ndim == 2 and channels == 1:
        values = values[None]
    elif values.ndim == 3 and len(values) != channels and values.shape[2] == channels:
        values = values.movedim(-1, 0)
    if values.ndim != 3 or len(values) != channels:
        raise LrdError(
            f"{name} has shape {tuple(values.shape)}; this model takes (C, H, W) = ({channels}, H, W)"
        )
    return values


@dataclass(frozen=True)
class PhotoTask(Task):
    """A model's own task has the size that it was trained at; `for_input` gives the task of one picture.

    The network sees a *view* of the picture, with the area of the model's task and the picture's proportions.
    """

    crops: bool = False
    """Whether examples are cropped and scaled to `input_shape`. Otherwise each keeps its own size."""

    takes_any_size = has_working_size = True
    guess_count: ClassVar[int]
    map_count: ClassVar[int]
    """K and M of its `Evidence`."""

    @property
    def basis(self) -> Tensor:
        """(C, F): orthonormal columns that span the ways in which a pixel can be wrong."""
        return torch.eye(self.output_channels)

    def evidence(self, x: Tensor, view: Tensor) -> Evidence:
        """For an input of this task's size, and the same input as the network's view."""
        raise NotImplementedError

    def picture_in(self, view: Tensor) -> Tensor:
        """The `picture` of a view's evidence, without the rest if that is slow."""
        return self.evidence(view, view).picture

    def enlarged(self, image: Tensor, whole: Tensor, upsample: Upsample = upsample_along_edges) -> Tensor:
        """An output of the working size, at the size of the `whole` input, which may guide `upsample`."""
        raise NotImplementedError

    # From a picture of any size to the working size and the view.

    def checked(self, x: Any, device: torch.device) -> Tensor:
        """A caller's input as a (C, H, W) float tensor of any size, on the CPU, with any hole as NaN."""
        x = channels_first("x", x, self.input_shape[0])
        shorter, longer = sorted(x.shape[1:])
        if shorter < SHORTEST_SIDE or shorter * longer > MAX_PIXELS or longer > _WIDEST_PROPORTIONS * shorter:
            raise LrdError(
                f"the picture is {x.shape[2]}×{x.shape[1]}; wanted sides of at least {SHORTEST_SIDE}, "
                f"at most {MAX_PIXELS:,} pixels, and no side over {_WIDEST_PROPORTIONS} times the other"
            )
        x, seen = self._hide(x)
        checks.require_finite("x", seen)
        require_pixels("x", seen)
        return x.clamp(0, 1)

    def _hide(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The input without what is hidden, and the values that are left."""
        return x, x

    def checked_target(self, y: Any) -> Tensor:
        is_selected = tuple(np.shape(y)) in ((self.size,), self.result_shape)
        return super().checked_target(y if is_selected else self.truth_from(y))

    def rescaled(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        """A checked input at another size."""
        return resize(x, size)

    def view_of(self, x: Tensor) -> Tensor:
        height, width = x.shape[1:]
        scale = math.sqrt(math.prod(self.input_shape[1:]) / (height * width)) / PATCH
        return self.rescaled(x, (PATCH * max(1, round(height * scale)), PATCH * max(1, round(width * scale))))

    def for_input(self, x: Tensor) -> Self:
        return self._at_size(x, (x.shape[1], x.shape[2]))

    def at_working_size(self, x: Tensor, max_pixels: int | None = None) -> Self:
        size = working_size(x.shape[1], x.shape[2], WORKING_PIXELS if max_pixels is None else max_pixels)
        return self._at_size(x, size)

    def _at_size(self, x: Tensor, size: tuple[int, int]) -> Self:
        return replace(self, input_shape=(self.input_shape[0], *size), crops=True)

    def full_size(self, values: Tensor, x: Tensor | None) -> Tensor:
        if x is None or x.shape == self.input_shape:
            return super().full_size(values, None if x is None else x.nan_to_num())
        image = self.to_image(values, self._working_copy(x) if self.hidden else 0.0)
        image = self.enlarged(image, x)
        return image.clamp_(0, 1) if self.output_is_picture else image

    def _working_copy(self, x: Tensor) -> Tensor:
        """A checked input at this task's size, with any hidden pixels black."""
        return self.rescaled(x, self.input_shape[1:]).nan_to_num()

    def pictured(self, x: Any, truth: Any) -> Pictured:
        shown = None if x is None else self._working_copy(x)
        return Pictured(self, shown, None if truth is None else self.truth_from(truth))

    # Its data.

    def cropping_to(self, height: int, width: int) -> Self:
        return replace(self.resized(height, width), crops=True)

    @property
    def detail_needed(self) -> int:
        return super().detail_needed if self.crops else 2048

    def fitted(self, picture: Tensor) -> Tensor:
        height, width = self.input_shape[1:] if self.crops else working_size(*picture.shape[1:])
        return fit_picture(picture, 3, height, width)

    def input_of(self, *pictures: Tensor) -> Tensor:
        """The input for one grey or RGB picture for each of `frames`, at their full size."""
        return self.input_from(pictures[0].expand(3, -1, -1))

    def truth_from(self, truth: Tensor) -> Tensor:
        """A whole true output of any size, at this task's."""
        truth = channels_first("the truth", truth, self.output_channels)
        if self.output_is_picture:
            require_pixels("the truth", truth)
        return self._truth_resized(truth)

    def _truth_resized(self, truth: Tensor) -> Tensor:
        """Each new pixel averages known values alone, and is NaN if it has none."""
        size, known = self.input_shape[1:], ~truth.isnan()
        if known.all():
            return resize(truth, size)
        return resize(truth.nan_to_num(), size) / resize(known.float(), size)

    def training_view(self, example: Example, rng: np.random.Generator) -> Example:
        """A random variant of an example, at this task's size."""
        crop = random_crop(example[1], self.input_shape[1:], rng)
        return self.input_from(crop), crop
