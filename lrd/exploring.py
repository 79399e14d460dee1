"""Questions about an image's distribution, asked in pixels: walk, probe, reveal and measure.

A pixel is (row, column) in the whole image, and a box is (top, bottom, left, right), as in `Task`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.distributions import Distribution

from lrd.data.pictures import with_brightness
from lrd.distributions import blocks, checks
from lrd.distributions.calibration import LowRankDistribution, require_level
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.on_grid import GridGaussian
from lrd.distributions.solvers import factorise
from lrd.distributions.student_t import LowRankStudentT
from lrd.errors import LrdError, require_count
from lrd.tasks import Task
from lrd.tasks.layout import Box

__all__ = [
    "correlation_factor",
    "interval",
    "most_informative_pixel",
    "pixel_entries",
    "quantile_table",
    "region_mean",
    "region_weights",
    "reveal",
    "suggested_pixels",
    "variance_shares",
    "walk",
    "with_brightness",
]

Pixel = tuple[int, int]
PixelValues = Mapping[Pixel, Tensor | Sequence[float]]
AnyGaussian = LowRankGaussian | GridGaussian
_Distribution = TypeVar("_Distribution", LowRankGaussian, LowRankStudentT, LowRankMixture)

_MIN_RELATIVE_NOISE = 1e-4
_MAX_CANDIDATES = 4096
_PIXELS_PER_BLOCK = 512  # whose rows stay in the CPU's cache
_CENTRAL_LEVELS = (0.25, 0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999, 0.9999)


def is_predicted(task: Task, pixel: Pixel) -> bool:
    top, bottom, left, right = task.box
    return top <= pixel[0] < bottom and left <= pixel[1] < right and bool(task.mask[pixel[0], pixel[1]])


def pixel_entries(task: Task, pixel: Pixel) -> list[int]:
    """The positions of the channels of a (row, column) `pixel` among the S entries that a `task` predicts."""
    if not is_predicted(task, pixel):
        raise LrdError(
            f"the pixel {tuple(pixel)} lies outside the predicted box {task.box}, or is not hidden"
        )
    channels, height, width = task.predicted_shape
    first = int(task.mask.flatten()[: pixel[0] * task.mask.shape[1] + pixel[1]].count_nonzero())
    return [first + channel * height * width for channel in range(channels)]


def entries_of(task: Task, pixels: Iterable[Pixel]) -> list[int]:
    """The `pixel_entries` of one pixel after another."""
    return [entry for pixel in pixels for entry in pixel_entries(task, pixel)]


def variance_shares(gaussian: LowRankGaussian, singular_values: Tensor) -> Tensor:
    """For the `singular_values` of some directions, their shares of the total variance of a `gaussian`."""
    total = gaussian.variance.sum(-1, keepdim=True)
    return singular_values.square() / torch.where(total > 0, total, 1)


def direction_steps(gaussian: LowRankGaussian, count: int = 10) -> Tensor:
    """(k, S): how the prediction moves for one standard deviation along each leading direction."""
    vectors, values = gaussian.directions(count)
    return (vectors * values.unsqueeze(-2)).mT


def walk(gaussian: LowRankGaussian, distances: Sequence[float]) -> Tensor:
    """The (S,) mean of a `gaussian`, moved along its leading directions by `distances`, in their sd."""
    steps = direction_steps(gaussian, len(distances))
    if len(steps) < len(distances):
        raise LrdError(f"{len(distances)} distances were given, but there are {len(steps)} directions")
    return gaussian.mean + checks.as_real("distances", distances).to(steps) @ steps


def correlation_factor(gaussian: LowRankGaussian) -> Tensor:
    """(S, R): the correlation of two different entries of a `gaussian` is the dot product of their rows."""
    stddev = gaussian.stddev.unsqueeze(-1)
    return gaussian.cov_factor / torch.where(stddev > 0, stddev, 1)


def noise_floor(gaussian: AnyGaussian) -> float:
    """The least variance of a revealed value about μ + Pw.

    The epistemic part has no diagonal, so without a floor it could take no more values than it has columns.
    """
    return _MIN_RELATIVE_NOISE * (float(gaussian.variance.mean()) or 1)


def observations(task: Task, values: PixelValues) -> tuple[list[int], Tensor]:
    """The entries of some pixels, and their values in float64."""
    each = [checks.as_real("a pixel's value", value).flatten().tolist() for value in values.values()]
    if any(len(value) != task.output_channels for value in each):
        raise LrdError(f"each pixel needs {task.output_channels} values, one for each channel")
    return entries_of(task, values), torch.tensor(each, dtype=torch.float64).flatten()


def reveal(distribution: _Distribution, task: Task, values: PixelValues) -> _Distribution:
    """The `distribution` of all S entries of a `task`, given the `values` of some pixels.

    `values` maps each (row, column) to a value for each channel.
    """
    if not values:
        return distribution
    (entries, observed), noise = observations(task, values), torch.zeros(())
    if isinstance(distribution, LowRankGaussian):  # which alone may be a part with no diagonal
        noise = (noise_floor(distribution) - distribution.cov_diag[entries]).clamp_min(0)
    return distribution.condition(entries, observed, noise, keep_observed=True)


def thinned_to(gaussian: AnyGaussian, entries: Tensor) -> LowRankGaussian:
    """The marginal of some ascending entries. If they are all, the factor is not copied."""
    is_whole = len(entries) == gaussian.size
    return gaussian if is_whole and isinstance(gaussian, LowRankGaussian) else gaussian.marginal(entries)


class PixelChooser:
    """Finds the pixel whose value would remove the most variance, given those that are revealed already.

    Revealing changes only the covariance of the R latent values w in y = μ + Pw + √D ε, whatever is seen.
    In a picture of more than `max_candidates` pixels, an even scatter of that many stands for the whole.
    """

    def __init__(self, gaussian: AnyGaussian, task: Task, max_candidates: int = _MAX_CANDIDATES) -> None:
        count = task.size // task.output_channels
        positions = torch.arange(count) if count <= max_candidates else _scatter(count, max_candidates)
        self._gaussian, self._pixels = gaussian, task.mask.nonzero()[positions]
        self._entries = positions[:, None] + count * torch.arange(task.output_channels)
        self._candidates = candidates = thinned_to(gaussian, self._entries.T.flatten())
        self._gram, self._floor = blocks.gram(candidates.cov_factor), noise_floor(candidates)

    def best(self, revealed: Sequence[int] = (), skip: Sequence[int] = ()) -> Pixel | None:
        """The best pixel whose entries are neither `revealed` nor in `skip`. None if none is left."""
        removed = self.variance_removed(revealed)
        removed[torch.isin(self._entries[:, 0], torch.tensor([*revealed, *skip]).long())] = -math.inf
        row, column = self._pixels[int(removed.argmax())].tolist()
        return (row, column) if removed.max() > -math.inf else None

    def variance_removed(self, revealed: Sequence[int] = ()) -> Tensor:
        """For each candidate B, the fall in total variance if it were revealed too: tr(Σ_BB⁻¹ Σ_B· Σ_·B)."""
        factor, diag, gram = self._candidates.cov_factor, self._candidates.cov_diag, self._gram
        if revealed:
            entries = torch.tensor(revealed)
            seen = self._gaussian.marginal(entries)
            # The factor becomes P · root, and the revealed rows have no variance left to lose.
            root = factorise(seen.cov_factor, seen.cov_diag.clamp_min(self._floor)).latent_root
            known = seen.cov_factor[torch.isin(entries, self._entries)]
            gram = root.T @ (gram - blocks.gram(known)) @ root
        removed = []
        by_pixel = (part.unflatten(0, (-1, len(self._entries))).transpose(0, 1) for part in (factor, diag))
        for rows, variances in zip(*(part.split(_PIXELS_PER_BLOCK) for part in by_pixel), strict=True):
            rows, variances = blocks.widen(rows.contiguous()), blocks.widen(variances)
            rows = rows @ root if revealed else rows
            shared = rows @ rows.mT
            squared = rows @ gram @ rows.mT + torch.diag_embed(variances.square())
            squared = squared + shared * (variances[:, :, None] + variances[:, None])
            covariance = shared + torch.diag_embed(variances.clamp_min(self._floor))
            removed.append(torch.linalg.solve(covariance, squared).diagonal(dim1=-2, dim2=-1).sum(-1))
        return torch.cat(removed)


def _scatter(total: int, count: int) -> Tensor:
    """Positions below `total`, in steps of the golden ratio, which spread evenly for rows of any length."""
    return (torch.arange(count, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * total).long().unique()


def most_informative_pixel(gaussian: LowRankGaussian, task: Task, skip: Sequence[Pixel] = ()) -> Pixel | None:
    """The (row, column) whose true value would remove the most variance from the `gaussian` of a `task`.

    It is not in `skip`, and is None if no pixel is left.
    """
    return PixelChooser(gaussian, task, task.size).best(skip=entries_of(task, skip))


def suggested_pixels(
    gaussian: LowRankGaussian, task: Task, count: int = 10, skip: Sequence[Pixel] = ()
) -> list[Pixel]:
    """`count` pixels of a `task` to ask about, each the most informative given those before it.

    None is in `skip`. What a pixel tells about a `gaussian` does not depend on its value, so all can be
    chosen before any is revealed. In a large picture they are chosen among an even scatter of 4,096.
    """
    require_count("count", count)
    chooser, skipped = PixelChooser(gaussian, task), entries_of(task, skip)
    chosen: list[Pixel] = []
    while len(chosen) < count and (pixel := chooser.best(entries_of(task, chosen), skipped)):
        chosen.append(pixel)
    return chosen


def region_weights(task: Task, box: Box, channel: int = 0) -> Tensor:
    """(S,) weights that average one `channel` of a `task` over a `box` (top, bottom, left, right)."""
    if channel not in range(task.output_channels):
        raise LrdError(f"there is no channel {channel!r} among {task.output_channels}, which count from 0")
    top, bottom, left, right = (max(edge, 0) for edge in box)
    mask = torch.zeros(task.output_shape)
    mask[channel, top:bottom, left:right] = 1
    weights = task.select(mask)
    if not weights.any():
        raise LrdError(f"the box {tuple(box)} holds no predicted pixel; those lie in {task.box}")
    return weights / weights.sum()


def region_mean(distribution: LowRankDistribution, task: Task, box: Box, channel: int = 0) -> Distribution:
    """The scalar `distribution` of the mean that `region_weights` takes for a `task`, `box` and `channel`."""
    return distribution.linear(region_weights(task, box, channel))


def interval(scalar: Distribution, level: float = 0.95) -> tuple[Any, Any]:
    """The central interval at `level` of a `scalar` from `linear`: two floats, or a batch's tensors."""
    require_level(level)
    shares = torch.tensor([(1 - level) / 2, (1 + level) / 2], dtype=torch.float64)
    low, high = map(scalar.icdf, shares)
    return (low, high) if low.numel() != 1 else (low.item(), high.item())


def quantile_table(central: Callable[[float], Sequence[Any]]) -> tuple[list[float], list[float]]:
    """Ascending values, and the probability below each, of a quantity with the intervals `central(level)`.

    Given `partial(u.region_interval, weights)` or `u.area_interval`, it states their calibrated distribution,
    as `utpa_sim.from_cdf` takes it. The ends of the 99.99 % interval count as the bounds.
    """
    values = sorted(float(end) for level in _CENTRAL_LEVELS for end in central(level))
    inner = sorted(round((1 + side * level) / 2, 6) for level in _CENTRAL_LEVELS[:-1] for side in (-1, 1))
    return values, [0, *inner, 1]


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
