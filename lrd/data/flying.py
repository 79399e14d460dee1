"""Frame pairs with exact flow, made from photographs after Flying Chairs (Dosovitskiy et al., 2015).

Shaded furniture and cut-outs of photographs fly over another photograph. Each layer has its own shift, turn
and zoom, most of them small and a few large.
"""

import itertools
import math
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from lrd.data.crops import random_crop
from lrd.data.examples import Example
from lrd.data.warping import places, warp

_SPRITE = 192
_CHAIRS_SIDE = math.sqrt(512 * 384)  # the sizes and shifts below are in pixels of such a frame
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def _heavy_tailed(rng: np.random.Generator, sd: float, power: int, limit: float, chance: float = 1) -> float:
    draw = rng.normal(0, sd) * (rng.random() < chance)
    return math.copysign(min(abs(draw) ** power, limit), draw)


def _similarity(centre: np.ndarray, degrees: float, zoom: float, shift: np.ndarray) -> np.ndarray:
    matrix = np.vstack([cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom), [0, 0, 1]])
    matrix[:2, 2] += shift
    return matrix


def _camera_motion(size: np.ndarray, unit: float, rng: np.random.Generator) -> np.ndarray:
    vigour = rng.random() ** 2
    zoom = 1 + vigour * _heavy_tailed(rng, 0.1, 1, 0.07, chance=0.6)
    shift = vigour * unit * np.array([_heavy_tailed(rng, 1.5, 4, 40) for _ in range(2)])
    return _similarity(size * rng.random(2), vigour * _heavy_tailed(rng, 1.3, 2, 10, chance=0.3), zoom, shift)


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


def flying_scene(
    photograph: Callable[[], Tensor], size: tuple[int, int], rng: np.random.Generator
) -> Example:
    """(6, H, W) frames and their (2, H, W) flow. Each call of `photograph` gives an RGB picture."""
    height, width = size
    extent, unit = np.array([width, height]), math.sqrt(height * width) / _CHAIRS_SIDE

    def crop(rows: int, columns: int) -> np.ndarray:
        return random_crop(photograph(), (rows, columns), rng).permute(1, 2, 0).contiguous().numpy()

    def place(layer: np.ndarray, pose: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        return cv2.warpAffine(layer, pose[:2], (width, height), borderMode=border)

    def flow_of(motion: np.ndarray) -> np.ndarray:
        return cv2.transform(pixels, (motion - np.eye(3))[:2])

    pixels = places(height, width)
    # The backdrop is enlarged, so that much of it is as plain as sky or water.
    backdrop, texture = crop(height, width), crop(_SPRITE, _SPRITE)
    pose = _similarity(
        extent * rng.uniform(0.1, 0.9, 2), rng.normal(0, 1), rng.uniform(1.2, 2.4), np.zeros(2)
    )
    camera = _camera_motion(extent, unit, rng)
    frames = [place(backdrop, matrix, cv2.BORDER_REFLECT) for matrix in (pose, camera @ pose)]
    flow = flow_of(camera)
    for _ in range(rng.integers(3, 12)):
        side = max(8, round(unit * np.clip(rng.normal(220, 180), 60, 640)))
        sprite = _sprite(np.rot90(texture, int(rng.integers(4))), side, rng)
        centre = extent * rng.uniform(-0.1, 1.1, 2)
        pose = _similarity(np.full(2, side / 2), rng.normal(0, 10), 1, centre - side / 2)
        motion = camera @ _object_motion(centre, unit, rng)
        layers = [place(sprite, matrix) for matrix in (pose, motion @ pose)]
        frames = [old * (1 - new[..., 3:]) + new[..., :3] for old, new in zip(frames, layers, strict=True)]
        flow = np.where(layers[0][..., 3:] > 0.5, flow_of(motion), flow)
    if rng.random() < 0.25:  # real things also bend, and have depth
        knots = rng.normal(0, unit * rng.uniform(1, 6), (*rng.integers(3, 7, 2), 2)).astype(np.float32)
        bend = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
        frames[0], flow = warp(frames[0], bend), bend + warp(flow, bend)
    # Real frames differ a little in exposure, and have noise.
    pair = np.concatenate([frames[0], frames[1] * (1 + rng.normal(0, 0.01))], -1)
    pair = pair + rng.uniform(0, 0.008) * rng.standard_normal(pair.shape, dtype=np.float32)
    pair = (pair.clip(0, 1) * 255).round() / 255
    return torch.from_numpy(pair).float().permute(2, 0, 1), torch.from_numpy(flow).permute(2, 0, 1)
