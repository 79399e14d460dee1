"""Making a visitor's picture look like what a model was trained on."""

import torch
from torch import Tensor
from torch.nn import functional

from lrd.data.colour import to_grey
from lrd.data.sheet import without_surroundings
from lrd.errors import LrdError

_FRAME, _DIGIT = 28, 20  # MNIST fits each digit into 20×20 pixels of a 28×28 frame
_WORKING_SIZE = 224
_FAINTEST_INK = 0.08
_PAPER_GRAIN = 0.25  # as a share of the strongest ink
_SLAB_INK = 0.7  # the boldest digits fill about 0.6 of their bounding box
_THINNEST_MEAN_INK = 0.075  # MNIST's digits average 0.13, and its ones 0.08


def shrink(picture: Tensor, longest: int) -> Tensor:
    """The picture with no side longer than `longest`."""
    scale = longest / max(picture.shape[1:])
    if scale >= 1:
        return picture
    return _resize(picture, scale).clamp(0, 1)


def _resize(picture: Tensor, scale: float) -> Tensor:
    size = [max(1, round(side * scale)) for side in picture.shape[1:]]
    return functional.interpolate(picture[None], size, mode="bilinear", antialias=True)[0]


def crop_square(picture: Tensor, x: float = 0.5, y: float = 0.5, size: float = 1.0) -> Tensor:
    """The square about (x, y), in shares of the width and height, moved if need be to stay inside.

    `size` is its side as a share of the picture's shorter side.
    """
    if not (0 < size <= 1 and 0 <= x <= 1 and 0 <= y <= 1):
        raise LrdError(f"a crop's centre and size lie in 0..1, not x={x}, y={y}, size={size}")
    height, width = picture.shape[1:]
    side = max(1, round(size * min(height, width)))
    top, left = (min(max(round(at * n - side / 2), 0), n - side) for at, n in ((y, height), (x, width)))
    return picture[:, top : top + side, left : left + side]


def prepare_digit(picture: Tensor) -> Tensor:
    """A drawn or photographed digit as MNIST has them: (1, 28, 28), white on black, sized and centred."""
    grey = shrink(to_grey(picture) if len(picture) == 3 else picture, _WORKING_SIZE)
    is_photograph = min(grey.shape[1:]) > 2 * _FRAME
    if is_photograph:
        grey = torch.from_numpy(without_surroundings(grey[0].numpy(force=True)))[None].to(grey)
    edge = torch.cat([grey[0, 0], grey[0, -1], grey[0, :, 0], grey[0, :, -1]]).median()
    if grey.max() - edge < edge - grey.min():
        grey, edge = 1 - grey, 1 - edge
    if grey.shape[1:] == (_FRAME, _FRAME) and edge == 0 and grey.max() > 0.9:
        return grey
    ink = grey - _paper(grey)
    if ink.max() < _FAINTEST_INK:
        raise LrdError("the picture is blank: no stroke stands out from its background")
    ink = ((ink / ink.max() - _PAPER_GRAIN) / (1 - 2 * _PAPER_GRAIN)).clamp(0, 1)
    rows, columns = (ink[0].amax(axis).nonzero()[:, 0] for axis in (1, 0))
    ink = ink[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if is_photograph and _is_a_slab(ink[0]):
        raise LrdError("no digit stands out, only a solid shape; crop the picture to the digit and its paper")
    return _centred(_pen_width(_resize(ink, 6 * _DIGIT / max(ink.shape[1:]))))


def _is_a_slab(ink: Tensor) -> bool:
    """Whether the ink fills its bounding box, and is too wide to be a 1."""
    return bool(ink.mean() > _SLAB_INK) and min(ink.shape) > 0.4 * max(ink.shape)


def _paper(grey: Tensor) -> Tensor:
    """The background under light strokes, shadows included: a morphological opening."""
    radius = max(grey.shape[1:]) // 5
    return _dilate(-_dilate(-grey, radius), radius)


def _dilate(image: Tensor, radius: int) -> Tensor:
    rows = functional.max_pool2d(image, (2 * radius + 1, 1), 1, (radius, 0))
    return functional.max_pool2d(rows, (1, 2 * radius + 1), 1, (0, radius))


def _pen_width(ink: Tensor) -> Tensor:
    """Shrink to MNIST's size, thickening a ballpoint's line, which would otherwise fade away."""
    for radius in range(7):
        thick = _dilate(functional.pad(ink, (radius,) * 4), radius)
        digit = _resize(thick, _DIGIT / max(thick.shape[1:])).clamp(0, 1)
        if digit.sum() >= _THINNEST_MEAN_INK * _FRAME**2 and digit[digit > 0.05].quantile(0.7) > 0.85:
            break
    return digit / digit.max()


def _centred(digit: Tensor) -> Tensor:
    """The digit in its frame, with its centre of mass in the middle."""
    corner = []
    for profile in (digit[0].sum(1), digit[0].sum(0)):
        centre = float(profile @ torch.arange(len(profile)).to(profile) / profile.sum())
        corner.append(min(max(round(_FRAME / 2 - centre), 0), _FRAME - len(profile)))
    (top, left), (height, width) = corner, digit.shape[1:]
    return functional.pad(digit, (left, _FRAME - left - width, top, _FRAME - top - height))
