"""Pictures that no model should take for its own: noise and scribbles."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from lrd.data.pictures import fit_picture, to_grey
from lrd.data.preparing import prepare_digit
from lrd.nn.resizing import resize

_PAD, _MARGIN = 256, 20
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_DIGIT_SHAPE = (1, 28, 28)


def noise(like: Tensor, rng: np.random.Generator) -> Tensor:
    """A picture of an input's size: uniform, binary, Gaussian or coarse noise, in grey or in colour."""
    shape = (int(rng.choice([1, 3])), *like.shape[1:])
    kind = rng.choice(["uniform", "binary", "gaussian", "coarse"])
    if kind == "gaussian":
        return (
            torch.tensor(rng.normal(rng.uniform(0.2, 0.8), rng.uniform(0.05, 0.3), shape)).float().clamp(0, 1)
        )
    grain = int(rng.integers(2, 5)) if kind == "coarse" else 1
    values = resize(torch.tensor(rng.random(shape)[:, ::grain, ::grain]).float(), shape[1:])
    return values.round() if kind == "binary" else values


def scribble(like: Tensor, rng: np.random.Generator) -> Tensor:
    """One to three zigzags or curves. For a digit's model they are sized and centred as a drawn digit is."""
    from scipy.interpolate import make_interp_spline  # slow to import, and predictions do not need it

    is_digit = like.shape == _DIGIT_SHAPE
    colour = tuple(rng.integers(256, size=3).tolist())
    pairs = [(_BLACK, _WHITE), (_WHITE, _BLACK), (colour, tuple((value + 128) % 256 for value in colour))]
    paper, ink = pairs[0 if is_digit else rng.integers(len(pairs))]
    canvas, width = Image.new("RGB", (_PAD, _PAD), paper), int(rng.integers(14 if is_digit else 3, 22))
    for count in rng.integers(5, 12, rng.integers(1, 4)):
        corners = rng.uniform(_MARGIN, _PAD - _MARGIN, (count, 2))
        path = make_interp_spline(np.linspace(0, 1, count), corners, rng.choice([1, 3]))
        ImageDraw.Draw(canvas).line(path(np.linspace(0, 1, 12 * count)).ravel().tolist(), ink, width, "curve")
    picture = torch.from_numpy(np.array(canvas)).permute(2, 0, 1) / 255
    return prepare_digit(picture) if is_digit else picture


def shaped_like(x: Tensor, picture: Tensor, frames: int = 1) -> Tensor:
    """A grey or RGB picture with an input's size, channels and holes. It shifts from frame to frame."""
    channels, height, width = len(x) // frames, *x.shape[1:]
    fitted = fit_picture(picture, 3, height + frames - 1, width + 2 * (frames - 1))
    fitted = fitted if channels == 3 else to_grey(fitted).expand(channels, -1, -1)
    moving = torch.cat([fitted[:, n : n + height, 2 * n : 2 * n + width] for n in range(frames)])
    return moving.where(~x.isnan().cpu(), torch.nan)
