"""A mask from the strokes of a round brush."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor


class Stroke(NamedTuple):
    """Lengths are shares of the picture's longer side, so that a stroke fits the picture at any size."""

    radius: float
    points: tuple[tuple[float, float], ...]
    """(x, y) from the top left corner."""


def painted(strokes: Sequence[Stroke], height: int, width: int) -> Tensor:
    """(H, W): true under the strokes."""
    canvas, side = Image.new("1", (width, height)), max(height, width)
    brush = ImageDraw.Draw(canvas)
    for radius, points in strokes:
        path = [(x * side, y * side) for x, y in points]
        brush.line(path, 1, max(1, round(2 * radius * side)))
        for centre in path:
            brush.circle(centre, radius * side, 1)
    return torch.from_numpy(np.array(canvas))
