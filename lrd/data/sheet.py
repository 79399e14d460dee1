"""Finding the sheet of paper, or the board, in a photograph that also shows what lies around it."""

import numpy as np
from scipy import ndimage

_THRESHOLDS = (0.85, 0.7, 0.5)  # shares of the sheet's own brightness, for light desks and then dark ones
_SMALLEST_SHEET = 0.08  # of the picture's area
_LEAST_WRITING, _MOST_WRITING = 0.001, 0.25  # of the sheet's area
_LEAST_SURROUNDING = 0.2  # of the picture's border
_LEAST_STEP = 0.08  # a shadow fades across the sheet, but its edge is a step in brightness
_EDGE_PIXELS = 3


def without_surroundings(grey: np.ndarray) -> np.ndarray:
    """An (H, W) picture in 0..1 whose sheet fills the frame. With no sheet in view, it is unchanged."""
    for brightness in (grey, 1 - grey):
        for share in _THRESHOLDS:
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
    if sheet.mean() < _SMALLEST_SHEET or 1 - border.mean() < _LEAST_SURROUNDING:
        return None
    if not _LEAST_WRITING < writing < _MOST_WRITING or _is_a_stroke(blank):
        return None
    inside = sheet & ~ndimage.binary_erosion(sheet, iterations=_EDGE_PIXELS, border_value=1)
    outside = ndimage.binary_dilation(sheet, iterations=_EDGE_PIXELS) & ~sheet
    return sheet if np.median(brightness[inside]) - np.median(brightness[outside]) > _LEAST_STEP else None


def _is_a_stroke(region: np.ndarray) -> bool:
    """A bold 6 also encloses something, but it is nowhere as thick as a sheet is."""
    rows, columns = np.nonzero(region)
    longest = max(np.ptp(rows), np.ptp(columns))
    return bool(ndimage.distance_transform_edt(np.pad(region, 1)).max() < 0.13 * longest)


def _extended(grey: np.ndarray, sheet: np.ndarray) -> np.ndarray:
    """Each pixel off the sheet takes the value of the nearest one on it, which carries its shadows on."""
    nearest = ndimage.distance_transform_edt(~sheet, return_distances=False, return_indices=True)
    return grey[tuple(nearest)]
