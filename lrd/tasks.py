"""What a model sees and what it predicts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lrd import flow
from lrd.errors import LrdError, require_count

KINDS = ("inpainting", "colorization", "flow", "regression")
_LONGEST_SIDE, _MOST_CHANNELS = 8192, 4096
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow's convert("L")


def to_grey(images: Tensor) -> Tensor:
    """(..., 3, H, W) to (..., 1, H, W)."""
    return (images * images.new_tensor(_LUMA)[:, None, None]).sum(-3, keepdim=True)


@dataclass(frozen=True)
class Task:
    """A mapping from a (C, H, W) input to some entries of a (C', H, W) output.

    Inpainting predicts the `hidden` box (top, bottom, left, right). Colorization predicts RGB from grey,
    flow the (u, v) motion in pixels from two stacked RGB frames, and regression any maps from any maps.
    """

    kind: str
    input_shape: tuple[int, int, int]
    output_channels: int
    hidden: tuple[int, int, int, int] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise LrdError(f"unknown task kind {self.kind!r}; choose from {', '.join(KINDS)}")
        channels, height, width = self.input_shape
        for name, value in (("height", height), ("width", width)):
            require_count(f"the image {name}", value, 4, _LONGEST_SIDE)
        for count in (channels, self.output_channels):
            require_count("the number of channels", count, 1, _MOST_CHANNELS)
        wanted = {"inpainting": (channels, channels), "colorization": (1, 3), "flow": (6, 2)}.get(self.kind)
        if wanted not in (None, (channels, self.output_channels)):
            raise LrdError(f"{self.kind} maps channels as {wanted}, not {(channels, self.output_channels)}")
        if (self.hidden is None) == (self.kind == "inpainting"):
            raise LrdError("inpainting, and no other task, takes a hidden box")
        top, bottom, left, right = self.box
        if not (0 <= top < bottom <= height and 0 <= left < right <= width):
            raise LrdError(f"the hidden box {self.hidden} does not lie within {height}×{width} pixels")

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Task":
        hidden = fields["hidden"] and tuple(fields["hidden"])
        return cls(fields["kind"], tuple(fields["input_shape"]), fields["output_channels"], hidden)

    @property
    def box(self) -> tuple[int, int, int, int]:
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

    def select(self, images: Tensor) -> Tensor:
        """(..., C', H, W) to the (..., S) predicted entries, in row-major order."""
        top, bottom, left, right = self.box
        return images[..., top:bottom, left:right].flatten(-3)

    def to_image(self, values: Tensor, background: Tensor | float = 0.0) -> Tensor:
        """The inverse of `select`; pixels that are not predicted come from `background`."""
        top, bottom, left, right = self.box
        images = values.new_zeros(*values.shape[:-1], *self.output_shape) + background
        images[..., top:bottom, left:right] = values.unflatten(-1, self.predicted_shape)
        return images

    def visible(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """The input with its hidden pixels replaced by `fill`."""
        return x.masked_fill(self.mask.to(x.device), fill) if self.hidden else x

    def input_from(self, picture: Tensor) -> Tensor:
        """The input for a complete picture: colorization sees only its grey."""
        return to_grey(picture) if self.kind == "colorization" else picture

    @property
    def feature_channels(self) -> int:
        extra = {"inpainting": 1}.get(self.kind, 0)
        return flow.FEATURE_CHANNELS if self.kind == "flow" else self.input_shape[0] + extra

    def features(self, x: Tensor) -> Tensor:
        """What the network reads for a batch of inputs."""
        if self.kind == "flow":
            return flow.flow_features(x)
        if self.kind == "inpainting":
            return torch.cat([self.visible(2 * x - 1), self.mask.to(x).expand(len(x), 1, -1, -1)], 1)
        return 2 * x - 1 if self.kind == "colorization" else x

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        """The predicted mean for the head's (B, S) raw output: a correction to what is already known."""
        if self.kind == "inpainting":
            return (2 * raw).sigmoid()
        if self.kind == "colorization":
            colour = 0.25 * raw.unflatten(-1, self.output_shape)
            return (colour - to_grey(colour) + (features + 1) / 2).flatten(1)
        return raw + features[:, :2].flatten(1) if self.kind == "flow" else raw
