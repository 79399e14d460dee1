"""Reading a user's own inputs and targets, one example at a time."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from lrd.data.examples import Example
from lrd.data.files import reading
from lrd.data.notices import warn
from lrd.data.options import ValueRange, require_unit_range, usual_range
from lrd.data.sources import ArrayPairs
from lrd.errors import LrdError


class Wanted(Protocol):
    """What a task says about the arrays that it takes."""

    input_is_picture: ClassVar[bool]
    output_is_picture: ClassVar[bool]

    @property
    def input_shape(self) -> tuple[int, int, int]: ...

    @property
    def output_shape(self) -> tuple[int, int, int]: ...

    def visible(self, x: Tensor) -> Tensor: ...

    def select(self, images: Tensor) -> Tensor: ...


def pair_reader(source: ArrayPairs, task: Wanted) -> Callable[[int], Example]:
    shapes, wanted = (
        [source.inputs.shape[1:], source.targets.shape[1:]],
        [task.input_shape, task.output_shape],
    )
    if shapes != wanted:
        raise LrdError(
            f"{source.path}: has inputs and targets of (C, H, W) {shapes}, but the model takes {wanted}"
        )
    if source.value_range and not (task.input_is_picture or task.output_is_picture):
        warn(f"{source.path}: the value range was not used, as this task keeps the arrays' own units")
    ranges = (
        _range_of(source, source.inputs, task.input_is_picture),
        _range_of(source, source.targets, task.output_is_picture),
    )
    return partial(_read_pair, source, task, ranges)


def _range_of(source: ArrayPairs, stack: np.ndarray, is_picture: bool) -> ValueRange:
    """What becomes 0 and 1. Numbers that are no picture keep their units, unless they are bytes."""
    if is_picture:
        return source.value_range or usual_range(stack, source.path)
    return 0, 255 if stack.dtype == np.uint8 else 1


def _read_pair(
    source: ArrayPairs, task: Wanted, ranges: tuple[ValueRange, ValueRange], index: int
) -> Example:
    x, y = (
        (torch.from_numpy(np.array(stack[index], dtype=np.float32)) - low) / (high - low)
        for stack, (low, high) in zip((source.inputs, source.targets), ranges, strict=True)
    )
    if source.value_range:
        x, y = x.clamp(0, 1) if task.input_is_picture else x, y.clamp(0, 1) if task.output_is_picture else y
    with reading(f"{source.path}, example {index}", "example"):
        _check(task.visible(x), task.input_is_picture)
        _check(task.select(y), task.output_is_picture)
    return x, y


def _check(values: Tensor, is_picture: bool) -> None:
    if not values.isfinite().all():
        raise LrdError("has NaN or infinite values")
    if is_picture:
        require_unit_range(values, values.numpy())
