"""Generated frame pairs with exact flow, after Flying Chairs (Dosovitskiy et al., 2015).

Objects fly over a background, and each layer has its own shift, turn and zoom: most small, and a few large.
`Scenes` has lobed shapes, for small frames; `photo_scene` has furniture and cut-outs, for photographs.
The stored evaluations were made on these pairs, so the order of the random draws must not change.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from lrd.data.augment import random_crop
from lrd.data.examples import Example
from lrd.data.flow_estimates import pixel_positions, warp
from lrd.data.motion import look_up, pixel_grid

_SPRITE = 192
_CHAIRS_SIDE = math.sqrt(512 * 384)  # the sizes and shifts below are in pixels of such a frame
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class _MovingLayer(NamedTuple):
    colours: Tensor
    """(3, 2, H, W): in both frames, multiplied by the coverage."""
    coverage: Tensor
    """(2, H, W): how much of each pixel it covers in both frames."""
    flow: Tensor
    """(2, H, W)"""


def _render(layers: Iterable[_MovingLayer], blend_flow: bool) -> Example:
    """(6, H, W) frames and their flow, from the background to the front.

    A partly covered pixel has a blend of the layers' flows, or else the flow of the one that covers most.
    """
    frames = flow = torch.zeros(())
    for layer in layers:
        frames = frames * (1 - layer.coverage) + layer.colours
        share = layer.coverage[0] if blend_flow else (layer.coverage[0] > 0.5).float()
        flow = torch.lerp(flow, layer.flow, share)
    return frames.transpose(0, 1).flatten(0, 1), flow


# The scenes of photographs.


def _heavy_tailed(rng: np.random.Generator, sd: float, power: int, limit: float, chance: float = 1) -> float:
    draw = rng.normal(0, sd) * (rng.random() < chance)
    return math.copysign(min(abs(draw) ** power, limit), draw)


def _similarity(centre: np.ndarray, degrees: float, zoom: float, shift: np.ndarray) -> np.ndarray:
    matrix = np.vstack([cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom), [0, 0, 1]])
    matrix[:2, 2] += shift
    return matrix


def _camera_motion(size: np.ndarray, unit: float, rng: np.random.Generator) -> np.ndarray:
    strength = rng.random() ** 2
    zoom = 1 + strength * _heavy_tailed(rng, 0.1, 1, 0.07, chance=0.6)
    shift = strength * unit * np.array([_heavy_tailed(rng, 1.5, 4, 40) for _ in range(2)])
    return _similarity(
        size * rng.random(2), strength * _heavy_tailed(rng, 1.3, 2, 10, chance=0.3), zoom, shift
    )


def _object_motion(centre: np.ndarray, unit: float, rng: np.random.Generator) -> np.ndarray:
    zoom = 1 + _heavy_tailed(rng, 0.15, 1, 0.2, chance=0.6)
    shift = np.array([_heavy_tailed(rng, 2.3, 3, 120) for _ in range(2)])
    return _similarity(centre, _heavy_tailed(rng, 2.3, 2, 30, chance=0.7), zoom, unit * shift)


def _furniture(rng: np.random.Generator) -> np.ndarray:
    """Shades in 1..255, and 0 outside: a seat on legs, with a slatted or solid back and perhaps arms."""
    wide, leg, seat = rng.uniform(0.25, 0.5), rng.uniform(0.012, 0.05), rng.uniform(0.03, 0.2)
    boxes: list[tuple[tuple[float, ...], tuple[float, ...]]] = [((0, 0.1, 0), (wide, seat, 0.3))]
    boxes += [((x, 0.4, z), (leg, 0.3, leg)) for x in (-wide, wide) for z in (-0.3, 0.3)]
    slats = int(rng.choice([1, 1, 3, 5]))
    for x in (np.arange(slats) * 2 + 1 - slats) * wide / slats:
        boxes.append(((x, -0.3, 0.3), (wide / slats * (1 if slats == 1 else 0.4), 0.35, 2 * leg)))
    boxes.append(((0, -0.62, 0.3), (wide, 0.06, 2 * leg)))
    if rng.random() < 0.5:
        boxes += [((x, -0.15, 0), (1.5 * leg, 0.7 * seat, 0.3)) for x in (-wide, wide)]
    tilt, turn = np.array([rng.uniform(0.3, 0.55), 0, 0]), np.array([0, rng.uniform(0, 2 * math.pi), 0])
    pose = cv2.Rodrigues(tilt)[0] @ cv2.Rodrigues(turn)[0]
    faces = []
    for centre, half in boxes:
        corners, tone = (np.array(centre) + _CORNERS * np.array(half)) @ pose.T, rng.uniform(0.75, 1)
        for axis in range(3):
            face = corners[_CORNERS[:, axis] * pose[2, axis] < 0]
            if len(face):
                faces.append((face[[0, 1, 3, 2]], tone * (110 + 145 * abs(pose[:, axis] @ (0.3, 0.6, 0.74)))))
    shades = np.zeros((_SPRITE, _SPRITE), np.uint8)
    for face, shade in sorted(faces, key=lambda item: -item[0][:, 2].mean()):
        cv2.fillConvexPoly(shades, ((face[:, :2] * 0.55 + 0.5) * _SPRITE).astype(np.int32), (shade,))
    return shades


def _blob(rng: np.random.Generator) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, 48, endpoint=False)
    lobes = sum(rng.normal(0, 0.25 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 7))
    outline = (0.27 * np.exp(lobes)).clip(max=0.48) * np.stack([np.cos(angles), np.sin(angles)])
    corners = ((outline.T + 0.5) * _SPRITE).astype(np.int32)
    return cv2.fillPoly(np.zeros((_SPRITE, _SPRITE), np.uint8), [corners], (255,))


def _sprite(texture: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """(side, side, 4): an object's colours times its coverage, and the coverage."""
    is_furniture = rng.random() < 0.8
    shades = (_furniture(rng) if is_furniture else _blob(rng))[..., None] / np.float32(255)
    plain = (rng.uniform(0.1, 0.9) * np.exp(rng.normal(0, rng.uniform(0, 0.4), 3))).astype(np.float32)
    contrast = rng.random() ** 3 if is_furniture else rng.uniform(0.4, 1)
    colours = plain + contrast * (texture - texture.mean((0, 1)))
    sprite = np.concatenate([colours.clip(0, 1) * shades, shades > 0], -1, dtype=np.float32)
    return cv2.resize(sprite, (side, side), interpolation=cv2.INTER_AREA)


def photo_scene(photograph: Callable[[], Tensor], size: tuple[int, int], rng: np.random.Generator) -> Example:
    """(6, H, W) frames and their (2, H, W) flow. Each call of `photograph` gives an RGB picture."""
    height, width = size
    extent, unit = np.array([width, height]), math.sqrt(height * width) / _CHAIRS_SIDE

    def crop(rows: int, columns: int) -> np.ndarray:
        return random_crop(photograph(), (rows, columns), rng).permute(1, 2, 0).contiguous().numpy()

    def moving(image: np.ndarray, pose: np.ndarray, motion: np.ndarray, border: int) -> _MovingLayer:
        placed = [
            cv2.warpAffine(image, m[:2], (width, height), borderMode=border) for m in (pose, motion @ pose)
        ]
        channels = torch.from_numpy(np.stack(placed)).permute(3, 0, 1, 2)
        flow = torch.from_numpy(cv2.transform(pixels, (motion - np.eye(3))[:2])).permute(2, 0, 1)
        return _MovingLayer(channels[:3], channels[3] if len(channels) == 4 else torch.ones(2, 1, 1), flow)

    pixels = pixel_positions(height, width)
    # The backdrop is enlarged, so that much of it is as plain as sky or water.
    backdrop, texture = crop(height, width), crop(_SPRITE, _SPRITE)
    pose = _similarity(
        extent * rng.uniform(0.1, 0.9, 2), rng.normal(0, 1), rng.uniform(1.2, 2.4), np.zeros(2)
    )
    camera = _camera_motion(extent, unit, rng)
    layers = [moving(backdrop, pose, camera, cv2.BORDER_REFLECT)]
    for _ in range(rng.integers(3, 12)):
        side = max(8, round(unit * np.clip(rng.normal(220, 180), 60, 640)))
        sprite = _sprite(np.rot90(texture, int(rng.integers(4))), side, rng)
        centre = extent * rng.uniform(-0.1, 1.1, 2)
        pose = _similarity(np.full(2, side / 2), rng.normal(0, 10), 1, centre - side / 2)
        motion = camera @ _object_motion(centre, unit, rng)
        layers.append(moving(sprite, pose, motion, cv2.BORDER_CONSTANT))
    both, motions = _render(layers, blend_flow=False)
    first, second, flow = (each.permute(1, 2, 0).contiguous().numpy() for each in (*both.chunk(2), motions))
    if rng.random() < 0.25:  # real things also bend, and have depth
        knots = rng.normal(0, unit * rng.uniform(1, 6), (*rng.integers(3, 7, 2), 2)).astype(np.float32)
        bend = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
        first, flow = warp(first, bend), bend + warp(flow, bend)
    # Real frames differ a little in exposure, and have noise.
    pair = np.concatenate([first, second * (1 + rng.normal(0, 0.01))], -1)
    pair = pair + rng.uniform(0, 0.008) * rng.standard_normal(pair.shape, dtype=np.float32)
    pair = (pair.clip(0, 1) * 255).round() / 255
    return torch.from_numpy(pair).float().permute(2, 0, 1), torch.from_numpy(flow).permute(2, 0, 1)


# The small scenes.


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
        strength = rng.uniform(0.1, 1.3, layers) ** 2 * np.where(np.arange(layers), 1, 0.6)
        shifts = rng.normal(0, 0.045 * size, (layers, 2)) * strength[:, None]
        shifts[1:] += shifts[0]
        motions = _rotation(
            strength * rng.normal(0, 0.08, layers), np.exp(strength * rng.normal(0, 0.05, layers))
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

        moving = map(_MovingLayer, colours * coverage[:, None], coverage, flows)
        frames, flow = _render(moving, blend_flow=True)
        noise = (
            rng.standard_normal((3, 2, height, width), dtype=np.float32).swapaxes(0, 1).reshape(frames.shape)
        )
        return (frames + torch.from_numpy(noise) * rng.uniform(0, 0.008)).clamp(0, 1), flow
