"""The head that `fit` trains: the covariance of a frozen network's errors, from its input and its output.

P = diag(σ) · (diag(g) · (B + ΔB) + C) and D = σ² g² u e^d + f. Each entry's usual error σ, the principal
components B of the errors, the share u that they leave unexplained and the floor f are measured beforehand.
A small network predicts g, d and the columns C, which all start as no change, and ΔB is learned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.errors import require_count
from lrd.families.residual.windows import Window, joined, taken
from lrd.nn.axes import Axes
from lrd.nn.head import CONVOLUTIONS
from lrd.nn.resizing import resize

_MOST_INPUT_MAPS, _MOST_CONTEXT = 16, 256
_LARGEST_FEATURE, LARGEST_LOG = 8.0, 8.0
_SMALLEST_SHARE = 1e-4  # of an entry's usual variance, in D
COLUMN_GAIN = 0.3
_LEVELS, _STRIDE = 2, 4


class ErrorComponents(NamedTuple):
    """A probabilistic PCA of errors. Entries are in the grid's order."""

    stddev: Tensor
    """(..., S): σ, in each channel's unit."""
    templates: Tensor
    """(..., R, S): B."""
    unexplained: Tensor
    """(..., S): u."""


@dataclass(frozen=True)
class HeadDesign:
    """All that is needed to rebuild a `ResidualHead` for its weights."""

    input_shape: tuple[int, ...]
    axes: Axes
    rank: int
    width: int = 24

    def __post_init__(self) -> None:
        require_count("rank", self.rank, 0, 1024)
        require_count("width", self.width, 0, 1024)

    @property
    def input_axes(self) -> tuple[int, ...]:
        """Those axes of a batch of inputs that lie over the output's space: none, or one for each."""
        shape, space = self.input_shape, self.axes.grid[1:]
        count = len(space)
        if shape[-count:] == space:
            return tuple(range(-count, 0))
        is_picture = 2 <= count <= len(shape)  # at another resolution, it still shows the same scene
        if shape[:-1] == space or (Axes.of(shape).channel_axis == -1 and len(shape) > count):
            return tuple(range(-count - 1, -1)) if is_picture or shape[-count - 1 : -1] == space else ()
        return tuple(range(-count, 0)) if is_picture else ()

    def features(self, x: Tensor, mean: Tensor, axes: Axes | None = None) -> tuple[Tensor, Tensor]:
        """What the head reads of inputs and of the network's outputs: (B, M, *space) maps, and a vector.

        `axes` are those of outputs of another size than the design's.
        """
        x, maps = x.to(mean), (axes or self.axes).to_grid(mean)
        if not self.input_axes:
            count = min(math.prod(self.input_shape), _MOST_CONTEXT)
            return maps, functional.adaptive_avg_pool1d(x.reshape(len(x), 1, -1), count)[:, 0]
        x = x if self.input_axes[-1] == -1 else x.movedim(-1, 1)
        x = x.reshape(len(x), -1, *x.shape[-len(self.input_axes) :])
        kept = torch.linspace(0, x.shape[1] - 1, min(x.shape[1], _MOST_INPUT_MAPS)).round().long()
        over_output = resize(x[:, kept], maps.shape[2:], antialias=False)
        return torch.cat([maps, over_output], 1), mean.new_zeros(len(x), 0)

    def blank_features(self) -> tuple[Tensor, Tensor]:
        """Those of one example of zeros, for their shapes."""
        return self.features(torch.zeros(1, *self.input_shape), torch.zeros(1, *self.axes.shape))


class Standardiser(nn.Module):
    """Centres and scales values by their training statistics. NaN becomes 0."""

    centre: Tensor
    spread: Tensor

    def __init__(self, centre_shape: tuple[int, ...], spread_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(centre_shape))
        self.register_buffer("spread", torch.ones(spread_shape))

    def measure(self, values: Tensor) -> None:
        def average(term: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
            total, count = (torch.zeros(like.shape, dtype=torch.float64) for _ in range(2))
            for part in values.split(64):
                terms = term(part.double())
                total += terms.nan_to_num(0).sum(0).sum_to_size(like.shape)
                count += (~terms.isnan()).sum(0).sum_to_size(like.shape)
            return total / count.clamp_min(1)

        self.centre.copy_(average(lambda part: part, self.centre))
        self.spread.copy_(average(lambda part: (part - self.centre).square(), self.spread).sqrt())

    def forward(self, values: Tensor, places: Window | None = None) -> Tensor:
        centre = self.centre if places is None else taken(self.centre, places)
        scaled = torch.where(self.spread > 0, (values - centre) / self.spread, 0)
        return scaled.nan_to_num(0).clamp(-_LARGEST_FEATURE, _LARGEST_FEATURE).float()


class Pyramid(nn.Module):
    """Convolutions at full, quarter and sixteenth size, joined with a summary of the whole.

    It has no normalising layer, since the size of its inputs says much about the size of the errors.
    """

    def __init__(self, in_channels: int, context_size: int, width: int, space_axes: int) -> None:
        super().__init__()

        def layer(inputs: int) -> nn.Module:
            return nn.Sequential(CONVOLUTIONS[space_axes](inputs, width, 3, padding=1), nn.SiLU())

        self.stem, self.finish = layer(in_channels), layer(width)
        self.coarse = nn.ModuleList(nn.Sequential(layer(width), layer(width)) for _ in range(_LEVELS))
        self.summary = nn.Sequential(
            nn.Linear(width + context_size, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        """(B, in_channels, *space) and (B, context_size) to (B, width, *space)."""
        levels = [self.stem(maps)]
        for block in self.coarse:
            space = [-(-side // _STRIDE) for side in levels[-1].shape[2:]]
            smaller = resize(levels[-1], space, antialias=False)
            levels.append(smaller + block(smaller))
        joined = levels.pop()
        whole = self.summary(torch.cat([joined.flatten(2).mean(2), context], 1))
        joined = joined + whole.view(*whole.shape, *(1,) * (maps.ndim - 2))
        for level in reversed(levels):
            joined = level + resize(joined, level.shape[2:], antialias=False)
        return joined + self.finish(joined)


class MeasuredHead(nn.Module):
    """Gives P and D in the grid's order, for errors divided by each channel's `unit`, for any input."""

    unit: Tensor
    stddev: Tensor
    templates: Tensor
    unexplained: Tensor
    floor: Tensor
    usual_target: Tensor
    """Stands in for the mean where the network gives NaN, as it may over land in a map of the sea."""
    always_predicted: Tensor

    def __init__(self, design: HeadDesign) -> None:
        super().__init__()
        self.design = design
        grid, size = design.axes.grid, math.prod(design.axes.grid)
        self.register_buffer("unit", torch.ones(grid[0], *(1,) * (len(grid) - 1)))
        self.register_buffer("stddev", torch.ones(size))
        self.register_buffer("templates", torch.zeros(design.rank, size))
        self.register_buffer("unexplained", torch.ones(size))
        self.register_buffer("floor", torch.zeros(size))
        self.register_buffer("usual_target", torch.zeros(design.axes.shape))
        self.register_buffer("always_predicted", torch.ones(design.axes.shape, dtype=torch.bool))

    def _at(self, values: Tensor, places: Window | None) -> Tensor:
        """(S,) statistics for a window of a map of another size, over which they are stretched."""
        return values if places is None else taken(values.view(self.design.axes.grid), places).flatten()

    def forward(
        self, maps: Tensor, context: Tensor, *, places: Window | None = None
    ) -> tuple[Tensor, Tensor]:
        """(B, S, R) and (B, S), for `features` of the design's size."""
        stddev, floor = self._at(self.stddev, places), self._at(self.floor, places)
        factor, diag = (stddev * self.templates).T, stddev.square() * self.unexplained + floor
        return factor.repeat(len(maps), 1, 1), diag.repeat(len(maps), 1)

    def covariance(self, maps: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The same at any size, as new tensors."""
        grid, rank = self.design.axes.grid, self.design.rank
        if maps.shape[2:] == grid[1:]:
            return self(maps, context)
        return joined(lambda window, places: self(window, context, places=places), maps, grid, rank)


class ResidualHead(MeasuredHead):
    """With the small network that adapts them to each input."""

    def __init__(self, design: HeadDesign) -> None:
        super().__init__(design)
        grid, size = design.axes.grid, math.prod(design.axes.grid)
        maps, context = design.blank_features()
        each_channel = (maps.shape[1], *(1,) * (len(grid) - 1))
        self.levels = Standardiser(each_channel, each_channel)
        self.anomalies = Standardiser(maps.shape[1:], each_channel)
        self.context = Standardiser(context.shape[1:], context.shape[1:])
        self.trunk = Pyramid(2 * maps.shape[1] + 2 * grid[0], context.shape[1], design.width, len(grid) - 1)
        self.last = CONVOLUTIONS[len(grid) - 1](design.width, (2 + design.rank) * grid[0], 1)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.template_change = nn.Parameter(torch.zeros(design.rank, size))

    def standardise_by(self, maps: Tensor, context: Tensor) -> None:
        self.levels.measure(maps)
        self.anomalies.measure(maps)
        self.context.measure(context)

    def forward(
        self,
        maps: Tensor,
        context: Tensor,
        components: ErrorComponents | None = None,
        *,
        places: Window | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Training passes `components` that were measured without these examples."""
        stddev, templates, unexplained = components or (self.stddev, self.templates, self.unexplained)
        stddev, floor = self._at(stddev, places), self._at(self.floor, places)
        usual = torch.cat([stddev.log(), unexplained.log() / 2]).view(1, -1, *maps.shape[2:])
        usual = usual.expand(len(maps), *usual.shape[1:]) / 2
        features = torch.cat([self.levels(maps), self.anomalies(maps, places), usual], 1)
        raw = self.last(self.trunk(features, self.context(context)))
        raw = raw.reshape(len(maps), -1, len(stddev))
        log_gate, log_diag, columns = raw.split([1, 1, self.design.rank], 1)
        gate = log_gate.clamp(-LARGEST_LOG, LARGEST_LOG).exp() * stddev
        factor = gate * (templates + self.template_change) + (COLUMN_GAIN * stddev) * columns
        diag = gate.square() * unexplained * (2 * log_diag.clamp(-LARGEST_LOG, LARGEST_LOG)).exp()
        return factor.mT, diag[:, 0] + _SMALLEST_SHARE * stddev.square() + floor
