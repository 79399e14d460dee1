"""Whatever a user's own network predicts: a series, an image or a volume, from an input of any shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from lrd.data.rows import as_tensor
from lrd.distributions.checks import common_dtype, same_layout
from lrd.errors import LrdError
from lrd.nn.axes import Axes
from lrd.nn.resizing import resize
from lrd.tasks.arrays import Regression
from lrd.tasks.base import Pictured, Task
from lrd.tasks.likelihoods import CategoricalLikelihood
from lrd.tasks.segmentation import Segmentation, checked_labels

_LARGEST_LOGIT = 1e4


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
    def of(cls, x: Tensor, axes: Axes, **fields: Any) -> Self:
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
            **fields,
        )

    def with_shapes(self, input_shape: Sequence[int], output_shape: Sequence[int]) -> Self:
        """The same task at another size."""
        drawn = Axes(tuple(output_shape), self.channel_axis).drawn
        own: dict[str, Any] = {"own_input_shape": tuple(input_shape), "own_output_shape": tuple(output_shape)}
        return replace(self, input_shape=drawn, output_channels=drawn[0], **own)

    def for_output(self, input_shape: Sequence[int], found: Sequence[int]) -> Self:
        """The task of an input for which the network's output has the shape `found`."""
        if len(found) != len(self.network_shape):  # axes of length 1 may come and go
            sides = (side for side in found if side > 1)
            found = [next(sides, 1) if side > 1 else 1 for side in self.network_shape]
        task = self.with_shapes(input_shape, self.as_mean(torch.empty(0, *found)).shape[1:])
        if task.axes.grid[0] != self.axes.grid[0]:
            raise LrdError(f"the network gave shape {tuple(found)}; wanted one like {self.network_shape}")
        return task

    @property
    def network_shape(self) -> tuple[int, ...]:
        """One output's shape as the network gives it."""
        return self.own_output_shape

    def as_mean(self, output: Tensor) -> Tensor:
        """A batch of such outputs in `own_output_shape`."""
        return output

    @property
    def axes(self) -> Axes:
        return Axes(self.own_output_shape, self.channel_axis)

    @property
    def channel_axes(self) -> tuple[int, ...]:
        return () if self.channel_axis is None else (self.channel_axis,)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.own_output_shape

    def is_batch(self, x: Any) -> bool:
        return as_tensor("x", x).ndim == len(self.own_input_shape) + 1

    def checked(self, x: Any, device: torch.device) -> Tensor:
        """The input as the network had its inputs when the head was fitted, at any size. It may have NaN."""
        x, dtype = as_tensor("x", x), getattr(torch, self.input_dtype)
        if x.ndim != len(self.own_input_shape) or not x.numel():
            raise LrdError(
                f"x has shape {tuple(x.shape)}; this model takes ones like {self.own_input_shape}, or a batch"
            )
        if (x.dtype == torch.uint8) != (dtype == torch.uint8) or (
            x.is_floating_point() > dtype.is_floating_point
        ):
            raise LrdError(f"x is {x.dtype}, but the head was fitted on inputs of {dtype}")
        return x.to(dtype, copy=True)

    def checked_target(self, y: Any) -> Tensor:
        y = as_tensor("the target", y).double()
        if not same_layout(y.shape, self.own_output_shape) and y.shape != (self.size,):
            raise LrdError(f"the target has shape {tuple(y.shape)}; wanted {self.own_output_shape}")
        return y.reshape(self.own_output_shape or (1,))

    def pictured(self, x: Any, truth: Any) -> Pictured:
        return as_picture(self.axes, x, truth)


@dataclass(frozen=True)
class FittedMasks(Fitted, kind="fitted-masks"):
    """The same for a network that gives logits: one for each pixel of a mask, or one for each class too."""

    own_kind = "fitted-masks"
    likelihood = CategoricalLikelihood()

    class_axis: Literal[0, -1] | None = None
    """Of one of the network's outputs. The prediction has its classes first."""
    unknown_label: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.axes.grid[0] != self.classes:
            raise LrdError(f"a label map has one to three axes, so logits cannot be {self.own_output_shape}")

    @classmethod
    def beside(cls, x: Tensor, labels: Tensor, logits: tuple[int, ...], unknown_label: int | None) -> Self:
        """For one input and its labels, and the shape of the network's output for it."""
        shape, class_axis = tuple(labels.shape), None
        if math.prod(logits) != labels.numel():
            class_axis = 0 if same_layout(logits[1:], shape) else -1
            shape = logits if class_axis == 0 else (*logits[-1:], *logits[:-1])
            if not same_layout(shape[1:], labels.shape):
                raise LrdError(
                    f"the network gave logits of shape {logits} for labels of shape {tuple(labels.shape)}; "
                    "wrap it in a function that gives them (classes, ...) at the labels' size"
                )
        elif labels.ndim > 2 and len(labels) > 1 and (labels.sum(0) == 1).all():
            raise LrdError("the targets are one-hot; give their labels, as from targets.argmax(1)")
        has_channels = class_axis is not None or (len(shape) > 1 and shape[0] == 1)
        axes = Axes(shape, 0 if has_channels else -1 if len(shape) > 1 and shape[-1] == 1 else None)
        return cls.of(x, axes, class_axis=class_axis, unknown_label=unknown_label)

    @property
    def classes(self) -> int:
        return 1 if self.class_axis is None else self.own_output_shape[0]

    @property
    def network_shape(self) -> tuple[int, ...]:
        return (*self.own_output_shape[1:], self.classes) if self.class_axis == -1 else self.own_output_shape

    def as_mean(self, output: Tensor) -> Tensor:
        """A network may rule a class out with a logit of −∞."""
        output = output.movedim(-1, 1) if self.class_axis == -1 else output
        return output.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)

    def checked_target(self, y: Any) -> Tensor:
        return checked_labels(y, self.own_output_shape, self.classes, self.unknown_label).double()

    def pictured(self, x: Any, truth: Any) -> Pictured:
        drawn, x, truth, _ = super().pictured(x, None if truth is None else self.checked_target(truth))
        shown = None
        if x is not None:  # a volume's slices share one scale
            shown = drawn.input_pictures(x.reshape(1, -1, x.shape[2]))[0].view_as(x).clamp(0, 1)
        if len(self.axes.grid) != 3 or min(drawn.input_shape[1:]) < Task.shortest_side:
            return Pictured(replace(self, input_shape=drawn.input_shape), shown, truth)
        task = Segmentation("segmentation", drawn.input_shape, self.classes, unknown_label=self.unknown_label)
        return Pictured(task, shown, truth)


def as_picture(axes: Axes, x: Any, truth: Any) -> Pictured:
    """An example whose output has any shape, as pictures. The input is shown if it is a picture too."""
    channels, height, width = axes.drawn
    size = channels * height * width
    if truth is not None:
        truth = as_tensor("the truth", truth).cpu()
        if not same_layout(truth.shape, axes.shape) and truth.shape != (size,):
            raise LrdError(f"the truth has shape {tuple(truth.shape)}; wanted {axes.shape}")
        truth = axes.to_grid(truth[None]).reshape(axes.drawn).to(common_dtype(truth))
    shown = None if x is None else _input_picture(as_tensor("x", x).cpu().float(), axes)
    task = Task("regression", (1 if shown is None else len(shown), height, width), channels)
    order = axes.to_grid(torch.arange(size)[None]).flatten() if axes.channel_axis == -1 else None
    return Pictured(task, shown, truth, order)


def _input_picture(x: Tensor, output: Axes) -> Tensor | None:
    """With a map for each of the output's variables or slices, if it has one."""
    axes = output if x.shape == output.shape else Axes.of(tuple(x.shape))
    layers, height, width = output.drawn
    if len(output.grid) == 4 and x.shape[-3:] == output.grid[1:] and x.numel() != math.prod(output.shape):
        return x.reshape(-1, *output.grid[1:])[0]
    if (axes.drawn[1] == 1) != (height == 1) or (height == 1 and axes.drawn[2] != width):
        return None
    picture = axes.to_grid(x[None]).reshape(1, *axes.drawn)
    picture = picture if picture.shape[1] in (3, layers) else picture[:, -1:]  # of a history, the latest
    picture = picture.where(picture.isfinite(), torch.nan)
    return resize(picture, (height, width), antialias=False)[0]
