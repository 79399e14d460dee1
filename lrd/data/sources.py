"""The kinds of data that a path can hold. A task makes its examples from those that suit it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from lrd.data.examples import Example
from lrd.data.files import reading
from lrd.data.notices import warn
from lrd.data.options import ValueRange, require_unit_range, usual_range
from lrd.errors import LrdError


@dataclass(frozen=True)
class DataSource:
    contents: ClassVar[str]
    """What it holds, as an error message would say it."""

    path: Path
    keys: Sequence[Sequence[Any]]
    """What names the training, the validation and the test examples."""
    content: Callable[[], Iterable[bytes]] = field(default=tuple, kw_only=True)
    """Gives the stored values, piece by piece, for a digest that ties a run to its data."""

    def digest(self, value_range: ValueRange | None) -> str:
        """A hash of the stored values, their division into splits, and the range that they are read in."""
        digest = hashlib.sha256(repr(([list(keys) for keys in self.keys], value_range)).encode())
        for piece in self.content():
            digest.update(piece)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Pictures(DataSource):
    contents = "only pictures"

    read: Callable[[Any, int | None], Tensor]
    """The picture for a key. The second argument is a longest side that a large one may be reduced to."""


@dataclass(frozen=True)
class MaskedPictures(Pictures):
    """A task that has no use for the masks takes these as plain pictures."""

    contents = "pictures with masks"

    read_with_mask: Callable[[Any, bool], tuple[Tensor, Tensor]]
    """The whole picture, and its (1, H, W) mask of 0, 1 and NaN; or, if asked, the file's own labels."""


@dataclass(frozen=True)
class ArrayPairs(DataSource):
    contents = "arrays of inputs and targets"

    inputs: np.ndarray
    targets: np.ndarray
    """Both (N, C, H, W), and indexed by the keys."""
    value_range: ValueRange | None = None
    """As stated, for those of the two that are pictures."""
    brightest: int = 0
    """The largest 16-bit value among the inputs of its whole data set."""


@dataclass(frozen=True)
class FlowPairs(DataSource):
    contents = "optical flow pairs"

    read: Callable[[Any], tuple[list[Tensor], Tensor]]
    """Two frames, and the (2, H, W) flow from the first to the second, with NaN where it is unknown."""


class ArrayTask(Protocol):
    """What a task says about the arrays that it takes."""

    input_is_picture: ClassVar[bool]
    output_is_picture: ClassVar[bool]

    @property
    def input_shape(self) -> tuple[int, int, int]: ...

    @property
    def output_shape(self) -> tuple[int, int, int]: ...

    def visible(self, x: Tensor) -> Tensor: ...

    def defined(self, x: Tensor) -> Tensor | None: ...

    def select(self, images: Tensor) -> Tensor: ...


def pair_reader(source: ArrayPairs, task: ArrayTask) -> Callable[[int], Example]:
    """Reads one of the source's examples at a time, checked for the task."""
    shapes = [source.inputs.shape[1:], source.targets.shape[1:]]
    wanted = [task.input_shape, task.output_shape]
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
        return source.value_range or usual_range(stack, source.brightest)
    return 0, 255 if stack.dtype == np.uint8 else 1


def _read_pair(
    source: ArrayPairs, task: ArrayTask, ranges: tuple[ValueRange, ValueRange], index: int
) -> Example:
    x, y = (
        (torch.from_numpy(np.array(stack[index], dtype=np.float32)) - low) / (high - low)
        for stack, (low, high) in zip((source.inputs, source.targets), ranges, strict=True)
    )
    if source.value_range:
        x, y = x.clamp(0, 1) if task.input_is_picture else x, y.clamp(0, 1) if task.output_is_picture else y
    with reading(f"{source.path}, example {index}", "example"):
        defined = task.defined(x)
        _check(task.visible(x) if defined is None else x[:, defined], task.input_is_picture)
        _check(task.select(y) if defined is None else y[:, defined], task.output_is_picture)
    return x, y


def _check(values: Tensor, is_picture: bool) -> None:
    if not values.isfinite().all():
        raise LrdError("has NaN or infinite values")
    if is_picture:
        require_unit_range(values, values.numpy())
