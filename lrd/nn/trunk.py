"""What a network asks of its trunk."""

import torch
from torch import Tensor, nn

from lrd.posterior.stochastic import SeededDropout
from lrd.posterior.switching import SeededRandomness, with_dropout_on


class Trunk(nn.Module):
    """Maps a task's (B, C, H, W) features to feature maps, in two halves.

    T dropout samples share one pass through `encode`, so all dropout belongs in `decode`. A `generator`
    draws one weight sample; without one, the trunk runs with its expected weights. Weights that do not
    require a gradient are not trained.
    """

    stride: int = 1
    """How many pixels of the image one cell of `decode`'s maps covers, each way."""

    def encode(self, x: Tensor, generator: torch.Generator | None = None) -> list[Tensor]:
        """Feature maps from fine to coarse."""
        return [x]

    def decode(self, levels: list[Tensor], generator: torch.Generator | None = None) -> Tensor:
        """The (B, width, H / stride, W / stride) maps that the head reads."""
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
