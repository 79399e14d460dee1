"""What is being looked at: a picture for a shipped model, or someone's own prediction.

A photograph of any size is held as one copy for the screen, and a smaller one for the distribution.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, cast

from torch import Tensor

import lrd
from lrd.data.decoding import StoredPicture
from lrd.data.masks import Stroke, painted
from lrd.screen import reduced, size_of, size_within
from lrd.storage.shipped import ShippedExample
from lrd.tasks.photo.base import PhotoTask, working_size
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.state import Strokes
from uncertainty_lab.runtime.compute import Cost, compute

Example = tuple[Tensor, Tensor | None]
"""An input and its truth."""
Original = Callable[[], tuple[Example, StoredPicture | None]]
"""Reads an example at its own size, with the samples of the file that it came from."""


@dataclass(frozen=True, eq=False)
class Photograph:
    """A photo model's input, at up to the screen's size. Its distribution covers a smaller copy."""

    task: PhotoTask
    """That of the distribution."""
    input: Tensor
    truth: Tensor | None
    max_pixels: int
    original: Callable[[], tuple[Tensor, StoredPicture | None]]
    """Reads the input again at its own size, which is too large to keep."""
    suffix: str
    """That of the file in which it is given back."""
    with_trunk: bool = True


@dataclass(frozen=True, eq=False)
class Subject:
    """An input for a shipped model, or an `uploaded` prediction."""

    key: str
    """Identifies the whole content. It is part of the cache key of every result computed from it."""
    task: lrd.Task
    input: Tensor | None
    truth: Tensor | None
    sample: str | None = None
    """Its name in the gallery."""
    photograph: Photograph | None = None
    uploaded: lrd.Uncertainty | None = None
    all_classes: lrd.Prediction | None = field(default=None, kw_only=True)
    """The label maps, of which `uploaded` is one class."""
    own_size: tuple[int, ...] = ()
    """The height and width of what the distribution covers, in the pixels of the picture as it was given."""

    @property
    def is_large(self) -> bool:
        """Whether it is shown as a photograph, and not pixel by pixel."""
        return self.photograph is not None or self.task.mask.numel() > catalogue.MAX_SMALL_PIXELS


class Unpainted(NamedTuple):
    """A photograph to repair that has no holes yet, so that there is nothing to predict."""

    picture: Tensor


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def _mask(strokes: Strokes, height: int, width: int) -> Tensor:
    drawn = [
        Stroke(radius / 1000, tuple((x / 1000, y / 1000) for x, y in zip(path[::2], path[1::2], strict=True)))
        for radius, *path in strokes
    ]
    return painted(drawn, height, width)


def _with_holes(task: PhotoTask, example: Example, strokes: Strokes) -> Tensor:
    """The input, with the visitor's holes in place of those that it came with."""
    x, truth = example
    if strokes:
        assert truth is not None
        x = task.masked(truth, _mask(strokes, *size_of(truth)))
    return task.checked(x, x.device)


def _new_photograph(
    key: str, task: PhotoTask, example: Example, strokes: Strokes, original: Original, suffix: str
) -> Subject:
    whole, truth = _with_holes(task, example, strokes), example[1]
    x = task.rescaled(whole, size_within(size_of(whole), catalogue.SCREEN_PIXELS))
    # Only holes are predicted, so a picture with small ones can be worked on at a larger size.
    predicted_share = float(task.for_input(x).mask.float().mean())
    max_pixels = min(round(catalogue.PHOTO_PIXELS / predicted_share), 2 * catalogue.SCREEN_PIXELS)
    working = task.rescaled(x, working_size(*size_of(x), max_pixels))
    own_task = task.for_input(working)
    sharp_truth = None if truth is None else reduced(truth, catalogue.SCREEN_PIXELS)

    def own_size() -> tuple[Tensor, StoredPicture | None]:
        large, stored = original()
        return _with_holes(task, large, strokes), stored

    photograph = Photograph(own_task, x, sharp_truth, max_pixels, own_size, suffix)
    working_truth = None if truth is None else own_task.truth_from(truth)
    return Subject(
        key, own_task, working.nan_to_num(), working_truth, photograph=photograph, own_size=size_of(whole)
    )


def of_photograph(
    name: str,
    task: PhotoTask,
    strokes: Strokes,
    example: Callable[[], Example],
    original: Original | None = None,
    suffix: str = ".png",
) -> Subject:
    """`name` identifies the content of `example`, which may be a reduced copy of the `original`."""
    strokes = strokes if task.takes_hidden_box else ()
    key = f"{task.kind}/{name}/{strokes}"

    def size(made: Subject) -> int:
        assert made.photograph
        held = (made.input, made.truth, made.photograph.input, made.photograph.truth)
        return sum(tensor.nbytes for tensor in held if tensor is not None)

    return compute(
        ("photograph", key),
        lambda: _new_photograph(
            key, task, example(), strokes, original or (lambda: (example(), None)), suffix
        ),
        Cost(size=size),
    )


def without_trunk(made: Subject) -> Subject:
    assert made.photograph
    return replace(made, key=f"{made.key}/no trunk", photograph=replace(made.photograph, with_trunk=False))


@cache
def gallery(model_name: str) -> dict[str, ShippedExample]:
    return lrd.shipped_examples(model_name)


def of_gallery(model_name: str, task: lrd.Task, name: str, strokes: Strokes = ()) -> Subject:
    """Only a photograph can have `strokes`. A painted one has no `sample` name, as scripts cannot load it."""
    example = gallery(model_name)[name]
    if not task.has_working_size:
        return Subject(name, task, example.input, example.truth, name)
    photograph = of_photograph(name, cast(PhotoTask, task), strokes, lambda: (example.input, example.truth))
    return photograph if strokes else replace(photograph, sample=name)
