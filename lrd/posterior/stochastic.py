"""Layers with weight uncertainty. Each draws from the generator it is given, never from the global seed."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SHARED_AXES = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


def dropout(x: Tensor, rate: float, generator: torch.Generator, shared_axes: int = 0) -> Tensor:
    """Dropout with one draw for all of the last `shared_axes` axes: 2 drops whole feature maps."""
    shape = (*x.shape[: x.ndim - shared_axes], *(1,) * shared_axes)
    kept = torch.rand(shape, generator=generator, device=generator.device) >= rate
    return x * (kept.to(x) / (1 - rate) if rate < 1 else 0)


class SeededDropout(TorchFunctionMode):
    """In this thread alone, makes every dropout call active and draws it from our generator."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self.calls = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in _SHARED_AXES:
            return func(*args, **(kwargs or {}))
        call = inspect.signature(func).bind(*args, **(kwargs or {}))
        call.apply_defaults()
        x, rate = call.arguments["input"], call.arguments["p"]
        self.calls += rate > 0
        # dropout2d reads a 3D input as (N, C, L).
        shared_axes = (
            min(_SHARED_AXES[func], x.ndim - 2) if func is functional.dropout2d else _SHARED_AXES[func]
        )
        dropped = dropout(x, rate, self.generator, shared_axes)
        return x.copy_(dropped) if call.arguments["inplace"] else dropped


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
