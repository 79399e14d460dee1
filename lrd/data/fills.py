"""Classical ways to fill a hole, among which the network then chooses. None reads a hidden pixel."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.nn.resizing import resize

LINES = ((0, 1), (1, 2), (1, 1), (2, 1), (1, 0), (2, -1), (1, -1), (1, -2))
"""The directions of `line_fills`, as steps of (rows, columns)."""
_RELAXATIONS, _BENDING_STEPS = 6, 24
_SOFT_AT, _SOFTEST_AT = 12, 48  # pixels from a line's end


def _halve(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 2, ceil_mode=True)


def _neighbour_mean(images: Tensor) -> Tensor:
    """The mean of each pixel's four neighbours."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    above_and_below = padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1]
    return above_and_below.add_(padded[:, 1:-1, :-2]).add_(padded[:, 1:-1, 2:]).div_(4)


def smooth_fill(picture: Tensor, hidden: Tensor) -> Tensor:
    """The (C, H, W) picture with a membrane across its holes: Laplace's equation, solved coarse to fine."""
    known = (~hidden).to(picture)[None]
    return _membrane(picture.masked_fill(hidden, 0), known)


def _membrane(sums: Tensor, known: Tensor) -> Tensor:
    """`known` is the visible share of each pixel, and `sums` the visible colour times that share."""
    colours = sums / known.clamp_min(1e-12)
    if known.min() > 0:
        return colours
    filled = resize(_membrane(_halve(sums), _halve(known)), sums.shape[1:], antialias=False)
    for _ in range(_RELAXATIONS):
        filled = _neighbour_mean(torch.lerp(filled, colours, known))
    return torch.lerp(filled, colours, known)


def plate_fill(filled: Tensor, hidden: Tensor) -> Tensor:
    """A result of `smooth_fill`, bent to continue the slopes at the holes' rims.

    A few conjugate-gradient steps towards the biharmonic fill get narrow holes right, and stop before they
    overshoot in wide ones.
    """
    inside = hidden.to(filled)

    def stiffness(images: Tensor) -> Tensor:
        curvature = _neighbour_mean(images).sub_(images)
        return _neighbour_mean(curvature).sub_(curvature).mul_(inside)

    plate, residual = filled.clone(), -stiffness(filled)
    direction, size = residual.clone(), float(residual.square().sum())
    for _ in range(_BENDING_STEPS):
        if size < 1e-12:
            break
        pushed = stiffness(direction)
        step = size / float(direction.flatten() @ pushed.flatten())
        plate.add_(direction, alpha=step)
        residual.sub_(pushed, alpha=step)
        previous, size = size, float(residual.flatten() @ residual.flatten())
        direction.mul_(size / previous).add_(residual)
    return plate


def biharmonic_fill(picture: Tensor, hidden: Tensor) -> Tensor:
    """(C, N) values for the hidden pixels that solve Δ²u = 0 exactly, clipped to each channel's range."""
    from scipy import sparse  # slow to import, and only evaluation needs it

    def second_difference(size: int) -> sparse.sparray:
        """With mirrored ends."""
        step = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
        return step.T @ step

    height, width = hidden.shape
    laplacian = sparse.kronsum(second_difference(width), second_difference(height), format="csr")
    unknown = hidden.flatten().numpy()
    equations, known = laplacian[unknown] @ laplacian, picture[:, ~hidden].double().numpy().T
    matrix = equations[:, unknown].tocsc()
    # It is positive definite, so it needs no pivoting, and a symmetric ordering gives the least fill-in.
    solver = sparse.linalg.splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    values = solver.solve(-(equations[:, ~unknown] @ known))
    return torch.from_numpy(values.clip(known.min(0), known.max(0)).T).to(picture)


def _steps_to_visible(hidden: Tensor, step: tuple[int, int]) -> Tensor:
    """(2, N): from each hidden pixel, the steps back and forth to one that is visible or off the picture."""
    # In the flattened picture a step is a fixed stride, so each line is a column of a matrix that wide.
    walled = np.pad(hidden.cpu().numpy(), 2)
    stride = step[0] * walled.shape[1] + step[1]
    lines = np.pad(walled.ravel(), (0, -walled.size % stride)).reshape(-1, stride)
    along = np.arange(len(lines), dtype=np.int32)[:, None]
    back, forth = (along - np.maximum.accumulate(np.where(way, 0, along)) for way in (lines, lines[::-1]))
    return torch.from_numpy(np.stack([back[lines], forth[::-1][lines]])).to(hidden.device)


def line_fills(filled: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """Each hidden pixel interpolated between the two ends of a line through it, which continues edges.

    Takes any complete picture. Gives (N, lines, C) colours, and (N, lines, 2) cues to their error:
    how much the line's ends differ, and the logarithm of its length.
    """
    height, width = hidden.shape
    # A far end is read from a blurred copy, or its texture would streak across the hole.
    softer = resize(_halve(_halve(filled)), hidden.shape, antialias=False)
    softest = resize(_halve(_halve(_halve(_halve(softer)))), hidden.shape, antialias=False)
    copies = torch.stack([filled, softer, softest]).flatten(2).permute(2, 0, 1).contiguous()
    rows, columns = hidden.nonzero().T
    sign = torch.tensor([[-1], [1]], device=hidden.device)
    colours, cues = [], []
    for step in LINES:
        steps = _steps_to_visible(hidden, step)
        row, column = rows + sign * steps * step[0], columns + sign * steps * step[1]
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        distance = steps * math.hypot(*step)
        sharp, soft, flat = copies[row.clamp(0, height - 1) * width + column.clamp(0, width - 1)].unbind(2)
        ends = torch.lerp(sharp, soft, ((distance - 1) / _SOFT_AT).clamp(0, 1)[..., None])
        ends = torch.lerp(ends, flat, (distance / _SOFTEST_AT - 0.5).clamp(0, 1)[..., None])
        weights = (inside + 1e-3) / distance
        colours.append((ends * (weights / weights.sum(0))[..., None]).sum(0))
        difference = torch.where(inside.all(0), (ends[0] - ends[1]).abs().mean(-1), 0.1)
        cues.append(torch.stack([difference, (1 / weights.sum(0)).clamp_max(height + width).log()], -1))
    return torch.stack(colours, 1), torch.stack(cues, 1)


def all_fills(picture: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The picture with its plate fill; (N, 2 + lines, C) guesses at the hidden pixels; the lines' cues."""
    membrane = smooth_fill(picture, hidden)
    plate = plate_fill(membrane, hidden)
    lines, cues = line_fills(plate, hidden)
    surfaces = torch.stack([membrane[:, hidden].T, plate[:, hidden].T], 1)
    return plate, torch.cat([surfaces, lines], 1), cues
