"""The U-Net trunk, with MC dropout or variational convolutions."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.nn.trunk import Trunk
from lrd.posterior.stochastic import VariationalConv2d, dropout

GROUPS = 4
PATCH = 2
"""The trunk works on 2×2 patches, which quarters the cost of its widest maps and loses no pixel."""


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
