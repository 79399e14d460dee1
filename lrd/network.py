"""A task, a trunk and a head, joined into one module."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from lrd.nn.describing import thumbnails
from lrd.nn.head import Head, ModuleHead
from lrd.nn.trunk import ModuleTrunk, Trunk
from lrd.nn.units import Units
from lrd.nn.window import Window
from lrd.posterior.base import Draw
from lrd.posterior.stochastic import VariationalConv2d
from lrd.tasks import Task

_PIXELS_PER_PASS = 1 << 17  # more is no faster on a CPU, and memory grows


class Network(nn.Module):
    """input → the task's features → trunk → head → the task's mean.

    `diagonal_head` is the baseline that the head is measured against. It shares the trunk and the mean.
    """

    def __init__(
        self, task: Task, trunk: nn.Module, head: nn.Module, diagonal_head: Head | None = None
    ) -> None:
        super().__init__()
        self.task = task
        self.trunk = trunk if isinstance(trunk, Trunk) else ModuleTrunk(trunk)
        self.head = head if isinstance(head, Head) else ModuleHead(head)
        self.diagonal_head = diagonal_head
        self.units: Units | None = None
        """Set once it is trained on standardised arrays. It then takes and gives the user's own units."""

    def features(self, x: Tensor) -> Tensor:
        """What the trunk reads for a batch of inputs."""
        return self.task.features(x if self.units is None else self.units.standard_input(x))

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        """One weight sample for a batch, or the expected weights without a `generator`."""
        features = self.features(x)
        return self._decode(self.trunk.encode(features, generator), features, generator)

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        """`count` dropout samples for one (C, H, W) input, in batches that share one encoding."""
        features = self.features(x[None])
        levels = self.trunk.encode(features)
        per_pass = max(1, _PIXELS_PER_PASS // x[0].numel())
        for done in range(0, count, per_pass):
            batch_size = min(per_pass, count - done)
            repeated = [level.expand(batch_size, -1, -1, -1) for level in levels]
            yield self._decode(repeated, features, generator)

    def _decode(self, levels: list[Tensor], features: Tensor, generator: torch.Generator | None) -> Draw:
        task, maps = self.task, self.trunk.decode(levels, generator)
        window = Window.around(
            task.box, task.output_channels, maps, levels[-1], self.trunk.stride, self.head.margin
        )
        raw_mean, factor, diag = self.head.predict(window)
        baseline_diag = None if self.diagonal_head is None else self.diagonal_head.predict(window).cov_diag
        draw = Draw(task.mean_from(raw_mean, features), factor, diag, baseline_diag)
        return draw if self.units is None else self.units.restored(draw)

    def describe(self, x: Tensor, trained_on: Task) -> dict[str, Tensor]:
        """What novelty is judged by, for a batch. `trained_on` is its task at the training size."""
        drawn = self(x)
        variance = drawn.cov_diag + torch.linalg.vector_norm(drawn.cov_factor, dim=-1).square()
        log_variance = variance.clamp_min(1e-30).log().float().unflatten(1, self.task.predicted_shape)
        return {
            "spread": log_variance.flatten(1).mean(1),
            "pixels": thumbnails(x.float().nan_to_num(), trained_on.input_shape),
            "variances": thumbnails(log_variance, trained_on.predicted_shape),
        }

    def kl(self) -> Tensor | float:
        """KL(posterior ‖ prior) of all variational layers."""
        return sum(layer.kl() for layer in self.modules() if isinstance(layer, VariationalConv2d))
