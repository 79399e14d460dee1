"""Large predictions at the size of a screen: reduced if they exceed it, and sharpened if they can be."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions.gaussian import LowRankGaussian
from lrd.exploring import AnyGaussian, thinned_to
from lrd.nn.resizing import resize
from lrd.rendering import Renderer, to_bytes
from lrd.tasks import Task

Size = tuple[int, int]
_OUTLINE = np.array([86, 180, 233], np.uint8)
_GAINED, _LOST = (1.0, 0.42, 0.1), (0.2, 0.7, 1.0)


def size_of(images: Tensor) -> Size:
    return images.shape[-2], images.shape[-1]


def size_within(size: Size, pixels: int) -> Size:
    """The largest size of the same proportions that has about `pixels`, and is no larger than `size`."""
    scale = min(1, math.sqrt(pixels / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def reduced(images: Tensor, pixels: int) -> Tensor:
    return resize(images, size_within(size_of(images), pixels))


def _widened(mask: Tensor, pixels: int) -> Tensor:
    """A (1, h, w) mask grown on every side, since thin lines vanish from a picture that is shown small."""
    return functional.max_pool2d(mask.float(), 2 * pixels + 1, 1, pixels) > 0


@dataclass(frozen=True)
class Screen:
    """Draws any values of a prediction as its mean at the screen's size, plus their departure from the mean.

    A photo model's distribution may be coarser than the photograph. Its departures are smooth, so this
    keeps all the photograph's detail.
    """

    renderer: Renderer
    mean: Tensor
    """(S,)"""
    backdrop: Tensor
    """(C, h, w): the whole mean output, at the screen's size."""

    @classmethod
    def of(cls, renderer: Renderer, mean: Tensor, pixels: int, sharp_mean: Tensor | None = None) -> "Screen":
        """`sharp_mean` is the whole mean output at a larger size than the task's, if there is one."""
        whole = renderer.whole(mean).float() if sharp_mean is None else sharp_mean
        return cls(renderer, mean, reduced(whole, pixels))

    @property
    def size(self) -> Size:
        return size_of(self.backdrop)

    def within(self, pixels: int) -> "Screen":
        return Screen(self.renderer, self.mean, reduced(self.backdrop, pixels))

    def around(self, values: Tensor) -> "Screen":
        """The same screen with other (S,) values as its mean."""
        departure = self.renderer.task.to_image((values - self.mean).float())
        return Screen(self.renderer, values, self.backdrop + resize(departure, self.size))

    def prediction(self, values: Tensor) -> np.ndarray:
        """(h, w, 3) bytes."""
        return self.renderer.picture(self.around(values).backdrop)

    def outlined(self, picture: np.ndarray) -> np.ndarray:
        """(h, w, 3) bytes with a line around the predicted pixels, just outside them."""
        predicted = self.predicted_share(self.size)[None] > 0.5
        line = _widened(predicted, 1 + max(self.size) // 400) & ~predicted
        return np.where(line[0, ..., None].numpy(force=True), _OUTLINE, picture)

    def mask_change(self, step: Tensor) -> np.ndarray:
        """(h, w, 3) bytes: from logits of mean − `step` to mean + `step`, orange is gained and blue lost."""
        before, after = (self.around(self.mean + side * step).backdrop > 0 for side in (-1, 1))
        picture = 0.3 * self.renderer.under_mask(self.size).mean(0) + 0.15 * (before & after)
        for changed, colour in ((after & ~before, _GAINED), (before & ~after, _LOST)):
            picture = torch.where(
                _widened(changed, max(self.size) // 400), torch.tensor(colour).view(3, 1, 1), picture
            )
        return to_bytes(picture)

    def predicted_share(self, size: Size) -> Tensor:
        """(h, w): how much of each pixel is predicted, in a picture of that size."""
        return resize(self.renderer.task.mask[None].float(), size)[0]

    def coarse(self, steps: Tensor, pixels: int) -> Tensor:
        """(..., S) departures as images of about `pixels`, to enlarge and multiply by `predicted_share`.

        Each new pixel averages predicted pixels alone, so a thin stroke keeps its strength.
        """
        images = reduced(self.renderer.task.to_image(steps.float()), pixels)
        return images / self.predicted_share(size_of(images)).clamp_min(1e-6)


def chance_of_error(logits: LowRankGaussian) -> Tensor:
    """(S,): the probability that a pixel's label is not the likelier one."""
    background = logits.cdf(0.0)
    return torch.minimum(background, 1 - background)


def unit_directions(steps: Tensor) -> tuple[Tensor, Tensor]:
    """(k, S) steps as unit vectors and lengths. Those at the end that are only rounding are left out."""
    lengths = steps.norm(dim=1)
    count = int((lengths > 1e-4 * lengths[:1]).sum())
    return steps[:count] / lengths[:count, None].clamp_min(1e-30), lengths[:count]


class Lattice(NamedTuple):
    """Every `stride`-th row and column of a picture."""

    stride: int
    gaussian: LowRankGaussian
    """The marginal of the predicted pixels that lie on it."""
    cells: Tensor
    """(N,): their row-major positions in the lattice."""


def nearest_on_lattice(task: Task, stride: int, pixel: tuple[int, int]) -> tuple[int, int]:
    """The predicted pixel on a lattice that is nearest to any pixel of the picture."""
    pixels = stride * task.mask[::stride, ::stride].nonzero()
    row, column = pixels[(pixels - torch.tensor(pixel)).square().sum(1).argmin()].tolist()
    return row, column


def thinned(gaussian: AnyGaussian, task: Task, pixels: int, finest: int = 1) -> Lattice:
    """The finest lattice, from a stride of `finest`, that holds about `pixels` predicted pixels at most."""
    count = task.size // task.output_channels
    stride = max(finest, math.ceil(math.sqrt(count / pixels)))
    if not task.mask[::stride, ::stride].any():  # a thin hole can lie between the lattice's lines
        stride = 1
    positions = task.mask.flatten().cumsum(0).view(task.mask.shape)[::stride, ::stride] - 1
    cells = task.mask[::stride, ::stride].flatten().nonzero()[:, 0]
    entries = positions.flatten()[cells] + count * torch.arange(task.output_channels)[:, None]
    return Lattice(stride, thinned_to(gaussian, entries.flatten()), cells)
