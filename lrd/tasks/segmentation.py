"""Binary masks, through a Gaussian over logits: a pixel is foreground where its logit is positive."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lrd.data.examples import Example, Splits, splits_of
from lrd.data.mask_crops import random_crops
from lrd.data.pictures import fit_picture
from lrd.data.sources import MaskedPictures, Pictures, Source
from lrd.errors import LrdError
from lrd.nn.label_loss import label_loss, marginal_label_nll
from lrd.posterior.base import Draw
from lrd.tasks.base import Task

_LEAST_CONTRAST = 0.03


class Segmentation(Task, kind="segmentation"):
    """Predicts a logit for each pixel of a picture."""

    output_is_picture = False
    augmentations = ("none", "crops")

    @property
    def feature_channels(self) -> int:
        return 2 * self.input_shape[0]

    def features(self, x: Tensor) -> Tensor:
        """The picture, and its contrast against the background, since exposures differ a hundredfold."""
        sparse = x[..., ::4, ::4].flatten(2)
        background, spread = sparse.median(2).values, sparse.std(2, correction=0)
        contrast = (x - background[..., None, None]) / (spread[..., None, None] + _LEAST_CONTRAST)
        return torch.cat([2 * x - 1, contrast], 1)

    def examples(self, source: Source) -> Splits:
        if isinstance(source, MaskedPictures):
            return splits_of(partial(self._masked_example, source), *source.keys)
        if isinstance(source, Pictures):
            raise LrdError(f"{source.path}: segmentation needs images/ID.png with masks/ID.png")
        return super().examples(source)

    def _masked_example(self, source: MaskedPictures, key: Any) -> Example:
        picture, mask = source.read_with_mask(key)
        return fit_picture(picture, *self.input_shape), (fit_picture(mask, *self.output_shape) > 0.5).float()

    def training_batch(self, x: Tensor, y: Tensor, augmentation: str, generator: torch.Generator) -> Example:
        if augmentation != "none":
            x, y = random_crops(x, y, generator)
        return x, y[:, 0]

    def own_loss(self, output: Draw, target: Tensor, progress: float) -> Tensor:
        loc, factor, diag, baseline_diag = output
        loss = label_loss((loc, factor, diag), target, progress)
        if baseline_diag is None:
            return loss
        return loss + 0.1 * marginal_label_nll(loc.detach(), baseline_diag, target.flatten(1))
