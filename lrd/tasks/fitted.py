"""Whatever a user's own network predicts: a series, an image or a volume, from an input of any shape."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lrd.data.masks import as_labels
from lrd.data.rows import as_tensor
from lrd.distributions.checks import common_dtype, same_layout
from lrd.errors import LrdError
from lrd.nn.axes import Axes
from lrd.nn.resizing import resize
from lrd.tasks.arrays import Regression
from lrd.tasks.base import Pictured, Task
from lrd.tasks.likelihoods import CategoricalLikelihood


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

    def checked(self, x: Any, device: torch.device) -> Tensor:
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

    def pictured(self, x: Any, truth: Any) -> Pictured:
        return as_picture(self.axes, x, truth)


class FittedMasks(Fitted, kind="fitted-masks"):
    """The same for a network that gives one logit for each pixel."""

    own_kind = "fitted-masks"
    likelihood = CategoricalLikelihood()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.axes.grid) != 3 or self.axes.grid[0] != 1 or min(self.axes.grid[1:]) < Task.shortest_side:
            raise LrdError(f"logits are for one (H, W) mask of 4×4 or more, not for {self.own_output_shape}")

    def checked_target(self, y: Any) -> Tensor:
        return as_labels(super().checked_target(y))

    def pictured(self, x: Any, truth: Any) -> Pictured:
        drawn, x, truth, _ = super().pictured(x, truth)
        shown = None if x is None else drawn.input_pictures(x)[0].clamp(0, 1)
        return Pictured(
            replace(drawn, kind="segmentation"), shown, None if truth is None else as_labels(truth)
        )


def as_picture(axes: Axes, x: Any, truth: Any) -> Pictured:
    """An example whose output has any shape, as pictures. The input is shown if it is a picture too."""
    channels, height, width = axes.drawn
    size = channels * height * width
    if truth is not None:
        truth = as_tensor("the truth", truth).cpu()
        if not same_layout(truth.shape, axes.shape) and truth.shape != (size,):
            raise LrdError(f"the truth has shape {tuple(truth.shape)}; wanted {axes.shape}")
        truth = axes.to_grid(truth[None]).reshape(axes.drawn).to(common_dtype(truth))
    shown = None if x is None else _input_picture(as_tensor("x", x).cpu().float(), height, width)
    task = Task("regression", (1 if shown is None else len(shown), height, width), channels)
    order = axes.to_grid(torch.arange(size)[None]).flatten() if axes.channel_axis == -1 else None
    return Pictured(task, shown, truth, order)


def _input_picture(x: Tensor, height: int, width: int) -> Tensor | None:
    axes = Axes.of(tuple(x.shape))
    if (axes.drawn[1] == 1) != (height == 1) or (height == 1 and axes.drawn[2] != width):
        return None
    picture = axes.to_grid(x[None]).reshape(1, *axes.drawn)
    picture = picture if picture.shape[1] == 3 else picture[:, -1:]  # of a history, the latest
    picture = picture.where(picture.isfinite(), torch.nan)
    picture = picture.nan_to_num(float(picture.nanmean().nan_to_num()))
    return resize(picture, (height, width), antialias=False)[0]
