"""Whatever a user's own network predicts: a series, an image or a volume, from an input of any shape."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lrd.data.rows import as_tensor
from lrd.errors import LrdError
from lrd.nn.axes import Axes
from lrd.posterior.labels import LabelUncertainty
from lrd.posterior.uncertainty import Uncertainty
from lrd.tasks.arrays import Regression
from lrd.tasks.base import Pictured, Task
from lrd.tasks.pictured import as_picture
from lrd.tasks.segmentation import as_labels


@dataclass(frozen=True)
class Fitted(Regression, kind="fitted"):
    """The task of a model from `fit`. The shapes that it inherits are those of the output when drawn."""

    own_kind: ClassVar[str] = "fitted"

    own_input_shape: tuple[int, ...] = ()
    own_output_shape: tuple[int, ...] = ()
    channel_axis: Literal[0, -1] | None = None
    input_dtype: str = "float32"

    def __post_init__(self) -> None:
        if not isinstance(getattr(torch, self.input_dtype, None), torch.dtype):
            raise LrdError(f"unknown input type {self.input_dtype!r}")
        if not self.size or self.size != math.prod(self.own_output_shape):
            raise LrdError(f"an output of shape {self.own_output_shape} cannot have {self.size} entries")

    @classmethod
    def of(cls, x: Tensor, axes: Axes) -> "Fitted":
        """For inputs like `x`."""
        drawn, dtype = axes.drawn, str(x.dtype).removeprefix("torch.")
        return cls(
            cls.own_kind,
            drawn,
            drawn[0],
            own_input_shape=tuple(x.shape),
            own_output_shape=axes.shape,
            channel_axis=axes.channel_axis,
            input_dtype=dtype,
        )

    @property
    def axes(self) -> Axes:
        return Axes(self.own_output_shape, self.channel_axis)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.own_output_shape

    def is_batch(self, x: Any) -> bool:
        return as_tensor("x", x).ndim == len(self.own_input_shape) + 1

    def checked(self, x: Tensor, device: torch.device) -> Tensor:
        """The input as the network had its inputs when the head was fitted. It may have NaN."""
        x, dtype = as_tensor("x", x), getattr(torch, self.input_dtype)
        if x.shape != self.own_input_shape:
            raise LrdError(
                f"x has shape {tuple(x.shape)}; this model takes {self.own_input_shape}, or a batch"
            )
        if (x.dtype == torch.uint8) != (dtype == torch.uint8) or (
            x.is_floating_point() > dtype.is_floating_point
        ):
            raise LrdError(f"x is {x.dtype}, but the head was fitted on inputs of {dtype}")
        return x.to(dtype, copy=True)

    def checked_target(self, y: Any) -> Tensor:
        y = as_tensor("the target", y).double()
        if y.shape not in (self.own_output_shape, (self.size,)):
            raise LrdError(f"the target has shape {tuple(y.shape)}; wanted {self.own_output_shape}")
        return y.reshape(self.own_output_shape or (1,))

    def pictured(self, uncertainty: Uncertainty, x: Any, truth: Any) -> Pictured:
        return as_picture(uncertainty, self.axes, x, truth)


class FittedMasks(Fitted, kind="fitted-masks"):
    """The same for a network that gives one logit for each pixel."""

    own_kind = "fitted-masks"
    has_real_targets = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.axes.grid) != 3 or self.axes.grid[0] != 1 or min(self.axes.grid[1:]) < Task.shortest_side:
            raise LrdError(f"logits are for one (H, W) mask of 4×4 or more, not for {self.own_output_shape}")

    def checked_target(self, y: Any) -> Tensor:
        return as_labels(super().checked_target(y))

    def interpret(self, uncertainty: Uncertainty) -> LabelUncertainty:
        return uncertainty.cast(LabelUncertainty, _shape=self.result_shape)

    def pictured(self, uncertainty: Uncertainty, x: Any, truth: Any) -> Pictured:
        uncertainty, drawn, x, truth = super().pictured(uncertainty, x, truth)
        task = replace(drawn, kind="segmentation")
        shown = None if x is None else drawn.input_pictures(x)[0].clamp(0, 1)
        return task.interpret(uncertainty), task, shown, None if truth is None else as_labels(truth)
