"""Where the S predicted entries lie in the output image."""

import math

import torch
from propcache import cached_property
from torch import Tensor

Box = tuple[int, int, int, int]
"""Top, bottom, left and right, in pixels."""


class OutputLayout:
    """The whole output is predicted, or only a `hidden` box of it."""

    input_shape: tuple[int, int, int]
    output_channels: int
    hidden: Box | None

    @property
    def box(self) -> Box:
        """The predicted pixels: top, bottom, left, right."""
        return self.hidden or (0, self.input_shape[1], 0, self.input_shape[2])

    @property
    def output_shape(self) -> tuple[int, int, int]:
        """The whole output image, of which inpainting predicts a part."""
        return (self.output_channels, *self.input_shape[1:])

    @property
    def predicted_shape(self) -> tuple[int, int, int]:
        """The S predicted entries as an image."""
        top, bottom, left, right = self.box
        return self.output_channels, bottom - top, right - left

    @property
    def classes(self) -> int:
        """Where the entries are logits, how many a pixel has: 1 for a mask."""
        return self.output_channels

    @property
    def channel_axes(self) -> tuple[int, ...]:
        """Those of one result that are known to hold channels."""
        return (0,) if self.output_channels > 1 else ()

    @property
    def size(self) -> int:
        """S, the number of predicted entries."""
        return math.prod(self.predicted_shape)

    @cached_property
    def mask(self) -> Tensor:
        """(H, W): true at the predicted pixels."""
        top, bottom, left, right = self.box
        mask = torch.zeros(self.input_shape[1:], dtype=torch.bool)
        mask[top:bottom, left:right] = True
        return mask

    def holes_of(self, x: Tensor) -> Tensor | None:
        """(H, W) at the size of a checked input `x`: the predicted pixels, or None if all are."""
        return self.mask if self.hidden else None

    def select(self, images: Tensor) -> Tensor:
        """The (..., S) predicted entries of whole (..., C, H, W) `images`, in row-major order."""
        top, bottom, left, right = self.box
        return images[..., top:bottom, left:right].flatten(-3)

    def to_image(self, values: Tensor, background: Tensor | float = 0.0) -> Tensor:
        """(..., S) `values` as whole images, whose other pixels come from `background`."""
        top, bottom, left, right = self.box
        images = values.new_zeros(*values.shape[:-1], *self.output_shape) + background
        images[..., top:bottom, left:right] = values.unflatten(-1, self.predicted_shape)
        return images

    def visible(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """An input `x` with its hidden pixels replaced by `fill`."""
        return x.masked_fill(self.mask.to(x.device), fill) if self.hidden else x
