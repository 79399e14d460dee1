"""Layers with weight uncertainty. Each draws from the generator it is given, never from the global seed."""

import math

import torch
from torch import Tensor, nn


def dropout(x: Tensor, rate: float, generator: torch.Generator, shared_axes: int = 0) -> Tensor:
    """Dropout with one draw for all of the last `shared_axes` axes: 2 drops whole feature maps."""
    shape = (*x.shape[: x.ndim - shared_axes], *(1,) * shared_axes)
    kept = torch.rand(shape, generator=generator, device=generator.device) >= rate
    return x * (kept.to(x) / (1 - rate) if rate < 1 else 0)


class VariationalConv2d(nn.Conv2d):
    """A convolution with an independent Gaussian posterior on each weight (Blundell et al., 2015).

    The prior is N(0, prior_std²). The bias is a point estimate. Other keywords go to `nn.Conv2d`.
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
        """Convolve with one draw of the weights, or with their means if `sample` is false."""
        weight: Tensor = self.weight
        if sample:
            device = weight.device if generator is None else generator.device
            noise = torch.randn(weight.shape, generator=generator, device=device).to(weight)
            weight = weight + self.log_std.exp() * noise
        return self._conv_forward(input, weight, self.bias)

    def kl(self) -> Tensor:
        """KL(posterior ‖ prior), summed over the weights."""
        log_ratio = self.log_std - math.log(self.prior_std)
        return 0.5 * ((2 * log_ratio).exp() + (self.weight / self.prior_std) ** 2 - 1 - 2 * log_ratio).sum()
