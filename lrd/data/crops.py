"""Random crops of photographs, and random holes in them."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional

HOLE_SHARES = (0.05, 0.25)


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(C, H, W) at another size, stretched to fit."""
    if images.shape[-2:] == size:
        return images
    return functional.interpolate(images[None], size, mode="bilinear", antialias=True)[0]


def random_crop(picture: Tensor, size: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Most of a (C, H, W) picture at `size`: a little stretched, lighter or darker, and perhaps mirrored."""
    height, width = picture.shape[-2:]
    aspect = (
        size[1] / size[0] * math.exp(rng.uniform(-0.1, 0.1)) * (width * size[0] / height / size[1]) ** 0.5
    )
    rows = max(1, round(min(height, width / aspect) * rng.uniform(0.7, 1)))
    columns = min(width, max(1, round(rows * aspect)))
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    crop = resize(picture[:, top : top + rows, left : left + columns], size).clamp(0, 1)
    crop = crop ** math.exp(rng.uniform(-0.2, 0.3))
    return crop.flip(-1) if rng.random() < 0.5 else crop


def random_holes(height: int, width: int, rng: np.random.Generator) -> Tensor:
    """(H, W), true on 5 to 25 % of the pixels: brush strokes, one box, or several boxes and ellipses."""
    share, kind = rng.uniform(*HOLE_SHARES), rng.choice(["strokes", "box", "several"])
    size = np.array([width, height])
    brush = max(1, round(math.sqrt(height * width) * math.exp(rng.uniform(math.log(0.012), math.log(0.1)))))
    canvas = Image.new("1", (width, height))
    # A shape that would overshoot is drawn again; a tiny picture may have no room for any.
    for _ in range(1000):
        trial = canvas.copy()
        pen = ImageDraw.Draw(trial)
        if kind == "strokes":
            points = size * (rng.random(2) + rng.normal(0, 0.12, (rng.integers(2, 6), 2)).cumsum(0))
            pen.line(points.flatten().tolist(), 1, brush, "curve")
        else:
            area = share * (1 if kind == "box" else rng.uniform(0.08, 0.4))
            sides = size * math.sqrt(area) * np.exp(rng.uniform(-0.5, 0.5) * np.array([1, -1]))
            corner = (size - sides) * rng.random(2)
            draw = pen.ellipse if kind == "several" and rng.random() < 0.5 else pen.rectangle
            draw([*corner, *(corner + sides)], 1)
        if (covered := np.asarray(trial).mean()) <= HOLE_SHARES[1]:
            canvas = trial
            if covered >= max(0.9 * share, HOLE_SHARES[0]):
                break
    return torch.from_numpy(np.asarray(canvas) != 0)
