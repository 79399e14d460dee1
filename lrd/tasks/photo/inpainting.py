"""Filling holes of any shape in a photograph."""

import math
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from propcache import cached_property
from torch import Tensor

from lrd.data import fills
from lrd.data.examples import Example
from lrd.data.masks import checked_mask, mask_from_runs, random_holes, read_mask, runs_of, stretched_mask
from lrd.data.pictures import read_picture
from lrd.data.sources import Pictures
from lrd.distributions.upsampling import upsample_along_edges
from lrd.errors import LrdError
from lrd.nn.resizing import resize
from lrd.tasks.layout import Box
from lrd.tasks.photo.base import PhotoTask, Upsample, channels_first
from lrd.tasks.photo.evidence import APPEARANCE_MAPS, CELL, Evidence, appearance, on_grid


def with_holes(picture: Tensor, mask: Tensor) -> Tensor:
    """The input for a picture and its (H, W) mask. Nothing can read a pixel that has become NaN."""
    return picture.masked_fill(mask, math.nan)


def holes_in(x: Tensor) -> Tensor:
    return x.isnan().any(0)


@dataclass(frozen=True)
class PhotoInpainting(PhotoTask, kind="photo-inpainting"):
    """Predicts the hidden pixels, channel by channel in row-major order. `hidden` is the box around them."""

    runs: tuple[int, ...] = ()
    """The row-major positions at which the mask turns on and off. With none, the whole box is hidden."""

    channels = (3, 3)
    takes_hidden_box = True
    guess_count, map_count = 2 + len(fills.LINES), 4 + APPEARANCE_MAPS + 3 * len(fills.LINES)

    # Where its entries lie.

    @cached_property
    def mask(self) -> Tensor:
        return mask_from_runs(self.runs, self.input_shape[1:]) if self.runs else super().mask

    @property
    def predicted_shape(self) -> tuple[int, int, int]:
        """The hidden pixels make no rectangle, so they count as one row."""
        return 3, 1, int(self.mask.sum())

    @property
    def result_shape(self) -> tuple[int, ...]:
        return 3, int(self.mask.sum())

    def holes_of(self, x: Tensor) -> Tensor:
        return holes_in(x)

    def select(self, images: Tensor) -> Tensor:
        return images[..., self.mask].flatten(-2)

    def to_image(self, values: Tensor, background: Tensor | float = 0.0) -> Tensor:
        images = values.new_zeros(*values.shape[:-1], *self.output_shape) + background
        images[..., self.mask] = values.unflatten(-1, (3, -1))
        return images

    def _at_size(self, x: Tensor, size: tuple[int, int]) -> Self:
        return replace(self.with_mask(stretched_mask(holes_in(x), size)), crops=True)

    def with_box(self, box: Box) -> Self:
        boxed = replace(self, hidden=box, runs=())
        return boxed.with_mask(boxed.mask)

    def with_mask(self, mask: Tensor) -> Self:
        """The task at the size of a mask. Its examples all have that mask, stretched to fit them."""
        mask = checked_mask(mask, (mask.shape[0], mask.shape[1]))
        rows, columns = (mask.any(axis).nonzero().flatten().tolist() for axis in (1, 0))
        box = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
        height, width = mask.shape
        return replace(self, input_shape=(3, height, width), hidden=box, runs=runs_of(mask))

    def resized(self, height: int, width: int) -> Self:
        if not self.runs:
            return super().resized(height, width)
        return self.with_mask(stretched_mask(self.mask, (height, width)))

    # What the network reads.

    def masked(self, x: Any, mask: Tensor) -> Tensor:
        x = channels_first("x", x, 3)
        return with_holes(x, checked_mask(mask, (x.shape[1], x.shape[2])))

    def _hide(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size, mask = (x.shape[1], x.shape[2]), holes_in(x)
        if not mask.any() and not self.runs:
            raise LrdError("photo-inpainting needs a mask: (H, W), and true where the picture is unknown")
        mask = checked_mask(mask if mask.any() else stretched_mask(self.mask, size), size)
        return with_holes(x, mask), x[:, ~mask]

    def rescaled(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        """Each new pixel averages visible pixels alone."""
        if x.shape[1:] == size:
            return x
        mask = holes_in(x)
        visible = resize((~mask).float()[None], size).clamp_min(1e-12)
        return with_holes((resize(x.nan_to_num(), size) / visible).clamp(0, 1), stretched_mask(mask, size))

    def evidence(self, x: Tensor, view: Tensor) -> Evidence:
        hidden = holes_in(view)
        filled, guesses, cues = fills.all_fills(view, hidden)
        share = on_grid(hidden[None].float())
        rows, columns = hidden.nonzero().T // CELL

        def cell_means(values: Tensor) -> Tensor:
            sums = values.new_zeros(share.numel(), *values.shape[1:])
            sums.index_add_(0, rows * share.shape[2] + columns, values)
            return sums / (share.flatten() * CELL**2).clamp_min(1)[:, None, None]

        departure = 10 * (guesses[:, 2:] - guesses[:, 1:2]).mean(-1)
        difference = (cues[..., 0] + 0.01).log()
        lines = torch.stack([departure, difference - difference.mean(1, keepdim=True), cues[..., 1] / 2], -1)
        line_maps = cell_means(lines).flatten(1).T.unflatten(1, share.shape[1:])
        maps = torch.cat([appearance(filled), 2 * share, line_maps])
        own_guesses = guesses if x is view else fills.all_fills(x, holes_in(x))[1]
        return Evidence(filled, maps, cell_means(guesses), own_guesses, None, torch.ones(1, 1))

    def enlarged(self, image: Tensor, whole: Tensor, upsample: Upsample = upsample_along_edges) -> Tensor:
        """The visible pixels stay exactly as they were."""
        filling = resize(image, (whole.shape[1], whole.shape[2])).clamp(0, 1)
        return torch.where(whole.isnan(), filling, whole)

    # Its data.

    def _example_in(self, source: Pictures, key: Any) -> Example:
        """Unless the task has a mask, each picture has random holes of its own, the same every time."""
        whole = self.fitted(source.read(key, self.detail_needed))
        rng = np.random.default_rng(zlib.crc32(str(key).encode(errors="replace")))
        return self._damaged(whole, rng)

    def training_view(self, example: Example, rng: np.random.Generator) -> Example:
        return self._damaged(super().training_view(example, rng)[1], rng)

    def _damaged(self, picture: Tensor, rng: np.random.Generator) -> Example:
        size = picture.shape[1], picture.shape[2]
        mask = stretched_mask(self.mask, size) if self.runs else random_holes(*size, rng)
        return with_holes(picture, mask), picture

    def read_sample(self, path: Path) -> Example:
        picture = read_picture(path)
        return with_holes(picture, read_mask(path.with_name(f"{path.stem}-mask.png"))), picture

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        average = x[:, ~self.mask].mean(1).repeat_interleave(self.size // 3)
        return {"trivial": average, "biharmonic": fills.biharmonic_fill(x, self.mask).flatten()}
