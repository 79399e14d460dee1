"""Masks and label maps, through a Gaussian over logits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lrd.data.augment import crops_with_masks
from lrd.data.examples import Example, Splits, splits_of
from lrd.data.files import reading
from lrd.data.masks import any_marks_unknown, as_indicators, as_labels, read_mask
from lrd.data.pictures import fit, fit_picture, read_picture
from lrd.data.rows import as_tensor
from lrd.data.sources import ArrayPairs, DataSource, MaskedPictures, Pictures, pair_reader
from lrd.distributions.checks import as_real, same_layout
from lrd.errors import LrdError
from lrd.tasks.base import Task
from lrd.tasks.likelihoods import CategoricalLikelihood

_MAX_PIXELS = 1024 * 1024
_MIN_CONTRAST = 0.03


@dataclass(frozen=True)
class Segmentation(Task, kind="segmentation"):
    """Predicts a mask, with one output channel, or a label map, with a channel of logits for each class.

    A true output has the logits' shape. It is 1 at the true class, and NaN where that is unknown.
    """

    unknown_label: int | None = None
    """Marks unlabelled pixels, beside 255."""

    output_is_picture = False
    likelihood = CategoricalLikelihood()
    takes_any_size = True
    augmentations = ("none", "crops")

    def _size_of(self, x: Any) -> tuple[int, ...]:
        """A picture's height and width. It may be grey, or have its channels last."""
        shape, channels = tuple(np.shape(x)), (1, self.input_shape[0])
        if len(shape) == 2 or (len(shape) == 3 and shape[0] in channels):
            return shape[-2:]
        if len(shape) == 3 and shape[2] in channels:
            return shape[:2]
        raise LrdError(f"x has shape {shape}; this model takes a grey picture, or ({channels[1]}, H, W)")

    def for_input(self, x: Any) -> Self:
        height, width = self._size_of(x)
        if height * width > _MAX_PIXELS:
            raise LrdError(
                f"x is {width}×{height}; the limit is {_MAX_PIXELS:,} pixels, so cut it into tiles"
            )
        return self if (height, width) == self.input_shape[1:] else self.resized(height, width)

    def checked(self, x: Any, device: torch.device) -> Tensor:
        x, sized = as_tensor("x", x), self.for_input(x)
        if x.numel() * self.classes == sized.size:  # grey
            x = x.reshape(sized.input_shape[1:]).expand(sized.input_shape)
        return Task.checked(sized, x, device)

    def checked_target(self, y: Any) -> Tensor:
        return checked_labels(y, self.result_shape, self.classes, self.unknown_label)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.input_shape[1:] if self.classes == 1 else self.output_shape

    @property
    def style(self) -> str | None:
        return "grey" if self.classes == 1 else None

    def input_pictures(self, x: Tensor) -> list[Tensor]:
        """Brightened, as fluorescence is often nearly black."""
        return [(x if len(x) == 3 else x[:1]) / x.max().clamp_min(_MIN_CONTRAST)]

    @property
    def feature_channels(self) -> int:
        return 2 * self.input_shape[0]

    def features(self, x: Tensor) -> Tensor:
        """The picture, and its contrast against the background, since exposures differ a hundredfold."""
        sparse = x[..., ::4, ::4].flatten(2)
        background, spread = sparse.median(2).values, sparse.std(2, correction=0)
        contrast = (x - background[..., None, None]) / (spread[..., None, None] + _MIN_CONTRAST)
        return torch.cat([2 * x - 1, contrast], 1)

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        return fit_picture(pictures[0], *self.input_shape), None

    def input_of(self, *pictures: Tensor) -> Tensor:
        return pictures[0]  # its objects must keep their size in pixels

    def read_sample(self, path: Path) -> Example:
        picture, mask = read_picture(path), read_mask(path.with_stem(f"{path.stem}-mask"))
        return picture.expand(self.input_shape[0], -1, -1), mask[None].float()

    def examples(self, source: DataSource) -> Splits:
        if isinstance(source, MaskedPictures):
            return splits_of(partial(self._masked_example, source), *source.keys)
        if isinstance(source, Pictures):
            raise LrdError(f"{source.path}: segmentation needs images/ID.png with masks/ID.png")
        if isinstance(source, ArrayPairs):
            marked = any_marks_unknown(source.targets.__getitem__, len(source.targets))
            pairs = pair_reader(source, replace(self, output_channels=1))
            return splits_of(partial(self._labelled_pair, pairs, source.targets, marked), *source.keys)
        return super().examples(source)

    def _masked_example(self, source: MaskedPictures, key: Any) -> Example:
        picture, mask = source.read_with_mask(key, self.classes > 1 or self.unknown_label is not None)
        with reading(f"{source.path}, the mask of {key}", "mask"):
            true = as_indicators(mask[0], self.classes, self.unknown_label)
        each = torch.cat([true == 1, true[:1] >= 0]).float()
        shares, known = fit(each, *self.input_shape[1:])[0].clamp(0, 1).split([self.classes, 1])
        if self.classes == 1:
            labels = (shares > known / 2).float()
        else:
            labels = as_indicators(shares.max(0).indices, self.classes)
        return fit_picture(picture, *self.input_shape), labels.where(known > 0.5, torch.nan)

    def _labelled_pair(
        self, pairs: Callable[[int], Example], masks: np.ndarray, marked: bool, index: int
    ) -> Example:
        labels = masks[index].astype(np.float32)
        if self.classes == 1:
            return pairs(index)[0], as_labels(labels, marked, self.unknown_label)
        return pairs(index)[0], as_indicators(labels[0], self.classes, self.unknown_label)

    def training_batch(self, x: Tensor, y: Tensor, augmentation: str, generator: torch.Generator) -> Example:
        return (x, y) if augmentation == "none" else crops_with_masks(x, y, generator)


def checked_labels(y: Any, shape: tuple[int, ...], classes: int, unknown_label: int | None) -> Tensor:
    """A caller's mask or label map as 0, 1 and NaN in the logits' `shape`. It may be that already."""
    y, labels_shape = as_real("the target", y).detach(), shape if classes == 1 else shape[1:]
    if same_layout(y.shape, labels_shape) or y.shape == (math.prod(labels_shape),):
        return as_indicators(y.reshape(labels_shape), classes, unknown_label).reshape(shape)
    if y.shape not in (shape, (math.prod(shape),)) or not ((y == 0) | (y == 1) | y.isnan()).all():
        raise LrdError(f"the target has shape {tuple(y.shape)}; wanted labels of shape {labels_shape}")
    return y.reshape(shape)
