"""Binary masks, through a Gaussian over logits: a pixel is foreground where its logit is positive."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lrd.data.augment import crops_with_masks
from lrd.data.examples import Example, Splits, splits_of
from lrd.data.masks import any_marks_unknown, as_labels, read_mask
from lrd.data.pictures import fit_picture, read_picture
from lrd.data.rows import as_tensor
from lrd.data.sources import ArrayPairs, DataSource, MaskedPictures, Pictures, pair_reader
from lrd.errors import LrdError
from lrd.tasks.base import Task
from lrd.tasks.likelihoods import CategoricalLikelihood

_MAX_PIXELS = 1024 * 1024
_MIN_CONTRAST = 0.03


class Segmentation(Task, kind="segmentation"):
    """Predicts a logit for each pixel of a picture."""

    output_is_picture = False
    likelihood = CategoricalLikelihood()
    takes_any_size = True
    augmentations = ("none", "crops")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_channels != 1:
            raise LrdError(f"segmentation predicts one logit for each pixel, not {self.output_channels}")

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
        if x.numel() == sized.size:  # grey
            x = x.reshape(sized.input_shape[1:]).expand(sized.input_shape)
        return Task.checked(sized, x, device)

    def checked_target(self, y: Any) -> Tensor:
        return super().checked_target(as_labels(y))

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.input_shape[1:]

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
            pairs = pair_reader(source, self)
            return splits_of(partial(_labelled_pair, pairs, source.targets, marked), *source.keys)
        return super().examples(source)

    def _masked_example(self, source: MaskedPictures, key: Any) -> Example:
        picture, mask = source.read_with_mask(key)
        foreground, known = (fit_picture(each.float(), *self.output_shape) for each in (mask == 1, mask >= 0))
        labels = (foreground > known / 2).float().where(known > 0.5, torch.nan)
        return fit_picture(picture, *self.input_shape), labels

    def training_batch(self, x: Tensor, y: Tensor, augmentation: str, generator: torch.Generator) -> Example:
        if augmentation != "none":
            x, y = crops_with_masks(x, y, generator)
        return x, as_labels(y[:, 0])


def _labelled_pair(pairs: Callable[[int], Example], masks: np.ndarray, marked: bool, index: int) -> Example:
    return pairs(index)[0], as_labels(masks[index].astype(np.float32), marked)
