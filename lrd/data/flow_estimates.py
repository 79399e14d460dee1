"""Classical estimates of optical flow, from OpenCV, among which the network then chooses.

Dense inverse search (Kroeger et al., 2016) follows small, smooth motions and loses fast objects. So points
are also tracked from anywhere to anywhere, grouped into layers that move as one, and spread along the edges.
Frames are (H, W, 3) arrays in 0..1, with sides that divide by 4.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_STRIDE = 4
_MAX_LAYERS, _MIN_TRACKS = 14, 5
_PATCH_WINDOW = (0.4, 0.8, 1.0, 0.8, 0.4)
_NEARNESS = 0.002  # between equally good matches, the nearer wins
_SMOOTHINGS = ((30, 10), (300, 8), (3000, 5))  # the smoother's strength, and the contrast that stops it


class Estimate(NamedTuple):
    flow: np.ndarray
    """(H, W, 2)"""
    unreliability: np.ndarray
    """(H, W): larger where the method's own checks fail"""


class _TrackedLayer(NamedTuple):
    flow: np.ndarray
    tracks: np.ndarray


def _bytes(frame: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(frame, alpha=255)


def _grey(frame: np.ndarray) -> np.ndarray:
    return _bytes(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def _dense(first: np.ndarray, second: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchStride(4)
    return search.calc(first, second, None if start is None else start.copy())  # type: ignore[arg-type]


def dense_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Dense inverse search alone, as a baseline."""
    return _dense(_grey(first), _grey(second))


def _best_matches(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each of the lattice's `points`, the one whose patch in the second frame looks most like its own."""
    window = torch.outer(*[torch.tensor(_PATCH_WINDOW)] * 2).flatten().repeat(3)

    def describe(frame: np.ndarray) -> Tensor:
        blurred = torch.from_numpy(cv2.GaussianBlur(frame, (0, 0), 1.5)).permute(2, 0, 1)
        small = functional.pad(functional.avg_pool2d(blurred, _STRIDE), (2, 2, 2, 2), "replicate")
        return torch.cat([functional.unfold(small, 5).T * window, _NEARNESS * torch.from_numpy(points)], 1)

    ours, theirs = describe(first), describe(second)
    return points[torch.addmm(theirs.square().sum(1), ours, theirs.T, alpha=-2).numpy().argmin(1)]


def _tracks(
    frames: list[np.ndarray], greys: list[np.ndarray], dense: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where textured points start and end, by Lucas–Kanade from the dense flow and from the best matches."""
    lattice = np.s_[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
    points = pixel_positions(*dense.shape[:2])[lattice].reshape(-1, 2)
    near, far = points + dense[lattice].reshape(-1, 2), _best_matches(frames[0], frames[1], points)
    corners = cv2.cornerMinEigenVal(greys[0], 5)[lattice].ravel()
    textured = corners > max(np.quantile(corners, 0.35), 1e-6)
    if not textured.any():
        return points[:0], points[:0]
    elsewhere = textured & (np.abs(far - near).max(1) > 3)
    start = np.concatenate([points[textured], points[elsewhere]])
    end, found, mismatch = cv2.calcOpticalFlowPyrLK(
        greys[0],
        greys[1],
        start,
        np.concatenate([near[textured], far[elsewhere]]),
        winSize=(7, 7),
        maxLevel=0,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    grey = greys[0].astype(np.float32)
    contrast = np.sqrt((cv2.blur(grey**2, (7, 7)) - cv2.blur(grey, (7, 7)) ** 2).clip(0))
    columns, rows = start.T.astype(int)
    good = (found.ravel() > 0) & (mismatch.ravel() < 0.3 * contrast[rows, columns] + 1)
    return start[good], end[good]


def _layers(start: np.ndarray, end: np.ndarray, pixels: np.ndarray) -> list[_TrackedLayer]:
    """Shifts with a turn and a zoom that many tracks share, by RANSAC on those left over. Largest first."""
    layers: list[_TrackedLayer] = []
    while len(layers) < _MAX_LAYERS and len(start) > _MIN_TRACKS:
        motion, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=0.7, maxIters=1000)
        if motion is None or agree.sum() < _MIN_TRACKS:
            break
        # Tracks that all end at one point are false matches, and no motion.
        if 0.5 < np.hypot(*motion[0, :2]) < 2:
            layers.append(_TrackedLayer(cv2.transform(pixels, motion) - pixels, start[agree.ravel() > 0]))
        left = np.linalg.norm(start @ motion[:, :2].T + motion[:, 2] - end, axis=1) > 1.3
        start, end = start[left], end[left]
    return layers or [_TrackedLayer(np.zeros_like(pixels), start[:0])]


def leaves_frame(flow: np.ndarray) -> np.ndarray:
    """(H, W): whether a pixel moves out of the frame."""
    height, width = flow.shape[:2]
    return (
        cv2.inRange(pixel_positions(height, width) + flow, np.zeros(2), np.array([width - 1.0, height - 1.0]))
        == 0
    )


def mismatch(first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """(H, W): how far a pixel's colour is from the one that it lands on."""
    return cv2.transform(cv2.absdiff(warp(second, flow), first), np.full((1, 3), 1 / 3))


def _layered(first: np.ndarray, second: np.ndarray, layers: list[_TrackedLayer]) -> list[Estimate]:
    """Ways to give each pixel a layer: by the tracks nearby, at three ranges, and by colours too."""

    def halve(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def choose(scores: np.ndarray, support: np.ndarray) -> Estimate:
        best = scores.argmax(0)[None]
        unreliability = -np.take_along_axis(support, best, 0)[0].repeat(2, 0).repeat(2, 1)
        return Estimate(
            np.take_along_axis(flows, best.repeat(2, 1).repeat(2, 2)[..., None], 0)[0], unreliability
        )

    flows, guide = np.stack([layer.flow for layer in layers]), _bytes(halve(first))
    costs = [halve(np.where(leaves_frame(f), 0.02, mismatch(first, second, f).clip(max=0.08))) for f in flows]
    seeds = np.zeros((len(layers), *guide.shape[:2]), np.float32)
    for seed, layer in zip(seeds, layers, strict=True):
        columns, rows = layer.tracks.T.astype(int) // 2
        seed[rows, columns] = 4
    smoothers = [cv2.ximgproc.createFastGlobalSmootherFilter(guide, *each) for each in _SMOOTHINGS]
    close, middle, wide = (np.log(np.stack([s.filter(x) for x in seeds]).clip(0) + 1e-5) for s in smoothers)
    cost = np.stack([smoothers[0].filter(c) for c in costs])
    largest = 100 * (np.arange(len(layers)) == 0)[:, None, None]
    return [
        choose(middle, middle),
        choose(close, close),
        choose(wide, wide),
        choose(middle + largest, middle),
        choose(middle - largest, middle),
        choose(wide - 150 * cost, middle),
        choose(wide - 150 * cost - largest, middle),
    ]


def estimates(first: np.ndarray, second: np.ndarray) -> list[Estimate]:
    """Ten estimates of the flow. The first is usually the best, and the last is no motion."""
    greys = [_grey(first), _grey(second)]
    forward, backward = _dense(greys[0], greys[1]), _dense(greys[1], greys[0])
    layers = _layers(*_tracks([first, second], greys, forward), pixel_positions(*first.shape[:2]))
    found = _layered(first, second, layers)
    for flow in (forward, _dense(greys[0], greys[1], found[0].flow), np.zeros_like(forward)):
        found.append(Estimate(flow, 4 * np.log1p(cv2.magnitude(*cv2.split(flow + warp(backward, flow))))))
    return found


def pixel_positions(height: int, width: int) -> np.ndarray:
    """(H, W, 2): each pixel's x and y."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(np.float32)


def warp(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """What the picture shows where the flow takes each pixel."""
    x, y = cv2.split(pixel_positions(*flow.shape[:2]) + flow)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
