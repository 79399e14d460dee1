"""A classical first guess of optical flow, which the network then corrects.

A small network takes days on a CPU to discover matching by itself, and minutes to refine this.
"""

import torch
from torch import Tensor
from torch.nn import functional

FEATURE_CHANNELS = 14


def pixel_grid(height: int, width: int, like: Tensor) -> Tensor:
    """(2, H, W): each pixel's x and y."""
    rows, columns = (torch.arange(n, dtype=like.dtype, device=like.device) for n in (height, width))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def look_up(images: Tensor, points: Tensor, padding: str = "border") -> Tensor:
    """Interpolate (B, C, h, w) images at (B, 2, H, W) pixel positions."""
    size = points.new_tensor([images.shape[-1], images.shape[-2]])
    grid = (2 * points.movedim(1, -1) + 1) / size - 1
    return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def _warp(images: Tensor, flow: Tensor) -> Tensor:
    return look_up(images, pixel_grid(flow.shape[-2], flow.shape[-1], flow) + flow)


def _window(x: Tensor, radius: int) -> Tensor:
    """A tent-weighted local mean, as two banded matrix products."""

    def band(size: int) -> Tensor:
        steps = torch.arange(size, dtype=x.dtype, device=x.device)
        weights = (radius + 1 - (steps[:, None] - steps).abs()).clamp_min(0)
        return weights / weights.sum(1, keepdim=True)

    return band(x.shape[-2]) @ x @ band(x.shape[-1]).T


def _lucas_kanade_step(first: Tensor, second: Tensor, flow: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """The least-squares flow of each window, linearised about `flow`, and the gradient energy behind it."""
    warped = _warp(second, flow)
    dy, dx = torch.gradient((first + warped) / 2, dim=(-2, -1))
    change = first - warped + dx * flow[:, :1] + dy * flow[:, 1:]
    products = [(a * b).sum(1) for a, b in ((dx, dx), (dx, dy), (dy, dy), (dx, change), (dy, change))]
    xx, xy, yy, xt, yt = _window(torch.stack(products), radius)
    # Where the picture is flat, the damping keeps the neighbourhood's flow.
    damping, prior = 1e-4, _window(flow, radius + 1)
    xx, yy, xt, yt = xx + damping, yy + damping, xt + damping * prior[:, 0], yt + damping * prior[:, 1]
    solved = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], 1) / (xx * yy - xy * xy).unsqueeze(1)
    return flow + (solved - flow).clamp(-1, 1), torch.stack([xx, yy], 1)


@torch.no_grad()
def flow_features(frames: Tensor) -> Tensor:
    """For (B, 6, H, W) frames: pyramidal Lucas–Kanade flow in pixels (two channels), then its evidence."""
    pyramid = [frames]
    while min(pyramid[-1].shape[-2:]) >= 16:
        pyramid.append(functional.avg_pool2d(_window(pyramid[-1], 1), 2))
    flow = torch.zeros_like(pyramid[-1][:, :2])
    for level in reversed(pyramid):
        flow = (
            functional.interpolate(flow, level.shape[-2:], mode="bilinear") * level.shape[-1] / flow.shape[-1]
        )
        for _ in range(1 if level is frames else 2):
            flow, _ = _lucas_kanade_step(level[:, :3], level[:, 3:], flow, radius=3)
    first, second = frames[:, :3], frames[:, 3:]
    sharp, energy = _lucas_kanade_step(first, second, flow, radius=1)
    background = flow.flatten(2).median(-1).values[..., None, None].expand_as(flow)
    mismatches = [(first - _warp(second, f)).abs().mean(1, keepdim=True) for f in (flow, sharp, background)]
    evidence = [energy.log() / 3 + 2, (torch.cat(mismatches, 1) + 0.01).log() / 2 + 1.5]
    return torch.cat([flow, sharp - flow, flow - background, *evidence, 2 * first - 1], 1)
