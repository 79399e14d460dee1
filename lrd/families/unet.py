"""The paper's family: a U-Net with MC dropout or variational convolutions, under an LR+D head."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.architecture import Architecture
from lrd.errors import LrdError, require_count, require_dropout_rate
from lrd.network import Network
from lrd.nn.head import Head, HeadOutput, LowRankHead, Window
from lrd.nn.trunk import Trunk, VariationalConv2d
from lrd.posterior.dropout_mode import dropout
from lrd.tasks import Task

GROUPS = 4
PATCH = 2
"""The trunk works on 2×2 patches, which quarters the cost of its widest maps and loses no pixel."""
_GAIN = 4.0  # on the stored values, so that they learn that much faster than the other weights
_INITIAL_SIZE = 0.1
_LARGEST_LOG_GATE = 3.0


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, variational: bool, stride: int = 1) -> None:
        super().__init__()
        convolution = VariationalConv2d if variational else nn.Conv2d
        self.conv = convolution(inputs, outputs, 3, stride=stride, padding=1, bias=False)
        self.norm = nn.GroupNorm(GROUPS, outputs)

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        variational = isinstance(self.conv, VariationalConv2d)
        x = self.conv(x, generator, sample=generator is not None) if variational else self.conv(x)
        return functional.silu(self.norm(x))


class UNet(Trunk):
    """Maps (B, C, H, W) to (B, widths[0], H/2, W/2) features. Dropout starts at the bottleneck."""

    stride = PATCH

    def __init__(
        self, in_channels: int, widths: Sequence[int], dropout_rate: float, variational: bool
    ) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        steps = list(pairwise(widths))
        self.stem = _Layer(in_channels * PATCH**2 + 2, widths[0], variational)
        self.down = nn.ModuleList(_Layer(fine, coarse, variational, stride=2) for fine, coarse in steps)
        self.refine = nn.ModuleList(_Layer(coarse, coarse, variational) for _, coarse in steps)
        self.middle = nn.ModuleList(_Layer(widths[-1], widths[-1], variational) for _ in range(2))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in reversed(steps))
        self.merge = nn.ModuleList(_Layer(fine, fine, variational) for fine, _ in reversed(steps))
        self.finish = nn.ModuleList(_Layer(fine, fine, variational) for fine, _ in reversed(steps))

    def encode(self, x: Tensor, generator: torch.Generator | None = None) -> list[Tensor]:
        height, width = x.shape[-2:]
        x = functional.pixel_unshuffle(functional.pad(x, (0, -width % PATCH, 0, -height % PATCH)), PATCH)
        axes = (torch.linspace(-1, 1, n, device=x.device, dtype=x.dtype) for n in x.shape[-2:])
        coordinates = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(len(x), -1, -1, -1)
        x = torch.cat([x, coordinates], 1).contiguous(memory_format=torch.channels_last)
        levels = [self.stem(x, generator)]
        for down, refine in zip(self.down, self.refine, strict=True):
            x = down(levels[-1], generator)
            levels.append(x + refine(x, generator))
        return levels

    def decode(self, levels: list[Tensor], generator: torch.Generator | None = None) -> Tensor:
        x = levels[-1]
        for layer in self.middle:
            x = x + layer(self._drop(x, generator), generator)
        for narrow, merge, finish, skip in zip(
            self.narrow, self.merge, self.finish, levels[-2::-1], strict=True
        ):
            x = functional.interpolate(narrow(self._drop(x, generator)), size=skip.shape[-2:]) + skip
            x = merge(x, generator)
            x = x + finish(x, generator)
        return x

    def _drop(self, x: Tensor, generator: torch.Generator | None) -> Tensor:
        if generator is None or self.dropout_rate == 0:
            return x
        return dropout(x, self.dropout_rate, generator, shared_axes=2)


class TemplateHead(Head):
    """A head whose factor is a set of learned pictures, scaled pixel by pixel.

    A convolution can give only a few independent directions, each of them local. Where images are aligned,
    the directions recur from image to image, so they can be stored instead: P = diag(g) · (B₀ + Σ uₖ Bₖ). The
    network predicts only the gate g, which says where the image is uncertain, and the mixture u.

    `shape` is the predicted (C, H, W), and `pixels` a rank-1 head whose column becomes the gate.
    """

    def __init__(
        self, pixels: LowRankHead, shape: tuple[int, int, int], rank: int, context_width: int, variants: int
    ) -> None:
        super().__init__()
        self.pixels, self.margin = pixels, pixels.margin
        channels, height, width = shape
        coarse = torch.randn(rank, channels, -(-height // 2), -(-width // 2))
        smooth = functional.interpolate(coarse, (height, width), mode="bicubic").flatten(1)
        self.templates = nn.Parameter(smooth * _INITIAL_SIZE / _GAIN)
        self.variants = nn.Parameter(torch.zeros(variants, *smooth.shape))
        self.mixture = nn.Linear(context_width, variants)

    def predict(self, window: Window) -> HeadOutput:
        loc, log_diag, log_ratio = window.crop(self.pixels.maps(window.maps).mT).unbind(-1)
        context = window.coarsest.mean((2, 3))
        scale = _GAIN * self.pixels.initial_variance**0.5
        gate = ((log_diag + log_ratio) / 2).clamp_max(_LARGEST_LOG_GATE).exp() * scale
        mixed = torch.addmm(self.templates.flatten(), self.mixture(context), self.variants.flatten(1))
        columns = gate[:, None] * mixed.unflatten(1, self.templates.shape)
        return HeadOutput(loc, columns.mT, self.pixels.variance(log_diag))


@dataclass(frozen=True, kw_only=True)
class UNetArchitecture(Architecture, family="unet"):
    """A U-Net with an LR+D head and, as its baseline, a diagonal head.

    `widths` are the channels of 2 to 12 levels, in multiples of 4, and `dropout` is that method's rate. With
    `templates=0` a convolution predicts the factor. Otherwise the head mixes that many learned factors, up to
    256, which suits aligned pictures. `method`, `rank`, `members` and `reference_variance` are as for
    `Architecture`.
    """

    widths: tuple[int, ...] = (32, 48, 64)
    dropout: float = 0.1
    templates: int = 0
    """With 0, a convolution predicts the factor. Otherwise it mixes this many learned variants of one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("templates", self.templates, 0, 256)
        if len(self.widths) < 2 or any(width <= 0 or width % GROUPS for width in self.widths):
            raise LrdError(f"widths must be two or more positive multiples of {GROUPS}, not {self.widths}")
        require_count("the number of widths", len(self.widths), 2, 12)
        require_count("a width", max(self.widths), GROUPS, 4096)
        require_dropout_rate(self.dropout)

    def build(self, task: Task) -> Network:
        dropout_rate = self.dropout if self.method == "dropout" else 0.0
        trunk = UNet(task.feature_channels, self.widths, dropout_rate, variational=self.method == "svi")
        head: Head
        if self.rank and self.templates:
            gate = self._convolution_head(task, rank=1)
            head = TemplateHead(gate, task.predicted_shape, self.rank, self.widths[-1], self.templates)
        else:
            head = self._convolution_head(task, self.rank)
        # At rank 0 the head is already diagonal.
        diagonal_head = self._convolution_head(task, rank=0) if self.rank else None
        return Network(task, trunk, head, diagonal_head)

    def _convolution_head(self, task: Task, rank: int) -> LowRankHead:
        return LowRankHead(
            self.widths[0],
            task.output_channels,
            rank,
            kernel_size=3,
            upscale=PATCH,
            initial_variance=self.reference_variance,
        )
