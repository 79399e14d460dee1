"""Making a user's picture look like what a model was trained on."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from lrd.data.pictures import to_grey
from lrd.errors import LrdError
from lrd.nn.resizing import resize

_FRAME, _DIGIT = 28, 20  # MNIST fits each digit into 20×20 pixels of a 28×28 frame
_WORKING_SIZE = 224
_FAINTEST_INK = 0.08
_PAPER_GRAIN = 0.25  # as a share of the strongest ink
_SLAB_INK = 0.7  # the boldest digits fill about 0.6 of their bounding box
_THINNEST_MEAN_INK = 0.075  # MNIST's digits average 0.13, and its ones 0.08

# For finding the sheet of paper in a photograph that also shows the desk around it.
_SHEET_THRESHOLDS = (0.85, 0.7, 0.5)  # shares of the sheet's brightness, for light desks and then dark ones
_MIN_SHEET = 0.08  # of the picture's area
_MIN_WRITING, _MAX_WRITING = 0.001, 0.25  # of the sheet's area
_MIN_SURROUNDING = 0.2  # of the picture's border
_MIN_EDGE_CONTRAST = 0.08  # a shadow fades across the sheet, but its edge is a step in brightness
_EDGE_PIXELS = 3


def shrink(picture: Tensor, longest: int) -> Tensor:
    """The picture with no side longer than `longest`."""
    scale = longest / max(picture.shape[1:])
    if scale >= 1:
        return picture
    return _scaled(picture, scale).clamp(0, 1)


def _scaled(picture: Tensor, scale: float) -> Tensor:
    return resize(picture, [max(1, round(side * scale)) for side in picture.shape[1:]])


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
    """A grey or RGB `picture` of a digit as MNIST has them: (1, 28, 28), white on black, and centred."""
    grey = shrink(to_grey(picture) if len(picture) == 3 else picture, _WORKING_SIZE)
    is_photograph = min(grey.shape[1:]) > 2 * _FRAME
    if is_photograph:
        grey = torch.from_numpy(_without_surroundings(grey[0].numpy(force=True)))[None].to(grey)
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
    return _centred(_pen_width(_scaled(ink, 6 * _DIGIT / max(ink.shape[1:]))))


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
        digit = _scaled(thick, _DIGIT / max(thick.shape[1:])).clamp(0, 1)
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


def _without_surroundings(grey: np.ndarray) -> np.ndarray:
    """An (H, W) picture in 0..1 whose sheet fills the frame. With no sheet in view, it is unchanged."""
    for brightness in (grey, 1 - grey):
        for share in _SHEET_THRESHOLDS:
            sheet = _sheet(brightness, share * np.quantile(brightness, 0.95))
            if sheet is not None:
                return _extended(grey, ndimage.binary_erosion(sheet, iterations=_EDGE_PIXELS, border_value=1))
    return grey


def _sheet(brightness: np.ndarray, threshold: float) -> np.ndarray | None:
    """The largest bright region with what it encloses, if that looks like a written sheet on a desk."""
    regions, count = ndimage.label(brightness > threshold)
    if not count:
        return None
    blank = regions == 1 + np.bincount(regions.ravel())[1:].argmax()
    sheet = ndimage.binary_fill_holes(blank)
    border = np.concatenate([sheet[0], sheet[-1], sheet[:, 0], sheet[:, -1]])
    writing = 1 - blank.sum() / sheet.sum()
    if sheet.mean() < _MIN_SHEET or 1 - border.mean() < _MIN_SURROUNDING:
        return None
    if not _MIN_WRITING < writing < _MAX_WRITING or _is_a_stroke(blank):
        return None
    inside = sheet & ~ndimage.binary_erosion(sheet, iterations=_EDGE_PIXELS, border_value=1)
    outside = ndimage.binary_dilation(sheet, iterations=_EDGE_PIXELS) & ~sheet
    return (
        sheet if np.median(brightness[inside]) - np.median(brightness[outside]) > _MIN_EDGE_CONTRAST else None
    )


def _is_a_stroke(region: np.ndarray) -> bool:
    """A bold 6 also encloses something, but it is nowhere as thick as a sheet is."""
    rows, columns = np.nonzero(region)
    longest = max(np.ptp(rows), np.ptp(columns))
    return bool(ndimage.distance_transform_edt(np.pad(region, 1)).max() < 0.13 * longest)


def _extended(grey: np.ndarray, sheet: np.ndarray) -> np.ndarray:
    """Each pixel off the sheet takes the value of the nearest one on it, which carries its shadows on."""
    nearest = ndimage.distance_transform_edt(~sheet, return_distances=False, return_indices=True)
    return grey[tuple(nearest)]
