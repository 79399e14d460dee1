"""Filling in a hidden box."""

import torch
from torch import Tensor

from lrd.errors import LrdError
from lrd.tasks.base import Task


class Inpainting(Task, kind="inpainting"):
    """Predicts the `hidden` box (top, bottom, left, right) from the pixels about it."""

    takes_hidden_box = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_channels != self.input_shape[0]:
            wanted, given = (self.input_shape[0],) * 2, (self.input_shape[0], self.output_channels)
            raise LrdError(f"{self.kind} maps channels as {wanted}, not {given}")

    @property
    def feature_channels(self) -> int:
        return self.input_shape[0] + 1

    def features(self, x: Tensor) -> Tensor:
        return torch.cat([self.visible(2 * x - 1), self.mask.to(x).expand(len(x), 1, -1, -1)], 1)

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        return (2 * raw).sigmoid()
