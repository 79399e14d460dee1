"""Generated frame pairs in the manner of Flying Chairs, with exact flow.

Textured objects lie over a textured background. Each layer has its own affine motion, and nearer layers
hide those behind them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.data.examples import Example
from lrd.data.motion import look_up, pixel_grid


def _rotation(angle: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    return np.stack([np.stack([cos, -sin], -1), np.stack([sin, cos], -1)], -2)


def _transform(matrices: np.ndarray, points: Tensor) -> Tensor:
    return torch.einsum("lij,ljhw->lihw", torch.from_numpy(matrices).float(), points)


def _per_layer(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float()[..., None, None]


def _coverage(points: Tensor, size: float, rng: np.random.Generator) -> Tensor:
    """How much of each pixel a layer covers: a lobed body with a bar through it. Layer 0 covers all."""
    layers = points.shape[0]
    x, y = points[:, 0], points[:, 1]

    def draw(low: float, high: float) -> Tensor:
        return _per_layer(rng.uniform(low, high, layers))[..., None]

    radius, lobes = size * draw(0.05, 0.2), draw(2, 6).floor()
    outline = radius * (1 + draw(0, 0.4) * torch.cos(lobes * torch.atan2(y, x) + draw(0, 2 * math.pi)))
    body = outline - torch.hypot(x, y * draw(1, 1.8))
    bar = torch.minimum(
        radius * draw(0.5, 2.2) - y.abs(), radius * draw(0.05, 0.3) - (x - radius * draw(-0.6, 0.6)).abs()
    )
    coverage = (torch.maximum(body, bar) + 0.5).clamp(0, 1)
    coverage[0] = 1
    return coverage


@dataclass(frozen=True)
class Scenes:
    """A scene for each whole number: the same one every time."""

    read_texture: Callable[[Any], Tensor]
    """Gives a (3, H, W) picture at the scenes' own size."""
    textures: Sequence[Any]

    def __call__(self, number: int) -> Example:
        rng = np.random.default_rng(number)
        layers = 1 + int(rng.integers(2, 7))
        chosen = rng.integers(len(self.textures), size=layers)
        textures = torch.stack([self.read_texture(self.textures[i]) for i in chosen])
        textures = textures[:, torch.from_numpy(rng.permutation(3))] * _per_layer(
            rng.uniform(0.4, 1, (layers, 1))
        )
        # Some layers are nearly plain, like sky or upholstery, where motion can hardly be seen.
        contrast = _per_layer(rng.uniform(0.25, 1.4, (layers, 1)).clip(max=1) ** 2)
        textures = torch.lerp(textures.mean((2, 3), keepdim=True), textures, contrast)
        height, width = textures.shape[-2:]
        size, middle = min(height, width), np.array([width - 1, height - 1]) / 2

        centres = middle * rng.uniform(0.1, 1.9, (layers, 2))
        centres[0] = middle
        # Most motions are small and a few large, and objects move on top of the camera's motion.
        vigour = rng.uniform(0.1, 1.3, layers) ** 2 * np.where(np.arange(layers), 1, 0.6)
        shifts = rng.normal(0, 0.045 * size, (layers, 2)) * vigour[:, None]
        shifts[1:] += shifts[0]
        motions = _rotation(
            vigour * rng.normal(0, 0.08, layers), np.exp(vigour * rng.normal(0, 0.05, layers))
        )
        poses = _rotation(rng.uniform(0, 2 * math.pi, layers), np.ones(layers))

        offsets = pixel_grid(height, width, textures) - _per_layer(centres)
        flows = _transform(motions, offsets) + _per_layer(shifts) - offsets
        earlier = _transform(np.linalg.inv(motions), offsets - _per_layer(shifts))
        points = torch.stack([_transform(poses, offsets), _transform(poses, earlier)], 2)  # layer, xy, frame
        zooms = _per_layer(rng.uniform(0.35, 1, (layers, 1)))
        spots = points.flatten(2, 3) * zooms + _per_layer(middle * rng.uniform(0.6, 1.4, (layers, 2)))
        colours = look_up(textures, spots, "reflection").unflatten(2, (2, height))
        coverage = _coverage(points, size, rng)

        frames, flow = colours[0], flows[0]
        for layer in range(1, layers):
            frames = torch.lerp(frames, colours[layer], coverage[layer])
            flow = torch.lerp(flow, flows[layer], coverage[layer, 0])
        noise = torch.from_numpy(rng.standard_normal(frames.shape, dtype=np.float32)) * rng.uniform(0, 0.008)
        return (frames + noise).clamp(0, 1).transpose(0, 1).flatten(0, 1), flow
