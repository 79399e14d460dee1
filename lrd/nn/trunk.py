"""What a network asks of its trunk, and the layers with which a trunk draws its weights."""

import math

import torch
from torch import Tensor, nn

from lrd.posterior.dropout_mode import SeededDropout, SeededRandomness, with_dropout_on


class Trunk(nn.Module):
    """Made by subclassing it: a module from a task's (B, C, H, W) features to feature maps, in two halves.

    T dropout samples share one pass through `encode`, so all dropout belongs in `decode`. `stride` is how
    many pixels one cell of its maps covers, each way. Weights that do not require a gradient are not trained.
    """

    stride: int = 1
    """How many pixels of the image one cell of `decode`'s maps covers, each way."""

    def encode(self, x: Tensor, generator: torch.Generator | None = None) -> list[Tensor]:
        """Feature maps for `x`, from fine to coarse. A `generator` draws any variational weights."""
        return [x]

    def decode(self, levels: list[Tensor], generator: torch.Generator | None = None) -> Tensor:
        """The (B, width, H / stride, W / stride) maps that the head reads, from the `levels` of `encode`.

        A `generator` draws one weight sample; without one, it runs with the mean weights.
        """
        return levels[-1]


class ModuleTrunk(Trunk):
    """Any module that keeps the image's size. Its own dropout layers draw the weights."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def decode(self, levels: list[Tensor], generator: torch.Generator | None = None) -> Tensor:
        maps = levels[-1].clone()  # its first layer may work in place
        if generator is None:
            return self.module(maps)
        module = self.module if self.training else with_dropout_on(self.module)
        with SeededDropout(generator), SeededRandomness(generator):
            return module(maps)


class VariationalConv2d(nn.Conv2d):
    """A convolution with an independent Gaussian posterior on each weight (Blundell et al., 2015).

    The prior is N(0, `prior_std`²), and the posterior starts with `initial_std`. The `bias` is a point
    estimate. `in_channels`, `out_channels`, `kernel_size`, `stride` and `padding` are those of `nn.Conv2d`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        *,
        prior_std: float = 0.1,
        initial_std: float = 0.01,
        stride: int = 1,
        padding: int = 0,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, bias=bias)
        self.prior_std = prior_std
        self.log_std = nn.Parameter(torch.full_like(self.weight, math.log(initial_std)))

    def forward(self, input: Tensor, generator: torch.Generator | None = None, sample: bool = True) -> Tensor:
        """Convolve `input` with weights drawn by the `generator`, or their means if `sample` is false."""
        weight: Tensor = self.weight
        if sample:
            device = weight.device if generator is None else generator.device
            noise = torch.randn(weight.shape, generator=generator, device=device).to(weight)
            weight = weight + self.log_std.exp() * noise
        return self._conv_forward(input, weight, self.bias)

    def kl(self) -> Tensor:
        """KL(posterior ‖ prior) over all weights. Add it to the loss, divided by the examples times S."""
        log_ratio = self.log_std - math.log(self.prior_std)
        return 0.5 * ((2 * log_ratio).exp() + (self.weight / self.prior_std) ** 2 - 1 - 2 * log_ratio).sum()
