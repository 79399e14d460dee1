"""Questions about an image's distribution, asked in pixels: walk, probe, reveal and measure.

A pixel is (row, column) in the whole image, and a box is (top, bottom, left, right), as in `Task`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from lrd.data.colour import with_brightness
from lrd.distributions import blocks, checks
from lrd.distributions.calibration import gaussian_half_width
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.tasks import Task
from lrd.tasks.layout import Box

__all__ = [
    "correlation_factor",
    "direction_steps",
    "interval",
    "measurement_noise",
    "most_informative_pixel",
    "pixel_entries",
    "region_mean",
    "region_weights",
    "reveal",
    "suggested_pixels",
    "variance_removed",
    "variance_removed_by",
    "variance_shares",
    "walk",
    "with_brightness",
]

Pixel = tuple[int, int]

# The epistemic part has no diagonal, so it could not be told more values than it has columns.
_SMALLEST_RELATIVE_NOISE = 1e-4
_PIXELS_PER_BLOCK = _CANDIDATES = 4096


def is_predicted(task: Task, pixel: Pixel) -> bool:
    top, bottom, left, right = task.box
    return top <= pixel[0] < bottom and left <= pixel[1] < right and bool(task.mask[pixel[0], pixel[1]])


def pixel_entries(task: Task, pixel: Pixel) -> list[int]:
    """The positions of a pixel's channels among the S predicted entries."""
    if not is_predicted(task, pixel):
        raise LrdError(
            f"the pixel {tuple(pixel)} lies outside the predicted box {task.box}, or is not hidden"
        )
    channels, height, width = task.predicted_shape
    first = int(task.mask.flatten()[: pixel[0] * task.mask.shape[1] + pixel[1]].count_nonzero())
    return [first + channel * height * width for channel in range(channels)]


def _pixel_at(task: Task, position: int) -> Pixel:
    return divmod(int(task.mask.flatten().nonzero()[position]), task.mask.shape[1])


def variance_shares(gaussian: LowRankGaussian, singular_values: Tensor) -> Tensor:
    """The share of the total variance, the diagonal's included, that each direction explains."""
    total = gaussian.variance.sum(-1, keepdim=True)
    return singular_values.square() / torch.where(total > 0, total, 1)


def direction_steps(gaussian: LowRankGaussian, count: int = 10) -> Tensor:
    """(k, S): how the prediction moves for one standard deviation along each leading direction."""
    vectors, values = gaussian.directions(count)
    return (vectors * values.unsqueeze(-2)).mT


def walk(gaussian: LowRankGaussian, distances: Sequence[float]) -> Tensor:
    """The mean, moved along the leading directions by `distances` standard deviations."""
    steps = direction_steps(gaussian, len(distances))
    if len(steps) < len(distances):
        raise LrdError(f"{len(distances)} distances were given, but there are {len(steps)} directions")
    return gaussian.mean + checks.as_real("distances", distances).to(steps) @ steps


def correlation_factor(gaussian: LowRankGaussian) -> Tensor:
    """(S, R): two different entries' correlation is the dot product of their rows."""
    stddev = gaussian.stddev.unsqueeze(-1)
    return gaussian.cov_factor / torch.where(stddev > 0, stddev, 1)


def measurement_noise(gaussian: LowRankGaussian) -> Tensor:
    """What each entry's diagonal lacks for a measurement of it to be well posed."""
    floor = _SMALLEST_RELATIVE_NOISE * (float(gaussian.variance.mean()) or 1)
    return (floor - gaussian.cov_diag).clamp_min(0)


def reveal(
    gaussian: LowRankGaussian, task: Task, values: Mapping[Pixel, Tensor | Sequence[float]]
) -> LowRankGaussian:
    """The distribution of all S entries, given a value for each channel of some pixels."""
    if not values:
        return gaussian
    entries = [entry for pixel in values for entry in pixel_entries(task, pixel)]
    told = [checks.as_real("a pixel's value", value).flatten().to(gaussian.loc) for value in values.values()]
    if any(len(value) != task.output_channels for value in told):
        raise LrdError(f"each pixel needs {task.output_channels} values, one for each channel")
    return gaussian.condition(
        entries, torch.cat(told), measurement_noise(gaussian)[entries], keep_observed=True
    )


def variance_removed(gaussian: LowRankGaussian, task: Task) -> Tensor:
    """For each predicted pixel B, the fall in total variance if it were revealed: tr(Σ_BB⁻¹ Σ_B· Σ_·B)."""
    return _variance_removed(gaussian, task.output_channels).view(task.predicted_shape[1:])


def _variance_removed(gaussian: LowRankGaussian, channels: int) -> Tensor:
    gram = blocks.gram(gaussian.cov_factor)
    by_pixel = (
        values.unflatten(0, (channels, -1)).transpose(0, 1).split(_PIXELS_PER_BLOCK)
        for values in (gaussian.cov_factor, gaussian.cov_diag, measurement_noise(gaussian))
    )
    removed = [
        variance_removed_by(rows, diag, noise, gram) for rows, diag, noise in zip(*by_pixel, strict=True)
    ]
    return torch.cat(removed).to(gaussian.loc)


def variance_removed_by(rows: Tensor, diag: Tensor, noise: Tensor, gram: Tensor) -> Tensor:
    """`variance_removed` for K pixels of C channels.

    Args:
        rows: their (K, C, R) rows of the factor P.
        diag, noise: their (K, C) entries of the diagonal, and of `measurement_noise`.
        gram: PᵀP, over all entries.
    """
    rows, diag, noise, gram = map(blocks.widen, (rows, diag, noise, gram))
    shared, own = rows @ rows.mT, torch.diag_embed(diag)
    squared_rows = rows @ gram @ rows.mT + shared @ own + own @ shared + own @ own
    explained = torch.linalg.solve(shared + own + torch.diag_embed(noise), squared_rows)
    return explained.diagonal(dim1=-2, dim2=-1).sum(-1)


def most_informative_pixel(gaussian: LowRankGaussian, task: Task, skip: Sequence[Pixel] = ()) -> Pixel | None:
    """The pixel, not in `skip`, whose true value would remove the most variance. None if none is left."""
    removed = variance_removed(gaussian, task).flatten()
    removed[[pixel_entries(task, pixel)[0] for pixel in skip]] = -math.inf
    return _pixel_at(task, int(removed.argmax())) if removed.max() > -math.inf else None


def suggested_pixels(
    gaussian: LowRankGaussian, task: Task, count: int = 10, skip: Sequence[Pixel] = ()
) -> list[Pixel]:
    """The pixels to ask about, each the most informative given those before it. None is in `skip`.

    What a pixel tells does not depend on its value, so all can be chosen before any is revealed. In a large
    picture they are chosen among an even scatter of 4,096, which takes the same time at any size.
    """
    require_count("count", count)
    channels, pixels = task.output_channels, task.size // task.output_channels
    # Steps of the golden ratio scatter evenly, whatever the length of a row.
    scatter = torch.arange(_CANDIDATES, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * pixels
    candidates = torch.arange(pixels) if pixels <= _CANDIDATES else scatter.long().unique()
    candidates = candidates[~torch.isin(candidates, torch.tensor([pixel_entries(task, p)[0] for p in skip]))]
    if not len(candidates):
        return []
    few = gaussian.marginal((torch.arange(channels)[:, None] * pixels + candidates).flatten())
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        removed = _variance_removed(few, channels)
        removed[chosen] = -math.inf
        chosen.append(int(removed.argmax()))
        entries = [chosen[-1] + channel * len(candidates) for channel in range(channels)]
        few = few.condition(entries, few.mean[entries], measurement_noise(few)[entries], keep_observed=True)
    return [_pixel_at(task, int(candidates[number])) for number in chosen]


def rms_error(gaussian: LowRankGaussian, target: Tensor) -> float:
    """The root mean square of the mean's error."""
    return float((gaussian.mean - target).square().mean().sqrt())


def region_weights(task: Task, box: Box, channel: int = 0) -> Tensor:
    """(S,) weights that average one channel over the predicted pixels of a box."""
    if channel not in range(task.output_channels):
        raise LrdError(f"there is no channel {channel!r} among {task.output_channels}, which count from 0")
    top, bottom, left, right = (max(edge, 0) for edge in box)
    mask = torch.zeros(task.output_shape)
    mask[channel, top:bottom, left:right] = 1
    weights = task.select(mask)
    if not weights.any():
        raise LrdError(f"the box {tuple(box)} holds no predicted pixel; those lie in {task.box}")
    return weights / weights.sum()


def region_mean(gaussian: LowRankGaussian, task: Task, box: Box, channel: int = 0) -> Normal:
    """The distribution of a channel's mean value over a box."""
    return gaussian.linear(region_weights(task, box, channel))


def interval(normal: Normal, level: float = 0.95) -> tuple[Any, Any]:
    """The central interval that holds `level` of a scalar Gaussian: two floats, or a batch's tensors."""
    half = gaussian_half_width(level) * normal.scale
    low, high = normal.loc - half, normal.loc + half
    return (low, high) if low.numel() != 1 else (low.item(), high.item())


def density_curve(normal: Normal, points: int = 161) -> tuple[Tensor, Tensor]:
    """Positions within four standard deviations of a scalar Gaussian's mean, and the density there."""
    steps = torch.linspace(-4, 4, points).to(normal.loc).view(-1, *(1,) * normal.loc.ndim)
    positions = normal.loc.double() + normal.scale * steps
    return positions, normal.log_prob(positions).exp()


def covariance_of(gaussian: LowRankGaussian, entries: Sequence[int]) -> Tensor:
    """The dense covariance of a few entries."""
    few = gaussian.marginal(entries)
    return few.cov_factor @ few.cov_factor.mT + torch.diag_embed(few.cov_diag)


def ellipse(gaussian: LowRankGaussian, entries: tuple[int, int] = (0, 1), points: int = 96) -> Tensor:
    """(2, points): the closed curve at one standard deviation from the mean of two entries."""
    values, vectors = torch.linalg.eigh(covariance_of(gaussian, entries))
    angles = torch.linspace(0, 2 * math.pi, points).to(values)
    circle = torch.stack([angles.cos(), angles.sin()])
    return gaussian.mean[list(entries), None] + vectors * values.clamp_min(0).sqrt() @ circle
